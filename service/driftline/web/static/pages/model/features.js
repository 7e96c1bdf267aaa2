// Every feature against the reference, the most changed first, and one of them in detail.

import { maybe } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { NONE, number, percent } from "../../lib/format.js";
import { changed, here } from "../../lib/links.js";
import { FAITHFUL } from "../../lib/words.js";
import { spreadChart } from "../../parts/spread-chart.js";
import { pick } from "../../parts/time-chart.js";
import { card, empty, later, meter, sign, some, table, tile, tiles } from "../../parts/ui.js";

const CHECKS = ["feature_drift", "data_quality"];

export function features(view) {
  const { model, firing } = view;
  const alertOf = (name) => firing.find((alert) => CHECKS.includes(alert.check) && alert.subject === name);

  function draw([{ features: found, rows }, weights]) {
    const distance = (name) => found[name].drift.jensen_shannon ?? -1;
    const names = Object.keys(found).sort((a, b) => !!alertOf(b) - !!alertOf(a) || distance(b) - distance(a));
    if (!names.length)
      return card(
        {},
        empty(
          "No features yet",
          "Send features with each prediction. They show here once there is enough data to tell their kinds. Embeddings are watched, but have no chart.",
        ),
      );
    const chosen = names.includes(here().query.feature) ? here().query.feature : names[0];
    const importance = new Map(weights?.items.map((each) => [each.feature, each.importance]));
    const greatest = Math.max(...importance.values());
    const row = (name) => [
      h(
        "span.line",
        h("a.whole", { href: changed({ feature: name }), "aria-current": name === chosen }, name),
        alertOf(name) && sign(alertOf(name).severity, "An alert fires"),
      ),
      distance(name) < 0
        ? NONE
        : h("span.gauge", meter(distance(name) / 0.5, alertOf(name)?.severity), distance(name).toFixed(2)),
      ...(weights
        ? [
            importance.has(name)
              ? h("span.gauge", meter(importance.get(name) / greatest, "second"), percent(importance.get(name)))
              : NONE,
          ]
        : []),
      percent(found[name].unusable[1]),
    ];
    const columns = ["Feature", "Drift", ...(weights ? [["Importance", "optional"]] : []), ["Missing", "number"]];
    const note = `Drift is the Jensen-Shannon distance from the reference, from 0 to 1, on ${number(rows[1])} rows of this range.`;
    const footnote =
      weights &&
      h(
        "p.note.foot",
        `Importance comes from a surrogate of the model, whose fidelity is ${percent(weights.fidelity)}${weights.fidelity < FAITHFUL ? ", too low to rely on" : ""}.`,
      );
    return h(
      ".split.even",
      card(
        { title: "Features", note, kind: "flush" },
        some(names, 20, (first) => table(columns, first.map(row))),
        footnote,
      ),
      detail(view, chosen, found[chosen]),
    );
  }

  return later(
    Promise.all([view.distributions(), view.explainable ? maybe(["models", model.name, "importance"]) : null]),
    draw,
    480,
  );
}

function detail(view, name, feature) {
  const charts = view.charts({ name: ["drift", "missing_share"], subject: name });
  const over = (series, checks, height) =>
    later(
      charts,
      (chart) =>
        view.draw(
          chart,
          [{ series: pick(chart, series, name) }],
          (alert) => checks.includes(alert.check) && alert.subject === name,
          { height },
        ),
      height + 28,
    );
  const { psi, ks, wasserstein } = feature.drift;
  return h(
    ".stack",
    card(
      { title: name, note: `A ${feature.kind}, beside the reference` },
      spreadChart(feature, name),
      psi != null &&
        tiles(
          tile("PSI", number(psi)),
          ks != null && tile("KS statistic", number(ks)),
          wasserstein != null && tile("Wasserstein", number(wasserstein)),
        ),
    ),
    card(
      { title: "Drift over time", note: "A small window is always some way off by chance." },
      over("drift", CHECKS, 160),
    ),
    card({ title: "Missing values" }, over("missing_share", [], 120)),
  );
}
