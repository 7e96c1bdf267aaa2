// What the service knows about its checks, metrics and tasks. The pages name none: they choose by family and property.

import { number, percent, points, sentence } from "./format.js";

/** Filled from the API before any page is built. Each part is an object by name, in the order of display. */
export const catalogue = { checks: {}, metrics: {}, tasks: {} };

const plain = (name) => sentence(name.replaceAll("_", " "));

/** A stored alert may be of a check that is no longer registered. */
export const checkOf = (name) => catalogue.checks[name] ?? { title: plain(name), charts: [] };
export const checkName = (name) => checkOf(name).title;

/** That data arrives, or is within the owner's limits, does not show that it is right. */
export const testsHealth = (name) => !checkOf(name).outage && !checkOf(name).configured;

/** A test for the alerts that show in the charts of these families of metrics. */
export const chartedIn =
  (...families) =>
  (alert) =>
    checkOf(alert.check).charts.some((each) => families.includes(each));

/** A model that has no rows yet has no task. It gets the tabs of the first one. */
export const taskOf = (model) =>
  catalogue.tasks[model.task] ?? { ...Object.values(catalogue.tasks)[0], title: null, has_positive_class: false };

/** A KPI's only series is no metric. */
export const metricOf = (name) => catalogue.metrics[name] ?? { title: plain(name) };

/** The names of a model's series that have all of these properties, such as `{ family: "quality" }`. */
export const seriesOf = (model, properties = {}) =>
  taskOf(model).series.filter((name) =>
    Object.entries(properties).every(([key, value]) => metricOf(name)[key] === value),
  );

/** The first of them. */
export const firstSeries = (model, properties) => seriesOf(model, properties)[0];

export function seriesName(name, subject) {
  const metric = metricOf(name);
  return subject == null ? metric.title : `${metric.title}: ${metric.subject === "class" ? "class " : ""}${subject}`;
}

/** A difference that has a class lies between two shares. */
export const formatOf = (name, ofClass) =>
  ({ percent, difference: ofClass ? points : number })[metricOf(name).unit] ?? number;

/** The least fidelity at which a surrogate speaks for its model. */
export const FAITHFUL = 0.8;
