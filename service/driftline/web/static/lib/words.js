// The API's names in plain words.

import { number, percent, points, sentence } from "./format.js";

const plain = (name) => sentence(name.replaceAll("_", " "));

const CHECKS = {
  seasonal_anomaly: "Seasonal pattern",
  no_data: "Data arriving",
  class_imbalance: "Class mix",
  novel_class: "New classes",
  class_fusion: "Merged classes",
  limit: "Limits",
};
export const checkName = (check) => CHECKS[check] ?? plain(check);

const SERIES = {
  volume: ["Predictions", number],
  predicted_share: ["Share of predictions", percent],
  label_share: ["Share of labels", percent],
  label_coverage: ["Label coverage", percent],
  missing_share: ["Missing values", percent],
  drift: ["Distance from the reference", number],
  accuracy: ["Accuracy", percent],
  precision: ["Precision", percent],
  recall: ["Recall", percent],
  calibration_error: ["Calibration error", percent],
  f1: ["F1", number],
  roc_auc: ["ROC AUC", number],
  mae: ["Mean absolute error", number],
  rmse: ["RMSE", number],
};
const OF_CLASS = ["predicted_share", "label_share", "precision", "recall", "prediction_bias"];
const measured = (name) => name.replace(/^estimated_/, "");
const known = (name) =>
  Object.hasOwn(SERIES, measured(name)) ? SERIES[measured(name)] : [plain(measured(name)), number];
const lower = (text) => text.replace(/^[A-Z](?=[a-z])/, (letter) => letter.toLowerCase());

export function seriesName(name, subject) {
  const title = name === measured(name) ? known(name)[0] : `Estimated ${lower(known(name)[0])}`;
  return subject == null ? title : `${title}: ${OF_CLASS.includes(name) ? "class " : ""}${subject}`;
}

/** A classifier's bias, which has a class, is a gap between two shares. */
export const formatOf = (name, ofClass) => (name === "prediction_bias" && ofClass ? points : known(name)[1]);

export const sourceOf = (alert) => alert.model ?? alert.subject;

/** What happened, in a few words and with no figures. The alert's summary has those. */
export function headline(alert) {
  const { slice, version } = alert.labels;
  return [happened(alert), slice != null && `in slice ${slice}`, version != null && `in version ${version}`]
    .filter(Boolean)
    .join(" ");
}

/** An alert in a slice has the slice's name after its subject, and "predictions" where it would have none. */
export function bareSubject({ subject, labels: { slice } }) {
  const bare = slice == null ? subject : subject?.slice(0, -` in ${slice}`.length);
  return slice != null && bare === "predictions" ? null : bare;
}

function happened(alert) {
  const { check, model, labels, observed, expected } = alert;
  const subject = bareSubject(alert);
  const below = observed != null && expected?.[0] != null && observed < expected[0];
  const above = observed != null && expected?.[1] != null && observed > expected[1];
  const what = model && subject ? seriesName(subject) : subject;
  const part =
    labels.class != null
      ? ` of class ${labels.class}`
      : (labels.feature ?? labels.group)
        ? ` of ${labels.feature ?? labels.group}`
        : "";
  const phrases = {
    seasonal_anomaly: `${model && subject === "volume" ? "Volume" : what} is ${below ? "below normal" : above ? "above normal" : "unusual"}`,
    no_data: labels.connector
      ? `${sentence(subject)} are not being logged`
      : model
        ? "Predictions stopped arriving"
        : `${subject} stopped arriving`,
    class_imbalance: "The class mix shifted",
    novel_class: subject == null ? "Unfamiliar inputs appeared" : `New class “${subject}” appeared`,
    class_fusion: `Class ${subject} vanished`,
    prediction_bias: subject == null ? "Predictions are biased" : `Predictions of class ${subject} are biased`,
    performance: `${what}${part} got worse`,
    estimated_performance: `Estimated ${lower(what ?? "quality")} got worse`,
    model_change: "The model behaves differently",
    feature_drift: `${subject ?? "Many features"} drifted`,
    data_quality: `Bad values in ${subject ?? "many fields"}`,
    fairness: `${subject ?? "A group"} is treated worse`,
    limit: `${what}${part} crossed a limit`,
  };
  const ofMany = subject == null && ["class_fusion", "performance", "limit", "seasonal_anomaly"].includes(check);
  return (!ofMany && phrases[check]) || checkName(check);
}

/** The least fidelity at which a surrogate speaks for its model. */
export const FAITHFUL = 0.8;

export const CAUSES = { slice: "Slice", event: "Event", feature: "Feature", version: "Version", model: "Model" };
export const ENDINGS = {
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
