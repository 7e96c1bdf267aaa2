"""Predictions, references, labels, KPI points and events: Arrow in, Arrow out."""

from driftline.store.events.outputs import FIRST_ROWS
from driftline.store.events.queries import Span
from driftline.store.events.store import EventStore, StoredReference
from driftline.store.events.writes import Receipt, ReferencePart, Share, Write

__all__ = ["FIRST_ROWS", "EventStore", "Receipt", "ReferencePart", "Share", "Span", "StoredReference", "Write"]
