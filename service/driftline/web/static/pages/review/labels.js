// Who is reviewing, their labels on the way to the service, and the labels that anyone has given.

import { get, send } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { moment, sentence } from "../../lib/format.js";
import { signature } from "../../parts/dialog.js";
import { badge, card, empty, later, select, table, toast } from "../../parts/ui.js";

const PAGE = 10;
const VIEWS = { all: "All labels", disputed: "Disagreements" };
const STATUSES = { stands: "In use", agrees: "Agrees", disagrees: "Not used", replaced: "Corrected later" };
const REVIEWER = "driftline-reviewer";
const unsaved = new Set();
let last = Promise.resolve();

/** People may share a token, or have none, so each browser has a name of its own. */
export function reviewer() {
  if (!localStorage.getItem(REVIEWER)) {
    const name = signature()?.slice(0, 80) ?? "Reviewer";
    localStorage.setItem(REVIEWER, `${name} ${Math.random().toString(36).slice(2, 8)}`);
  }
  return localStorage.getItem(REVIEWER);
}

/** Labels are sent one at a time, so that a correction cannot overtake what it corrects. */
export function save(model, { id, timestamp, reason }, label) {
  const [body, query] = [{ items: [{ id, timestamp, label, reason }] }, { ...model.span, reviewer: reviewer() }];
  const row = JSON.stringify([model.name, id, timestamp]);
  unsaved.add(row);
  const sent = last.then(async () => {
    unsaved.add(row);
    await send("POST", ["models", model.name, "review"], body, query);
    unsaved.delete(row);
  });
  last = sent.catch(() => {});
  return sent;
}

/** Settles once every label given so far has been saved or refused. */
export const allSent = () => last;

addEventListener("beforeunload", (event) => unsaved.size && event.preventDefault());

/** The card, and a function that brings it up to date. `reopen(answer)` puts an answer's row before the reviewer. */
export function givenLabels(model, reopen) {
  const body = h("div");
  let [view, turn] = ["all", 0];

  function read(cursor) {
    const query = { newest_first: true, disputed: view === "disputed" || null, limit: cursor ? 10 * PAGE : PAGE };
    return get(["models", model.name, "review", "labels"], { ...query, cursor });
  }

  function line(answer) {
    const who = answer.reviewer === reviewer() ? "You" : [answer.given_by, answer.reviewer].filter(Boolean).join(", ");
    const current = answer.status !== "replaced";
    return [
      h("code", answer.id),
      h(current ? "b" : "s", answer.label),
      h("span.line", STATUSES[answer.status], current && answer.disputed && badge("warning", "Disagreement")),
      who || "No name",
      moment(answer.given_at),
      h("button.button", { "aria-label": `Label ${answer.id} again`, onclick: () => reopen(answer) }, "Label again"),
    ];
  }

  function draw({ items, next }) {
    if (!items.length) return empty(view === "all" ? "No label has been given yet" : "Nobody disagrees");
    const columns = ["Row", "Label", "Status", ["By", "optional"], ["Given", "optional"], ["Change", "number"]];
    const older = () => show(read(next).then((page) => ({ ...page, items: [...items, ...page.items] })));
    return [table(columns, items.map(line)), next && h("button.more", { onclick: older }, "Show older labels")];
  }

  function show(fetched) {
    const mine = ++turn;
    fetched.then(
      (page) => mine === turn && fill(body, draw(page)),
      (error) => toast(`The list of labels is not up to date. ${sentence(error.message)}`, "warning"),
    );
  }

  const aside = select("Labels shown", Object.entries(VIEWS), view, (chosen) => {
    view = chosen;
    show(read());
  });
  fill(body, later(read(), draw));
  return [card({ title: "Given labels", aside, kind: "flush.given" }, body), () => show(read())];
}
