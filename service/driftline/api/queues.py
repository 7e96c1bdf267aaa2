"""Queues for the reads that take much memory or time. A request that waits in one holds no thread and no rows.

A route joins a queue with `dependencies=[SUMMARIES]`, or one of the others.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from fastapi import Depends, HTTPException, Request
from starlette.requests import ClientDisconnect

from driftline.api.access import Reader
from driftline.store.events.embedded.memory import release_freed


@dataclass(frozen=True)
class Capacity:
    running: int
    waiting: int
    longest_wait: float | None = None  # in seconds; for where callers decide how long a turn lasts, as in a download


# A queue for each kind, so that a quick read never waits behind a slow one.
CAPACITIES = {
    "summaries": Capacity(running=1, waiting=32),  # Each reads every row in its range.
    "samples": Capacity(running=1, waiting=64),  # Each reads a bounded number of rows.
    "charts": Capacity(running=2, waiting=256),  # Each reads stored series. An overview asks for many at once.
    "exports": Capacity(running=2, waiting=8, longest_wait=120),  # Each holds a page of rows while it downloads.
}


class ReadQueue:
    """First come, first served. Only the event loop uses it."""

    def __init__(self, name: str, capacity: Capacity) -> None:
        self._name, self._capacity = name, capacity
        self._places = asyncio.Semaphore(capacity.running)
        self.waiting = 0

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        if self._places.locked() and self.waiting >= self._capacity.waiting:
            raise _busy(f"{self.waiting} requests for {self._name} are already waiting")
        self.waiting += 1
        try:
            async with asyncio.timeout(patience := self._capacity.longest_wait):
                await self._places.acquire()
        except TimeoutError:
            raise _busy(f"this request waited {patience} seconds behind other {self._name}") from None
        finally:
            self.waiting -= 1
        try:
            yield
        finally:
            self._places.release()


def _busy(reason: str) -> HTTPException:
    return HTTPException(429, f"Driftline is busy: {reason}; try again later", {"Retry-After": "5"})


def read_queues() -> dict[str, ReadQueue]:
    return {name: ReadQueue(name, capacity) for name, capacity in CAPACITIES.items()}


def _queued_with(name: str, reads_rows: bool = True) -> Any:
    # It depends on the caller, so that a request without a token takes no place.
    async def wait_for_turn(request: Request, _: Reader) -> AsyncIterator[None]:
        queue: ReadQueue = request.app.state.queues[name]
        async with queue.turn():
            # Only for a GET, because looking would use up a part of a body.
            if request.method == "GET" and await request.is_disconnected():
                raise ClientDisconnect
            try:
                yield
            finally:
                if reads_rows:  # Or the next read's memory would come on top of what this one has freed.
                    await asyncio.to_thread(release_freed)

    return Depends(wait_for_turn)


SUMMARIES = _queued_with("summaries")
SAMPLES = _queued_with("samples")
CHARTS = _queued_with("charts", reads_rows=False)
EXPORTS = _queued_with("exports")
