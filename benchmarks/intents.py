"""A new intent that has no name, and the review queue, on Banking77: `intents.py FOLDER [DRAWS]`.

FOLDER holds `reference.csv.gz` and `production.csv.gz`, which has two intents that the model does not know.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from fastapi.testclient import TestClient
from harness import print_table, use_one_thread

from driftline.api.app import create_app
from driftline.api.service import Service
from driftline.config import Config
from driftline.core import Driftline
from driftline.replay import replay

ROWS, NEW, PER_HOUR = 700, 35, 50
START, NOW = pd.Timestamp("2024-03-01", tz="UTC"), pd.Timestamp("2024-04-01", tz="UTC").to_pydatetime()


def examples_of_first_alert(reference: Path, rows: pd.DataFrame) -> list[str] | None:
    """Through the whole engine, with no labels."""
    path = reference.with_name("rows.parquet")
    times = START + pd.to_timedelta(np.arange(len(rows)) / PER_HOUR, "h").round("s")
    rows.drop(columns="label").assign(timestamp=times).to_parquet(path, index=False)
    result = replay(Config(), {"reference": [reference], "predictions": [path]}, "model", None, NOW)
    assert not any(status.error for status in result.statuses.values())
    return next((alert.examples for alert in result.alerts if alert.check == "novel_class"), None)


def discovery(reference: pd.DataFrame, rows: pd.DataFrame, draws: int) -> list[object]:
    known, random = rows.label.isin(reference.label), np.random.default_rng(77)
    intents, purities, false = sorted(set(rows.label[~known])), [], 0
    with tempfile.TemporaryDirectory() as folder:
        reference.to_parquet(path := Path(folder, "reference.parquet"), index=False)
        for draw in range(draws):
            new = rows[rows.label == intents[draw % len(intents)]].sample(NEW, random_state=random)
            healthy = rows[known].sample(ROWS, random_state=random)
            mixed = pd.concat([healthy[NEW:], new]).sample(frac=1, random_state=random)
            if (examples := examples_of_first_alert(path, mixed)) is not None:
                purities.append(np.isin(examples, new.id).mean())
            false += draw % 2 == 0 and examples_of_first_alert(path, healthy) is not None
    right = f"{np.mean(purities):.0%} (least {min(purities):.0%})" if purities else "none"
    return [f"{len(purities)} of {draws}", right, f"{false} of {(draws + 1) // 2}"]


def review(reference: pd.DataFrame, rows: pd.DataFrame) -> list[list[object]]:
    wrong, parquet = set(rows.id[rows.prediction != rows.label]), {"content-type": "application/vnd.apache.parquet"}
    by_chance, lines = 100 * len(wrong) / len(rows), []
    with tempfile.TemporaryDirectory() as folder:
        core = Driftline(Config(), Path(folder), lambda: NOW, durable=False)
        api = TestClient(create_app(Service(core)), "http://127.0.0.1/v1/models/intents/")
        api.put("reference", content=reference.to_parquet(), headers=parquet).raise_for_status()
        api.post("predictions", content=rows.drop(columns="label").to_parquet(), headers=parquet).raise_for_status()
        for strategy in (
            "blend",
            "least_confidence",
            "margin",
            "ratio",
            "entropy",
            "outlier",
            "representative",
            "cluster",
        ):
            items = api.get("review", params={"strategy": strategy}).json()["items"]
            errors = len(wrong & {item["id"] for item in items})
            lines.append([strategy, errors, f"{by_chance:.1f}", f"{errors / by_chance:.1f}"])
        core.close()
    return lines


if __name__ == "__main__":
    use_one_thread()
    tables = [pd.read_csv(Path(sys.argv[1], f"{part}.csv.gz")) for part in ("reference", "production")]
    tables = [table.assign(embedding=table.embedding.map(json.loads)) for table in tables]
    count = int(sys.argv[2]) if len(sys.argv) > 2 else 50
    print_table(["queue", "errors in the first 100", "in 100 random rows", "ratio"], review(*tables))
    print_table(
        ["from", f"caught within {ROWS} rows", "examples right", "alerts without a new intent"],
        [
            ["embeddings", *discovery(*tables, count)],
            ["probabilities alone", *discovery(*(table.drop(columns="embedding") for table in tables), count)],
        ],
    )
