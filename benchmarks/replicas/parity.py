"""Compares the alerts of three replicas with embedded mode's, on a folder's reference.csv.gz and production.csv.gz.

The rows go in parts to each replica in turn, and after each part another replica is asked to evaluate.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.replicas.cluster import cluster, items
from serving import CSV, Served

CONFIG = {"models": {"model": {"window": "1d"}}, "external_url": "https://driftline.example"}


def alerts_of(replicas: list[Served], reference: pd.DataFrame, rows: pd.DataFrame, parts: int) -> list[dict]:
    def call(turn: int, method: str, route: str, table: pd.DataFrame | None = None) -> dict:
        body = {} if table is None else {"content": table.to_csv(index=False), "headers": CSV}
        client = replicas[turn % len(replicas)].client
        return client.request(method, route, timeout=3600, **body).raise_for_status().json()

    assert call(0, "PUT", "/v1/models/model/reference", reference)["accepted"] == len(reference)
    for turn, places in enumerate(np.array_split(np.arange(len(rows)), parts), 1):
        assert call(turn, "POST", "/v1/models/model/predictions", rows.iloc[places])["accepted"] == len(places)
        assert call(turn + 1, "POST", "/v1/evaluate") == {"failed": []}
    return items(replicas[0], "/v1/alerts")[::-1]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", type=int, default=7)
    options = parser.parse_args()
    tables = [pd.read_csv(options.folder / f"{name}.csv.gz", dtype=str) for name in ("reference", "production")]
    with cluster(CONFIG, replicas=3) as running:
        scaled = alerts_of(running.replicas, *tables, options.parts)
    with tempfile.TemporaryDirectory() as folder, Served(Path(folder), CONFIG) as alone:
        embedded = alerts_of([alone], *tables, options.parts)
    for alert in embedded:
        print(*(alert[field] for field in ("fired_at", "resolved_at", "check", "subject")))
    ours, theirs = ({alert["id"]: alert for alert in found} for found in (embedded, scaled))
    for id_ in sorted(ours.keys() | theirs.keys()):
        one, other = ours.get(id_, {}), theirs.get(id_, {})
        for field in (field for field in one | other if one.get(field) != other.get(field)):
            print(f"{id_} {field}: embedded {one.get(field)!r}, replicas {other.get(field)!r}")
    same = sum(alert == theirs.get(id_) for id_, alert in ours.items())
    print(f"{len(embedded)} alerts embedded, {len(scaled)} on replicas, {same} the same in every field")
    sys.exit(not embedded or embedded != scaled)


if __name__ == "__main__":
    main()
