"""What the writer does between commits."""

import time

import pyarrow as pa
import structlog

from driftline.store.errors import StoreUnavailable
from driftline.store.events.database import Database

log = structlog.get_logger()

IDLE_SECONDS = 10
_LOG_BYTES = 16 << 20
_PAUSE_SECONDS = 60


class Upkeep:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._not_before = 0.0

    def after_commit(self) -> None:
        if self._database.log_bytes() < _LOG_BYTES or time.monotonic() < self._not_before:
            return
        try:
            self._database.checkpoint()
        except StoreUnavailable as error:
            # The log still holds every row, and takes more for as long as there is any room.
            log.error("the event store could not be checkpointed", reason=str(error))
            self._not_before = time.monotonic() + _PAUSE_SECONDS
            self._database.mend()

    def when_idle(self) -> None:
        """A store that is not ready is sent no rows, so it cannot wait for a write to mend it."""
        self._database.mend()
        pa.default_memory_pool().release_unused()
