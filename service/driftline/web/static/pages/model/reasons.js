// Why a value or a chart is missing. Each reason is given only when the data shows it to be the one.

import { metricOf, taskOf } from "../../lib/catalogue.js";
import { counted, sentence } from "../../lib/format.js";
import { whyNoPoint } from "../../parts/health.js";

export const NO_ROWS = "There are no predictions in this range.";

/** For a metric of quality that the summary has as null, given by its entry in the catalogue. */
export function whyNoValue({ needs_probabilities, why_undefined }, summary, model) {
  if (!summary.predictions) return NO_ROWS;
  if (!summary.labelled) return "No prediction in this range has a label yet.";
  const reason = summary.withheld ?? summary.unknown;
  if (reason) return `${sentence(reason)}.`;
  if (needs_probabilities && !summary.calibration?.length) return "It needs a `score` or `proba` with each prediction.";
  const classes = Object.keys(summary.confusion ?? {});
  if (classes.length === 1) return `Every label in this range is ${classes[0]}.`;
  if (taskOf(model).has_positive_class && model.positive_class == null)
    return "Set `positive_class` in the model's settings.";
  return why_undefined?.split("{}").join(model.positive_class) ?? "It is not defined for these rows.";
}

/** For a series of all rows that has no point. */
export function whyNoSeries(name, chart, model) {
  if (chart.too_few_rows.includes(name)) return "This range has too few rows for a point, which needs 20.";
  return whyNoPoint(model, chart) ?? "No window in this range has a value for it.";
}

/** For a series of quality that has no point. */
export function whyNoQuality(name, chart, summary, model) {
  if (summary.labelled && chart.too_few_rows.includes(name))
    return `A point needs 20 labelled rows that bear on it, and this range has ${counted(summary.labelled, "label")} in all.`;
  if (summary.metrics[name] == null && (name in summary.metrics || !summary.labelled))
    return whyNoValue(metricOf(name), summary, model);
  return model.label_problem ? `${sentence(model.label_problem.reason)}.` : whyNoSeries(name, chart, model);
}

/** For a protected column that has no rates. */
export function whyNoGroups(column, summary, model) {
  const favoured = model.settings.favorable_class ?? model.positive_class;
  if (!taskOf(model).has_classes) return "Fairness is measured for classifiers only.";
  if (!summary.predictions) return NO_ROWS;
  if (favoured == null) return "Set `favorable_class` to the class that is good to get.";
  if (!summary.features[column] || summary.features[column].missing >= summary.predictions)
    return `No prediction in this range has the column ${column}.`;
  if (!summary.classes[model.settings.class_map[favoured] ?? favoured]?.predicted)
    return `No prediction in this range is of the favourable class, ${favoured}.`;
  return "It needs two groups of 50 rows each, and this range does not have them.";
}
