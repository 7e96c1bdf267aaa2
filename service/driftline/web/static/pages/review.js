// The rows most worth a label, one at a time, from the keyboard.

import { get, maybe, mayOperate, send } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { cell, counted, naturally, sentence } from "../lib/format.js";
import { changed, go, here, range, refresh } from "../lib/links.js";
import { icon } from "../parts/icons.js";
import { card, empty, later, select, toast } from "../parts/ui.js";
import { modelHeading } from "./model/heading.js";
import { inputs, question } from "./review/row.js";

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
    get(["charts", "models", name], { ...range(), name: "volume", points: 10 }),
    get(["alerts"], { model: name, state: "firing" }),
  ]);
  const page = { title: `Review ${name}`, body: [modelHeading(model, alerts.items, "review", shown)] };
  if (!mayOperate())
    return {
      ...page,
      body: [page.body, card({}, empty("Labelling needs the role operator", "The queue shows raw rows."))],
    };
  const strategy = here().query.strategy ?? "blend";
  const aside = select("Strategy", Object.entries(STRATEGIES), strategy, (value) =>
    go(changed({ strategy: value }), { stay: true }),
  );
  const span = { from: shown.from, to: shown.to };
  const refused = (error) =>
    error.status === 422 ? { items: [], why: `${sentence(error.message)}.` } : Promise.reject(error);
  const fetched = get(["models", name, "review"], { strategy, limit: 20, ...span }).catch(refused);
  const nothing = (why) =>
    card(
      { title: "Queue", aside },
      empty("Nothing to review", why ?? "No unlabelled prediction with an id suits this strategy in this range."),
    );
  page.body.push(
    later(
      fetched,
      ({ items, why }) =>
        items.length ? desk({ ...model, span, explainable: shown.explainable }, items, aside, page) : nothing(why),
      480,
    ),
  );
  return page;
}

function desk(model, items, strategy, page) {
  const [work, list, progress] = [h("div"), h("ol.queue"), h("span", { role: "status" })];
  const labels = new Map();
  const explanations = new Map();
  const met = items.flatMap((item) => [...Object.keys(item.proba), item.prediction ?? []].flat());
  const classes = new Set([...model.classes, ...met].sort(naturally));
  let [at, saving] = [0, false];

  async function label(value) {
    const item = items[at];
    if (saving || !item) return;
    saving = true;
    try {
      await send(
        "POST",
        ["models", model.name, "review"],
        { items: [{ id: item.id, timestamp: item.timestamp, label: value, reason: item.reason }] },
        model.span,
      );
      labels.set(item, value);
      classes.add(value);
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
    fill(
      list,
      items.map((each, n) =>
        h(
          "li",
          h(
            "button",
            { "aria-current": n === at, onclick: () => show(n) },
            h("span.id", each.id),
            labels.has(each)
              ? h("span.done", icon("check"), cell(labels.get(each)))
              : h("span.note", each.reason.replaceAll("_", " ")),
          ),
        ),
      ),
    );
    if (!item)
      return fill(
        work,
        card(
          {},
          empty(
            `${counted(items.length, "label")} saved`,
            h("button.button.primary", { onclick: refresh }, "Load more rows"),
          ),
        ),
      )
        .querySelector("button")
        .focus();
    if (!explanations.has(item))
      explanations.set(
        item,
        model.explainable
          ? maybe(["models", model.name, "explanations"], { id: item.id, ...model.span })
          : Promise.resolve(),
      );
    fill(
      work,
      h(".stack", question(model, [...classes], item, labels.get(item), label), inputs(item, explanations.get(item))),
    );
    if (model.task === "regression")
      requestAnimationFrame(() => work.querySelector("input")?.focus({ preventScroll: true }));
  }

  page.onkey = (event) => {
    const typing = event.target.matches("input");
    if (event.target.closest("select, .menu") || event.ctrlKey || event.metaKey || event.altKey) return;
    const step = { ArrowDown: 1, ArrowUp: -1, ...(typing && model.task !== "regression" ? {} : { j: 1, k: -1 }) }[
      event.key
    ];
    // A held key would label row after row unseen.
    const button =
      !typing &&
      !event.repeat &&
      [...work.querySelectorAll("[data-key]")].find((each) => each.dataset.key === event.key);
    if (step) show(Math.min(Math.max(at + step, 0), items.length - 1));
    else if (button) button[button.matches("input") ? "focus" : "click"]();
    else if (event.key === "Escape") event.target.blur();
    else return;
    event.preventDefault();
  };

  show(0);
  const keys = h(
    "p.note.foot.keys",
    h("kbd", "j"),
    h("kbd", "k"),
    " next and previous. A label is saved at once; go back to change it. Only rows drawn at random count towards measured quality.",
  );
  return h(".split", work, card({ title: "Queue", note: progress, aside: strategy, kind: "flush" }, list, keys));
}
