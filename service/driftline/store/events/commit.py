"""Stores a group of writes in one transaction."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pyarrow as pa

from driftline.domain.rows import SCHEMAS, Kind
from driftline.domain.sources import MAX_KPIS, Source
from driftline.store.errors import LimitReached
from driftline.store.events import references, version_events
from driftline.store.events.column_policy import ColumnPolicy
from driftline.store.events.database import Database, Fact, Needs, Transaction
from driftline.store.events.idempotency import unseen_rows
from driftline.store.events.inserts import insert
from driftline.store.events.queries import Mask, ModelTables
from driftline.store.events.writes import Receipt, Write

_REFUSAL = pa.schema({"model": pa.int64(), "arrived": pa.int64(), "field": pa.string(), "rows": pa.int64()})
_OWN_FACTS: list[Fact] = ["label", "version"]


def commit(database: Database, column_policy: ColumnPolicy, writes: list[Write]) -> list[Receipt]:
    for write in writes:
        if write.model and write.part:
            references.check_part(database, write.model, write.part, write.table)
    writes = column_policy.narrowed(writes)
    kept = [np.zeros(write.table.num_rows, bool) for write in writes]
    with database.writing(_needs(writes), kpis=any(write.model is None for write in writes)) as tx:
        _check_kpis(database, writes)
        batches: dict[tuple[Kind, str | None, str | None], dict[int, Write]] = defaultdict(dict)
        for index, unseen in enumerate(unseen_rows(tx, writes)):
            write = writes[index]
            if unseen is not None:
                kept[index] = unseen
                fresh = write if unseen.all() else replace(write, table=write.table.filter(kept[index]))
                batches[write.kind, write.model, write.part.upload if write.part else None][index] = fresh
        for (kind, model, upload), members in batches.items():
            tables = tx.models.get(model or "")
            batch = _numbered(tx, list(members.values()), tables)
            new, start = insert(tx, kind, tables, batch, upload), 0
            for index, write in members.items():
                kept[index][np.flatnonzero(kept[index])] = new[start : (start := start + write.table.num_rows)]
                if tables:
                    _record(tx, tables, write)
            if tables and model and kind == "predictions":
                if facts := [name for name in _OWN_FACTS if batch[name].null_count < batch.num_rows]:
                    tx.note(tables.id, facts)
                if "version" in facts:
                    version_events.record_new(tx, model, batch if new.all() else batch.filter(new))
            if new.any() and kind == "kpis":
                tx.newest |= {Source("kpi", name): tx.last for name in batch["name"].filter(new).unique().tolist()}
            elif tables and model and (new.any() or upload):
                tx.newest[Source("model", model)] = tx.last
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


def _numbered(tx: Transaction, writes: list[Write], tables: ModelTables | None) -> pa.Table:
    batch = writes[0].table
    if len(writes) > 1:
        batch = pa.concat_tables([write.table for write in writes], promote_options="default").combine_chunks()
    arrived = np.repeat([write.arrived for write in writes], [write.table.num_rows for write in writes])
    # Starting from the clock keeps numbers from being reused after the newest rows are deleted.
    first = max(tx.last + 1, writes[0].arrived)
    tx.last = first + batch.num_rows
    names = [tables.columns.get(name, name) for name in batch.column_names] if tables else batch.column_names
    numbers = [pa.array(np.arange(first, tx.last)), pa.array(arrived)]
    return pa.Table.from_arrays([*batch.columns, *numbers], [*names, "seq", "arrived"])


def _receipt(write: Write, kept: Mask) -> Receipt:
    edges = np.cumsum([0, *(share.rows for share in write.each_share())])
    counts: list[int] = np.diff(np.append(0, kept.cumsum())[edges]).tolist()
    return Receipt(sum(counts), len(kept) - sum(counts), counts)


def _record(tx: Transaction, tables: ModelTables, write: Write) -> None:
    if write.part:
        references.add_part(tx, tables, write.part, write.arrived)
    elif write.refused and write.kind == "predictions":
        counts = [*write.refused.items(), (None, write.table.num_rows + sum(write.refused.values()))]
        rows = [{"model": tables.id, "arrived": write.arrived, "field": field, "rows": rows} for field, rows in counts]
        tx.record("refusals", pa.Table.from_pylist(rows, _REFUSAL))
        tx.note(tables.id, ["refusals"])
