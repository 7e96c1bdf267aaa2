"""The event store's whole interface.

Reads take `upto`, a row number from `newest()`, so that one evaluation sees one state of the data while ingest goes on.
"""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from driftline.sources import Source
from driftline.store.events import digests
from driftline.store.events.database import Database, ModelTables, Relations
from driftline.store.events.digests import Digests
from driftline.store.events.keeping import Keeping
from driftline.store.events.labelling import inline_history, label_history, labelled_rows, with_labels
from driftline.store.events.queries import (
    OUTPUTS,
    Span,
    floor,
    no_rows,
    one_in,
    only,
    output_columns,
    renamed,
    users_names,
    within,
)
from driftline.store.events.references import DEFAULT
from driftline.store.events.writes import Receipt, Write
from driftline.store.events.writing import Writer
from driftline.times import DAY, FOREVER, SECOND

_BATCH_CELLS = 4_000_000
_IDS_AT_ONCE = 1 << 18
FIRST_ROWS = 50_000


@dataclass(frozen=True)
class StoredReference:
    version: str | None
    """None for the reference of every version that has none of its own."""
    upload: str
    by_column: bool
    """Whether it is only those rows of the upload that name this version."""
    arrived: int


class EventStore:
    def __init__(self, path: Path | None) -> None:
        self._database = Database(path)
        self._writer = Writer(self._database)
        self.keeping = Keeping(self._database, self._writer)

    def close(self) -> None:
        self._writer.close()
        self._database.close()

    def write(self, write: Write) -> Future[Receipt]:
        """The future is done once the rows are durable."""
        return self._writer.submit(write)

    def delete(self, source: Source) -> None:
        self._writer.submit(lambda: self._database.drop(source)).result()

    def newest(self) -> dict[Source, int]:
        """Every source, with the number of its newest row."""
        return self._database.newest

    def ping(self) -> None:
        self._table("SELECT version FROM format")

    def columns(self, model: str) -> list[str]:
        """The model's probability and feature columns, in the order in which they first came."""
        return list(self._tables(model).columns)

    def arrivals(self, source: Source, after: int, upto: int, grain: int) -> pa.Table:
        """New predictions or KPI points, counted by when they `arrived` and by their `first` and `last` timestamp."""
        if after >= upto:
            return no_rows(["arrived", "first", "last", "rows"])
        table, mine, values = self._stream(source)
        return self._table(
            f"""SELECT max(arrived) AS arrived, min(timestamp) AS first, max(timestamp) AS last, count(*) AS rows
            FROM {table} WHERE {mine} AND seq > {after} AND seq <= {upto}
            GROUP BY arrived // {SECOND}, {floor("timestamp", grain)} ORDER BY arrived, first""",
            values,
        )

    def count(self, source: Source, span: Span, upto: int = FOREVER) -> int:
        table, mine, values = self._stream(source)
        query = f"SELECT count(*) FROM {table} WHERE {mine} AND seq <= {upto} AND {within('timestamp', [span])}"
        rows: int = self._table(query, values)[0][0].as_py()
        return rows

    def activity(self, source: Source, span: Span, upto: int, grain: int) -> pa.Table:
        """The `rows` in each stretch of length `grain` that has any, with its `first` and `last` timestamp."""
        table, mine, values = self._stream(source)
        return self._table(
            f"""SELECT min(timestamp) AS first, max(timestamp) AS last, count(*) AS rows FROM {table}
            WHERE {mine} AND seq <= {upto} AND {within("timestamp", [span])}
            GROUP BY {floor("timestamp", grain)} ORDER BY first""",
            values,
        )

    def predictions(self, model: str, spans: Sequence[Span], upto: int = FOREVER, every: int = 1) -> Iterator[pa.Table]:
        """Rows with their features, in bounded batches. With `every`, a fixed sample of about one in so many."""
        tables = self._tables(model)
        query = f"""SELECT {", ".join(["seq", "id", *OUTPUTS, *tables.columns.values()])} FROM {tables.predictions}
            WHERE seq <= {upto} AND {within("timestamp", spans)} AND {one_in(every)}"""
        return self._batches(tables, query, len(tables.columns), ("timestamp", spans))

    def embeddings(self, model: str, seqs: Sequence[int], reference: bool = False) -> pa.Table:
        """The `embedding` of each of these predictions, or rows of a reference, that has one, with its `seq`."""
        tables = self._tables(model)
        near = f"seq BETWEEN {min(seqs, default=0)} AND {max(seqs, default=0)} AND embedding IS NOT NULL"
        table = tables.reference if reference else tables.predictions
        query = f"SELECT seq, embedding FROM {table} SEMI JOIN wanted USING (seq) WHERE {near}"
        return self._table(query, relations={"wanted": pa.table({"seq": pa.array(seqs, pa.int64())})})

    def rows_by_id(self, model: str, ids: list[str], span: Span) -> pa.Table:
        """Whole rows, oldest first, each with its newest label."""
        tables, hashes = self._tables(model), digests.of_bytes(id_.encode() for id_ in ids)
        wanted = pa.table({"seq": self._database.lookups.index(tables.predictions).find(hashes, span).seqs})
        mine = f"seq IN (SELECT seq FROM wanted) AND {within('timestamp', [span])}"
        history, relations = self._history(tables, [hashes], mine, FOREVER, [])
        labels = f"SELECT seq, label FROM ({history or inline_history(tables, 'false', 0, [])}) WHERE replaced IS NULL"
        query = f"""SELECT {", ".join(["id", *OUTPUTS, "l.label", *tables.columns.values()])}
            FROM (FROM {tables.predictions} WHERE {mine} AND list_contains($1, id))
            LEFT JOIN ({labels}) l USING (seq) ORDER BY timestamp, seq"""
        return renamed(tables, self._table(query, [ids], relations | {"wanted": wanted}))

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
        tables, made = self._tables(model), within("timestamp", spans)
        outputs, sampled = output_columns(tables, also), one_in(every)
        ids = self._ids(tables.predictions, "timestamp", spans, sampled)
        history, relations = self._history(tables, ids, f"{made} AND {sampled}", upto, outputs)
        if not history:
            return no_rows(users_names(tables, ["seq", *outputs, "label", "known"]))
        query = f"""SELECT * EXCLUDE (previous, replaced) FROM ({history})
            WHERE {made} AND known < {known_by} AND (replaced IS NULL OR replaced >= {known_by}) ORDER BY seq"""
        return only(renamed(tables, self._table(query, relations=relations)), "timestamp", spans)

    def label_changes(
        self, model: str, spans: Sequence[Span], upto: int, also: Sequence[str] = ()
    ) -> Iterator[pa.Table]:
        """Each `label` that became `known` in these spans, with its prediction and the `previous` one it replaced."""
        tables = self._tables(model)
        ids = chain(
            self._ids(tables.predictions, "timestamp", spans),
            self._ids(tables.labels, "timestamp", spans),
            self._ids(tables.labels, "arrived", spans, "timestamp IS NULL"),
        )
        outputs = output_columns(tables, also)
        history, relations = self._history(tables, ids, within("timestamp", spans), upto, outputs)
        query = f"FROM ({history}) WHERE {within('known', spans)}"
        return self._batches(tables, query, len(outputs), ("known", spans), relations) if history else iter(())

    def label_arrivals(self, model: str, after: int, upto: int, grain: int) -> pa.Table:
        """What new rows changed among the labels: `rows`, by the prediction's `timestamp` and the time `known`."""
        tables, fresh = self._tables(model), [(after + 1, upto + 1)]
        ids = chain(self._ids(tables.labels, "seq", fresh), self._ids(tables.predictions, "seq", fresh))
        if after >= upto or not (relations := labelled_rows(self._database.lookups, tables, ids)):
            return no_rows(["timestamp", "known", "rows"])
        old, new = (label_history(tables, None, seq, []) for seq in (after, upto))
        query = f"""{with_labels(tables, [])}
            SELECT min(timestamp) AS timestamp, min(known) AS known, count(*) AS rows FROM (
                SELECT timestamp, known FROM (SELECT *, 1 AS side FROM ({new}) UNION ALL SELECT *, -1 FROM ({old}))
                GROUP BY seq, timestamp, known, label, previous HAVING sum(side) <> 0
            ) GROUP BY {floor("timestamp", grain)}, {floor("known", grain)}"""
        return self._table(query, relations=relations)

    def first_arrival(self, source: Source, after: int) -> int | None:
        """When the first of the rows after this one came, labels included."""
        table, mine, values = self._stream(source)
        query = f"SELECT arrived FROM {table} WHERE {mine} AND seq > {after}"
        if source.kind == "model":
            query += f" UNION ALL SELECT arrived FROM {self._tables(source.name).labels} WHERE seq > {after}"
        arrived: int | None = self._table(f"SELECT min(arrived) FROM ({query})", values)[0][0].as_py()
        return arrived

    def outputs(self, model: str, reference: StoredReference | None) -> pa.Table:
        """Each `value` predicted or labelled in the reference, or else the first data: its `rows`, mean `score`.

        Every line also has the `closeness` of wrong predictions to their labels, as a correlation.
        """
        tables = self._tables(model)
        columns = "id, timestamp, prediction, score, label"
        rows, late = f"SELECT {columns} FROM {tables.reference} WHERE upload = ?", ""
        if reference is None:
            rows = f"""SELECT * FROM (SELECT {columns} FROM {tables.predictions} LIMIT {FIRST_ROWS})
                QUALIFY timestamp < quantile_disc(timestamp, 0.01) OVER () + {14 * DAY}
                    OR row_number() OVER (ORDER BY timestamp) <= 500"""
            late = f"""UNION ALL SELECT prediction, score, l.label FROM {tables.labels} l
                JOIN (SELECT DISTINCT ON (id) * FROM sample ORDER BY timestamp) USING (id)"""
        numbers = ", ".join(f"try_cast({name} AS INTEGER)" for name in ("prediction", "label"))
        return self._table(
            f"""WITH sample AS ({rows}), pairs AS (SELECT prediction, score, label FROM sample {late})
            SELECT value, count(*) AS rows, avg(score) AS score,
                (SELECT corr({numbers}) FROM pairs WHERE prediction <> label) AS closeness
            FROM (
                SELECT prediction AS value, score FROM sample
                -- A bare score says by its label which class it is for.
                UNION ALL SELECT label, CASE WHEN prediction IS NULL THEN score END FROM pairs
            ) GROUP BY value ORDER BY rows DESC, value LIMIT 5000""",
            [reference.upload] if reference else [],
        )

    def refusals(self, model: str, span: Span) -> pa.Table:
        """Predictions that were refused: `rows`, by `field` and by when they `arrived`.

        The entry without a field counts the whole of their request.
        """
        tables = self._tables(model)
        mine = f"refusals WHERE model = {tables.id}"
        if not self._any(tables, "refusals", mine):
            return no_rows(["arrived", "field", "rows"])
        return self._table(f"SELECT arrived, field, rows FROM {mine} AND {within('arrived', [span])}")

    def references(self, model: str) -> list[StoredReference]:
        tables = self._tables(model)
        query = f"SELECT * EXCLUDE (model) FROM active_references WHERE model = {tables.id} ORDER BY version"
        found = self._database.lookups.fact(tables.id, "references", lambda: self._table(query).to_pylist())
        return [
            StoredReference(**row | {"version": None if row["version"] == DEFAULT else row["version"]}) for row in found
        ]

    def reference(self, model: str, stored: StoredReference, most: int) -> tuple[pa.Table, int]:
        """A reference's rows, thinned evenly to at most so many, and how many it has in all."""
        tables = self._tables(model)
        mine = f"FROM {tables.reference} WHERE upload = ? AND (NOT ? OR version = ?)"
        values = [stored.upload, stored.by_column, stored.version]
        total: int = self._table(f"SELECT count(*) {mine}", values)[0][0].as_py()
        columns = ", ".join(["seq", "id", *OUTPUTS, "label", *tables.columns.values()])
        sample = f"hash(row_number() OVER (ORDER BY seq)) % {-(-total // most)} = 0"
        thinned = f"AND seq IN (SELECT seq {mine} QUALIFY {sample})" if total > most else ""
        table = self._table(f"SELECT {columns} {mine} {thinned} ORDER BY seq", values * (1 + (total > most)))
        return renamed(tables, table), total

    def kpi_points(self, name: str, span: Span, upto: int) -> pa.Table:
        """Every row's `timestamp` and `value`, in order of time and then of arrival."""
        mine = f"name = ? AND seq <= {upto} AND {within('timestamp', [span])}"
        return self._table(f"SELECT timestamp, value FROM kpis WHERE {mine} ORDER BY timestamp, seq", [name])

    def events(self, span: Span, model: str | None = None) -> pa.Table:
        """Deploys and the like, oldest first: all of them, or a model's own and those that name no model."""
        mine = f"($1 IS NULL OR model IS NULL OR model = $1) AND {within('timestamp', [span])}"
        return self._table(f"SELECT timestamp, model, kind, text FROM events WHERE {mine} ORDER BY 1, seq", [model])

    def versions(self, model: str, span: Span, upto: int) -> pa.Table:
        """The latest 1,000 to appear, newest first: each `version`, its `rows`, its `first` and `last` timestamp."""
        if not self._has(self._tables(model), "version"):
            return no_rows(["version", "rows", "first", "last"])
        return self._table(f"""SELECT version, count(*) AS rows, min(timestamp) AS first, max(timestamp) AS last
            FROM {self._tables(model).predictions}
            WHERE version IS NOT NULL AND seq <= {upto} AND {within("timestamp", [span])}
            GROUP BY version ORDER BY first DESC, min(seq) DESC LIMIT 1000""")

    def version_sample(
        self, model: str, version: str, span: Span, upto: int, most: int, known_by: int | None = None
    ) -> pa.Table:
        """A version's outputs; with `known_by`, only those that had a `label` by then.

        `unit` is a hash of the id, and the rows with the lowest are taken, so that versions' samples share their ids.
        """
        tables, outputs = self._tables(model), output_columns(self._tables(model))
        rows = f"""SELECT seq, id_hash, coalesce(id_hash, md5_number_lower(seq::VARCHAR)) AS unit, {", ".join(outputs)}
            FROM {tables.predictions} WHERE version = $1 AND seq <= {upto} AND {within("timestamp", [span])}"""
        first = f"ORDER BY unit, seq LIMIT {most}"
        if known_by is None:
            return renamed(tables, self._table(f"{rows} {first}", [version]))
        ids = self._ids(tables.predictions, "timestamp", [span])
        relations = labelled_rows(self._database.lookups, tables, ids)
        followed = "OR seq IN (SELECT seq FROM prediction_seqs)" if relations else ""
        taken = self._table(f"{rows} AND (label IS NOT NULL {followed}) {first}", [version], relations)
        hashes = taken["id_hash"].drop_null().to_numpy()
        history, relations = self._history(tables, [hashes], "seq IN (SELECT seq FROM taken)", upto, [])
        if not history:
            return renamed(tables, taken[:0].append_column("label", pa.nulls(0, pa.string())))
        query = f"""SELECT taken.*, label FROM taken JOIN ({history}) USING (seq)
            WHERE known < {known_by} AND (replaced IS NULL OR replaced >= {known_by})"""
        return renamed(tables, self._table(query, relations=relations | {"taken": taken}))

    def _history(
        self, tables: ModelTables, ids: Iterable[Digests], inline: str, upto: int, columns: Sequence[str]
    ) -> tuple[str | None, Relations]:
        """The query for `label_history` and the relations that it reads; no query if it could give no row."""
        own = inline if self._has(tables, "label") else None
        if relations := labelled_rows(self._database.lookups, tables, ids):
            return f"{with_labels(tables, columns)} FROM ({label_history(tables, own, upto, columns)})", relations
        return own and inline_history(tables, own, upto, columns), {}

    def _ids(self, table: str, column: str, spans: Sequence[Span], also: str = "true") -> Iterator[Digests]:
        """The id hashes of the rows in these spans. Nothing is read until they are asked for."""
        query = f"SELECT id_hash, {column} FROM {table} WHERE {within(column, spans)} AND {also} AND id_hash NOT NULL"
        for batch in self._database.batches(query, _IDS_AT_ONCE):
            yield only(batch, column, spans)["id_hash"].to_numpy()

    def _has(self, tables: ModelTables, column: str) -> bool:
        return self._any(tables, column, f"{tables.predictions} WHERE {column} IS NOT NULL")

    def _any(self, tables: ModelTables, fact: str, rows: str) -> bool:
        return self._database.lookups.fact(tables.id, fact, lambda: bool(self._table(f"SELECT 1 FROM {rows} LIMIT 1")))

    def _tables(self, model: str) -> ModelTables:
        return self._database.models[model]

    def _stream(self, source: Source) -> tuple[str, str, list[str]]:
        if source.kind == "kpi":
            return "kpis", "name = ?", [source.name]
        return self._tables(source.name).predictions, "true", []

    def _table(self, query: str, values: Sequence[Any] = (), relations: Relations | None = None) -> pa.Table:
        with self._database.cursor(relations) as db:
            return db.sql(query, params=values or None).to_arrow_table()

    def _batches(
        self,
        tables: ModelTables,
        query: str,
        width: int,
        wanted: tuple[str, Sequence[Span]],
        relations: Relations | None = None,
    ) -> Iterator[pa.Table]:
        for batch in self._database.batches(query, _BATCH_CELLS // (width + 16), relations):
            yield only(renamed(tables, batch), *wanted)
