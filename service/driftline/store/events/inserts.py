"""Puts a batch's rows into their table, except those that repeat stored ones.

A request's idempotency key is remembered for a week. One that had rows refused is remembered with the numbers of the
rows that were taken, so that the others can get in when it comes again after a change of settings.

There is no primary key. The id index clears nearly every batch without a query; rows that look alike are read, and
their real ids compared.
"""

import base64
import zlib
from collections import defaultdict
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from driftline.domain.rows import Kind
from driftline.domain.times import DAY, FOREVER
from driftline.store.events import digests
from driftline.store.events.column_policy import later_columns
from driftline.store.events.database import Transaction
from driftline.store.events.digests import Digests, Numbers
from driftline.store.events.queries import Mask, ModelTables, Scan, Span, filtered, row_times, table_of, within
from driftline.store.events.rare_features import RARE, each_row
from driftline.store.events.writes import Write

_BOOKKEEPING = ["seq", "arrived", "id"]
# A sender that gave no timestamp has its row stamped on arrival, so its retry can only be told by its content.
_RETRY_SPAN = DAY

# What tells rows apart that have their own timestamp, and rows that have none.
_PREDICTIONS = ["id", "timestamp", "version"], ["id", "content"]
_KPI_POINTS = ["name", "id", "timestamp"], ["name", "id", "value"]
_EVENTS = ["model", "kind", "text", "timestamp"], ["text"]
_LABEL_COLUMNS = ["seq", "arrived", "id", "timestamp", "label"]
_REQUEST = pa.schema({"key": pa.string(), "model": pa.int64(), "arrived": pa.int64(), "taken": pa.string()})


def insert(tx: Transaction, kind: Kind, tables: ModelTables | None, batch: pa.Table, upload: str | None) -> Mask:
    """Says which rows were new."""
    if not batch.num_rows:
        return np.zeros(0, bool)
    if tables is None:
        return (_kpi_points if kind == "kpis" else _events)(tx, _stamped(batch))
    if kind == "reference":
        batch = batch.append_column("upload", pa.repeat(upload, batch.num_rows))
        return _append(tx, tables.reference, batch, np.ones(batch.num_rows, bool))
    return _labels(tx, tables.labels, batch) if kind == "labels" else _predictions(tx, tables, batch)


def _kpi_points(tx: Transaction, batch: pa.Table) -> Mask:
    """They are few, as events are, and their earlier copies are looked for by time."""
    kept, named = np.ones(batch.num_rows, bool), batch["id"].is_valid().to_numpy()
    if named.any():
        near = Scan("kpis").during(_reach(batch)).among("name", batch["name"].unique())
        stored = tx.select(near.among("id", batch["id"].drop_null()), ["arrived", *chain(*_KPI_POINTS)])
        kept = _new_rows(batch, stored, _KPI_POINTS, named)
    return _append(tx, Scan("kpis"), batch.drop_columns("stamped"), kept)


def _events(tx: Transaction, batch: pa.Table) -> Mask:
    kept, dated, columns = np.ones(batch.num_rows, bool), batch["stamped"].to_numpy(), ["arrived", *_EVENTS[0]]
    if dated.any():
        near = within("timestamp", [_reach(batch.filter(dated))])
        stored = table_of(columns, tx.ask(f"SELECT {', '.join(columns)} FROM events WHERE {near}"))
        kept = _new_rows(batch, stored, _EVENTS, dated)
    if kept.any():
        tx.record("events", batch.drop_columns("stamped").filter(kept))
    return kept


def _labels(tx: Transaction, scan: Scan, batch: pa.Table) -> Mask:
    kept, hashes = np.ones(batch.num_rows, bool), digests.of_texts(batch["id"])
    if (stored := tx.matching(scan, _LABEL_COLUMNS, hashes)) or _repeats(hashes):
        kept = _new_labels(batch, stored or table_of(_LABEL_COLUMNS))
    tx.note(scan.model, ["labels"])
    return _append(tx, scan, batch.append_column("id_hash", pa.array(hashes)), kept)


def _predictions(tx: Transaction, tables: ModelTables, batch: pa.Table) -> Mask:
    scan = tables.predictions
    hashes, named = digests.of_texts(batch["id"]), batch["id"].is_valid().to_numpy()
    content = pa.nulls(batch.num_rows, pa.uint64())
    if batch["timestamp"].null_count and named.any():
        whole = hashes + _contents(tables, batch.drop_columns(_BOOKKEEPING))
        content = pa.array(whole, mask=batch["timestamp"].is_valid().to_numpy() | ~named)
    batch = _stamped(batch).append_column("id_hash", pa.array(hashes, mask=~named)).append_column("content", content)
    kept, marks = np.ones(batch.num_rows, bool), digests.of_identities(hashes, batch)
    columns = list(dict.fromkeys(["arrived", *chain(*_PREDICTIONS)]))
    if (stored := tx.matching(scan, columns, hashes[named], _reach(batch), marks)) or _repeats(marks[named]):
        kept = _new_rows(batch, stored or table_of(columns), _PREDICTIONS, named)
    return _append(tx, scan, batch.drop_columns("stamped").append_column("mark", pa.array(marks)), kept)


def _contents(tables: ModelTables, rows: pa.Table) -> Digests:
    """A row's digest stays the same when one of its rare features gets a column, so that a retry is still known."""
    movable = {RARE, *later_columns(list(tables.columns))}
    names = {physical: name for name, physical in tables.columns.items() if name in movable}
    rows = rows.rename_columns([names.get(name, name) for name in rows.column_names])
    if RARE not in rows.column_names:
        return digests.of_rows(rows)
    return digests.of_rows(rows.drop_columns(RARE)) + digests.of_records(each_row(rows[RARE]))


def _append(tx: Transaction, scan: Scan, batch: pa.Table, kept: Mask) -> Mask:
    if kept.any():
        filled = [name for name, c in zip(batch.column_names, batch.columns, strict=True) if c.null_count < len(c)]
        tx.append(scan, filtered(batch.select(filled), kept))
    return kept


def _reach(batch: pa.Table) -> Span:
    """The timestamps between which earlier copies of a batch's rows must lie."""
    times = batch["timestamp"].to_numpy()
    first, last = int(times.min()), int(times.max())
    return (first, last + 1) if pc.all(batch["stamped"]).as_py() else (first - _RETRY_SPAN, FOREVER)


def _repeats(values: Digests) -> bool:
    ordered = np.sort(values)
    return bool((ordered[1:] == ordered[:-1]).any())


def _stamped(batch: pa.Table) -> pa.Table:
    """A row without a timestamp takes the time of its arrival; `stamped` says which had their own."""
    dated = batch.set_column(batch.schema.get_field_index("timestamp"), "timestamp", pa.array(row_times(batch)))
    return dated.append_column("stamped", batch["timestamp"].is_valid())


def _new_rows(batch: pa.Table, stored: pa.Table, identity: tuple[list[str], list[str]], identified: Mask) -> Mask:
    """`stamped` marks the batch's rows that came with their timestamp. Rows that are not `identified` all count."""
    kept, stamped = np.ones(len(batch), bool), batch["stamped"].to_numpy()
    if (dated := identified & stamped).any():
        kept[dated] = ~_frame(stored, batch.filter(dated), identity[0]).duplicated().to_numpy()[len(stored) :]
    if (undated := identified & ~stamped).any():
        times, since = stored["timestamp"].to_numpy(), batch["arrived"].to_numpy()[undated].min() - _RETRY_SPAN
        recent = stored.filter((times == stored["arrived"].to_numpy()) & (times >= since))
        kept[undated] = ~_frame(recent, batch.filter(undated), identity[1]).duplicated().to_numpy()[len(recent) :]
    return kept


def _new_labels(batch: pa.Table, stored: pa.Table) -> Mask:
    """An undated label is a retry only if it repeats the id's latest: 0, 1, 0 is a correction and its undoing."""
    rows = _frame(stored.sort_by("seq"), batch, _LABEL_COLUMNS)
    before = rows.groupby("id", sort=False)[["label", "arrived"]].shift()
    repeats = ((before["label"] == rows["label"]) & (before["arrived"] >= rows["arrived"] - _RETRY_SPAN)).fillna(False)
    copies = rows.duplicated(["id", "timestamp", "label"])
    return np.asarray(~np.where(rows["timestamp"].isna(), repeats.to_numpy(bool), copies)[len(stored) :])


def _frame(stored: pa.Table, batch: pa.Table, columns: list[str]) -> pd.DataFrame:
    # With Arrow's own types, a missing value does not turn 64-bit integers into floats.
    both = pa.concat_tables([stored.select(columns), batch.select(columns)])
    return both.to_pandas(types_mapper=pd.ArrowDtype, use_threads=False)


def unseen_rows(tx: Transaction, writes: list[Write]) -> list[Mask | None]:
    """For each write, the rows that no earlier request with the same key stored; None if it only repeats one."""
    keys = [[key and f"{write.kind}/{write.model}/{key}" for _, key in write.each_share()] for write in writes]
    given = [key for own in keys for key in own if key]
    earlier: defaultdict[str, list[str | None]] = defaultdict(list)
    for known, taken in tx.known_keys(given, max(write.arrived for write in writes)) if given else ():
        earlier[known].append(taken)

    unseen: list[Mask | None] = []
    records: list[dict[str, Any]] = []
    for write, own in zip(writes, keys, strict=True):
        tables = tx.models.get(write.model or "")
        fresh, repeats, end = np.ones(write.table.num_rows, bool), 0, 0
        for share, key in zip(write.each_share(), own, strict=True):
            start, end = end, end + share.rows
            if not key:
                continue
            if earlier[key]:
                fresh[start:end] = _not_taken(_numbers(write, share.rows), earlier[key])
                if not fresh[start:end].any():
                    repeats += 1
                    continue
            # A reference is corrected by a new upload, so its parts count as whole.
            partly = write.refused and not write.part
            taken = _packed(_numbers(write, share.rows)[fresh[start:end]]) if partly else None
            earlier[key].append(taken)
            records.append({"key": key, "model": tables.id if tables else 0, "arrived": write.arrived, "taken": taken})
        unseen.append(None if repeats == len(own) else fresh)
    if records:
        tx.record("requests", pa.Table.from_pylist(records, _REQUEST))
    return unseen


def _numbers(write: Write, rows: int) -> Numbers:
    return np.asarray(write.row_numbers or range(1, rows + 1), np.int64)


def _not_taken(numbers: Numbers, records: list[str | None]) -> Mask:
    """A record of None stands for every row.

    >>> _not_taken(np.array([1, 2, 9]), [_packed(np.array([1, 9, 9]))]).tolist()
    [False, True, False]
    """
    if None in records:
        return np.zeros(len(numbers), bool)
    bitmaps = (np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8) for text in records if text)
    return ~np.isin(numbers, np.concatenate([np.flatnonzero(np.unpackbits(bits)) for bits in bitmaps]))


def _packed(numbers: Numbers) -> str:
    """A compressed bitmap, as text."""
    return base64.b64encode(zlib.compress(np.packbits(np.bincount(numbers) > 0).tobytes())).decode()
