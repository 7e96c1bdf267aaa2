"""What a check remembers between windows, and how it reports what it finds."""

import math
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from driftline_detectors.finding import Finding, Labels, Topic
from driftline_detectors.summaries import Column

_MARGINAL = 1.4  # A breach that never reached this multiple of its threshold is marginal.
_MANY_FLOORS = 200  # Old floors are dropped only past this many, to save time.


@dataclass(frozen=True)
class ActiveBreach:
    """A fault that goes on. Its check, `subject` and `labels` identify its alert. The rest is for deciding recovery."""

    finding: Finding
    subject: str | None = None
    labels: Labels = ()
    fired: float = 0
    """When it was first reported. `CheckState` sets it."""
    described: float = 0
    """When its finding last changed. `CheckState` sets that too."""
    size: float = 0
    """How large the change is, on the check's own scale."""
    seen: float = 0
    """The newest window that was evidence of it. Recovery must show in later ones."""
    baseline: str = ""
    """The name of the baseline that it was measured against, if any."""
    lead: Column = ()
    """The summed column of the signal that shows it best."""
    tracked: Column = ()
    """The key of the signal that is furthest past its threshold. The `size` is that signal's."""
    peak: float = math.inf
    """The largest size that any of its signals has had."""
    duration: float = 0
    """In seconds, from its onset to the last window that showed it."""
    strengths: dict[Column, float] = field(default_factory=dict)
    """By signal, its greatest size times the root of the hours that showed it. Each hour counts as one observation."""
    breached: tuple[Column, ...] = ()
    """The signals that are past their thresholds."""
    outage: bool = False
    """Whether it pages or is total, and so is never learned. But where all rows of an hour share a value, one odd
    reading changes them all, and is no outage."""
    height: float = math.inf
    """The furthest that it has gone, as a multiple of the threshold."""
    variance: float = 0
    """Of one of its rows, as a multiple of the reference's."""
    hold: int = 0
    """The calm windows that it takes to end, if it has come back before."""
    not_before: float | None = None
    """The earliest time at which it may have begun, where that is not sure to be the finding's `since`."""

    @property
    def earliest_onset(self) -> float:
        return self.finding.since or 0 if self.not_before is None else self.not_before

    @property
    def marginal(self) -> bool:
        return self.height < _MARGINAL


@dataclass(frozen=True)
class Change:
    """A breach began, was described afresh, or ended."""

    time: float | None
    """None for a change between batches, which counts from the next window."""
    topic: Topic
    breach: ActiveBreach
    ending: Finding | None = None
    floor: float = 0


@dataclass
class CheckState:
    """One check's state for one model, KPI or segment. A check that must remember more subclasses it.

    A topic is what the check follows separately, such as one feature. Each has at most one breach at a time.
    """

    breaches: dict[Topic, ActiveBreach] = field(default_factory=dict)
    floors: dict[Topic, float] = field(default_factory=dict)
    """Windows before these times belong to an event that is over, and must not raise it again. Infinity mutes."""
    changes: list[Change] = field(default_factory=list)
    """Kept until the engine has turned them into alerts."""
    accepted_at: float = -math.inf
    """While a new normal is being learned, when its owner accepted it."""
    exempt: set[Topic] = field(default_factory=set)
    """The topics that the acceptance does not cover: those of other incidents, and those that have a new baseline."""

    def report(self, time: float, topic: Topic, breach: ActiveBreach) -> None:
        """Opens a breach, or brings it up to date. A late symptom of an accepted change is muted instead."""
        old = self.breaches.get(topic)
        if breach.earliest_onset < self.accepted_at and topic not in self.exempt:
            return self.mute(topic)
        described = old.described if old and old.finding == breach.finding else time
        self.breaches[topic] = breach = replace(breach, fired=old.fired if old else time, described=described)
        if old is None or old.finding != breach.finding:
            self.changes.append(Change(time, topic, breach))

    def resolve(self, time: float | None, topic: Topic, ending: Finding, floor: float = 0) -> None:
        """Ends the topic's breach, if it has one."""
        if breach := self.breaches.pop(topic, None):
            self.floors[topic] = floor
            self.changes.append(Change(time, topic, breach, ending, floor))

    def observe(
        self, time: float, topic: Topic, finding: Finding, subject: str | None = None, labels: Labels = ()
    ) -> None:
        """The short way to do either. `unknown` changes nothing."""
        if finding.status == "breach":
            self.report(time, topic, ActiveBreach(finding, subject, labels))
        elif finding.status == "ok":
            self.resolve(time, topic, finding)

    def floor(self, topic: Topic) -> float:
        return self.floors.get(topic, -math.inf)

    def mute(self, topic: Topic) -> None:
        self.floors[topic] = math.inf
        self.breaches.pop(topic, None)

    @property
    def muted(self) -> list[Topic]:
        return [topic for topic, floor in self.floors.items() if floor == math.inf]

    def restart(self, topics: Collection[Topic], since: float) -> None:
        """These topics have a new baseline. While a new normal is learned, it must not test earlier windows."""
        self.floors |= {topic: since for topic in self.muted if topic in topics}
        if self.accepted_at > -math.inf:
            self.floors |= {topic: max(self.floors.get(topic, 0), since) for topic in topics}
            self.exempt.update(topics)

    def forget_before(self, time: float) -> None:
        """Drops the floors that no window is under any more. Each new class leaves one."""
        if len(self.floors) > _MANY_FLOORS:
            self.floors = {topic: floor for topic, floor in self.floors.items() if floor > time}
