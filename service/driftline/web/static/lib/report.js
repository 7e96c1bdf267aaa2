// A replay's report is these same pages in one file, with the API's answers written into it.

/** With no prototype, a class or feature may be named `constructor`. */
export function parse(text) {
  return JSON.parse(text, (_, value) =>
    value && typeof value === "object" && !Array.isArray(value) ? Object.setPrototypeOf(value, null) : value,
  );
}

const written = document.getElementById("report");
export const report = written && parse(written.textContent);

// The other parameters only narrow an answer, and the report holds each one whole.
const CHOOSING = ["model", "kpi", "state", "slice"];

export function recorded(path, query) {
  if (path[0] === "alerts")
    return report.answers.flatMap(({ answer }) => answer.alerts ?? []).find((alert) => alert.id === path[1]);
  const same = (entry) => CHOOSING.every((key) => (entry.query[key] ?? null) === (query[key] ?? null));
  return report.answers.find((entry) => entry.path.join("\n") === path.join("\n") && same(entry))?.answer;
}

export const now = () => (report ? Date.parse(report.end) : Date.now());
