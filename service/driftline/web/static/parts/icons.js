import { svg } from "../lib/dom.js";

const RING = "M12 3a9 9 0 1 0 0 18a9 9 0 0 0 0-18";
const PATHS = {
  logo: "M4 15h4l3-3 3 3 6-8",
  critical: "M8.3 3h7.4L21 8.3v7.4L15.7 21H8.3L3 15.7V8.3zM12 7.5v5.5M12 16.4v.1",
  warning: "M12 4l9.5 16h-19zM12 10v4.5M12 17.2v.1",
  ok: `${RING}M8 12.3l2.8 2.7 5.2-5.5`,
  unknown: `${RING}M8.5 12h7`,
  check: "M5 12.5l4.5 4.5L19 7.5",
  silence: "M6 17V11a6 6 0 0 1 .8-3M10 5.3A6 6 0 0 1 18 11v2.5M4 17h13M10.5 20.5h3M4 4l16 16",
  event: "M6 21V4M6 5h12l-3 4 3 4H6",
  person: "M12 4a4 4 0 1 0 0 8a4 4 0 0 0 0-8M5 20a7 6 0 0 1 14 0",
  clock: `${RING}M12 7.5V12l3 2`,
  down: "M7 10l5 5 5-5",
  next: "M10 7l5 5-5 5",
  download: "M12 4v11M7.5 11l4.5 4.5 4.5-4.5M5 20h14",
  book: "M12 7c-2-2-5-2-8-2v13c3 0 6 0 8 2 2-2 5-2 8-2V5c-3 0-6 0-8 2v13",
  theme: "M20 14.5A8.5 8.5 0 0 1 9.5 4A8.5 8.5 0 1 0 20 14.5",
  leave: "M10 4H5v16h5M10 12h10M16 8l4 4-4 4",
};

export const icon = (name) =>
  svg(`svg.icon.is-${name}`, { viewBox: "0 0 24 24", "aria-hidden": true }, svg("path", { d: PATHS[name] }));
