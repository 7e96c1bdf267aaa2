"""Where a source's rows have been removed. That must be taken neither for an outage nor for a fresh start."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, HOUR
from driftline.store.events import EventStore, Span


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
