"""What a person is told: enough to understand in ten seconds, and a link to the rest."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field

from driftline.domain.alerts import Severity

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
    "replaced": "Replaced",
}


@dataclass(frozen=True)
class Notice:
    key: str
    """The incident or alert, as the destination first heard of it. It stays even if the incident joins another."""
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
    """Tells apart the times that one incident is raised at one destination. 0 for the first."""

    @property
    def dedup_key(self) -> str:
        """Never used again once it is resolved: a service may work on a trigger and a resolve in either order."""
        return f"{self.key}-{self.repeat}" if self.repeat else self.key

    @property
    def source(self) -> str:
        return self.model or self.kpi or ""

    def title(self, type_: str) -> str:
        ending = self.resolution and _ENDINGS.get(self.resolution, "Ended")
        heading = ending or _HEADINGS.get(type_, self.severity.capitalize())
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
