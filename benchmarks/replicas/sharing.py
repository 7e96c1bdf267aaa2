"""The CPU time that a round of evaluation costs each replica, with one replica and then with two.

The models are narrow: a score, three features, a reference of 500 rows, and 50 rows in each hourly window. This process
stores the rows, so that the replicas only evaluate, which their own schedulers do. Their idle time is counted too.
"""

import argparse
import contextlib
import sys
import time
from datetime import datetime, timedelta

import numpy as np
import pandas as pd

from benchmarks.replicas.cluster import Cluster, cluster
from driftline.config import Config
from driftline.core import Driftline
from driftline.domain.rows import Kind
from driftline.domain.times import micros, wall_clock
from driftline.ingest import read_body
from driftline.store.events import ReferencePart, Write

TARGET = 0.65
HOUR, ROWS, REFERENCE_HOURS = timedelta(hours=1), 50, 10


def send(core: Driftline, models: list[str], kind: Kind, start: datetime, hours: int) -> None:
    random, size = np.random.default_rng(start.hour), hours * ROWS
    times = pd.date_range(start, periods=size, freq=HOUR / ROWS)
    rows = pd.DataFrame({"id": times.astype(str), "timestamp": times, "score": random.beta(2, 3, size)})
    rows = rows.assign(x=random.normal(size=size), y=random.normal(size=size), kind=random.choice(list("abc"), size))
    table = read_body(
        rows.to_csv(index=False).encode(), "text/csv", None, kind, core.config.dialect, wall_clock()
    ).table
    part = ReferencePart("one") if kind == "reference" else None
    for commit in [core.events.write(Write(kind, name, table, micros(wall_clock()), part=part)) for name in models]:
        commit.result()


def round_(running: Cluster, core: Driftline, models: list[str], start: datetime) -> np.ndarray:
    """CPU seconds, from a window's first row until every model's is evaluated."""
    before = running.seconds()
    send(core, models, "predictions", start, 1)
    while (statuses := core.statuses().values()) and any(s.judged_until != micros(start + HOUR) for s in statuses):
        assert not any(status.error for status in statuses)
        time.sleep(1)
    return np.subtract(running.seconds(), before)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=2)
    options, busiest = parser.parse_args(), []
    models = [f"model-{number}" for number in range(options.models)]
    start = wall_clock().replace(minute=0, second=0, microsecond=0) - 40 * HOUR
    hours = (start + number * HOUR for number in range(38))
    with (
        cluster({}, replicas=0) as running,
        contextlib.closing(Driftline(Config.model_validate(running.config), running.folder)) as core,
    ):
        send(core, models, "reference", start - REFERENCE_HOURS * HOUR, REFERENCE_HOURS)
        for _ in range(2):  # Two come second, when the models have more history.
            running.add(1)
            turns = [round_(running, core, models, next(hours)) for _ in range(options.rounds + 1)]
            shards, postgresql, *each = np.mean(turns[1:], axis=0).round(2).tolist()  # The first only warms up.
            print(f"CPU seconds a round: replicas {each}, ClickHouse {shards}, PostgreSQL {postgresql}", flush=True)
            busiest.append(max(each))
        assert {status.checks["feature_drift"].status for status in core.statuses().values()} == {"ok"}
    print(f"the busier of two replicas takes {busiest[1] / busiest[0]:.2f} of what one does; the target is {TARGET}")
    sys.exit(busiest[1] / busiest[0] > TARGET)


if __name__ == "__main__":
    main()
