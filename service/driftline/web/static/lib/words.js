// The API's names in plain words.

export const sourceOf = (alert) => alert.model ?? alert.subject;

/** An alert in a slice has the slice's name after its subject, and "predictions" where it would have none. */
export function bareSubject({ subject, labels: { slice } }) {
  const bare = slice == null ? subject : subject?.slice(0, -` in ${slice}`.length);
  return slice != null && bare === "predictions" ? null : bare;
}

/** The least fidelity at which a surrogate speaks for its model. */
export const FAITHFUL = 0.8;

export const CAUSES = { slice: "Slice", event: "Event", feature: "Feature", version: "Version", model: "Model" };
export const RESOLUTIONS = {
  recovered: "Recovered",
  new_level: "New level",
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
