// The rows most worth a label, one at a time, from the keyboard.

import { get, mayOperate } from "../lib/api.js";
import { counted, sentence } from "../lib/format.js";
import { changed, go, here } from "../lib/links.js";
import { emptyCard, later, select } from "../parts/ui.js";
import { chartRange, modelHeading } from "./model/heading.js";
import { desk } from "./review/desk.js";
import { allSent, reviewer } from "./review/saving.js";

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
    go(changed({ strategy: value }), { stay: true });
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
