"""The event store's whole interface.

Reads take `upto`, a row number from `newest()`, so that one evaluation sees one state of the data while ingest goes on.
"""

from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from driftline.sources import Source
from driftline.store.events import digests
from driftline.store.events.database import Database, ModelTables
from driftline.store.events.history import differences, label_history, standing
from driftline.store.events.keeping import Keeping
from driftline.store.events.labelling import Labelling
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
        self._table = self._database.table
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
        batches = self._database.batches(query, _BATCH_CELLS // (len(tables.columns) + 16))
        return (only(renamed(tables, batch), "timestamp", spans) for batch in batches)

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
        seqs = self._database.lookups.index(tables.predictions).find(hashes, span).seqs
        columns = ["id", *OUTPUTS, "label", *tables.columns.values()]
        rows = only(self._database.rows(tables.predictions, ["seq", "id_hash", *columns], seqs), "timestamp", [span])
        rows = self._labelling(model).relabelled(rows.filter(pc.is_in(rows["id"], pa.array(ids, pa.string()))))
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
        tables, labelling, sampled = self._tables(model), self._labelling(model), one_in(every)
        ids, outputs = labelling.ids(spans, (tables.predictions, "timestamp", sampled)), output_columns(tables, also)
        history = labelling.history(ids, f"{within('timestamp', spans)} AND {sampled}", upto, outputs)
        if not (parts := [only(standing(part, known_by), "timestamp", spans) for part in history]):
            return no_rows(users_names(tables, ["seq", *outputs, "label", "known"]))
        return renamed(tables, pa.concat_tables(parts).sort_by("seq"))

    def label_changes(
        self, model: str, spans: Sequence[Span], upto: int, also: Sequence[str] = ()
    ) -> Iterator[pa.Table]:
        """Each `label` that became `known` in these spans, with its prediction and the `previous` one it replaced."""
        tables, labelling = self._tables(model), self._labelling(model)
        dated = ((table, "timestamp", "true") for table in (tables.predictions, tables.labels))
        ids = labelling.ids(spans, *dated, (tables.labels, "arrived", "timestamp IS NULL"))
        for part in labelling.history(ids, within("timestamp", spans), upto, output_columns(tables, also)):
            if changes := only(part, "known", spans):
                yield renamed(tables, changes)

    def label_arrivals(self, model: str, after: int, upto: int, grain: int) -> pa.Table:
        """What new rows changed among the labels: `rows`, by the prediction's `timestamp` and the time `known`."""
        tables, labelling, carried = self._tables(model), self._labelling(model), ["seq", "timestamp"]
        places = ((table, "seq", "true") for table in (tables.labels, tables.predictions))
        counts = no_rows(["timestamp", "known", "rows"])
        for rows in labelling.rows(labelling.ids([(after + 1, upto + 1)], *places) if after < upto else (), carried):
            changed = differences(*(label_history(*rows, seq, carried) for seq in (after, upto)))
            changed = changed.append_column("rows", pa.repeat(1, len(changed)))
            counts = _by_grain(pa.concat_tables([counts, changed]), grain)
        return counts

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
        if not self._database.has(tables, "refusals"):
            return no_rows(["arrived", "field", "rows"])
        mine = f"model = {tables.id} AND {within('arrived', [span])}"
        return self._table(f"SELECT arrived, field, rows FROM refusals WHERE {mine}")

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
        if not self._database.has(self._tables(model), "version"):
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
        unit = "coalesce(id_hash, md5_number_lower(seq::VARCHAR)) AS unit"
        rows = f"""SELECT seq, id_hash, {unit}, {", ".join(outputs)}{"" if known_by is None else ", label"}
            FROM {tables.predictions} WHERE version = $1 AND seq <= {upto} AND {within("timestamp", [span])}"""
        first = f"ORDER BY unit, seq LIMIT {most}"
        if known_by is None:
            return renamed(tables, self._table(f"{rows} {first}", [version]))
        labelling = self._labelling(model)
        ids = labelling.labelled_ids(labelling.ids([span], (tables.predictions, "timestamp", "true")))
        followed = pa.table({"seq": self._database.lookups.index(tables.predictions).find(ids, span).seqs})
        query = f"{rows} AND (label IS NOT NULL OR seq IN (SELECT seq FROM followed)) {first}"
        taken = labelling.relabelled(self._table(query, [version], {"followed": followed}), upto, known_by)
        return renamed(tables, taken.filter(taken["label"].is_valid()))

    def _labelling(self, model: str) -> Labelling:
        return Labelling(self._database, self._tables(model))

    def _tables(self, model: str) -> ModelTables:
        return self._database.models[model]

    def _stream(self, source: Source) -> tuple[str, str, list[str]]:
        if source.kind == "kpi":
            return "kpis", "name = ?", [source.name]
        return self._tables(source.name).predictions, "true", []


def _by_grain(counts: pa.Table, grain: int) -> pa.Table:
    cells = {f"{name}_cell": counts[name].to_numpy() // grain for name in ("timestamp", "known")}
    figures = [("timestamp", "min"), ("known", "min"), ("rows", "sum")]
    table = pa.table(cells | {name: counts[name] for name in counts.column_names})
    totals = table.group_by(list(cells), use_threads=False).aggregate(figures)
    return pa.table({name: totals[f"{name}_{how}"] for name, how in figures})
