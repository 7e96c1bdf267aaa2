import { get, seesPart } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { changed, here } from "../lib/links.js";
import { actButton } from "../parts/dialog.js";
import { incidentList } from "../parts/incident-list.js";
import { card, choices, empty, heading } from "../parts/ui.js";

const STATES = [
  ["All", undefined],
  ["Firing", "firing"],
  ["Resolved", "resolved"],
];

export async function incidents() {
  const { state } = here().query;
  const fetched = (cursor) => get(["incidents"], { state, limit: 50, cursor });

  function listed(page) {
    const rest = h("div");
    const more = actButton("more", "Show older", async () =>
      fill(rest, listed(await fetched(page.next))).classList.add("opened"),
    );
    return [incidentList(page.items), page.next && fill(rest, more)];
  }

  const first = await fetched();
  const nothing = empty(
    `${{ firing: "Nothing is firing", resolved: "No resolved incidents" }[state] ?? "No incidents"}${seesPart() ? " in your models" : ""}`,
    "Alerts that have one cause are gathered into an incident, and listed here.",
  );
  return {
    title: "Incidents",
    every: 30,
    body: [
      heading({
        title: "Incidents",
        below: "Alerts with one cause, newest first",
        aside: choices(
          "segments",
          "State",
          STATES.map(([text, value]) => [text, changed({ state: value }), value === state]),
        ),
      }),
      card({ kind: "flush" }, first.items.length ? listed(first) : nothing),
    ],
  };
}
