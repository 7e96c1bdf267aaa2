import { mayOperate } from "../../lib/api.js";
import { h, joined } from "../../lib/dom.js";
import { counted, moment } from "../../lib/format.js";
import { changed, runbookLink } from "../../lib/links.js";
import { ACTIONS, RESOLUTIONS, sourceOf } from "../../lib/words.js";
import { labelsOf, mark, matcherOf, nameOf, silence, unmarkButton } from "../../parts/actions.js";
import { icon } from "../../parts/icons.js";
import { toneOf } from "../../parts/incident-list.js";
import { menu } from "../../parts/menu.js";
import { badge, card, sign, some } from "../../parts/ui.js";

export function alertsCard({ alerts }, chosen) {
  const row = (alert) =>
    h(
      "li.alert",
      { "aria-current": alerts.length > 1 && alert.id === chosen.id },
      sign(toneOf(alert), alert.state === "firing" ? alert.severity : "resolved"),
      h(
        ".what",
        h(
          ".line",
          h("a.whole", { href: `${changed({ alert: alert.id })}#evidence` }, alert.headline),
          labelsOf(alert).map((label) => h("span.tag.label", label)),
          alert.silenced && badge("plain", "Silenced", "silence"),
          alert.feedback && badge("plain", ACTIONS[alert.feedback.verdict], "person"),
        ),
        h("p", alert.summary),
        alert.resolution_summary && h("p", `${RESOLUTIONS[alert.resolution] ?? "Resolved"}: ${alert.resolution_summary}`),
        h(
          "p.note",
          joined([
            sourceOf(alert),
            h("a", { href: runbookLink(alert.check) }, alert.check),
            `fired ${moment(alert.fired_at, alert)}`,
            alert.resolved_at && `ended ${moment(alert.resolved_at, alert)}`,
          ]),
        ),
      ),
      mayOperate() && actionMenu(alert),
    );
  const note = alerts.length > 1 && "Choose one to see its chart and its rows.";
  return card(
    { title: counted(alerts.length, "alert"), note, kind: "flush.alerts" },
    some(alerts, 12, (first) => h("ul.rows", first.map(row))),
  );
}

function actionMenu(alert) {
  return menu(
    h("summary.button.quiet", { "aria-label": `Handle: ${nameOf(alert)}` }, icon("down")),
    alert.state === "firing" &&
      h("button.item", { onclick: () => silence([[nameOf(alert), [matcherOf(alert)]]]) }, "Silence this alert…"),
    alert.feedback
      ? unmarkButton("item", "Undo the mark", alert.id)
      : [
          h("button.item", { onclick: () => mark(alert, "false") }, "Mark as a false alarm…"),
          h("button.item", { onclick: () => mark(alert, "expected") }, "Mark as expected…"),
        ],
  );
}
