"""Erases, expires and exports the event store's rows. Whatever only the removed rows had brought goes with them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftline.domain.rows import KPI_POINT, PROBA
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, HOUR
from driftline.store.events import version_events
from driftline.store.events.database import Database, Querier, Transaction
from driftline.store.events.digests import Numbers
from driftline.store.events.labels import LabelJoin, owners
from driftline.store.events.queries import ALWAYS, OUTPUTS, Columns, ModelTables, Scan, Span, in_parts, in_set, within
from driftline.store.events.rare_features import RARE, unfold
from driftline.store.events.writer import Writer

_PAGE_CELLS = 1_500_000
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


class TimeRange(NamedTuple):
    oldest: int
    last: int
    newest: int
    """Like `last`, but a row from the future counts as of its arrival."""


@dataclass(frozen=True)
class EventMaintenance:
    _database: Database
    _writer: Writer

    def count(self, source: Source, chosen: RowFilter) -> dict[RowKind, int]:
        tables = chosen.tables(self._database, source)
        return {kind: self._database.count(chosen.apply(scan)) for kind, scan in tables.items()}

    def runs(self, source: Source, chosen: RowFilter, most: int) -> list[tuple[int, int, int]]:
        """The longest stretches that hold chosen rows and no others: their first and last time, and hours with rows."""
        stream = self._database.stream(source)
        if stream not in chosen.tables(self._database, source).values():
            return []
        if not (going := list(self._times(chosen.apply(stream)))):
            return []
        times = np.unique(np.concatenate(going))
        starts = np.arange(len(times)) == 0
        for staying in self._times(chosen.apply(stream, negated=True).during((times[0], times[-1] + 1))):
            starts[times.searchsorted(staying)] = True
        at = np.flatnonzero(starts)
        first, last = times[at], np.maximum.reduceat(times, at)
        hours = np.add.reduceat(starts | (np.diff(times // HOUR, prepend=0) != 0), at)
        return [(int(first[n]), int(last[n]), int(hours[n])) for n in np.lexsort((-at, first - last))[:most]]

    def erase(self, source: Source, chosen: RowFilter) -> dict[RowKind, int]:
        """All at once. Gives how many rows of each kind went."""
        return self._writer.change(source, partial(_erase, chosen=chosen))

    def extent(self, source: Source, span: Span, upto: int, arrived_by: int = FOREVER) -> TimeRange | None:
        """Of the timestamps of the predictions or KPI points in a span, if it has any."""
        scan = self._old_rows(source, span, upto, arrived_by)
        aggregates = "min(timestamp)", "max(timestamp)", "max(least(timestamp, arrived))"
        rows, *found = self._database.one(scan, "count(*)", *aggregates)
        return TimeRange(*found) if rows else None

    def last_arrived_by(self, source: Source, time: int) -> int:
        """The number of the last prediction or KPI point that had come by then, or 0."""
        return self._database.one(self._database.stream(source).where(f"arrived < {time}"), "max(seq)")[0] or 0

    def expire(self, source: Source, span: Span, upto: int, arrived_by: int) -> None:
        """Removes a bounded number of the rows that `extent` covers, and their labels."""
        self._writer.change(source, partial(_expire, scan=self._old_rows(source, span, upto, arrived_by)))

    def expire_leftovers(self, model: str, before: int) -> None:
        self._writer.change(Source("model", model), partial(_expire_leftovers, before=before))

    def filled_columns(self, model: str, span: Span, upto: int) -> list[str]:
        tables = self._database.tables(model)
        return _filled_columns(self._database, tables, tables.predictions.during(span).upto(upto))

    def predictions(self, model: str, span: Span, upto: int, columns: list[str]) -> Iterator[pa.Table]:
        """Whole rows in bounded pages, in the order of their arrival, each with its newest label."""
        tables = self._database.tables(model)
        scan = tables.predictions.during(span).upto(upto)
        fields = ["id", *OUTPUTS, "label", "embedding"]
        wanted = [*fields, *(tables.columns[name] for name in columns)]
        [length] = self._database.one(scan, "max(length(embedding))")
        for rows in self._pages(scan, ["seq", "id_hash", *wanted], len(columns) + (length or 0)):
            rows = LabelJoin(self._database, tables).relabelled(rows, upto).select(wanted)
            yield unfold(rows.rename_columns([*fields, *columns]), keep_rest=True)

    def plain_rows(self, source: Source, span: Span, upto: int) -> Iterator[pa.Table]:
        """A model's labels, or a KPI's points, in the same way. An undated label has the time of its arrival."""
        [scan] = RowFilter(labels=True).tables(self._database, source).values()
        labels = {"id": "id", "timestamp": scan.time, "label": "label"}
        return self._pages(scan.during(span).upto(upto), labels if source.kind == "model" else KPI_POINT.names, 4)

    def _old_rows(self, source: Source, span: Span, upto: int, arrived_by: int) -> Scan:
        return self._database.stream(source).during(span).upto(upto).where(f"arrived <= {arrived_by}")

    def _pages(self, scan: Scan, columns: Columns, width: int) -> Iterator[pa.Table]:
        for page in self._database.pages(scan, _PAGE_CELLS // (width + 16)):
            yield self._database.select(page, columns, "ORDER BY seq")

    def _times(self, scan: Scan) -> Iterator[Numbers]:
        return (batch[0].to_numpy() for batch in self._database.batches(scan, ["timestamp"], _PAGE_CELLS // 4))


def _erase(tx: Transaction, source: Source, chosen: RowFilter) -> dict[RowKind, int]:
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
                touched.update(_filled_columns(tx, tables, scan))
            if kind == "predictions":
                versions = version_events.remove_firsts(tx, source.name, scan)
            tx.remove(scan)
            tx.urgent = True
    if versions:
        version_events.record_again(tx, source.name, versions)
    _forget_empty_columns(tx, source.name, touched)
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
    tx.urgent = True


def _filled_columns(db: Querier, tables: ModelTables, scan: Scan) -> list[str]:
    """The probability and feature columns in which any of these rows has a value."""
    _, *filled = db.one(scan, *(f"count({column})" for column in ("*", *tables.columns.values())))
    return [name for name, count in zip(tables.columns, filled, strict=True) if count]


def _forget_empty_columns(tx: Transaction, model: str, names: set[str]) -> None:
    """Of these columns, those in which no prediction and no row of a reference has a value any more."""
    if names := names - {RARE}:
        among = tx.models[model].without(set(tx.models[model].columns) - names)
        if empty := names.difference(*(_filled_columns(tx, among, s) for s in (among.predictions, among.reference))):
            tx.forget_columns(model, empty)


def _forget_requests(tx: Transaction, erased: Scan, chosen: RowFilter) -> None:
    """So that the same file can be sent again; but not if that would double rows of it that stay and have no id."""

    def arrivals(scan: Scan) -> Numbers:
        return np.asarray(tx.select(scan, ["arrived"], "GROUP BY arrived ORDER BY arrived")[0].to_numpy())

    def delete(table: str, times: Numbers) -> None:
        for part in in_parts(times, _AT_ONCE):
            tx.ask(f"DELETE FROM {table} WHERE model = {erased.model} AND arrived IN ({', '.join(map(str, part))})")

    if len(times := arrivals(erased)):
        staying = Scan(erased.table, erased.model).where(f"NOT ({tx.condition(erased)})")
        staying = staying.where(within("arrived", [(times[0], times[-1] + 1)]))
        delete("requests", np.setdiff1d(times, arrivals(staying.where("id IS NULL"))))
        if erased.table == "predictions":
            delete("refusals", np.setdiff1d(times, arrivals(staying)))
    if erased.table == "predictions" and chosen.by_arrival:
        tx.ask(f"DELETE FROM refusals WHERE model = {erased.model} AND {within('arrived', [chosen.span])}")


def _expire(tx: Transaction, source: Source, scan: Scan) -> None:
    database, tables = tx.database, tx.models.get(source.name)
    labelled = tables and database.has(tables, "labels")
    if database.removes_by_rule and not labelled:
        tx.remove(scan)
    elif rows := next(database.batches(scan, ["seq", "id_hash"] if labelled else ["seq"], _BATCH_ROWS), None):
        if tables and labelled:
            _remove_labels(tx, tables, rows)
        tx.remove(scan.upto(pc.max(rows["seq"]).as_py()))


def _remove_labels(tx: Transaction, tables: ModelTables, expiring: pa.Table) -> None:
    """Those that belong only to these predictions. Left behind, they would pass to others with the same id."""
    columns = ["seq", "id_hash", "timestamp"]
    labels = tx.select(tables.labels.among("id_hash", expiring["id_hash"].drop_null()), [*columns, "arrived"])
    if labels and (made := tx.select(tables.predictions.among("id_hash", labels["id_hash"]), [*columns, "version"])):
        label, row, _ = owners(labels, made)
        staying = ~np.isin(made["seq"].to_numpy()[row], expiring["seq"].to_numpy())
        if len(going := np.setdiff1d(label, label[staying])):
            tx.remove(tables.labels.among("seq", labels["seq"].take(going)))


def _expire_leftovers(tx: Transaction, source: Source, before: int) -> None:
    """The record of refusals, labels whose prediction never came, and features that no row has any more."""
    database, tables = tx.database, tx.models[source.name]
    if RARE in tables.columns:  # Only a model whose features come and go is worth this scan.
        _forget_empty_columns(tx, source.name, {name for name in tables.columns if not name.startswith(PROBA)})
    tx.ask(f"DELETE FROM refusals WHERE model = {tables.id} AND arrived < {before}")
    old = tables.labels.during((-FOREVER, before)).where(f"arrived < {before}")
    for labels in database.batches(old, ["seq", "id_hash"], _BATCH_ROWS) if database.has(tables, "labels") else ():
        made = tx.select(tables.predictions.among("id_hash", labels["id_hash"]), ["id_hash"], "GROUP BY id_hash")
        if orphans := labels.filter(pc.invert(pc.is_in(labels["id_hash"], made[0].combine_chunks()))):
            tx.remove(tables.labels.among("seq", orphans["seq"]))
