// What people have done about alerts, and what was sent to them.

import { all, get, mayOperate, send } from "../lib/api.js";
import { h, joined } from "../lib/dom.js";
import { duration, moment, sentence } from "../lib/format.js";
import { alertLink, incidentLink } from "../lib/links.js";
import { now } from "../lib/report.js";
import { ACTIONS, checkName } from "../lib/words.js";
import { unmarkButton } from "../parts/actions.js";
import { actButton, signature } from "../parts/dialog.js";
import { badge, card, empty, heading, some, table } from "../parts/ui.js";

const DELIVERIES = {
  delivered: ["ok", "Delivered"],
  pending: ["warning", "Waiting"],
  failed: ["critical", "Given up"],
};

export async function handling() {
  const [silences, ended, marks, deliveries] = await Promise.all([
    all(["silences"], { state: "active" }),
    get(["silences"], { state: "ended", limit: 20 }),
    all(["feedback"]),
    get(["deliveries"], { limit: 200 }),
  ]);
  const listed = (title, note, columns, rows, nothing) =>
    card(
      { title, note, kind: "flush" },
      rows.length ? some(rows, 10, (first) => table([...columns, ["", "number"]], first)) : nothing,
    );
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
        empty("Nothing is silenced", "Silence an incident, a model or a KPI from its own page."),
      ),
      listed(
        "Feedback",
        "Each mark makes one check less eager, until it is undone.",
        ["Alert", "Effect", ["By", "optional"]],
        marks.map(mark),
        empty("No alert is marked", "Mark an alert false or expected from its incident."),
      ),
      listed(
        "Deliveries",
        "The newest messages to each channel.",
        ["Message", "State", ["Created", "optional"]],
        deliveries.items.map(delivery),
        empty("Nothing has been sent", "Channels are listed under ", h("code", "notify"), " in the config file."),
      ),
    ],
  };
}

const signed = (by, time, comment) => [joined([by, moment(time)]), comment && h("p.note", comment)];

function silence({ id, matcher: { model, kpi, check, subject }, state, until, by, created_at, comment }) {
  const end = () => send("DELETE", ["silences", id], undefined, { by: signature() });
  return [
    [
      h("b", model ?? kpi ?? "Every model and KPI"),
      h("p.note", joined([check ? checkName(check) : "Every check", subject])),
    ],
    [moment(until), h("p.note", state === "active" ? `${duration(Date.parse(until) - now())} left` : "Ended")],
    signed(by, created_at, comment),
    state === "active" && mayOperate() && actButton("button", "End now", end, "The silence has ended"),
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

function delivery({
  id,
  destination,
  type,
  alert,
  incident,
  state,
  attempts,
  created_at,
  next_attempt_at,
  last_error,
}) {
  const [tone, word] = DELIVERIES[state] ?? ["unknown", sentence(state)];
  const trouble =
    state !== "delivered" &&
    joined([last_error, attempts > 0 && `tried ${attempts}×`, next_attempt_at && `next at ${moment(next_attempt_at)}`]);
  return [
    [h("a", { href: incident ? incidentLink(incident) : alertLink(alert) }, type), h("p.note", `to ${destination}`)],
    [badge(tone, word), h("p.note", trouble)],
    moment(created_at),
    state !== "delivered" &&
      mayOperate() &&
      actButton("button", "Retry", () => send("POST", ["deliveries", id, "retry"]), "It will be tried again now"),
  ];
}
