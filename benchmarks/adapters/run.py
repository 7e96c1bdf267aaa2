"""Runs one peer, in its own environment, over the files that `peers.py` wrote: `run.py MODULE FOLDER`.

An adapter is a module with a class `Peer(reference, categories, window)`. Its `prepare(rows)` makes the tool's own
input, and is not timed. Its `check(prepared)` yields, for each window in order, the columns that the tool flagged and
the tool's verdict on the window as a whole.
"""

import importlib
import json
import statistics
import sys
import time
import warnings
from pathlib import Path

import pandas as pd


def main(module: str, folder: Path) -> None:
    warnings.simplefilter("ignore")
    job, make = json.loads((folder / "job.json").read_text()), importlib.import_module(module).Peer
    reference = pd.read_parquet(folder / "reference.parquet")
    began = time.process_time()
    peer = make(reference, job["categories"], job["window"])
    result = {"fit": time.process_time() - began, "faults": []}

    def timed(name: str) -> tuple[list, float]:
        prepared = peer.prepare(pd.read_parquet(folder / f"{name}.parquet"))
        began = time.process_time()
        return list(peer.check(prepared)), time.process_time() - began

    result["healthy"], result["checks"] = timed("healthy")
    for place, column in enumerate(job["faults"]):
        windows = []
        for flagged, verdict in peer.check(peer.prepare(pd.read_parquet(folder / f"fault-{place}.parquet"))):
            windows.append((flagged, verdict))
            if column in flagged:
                break
        result["faults"].append(windows)
    if job["speed"]:
        result["speed"] = statistics.median(timed("large")[1] for _ in range(3))
    (folder / f"{module}.json").write_text(json.dumps(result))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))
