"""Compare the CPU time of the event store on a two-shard ClickHouse cluster with that of the embedded one.

python benchmarks/stores.py [--rows N]
"""

import argparse
import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import numpy as np
import pyarrow as pa
from feeding import ARROW, body, ids, rows
from harness import LOCAL, print_table, use_one_thread

from driftline.domain.rows import LABEL
from driftline.domain.times import DAY, SECOND, as_datetime
from driftline.ingest import read_body
from driftline.store.clickhouse import move_in, open_events
from driftline.store.events import EventStore, Write
from driftline.store.state import StateStore

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import servers

START, STEP = 20_000 * DAY, SECOND // 10
NOW = START + 30 * DAY


def cpu_of(pid: int) -> float:
    """With that of its children, living or not."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
        children = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
    except FileNotFoundError:
        return 0
    return sum(map(int, fields[11:15])) / os.sysconf("SC_CLK_TCK") + sum(map(cpu_of, map(int, children)))


def predictions(first: int, count: int) -> Write:
    table = rows(first, START + STEP * np.arange(first, first + count))
    typed = read_body(body(table, ARROW), ARROW, None, "predictions", LOCAL.dialect, as_datetime(NOW)).table
    return Write("predictions", "model", typed, NOW, key=str(first))


def jobs(total: int) -> Iterator[tuple[str, int, Callable[[EventStore], object]]]:
    def writing(writes: list[Write]) -> Callable[[EventStore], object]:
        return lambda store: [store.write(write).result() for write in writes]

    large = [predictions(first, 10_000) for first in range(0, total, 10_000)]
    yield "A row, in commits of 10,000", total, writing(large)
    yield "A row, in commits of 1,000", 50_000, writing([predictions(total + 1000 * n, 1000) for n in range(50)])
    yield "A commit of one row", 100, writing([predictions(total + 50_000 + n, 1) for n in range(100)])
    chosen = np.random.default_rng(0).choice(total, (10, 1000), replace=False)
    labels = [pa.table([ids(part), pa.nulls(1000, pa.int64()), pa.repeat("1", 1000)], schema=LABEL) for part in chosen]
    yield "A label, in commits of 1,000", 10_000, writing([Write("labels", "model", table, NOW) for table in labels])
    spans = [(START, START + STEP * total)]
    yield "Reading a row", total, lambda store: sum(map(len, store.predictions("model", spans)))
    yield "Reading a labelled row", 10_000, lambda store: store.labelled("model", spans)
    windows = [[(START + n * 100 * STEP, START + (n + 1) * 100 * STEP)] for n in range(50)]
    yield "Reading a window of 100 rows", 50, lambda store: [list(store.predictions("model", w)) for w in windows]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=500_000)
    total = parser.parse_args().rows // 10_000 * 10_000
    use_one_thread()
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgresql, clickhouse = stack.enter_context(servers.postgresql()), stack.enter_context(servers.clickhouse())

        def opened(store):
            return stack.enter_context(closing(store))

        def spent(work: Callable, *arguments: object) -> np.ndarray:
            def now() -> np.ndarray:
                shards = sum(cpu_of(shard.process.pid) for shard in clickhouse.shards)
                return np.array([time.process_time(), shards, cpu_of(postgresql.process.pid)])

            before = now()
            work(*arguments)
            return (now() - before) * 1e6

        embedded = opened(EventStore(folder / "events.duckdb"))
        shared, lines = opened(open_events(clickhouse.url(), opened(StateStore(postgresql.url())))), []
        for name, count, work in jobs(total):
            alone, parts = spent(work, embedded)[0] / count, spent(work, shared) / count
            lines.append([name, *(f"{figure:,.1f}" for figure in (alone, *parts, parts.sum() / alone))])
        stores = embedded, opened(StateStore(folder / "state.sqlite")), clickhouse.url()
        parts = spent(move_in, *stores, opened(StateStore(postgresql.url())), lambda *_: None) / (total + 60_100)
        lines.append(["Migrating a row", "", *(f"{figure:,.1f}" for figure in parts), ""])
        print_table(["CPU µs for", "Embedded", "Driftline", "ClickHouse", "PostgreSQL", "Ratio"], lines)
        mine = f"active AND database = '{shared.database.cluster.address.database}'"
        size = sum(clickhouse.ask(n, f"SELECT sum(bytes_on_disk) FROM system.parts WHERE {mine}")[0][0] for n in (0, 1))
        print(f"\n{size / (total + 50_100):.0f} bytes a row on ClickHouse's disks")


if __name__ == "__main__":
    main()
