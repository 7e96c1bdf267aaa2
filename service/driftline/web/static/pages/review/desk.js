// The queue beside the row under review. A label moves on to the next row at once, and is saved in the background.

import { get, maybe } from "../../lib/api.js";
import { taskOf } from "../../lib/catalogue.js";
import { fill, h } from "../../lib/dom.js";
import { counted, naturally, sentence } from "../../lib/format.js";
import { refresh } from "../../lib/links.js";
import { icon } from "../../parts/icons.js";
import { card, emptyCard, notice, toast } from "../../parts/ui.js";
import { givenLabels } from "./given.js";
import { inputs, question } from "./row.js";
import { save } from "./saving.js";

const sameRow = (a, b) => a.id === b.id && a.timestamp === b.timestamp;

/** Gives the page's `body` and `onkey`. `why` says why there are no `items`. */
export function desk(model, items, strategy, why) {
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
    if (!explanations.has(item)) {
      const path = ["models", model.name, "explanations"];
      explanations.set(item, model.explainable ? maybe(path, { id: item.id, ...model.span }) : Promise.resolve());
    }
    const asked = question(model, [...classes], item, labels.get(item)?.value, label);
    fill(work, h(".stack", asked, inputs(item, explanations.get(item))));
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
  const help = h(
    "p.note.foot.keys",
    h("kbd", "j"),
    h("kbd", "k"),
    " next and previous. These rows are held for you, so others get different ones. ",
    "Only rows drawn at random count towards measured quality.",
  );
  const queue = card({ title: "Queue", note: progress, aside: strategy, kind: "flush" }, list, help);
  return { body: h(".stack.desk", failures, h(".split", work, queue), given), onkey };
}
