// The rows most worth a label, one at a time, from the keyboard.

import { get, maybe, mayOperate, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { cell, counted, moment, number, percent, sentence, signed } from "../lib/format.js";
import { changed, go, here, range, refresh } from "../lib/links.js";
import { icon } from "../parts/icons.js";
import { card, empty, later, meter, select, some, table, toast } from "../parts/ui.js";
import { modelHeading } from "./model/heading.js";

const STRATEGIES = {
  blend: "A blend of all",
  least_confidence: "Least confident",
  margin: "Closest call",
  ratio: "Closest ratio",
  entropy: "Most uncertain",
  outlier: "Outliers",
  cluster: "Unfamiliar clusters",
  representative: "Representative",
  protected: "Protected groups",
  random: "Random",
};
const KEYS = [..."1234567890"];

export async function review(name) {
  const [model, shown, alerts] = await Promise.all([
    get(["models", name]),
    get(["charts", "models", name], { ...range(), name: "volume", points: 10 }),
    get(["alerts"], { model: name, state: "firing" }),
  ]);
  const page = { title: `Review ${name}`, body: [modelHeading(model, alerts.items, "review", shown)] };
  if (!mayOperate()) return { ...page, body: [page.body, card({}, empty("Labelling needs the role operator", "The queue shows raw rows."))] };
  const strategy = here().query.strategy ?? "blend";
  const aside = select("Strategy", Object.entries(STRATEGIES), strategy, (value) => go(changed({ strategy: value }), { stay: true }));
  const span = { from: shown.from, to: shown.to };
  const refused = (error) => (error.status === 422 ? { items: [], why: `${sentence(error.message)}.` } : Promise.reject(error));
  const fetched = get(["models", name, "review"], { strategy, limit: 20, ...span }).catch(refused);
  const nothing = (why) => card({ title: "Queue", aside }, empty("Nothing to review", why ?? "No unlabelled prediction with an id suits this strategy in this range."));
  page.body.push(later(fetched, ({ items, why }) => (items.length ? desk({ ...model, span, explainable: shown.explainable }, items, aside, page) : nothing(why)), 480));
  return page;
}

function desk(model, items, strategy, page) {
  const [work, list, progress] = [h("div"), h("ol.queue"), h("span", { role: "status" })];
  const labels = new Map();
  const explanations = new Map();
  let [at, saving] = [0, false];

  async function label(value) {
    const item = items[at];
    if (saving || !item) return;
    saving = true;
    try {
      await send("POST", ["models", model.name, "review"], { items: [{ id: item.id, timestamp: item.timestamp, label: value, reason: item.reason }] }, model.span);
      labels.set(item, value);
      const open = [...items.slice(at), ...items].find((each) => !labels.has(each));
      show(open ? items.indexOf(open) : items.length);
    } catch (error) {
      toast(`Not saved. ${sentence(error.message)}`, "critical");
    }
    saving = false;
  }

  function show(place) {
    const item = items[(at = place)];
    fill(progress, `${labels.size} of ${items.length} labelled`);
    fill(list, items.map((each, n) => h("li", h(
      "button",
      { "aria-current": n === at, onclick: () => show(n) },
      h("span.id", each.id),
      labels.has(each) ? h("span.done", icon("check"), cell(labels.get(each))) : h("span.note", each.reason.replaceAll("_", " ")),
    ))));
    if (!item) return fill(work, card({}, empty(`${counted(items.length, "label")} saved`, h("button.button.primary", { onclick: refresh }, "Load more rows")))).querySelector("button").focus();
    if (!explanations.has(item)) explanations.set(item, model.explainable ? maybe(["models", model.name, "explanations"], { id: item.id, ...model.span }) : Promise.resolve());
    fill(work, h(".stack", question(model, item, labels.get(item), label), inputs(item, explanations.get(item))));
    if (model.task === "regression") requestAnimationFrame(() => work.querySelector("input")?.focus({ preventScroll: true }));
  }

  page.onkey = (event) => {
    const typing = event.target.matches("input");
    if (event.target.closest("select, .menu") || event.ctrlKey || event.metaKey || event.altKey) return;
    const step = { ArrowDown: 1, ArrowUp: -1, ...(typing && model.task !== "regression" ? {} : { j: 1, k: -1 }) }[event.key];
    // A held key would label row after row unseen.
    const button = !typing && !event.repeat && [...work.querySelectorAll("[data-key]")].find((each) => each.dataset.key === event.key);
    if (step) show(Math.min(Math.max(at + step, 0), items.length - 1));
    else if (button) button.matches("input") ? button.focus() : button.click();
    else if (event.key === "Escape") event.target.blur();
    else return;
    event.preventDefault();
  };

  show(0);
  const keys = h("p.note.foot.keys", h("kbd", "j"), h("kbd", "k"), " next and previous. A label is saved at once; go back to change it. Only rows drawn at random count towards measured quality.");
  return h(".split", work, card({ title: "Queue", note: progress, aside: strategy, kind: "flush" }, list, keys));
}

function question(model, item, given, label) {
  const regression = model.task === "regression";
  const chances = new Map(Object.entries(item.proba ?? {}));
  const names = [...new Set([...model.classes, ...chances.keys(), ...(item.prediction == null ? [] : [String(item.prediction)])])];
  if (!chances.size && item.score != null && names.length === 2) for (const name of names) chances.set(name, name === model.positive_class ? item.score : 1 - item.score);
  // A class keeps its key from row to row, unless there are more classes than keys.
  const ordered = names.length > KEYS.length ? names.sort((a, b) => (chances.get(b) ?? b === item.prediction) - (chances.get(a) ?? a === item.prediction)).slice(0, KEYS.length) : names.sort((a, b) => a.localeCompare(b, "en", { numeric: true }));
  const keyOf = (name, n) => (names.every((each) => KEYS.includes(each)) ? name : KEYS[n]);
  const option = (name, n) => h(
    "button.option",
    { "data-key": keyOf(name, n), "aria-keyshortcuts": keyOf(name, n), "aria-pressed": name === given, onclick: () => label(name) },
    h("kbd", keyOf(name, n)),
    h("span.line", h("b", name), name === String(item.prediction) && h("span.tag", "Predicted")),
    chances.has(name) && h("span.gauge", meter(chances.get(name)), percent(chances.get(name))),
  );

  function onsubmit(event) {
    event.preventDefault();
    const { value } = event.target.elements.label;
    label(regression ? Number(value) : value.trim());
  }

  const typed = regression ? { type: "number", step: "any", placeholder: "The true value" } : { placeholder: "Another class", list: "classes", pattern: ".*\\S.*" };
  return card(
    { title: regression ? `The model said ${number(Number(item.prediction))}. What was the true value?` : "Which class is right?", note: [h("code", item.id), ` ${moment(item.timestamp)}`, item.version && ` · version ${item.version}`] },
    h("p.why", h("span.tag", sentence(item.reason.replaceAll("_", " "))), " ", item.detail),
    !regression && h(".options", ordered.map(option)),
    h(
      "form.line",
      { onsubmit },
      !regression && h("kbd", "/"),
      h("input", { ...typed, name: "label", "aria-label": typed.placeholder, required: true, autocomplete: "off", "data-key": "/", value: regression && given }),
      h("datalist", { id: "classes" }, model.classes.map((value) => h("option", { value }))),
      h(`button.button.${regression ? "primary" : ""}`, "Save"),
    ),
  );
}

function inputs(item, explained) {
  function draw(found) {
    const explanation = found?.items.find((each) => each.timestamp === item.timestamp);
    const pushes = new Map(explanation?.contributions.map((each) => [each.feature, each.contribution]));
    const size = (name) => Math.abs(pushes.get(name) ?? 0);
    const names = Object.keys(item.features).sort((a, b) => size(b) - size(a));
    if (!names.length) return empty("This row has no features");
    const push = (name) => pushes.has(name) && h("span.gauge", meter(size(name) / (size(names[0]) || 1), pushes.get(name) < 0 ? "second" : ""), signed(+pushes.get(name).toFixed(3)));
    const rows = names.map((name) => [name, h("b", cell(item.features[name])), ...(explanation ? [push(name)] : [])]);
    return some(rows, 15, (first) => table(["Feature", "Value", ...(explanation ? ["Push on the prediction"] : [])], first));
  }
  return card({ title: "What the model saw", kind: "flush" }, later(explained, draw, 44 + 40 * Math.min(Object.keys(item.features).length, 15)));
}
