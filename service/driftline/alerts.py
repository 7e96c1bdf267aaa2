"""An alert, as it is stored and as users see it."""

import hashlib
from dataclasses import dataclass, field
from typing import Any, Literal

from driftline.sources import Source
from driftline.times import rfc3339

Severity = Literal["warning", "critical"]


@dataclass(frozen=True)
class Alert:
    id: str
    source: Source
    check: str
    subject: str | None
    severity: Severity
    started_at: int
    fired_at: int
    resolved_at: int | None
    summary: str
    observed: float | None
    expected: tuple[float, float] | None
    resolution: str | None = None
    """How it ended: `recovered`, `new_level`, `accepted`, `withdrawn` or `archived`."""
    resolution_summary: str | None = None
    notified: bool = False
    """Whether people were told that it fired, and so must be told when it ends."""
    incident: str | None = None
    causes: list[dict[str, Any]] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)
    impact: float | None = None
    """For a KPI, how far it has been from what was expected: in all or, for a rate, on average."""

    @property
    def model(self) -> str | None:
        return self.source.name if self.source.kind == "model" else None

    @property
    def state(self) -> Literal["firing", "resolved"]:
        return "firing" if self.resolved_at is None else "resolved"

    def as_json(self, base_url: str | None) -> dict[str, Any]:
        return {
            "id": self.id,
            "check": self.check,
            "model": self.model,
            "subject": self.subject,
            "severity": self.severity,
            "state": self.state,
            "incident": self.incident,
            "started_at": rfc3339(self.started_at),
            "fired_at": rfc3339(self.fired_at),
            "resolved_at": None if self.resolved_at is None else rfc3339(self.resolved_at),
            "summary": self.summary,
            "observed": self.observed,
            "expected": self.expected and list(self.expected),
            "impact": self.impact,
            "resolution": self.resolution,
            "resolution_summary": self.resolution_summary,
            "causes": self.causes,
            "examples": self.examples,
            "url": base_url and f"{base_url.rstrip('/')}/alerts/{self.id}",
        }


def alert_id(source: Source, check: str, subject: str | None, fired_at: int) -> str:
    """The same event has the same id in a replay and in the service."""
    return "al_" + hashlib.sha256(repr((source.key, check, subject, int(fired_at))).encode()).hexdigest()[:20]
