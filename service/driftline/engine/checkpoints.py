"""Stores an evaluator's state at chosen times, and keeps the newest in memory.

A checkpoint is only a cache: evaluating again from an older one gives the same results, and no message twice.
"""

import threading
import zlib
from dataclasses import dataclass

from driftline.domain.sources import Source
from driftline.domain.times import DAY, FOREVER, MINUTE
from driftline.engine.artifacts import ArtifactStore
from driftline.engine.open_window import OpenWindow
from driftline.engine.progress import Progress
from driftline.engine.state import Checkpoint
from driftline.store.state import State

AGES = (4 * DAY, 16 * DAY, 64 * DAY)
"""Up to each of these ages, four checkpoints are kept for late data to go back to."""
_NEWEST_KEPT = 3

STORE_EVERY = 15 * MINUTE
"""While a source has no fault and its checkpoint stays in memory. A restart evaluates up to this much again."""
_CACHE_BYTES = 512 << 20

LIVE = FOREVER
"""The time under which the checkpoint of provisional evaluation is stored. Late data never goes back to it."""


def load(state: State, source: Source, time: int) -> bytes | None:
    packed: bytes | None = state.checkpoints.at(source, [time]).get(time)
    return packed


def latest(state: State, source: Source, by: int) -> tuple[int, bytes | None]:
    """The last checkpoint that is no later than `by`, with its time."""
    time = max((time for time in _times(state, source) if time <= by), default=-FOREVER)
    return time, load(state, source, time) if time > -FOREVER else None


def save(state: State, source: Source, resumed_at: int, packed: dict[int, bytes | None]) -> None:
    """Replaces those after `resumed_at`. Keeps the newest few, and ever fewer of the older ones."""
    state.checkpoints.clear(source, (resumed_at + 1, LIVE))
    state.checkpoints.put(source, packed)
    times = _times(state, source)
    kept: dict[tuple[int, int], int] = {}
    for time in times:
        if age := next((age for age in AGES if times[-1] - time <= age), 0):
            kept.setdefault((age, time // (age // 4)), time)
    state.checkpoints.remove(source, set(times[:-_NEWEST_KEPT]) - set(kept.values()))


def is_time_to_store(source: Source, stored_at: int, position: int) -> bool:
    """Each source has a phase of its own, so that they do not all write in the same minute."""
    phase = zlib.crc32(source.key.encode()) * STORE_EVERY >> 32
    return (position + phase) // STORE_EVERY > (stored_at + phase) // STORE_EVERY


def _times(state: State, source: Source) -> list[int]:
    return [time for time in state.checkpoints.times(source) if time != LIVE]


@dataclass(frozen=True)
class CachedCheckpoint:
    checkpoint: Checkpoint
    artifacts: ArtifactStore
    progress: Progress
    """The stored progress that it belongs to. Anyone else who moves the source, such as a replica, changes that."""
    stored_at: int
    """The time of the newest checkpoint in the store."""
    size: int
    """Its bytes when it was last packed."""
    open_window: OpenWindow

    @property
    def bytes(self) -> int:
        return self.size + self.artifacts.bytes + self.open_window.bytes


class CheckpointCache:
    """The newest checkpoints of sources that are evaluated often.

    Sources are visited in a circle, so dropping the least recently used would always drop the next to be needed.
    Instead, a full cache takes no more.
    """

    def __init__(self) -> None:
        self._entries: dict[Source, tuple[CachedCheckpoint, int, int]] = {}
        """Each with its bytes, and the time at which it was put."""
        self._bytes = 0
        self._lock = threading.RLock()

    def has_room(self, entry: CachedCheckpoint) -> bool:
        return self._bytes + entry.bytes <= _CACHE_BYTES

    def put(self, source: Source, entry: CachedCheckpoint, now: int) -> None:
        with self._lock:
            self.pop(source)
            if self.has_room(entry):
                self._entries[source] = (entry, entry.bytes, now)
                self._bytes += entry.bytes

    def pop(self, source: Source) -> CachedCheckpoint | None:
        """An evaluation takes its checkpoint out, so that one which fails leaves nothing half changed behind."""
        with self._lock:
            entry, size, _ = self._entries.pop(source, (None, 0, 0))
            self._bytes -= size
            return entry

    def expire(self, now: int) -> None:
        """Drops those of sources that this process has stopped evaluating."""
        with self._lock:
            for source in [source for source, (*_, at) in self._entries.items() if at < now - 2 * STORE_EVERY]:
                self.pop(source)
