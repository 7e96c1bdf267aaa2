"""Which rows of a batch are new.

There is no primary key. The id index clears nearly every batch without a query; where it finds rows that look alike,
a query compares their real ids.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from driftline.store.events.appending import Appender
from driftline.store.events.digests import Digests
from driftline.store.events.index import Entries, IdIndex, Numbers
from driftline.times import DAY, FOREVER

Mask = NDArray[np.bool_]

# A sender that gave no timestamp has its row stamped on arrival, so its retry can only be told by its content.
RETRY_SPAN = DAY

_ALIKE = "seq IN (SELECT seq FROM alike)"


def new_predictions(db: Appender, table: str, index: IdIndex, batch: pa.Table, entries: Entries) -> Mask:
    """`entries` are those of the rows that have an id."""
    stored = index.find(entries.hashes, _reach(batch, entries.span))
    alike = stored.seqs[np.isin(stored.marks, entries.marks)] if len(stored.seqs) else stored.seqs
    if not len(alike) and not _repeats(entries.marks):
        return np.ones(batch.num_rows, bool)
    query = _new_rows(table, ["id", "timestamp", "version"], ["id", "content"], "id IS NOT NULL", _ALIKE)
    return _kept(db, batch.select(["seq", "arrived", "id", "timestamp", "stamped", "version", "content"]), query, alike)


def new_labels(db: Appender, table: str, index: IdIndex, batch: pa.Table, entries: Entries) -> Mask:
    """An undated label is a retry only if it repeats the id's latest: 0, 1, 0 is a correction and its undoing."""
    alike = index.find(entries.hashes).seqs
    if not len(alike) and not _repeats(entries.hashes):
        return np.ones(batch.num_rows, bool)
    query = f"""
        SELECT seq FROM (
            SELECT *, lag(label) OVER turn AS previous, lag(arrived) OVER turn AS previous_arrival FROM (
                SELECT seq, arrived, id, timestamp, label, false AS fresh FROM {table} WHERE {_ALIKE}
                UNION ALL
                SELECT seq, arrived, id, timestamp, label, true FROM batch
            ) WINDOW turn AS (PARTITION BY id ORDER BY seq)
        )
        QUALIFY fresh AND CASE
            WHEN timestamp IS NULL THEN previous IS DISTINCT FROM label OR previous_arrival < arrived - {RETRY_SPAN}
            ELSE seq = min(seq) OVER (PARTITION BY id, timestamp, label)
        END"""
    return _kept(db, batch, query, alike)


def new_kpi_points(db: Appender, batch: pa.Table) -> Mask:
    if batch["id"].null_count == batch.num_rows:
        return np.ones(batch.num_rows, bool)
    dated, undated = ["name", "id", "timestamp"], ["name", "id", "value"]
    return _kept(db, batch, _new_rows("kpis", dated, undated, "id IS NOT NULL", _near(batch)))


def new_events(db: Appender, batch: pa.Table) -> Mask:
    query = _new_rows("events", ["model", "kind", "text", "timestamp"], ["text"], "stamped", _near(batch))
    return _kept(db, batch, query)


def _reach(batch: pa.Table, span: tuple[int, int]) -> tuple[int, int]:
    """The timestamps between which earlier copies of a batch's rows must lie."""
    return span if pc.all(batch["stamped"]).as_py() else (span[0] - RETRY_SPAN, FOREVER)


def _near(batch: pa.Table) -> str:
    span = pc.min_max(batch["timestamp"]).as_py()
    return "timestamp BETWEEN {} AND {}".format(*_reach(batch, (span["min"], span["max"])))


def _repeats(values: Digests) -> bool:
    ordered = np.sort(values)
    return bool((ordered[1:] == ordered[:-1]).any())


def _kept(db: Appender, batch: pa.Table, query: str, alike: Numbers | None = None) -> Mask:
    with db.reading(batch=batch, **({} if alike is None else {"alike": pa.table({"seq": alike})})) as cursor:
        return np.isin(batch["seq"].to_numpy(), cursor.execute(query).fetchnumpy()["seq"])


def _new_rows(table: str, stamped: list[str], unstamped: list[str], identified: str, candidates: str) -> str:
    """Rows for which `identified` holds are told apart by `stamped` columns, or by `unstamped` ones if undated."""
    recent = f"timestamp = arrived AND timestamp >= (SELECT min(arrived) FROM batch WHERE NOT stamped) - {RETRY_SPAN}"
    return f"""
        WITH candidates AS (SELECT * FROM {table} WHERE {candidates})
        SELECT seq FROM batch WHERE NOT ({identified})
        UNION ALL {_first_copies(stamped, f"{identified} AND stamped", "true")}
        UNION ALL {_first_copies(unstamped, f"{identified} AND NOT stamped", recent)}"""


def _first_copies(identity: list[str], new: str, old: str) -> str:
    same = " AND ".join(f"old.{column} IS NOT DISTINCT FROM new.{column}" for column in identity)
    return f"""
        SELECT seq FROM (
            SELECT min(seq) AS seq, {", ".join(identity)} FROM batch WHERE {new} GROUP BY ALL
        ) new ANTI JOIN (SELECT * FROM candidates WHERE {old}) old ON {same}"""
