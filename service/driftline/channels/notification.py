"""The content of a message to a person: enough to understand in ten seconds, and a link to the rest."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import tzinfo

from driftline.domain.alerts import Alert, Severity
from driftline.domain.incidents import Incident, incident_url
from driftline.domain.times import SECOND, rfc3339
from driftline_detectors.wording import counted, moment

_HEADINGS = {"incident.worsened": "Now critical", "incident.unsilenced": "Still firing"}
_FROM_ALERT = ("model", "kpi", "check", "subject", "labels", "severity", "summary", "resolution", "resolution_summary")
_RESOLUTIONS = {
    "recovered": "Resolved",
    "new_level": "Settled at a new level",
    "accepted": "Accepted",
    "superseded": "Superseded",
    "withdrawn": "Withdrawn",
    "archived": "Closed",
    "merged": "Merged",
    "eased": "Eased",
    "rerouted": "Handed over",
    "replaced": "Replaced",
}


@dataclass(frozen=True)
class Notification:
    """Its fields are stored in the outbox and the notification log, so their names must not change."""

    key: str
    """The id of the incident or alert in the receiver's first message. It stays if the incident joins another."""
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
    labels: dict[str, str] = field(default_factory=dict)
    """The alert's own."""
    added_labels: dict[str, str] = field(default_factory=dict)
    """The destination's."""
    repeat: int = 0
    """Differs for each time that one incident is triggered at one destination. 0 for the first."""

    @staticmethod
    def of(
        key: str, alert: Alert, incident: Incident, owner: str | None, zone: tzinfo, base_url: str | None
    ) -> "Notification":
        """`alert` is why this receiver is notified. The cause may come from another of the incident's alerts."""
        others = [other for other in incident.alerts if other.id != alert.id and other.state == "firing"]
        names = list(dict.fromkeys(other.source.name for other in others))
        where = ", ".join(names[:3]) + (f" and {len(names) - 3} more" if len(names) > 3 else "")
        return Notification(
            key=key,
            alert=alert.id,
            fired_at=rfc3339(alert.fired_at),
            since=moment(alert.started_at / SECOND, zone),
            cause=_cause(alert, incident.lead_for(alert)),
            others=f"{counted(len(others), 'alert')} of {where}" if others else None,
            owner=owner,
            url=incident_url(base_url, incident.id),
            runbook_url=base_url and f"{base_url.rstrip('/')}/runbook#{alert.check}",
            **{name: getattr(alert, name) for name in _FROM_ALERT},
        )

    @property
    def dedup_key(self) -> str:
        """Never used again once it is resolved: a service may work on a trigger and a resolve in either order."""
        return f"{self.key}-{self.repeat}" if self.repeat else self.key

    @property
    def source(self) -> str:
        return self.model or self.kpi or ""

    def title(self, type_: str) -> str:
        resolution = self.resolution and _RESOLUTIONS.get(self.resolution, "Ended")
        heading = resolution or _HEADINGS.get(type_, self.severity.capitalize())
        parts = [self.subject] if self.subject and self.subject != self.kpi else []
        parts += [f"{name}={value}" for name, value in self.labels.items() if f" {value} " not in f" {self.subject} "]
        title = f"{heading}: {self.source}, {self.check.replace('_', ' ')}"
        return f"{title} ({', '.join(parts)})" if parts else title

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
        facts |= {"Labels": labels_text(self.labels), "Began": self.since, "Owner": self.owner}
        return {label: clipped(text, longest) for label, text in facts.items() if text}


def _cause(alert: Alert, lead: Alert) -> str | None:
    if causes := alert.causes or lead.causes:
        return f"{causes[0]['kind']} {causes[0]['name']}: {causes[0]['detail']}"
    return lead.summary if lead.id != alert.id and lead.source == alert.source else None


def labels_text(labels: Mapping[str, str]) -> str:
    """An alert's labels as one text, for places whose own label names are fixed.

    >>> labels_text({"slice": "north", "class": "1"})
    'class="1", slice="north"'
    """
    return ", ".join(f"{name}={json.dumps(value, ensure_ascii=False)}" for name, value in sorted(labels.items()))


def clipped(text: str, most: int) -> str:
    """
    >>> clipped("overlong", 5)
    'over…'
    """
    return text if len(text) <= most else text[: most - 1] + "…"
