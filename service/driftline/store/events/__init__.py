"""Predictions, references, labels, KPI points and events: Arrow in, Arrow out."""

from driftline.store.events.labels import LabelView
from driftline.store.events.maintenance import RowFilter
from driftline.store.events.outputs import FIRST_ROWS
from driftline.store.events.queries import Span
from driftline.store.events.references import StoredReference
from driftline.store.events.store import EventStore
from driftline.store.events.writes import Receipt, ReferencePart, Share, Write

__all__ = [
    "FIRST_ROWS",
    "EventStore",
    "LabelView",
    "Receipt",
    "ReferencePart",
    "RowFilter",
    "Share",
    "Span",
    "StoredReference",
    "Write",
]
