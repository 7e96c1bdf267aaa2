"""The protocol that every check follows, and the registry of checks."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Literal, TypeVar

from driftline_detectors.checks.batch import Batch, ScopeKind
from driftline_detectors.checks.state import ActiveBreach, CheckState
from driftline_detectors.finding import Finding, Topic
from driftline_detectors.registry import Registry

S = TypeVar("S", bound=CheckState)


@dataclass(frozen=True)
class About:
    """What is known of an alert when it is given its headline and its severity."""

    of_model: bool
    subject: str | None
    """Without the name of its slice."""
    labels: Mapping[str, str]
    observed: float | None = None
    expected: Sequence[float] | None = None
    title: str | None = None
    """The subject in plain words, if it is a metric."""
    direction: str | None = None
    """The way in which its KPI does harm, if the owner has said."""

    @property
    def what(self) -> str:
        """The subject, with the class, feature or group that it is measured on."""
        part = self.labels.get("feature") or self.labels.get("group")
        part = f"class {self.labels['class']}" if "class" in self.labels else part
        return f"{self.title or self.subject}" + (f" of {part}" if part else "")


class Check(ABC, Generic[S]):
    """Finds one kind of fault. It holds no data: what it must remember goes into its state."""

    name: str
    title: str
    subject_headline: str = ""
    """What an alert with a subject is called. It may hold `{subject}` or `{what}`, as `About` has them."""
    plain_headline: str = ""
    """What any other alert is called, if not by the title."""
    rank: int
    """Its place from cause to effect. Checks run in this order, and an incident is led by its lowest."""
    scopes: tuple[ScopeKind, ...] = ("segment",)
    """What it is run on. Its status comes from the first of these that a source has."""
    budget: float = 0
    """Its share of a model's false alerts."""
    critical: bool = False
    family: Literal["traffic", "outcomes"] | None = None
    """Alerts of one family tend to show the same event, and so join the same incident more readily."""
    charts: tuple[str, ...] = ()
    """The families of metrics that show its faults."""
    subject_label: Literal["class", "feature", "group"] | None = None
    """What the subject of its alerts is, unless it is a metric."""
    auxiliary: tuple[type, ...] = ()
    """The auxiliary models that must be trained for it."""
    state_type: type[Any] = CheckState

    uses_reference: bool = True
    acceptable: bool = True
    """Whether accepting a new normal ends its alerts. It does not where a source is held to a fixed standard."""
    configured: bool = False
    """Whether the owner sets its thresholds."""
    outage: bool = False
    """Whether its alerts mean that data has stopped."""
    breakage: bool = False
    """Whether its alerts mean that data is broken, which no season explains."""
    finds_classes: bool = False
    """Whether its subjects are classes that a learned reference must not take in."""
    has_impact: bool = False
    """Whether its alerts on a KPI say how much was lost."""

    @abstractmethod
    def evaluate(self, state: S, batch: Batch) -> None:
        """Goes through the batch's new windows, and gives its findings to `state`.

        The findings must not depend on how windows are divided into batches.
        """

    @abstractmethod
    def status(self, state: S, batch: Batch) -> Finding:
        """`ok` or `unknown`, with the reason, for when it has no breach. The batch has no new window."""

    def look(self, state: S, batch: Batch) -> None:
        """Reports what is already plain in the window that is still open. `evaluate` must find the same once it closes.

        `state` is a shallow copy that is thrown away, so it must not change anything that the state holds in place.
        """

    def headline(self, alert: About) -> str:
        """What happened, in a few words and without numbers."""
        if alert.subject and self.subject_headline:
            return self.subject_headline.format(subject=alert.subject, what=alert.what)
        return self.plain_headline or self.title

    def severity(self, alert: About) -> Literal["warning", "critical"]:
        return "critical" if self.critical else "warning"

    def is_inhibited(self, breach: ActiveBreach, others: Sequence[tuple["Check[Any]", ActiveBreach]]) -> bool:
        """Whether the model's other breaches already say what this one would."""
        return False

    def warm_up(self, state: S, history: Batch) -> None:
        """Learns afresh from a series that reaches back into the reference, and reports nothing."""

    def dismiss(self, state: S, topic: Topic) -> None:
        """Called when the engine ends a breach: it was accepted, or its version gets no more traffic."""

    def relearn(self, state: S) -> None:
        """Called when the segment begins to learn a new normal."""

    def forget_rows(self, state: S) -> None:
        """Drops what its state holds of single rows, because some have been erased."""


CHECKS: Registry[Check[Any]] = Registry()


def ranked_checks(scope: ScopeKind | None = None) -> list[Check[Any]]:
    """From cause to effect: all, or those that run on one kind of scope."""
    return sorted((c for c in CHECKS.values() if scope is None or scope in c.scopes), key=lambda check: check.rank)
