"""What the writer does between commits: it checkpoints the file, and gives memory back."""

import gc
import time

import structlog

from driftline.store.errors import StoreUnavailable
from driftline.store.events.embedded import memory
from driftline.store.events.embedded.file import File

log = structlog.get_logger()

_RELEASE_SECONDS = 10
_LOG_BYTES = 16 << 20
_PAUSE_SECONDS = 60
_BUSY_CPU_SECONDS = 1
"""A process that has used so much since the writer was last idle is at work, although it writes nothing."""


class Housekeeper:
    def __init__(self, file: File) -> None:
        self._file = file
        self._not_before = self._released_at = self._cpu_seconds = 0.0

    def after_commit(self) -> None:
        if time.monotonic() > self._released_at + _RELEASE_SECONDS:
            self._release()
        if self._file.log_bytes() < _LOG_BYTES or time.monotonic() < self._not_before:
            return
        try:
            self._file.checkpoint()
        except StoreUnavailable as error:
            # The log still holds every row, and takes more for as long as there is any room.
            log.error("the event store could not be checkpointed", reason=str(error))
            self._not_before = time.monotonic() + _PAUSE_SECONDS
            self._file.recover()

    def when_idle(self) -> None:
        """A store that is not ready is sent no rows, so it cannot wait for a write to reopen it."""
        if self._file.recover():
            self._file.release_cache()
        before, self._cpu_seconds = self._cpu_seconds, time.process_time()
        if self._cpu_seconds < before + _BUSY_CPU_SECONDS:
            gc.collect()  # Nothing else would set it off while nothing is allocated.
        self._release()

    def _release(self) -> None:
        self._released_at = time.monotonic()
        self._file.cache.release()
        memory.release_freed()
