"""Takes rows out of the event store, by erasure or expiry, and with them whatever only they had brought."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftline.domain.rows import PROBA
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER
from driftline.store.events import version_events
from driftline.store.events.database import Database, Querier, Transaction
from driftline.store.events.digests import Numbers
from driftline.store.events.label_history import label_times, owners
from driftline.store.events.queries import ALWAYS, ModelTables, Scan, Span, in_set, within
from driftline.store.events.rare_features import RARE

_AT_ONCE = 10_000
_BATCH_ROWS = 200_000
"""Old rows are removed so many at a time, so that ingest never waits long."""

RowKind = Literal["predictions", "labels", "reference", "points"]


@dataclass(frozen=True)
class RowFilter:
    """Every row with one of the `ids`; or, without them, the rows of one kind in a span."""

    ids: Sequence[str] | None = None
    span: Span = ALWAYS
    by_arrival: bool = False
    labels: bool = False
    """Whether the span picks a model's labels, and not its predictions."""

    def tables(self, database: Database, source: Source) -> dict[RowKind, Scan]:
        """All the source's rows, in each table that it applies to."""
        if source.kind == "kpi":
            return {"points": database.stream(source)}
        tables = database.tables(source.name)
        if self.ids is not None:
            return {"predictions": tables.predictions, "labels": tables.labels, "reference": tables.reference}
        return {"labels": tables.labels} if self.labels else {"predictions": tables.predictions}

    def apply(self, scan: Scan, negated: bool = False) -> Scan:
        """Its condition is true or false of each row, never null."""
        if self.ids is None:
            condition = within("arrived" if self.by_arrival else scan.time, [self.span])
        else:
            scan = scan.where(erased_ids=pa.array(self.ids, pa.string()))
            condition = f"(id IS NOT NULL AND {in_set('id', 'erased_ids')})"
        return scan.where(f"NOT {condition}" if negated else condition)


def erase(tx: Transaction, source: Source, chosen: RowFilter) -> dict[RowKind, int]:
    scans = {kind: chosen.apply(scan) for kind, scan in chosen.tables(tx.database, source).items()}
    tables = tx.models[source.name] if source.kind == "model" else None
    erased = {kind: tx.count(scan) for kind, scan in scans.items()}
    touched: set[str] = set()
    versions: list[str] = []
    for kind, scan in scans.items():
        if chosen.ids is None:  # Rows erased by id are not wanted back, so their retries stay retries.
            _forget_requests(tx, scan, chosen)
        if erased[kind]:
            if tables and kind != "labels":
                touched.update(filled_columns(tx, tables, scan))
            if kind == "predictions":
                versions = version_events.remove_firsts(tx, source.name, scan)
            tx.remove(scan)
            tx.shred()
    if versions:
        version_events.record_again(tx, source.name, versions)
    forget_empty_columns(tx, source.name, touched)
    return erased


def drop(tx: Transaction, source: Source) -> None:
    if source.kind == "kpi":
        tx.remove(tx.database.stream(source))
    elif tables := tx.models.get(source.name):
        for table in ("model_columns", "reference_parts", "active_references", "refusals", "requests"):
            tx.ask(f"DELETE FROM {table} WHERE model = ?", tables.id)
        tx.ask("DELETE FROM events WHERE model = ?", source.name)
        tx.ask("DELETE FROM models WHERE id = ?", tables.id)
    tx.drop(source)
    tx.shred()


def filled_columns(db: Querier, tables: ModelTables, scan: Scan) -> list[str]:
    """The probability and feature columns in which any of these rows has a value."""
    _, *filled = db.one(scan, *(f"count({column})" for column in ("*", *tables.columns.values())))
    return [name for name, count in zip(tables.columns, filled, strict=True) if count]


def forget_empty_columns(tx: Transaction, model: str, names: set[str]) -> None:
    """Of these columns, those in which no prediction and no row of a reference has a value any more."""
    if names := names - {RARE}:
        among = tx.models[model].without(set(tx.models[model].columns) - names)
        if empty := names.difference(*(filled_columns(tx, among, s) for s in (among.predictions, among.reference))):
            tx.forget_columns(model, empty)


def _forget_requests(tx: Transaction, erased: Scan, chosen: RowFilter) -> None:
    """So that the same file can be sent again; but not if that would double rows of it that stay and have no id."""

    def arrivals(scan: Scan) -> Numbers:
        return np.asarray(tx.select(scan, ["arrived"], "GROUP BY arrived ORDER BY arrived")[0].to_numpy())

    def delete(table: str, times: Numbers) -> None:
        for start in range(0, len(times), _AT_ONCE):
            listed = ", ".join(map(str, times[start : start + _AT_ONCE]))
            tx.ask(f"DELETE FROM {table} WHERE model = {erased.model} AND arrived IN ({listed})")

    if len(times := arrivals(erased)):
        staying = Scan(erased.table, erased.model).where(f"NOT ({tx.condition(erased)})")
        staying = staying.where(within("arrived", [(times[0], times[-1] + 1)]))
        delete("requests", np.setdiff1d(times, arrivals(staying.where("id IS NULL"))))
        if erased.table == "predictions":
            delete("refusals", np.setdiff1d(times, arrivals(staying)))
    if erased.table == "predictions" and chosen.by_arrival:
        tx.ask(f"DELETE FROM refusals WHERE model = {erased.model} AND {within('arrived', [chosen.span])}")


def old_rows(stream: Scan, span: Span, upto: int, arrived_by: int) -> Scan:
    return stream.during(span).upto(upto).where(f"arrived <= {arrived_by}")


def expire(tx: Transaction, source: Source, span: Span, upto: int, arrived_by: int) -> None:
    """One batch of these predictions or KPI points."""
    database, tables = tx.database, tx.models.get(source.name)
    scan = old_rows(database.stream(source), span, upto, arrived_by)
    labelled = tables and database.has(tables, "labels")
    if database.removes_by_rule and not labelled:
        tx.remove(scan)
    elif rows := next(database.batches(scan, ["seq", "id_hash"] if labelled else ["seq"], _BATCH_ROWS), None):
        if tables and labelled and len(labels := _their_labels(tx, tables, rows)):
            tx.remove(tables.labels.among("seq", labels))
        tx.remove(scan.upto(pc.max(rows["seq"]).as_py()))


def _their_labels(tx: Transaction, tables: ModelTables, expiring: pa.Table) -> Numbers:
    """Those that belong only to these predictions. Left behind, they would pass to others with the same id."""
    columns = ["seq", "id_hash", "timestamp", "arrived"]
    if not (labels := tx.select(tables.labels.among("id_hash", expiring["id_hash"].drop_null()), columns)):
        return np.zeros(0, np.int64)
    made = tx.select(tables.predictions.among("id_hash", labels["id_hash"]), ["seq", "id_hash", "timestamp", "version"])
    label, row, _ = owners(labels, label_times(labels), made)
    staying = ~np.isin(made["seq"].to_numpy()[row], expiring["seq"].to_numpy())
    return np.asarray(labels["seq"].to_numpy()[np.setdiff1d(label, label[staying])])


def expire_leftovers(tx: Transaction, source: Source, before: int) -> None:
    """The record of refusals, labels whose prediction never came, and features that no row has any more."""
    database, tables = tx.database, tx.models[source.name]
    if RARE in tables.columns:  # Only a model whose features come and go is worth this scan.
        forget_empty_columns(tx, source.name, {name for name in tables.columns if not name.startswith(PROBA)})
    tx.ask(f"DELETE FROM refusals WHERE model = {tables.id} AND arrived < {before}")
    old = tables.labels.during((-FOREVER, before)).where(f"arrived < {before}")
    for labels in database.batches(old, ["seq", "id_hash"], _BATCH_ROWS) if database.has(tables, "labels") else ():
        made = tx.select(tables.predictions.among("id_hash", labels["id_hash"]), ["id_hash"], "GROUP BY id_hash")
        if orphans := labels.filter(pc.invert(pc.is_in(labels["id_hash"], made[0].combine_chunks()))):
            tx.remove(tables.labels.among("seq", orphans["seq"]))
