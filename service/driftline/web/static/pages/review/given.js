// The labels that have been given, by anyone, newest first.

import { get } from "../../lib/api.js";
import { fill, h } from "../../lib/dom.js";
import { moment, sentence } from "../../lib/format.js";
import { badge, card, empty, later, select, table, toast } from "../../parts/ui.js";
import { reviewer } from "./saving.js";

const PAGE = 10;
const VIEWS = { all: "All labels", disputed: "Disagreements" };
const STATUSES = { stands: "In use", agrees: "Agrees", disagrees: "Not used", replaced: "Corrected later" };

/** The card, and a function that brings it up to date. `reopen(answer)` puts an answer's row before the reviewer. */
export function givenLabels(model, reopen) {
  const body = h("div");
  let [view, turn] = ["all", 0];

  const read = (cursor) =>
    get(["models", model.name, "review", "labels"], {
      newest_first: true,
      disputed: view === "disputed" || null,
      limit: cursor ? 10 * PAGE : PAGE,
      cursor,
    });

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
