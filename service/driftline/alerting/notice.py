"""What a person is told: enough to understand in ten seconds, and a link to the rest."""

from dataclasses import dataclass
from datetime import tzinfo
from typing import Any

from driftline.alerting.actions import incident_url
from driftline.alerts import Alert, Severity
from driftline.incidents import Incident
from driftline.times import SECOND, rfc3339
from driftline_detectors.words import counted, moment

_HEADINGS = {"incident.worsened": "Now critical", "incident.unsilenced": "Still firing"}
_ENDINGS = {
    "recovered": "Resolved",
    "new_level": "Settled at a new level",
    "accepted": "Accepted",
    "withdrawn": "Withdrawn",
    "archived": "Closed",
    "merged": "Merged",
    "eased": "Eased",
    "rerouted": "Handed over",
}


@dataclass(frozen=True)
class Notice:
    key: str
    """What the destination knows it by. That stays the same even if the incident is merged into another."""
    alert: str
    model: str | None
    kpi: str | None
    check: str
    subject: str | None
    severity: Severity
    summary: str
    fired_at: str
    since: str
    cause: str | None = None
    others: str | None = None
    owner: str | None = None
    url: str | None = None
    runbook_url: str | None = None
    resolution: str | None = None
    resolution_summary: str | None = None

    @property
    def source(self) -> str:
        return self.model or self.kpi or ""

    def title(self, type_: str) -> str:
        ending = self.resolution and _ENDINGS.get(self.resolution, "Ended")
        heading = ending or _HEADINGS.get(type_, self.severity.capitalize())
        subject = f" ({self.subject})" if self.subject not in (None, self.kpi) else ""
        return f"{heading}: {self.source}, {self.check.replace('_', ' ')}{subject}"

    @property
    def text(self) -> str:
        return (self.resolution and self.resolution_summary) or self.summary

    @property
    def links(self) -> dict[str, str]:
        links = {"Open the incident": self.url, "Runbook": None if self.resolution else self.runbook_url}
        return {text: url for text, url in links.items() if url}

    def facts(self, longest: int) -> dict[str, str]:
        facts = {"Likeliest cause": self.cause, "Also firing": self.others}
        facts = {"It was": self.summary} if self.resolution else facts
        facts |= {"Began": self.since, "Owner": self.owner}
        return {label: clipped(text, longest) for label, text in facts.items() if text}


def notice_of(
    key: str, alert: Alert, incident: Incident, owner: str | None, zone: tzinfo, base_url: str | None
) -> dict[str, Any]:
    """`alert` is the reason why this destination is told. The cause may lie in another of the incident's alerts."""
    others = [other for other in incident.alerts if other.id != alert.id and other.state == "firing"]
    names = list(dict.fromkeys(other.source.name for other in others))
    where = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
    notice = Notice(
        key,
        alert.id,
        alert.model,
        alert.kpi,
        alert.check,
        alert.subject,
        alert.severity,
        alert.summary,
        rfc3339(alert.fired_at),
        moment(alert.started_at / SECOND, zone),
        _cause(alert, incident.lead),
        f"{counted(len(others), 'alert')} of {where}" if others else None,
        owner,
        incident_url(base_url, incident.id),
        base_url and f"{base_url.rstrip('/')}/runbook#{alert.check}",
        alert.resolution,
        alert.resolution_summary,
    )
    return vars(notice)


def _cause(alert: Alert, lead: Alert) -> str | None:
    if causes := alert.causes or lead.causes:
        return f"{causes[0]['kind']} {causes[0]['name']}: {causes[0]['detail']}"
    return lead.summary if lead.id != alert.id and lead.source == alert.source else None


def clipped(text: str, most: int) -> str:
    """
    >>> clipped("overlong", 5)
    'over…'
    """
    return text if len(text) <= most else text[: most - 1] + "…"
