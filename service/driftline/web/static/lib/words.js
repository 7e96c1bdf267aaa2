// The API's names in plain words.

export const sourceOf = (alert) => alert.model ?? alert.subject;

/** The least fidelity at which a surrogate speaks for its model. */
export const FAITHFUL = 0.8;

export const CAUSES = { slice: "Slice", event: "Event", feature: "Feature", version: "Version", model: "Model" };
export const resolutionOf = (alert) => RESOLUTIONS[alert.resolution] ?? "Resolved";
const RESOLUTIONS = {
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
