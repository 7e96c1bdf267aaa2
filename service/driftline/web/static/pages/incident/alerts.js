import { mayOperate } from "../../lib/api.js";
import { h, joined } from "../../lib/dom.js";
import { counted, moment } from "../../lib/format.js";
import { changed, runbookLink } from "../../lib/links.js";
import { ACTIONS, resolutionOf, sourceOf } from "../../lib/words.js";
import { labelsOf, mark, matcherOf, nameOf, silence, unmarkButton } from "../../parts/actions.js";
import { icon } from "../../parts/icons.js";
import { stateSign } from "../../parts/incident-list.js";
import { badge, card, longList, menu, menuItem } from "../../parts/ui.js";

export function alertsCard({ alerts }, chosen) {
  function row(alert) {
    const current = { "aria-current": alerts.length > 1 && alert.id === chosen.id };
    return h("li.alert", current, stateSign(alert), description(alert), mayOperate() && actionMenu(alert));
  }
  const note = alerts.length > 1 && "Choose one to see its chart and its rows.";
  return card({ title: counted(alerts.length, "alert"), note, kind: "flush.alerts" }, longList(alerts, 12, row));
}

function description(alert) {
  const title = [
    h("a.whole", { href: `${changed({ alert: alert.id })}#evidence` }, alert.headline),
    labelsOf(alert).map((label) => h("span.tag.label", label)),
    alert.silenced && badge("plain", "Silenced", "silence"),
    alert.feedback && badge("plain", ACTIONS[alert.feedback.verdict], "person"),
  ];
  const facts = [
    sourceOf(alert),
    h("a", { href: runbookLink(alert.check) }, alert.check),
    `fired ${moment(alert.fired_at, alert)}`,
    alert.resolved_at && `ended ${moment(alert.resolved_at, alert)}`,
  ];
  const outcome = alert.resolution_summary && h("p", `${resolutionOf(alert)}: ${alert.resolution_summary}`);
  return h(".what", h(".line", title), h("p", alert.summary), outcome, h("p.note", joined(facts)));
}

function actionMenu(alert) {
  return menu(
    h("summary.button.quiet", { "aria-label": `Handle: ${nameOf(alert)}` }, icon("down")),
    alert.state === "firing" && menuItem("Silence this alert…", () => silence([[nameOf(alert), [matcherOf(alert)]]])),
    alert.feedback
      ? unmarkButton("item", "Undo the mark", alert.id)
      : [
          menuItem("Mark as a false alarm…", () => mark(alert, "false")),
          menuItem("Mark as expected…", () => mark(alert, "expected")),
        ],
  );
}
