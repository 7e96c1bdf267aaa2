"""The event store's whole interface.

Reads take `upto`, a row number from `newest()`, so that one evaluation sees one state of the data while ingest goes on.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from driftline.sources import Source
from driftline.store.events.database import Database, ModelTables
from driftline.store.events.keeping import Keeping
from driftline.store.events.labelling import label_history
from driftline.store.events.queries import OUTPUTS, Span, floor, one_in, only, output_columns, renamed, within
from driftline.store.events.references import DEFAULT
from driftline.store.events.writing import Receipt, Write, Writer
from driftline.times import DAY, FOREVER, SECOND

_BATCH_CELLS = 4_000_000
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
        with self._database.cursor() as db:
            db.register("wanted", pa.table({"seq": pa.array(seqs, pa.int64())}))
            table = tables.reference if reference else tables.predictions
            return db.sql(
                f"SELECT seq, embedding FROM {table} SEMI JOIN wanted USING (seq) WHERE {near}"
            ).to_arrow_table()

    def rows_by_id(self, model: str, ids: list[str], span: Span) -> pa.Table:
        """Whole rows, oldest first, each with its newest label."""
        tables = self._tables(model)
        hashes = "SELECT md5_number_lower(unnest($1))"
        mine = f"{within('timestamp', [span])} AND id_hash IN ({hashes}) AND list_contains($1, id)"
        labels = f"SELECT seq, label FROM ({label_history(tables, hashes, mine, FOREVER, [])}) WHERE replaced IS NULL"
        query = f"""SELECT {", ".join(["id", *OUTPUTS, "l.label", *tables.columns.values()])}
            FROM {tables.predictions} LEFT JOIN ({labels}) l USING (seq) WHERE {mine} ORDER BY timestamp, seq"""
        return renamed(tables, self._table(query, [ids]))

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
        chosen = f"{made} AND {one_in(every)}"
        ids = f"SELECT id_hash FROM {tables.predictions} WHERE {chosen}"
        history = label_history(tables, ids, chosen, upto, output_columns(tables, also))
        table = self._table(f"""SELECT * EXCLUDE (previous, replaced) FROM ({history})
            WHERE {made} AND known < {known_by} AND (replaced IS NULL OR replaced >= {known_by}) ORDER BY seq""")
        return only(renamed(tables, table), "timestamp", spans)

    def label_changes(
        self, model: str, spans: Sequence[Span], upto: int, also: Sequence[str] = ()
    ) -> Iterator[pa.Table]:
        """Each `label` that became `known` in these spans, with its prediction and the `previous` one it replaced."""
        tables, made = self._tables(model), within("timestamp", spans)
        ids = f"""SELECT id_hash FROM {tables.predictions} WHERE {made} UNION ALL SELECT id_hash FROM {tables.labels}
            WHERE {within("coalesce(timestamp, arrived)", spans)}"""
        outputs = output_columns(tables, also)
        query = f"SELECT * FROM ({label_history(tables, ids, made, upto, outputs)}) WHERE {within('known', spans)}"
        return self._batches(tables, query, len(outputs), ("known", spans))

    def label_arrivals(self, model: str, after: int, upto: int, grain: int) -> pa.Table:
        """What new rows changed among the labels: `rows`, by the prediction's `timestamp` and the time `known`."""
        tables, fresh = self._tables(model), f"seq > {after} AND seq <= {upto}"
        ids = " UNION ALL ".join(f"SELECT id_hash FROM {t} WHERE {fresh}" for t in (tables.labels, tables.predictions))
        old, new = (f"SELECT * FROM ({label_history(tables, ids, 'false', seq, [])})" for seq in (after, upto))
        return self._table(f"""
            SELECT min(timestamp) AS timestamp, min(known) AS known, count(*) AS rows FROM (
                SELECT timestamp, known FROM (SELECT *, 1 AS side FROM ({new}) UNION ALL SELECT *, -1 FROM ({old}))
                GROUP BY seq, timestamp, known, label, previous HAVING sum(side) <> 0
            ) GROUP BY {floor("timestamp", grain)}, {floor("known", grain)}""")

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
        mine = f"model = {self._tables(model).id} AND {within('arrived', [span])}"
        return self._table(f"SELECT arrived, field, rows FROM refusals WHERE {mine}")

    def references(self, model: str) -> list[StoredReference]:
        query = "SELECT * EXCLUDE (model) FROM active_references WHERE model = ? ORDER BY version"
        found = self._table(query, [self._tables(model).id]).to_pylist()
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
        query = f"{rows} ORDER BY unit, seq LIMIT {most}"
        if known_by is not None:
            history = label_history(tables, "SELECT id_hash FROM taken", "seq IN (SELECT seq FROM taken)", upto, [])
            query = f"""WITH taken AS MATERIALIZED (
                    {rows} AND (label IS NOT NULL OR id_hash IN (SELECT id_hash FROM {tables.labels}))
                    ORDER BY unit, seq LIMIT {most}
                ) SELECT taken.*, label FROM taken JOIN ({history}) USING (seq)
                WHERE known < {known_by} AND (replaced IS NULL OR replaced >= {known_by})"""
        return renamed(tables, self._table(query, [version]))

    def _tables(self, model: str) -> ModelTables:
        return self._database.models[model]

    def _stream(self, source: Source) -> tuple[str, str, list[str]]:
        if source.kind == "kpi":
            return "kpis", "name = ?", [source.name]
        return self._tables(source.name).predictions, "true", []

    def _table(self, query: str, values: Sequence[Any] = ()) -> pa.Table:
        with self._database.cursor() as db:
            return db.sql(query, params=values or None).to_arrow_table()

    def _batches(
        self, tables: ModelTables, query: str, width: int, wanted: tuple[str, Sequence[Span]]
    ) -> Iterator[pa.Table]:
        with self._database.cursor() as db:
            batches: Any = db.sql(query).to_arrow_reader(_BATCH_CELLS // (width + 16))
            for batch in batches:
                yield only(renamed(tables, pa.Table.from_batches([batch])), *wanted)
