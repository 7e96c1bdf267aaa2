// Whatever is under alert comes first, in every table and picker.

/** The most severe of these alerts that is about this class, feature or slice. */
export function alertAbout(alerts, kind, name) {
  const about = alerts.filter((alert) => kind(alert) === name);
  return about.find((alert) => alert.severity === "critical") ?? about[0];
}

/** The names with a critical alert, then those with a warning, then the rest; each in the order that they had. */
export function alertedFirst(alerts, kind, names) {
  const rank = new Map(
    names.map((name) => [name, { critical: 0, warning: 1 }[alertAbout(alerts, kind, name)?.severity] ?? 2]),
  );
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
