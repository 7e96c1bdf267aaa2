"""The event store's whole interface.

Reads take `upto`, a row number from `newest()`, so that one evaluation sees one state of the data while ingest goes on.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, SECOND
from driftline.store.events import digests, outputs, references, version_events
from driftline.store.events.database import Database
from driftline.store.events.embedded.database import Embedded
from driftline.store.events.labels import LabelJoin, LabelView, differences, label_history, newest_labels
from driftline.store.events.maintenance import EventMaintenance, drop
from driftline.store.events.queries import OUTPUTS, Aggregates, Scan, Span, aggregate, in_set, only, table_of, within
from driftline.store.events.rare_features import RARE
from driftline.store.events.references import StoredReference
from driftline.store.events.writer import Writer
from driftline.store.events.writes import Receipt, Write

_BATCH_CELLS = 4_000_000
_JOINED_AT_ONCE = 250_000
"""Predictions whose labels are looked up together. Each takes about 60 bytes meanwhile."""
_EXTENT: Aggregates = {"first": ("min", "timestamp"), "last": ("max", "timestamp"), "rows": ("count", "seq")}
_LABEL_COUNTS: Aggregates = {"timestamp": ("min", "timestamp"), "known": ("min", "known"), "rows": ("sum", "rows")}


class EventStore:
    def __init__(self, where: Database | Path | None) -> None:
        """`where` is a database, or the path of the embedded one, or None for one in memory."""
        self.database = where if isinstance(where, Database) else Embedded(where)
        self._writer = Writer(self.database)
        self.maintenance = EventMaintenance(self.database, self._writer)

    def close(self) -> None:
        self._writer.close()
        self.database.close()

    def write(self, write: Write) -> Future[Receipt]:
        """The future is done once the rows are durable."""
        return self._writer.submit(write, write.model)

    def delete(self, source: Source) -> None:
        self._writer.change(source, drop)

    def newest(self) -> dict[Source, int]:
        """Every source, with the number of its newest row. No row of it with a lower number can appear later."""
        return self.database.newest()

    def newest_seq(self, source: Source) -> int | None:
        """What `newest` gives for one source, if it has any rows."""
        return self.database.newest(source).get(source)

    def ping(self) -> None:
        self.database.ping()

    def columns(self, model: str) -> list[str]:
        """The model's probability and feature columns, in the order in which they first came."""
        return [name for name in self.database.tables(model).columns if name != RARE]

    def arrivals(self, source: Source, after: int, upto: int, grain: int) -> pa.Table:
        """New predictions or KPI points, counted by when they `arrived` and by their `first` and `last` timestamp."""
        if after >= upto:
            return table_of(["arrived", *_EXTENT])
        new, cells = self.database.stream(source).between(after, upto), {"arrived": SECOND, "timestamp": grain}
        return self.database.aggregate(new, {"arrived": ("max", "arrived"), **_EXTENT}, cells)

    def first_arrival(self, source: Source, after: int) -> int | None:
        """When the first of the rows after this one came, labels included."""
        db, scans = self.database, [self.database.stream(source)]
        if source.kind == "model" and db.has(tables := db.tables(source.name), "labels"):
            scans.append(tables.labels)
        first: Aggregates = {"first": ("min", "arrived")}
        found = (db.aggregate(scan.between(after, FOREVER), first, {"arrived": FOREVER}) for scan in scans)
        return min((time for table in found for time in table["first"].to_pylist()), default=None)

    def count(self, source: Source, span: Span, upto: int = FOREVER) -> int:
        return self.database.count(self.database.stream(source).during(span).upto(upto))

    def last_stored(self, model: str, upto: int, most: int, labels: bool) -> tuple[pa.Table, int]:
        """The `seq` and `arrived` of the last predictions or `labels` to be stored, in order, and the number of all."""
        db, tables, columns = self.database, self.database.tables(model), ["seq", "arrived"]
        scans = [] if labels else [tables.predictions]
        scans += [tables.labels] if labels and db.has(tables, "labels") else []
        scans += [tables.predictions.having("label")] if labels and db.has(tables, "label") else []
        parts = [db.select(scan.upto(upto), columns, f"ORDER BY seq DESC LIMIT {most}") for scan in scans]
        rows = pa.concat_tables(parts).sort_by("seq") if parts else table_of(columns)
        return rows[max(len(rows) - most, 0) :], sum(db.count(scan.upto(upto)) for scan in scans)

    def activity(self, source: Source, span: Span, upto: int, grain: int) -> pa.Table:
        """The `rows` in each stretch of length `grain` that has any, with its `first` and `last` timestamp."""
        scan = self.database.stream(source).during(span).upto(upto)
        return self.database.aggregate(scan, _EXTENT, {"timestamp": grain})

    def predictions(self, model: str, spans: Sequence[Span], upto: int = FOREVER, every: int = 1) -> Iterator[pa.Table]:
        """Rows with their features, in bounded batches. With `every`, a fixed sample of about one in so many."""
        tables = self.database.tables(model)
        scan = tables.predictions.during(*spans).upto(upto).one_in(every)
        columns = ["seq", "id", *OUTPUTS, *tables.columns.values()]
        batches = self.database.batches(scan, columns, _BATCH_CELLS // (len(tables.columns) + 16))
        return (only(tables.renamed(batch), "timestamp", spans) for batch in batches)

    def embeddings(self, model: str, seqs: Sequence[int], reference: bool = False) -> pa.Table:
        """The `embedding` of each of these predictions, or rows of a reference, that has one, with its `seq`."""
        tables = self.database.tables(model)
        scan = (tables.reference if reference else tables.predictions).where("length(embedding) > 0")
        near = scan.between(min(seqs, default=0) - 1, max(seqs, default=0))
        return self.database.select(near.among("seq", pa.array(seqs, pa.int64())), ["seq", "embedding"])

    def rows_by_id(self, model: str, ids: list[str], span: Span) -> pa.Table:
        """Whole rows, oldest first, each with its newest label."""
        tables, hashes = self.database.tables(model), digests.of_bytes(id_.encode() for id_ in ids)
        columns = ["id", *OUTPUTS, "label", *tables.columns.values()]
        if not (rows := self.database.matching(tables.predictions, ["seq", "id_hash", *columns], hashes, span)):
            return tables.renamed(tables.no_rows(columns))
        rows = only(rows.filter(pc.is_in(rows["id"], pa.array(ids, pa.string()))), "timestamp", [span])
        rows = LabelJoin(self.database, tables).relabelled(rows)
        return tables.renamed(rows.sort_by([("timestamp", "ascending"), ("seq", "ascending")]).select(columns))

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
        join = LabelJoin(self.database, tables := self.database.tables(model))
        sample, columns = tables.predictions.during(*spans).one_in(every), tables.outputs(also)
        history = join.history(join.ids(sample), sample, upto, columns)
        if not (parts := [only(newest_labels(part, known_by), "timestamp", spans) for part in history]):
            parts = [tables.no_rows(["seq", *columns, "label", "known", "rival_age", "rival_open"])]
        return tables.renamed(pa.concat_tables(parts).sort_by("seq") if len(parts) > 1 else parts[0])

    def labelled_batches(self, model: str, span: Span, upto: int, also: Sequence[str] = ()) -> Iterator[pa.Table]:
        """What `labelled` gives for the newest labels, in bounded batches and in no order."""
        join = LabelJoin(self.database, tables := self.database.tables(model))
        for page in self.database.pages(tables.predictions.during(span).upto(upto), _JOINED_AT_ONCE):
            for part in join.history(join.ids(page), page, upto, tables.outputs(also)):
                # An id may be used again, and the history of its other predictions belongs to their own pages.
                if batch := only(only(newest_labels(part, FOREVER), "timestamp", [span]), "seq", [page.seqs]):
                    yield tables.renamed(batch)

    def label_changes(
        self, model: str, spans: Sequence[Span], upto: int, also: Sequence[str] = ()
    ) -> Iterator[pa.Table]:
        """Each `label` that became `known` in these spans, with its prediction and the `previous` one it replaced."""
        join = LabelJoin(self.database, tables := self.database.tables(model))
        made = tables.predictions.during(*spans)
        for part in join.history(join.ids(made, tables.labels.during(*spans)), made, upto, tables.outputs(also)):
            if changes := only(part, "known", spans):
                yield tables.renamed(changes)

    def label_differences(
        self, model: str, old: LabelView, new: LabelView, also: Sequence[str] = ()
    ) -> Iterator[pa.Table]:
        """The label changes that one view has and the other lacks, with a `sign`: 1 for the new view, -1 for the old.

        No field of `new` may be less than that of `old`, and no view's `made_before` later than its `known_by`.
        """
        join = LabelJoin(self.database, tables := self.database.tables(model))
        return (tables.renamed(steps) for steps in join.differences(old, new, tables.outputs(also)) if steps)

    def label_arrivals(self, model: str, after: int, upto: int, grain: int) -> pa.Table:
        """What new rows changed among the labels: `rows`, by the prediction's `timestamp` and the time `known`."""
        join = LabelJoin(self.database, tables := self.database.tables(model))
        ids = join.ids(tables.labels.between(after, upto), tables.predictions.between(after, upto))
        counts = table_of(list(_LABEL_COUNTS))
        for rows in join.rows(ids) if after < upto else ():
            changed, _ = differences(*(label_history(*rows, seq, ["seq", "timestamp"]) for seq in (after, upto)))
            new = {name: changed[name].to_numpy() for name in ("timestamp", "known")}
            new["rows"] = np.ones(len(changed), np.int64)
            both = {name: np.append(counts[name].to_numpy(), new[name]) for name in new} if counts else new
            counts = aggregate(both, _LABEL_COUNTS, {"timestamp": grain, "known": grain})
        return counts

    def outputs(self, model: str, reference: StoredReference | None) -> pa.Table:
        """Each `value` predicted or labelled in the reference, or else the first data: its `rows`, mean `score`.

        Every row also has the `closeness` of wrong predictions to their labels, as a correlation.
        """
        db, tables = self.database, self.database.tables(model)
        if reference is None:
            return outputs.of_first_rows(db, tables)
        return outputs.of_reference(db, references.rows_of(db, tables, reference.upload))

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
        found = self.database.remembered(tables.id, "references", lambda: references.active(self.database, tables))
        return [found[name] for name in sorted(found)]

    def reference(self, model: str, stored: StoredReference, most: int) -> tuple[pa.Table, int]:
        """A reference's rows, thinned evenly to at most so many, and how many it has in all."""
        db, tables = self.database, self.database.tables(model)
        scan = references.rows_of(db, tables, stored.upload)
        scan = scan.where(f"version = {db.text(stored.version or '')}") if stored.by_column else scan
        if (total := db.count(scan)) > most:
            scan = scan.among("seq", self._thinned(scan, -(-total // most)))
        columns = ["seq", "id", *OUTPUTS, "label", *tables.columns.values()]
        return tables.renamed(db.select(scan, columns, "ORDER BY seq")), total

    def kpi_points(self, name: str, span: Span, upto: int) -> pa.Table:
        """Every row's `timestamp` and `value`, in order of time and then of arrival."""
        rows = self.database.select(Scan("kpis", kpi=name).during(span).upto(upto), ["timestamp", "value", "seq"])
        return rows.select([0, 1]).take(np.lexsort((rows["seq"].to_numpy(), rows["timestamp"].to_numpy())))

    def events(self, span: Span, model: str | None = None) -> pa.Table:
        """Deploys and the like, oldest first: all of them, or a model's own and those that name no model."""
        columns, values = ["timestamp", "model", "kind", "text"], [] if model is None else [model]
        mine = within("timestamp", [span]) + " AND (model IS NULL OR model = ?)" * len(values)
        query = f"SELECT {', '.join(columns)} FROM events WHERE {mine} ORDER BY timestamp, seq"
        return table_of(columns, self.database.ask(query, *values))

    def has_several_versions(self, model: str) -> bool:
        """It reads no predictions, and so stays true after a version's rows have expired."""
        db, tables = self.database, self.database.tables(model)
        return db.has(tables, "version") and len(version_events.known(db, db, model, tables)) > 1

    def versions(self, model: str, span: Span, upto: int) -> pa.Table:
        """The latest 1,000 to appear, newest first: each `version`, its `rows`, its `first` and `last` timestamp."""
        tables = self.database.tables(model)
        columns = {"version": "version", "rows": "count(*)", "first": "min(timestamp)", "last": "max(timestamp)"}
        if not self.database.has(tables, "version"):
            return table_of(list(columns))
        tail = "GROUP BY version ORDER BY min(timestamp) DESC, min(seq) DESC LIMIT 1000"
        return self.database.select(tables.predictions.during(span).upto(upto).having("version"), columns, tail)

    def version_sample(
        self, model: str, version: str, span: Span, upto: int, most: int, known_by: int | None = None
    ) -> pa.Table:
        """A version's outputs; with `known_by`, only those that had a `label` by then.

        `unit` is a hash of the id, and the rows with the lowest are taken, so that versions' samples share their ids.
        """
        db, tables = self.database, self.database.tables(model)
        unit = f"coalesce(id_hash, {db.dialect.digest.format('seq')})"
        columns = {"seq": "seq", "id_hash": "id_hash", "unit": unit} | {name: name for name in tables.outputs()}
        scan = tables.predictions.during(span).upto(upto).where(f"version = {db.text(version)}")
        first = f"ORDER BY {unit}, seq LIMIT "
        if known_by is None:
            return tables.renamed(db.select(scan, columns, f"{first}{most}"))
        join, parts = LabelJoin(db, tables), list[pa.Table]()
        cuts = db.count(scan) // _JOINED_AT_ONCE + 1
        for start, end in pairwise(2**64 * cut // cuts for cut in range(cuts + 1)):  # Equal ranges of the hash.
            part = scan.where(f"{unit} >= {start} AND {unit} <= {end - 1}") if cuts > 1 else scan
            _, joined = db.find(tables.predictions, join.labelled_ids(join.ids(part)), span)
            labelled = part.where(f"(label IS NOT NULL OR {in_set('seq', 'with_labels')})", with_labels=joined)
            parts.append(db.select(labelled, columns | {"label": "label"}, f"{first}{most - sum(map(len, parts))}"))
            if sum(map(len, parts)) == most:
                break
        taken = join.relabelled(pa.concat_tables(parts), upto, known_by)
        return tables.renamed(taken.filter(taken["label"].is_valid()))

    def _thinned(self, scan: Scan, every: int) -> digests.Numbers:
        """Goes by a row's place, so that the same file gives the same sample whenever it is uploaded."""
        chosen, place = [np.zeros(0, np.int64)], 1
        for batch in self.database.batches(scan, ["seq"], _BATCH_CELLS // 4):
            places = np.arange(place, place := place + len(batch), dtype=np.uint64)
            chosen.append(batch["seq"].to_numpy()[digests.mixed(places) % every == 0])
        return np.concatenate(chosen)
