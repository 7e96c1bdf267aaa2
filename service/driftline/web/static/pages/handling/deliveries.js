// The messages to each destination, with those that did not arrive on top.

import { get, mayOperate, seesPart, send } from "../../lib/api.js";
import { checkName } from "../../lib/catalogue.js";
import { h, joined, prose } from "../../lib/dom.js";
import { moment, sentence } from "../../lib/format.js";
import { alertLink, changed, go, here, incidentLink } from "../../lib/links.js";
import { actButton, paged } from "../../parts/dialog.js";
import { badge, card, empty, select, table } from "../../parts/ui.js";

const PAGE = 25;
const COLUMNS = ["About", "State", ["Created", "optional"], ["", "number"]];
const STATES = {
  failed: ["critical", "Given up"],
  pending: ["warning", "Waiting"],
  held: ["unknown", "Held by a silence"],
  delivered: ["ok", "Delivered"],
  dropped: ["unknown", "Ended in a silence"],
};

export async function deliveriesCard() {
  const { state, source, destination } = here().query;
  const query = { state, model: source, kpi: source, destination, order: "failures_first", limit: PAGE };
  const read = (cursor) => get(["deliveries"], { ...query, cursor });
  const first = await read();
  const unsent = `Nothing has been sent${seesPart() ? " about your models" : ""}`;
  const nothing =
    state || source || destination
      ? empty("No message matches", "Names must be given in full.")
      : empty(unsent, "Destinations are listed under `notify` in the config file.");
  return card(
    { title: "Deliveries", note: "Failures first, then the newest.", aside: filters(), kind: "flush.deliveries" },
    first.items.length ? paged(first, read, (items) => table(COLUMNS, items.map(row)), "Show more") : nothing,
  );
}

function filters() {
  const { query } = here();
  const narrow = (name) => (value) => go(changed({ [name]: value.trim() || null }), { stay: true });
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

function row(delivery) {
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
  return [
    [
      h("a", { href: incident ? incidentLink(incident) : alertLink(alert) }, about),
      h("p.note", `${delivery.type} to ${delivery.destination}`),
    ],
    [badge(tone, word), stuck && h("p.note", joined(details))],
    moment(delivery.created_at),
    stuck &&
      mayOperate() &&
      actButton("button", "Retry", retry, `Messages to ${delivery.destination} will be tried again now, oldest first`),
  ];
}
