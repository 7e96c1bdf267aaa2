// One row under review: the question, and what the model saw.

import { h } from "../../lib/dom.js";
import { cell, moment, number, percent, sentence, signed } from "../../lib/format.js";
import { FAITHFUL } from "../../lib/words.js";
import { card, empty, later, meter, some, table } from "../../parts/ui.js";

const KEYS = [..."1234567890"];

export function question(model, names, item, given, label) {
  const regression = model.task === "regression";
  const chances = new Map(Object.entries(item.proba));
  if (!chances.size && item.score != null && model.task === "binary" && model.positive_class != null)
    for (const name of model.classes) chances.set(name, name === model.positive_class ? item.score : 1 - item.score);
  // A class keeps its key from row to row, unless there are more classes than keys.
  const ordered =
    names.length > KEYS.length
      ? names
          .sort((a, b) => (chances.get(b) ?? b === item.prediction) - (chances.get(a) ?? a === item.prediction))
          .slice(0, KEYS.length)
      : names;
  const keyOf = (name, n) => (names.every((each) => KEYS.includes(each)) ? name : KEYS[n]);
  const option = (name, n) =>
    h(
      "button.option",
      {
        "data-key": keyOf(name, n),
        "aria-keyshortcuts": keyOf(name, n),
        "aria-pressed": name === given,
        onclick: () => label(name),
      },
      h("kbd", keyOf(name, n)),
      h("span.line", h("b", name), name === item.prediction && h("span.tag", "Predicted")),
      chances.has(name) && h("span.gauge", meter(chances.get(name)), percent(chances.get(name))),
    );

  function onsubmit(event) {
    event.preventDefault();
    const { value } = event.target.elements.label;
    label(regression ? Number(value) : value.trim());
  }

  const typed = regression
    ? { type: "number", step: "any", placeholder: "The true value" }
    : { placeholder: "Another class", list: "classes", pattern: ".*\\S.*" };
  return card(
    {
      title: regression
        ? `The model said ${number(Number(item.prediction))}. What was the true value?`
        : "Which class is right?",
      note: [h("code", item.id), ` ${moment(item.timestamp)}`, item.version && ` · version ${item.version}`],
    },
    h("p.why", h("span.tag", sentence(item.reason.replaceAll("_", " "))), " ", item.detail),
    !regression && h(".options", ordered.map(option)),
    h(
      "form.line",
      { onsubmit },
      !regression && h("kbd", "/"),
      h("input", {
        ...typed,
        name: "label",
        "aria-label": typed.placeholder,
        required: true,
        autocomplete: "off",
        "data-key": "/",
        value: regression && given,
      }),
      h(
        "datalist",
        { id: "classes" },
        model.classes.map((value) => h("option", { value })),
      ),
      h(`button.button.${regression ? "primary" : ""}`, "Save"),
    ),
  );
}

export function inputs(item, explained) {
  function draw(found) {
    const explanation =
      found?.fidelity >= FAITHFUL ? found.items.find((each) => each.timestamp === item.timestamp) : null;
    const pushes = new Map(explanation?.contributions.map((each) => [each.feature, each.contribution]));
    const size = (name) => Math.abs(pushes.get(name) ?? 0);
    const names = Object.keys(item.features).sort((a, b) => size(b) - size(a));
    if (!names.length) return empty("This row has no features");
    const push = (name) =>
      pushes.has(name) &&
      h(
        "span.gauge",
        meter(size(name) / (size(names[0]) || 1), pushes.get(name) < 0 ? "second" : ""),
        signed(+pushes.get(name).toFixed(3)),
      );
    const rows = names.map((name) => [name, h("b", cell(item.features[name])), ...(explanation ? [push(name)] : [])]);
    return some(rows, 15, (first) =>
      table(["Feature", "Value", ...(explanation ? ["Push on the prediction"] : [])], first),
    );
  }
  return card(
    { title: "What the model saw", kind: "flush" },
    later(explained, draw, 44 + 40 * Math.min(Object.keys(item.features).length, 15)),
  );
}
