"""Takes rows out of the event store, and with them whatever only they had brought."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from driftline.domain.sources import Source
from driftline.domain.times import FOREVER
from driftline.store.events.database import Database, Reader, Transaction
from driftline.store.events.digests import Numbers
from driftline.store.events.queries import ModelTables, Scan, Span, in_set, within
from driftline.store.events.rare_features import RARE
from driftline.store.events.storing import VERSION_EVENT, record_firsts

_AT_ONCE = 10_000

Rows = Literal["predictions", "labels", "reference", "points"]


@dataclass(frozen=True)
class Selection:
    """Every row with one of the `ids`; or, without them, the rows of one kind in a span."""

    ids: Sequence[str] | None = None
    span: Span = (-FOREVER, FOREVER)
    by_arrival: bool = False
    labels: bool = False
    """Whether the span picks a model's labels, and not its predictions."""


@dataclass(frozen=True)
class Chosen:
    """One source's rows in one table, and the part of them that is to go."""

    mine: Scan
    which: str
    """Is true or false of each of them, never null."""

    @property
    def going(self) -> Scan:
        return self.mine.where(self.which)


def choose(database: Database, source: Source, selection: Selection) -> dict[Rows, Chosen]:
    scans: dict[Rows, Scan] = {"points": database.stream(source)}
    if source.kind == "model":
        tables = database.tables(source.name)
        scans = {"predictions": tables.predictions, "labels": tables.labels, "reference": tables.reference}
        if selection.ids is None:
            scans = {"labels": tables.labels} if selection.labels else {"predictions": tables.predictions}
    if selection.ids is not None:
        ids, which = pa.array(selection.ids, pa.string()), f"(id IS NOT NULL AND {in_set('id', 'erased_ids')})"
        return {kind: Chosen(scan.where(erased_ids=ids), which) for kind, scan in scans.items()}
    return {
        kind: Chosen(scan, within("arrived" if selection.by_arrival else scan.time, [selection.span]))
        for kind, scan in scans.items()
    }


def erase(database: Database, db: Transaction, source: Source, selection: Selection) -> dict[Rows, int]:
    chosen = choose(database, source, selection)
    tables = db.models[source.name] if source.kind == "model" else None
    erased = {kind: db.count(part.going) for kind, part in chosen.items()}
    touched: set[str] = set()
    versions: list[str] = []
    for kind, part in chosen.items():
        if selection.ids is None:  # Rows erased by id are not wanted back, so their retries stay retries.
            _forget_requests(db, kind, part, selection)
        if erased[kind]:
            if tables and kind != "labels":
                touched.update(filled_columns(db, tables, part.going))
            if kind == "predictions":
                versions = _take_versions(db, source.name, part.going)
            db.remove(part.going)
            db.shred()
    if tables and versions:
        left = tables.predictions.among("version", pa.array(versions))
        columns = ["version", *(f"min({name})" for name in VERSION_EVENT[1:])]
        record_firsts(db, source.name, db.select(left, columns, "GROUP BY version"))
    if tables and touched:
        among = tables.without(set(tables.columns) - touched)
        filled = (filled_columns(db, among, scan) for scan in (tables.predictions, tables.reference))
        db.forget_columns(source.name, touched.difference(*filled, [RARE]))
    return erased


def drop(_: Database, db: Transaction, source: Source) -> None:
    if source.kind == "model" and (tables := db.models.get(source.name)):
        for table in ("model_columns", "reference_parts", "active_references", "refusals", "requests"):
            db.ask(f"DELETE FROM {table} WHERE model = ?", tables.id)
        db.ask("DELETE FROM events WHERE model = ?", source.name)
    db.drop(source)
    db.shred()


def filled_columns(db: Reader, tables: ModelTables, scan: Scan) -> list[str]:
    """The probability and feature columns in which any of these rows has a value."""
    _, *filled = db.one(scan, *(f"count({column})" for column in ("*", *tables.columns.values())))
    return [name for name, count in zip(tables.columns, filled, strict=True) if count]


def _forget_requests(db: Transaction, kind: Rows, part: Chosen, selection: Selection) -> None:
    """So that the same file can be sent again; but not if that would double rows of it that stay and have no id."""

    def arrivals(scan: Scan) -> Numbers:
        return np.asarray(db.select(scan, ["arrived"], "GROUP BY arrived ORDER BY arrived")[0].to_numpy())

    def delete(table: str, times: Numbers) -> None:
        for start in range(0, len(times), _AT_ONCE):
            listed = ", ".join(map(str, times[start : start + _AT_ONCE]))
            db.ask(f"DELETE FROM {table} WHERE model = {part.mine.model} AND arrived IN ({listed})")

    if len(going := arrivals(part.going)):
        staying = Scan(part.mine.table, part.mine.model).where(f"NOT ({part.going.condition})")
        staying = staying.where(within("arrived", [(going[0], going[-1] + 1)]))
        delete("requests", np.setdiff1d(going, arrivals(staying.where("id IS NULL"))))
        if kind == "predictions":
            delete("refusals", np.setdiff1d(going, arrivals(staying)))
    if kind == "predictions" and selection.by_arrival:
        db.ask(f"DELETE FROM refusals WHERE model = {part.mine.model} AND {within('arrived', [selection.span])}")


def _take_versions(db: Transaction, model: str, going: Scan) -> list[str]:
    """Removes the event of each version whose first row is to go."""
    events = "events WHERE model = ? AND kind = 'version'"
    if not (names := dict(db.ask(f"SELECT seq, text FROM {events}", model))):
        return []
    firsts = db.select(going.among("seq", pa.array(list(names))), ["seq"])[0].to_pylist()
    for seq in firsts:
        db.ask(f"DELETE FROM {events} AND seq = ?", model, seq)
    return [names[seq] for seq in firsts]
