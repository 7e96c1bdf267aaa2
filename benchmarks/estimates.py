"""How far estimates made without labels are from the truth, beside NannyML's CBPE: `estimates.py LOGS`.

LOGS holds `census_employment` and `bank_marketing`, each with `reference.csv.gz` and `production.csv.gz`. Rows are cut
into chunks of equal size, and each chunk is given a day of its own, so that both tools see the same windows.
"""

import json
import sys
import tempfile
from datetime import timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from environments import run_adapter
from harness import print_table, use_one_thread
from sklearn.metrics import accuracy_score, f1_score, roc_auc_score

from driftline.config import Config
from driftline.replay import replay

METRICS = ["accuracy", "f1", "roc_auc"]
START, DAY = pd.Timestamp("2001-01-01"), pd.Timedelta(days=1)
# The data set, the rows in a chunk, and whether a chunk's labels come during the next.
RUNS = [
    ("census_employment", 5000, False),
    ("census_employment", 5000, True),
    *(("bank_marketing", size, True) for size in (500, 1000, 2000)),
]


def chunked(rows: pd.DataFrame, size: int, start: pd.Timestamp) -> pd.DataFrame:
    return rows.assign(timestamp=start + pd.to_timedelta(np.arange(len(rows)) // size, "D"))


def measured(chunk: pd.DataFrame) -> list[float]:
    label, prediction = chunk.label, chunk.prediction
    return [accuracy_score(label, prediction), f1_score(label, prediction), roc_auc_score(label, chunk.score)]


def compare(logs: Path, name: str, size: int, late_labels: bool) -> list[list[object]]:
    reference, rows = (pd.read_csv(logs / name / f"{part}.csv.gz") for part in ("reference", "production"))
    rows = chunked(rows[: len(rows) // size * size], size, START)
    tables = {
        "reference": chunked(reference, size, START - (len(reference) // size + 1) * DAY),
        "predictions": rows.drop(columns="label"),
    } | ({"labels": rows[["id", "label"]].assign(timestamp=rows.timestamp + DAY)} if late_labels else {})
    with tempfile.TemporaryDirectory() as folder:
        files = {kind: [Path(folder, f"{kind}.parquet")] for kind in tables}
        for kind, table in tables.items():
            table.to_parquet(files[kind][0], index=False)
        run_adapter("NannyML", "cbpe.py", folder)
        theirs = json.loads(Path(folder, "cbpe.json").read_text())
        result = replay(Config(), files, "model", timedelta(days=1), pd.Timestamp.now("UTC").to_pydatetime())
    points = {series.name: series.points for _, series in result.series}
    lines = []
    for metric, truth in zip(METRICS, np.array([measured(c) for _, c in rows.groupby("timestamp")]).T, strict=True):
        value, low, high = np.array([(p.value, p.low, p.high) for p in points[f"estimated_{metric}"]]).T
        ours, cbpe = np.abs(value - truth).mean(), np.abs(theirs[metric] - truth).mean()
        held = ((low <= truth) & (truth <= high)).mean()
        figures = [f"{ours:.4f}", f"{cbpe:.4f}", f"{ours / cbpe:.2f}", f"{held:.0%}"]
        lines.append([name, size, "one chunk late" if late_labels else "none", metric, *figures])
    return lines


if __name__ == "__main__":
    use_one_thread()
    head = ["data", "chunk", "labels", "metric", "Driftline's error", "CBPE's", "ratio", "truth in interval"]
    print_table(head, [line for run in RUNS for line in compare(Path(sys.argv[1]), *run)])
