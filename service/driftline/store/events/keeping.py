"""Erases, expires, exports and copies what the event store holds."""

from dataclasses import dataclass

from driftline.store.events.database import Database
from driftline.store.events.writing import Writer


@dataclass(frozen=True)
class Keeping:
    _database: Database
    _writer: Writer
