// The rows most worth a label, one at a time, from the keyboard.

import { get, maybe, mayOperate } from "../lib/api.js";
import { taskOf } from "../lib/catalogue.js";
import { fill, h } from "../lib/dom.js";
import { counted, naturally, sentence } from "../lib/format.js";
import { here, refresh, setQuery } from "../lib/links.js";
import { card, emptyCard, icon, later, notice, select, toast } from "../parts/ui.js";
import { chartRange, modelHeading } from "./model.js";
import { allSent, givenLabels, reviewer, save } from "./review/labels.js";
import { inputs, question } from "./review/row.js";

const ROWS = 20;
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

export async function review(name) {
  const [model, shown, alerts] = await Promise.all([
    get(["models", name]),
    chartRange(name),
    get(["alerts"], { model: name, state: "firing" }),
  ]);
  const page = { title: `Review ${name}`, body: [modelHeading(model, alerts.items, "review", shown)] };
  if (!mayOperate())
    return { ...page, body: [page.body, emptyCard("Labelling needs the role operator", "The queue shows raw rows.")] };
  const strategy = here().query.strategy ?? "blend";
  const aside = select("Strategy", Object.entries(STRATEGIES), strategy, (value) => {
    aside.blur(); // Or else it would keep the arrow keys.
    setQuery({ strategy: value });
  });
  const span = { from: shown.from, to: shown.to };
  const ask = (query) => get(["models", name, "review"], { limit: ROWS, reviewer: reviewer(), ...span, ...query });

  async function read() {
    await allSent(); // A row whose label is still on its way would be offered again.
    try {
      return await ask({ strategy });
    } catch (error) {
      if (error.status !== 422) throw error;
      // Given labels can still be corrected, which needs the model's classes.
      return { ...(await ask({ strategy: "random", limit: 1 })), items: [], why: `${sentence(error.message)}.` };
    }
  }

  function draw({ items, why, held_by_others: held, task, positive_class, classes }) {
    why ??= held
      ? `Other people have ${counted(held, "unlabelled row")} in their queues. A row is free again half an hour after they stop.`
      : "No unlabelled prediction with an id suits this strategy in this range.";
    const about = { name, task, positive_class, classes, span, explainable: shown.explainable };
    const { body, onkey } = desk(about, items, aside, why);
    page.onkey = onkey;
    return body;
  }

  page.body.push(later(read(), draw, 480));
  return page;
}

const sameRow = (a, b) => a.id === b.id && a.timestamp === b.timestamp;

/**
 * The queue beside the row under review. A label moves on to the next row at once, and is saved in the background.
 * Gives the page's `body` and `onkey`. `why` says why there are no `items`.
 */
function desk(model, items, strategy, why) {
  const [work, list, progress] = [h("div"), h("ol.queue"), h("span", { role: "status" })];
  const failures = h("div", { role: "alert" });
  const [given, listGiven] = givenLabels(model, reopen);
  const classes = new Set(model.classes.toSorted(naturally));
  const [explanations, numeric] = [new Map(), !taskOf(model).has_classes];
  /** By item: its label's `value`, and its `state`: saving, saved or failed. */
  const labels = new Map();
  const inState = (state) => items.filter((each) => labels.get(each)?.state === state);
  let at = 0;

  function label(value) {
    store(items[at], value);
    if (!numeric) classes.add(value);
    const open = [...items.slice(at), ...items].find((each) => !labels.has(each));
    show(open ? items.indexOf(open) : items.length);
  }

  async function store(item, value) {
    const entry = { value, state: "saving" };
    labels.set(item, entry);
    drawQueue();
    try {
      await save(model, item, value);
      entry.state = "saved";
    } catch (error) {
      Object.assign(entry, { state: "failed", reason: sentence(error.message) });
      if (!work.isConnected) toast(`The label of ${item.id} was not saved. ${entry.reason}`, "critical");
    }
    drawQueue();
    if (!inState("saving").length && entry.state === "saved") listGiven();
  }

  async function reopen(answer) {
    try {
      if (!items.some((each) => sameRow(each, answer))) {
        const found = await get(["models", model.name, "review"], { id: answer.id, limit: 1000 });
        const item = found.items.find((each) => sameRow(each, answer));
        if (!item) return toast(`The prediction ${answer.id} is no longer stored.`, "warning");
        const detail = `It was given the label ${answer.label}. Your answer is added to the earlier ones.`;
        if (!items.some((each) => sameRow(each, answer))) items.push({ ...item, detail });
      }
      show(items.findIndex((each) => sameRow(each, answer)));
      work.scrollIntoView({ block: "start" });
    } catch (error) {
      toast(sentence(error.message), "critical");
    }
  }

  function mark(item) {
    if (!labels.has(item)) return h("span.note", item.reason.replaceAll("_", " "));
    const { value, state } = labels.get(item);
    if (state === "saving") return h("span.note", `Saving ${value}…`);
    if (state === "failed") return h("span.failed", icon("critical"), `${value} is not saved`);
    return h("span.done", icon("check"), String(value));
  }

  function drawQueue() {
    const [saving, failed] = [inState("saving"), inState("failed")];
    const done = items.length > 0 && `${inState("saved").length} of ${items.length} labelled`;
    fill(progress, done, saving.length > 0 && `, saving ${saving.length}`);
    const line = (each, n) =>
      h("li", h("button", { "aria-current": n === at, onclick: () => show(n) }, h("span.id", each.id), mark(each)));
    fill(list, items.map(line));
    const retry = () => failed.forEach((each) => store(each, labels.get(each).value));
    const text = failed.length > 0 && `${counted(failed.length, "label")} not saved. ${labels.get(failed[0]).reason} `;
    fill(failures, text && notice("critical", text, h("button.button", { onclick: retry }, "Try again")));
  }

  function show(place) {
    const item = items[(at = place)];
    drawQueue();
    if (!items.length) return fill(work, emptyCard("Nothing to review", why));
    if (!item) {
      const more = h("button.button.primary", { onclick: refresh }, "Load more rows");
      fill(work, emptyCard("That was the last row of this queue", more));
      return more.focus();
    }
    if (model.explainable && !explanations.has(item))
      explanations.set(item, maybe(["models", model.name, "explanations"], { id: item.id, ...model.span }));
    const asked = question(model, [...classes], item, labels.get(item)?.value, label);
    fill(work, h(".stack", asked, inputs(item, explanations.get(item) ?? Promise.resolve())));
    if (numeric) startTyping();
  }

  function startTyping() {
    work.querySelector("input")?.focus({ preventScroll: true });
    work.querySelector("input")?.select();
  }

  function onkey(event) {
    const { key, target } = event;
    if (target.closest(".menu") || event.ctrlKey || event.metaKey || event.altKey) return;
    if (target.matches("select") && key.length > 1) return;
    const typing = target.matches("input");
    if (numeric && !typing && /^[\d.,+-]$/.test(key)) return startTyping();
    // While a class is being typed, the arrows belong to its list of suggestions.
    const step = typing && !numeric ? 0 : { ArrowDown: 1, ArrowUp: -1, j: 1, k: -1 }[key];
    // A held key would label row after row unseen.
    const control =
      !typing && !event.repeat && [...work.querySelectorAll("[data-key]")].find((each) => each.dataset.key === key);
    if (step) show(Math.max(Math.min(at + step, items.length - 1), 0));
    else if (control) control[control.matches("input") ? "focus" : "click"]();
    else if (key === "Escape") target.blur();
    else return;
    event.preventDefault();
  }

  show(0);
  const text = [
    " next and previous. These rows are held for you, so others get different ones. ",
    "Only rows drawn at random count towards measured quality.",
  ];
  const help = h("p.note.foot.keys", h("kbd", "j"), h("kbd", "k"), text);
  const queue = card({ title: "Queue", note: progress, aside: strategy, kind: "flush" }, list, help);
  return { body: h(".stack.desk", failures, h(".split", work, queue), given), onkey };
}
