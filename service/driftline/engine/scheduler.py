"""Which sources need a visit, which of those fall to this replica, and the threads that take the slow ones."""

import threading
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, MINUTE, SECOND

# New rows alone bring a visit no sooner than this, times the number of sources, after the last one.
_PAUSE_PER_SOURCE = SECOND // 10
# A replica takes over another's source that has waited this long.
OVERDUE_AFTER = 2 * MINUTE
# Each may hold a reference in memory. With two, one very slow source leaves room for the others' slow work.
_BACKGROUND_THREADS = 2


class LastVisit(NamedTuple):
    seq: int
    """The number of its newest row then."""
    at: int
    due: int
    """When it needs the next visit, even if no row comes."""


def is_resting(last: LastVisit | None, seq: int, now: int, among: int = 0) -> bool:
    """Whether a visit can be left out. `among` so many sources, the scheduler lets new rows wait for a while."""
    # A visit that left work undone counts for nothing, even if it began after this evaluation did.
    if last is None or max(now, last.at) >= last.due:
        return False
    return seq == last.seq or (among > 0 and now < last.at + _PAUSE_PER_SOURCE * among)


class Scheduler:
    """Chooses this replica's work, where there are several."""

    def __init__(self) -> None:
        self._waiting: dict[Source, tuple[LastVisit | None, int]] = {}
        """For each source that needs a visit: its last one, and since when it has been waiting."""

    def turn(
        self, needy: list[Source], mine: Collection[Source], visits: Mapping[Source, LastVisit], now: int
    ) -> list[Source]:
        """Its own share, and then what another replica has kept waiting, being stalled or overloaded.

        A KPI's causes may be models, so it first lets the other replicas evaluate the windows that closed before it.
        """
        waiting = {}
        for source in needy:
            last, since = self._waiting.get(source, (None, now))
            waiting[source] = (visits.get(source), since if last == visits.get(source) else now)
        self._waiting = waiting
        theirs = [visits.get(source) for source in needy if source.kind == "model" and source not in mine]
        # One that is working through a backlog is due at once, and is not waited for.
        models_due = min((v.due if v else -FOREVER for v in theirs if not v or v.at < v.due), default=FOREVER)
        own, overdue = [], []
        for source, (_, since) in waiting.items():
            if source in mine and (source.kind == "model" or since < models_due or now - since > OVERDUE_AFTER / 2):
                own.append(source)
            elif now - since > OVERDUE_AFTER:
                overdue.append(source)
        return own + overdue


class Background:
    """Gives sources a turn of slow work, such as training, in the order in which they asked for one."""

    def __init__(self, take_turn: Callable[[Source], None]) -> None:
        self._take_turn = take_turn
        self._threads = ThreadPoolExecutor(_BACKGROUND_THREADS, "background")
        self._adding = threading.Lock()
        self.turns: dict[Source, Future[None]] = {}

    def add(self, source: Source) -> None:
        """Does nothing if the source is still waiting for a turn, or taking one."""
        with self._adding:
            if source not in self.turns:
                self.turns[source] = turn = self._threads.submit(self._take_turn, source)
                turn.add_done_callback(lambda _: self.turns.pop(source))
