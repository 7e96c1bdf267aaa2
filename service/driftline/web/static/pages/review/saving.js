// Who is reviewing, and their labels on the way to the service.

import { send } from "../../lib/api.js";
import { signature } from "../../parts/dialog.js";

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
