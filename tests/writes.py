"""Writes to an event store, from rows given as dictionaries."""

import pyarrow as pa

from driftline.domain.rows import SCHEMAS
from driftline.domain.times import DAY, FOREVER
from driftline.store.events import Write

ALWAYS = [(-FOREVER, FOREVER)]
NOW = 20_000 * DAY


def write(kind, rows, at=NOW, model="m", **options):
    table = pa.Table.from_pylist(rows, SCHEMAS[kind])
    for name in dict.fromkeys(key for row in rows for key in row if ":" in key):
        values = pa.array([row.get(name) for row in rows], pa.string() if name.startswith("text") else pa.float64())
        table = table.append_column(name, values)
    return Write(kind, None if kind in ("kpis", "events") else model, table, at, **options)


def add(store, kind, rows, **options):
    return store.write(write(kind, rows, **options)).result().accepted
