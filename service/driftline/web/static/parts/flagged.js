import { h } from "../lib/dom.js";
import { alertLink } from "../lib/links.js";
import { sign } from "./ui.js";

/** A name and, if an alert is about it, a sign that leads to that alert. */
export const flagged = (name, alert) =>
  h(
    "span.flagged",
    name,
    alert && h("a", { href: alertLink(alert.id) }, sign(alert.severity, `Alert: ${alert.headline}`)),
  );
