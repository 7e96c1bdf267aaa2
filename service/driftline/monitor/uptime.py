"""Records when this process could take rows. While no replica could, a silence is nobody else's fault."""

import threading
import time

from driftline.store.events import EventStore, Span
from driftline.store.state import StateStore
from driftline.times import FOREVER, SECOND


class Uptime:
    def __init__(self, events: EventStore, state: StateStore, started: int) -> None:
        self._events, self._state = events, state
        self._span, self._unbroken = (started, started), True
        self._noting = threading.Lock()
        self.longest_lapse = FOREVER
        """Where notes come at a steady pace, a longer wait for one means that the process or a store was frozen."""

    def note(self, now: int) -> list[Span]:
        """Records that Driftline is up, and gives the spans in which it was not."""
        asked = time.monotonic()
        with self._noting:
            unbroken, self._unbroken = self._unbroken, False  # If a store cannot be reached now, this is downtime too.
            if self._state.shared:
                self._events.ping()
                now += round((time.monotonic() - asked) * SECOND)  # A frozen store answers once it has thawed.
            start, end = self._span
            span = (start, max(start, now)) if unbroken and now - end <= self.longest_lapse else (now, now)
            with self._state.write() as state:
                state.uptime.extend(*span)
                gaps = state.uptime.gaps()
            self._span, self._unbroken = span, True
            return gaps

    def interrupt(self) -> None:
        """The time since the last note was downtime."""
        with self._noting:
            self._unbroken = False
