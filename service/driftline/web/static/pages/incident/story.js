// Why an incident happened, and in what order.

import { seesPart } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { moment, sentence, zone } from "../../lib/format.js";
import { modelLink } from "../../lib/links.js";
import { ACTIONS, CAUSES, resolutionOf } from "../../lib/words.js";
import { nameOf } from "../../parts/actions.js";
import { icon } from "../../parts/icons.js";
import { card, empty, some } from "../../parts/ui.js";

export function causesCard({ causes, started_at, resolved_at }, { model }) {
  function named({ kind, name }) {
    const href = {
      model: modelLink(name),
      feature:
        model && modelLink(model, { tab: "features", feature: name, last: null, from: started_at, to: resolved_at }),
      version: model && modelLink(model, { tab: "versions" }),
    }[kind];
    return href ? h("a", { href }, name) : h("b", name);
  }

  const each = causes.map((cause) => {
    const detail = h("p.note", cause.kind === "model" ? cause.detail : sentence(cause.detail));
    return h("li", h("div", h(".line", named(cause), h("span.tag", CAUSES[cause.kind])), detail));
  });
  const suspects = seesPart() ? "None that your token may see" : "No slice, feature, version or event";
  const nothing = empty("No cause stands out", `${suspects} accounts for the change.`);
  const note = causes.length > 1 && "Likeliest first";
  return card({ title: "Why", note }, causes.length ? h("ol.causes", each) : nothing);
}

export function timelineCard(incident) {
  const { timeline, alerts, fired_at } = incident;

  function describe({ kind, alert: id, text, by, comment }) {
    const alert = alerts.find((each) => each.id === id);
    if (kind === "event") return ["event", "event", text];
    if (kind === "firing") return [alert.severity, alert.severity, nameOf(alert)];
    if (kind === "resolved") return ["ok", "ok", `${resolutionOf(alert)}: ${nameOf(alert)}`];
    return ["unknown", "person", [ACTIONS[kind] ?? kind, by && ` by ${by}`, comment && h("span.note", comment)]];
  }

  const line = ([tone, shape, text]) => h("p", h(`span.sign.${tone}`, icon(shape)), h("span", text));
  const step = ([time, entries]) => h("li", h("time.note", time), entries.map(describe).map(line));
  const steps = [...Map.groupBy(timeline, (entry) => moment(entry.time, incident))];
  return card(
    { title: "Timeline", note: `Times in ${zone(fired_at)}` },
    some(steps, 12, (first) => h("ol.timeline", first.map(step))),
  );
}
