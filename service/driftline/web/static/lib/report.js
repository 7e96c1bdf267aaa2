// A replay's report is these same pages in one file, with the API's answers written into it.

/** With no prototype, a class or feature may be named `constructor`. */
export function parse(text) {
  const isObject = (value) => value && typeof value === "object" && !Array.isArray(value);
  return JSON.parse(text, (_, value) => (isObject(value) ? Object.setPrototypeOf(value, null) : value));
}

const written = document.getElementById("report");
export const report = written && parse(written.textContent);

// The other parameters only narrow an answer, which the report holds whole.
const CHOOSING = ["model", "kpi", "state", "slice"];

export function recorded(path, query) {
  if (path[0] === "alerts")
    return report.answers.flatMap(({ answer }) => answer.alerts ?? []).find((alert) => alert.id === path[1]);
  const same = (entry) => CHOOSING.every((key) => (entry.query[key] ?? null) === (query[key] ?? null));
  const answer = report.answers.find((entry) => entry.path.join("\n") === path.join("\n") && same(entry))?.answer;
  return answer?.series && query.name ? narrowed(answer, query) : answer;
}

/** A chart with only the series that were asked for, as the service would give it. */
function narrowed(chart, { name, subject }) {
  const asked = (each) => [name].flat().includes(each.name) && (subject == null || each.subject === subject);
  return { ...chart, series: chart.series.filter(asked) };
}

export const now = () => (report ? Date.parse(report.end) : Date.now());
