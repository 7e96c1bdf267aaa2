// What people have done about alerts, and what was sent to them.

import { ACTIONS } from "../lib/alerts.js";
import { all, get, mayOperate, seesPart, send } from "../lib/api.js";
import { checkName } from "../lib/catalogue.js";
import { h, joined, prose } from "../lib/dom.js";
import { duration, moment, sentence, zoned } from "../lib/format.js";
import { alertLink, here, incidentLink, setQuery } from "../lib/links.js";
import { now } from "../lib/report.js";
import { scopeOf, undoButton, unmarkButton } from "../parts/actions.js";
import { actButton, paged } from "../parts/dialog.js";
import { badge, card, empty, heading, longTable, select, table } from "../parts/ui.js";

const PAGE = 25;
const COLUMNS = ["About", "State", ["Created", "optional"], ["", "number"]];
const STATES = {
  failed: ["critical", "Given up"],
  pending: ["warning", "Waiting"],
  held: ["unknown", "Held by a silence"],
  delivered: ["ok", "Delivered"],
  dropped: ["unknown", "Ended in a silence"],
};

export async function handling() {
  const [silences, ended, marks, deliveries] = await Promise.all([
    all(["silences"], { state: "active" }),
    get(["silences"], { state: "ended", limit: 20 }),
    all(["feedback"]),
    deliveriesCard(),
  ]);
  const listed = (title, note, columns, rows, nothing) =>
    card({ title, note, kind: "flush" }, rows.length ? longTable([...columns, ["", "number"]], rows, 10) : nothing);
  const unmarked = `No alert${seesPart() ? " of your models" : ""} is marked`;
  const body = [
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
      empty(unmarked, "Mark an alert false or expected from its incident."),
    ),
    deliveries,
  ];
  return { title: "Handling", every: 30, body };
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

async function deliveriesCard() {
  const { state, source, destination } = here().query;
  const query = { state, model: source, kpi: source, destination, order: "failures_first", limit: PAGE };
  const read = (cursor) => get(["deliveries"], { ...query, cursor });
  const first = await read();
  const unsent = `Nothing has been sent${seesPart() ? " about your models" : ""}`;
  const nothing =
    state || source || destination
      ? empty("No message matches", "Names must be given in full.")
      : empty(unsent, "Destinations are listed under `notify` in the config file.");
  const draw = (items) => table(COLUMNS, items.map(deliveryRow));
  const list = first.items.length ? paged(first, read, draw, "Show more") : nothing;
  const note = "Failures first, then the newest.";
  return card({ title: "Deliveries", note, aside: filters(), kind: "flush.deliveries" }, list);
}

function filters() {
  const { query } = here();
  const narrow = (name) => (value) => setQuery({ [name]: value.trim() || null });
  const box = (name, label) =>
    h("input", {
      "aria-label": label,
      placeholder: label,
      value: query[name],
      oninput: ({ target }) => target.classList.add("opened"), // So that no refresh takes away what is being typed.
      onchange: ({ target }) => narrow(name)(target.value),
    });
  const states = [["", "Every state"], ...Object.entries(STATES).map(([value, [, text]]) => [value, text])];
  const state = select("State", states, query.state ?? "", narrow("state"));
  return h(".aside.filters", state, box("source", "Model or KPI"), box("destination", "Destination"));
}

function deliveryRow(delivery) {
  const { id, model, kpi, check, subject, alert, incident, state, attempts, next_attempt_at } = delivery;
  const [tone, word] = STATES[state];
  const about = `${model ?? kpi}: ${checkName(check)}${model && subject ? `, ${subject}` : ""}`;
  const stuck = state === "failed" || state === "pending";
  const details = [
    delivery.last_error && prose(sentence(delivery.last_error)),
    attempts > 0 && `tried ${attempts}×`,
    next_attempt_at && (attempts ? `next at ${moment(next_attempt_at)}` : "In the queue"),
    delivery.destination_disabled && "this destination asked not to be called, and only Retry or a new URL calls it",
  ];
  const retry = () => send("POST", ["deliveries", id, "retry"]);
  const retried = `Messages to ${delivery.destination} will be tried again now, oldest first`;
  const href = incident ? incidentLink(incident) : alertLink(alert);
  return [
    [h("a", { href }, about), h("p.note", `${delivery.type} to ${delivery.destination}`)],
    [badge(tone, word), stuck && h("p.note", joined(details))],
    moment(delivery.created_at),
    stuck && mayOperate() && actButton("button", "Retry", retry, retried),
  ];
}
