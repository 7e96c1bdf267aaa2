"""What the benchmarks share: a replay of generated traffic, and a table to print."""

import os
import tempfile
import time
from collections.abc import Sequence
from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd
import pyarrow as pa
from threadpoolctl import threadpool_limits
from traffic import COUNTRY, DAY, ZONE, Traffic

from driftline.config import Config
from driftline.core import Driftline
from driftline.domain.alerts import Alert
from driftline.domain.rows import Kind
from driftline.domain.sources import Source
from driftline.domain.times import micros
from driftline.ingest import read_body
from driftline.replay import replay
from driftline.store.events import ReferencePart, Write

MODEL = Source("model", "model")
LOCAL = Config.model_validate({"timezone": ZONE, "holidays": COUNTRY})
"""Says where the business is, and nothing else."""


def alerts_of(traffic: Traffic, config: Config = LOCAL, window: timedelta | None = None) -> tuple[list[Alert], float]:
    """The alerts of a replay, and its CPU seconds from files to alerts."""
    with tempfile.TemporaryDirectory() as folder:
        files = {}
        for kind, rows in vars(traffic).items():
            if rows is not None and len(rows):
                files[kind] = [Path(folder, f"{kind}.parquet")]
                rows.to_parquet(files[kind][0], index=False)
        now = (traffic.predictions.timestamp.max() + DAY).to_pydatetime()
        began = time.process_time()
        result = replay(config, files, MODEL.name, window, now)
        spent = time.process_time() - began
    errors = [status.error for status in result.statuses.values() if status.error]
    if errors or result.rejected:  # A check that crashed is quiet too.
        raise RuntimeError(f"the replay was not clean: {errors or result.errors[:3]}")
    return result.alerts, spent


def names_column(alert: Alert, column: str) -> bool:
    """Whether an alert points at this feature, at the model's `score` or at its `label`."""
    if column == "score":
        return alert.check in ("class_imbalance", "prediction_bias") or (alert.subject or "").startswith("mean_")
    return alert.check in ("performance", "prediction_bias") if column == "label" else alert.subject == column


def ingested(rows: pd.DataFrame, kind: Kind, now: datetime) -> pa.Table:
    """The typed table that the service makes of these rows."""
    return read_body(
        rows.to_parquet(index=False), "application/vnd.apache.parquet", None, kind, LOCAL.dialect, now
    ).table


def send(core: Driftline, kind: Kind, rows: pd.DataFrame, now: datetime) -> None:
    """Stores rows as the API would. A reference goes in one part."""
    owner, part = None if kind == "kpis" else MODEL.name, ReferencePart("one", 1) if kind == "reference" else None
    step = len(rows) if part else 100_000
    for first in range(0, len(rows), step):
        table = ingested(rows[first : first + step], kind, now)
        core.events.write(Write(kind, owner, table, micros(now), part=part)).result()


def moment(microseconds: int) -> pd.Timestamp:
    return pd.Timestamp(microseconds, unit="us", tz="UTC")


def use_one_thread() -> None:
    """Idle BLAS threads spin, and would count as CPU time. The setting holds for child processes too."""
    os.environ.update(dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"))
    threadpool_limits(1)


def print_table(head: Sequence[str], lines: Sequence[Sequence[object]]) -> None:
    """As Markdown."""
    cells = [[str(cell) for cell in line] for line in (head, *lines)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    print()
    for line in (cells[0], ["-" * width for width in widths], *cells[1:]):
        print("|", " | ".join(map(str.ljust, line, widths)), "|", flush=True)
