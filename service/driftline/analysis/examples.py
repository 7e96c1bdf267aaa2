"""Stored rows, as their sender would recognise them."""

import math
from datetime import datetime
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from driftline.domain.alerts import Alert
from driftline.domain.rows import NUMBER, PROBA, TEXT
from driftline.domain.times import FOREVER, micros, rfc3339
from driftline.store.events import EventStore


def example_rows(events: EventStore, alert: Alert) -> pa.Table:
    if alert.model is None or not alert.examples or alert.source not in events.newest():
        return pa.table({"id": pa.array([], pa.string())})
    span = (alert.started_at, FOREVER if alert.resolved_at is None else alert.resolved_at + 1)
    table = events.rows_by_id(alert.model, alert.examples, span)
    first = pc.index_in(pa.array(alert.examples), table["id"].combine_chunks()).drop_null()  # An id may come again.
    table = table.take(first)
    columns = {name: table[name] for name in ("id", "timestamp", "version", "prediction", "score", "label")}
    columns["timestamp"] = table["timestamp"].cast(pa.timestamp("us", "UTC"))
    for stored in table.column_names:
        name = stored.partition(":")[2]
        if stored.startswith(PROBA):
            columns[f"proba.{name}"] = table[stored]
        elif stored.startswith((NUMBER, TEXT)):
            parts = [table[c] for c in (NUMBER + name, TEXT + name) if c in table.column_names]
            parts = [part for part in parts if part.null_count < len(part)] or parts[:1]
            merged = parts[0] if len(parts) == 1 else pc.coalesce(parts[0].cast(pa.string()), parts[1])
            columns[f"features.{name}" if name in table.column_names else name] = merged
    return pa.table(columns)


def for_json(value: Any) -> Any:
    if isinstance(value, datetime):
        return rfc3339(micros(value))
    # JSON has no NaN, and a null would hide what may be the very fault.
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def nested(table: pa.Table) -> list[dict[str, Any]]:
    """Stored rows, each with its `proba` and `features` gathered."""
    rows = []
    for stored in table.to_pylist():
        row: dict[str, Any] = {"proba": {}, "features": {}}
        for column, value in stored.items():
            kind, colon, name = column.partition(":")
            if not colon:
                row[column] = value
            elif value is not None:
                row["proba" if kind + colon == PROBA else "features"][name] = for_json(value)
        rows.append(row)
    return rows
