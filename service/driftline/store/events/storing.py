"""Stores a group of writes in one transaction."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftline.domain.rows import SCHEMAS, Kind
from driftline.domain.sources import MAX_KPIS, Source
from driftline.store.errors import LimitReached
from driftline.store.events import references
from driftline.store.events.database import Database, Fact, Needs, Transaction
from driftline.store.events.inserting import insert
from driftline.store.events.keys import unseen_rows
from driftline.store.events.queries import ModelTables
from driftline.store.events.retries import Mask
from driftline.store.events.widening import Widening
from driftline.store.events.writes import Receipt, Write

VERSION_EVENT = ["text", "seq", "arrived", "timestamp"]
_MOST_VERSIONS = 1000
_REFUSAL = pa.schema({"model": pa.int64(), "arrived": pa.int64(), "field": pa.string(), "rows": pa.int64()})
_OWN_FACTS: list[Fact] = ["label", "version"]


def store(database: Database, widening: Widening, writes: list[Write]) -> list[Receipt]:
    for write in writes:
        if write.model and write.part:
            references.check_part(database, write.model, write.part, write.table)
    writes = widening.narrowed(writes)
    kept = [np.zeros(write.table.num_rows, bool) for write in writes]
    with database.writing(_needs(writes), kpis=any(write.model is None for write in writes)) as db:
        _check_kpis(database, writes)
        batches: dict[tuple[Kind, str | None, str | None], dict[int, Write]] = defaultdict(dict)
        for index, unseen in enumerate(unseen_rows(db, writes)):
            write = writes[index]
            if unseen is not None:
                kept[index] = unseen
                fresh = write if unseen.all() else replace(write, table=write.table.filter(kept[index]))
                batches[write.kind, write.model, write.part.upload if write.part else None][index] = fresh
        for (kind, model, upload), members in batches.items():
            tables = db.models.get(model or "")
            batch = _numbered(db, list(members.values()), tables)
            new, start = insert(db, kind, tables, batch, upload), 0
            for index, write in members.items():
                kept[index][np.flatnonzero(kept[index])] = new[start : (start := start + write.table.num_rows)]
                if tables:
                    _record(database, db, tables, write)
            if tables and model and kind == "predictions":
                if facts := [name for name in _OWN_FACTS if batch[name].null_count < batch.num_rows]:
                    db.note(tables.id, facts)
                if "version" in facts:
                    _record_versions(database, db, model, batch if new.all() else batch.filter(new))
            if new.any() and kind == "kpis":
                db.newest |= {Source("kpi", name): db.last for name in batch["name"].filter(new).unique().tolist()}
            elif tables and model and (new.any() or upload):
                db.newest[Source("model", model)] = db.last
    return list(map(_receipt, writes, kept))


def _needs(writes: list[Write]) -> Needs:
    needs: dict[str, list[str] | None] = {}
    for write in writes:
        # A part of a reference counts even if all its rows were refused: without it the upload never completes.
        if write.model and (write.table.num_rows or (write.part and not write.part.last)):
            columns = write.table.column_names[len(SCHEMAS[write.kind]) :]
            needs[write.model] = list(dict.fromkeys([*(needs.get(write.model) or ()), *columns]))
        elif write.model:
            needs.setdefault(write.model, None)
    return needs


def _check_kpis(database: Database, writes: list[Write]) -> None:
    names = {name for write in writes if write.kind == "kpis" for name in write.table["name"].unique().tolist()}
    if names and len(names | {name for kind, name in database.newest() if kind == "kpi"}) > MAX_KPIS:
        raise LimitReached(f"these rows would make more than {MAX_KPIS:,} KPIs, which is the limit")


def _numbered(db: Transaction, writes: list[Write], tables: ModelTables | None) -> pa.Table:
    batch = writes[0].table
    if len(writes) > 1:
        batch = pa.concat_tables([write.table for write in writes], promote_options="default").combine_chunks()
    arrived = np.repeat([write.arrived for write in writes], [write.table.num_rows for write in writes])
    # Starting from the clock keeps numbers from being reused after the newest rows are deleted.
    first = max(db.last + 1, writes[0].arrived)
    db.last = first + batch.num_rows
    names = [tables.columns.get(name, name) for name in batch.column_names] if tables else batch.column_names
    numbers = [pa.array(np.arange(first, db.last)), pa.array(arrived)]
    return pa.Table.from_arrays([*batch.columns, *numbers], [*names, "seq", "arrived"])


def _receipt(write: Write, kept: Mask) -> Receipt:
    edges = np.cumsum([0, *(share.rows for share in write.each_share())])
    counts: list[int] = np.diff(np.append(0, kept.cumsum())[edges]).tolist()
    return Receipt(sum(counts), len(kept) - sum(counts), counts)


def _record_versions(database: Database, db: Transaction, model: str, rows: pa.Table) -> None:
    """A version's first row is an event."""
    query, id_ = "SELECT text FROM events WHERE model = ? AND kind = 'version'", db.models[model].id
    old = database.remembered(id_, "versions", lambda: {name for (name,) in db.ask(query, model)})
    new = [name for name in rows["version"].unique().tolist() if name is not None and name not in old]
    if new := new[: max(_MOST_VERSIONS - len(old), 0)]:
        rows = rows.select(["seq", "arrived", "timestamp", "version"]).filter(pc.is_in(rows["version"], pa.array(new)))
        rows = rows.set_column(2, "timestamp", pc.coalesce(rows["timestamp"], rows["arrived"]))
        firsts = rows.group_by("version", use_threads=False).aggregate([(name, "min") for name in VERSION_EVENT[1:]])
        record_firsts(db, model, firsts)


def record_firsts(db: Transaction, model: str, firsts: pa.Table) -> None:
    """`firsts` has each version, and the least of its rows' values in the other columns of `VERSION_EVENT`."""
    events = firsts.rename_columns(VERSION_EVENT).append_column("model", pa.repeat(model, len(firsts)))
    db.record("events", events.append_column("kind", pa.repeat("version", len(firsts))))
    db.note(db.models[model].id)


def _record(database: Database, db: Transaction, tables: ModelTables, write: Write) -> None:
    if write.part:
        references.add_part(database, db, tables, write.part, write.arrived)
    elif write.refused and write.kind == "predictions":
        counts = [*write.refused.items(), (None, write.table.num_rows + sum(write.refused.values()))]
        rows = [{"model": tables.id, "arrived": write.arrived, "field": field, "rows": rows} for field, rows in counts]
        db.record("refusals", pa.Table.from_pylist(rows, _REFUSAL))
        db.note(tables.id, ["refusals"])
