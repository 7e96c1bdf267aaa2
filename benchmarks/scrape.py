"""The CPU time of one scrape: with 100,000 rows stored and with 10 million, and with 20 models and with 200."""

import contextlib
import statistics
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
from fastapi.testclient import TestClient
from harness import MODEL, ingested, print_table, send, use_one_thread

from driftline.api.app import create_app
from driftline.api.service import Service
from driftline.config import Config
from driftline.core import Driftline
from driftline.domain.sources import Source
from driftline.domain.times import micros
from driftline.store.events import Write

NOW = datetime(2025, 3, 19, 12, 30, tzinfo=UTC)
BATCH, FEATURES = 100_000, 50
SCRAPE_TIMEOUT_SECONDS = 10


def traffic(rows: int, features: int, days_ago: int) -> pd.DataFrame:
    """Two days of labelled predictions."""
    random = np.random.default_rng(days_ago)
    end, score = NOW - timedelta(days=days_ago), random.random(rows)
    inputs = {f"feature_{number}": random.normal(size=rows) for number in range(features)}
    outputs = {"score": score, "label": (random.random(rows) < score).astype(int)}
    return pd.DataFrame({"timestamp": pd.date_range(end - timedelta(days=2), end, rows)} | outputs | inputs)


@contextlib.contextmanager
def watching(rows: int, features: int) -> Iterator[tuple[Driftline, TestClient]]:
    """A service with one model, evaluated."""
    with (
        tempfile.TemporaryDirectory() as folder,
        contextlib.closing(Driftline(Config(), Path(folder), lambda: NOW, durable=False)) as core,
    ):
        send(core, "reference", traffic(5000, features, days_ago=2), NOW)
        send(core, "predictions", traffic(rows, features, days_ago=0), NOW)
        assert not core.monitor.evaluate(NOW)
        yield core, TestClient(create_app(Service(core)), "http://127.0.0.1")


def scrape(client: TestClient) -> tuple[int, float]:
    began = time.process_time()
    text = client.get("/metrics").raise_for_status().text
    return text.count("\ndriftline_"), time.process_time() - began


def compared(*clients: TestClient, turns: int) -> list[tuple[int, float]]:
    """The series and median CPU seconds of each, scraped in turn so that all meet the same machine."""
    scrapes = zip(*([scrape(client) for client in clients] for _ in range(turns)), strict=True)
    return [(each[0][0], statistics.median(seconds for _, seconds in each)) for each in scrapes]


def by_rows() -> list[tuple[int, float]]:
    with watching(BATCH, 1) as (_, few), watching(BATCH, 1) as (core, many):
        table = ingested(traffic(BATCH, 1, days_ago=0), "predictions", NOW)
        at, times = table.schema.get_field_index("timestamp"), table["timestamp"].to_numpy()
        for copy in range(1, 100):
            shifted = table.set_column(at, "timestamp", pa.array(times - copy))
            core.events.write(Write("predictions", MODEL.name, shifted, micros(NOW))).result()
        assert core.events.count(MODEL, (0, micros(NOW) + 1)) == 100 * BATCH
        return compared(few, many, turns=101)


def by_models() -> list[tuple[int, float]]:
    """One model is evaluated, and the others are given its stored status, which is all that a scrape reads."""
    with watching(5000, FEATURES) as (small, few), watching(5000, FEATURES) as (large, many):
        for core, models in ((small, 20), (large, 200)):
            status = core.status(MODEL).stored()
            for number in range(1, models):
                core.configure(name := f"model-{number}", {"owner": "risk"})
                with core.state.write() as state:
                    state.sources.set(Source("model", name), status=status)
        return compared(few, many, turns=9)


def main() -> None:
    use_one_thread()
    names = (
        "100,000 rows",
        "10 million rows",
        f"20 models of {FEATURES} features",
        f"200 models of {FEATURES} features",
    )
    results = [*by_rows(), *by_models()]
    print_table(
        ("Stored", "Series", "CPU ms"),
        [(name, f"{series:,}", f"{1000 * spent:.1f}") for name, (series, spent) in zip(names, results, strict=True)],
    )
    few_rows, many_rows, few_models, many_models = (spent for _, spent in results)
    print(f"\n100 times the rows cost {many_rows / few_rows:.2f} times as much.")
    print(f"10 times the models cost {many_models / few_models:.1f} times as much,", end=" ")
    print(f"and {many_models / SCRAPE_TIMEOUT_SECONDS:.1%} of Prometheus's default timeout.")


if __name__ == "__main__":
    main()
