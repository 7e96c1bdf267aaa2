"""An alert and what people do about it, as stored and as users see it."""

import hashlib
import sys
from dataclasses import dataclass, field
from typing import Any, Literal

from driftline.domain.episodes import Key
from driftline.domain.sources import Source
from driftline.domain.times import rfc3339
from driftline_detectors.checks import CHECKS, About, Check
from driftline_detectors.checks.batch import Batch
from driftline_detectors.checks.state import CheckState
from driftline_detectors.finding import Finding, labels_of
from driftline_detectors.metrics import METRICS

Severity = Literal["warning", "critical"]
Verdict = Literal["false", "expected"]
ActionKind = Literal[
    "acknowledged", "silenced", "unsilenced", "false", "expected", "unmarked", "accepted", "unaccepted"
]
MARKING: tuple[ActionKind, ...] = ("false", "expected", "unmarked")


class _UnregisteredCheck(Check[CheckState]):
    """Stands in for the check of a stored alert, if that check was removed. The next evaluation withdraws the alert."""

    rank = sys.maxsize

    def __init__(self, name: str) -> None:
        self.name, self.title = name, name.replace("_", " ").capitalize()

    def evaluate(self, state: CheckState, batch: Batch) -> None:
        pass

    def status(self, state: CheckState, batch: Batch) -> Finding:
        return Finding("unknown", "this check is no longer registered")


def definition_of(check: str) -> Check[Any]:
    return CHECKS.get(check) or _UnregisteredCheck(check)


@dataclass(frozen=True)
class Action:
    """Something that a person did about an alert."""

    kind: ActionKind
    at: int
    by: str | None = None
    comment: str | None = None
    severity: Severity | None = field(default=None, compare=False)
    """The alert's severity at that time. One action on several alerts is equal on all of them."""

    def as_json(self) -> dict[str, Any]:
        return {"by": self.by, "at": rfc3339(self.at), "comment": self.comment}


@dataclass(frozen=True)
class Matcher:
    """The alerts that a silence is for: those that agree with every field that is given."""

    model: str | None = None
    kpi: str | None = None
    check: str | None = None
    subject: str | None = None
    labels: dict[str, str] | None = None

    def matches(self, alert: "Alert") -> bool:
        return (
            self.model in (None, alert.model)
            and self.kpi in (None, alert.kpi)
            and self.check in (None, alert.check)
            and self.subject in (None, alert.subject)
            and (self.labels or {}).items() <= alert.labels.items()
        )


@dataclass(frozen=True)
class Silence:
    id: str
    matcher: Matcher
    created_at: int
    until: int
    by: str | None
    comment: str | None
    ended_by: str | None = None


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
    """How it ended: `recovered`, `new_level`, `accepted`, `superseded`, `withdrawn` or `archived`."""
    resolution_summary: str | None = None
    notified: bool = False
    """Whether it was sent when it was found. An alert that is found in old history is not."""
    incident: str | None = None
    causes: list[dict[str, Any]] = field(default_factory=list)
    examples: list[str] = field(default_factory=list)
    impact: float | None = None
    """For a KPI, how far it has been from what was expected: in all or, for a rate, on average."""
    actions: tuple[Action, ...] = ()
    """Oldest first."""
    labels: dict[str, str] = field(default_factory=dict)
    """Which part of its source it is about, such as a `class`, `feature`, `slice` or `version`."""

    @property
    def key(self) -> Key:
        return Key(self.check, self.subject, labels_of(self.labels))

    @property
    def definition(self) -> Check[Any]:
        return definition_of(self.check)

    @property
    def acceptable(self) -> bool:
        """Whether a new normal would end it."""
        return self.definition.acceptable

    def about(self, direction: str | None = None) -> About:
        """What its check needs to give it a headline and a severity. `direction` is its KPI's setting."""
        subject = self.subject
        if subject and "slice" in self.labels:
            # In a slice, the subject ends with the slice's name, and begins with "predictions" if it had none.
            subject = subject.removesuffix(f" in {self.labels['slice']}")
            subject = None if subject == "predictions" else subject
        metric = METRICS.get(subject or "") if self.model and not self.definition.subject_label else None
        title = metric.title if metric else None
        return About(self.model is not None, subject, self.labels, self.observed, self.expected, title, direction)

    @property
    def headline(self) -> str:
        """What happened, in a few words. The numbers are in the summary."""
        where = [f"in {name} {self.labels[name]}" for name in ("slice", "version") if name in self.labels]
        return " ".join([self.definition.headline(self.about()), *where])

    @property
    def model(self) -> str | None:
        return self.source.name if self.source.kind == "model" else None

    @property
    def kpi(self) -> str | None:
        return self.source.name if self.source.kind == "kpi" else None

    @property
    def silenced(self) -> bool:
        last = self.last("silenced", "unsilenced")
        return self.resolved_at is None and last is not None and last.kind == "silenced"

    @property
    def mark(self) -> Action | None:
        last = self.last(*MARKING)
        return last if last and last.kind != "unmarked" else None

    def last(self, *kinds: ActionKind) -> Action | None:
        return next((action for action in reversed(self.actions) if action.kind in kinds), None)

    @property
    def state(self) -> Literal["firing", "resolved"]:
        return "firing" if self.resolved_at is None else "resolved"

    def as_json(self, base_url: str | None) -> dict[str, Any]:
        return {
            "id": self.id,
            "check": self.check,
            "model": self.model,
            "subject": self.subject,
            "labels": self.labels,
            "severity": self.severity,
            "state": self.state,
            "incident": self.incident,
            "started_at": rfc3339(self.started_at),
            "fired_at": rfc3339(self.fired_at),
            "resolved_at": None if self.resolved_at is None else rfc3339(self.resolved_at),
            "headline": self.headline,
            "summary": self.summary,
            "observed": self.observed,
            "expected": self.expected and list(self.expected),
            "impact": self.impact,
            "resolution": self.resolution,
            "resolution_summary": self.resolution_summary,
            "causes": self.causes,
            "examples": self.examples,
            "acceptable": self.acceptable,
            "silenced": self.silenced,
            "feedback": self.mark and {"verdict": self.mark.kind} | self.mark.as_json(),
            "url": base_url and f"{base_url.rstrip('/')}/alerts/{self.id}",
        }


def alert_id(source: Source, key: Key, fired_at: int) -> str:
    """The same event has the same id in a replay and in the service."""
    identity = (source.key, key.check, key.subject, *key.labels, int(fired_at))
    return "al_" + hashlib.sha256(repr(identity).encode()).hexdigest()[:20]
