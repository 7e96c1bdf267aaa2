// One row under review: the question, and what the model saw.

import { FAITHFUL, taskOf } from "../../lib/catalogue.js";
import { fill, h } from "../../lib/dom.js";
import { cell, moment, sentence, signed } from "../../lib/format.js";
import { root } from "../../lib/links.js";
import { card, empty, gauge, later, longTable, notice } from "../../parts/ui.js";
import { askWhichClass, nearMisses, numberOf } from "./typed.js";

const KEYS = [..."1234567890"];

// With more classes than this, only those with a key and the row's likeliest few get a button.
const MOST_BUTTONS = 24;
const LIKELIEST = 6;

export function question(model, classes, item, given, label) {
  const numeric = !taskOf(model).has_classes;
  const title = numeric
    ? `The model said ${cell(Number(item.prediction))}. What was the true value?`
    : "Which class is right?";
  const time = moment(item.timestamp, { model: model.name });
  return card(
    { title, note: [h("code", item.id), ` ${time}`, item.version && ` · version ${item.version}`] },
    h("p.why", h("span.tag", sentence(item.reason.replaceAll("_", " "))), " ", item.detail),
    numeric ? valueForm(given, label) : [options(model, classes, item, given, label), classForm(classes, label)],
  );
}

function options(model, classes, item, given, label) {
  const keys = keysOf(model.name, classes);
  const chances = new Map(Object.entries(item.proba));
  if (!chances.size && item.score != null && taskOf(model).has_positive_class && model.positive_class != null) {
    chances.set(model.positive_class, item.score);
    const negative = model.classes.find((name) => name !== model.positive_class);
    chances.set(negative, 1 - item.score);
  }
  const chance = (name) => chances.get(name) ?? Number(name === item.prediction);
  const likeliest = classes.toSorted((a, b) => chance(b) - chance(a)).slice(0, LIKELIEST);
  const shown = (name) =>
    classes.length <= MOST_BUTTONS || keys.has(name) || name === given || likeliest.includes(name);
  function option(name) {
    const key = keys.get(name);
    // The second click of a double click lands on the next row, which nobody has read yet.
    const onclick = (event) => event.detail < 2 && label(name);
    const attributes = { "data-key": key, "aria-keyshortcuts": key, "aria-pressed": name === given, onclick };
    const text = h("span.line", h("b", name), name === item.prediction && h("span.tag", "Predicted"));
    return h("button.option", attributes, h("kbd", key), text, chances.has(name) && gauge(chances.get(name)));
  }
  return h(".options", classes.filter(shown).map(option));
}

const onText = (use) => (event) => {
  event.preventDefault();
  use(event.target.elements.label.value.trim());
};

const LABEL_FIELD = { name: "label", required: true, autocomplete: "off", "data-key": "/" };
const textField = (title, more) => h("input", { ...LABEL_FIELD, placeholder: title, "aria-label": title, ...more });

function classForm(classes, label) {
  function use(text) {
    const near = classes.includes(text) ? [] : nearMisses(text, classes);
    if (near.length) askWhichClass(text, near, label);
    else label(text);
  }
  const field = textField("Another class", { list: "classes", pattern: ".*\\S.*", maxlength: 200 });
  const known = classes.map((value) => h("option", { value }));
  const suggestions = h("datalist", { id: "classes" }, known);
  return h("form.line", { onsubmit: onText(use) }, h("kbd", "/"), field, suggestions, h("button.button", "Save"));
}

/** The field is for text, because a browser's field for numbers drops a comma without a word. */
function valueForm(given, label) {
  const refusal = h("div", { role: "alert" });
  function use(text) {
    const value = numberOf(text);
    if (value !== null) label(value);
    else fill(refusal, notice("warning", "Not saved. Write a number with no thousands separator, such as 1234.5."));
  }
  const field = textField("The true value", { value: given, autofocus: true });
  return [h("form.line", { onsubmit: onText(use) }, field, h("button.button.primary", "Save")), refusal];
}

export function inputs(item, explained) {
  function draw(found) {
    const explanation =
      found?.fidelity >= FAITHFUL ? found.items.find((each) => each.timestamp === item.timestamp) : null;
    const pushes = new Map(explanation?.contributions.map((each) => [each.feature, each.contribution]));
    const size = (name) => Math.abs(pushes.get(name) ?? 0);
    const names = Object.keys(item.features).sort((a, b) => size(b) - size(a));
    if (!names.length) return empty("This row has no features");
    const largest = size(names[0]) || 1;
    const push = (name) =>
      pushes.has(name) &&
      gauge(size(name) / largest, signed(+pushes.get(name).toFixed(3)), pushes.get(name) < 0 ? "second" : "");
    const rows = names.map((name) => [name, h("b", cell(item.features[name])), ...(explanation ? [push(name)] : [])]);
    return longTable(["Feature", "Value", ...(explanation ? ["Push on the prediction"] : [])], rows, 15);
  }
  const height = 44 + 40 * Math.min(Object.keys(item.features).length, 15);
  return card({ title: "What the model saw", kind: "flush" }, later(explained, draw, height));
}

/**
 * A map from class to key. A key that has been given out is never given to another class, even after a reload.
 * A class that is a digit has that digit or none; there may be more classes than keys.
 */
function keysOf(model, classes) {
  const place = `driftline-keys ${root} ${model}`;
  let keys = new Map(JSON.parse(localStorage.getItem(place)));
  // With none of its classes left, this is another model under the old name.
  if (!classes.some((name) => keys.has(name))) keys = new Map();
  const digits = classes.filter((name) => KEYS.includes(name));
  for (const name of new Set([...digits, ...classes])) {
    const free = KEYS.filter((key) => ![...keys.values()].includes(key));
    const key = digits.includes(name) ? free.find((each) => each === name) : free[0];
    if (key && !keys.has(name)) keys.set(name, key);
  }
  localStorage.setItem(place, JSON.stringify([...keys]));
  return keys;
}
