// What people have done about alerts, and what was sent to them.

import { all, get, mayOperate, seesPart } from "../lib/api.js";
import { checkName } from "../lib/catalogue.js";
import { h, joined } from "../lib/dom.js";
import { duration, moment, sentence, zoned } from "../lib/format.js";
import { alertLink } from "../lib/links.js";
import { now } from "../lib/report.js";
import { ACTIONS } from "../lib/words.js";
import { scopeOf, undoButton, unmarkButton } from "../parts/actions.js";
import { card, empty, heading, longTable } from "../parts/ui.js";
import { deliveriesCard } from "./handling/deliveries.js";

export async function handling() {
  const [silences, ended, marks, deliveries] = await Promise.all([
    all(["silences"], { state: "active" }),
    get(["silences"], { state: "ended", limit: 20 }),
    all(["feedback"]),
    deliveriesCard(),
  ]);
  const listed = (title, note, columns, rows, nothing) =>
    card({ title, note, kind: "flush" }, rows.length ? longTable([...columns, ["", "number"]], rows, 10) : nothing);
  return {
    title: "Handling",
    every: 30,
    body: [
      heading({ title: "Handling", below: "What is silenced, what has been made less eager, and what was sent" }),
      listed(
        "Silences",
        "They hold messages back. The checks go on.",
        ["Alerts of", "Until", ["By", "optional"]],
        [...silences, ...ended.items].map(silence),
        seesPart()
          ? empty("No silence names your models", "Your token may not see silences that cover every model.")
          : empty("Nothing is silenced", "Silence an incident, a model or a KPI from its own page."),
      ),
      listed(
        "Feedback",
        "Each mark makes one check less eager, until it is undone.",
        ["Alert", "Effect", ["By", "optional"]],
        marks.map(mark),
        empty(
          `No alert${seesPart() ? " of your models" : ""} is marked`,
          "Mark an alert false or expected from its incident.",
        ),
      ),
      deliveries,
    ],
  };
}

const signed = (by, time, comment) => [joined([by, moment(time)]), comment && h("p.note", comment)];

function silence({ id, matcher, state, until, by, created_at, comment }) {
  const [source, narrowed] = scopeOf(matcher);
  return [
    [h("b", source), h("p.note", narrowed)],
    [zoned(until), h("p.note", state === "active" ? `${duration(Date.parse(until) - now())} left` : "Ended")],
    signed(by, created_at, comment),
    state === "active" && mayOperate() && undoButton("button", "End now", ["silences", id], "The silence has ended"),
  ];
}

function mark({ alert, model, kpi, check, verdict, effect, by, at, comment }) {
  return [
    [h("a", { href: alertLink(alert) }, `${model ?? kpi}: ${checkName(check)}`), h("p.note", ACTIONS[verdict])],
    sentence(effect),
    signed(by, at, comment),
    mayOperate() && unmarkButton("button", "Undo", alert),
  ];
}
