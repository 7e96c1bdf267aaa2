// What an alert is about, and its words. Whatever is under alert comes first, in every table and picker.

export const sourceOf = (alert) => alert.model ?? alert.subject;
export const ownerOf = (alert) => (alert.model == null ? { kpi: alert.subject } : { model: alert.model });
export const isFiring = ({ state }) => state === "firing";

export const matcherOf = (alert) => ({
  ...ownerOf(alert),
  check: alert.check,
  subject: alert.subject ?? undefined,
  labels: Object.keys(alert.labels).length ? alert.labels : undefined,
});

/** The labels of an alert or a matcher that its subject does not already give. */
export const labelsOf = ({ labels, subject }) =>
  Object.entries(labels ?? {})
    .filter(([, value]) => !` ${subject} `.includes(` ${value} `))
    .map(([name, value]) => `${name}: ${value}`);

/** Tells apart two alerts that have one headline. */
export const nameOf = (alert) => [alert.headline, ...labelsOf(alert).map((label) => `(${label})`)].join(" ");

export const wholeScope = (kind, name) => [`Every alert of ${name}`, [{ [kind]: name }]];

/** The most severe of these alerts that is about this class, feature or slice. */
export function alertAbout(alerts, kind, name) {
  const about = alerts.filter((alert) => kind(alert) === name);
  return about.find((alert) => alert.severity === "critical") ?? about[0];
}

/** The names with a critical alert, then those with a warning, then the rest; each in the order that they had. */
export function alertedFirst(alerts, kind, names) {
  const rankOf = (name) => ({ critical: 0, warning: 1 })[alertAbout(alerts, kind, name)?.severity] ?? 2;
  const rank = new Map(names.map((name) => [name, rankOf(name)]));
  return names.toSorted((a, b) => rank.get(a) - rank.get(b));
}

/** The options of a `picker`. It cannot hold an icon, so it says which are under alert. */
export const alertedOptions = (alerts, kind, names, text = (name) => name) =>
  names.map((name) => [name, `${text(name)}${alertAbout(alerts, kind, name) ? " (alert)" : ""}`]);

// The kinds. Each gives what an alert is about.
export const CLASS = (alert) => alert.labels.class;
export const FEATURE = (alert) => alert.labels.feature;
export const SLICE = (alert) => alert.labels.slice;
export const GROUP = (alert) => alert.labels.group;

/** An alert in a slice has the slice's name after its subject, and "predictions" where it would have none. */
export function SERIES({ subject, labels: { slice } }) {
  const bare = slice == null ? subject : subject?.slice(0, -` in ${slice}`.length);
  return slice != null && bare === "predictions" ? null : bare;
}

export const CAUSES = { slice: "Slice", event: "Event", feature: "Feature", version: "Version", model: "Model" };
export const resolutionOf = (alert) => RESOLUTIONS[alert.resolution] ?? "Resolved";
const RESOLUTIONS = {
  recovered: "Recovered",
  new_level: "New level",
  superseded: "Superseded",
  accepted: "Accepted",
  withdrawn: "Withdrawn",
  archived: "Archived",
};
export const ACTIONS = {
  acknowledged: "Acknowledged",
  silenced: "Silenced",
  unsilenced: "Silence ended",
  false: "Marked false",
  expected: "Marked expected",
  unmarked: "Mark undone",
  accepted: "Accepted as the new normal",
  unaccepted: "Acceptance undone",
};
