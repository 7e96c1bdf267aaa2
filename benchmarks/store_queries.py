"""What the embedded event store's reads cost, and what libraries would cost in place of its own plumbing.

python benchmarks/store_queries.py [window] [kpi] [labels] [builders] [--rows N]
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from functools import partial
from pathlib import Path

import duckdb
import feeding
import fleet
import numpy as np
import pyarrow as pa
import sqlalchemy as sa
from harness import LOCAL, ingested, print_table, use_one_thread

from driftline.domain.rows import KPI_POINT, LABEL
from driftline.domain.sources import Source
from driftline.domain.times import DAY, HOUR, MINUTE, SECOND, as_datetime, micros
from driftline.ingest import read_body
from driftline.store.events import EventStore, LabelView, Write, digests
from driftline.store.events.queries import Scan

MODELS, KPIS, LABELS, ROWS_AT_ONCE = 200, 2000, 1000, 100_000
START, MODEL = 20_000 * DAY, Source("model", "model")
Results = Iterator[tuple[str, float]]


def milliseconds(jobs: Iterable[Callable[[], object]]) -> float:
    """The median of their CPU times."""
    spent = []
    for job in jobs:
        began = time.process_time()
        job()
        spent.append(time.process_time() - began)
    return 1000 * statistics.median(spent)


def read_points(store: EventStore, source: Source, cursor: int, span: tuple[int, int]) -> None:
    upto = store.newest_seq(source)
    assert store.arrivals(source, cursor, upto, MINUTE)
    assert store.first_arrival(source, cursor)
    assert store.activity(source, span, upto, SECOND)
    assert (
        store.kpi_points(source.name, span, upto) if source.kind == "kpi" else [*store.predictions(source.name, [span])]
    )


def read_labels(store: EventStore, source: Source, cursor: int, span: tuple[int, int]) -> None:
    upto, (start, end) = store.newest_seq(source), span
    assert store.label_arrivals(source.name, cursor, upto, MINUTE)
    assert [*store.label_changes(source.name, [span], upto)]
    assert [*store.label_differences(source.name, LabelView(cursor, start, start), LabelView(upto, end, end))]


def window(store: EventStore, _: int) -> Results:
    """Each window has 100 rows of 50 features, and the labels of an earlier one."""
    history, delays, length, start = 30, (1, 6, 24), 5 * MINUTE, micros(fleet.START)
    rows = fleet.traffic(fleet.START, 100 * (history + len(delays)), fleet.WINDOW / 100)
    made = ingested(rows.drop(columns="label"), "predictions", rows.timestamp.max())
    sources = [Source("model", str(number)) for number in range(MODELS)]

    def send(kind: str, table: pa.Table, now: int) -> None:
        for future in [store.write(Write(kind, source.name, table, now)) for source in sources]:
            future.result()

    def read(source: Source, cursor: int, span: tuple[int, int]) -> None:
        read_points(store, source, cursor, span)
        read_labels(store, source, cursor, span)

    send("predictions", made[: 100 * history], start + history * length)
    for place, delay in enumerate(delays, history):
        cursors, now, ids = store.newest(), start + (place + 1) * length, made["id"][100 * (place - delay) :][:100]
        send("predictions", made[100 * place :][:100], now)
        send("labels", pa.table([ids, np.full(100, now - 1), pa.repeat("1", 100)], schema=LABEL), now)
        spent = milliseconds(partial(read, source, cursors[source], (now - length, now)) for source in sources)
        if place > history:  # The first labels also have their index made.
            yield f"A window of one of {MODELS} models, with labels {delay} windows late", spent


def kpi(store: EventStore, rows: int) -> Results:
    def send(first: int, minutes: int) -> None:
        times = START + MINUTE * np.repeat(np.arange(first, first + minutes), KPIS)
        columns = [names.take(np.arange(len(times)) % KPIS), pa.nulls(len(times), pa.string()), times, times / DAY]
        store.write(Write("kpis", None, pa.table(columns, schema=KPI_POINT), int(times[-1]) + SECOND)).result()

    names, minutes = pa.array([f"kpi-{number}" for number in range(KPIS)]), rows // KPIS // 100 * 100
    for first in range(0, minutes, 100):
        send(first, 100)
    cursors, span = store.newest(), (START + minutes * MINUTE, START + (minutes + 1) * MINUTE)
    send(minutes, 1)
    spent = milliseconds(partial(read_points, store, source, cursor, span) for source, cursor in cursors.items())
    yield f"A new point of one of {KPIS:,} KPIs, among {rows:,} points", spent


def labels(store: EventStore, rows: int) -> Results:
    """Also tries joins in place of the id index: to find the labels' predictions, and to tell that ids are new."""
    random, db, now = np.random.default_rng(0), store.database, START + rows * SECOND

    def label(ids: pa.Array, now: int) -> None:
        cursor = store.newest_seq(MODEL)
        table = pa.table([ids, np.full(LABELS, now - 1), pa.repeat("1", LABELS)], schema=LABEL)
        store.write(Write("labels", MODEL.name, table, now)).result()
        read_labels(store, MODEL, cursor, (now - HOUR, now))

    def draws(first: int, end: int) -> list[pa.Array]:
        return [feeding.ids(first + random.choice(end - first, LABELS, replace=False)) for _ in range(7)]

    for first, size in ((0, rows // 10), (rows // 10, rows)):
        for start in range(first, size, ROWS_AT_ONCE):
            body = feeding.body(
                feeding.rows(start, START + SECOND * np.arange(start, start + ROWS_AT_ONCE)), feeding.ARROW
            )
            table = read_body(body, feeding.ARROW, None, "predictions", LOCAL.dialect, as_datetime(now)).table
            store.write(Write("predictions", MODEL.name, table, now)).result()
        jobs = [partial(label, ids, now := now + HOUR) for ids in draws(0, size)]
        yield f"Storing and finding {LABELS:,} labels among {size:,} rows", milliseconds(jobs)
        scan, columns = db.tables(MODEL.name).predictions, ["seq", "timestamp", "version", "prediction", "score"]
        for what, span in (("stored", (0, size)), ("new", (rows, 2 * rows))):
            hashes = [digests.of_texts(pa.chunked_array([ids])) for ids in draws(*span)]
            by_index = milliseconds(partial(db.matching, scan, columns, each) for each in hashes)
            yield f"  {LABELS:,} {what} ids, by the index", by_index
            by_join = milliseconds(partial(db.select, scan.among("id_hash", each), columns) for each in hashes)
            yield f"  {LABELS:,} {what} ids, by a join", by_join


def builders(store: EventStore, _: int) -> Results:
    """Three ways to read 100 rows from DuckDB."""
    with duckdb.connect(config={"threads": 1}) as db:
        features = ", ".join(f"random() AS c{number}" for number in range(50))
        db.execute(
            f"CREATE TABLE predictions_1 AS SELECT range AS seq, range AS timestamp, {features} FROM range(9000)"
        )

        def strings(names: list[str]) -> None:
            condition = store.database.condition(Scan("predictions", 1).during((100, 200)).upto(5000))
            db.sql(f"SELECT {', '.join(names)} FROM predictions_1 WHERE {condition}").to_arrow_table()

        def relational(names: list[str]) -> None:
            at, seq = map(duckdb.ColumnExpression, ("timestamp", "seq"))
            db.table("predictions_1").filter((at >= 100) & (at < 200) & (seq <= 5000)).select(*names).to_arrow_table()

        def core(names: list[str]) -> None:
            at, seq = map(sa.column, ("timestamp", "seq"))
            query = sa.select(*map(sa.column, names)).select_from(sa.table("predictions_1"))
            query = query.where(at >= 100, at < 200, seq <= 5000).compile(compile_kwargs={"literal_binds": True})
            db.sql(str(query)).to_arrow_table()

        for width in (3, 50):
            names = [f"c{number}" for number in range(width)]
            for name, way in (("strings", strings), ("DuckDB's relational API", relational), ("SQLAlchemy Core", core)):
                yield f"A query of {width} columns, from {name}", milliseconds([partial(way, names)] * 100)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (window, kpi, labels, builders)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--rows", type=int, default=10_000_000)
    arguments, results = parser.parse_args(), []
    use_one_thread()
    for name in arguments.parts:
        with tempfile.TemporaryDirectory() as place, closing(EventStore(Path(place, "events.duckdb"))) as opened:
            results += [[what, f"{spent:.1f}"] for what, spent in parts[name](opened, arguments.rows)]
    print_table(["", "CPU ms"], results)
