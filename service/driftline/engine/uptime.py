"""Records when this process could take rows. While no replica could, a lack of rows is not the sender's fault."""

import threading
from datetime import datetime

from driftline.domain.sources import MAX_KPIS, MAX_MODELS, Source
from driftline.domain.times import FOREVER, MINUTE, Clock
from driftline.store.errors import StoreUnavailable
from driftline.store.events import EventStore, Span
from driftline.store.state import State, StateStore

ANY_KPI = Source("kpi", "")
"""Stands for the KPIs of a request that was refused before their names were read."""

# A sender that was refused waits before it tries again. For this long, its lack of rows is still our doing.
_BACKOFF = MINUTE
# Refused requests may name any model. Past this many names, more are not remembered.
_MOST_REFUSED = MAX_MODELS + MAX_KPIS


class Uptime:
    def __init__(self, events: EventStore, state: StateStore, started: int) -> None:
        self._events, self._state = events, state
        self._span, self._unbroken = (started, started), True
        self._recording = threading.Lock()
        self._refused: dict[Source | None, Span] = {}
        self._refusing = threading.Lock()  # Never held while a store is asked.
        self.longest_lapse = FOREVER
        """Where records come at a steady pace, a longer wait for one means that the process or a store was frozen."""

    def refused(self, source: Source | None, now: int) -> None:
        """Notes that rows were turned away because Driftline was busy. None stands for rows of any source.

        It touches no store, so the event loop may call it.
        """
        with self._refusing:
            if source in self._refused or len(self._refused) < _MOST_REFUSED:
                start, end = self._refused.get(source, (now, now))
                self._refused[source] = (min(start, now), max(end, now + _BACKOFF))

    def when_stores_answer(self, clock: Clock) -> datetime:
        """The time to `record`. A frozen store answers once it has thawed, and the wait must not count as uptime."""
        with self._recording:
            self._ping()
            return clock()

    def record(self, now: int) -> list[Span]:
        """Records that Driftline is up, and gives the spans in which it was not."""
        with self._recording:
            self._ping()
            unbroken, self._unbroken = self._unbroken, False  # If the write fails, this is downtime too.
            start, end = self._span
            span = (start, max(start, now)) if unbroken and now - end <= self.longest_lapse else (now, now)
            with self._refusing:
                refused = dict(self._refused)
            known = {None, ANY_KPI, *self._events.newest()} if refused else set()
            with self._state.write() as state:
                state.uptime.extend(*span)
                for key, when in sorted((_key(source), when) for source, when in refused.items() if source in known):
                    state.uptime.refuse(key, *when)
                gaps = state.uptime.gaps()
            with self._refusing:
                for source, when in refused.items():  # One that may still grow is stored again, under the same start.
                    if source not in known or (self._refused[source] == when and when[1] < now):
                        del self._refused[source]
            self._span, self._unbroken = span, True
            return gaps

    def interrupt(self) -> None:
        """The time since the last record was downtime."""
        with self._recording:
            self._unbroken = False

    def _ping(self) -> None:
        try:
            if self._state.shared:
                self._events.ping()
        except StoreUnavailable:
            self._unbroken = False
            raise


def refusals_of(state: State, source: Source) -> list[Span]:
    """When rows that may have been this source's were refused, by any replica."""
    return state.uptime.refused([_key(each) for each in (None, Source(source.kind, ""), source)])


def _key(source: Source | None) -> str:
    return source.key if source else ""
