"""The event store's whole interface.

Reads take `upto`, a row number from `newest()`, so that one evaluation sees one state of the data while ingest goes on.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, SECOND
from driftline.store.events import digests, erasing, outputs
from driftline.store.events.database import Database
from driftline.store.events.embedded.database import Embedded
from driftline.store.events.history import differences, label_history, standing
from driftline.store.events.labelling import Labelling
from driftline.store.events.maintenance import Maintenance
from driftline.store.events.paging import pages
from driftline.store.events.queries import (
    OUTPUTS,
    Scan,
    Span,
    in_set,
    one_in,
    only,
    output_columns,
    renamed,
    table_of,
    users_names,
    within,
)
from driftline.store.events.rare_features import RARE
from driftline.store.events.references import DEFAULT, active
from driftline.store.events.writes import Receipt, Write
from driftline.store.events.writing import Writer

_BATCH_CELLS = 4_000_000
_JOINED_AT_ONCE = 250_000
"""Predictions whose labels are looked up together. Each takes about 60 bytes meanwhile."""
_EXTENT = {"first": "min(timestamp)", "last": "max(timestamp)", "rows": "count(*)"}


@dataclass(frozen=True)
class StoredReference:
    version: str | None
    """None for the reference of every version that has none of its own."""
    upload: str
    by_column: bool
    """Whether it is only those rows of the upload that name this version."""
    arrived: int


class EventStore:
    def __init__(self, where: Database | Path | None) -> None:
        """`where` is a database, or the path of the embedded one, or None for one in memory."""
        self.database = where if isinstance(where, Database) else Embedded(where)
        self._writer = Writer(self.database)
        self.maintenance = Maintenance(self.database, self._writer)

    def close(self) -> None:
        self._writer.close()
        self.database.close()

    def write(self, write: Write) -> Future[Receipt]:
        """The future is done once the rows are durable."""
        return self._writer.submit(write, write.model)

    def delete(self, source: Source) -> None:
        self._writer.change(source, erasing.drop)

    def newest(self) -> dict[Source, int]:
        """Every source, with the number of its newest row. No row of it with a lower number can appear later."""
        return self.database.newest()

    def ping(self) -> None:
        self.database.ping()

    def columns(self, model: str) -> list[str]:
        """The model's probability and feature columns, in the order in which they first came."""
        return [name for name in self.database.tables(model).columns if name != RARE]

    def arrivals(self, source: Source, after: int, upto: int, grain: int) -> pa.Table:
        """New predictions or KPI points, counted by when they `arrived` and by their `first` and `last` timestamp."""
        db, columns = self.database, {"arrived": "max(arrived)"} | _EXTENT
        if after >= upto:
            return table_of(list(columns))
        cells = f"{db.quotient('arrived', SECOND)}, {db.floor('timestamp', grain)}"
        new = db.stream(source).where(f"seq > {after}").upto(upto)
        return db.select(new, columns, f"GROUP BY {cells} ORDER BY max(arrived), min(timestamp)")

    def count(self, source: Source, span: Span, upto: int = FOREVER) -> int:
        return self.database.count(self.database.stream(source).during(span).upto(upto))

    def activity(self, source: Source, span: Span, upto: int, grain: int) -> pa.Table:
        """The `rows` in each stretch of length `grain` that has any, with its `first` and `last` timestamp."""
        tail = f"GROUP BY {self.database.floor('timestamp', grain)} ORDER BY min(timestamp)"
        return self.database.select(self.database.stream(source).during(span).upto(upto), _EXTENT, tail)

    def predictions(self, model: str, spans: Sequence[Span], upto: int = FOREVER, every: int = 1) -> Iterator[pa.Table]:
        """Rows with their features, in bounded batches. With `every`, a fixed sample of about one in so many."""
        tables = self.database.tables(model)
        scan = tables.predictions.during(*spans).upto(upto).where(one_in(every))
        columns = ["seq", "id", *OUTPUTS, *tables.columns.values()]
        batches = self.database.batches(_BATCH_CELLS // (len(tables.columns) + 16), (scan, columns))
        return (only(renamed(tables, batch), "timestamp", spans) for batch in batches)

    def embeddings(self, model: str, seqs: Sequence[int], reference: bool = False) -> pa.Table:
        """The `embedding` of each of these predictions, or rows of a reference, that has one, with its `seq`."""
        tables = self.database.tables(model)
        near = f"seq >= {min(seqs, default=0)} AND seq <= {max(seqs, default=0)} AND length(embedding) > 0"
        scan = (tables.reference if reference else tables.predictions).where(near)
        return self.database.select(scan.among("seq", pa.array(seqs, pa.int64())), ["seq", "embedding"])

    def rows_by_id(self, model: str, ids: list[str], span: Span) -> pa.Table:
        """Whole rows, oldest first, each with its newest label."""
        tables, hashes = self.database.tables(model), digests.of_bytes(id_.encode() for id_ in ids)
        columns = ["id", *OUTPUTS, "label", *tables.columns.values()]
        if not (rows := self.database.matching(tables.predictions, ["seq", "id_hash", *columns], hashes, span)):
            return table_of(users_names(tables, columns))
        rows = only(rows.filter(pc.is_in(rows["id"], pa.array(ids, pa.string()))), "timestamp", [span])
        rows = Labelling(self.database, tables).relabelled(rows)
        return renamed(tables, rows.sort_by([("timestamp", "ascending"), ("seq", "ascending")]).select(columns))

    def labelled(
        self,
        model: str,
        spans: Sequence[Span],
        known_by: int = FOREVER,
        upto: int = FOREVER,
        *,
        every: int = 1,
        also: Sequence[str] = (),
    ) -> pa.Table:
        """The labelled predictions made in these spans, each with its newest label at the time.

        Of their features, only the columns in `also` come along. `every` takes the sample that `predictions` does.
        """
        labelling = Labelling(self.database, tables := self.database.tables(model))
        sample, columns = tables.predictions.where(one_in(every)), output_columns(tables, also)
        history = labelling.history(labelling.ids(spans, (sample, "timestamp")), sample.during(*spans), upto, columns)
        if not (parts := [only(standing(part, known_by), "timestamp", spans) for part in history]):
            return table_of(users_names(tables, ["seq", *columns, "label", "known", "rival_age", "rival_open"]))
        return renamed(tables, pa.concat_tables(parts).sort_by("seq"))

    def labelled_batches(self, model: str, span: Span, upto: int, also: Sequence[str] = ()) -> Iterator[pa.Table]:
        """What `labelled` gives for the newest labels, in bounded batches and in no order."""
        labelling = Labelling(self.database, tables := self.database.tables(model))
        columns = output_columns(tables, also)
        for page in pages(self.database, tables.predictions.during(span).upto(upto), _JOINED_AT_ONCE):
            # An id may be used again, and the history of its other predictions belongs to their own pages.
            first, last = self.database.one(page, "min(seq)", "max(seq)")
            numbers = (first or 0, (last or 0) + 1)
            for part in labelling.history(labelling.ids([span], (page, "timestamp")), page, upto, columns):
                if batch := only(only(standing(part, FOREVER), "timestamp", [span]), "seq", [numbers]):
                    yield renamed(tables, batch)

    def label_changes(
        self, model: str, spans: Sequence[Span], upto: int, also: Sequence[str] = ()
    ) -> Iterator[pa.Table]:
        """Each `label` that became `known` in these spans, with its prediction and the `previous` one it replaced."""
        labelling = Labelling(self.database, tables := self.database.tables(model))
        made, given = tables.predictions, tables.labels.during(*spans)
        places = (made, "timestamp"), (given, "timestamp"), (given.where("timestamp IS NULL"), "arrived")
        ids = labelling.ids(spans, *places)
        for part in labelling.history(ids, made.during(*spans), upto, output_columns(tables, also)):
            if changes := only(part, "known", spans):
                yield renamed(tables, changes)

    def label_arrivals(self, model: str, after: int, upto: int, grain: int) -> pa.Table:
        """What new rows changed among the labels: `rows`, by the prediction's `timestamp` and the time `known`."""
        labelling = Labelling(self.database, tables := self.database.tables(model))
        ids = labelling.ids([(after + 1, upto + 1)], (tables.labels, "seq"), (tables.predictions, "seq"))
        counts, carried = table_of(["timestamp", "known", "rows"]), ["seq", "timestamp"]
        for rows in labelling.rows(ids, carried) if after < upto else ():
            changed = differences(*(label_history(*rows, seq, carried) for seq in (after, upto)))
            changed = changed.append_column("rows", pa.repeat(1, len(changed)))
            counts = _by_grain(pa.concat_tables([counts, changed]), grain)
        return counts

    def first_arrival(self, source: Source, after: int) -> int | None:
        """When the first of the rows after this one came, labels included."""
        db, scans = self.database, [self.database.stream(source)]
        if source.kind == "model" and db.has(tables := db.tables(source.name), "labels"):
            scans.append(tables.labels)
        found = (db.one(scan.where(f"seq > {after}"), "count(*)", "min(arrived)") for scan in scans)
        return min((int(arrived) for rows, arrived in found if rows), default=None)

    def outputs(self, model: str, reference: StoredReference | None) -> pa.Table:
        """Each `value` predicted or labelled in the reference, or else the first data: its `rows`, mean `score`.

        Every line also has the `closeness` of wrong predictions to their labels, as a correlation.
        """
        db, tables = self.database, self.database.tables(model)
        if reference is None:
            return outputs.of_first_rows(db, tables)
        return outputs.of_reference(db, tables.reference.where(f"upload = {db.text(reference.upload)}"))

    def refusals(self, model: str, span: Span) -> pa.Table:
        """Predictions that were refused: `rows`, by `field` and by when they `arrived`.

        The entry without a field counts the whole of their request.
        """
        tables = self.database.tables(model)
        query = f"SELECT arrived, field, rows FROM refusals WHERE model = {tables.id} AND {within('arrived', [span])}"
        found = self.database.ask(query) if self.database.has(tables, "refusals") else []
        return table_of(["arrived", "field", "rows"], found)

    def references(self, model: str) -> list[StoredReference]:
        tables = self.database.tables(model)
        found = self.database.remembered(tables.id, "references", lambda: active(self.database, tables))
        return [StoredReference(None if name == DEFAULT else name, *found[name]) for name in sorted(found)]

    def reference(self, model: str, stored: StoredReference, most: int) -> tuple[pa.Table, int]:
        """A reference's rows, thinned evenly to at most so many, and how many it has in all."""
        db, tables = self.database, self.database.tables(model)
        scan = tables.reference.where(f"upload = {db.text(stored.upload)}")
        scan = scan.where(f"version = {db.text(stored.version or '')}") if stored.by_column else scan
        if (total := db.count(scan)) > most:
            scan = scan.among("seq", self._thinned(scan, -(-total // most)))
        columns = ["seq", "id", *OUTPUTS, "label", *tables.columns.values()]
        return renamed(tables, db.select(scan, columns, "ORDER BY seq")), total

    def kpi_points(self, name: str, span: Span, upto: int) -> pa.Table:
        """Every row's `timestamp` and `value`, in order of time and then of arrival."""
        scan = self.database.stream(Source("kpi", name)).during(span).upto(upto)
        return self.database.select(scan, ["timestamp", "value"], "ORDER BY timestamp, seq")

    def events(self, span: Span, model: str | None = None) -> pa.Table:
        """Deploys and the like, oldest first: all of them, or a model's own and those that name no model."""
        columns, values = ["timestamp", "model", "kind", "text"], [] if model is None else [model]
        mine = within("timestamp", [span]) + " AND (model IS NULL OR model = ?)" * len(values)
        query = f"SELECT {', '.join(columns)} FROM events WHERE {mine} ORDER BY timestamp, seq"
        return table_of(columns, self.database.ask(query, *values))

    def versions(self, model: str, span: Span, upto: int) -> pa.Table:
        """The latest 1,000 to appear, newest first: each `version`, its `rows`, its `first` and `last` timestamp."""
        tables, columns = self.database.tables(model), {"version": "version", "rows": "count(*)"} | _EXTENT
        if not self.database.has(tables, "version"):
            return table_of(list(columns))
        tail = "GROUP BY version ORDER BY min(timestamp) DESC, min(seq) DESC LIMIT 1000"
        return self.database.select(
            tables.predictions.during(span).upto(upto).where("version IS NOT NULL"), columns, tail
        )

    def version_sample(
        self, model: str, version: str, span: Span, upto: int, most: int, known_by: int | None = None
    ) -> pa.Table:
        """A version's outputs; with `known_by`, only those that had a `label` by then.

        `unit` is a hash of the id, and the rows with the lowest are taken, so that versions' samples share their ids.
        """
        db, tables = self.database, self.database.tables(model)
        unit = f"coalesce(id_hash, {db.digest('seq')})"
        columns = {"seq": "seq", "id_hash": "id_hash", "unit": unit} | {name: name for name in output_columns(tables)}
        scan = tables.predictions.during(span).upto(upto).where(f"version = {db.text(version)}")
        first = f"ORDER BY {unit}, seq LIMIT "
        if known_by is None:
            return renamed(tables, db.select(scan, columns, f"{first}{most}"))
        labelling, parts = Labelling(db, tables), list[pa.Table]()
        for part in _by_hash(scan, unit, db.count(scan) // _JOINED_AT_ONCE + 1):
            ids = labelling.labelled_ids(labelling.ids([span], (part, "timestamp")))
            _, followed = db.find(tables.predictions, ids, span)
            labelled = part.where(f"(label IS NOT NULL OR {in_set('seq', 'followed')})", followed=followed)
            parts.append(db.select(labelled, columns | {"label": "label"}, f"{first}{most - sum(map(len, parts))}"))
            if sum(map(len, parts)) == most:
                break
        taken = labelling.relabelled(pa.concat_tables(parts), upto, known_by)
        return renamed(tables, taken.filter(taken["label"].is_valid()))

    def _thinned(self, scan: Scan, every: int) -> digests.Numbers:
        """Goes by a row's place, so that the same file gives the same sample whenever it is uploaded."""
        chosen, place = [np.zeros(0, np.int64)], 1
        for batch in self.database.batches(_BATCH_CELLS // 4, (scan, ["seq"])):
            places = np.arange(place, place := place + len(batch), dtype=np.uint64)
            chosen.append(batch["seq"].to_numpy()[digests.mixed(places) % every == 0])
        return np.concatenate(chosen)


def _by_hash(scan: Scan, hashed: str, parts: int) -> Iterator[Scan]:
    """Equal parts of a scan, in the order of a 64-bit hash."""
    if parts == 1:
        yield scan
        return
    for start, end in pairwise(2**64 * part // parts for part in range(parts + 1)):
        yield scan.where(f"{hashed} >= {start} AND {hashed} <= {end - 1}")


def _by_grain(counts: pa.Table, grain: int) -> pa.Table:
    cells = {f"{name}_cell": counts[name].to_numpy() // grain for name in ("timestamp", "known")}
    figures = [("timestamp", "min"), ("known", "min"), ("rows", "sum")]
    table = pa.table(cells | {name: counts[name] for name in counts.column_names})
    totals = table.group_by(list(cells), use_threads=False).aggregate(figures)
    return pa.table({name: totals[f"{name}_{how}"] for name, how in figures})
