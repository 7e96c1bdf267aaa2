import { get, mayOperate } from "../../lib/api.js";
import { firstSeries, taskOf } from "../../lib/catalogue.js";
import { joined } from "../../lib/dom.js";
import { ago, counted } from "../../lib/format.js";
import { link, modelLink, range, reviewLink } from "../../lib/links.js";
import { report } from "../../lib/report.js";
import { healthOf, notices, sourceMenu } from "../../parts/health.js";
import { rangePicker } from "../../parts/range.js";
import { badge, choices, crumbs, heading } from "../../parts/ui.js";

const TABS = {
  health: "Health",
  quality: "Quality",
  features: "Features",
  groups: "Slices and fairness",
  versions: "Versions",
};

/** The service chooses the range of a model's page. The smallest chart, of a series that every task has, gives it. */
export const chartRange = (name) =>
  get(["charts", "models", name], { ...range(), name: firstSeries({}, { family: "traffic" }), points: 10 });

export function modelHeading(model, firing, tab, shown) {
  const { tone, word } = healthOf(model, firing);
  const [reference] = model.references;
  const below = [
    taskOf(model).title,
    model.settings.owner && `owned by ${model.settings.owner}`,
    reference &&
      (reference.kind === "learning" ? "learning its reference" : `reference of ${counted(reference.rows, "row")}`),
    model.evaluated_at && !report && `evaluated ${ago(model.evaluated_at)}`,
  ];
  const tabs = Object.entries(TABS).map(([key, text]) => [
    text,
    modelLink(model.name, { tab: key === "health" ? null : key }),
    key === tab,
  ]);
  return [
    heading({
      above: crumbs(link("", range()), "Overview", "Model"),
      title: model.name,
      beside: badge(tone, word),
      below: joined(below),
      aside: [rangePicker(shown), sourceMenu("model", model.name)],
    }),
    choices("tabs", "Views of this model", [
      ...tabs,
      ...(mayOperate() ? [["Review queue", reviewLink(model.name), tab === "review"]] : []),
    ]),
    notices(model),
  ];
}
