"""Where a source's rows have been removed. That must be taken neither for an outage nor for a fresh start."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from driftline.domain.alerts import Alert
from driftline.domain.episodes import Episode
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, HOUR, SECOND
from driftline.store.events import EventStore, Span
from driftline_detectors.finding import Finding

_RESUMED = Finding("ok", "rows are arriving again")
_UNSEEN = Finding("ok", "the rows that showed it have expired, and the new ones do not show it", resolution="withdrawn")


@dataclass(frozen=True)
class Hole:
    """A stretch that lost its rows to an erasure."""

    span: Span
    hours: int
    """How many of its hours had rows."""

    def is_filled(self, events: EventStore, source: Source) -> bool:
        return bool(2 * events.activity(source, self.span, FOREVER, HOUR).num_rows > self.hours)


@dataclass
class Gaps:
    expired: list[Span] = field(default_factory=list)
    """In order. The rows between them are those of references."""
    erased: list[Hole] = field(default_factory=list)
    learned_from: list[Span] = field(default_factory=list)
    """The rows that a rebuild needs to learn the same references again, and that so must not expire."""

    @property
    def sealed(self) -> int:
        """What came before this time was evaluated while it had all its rows. Those series and alerts stand."""
        return self.expired[-1][1] if self.expired else -FOREVER

    @property
    def blind(self) -> list[Span]:
        return [*([(-FOREVER, self.sealed)] if self.expired else []), *(hole.span for hole in self.erased)]


def joined(spans: Iterable[Span]) -> list[Span]:
    """
    >>> joined([(5, 9), (0, 2), (2, 3), (6, 7)])
    [(0, 3), (5, 9)]
    """
    result: list[Span] = []
    for start, end in sorted(spans):
        if result and start <= result[-1][1]:
            result[-1] = (result[-1][0], max(end, result[-1][1]))
        else:
            result.append((start, end))
    return result


@dataclass(frozen=True)
class Standing:
    """The faults of a source that has stopped, once retention has removed the rows that showed them.

    An evaluation from the start cannot find them again. That is no evidence that they are over, so they stand.
    """

    episodes: list[Episode]
    last_row: int
    sealed: int
    """Rows before this time have expired."""

    @staticmethod
    def of(firing: list[Alert], last_row: int, sealed: int) -> "Standing | None":
        """None if the source is still sending, since its new rows then show what is still wrong."""
        outages = [alert for alert in firing if _after(alert, last_row)]
        if last_row >= sealed and not outages:
            return None
        kept = [_episode(alert) for alert in firing if alert.started_at < sealed or alert in outages]
        return Standing(kept, last_row, sealed)

    def instead_of(self, found: list[Episode]) -> list[Episode]:
        """While the source sends nothing, these replace what an evaluation made of the rows that are left."""
        keys = {episode.key for episode in self.episodes}
        others = [e for e in found if e.resolved_at is not None or (e.key not in keys and e.fired_at > self.sealed)]
        return others + self.episodes

    def handed_over(self, found: list[Episode], time: int) -> list[Episode]:
        """Once new rows are evaluated, each fault goes on as the one that they show, or else ends."""
        began = {episode.key: episode.started_at for episode in self.episodes}
        found = [replace(episode, started_at=began.pop(episode.key, episode.started_at)) for episode in found]
        return found + [
            replace(episode, resolved_at=time, ending=_RESUMED if _after(episode, self.last_row) else _UNSEEN)
            for episode in self.episodes
            if episode.key in began
        ]


def _after(fault: Alert | Episode, last_row: int) -> bool:
    """Whether it is about the lack of rows."""
    return fault.started_at >= last_row and fault.fired_at > last_row


def _episode(alert: Alert) -> Episode:
    finding = Finding("breach", alert.summary, alert.observed, alert.expected, alert.started_at / SECOND)
    episode = Episode(alert.check, alert.subject, alert.started_at, alert.fired_at, finding, labels=alert.key.labels)
    return replace(episode, causes=alert.causes, examples=alert.examples)
