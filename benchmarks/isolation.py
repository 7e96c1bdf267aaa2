"""How much later a broken model pages while another takes a wide reference: `isolation.py [--rows R] [--features F]`.

Against a real `driftline serve`, one model breaks a different feature in window after window. Each delay runs from
sending the window's rows to the webhook's arrival, and holds up to five seconds of waiting for the scheduler. It goes
by the clock, so run it on a quiet machine. It exits with 1 if the target is missed.
"""

import argparse
import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
from harness import print_table, use_one_thread

sys.path.append(str(Path(__file__).parents[1] / "tests"))

from serving import DRIFTLINE, Receiver, Served, eventually, receiver

TARGET_SECONDS = 5
WINDOW, ROWS_A_WINDOW, FEATURES = pd.Timedelta(minutes=5), 200, 20
PAUSES = (0, 2, 4)
"""Seconds from one page to the next fault. Without a pause, the fault has just missed a tick."""
PARQUET = {"content-type": "application/vnd.apache.parquet"}


def traffic(start: pd.Timestamp, length: pd.Timedelta, rows: int, features: int) -> pd.DataFrame:
    random = np.random.default_rng(start.value)
    table = pd.DataFrame(random.normal(size=(rows, features)).round(3)).add_prefix("x")
    score = 1 / (1 + np.exp(2 * table.x0 - table.x1))
    outputs = {"score": score, "prediction": (score > 0.5) * 1, "label": (random.random(rows) < score) * 1}
    return table.assign(timestamp=start + length / rows * np.arange(rows), **outputs)


def page_delays(served: Served, hook: Receiver, start: pd.Timestamp) -> Iterator[float]:
    def send(window: int, **broken: float) -> None:
        rows = traffic(start + window * WINDOW, WINDOW, ROWS_A_WINDOW, FEATURES).drop(columns="label").assign(**broken)
        served.client.post(
            "/v1/models/broken/predictions", content=rows.to_parquet(), headers=PARQUET
        ).raise_for_status()

    def page(feature: str, after: int) -> bool:
        fired = [message["data"] for message in hook.accepted[after:] if message["type"] == "alert.firing"]
        return any((alert["model"], alert["subject"]) == ("broken", feature) for alert in fired)

    reference = traffic(start - 14 * pd.Timedelta(days=1), 14 * pd.Timedelta(days=1), 5000, FEATURES)
    served.client.put("/v1/models/broken/reference", content=reference.to_parquet(), headers=PARQUET).raise_for_status()
    send(0)
    assert served.client.post("/v1/evaluate").json() == {"failed": []}
    for window, pause in enumerate(itertools.cycle(PAUSES), 1):
        time.sleep(pause)
        feature, heard, began = f"x{window % FEATURES}", len(hook.accepted), time.monotonic()
        send(window, **{feature: np.nan})
        eventually(lambda: page(feature, heard), patience=600)  # noqa: B023
        yield time.monotonic() - began


def take_wide_reference(served: Served, folder: Path) -> float:
    """Gives the seconds from the start of the upload until the model has been evaluated against it."""
    began = time.monotonic()
    for kind in ("reference", "predictions"):
        words = ["send", kind, folder / f"{kind}.parquet", "--model", "wide", "--url", served.url]
        subprocess.run([*DRIFTLINE, *words], check=True, stdout=subprocess.DEVNULL)
    while not (model := served.client.get("/v1/models/wide").json())["judged_until"]:
        assert not model["error"], model["error"]
        time.sleep(1)
    return time.monotonic() - began


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=50_000)
    parser.add_argument("--features", type=int, default=1000)
    arguments = parser.parse_args()
    use_one_thread()
    start, fortnight = pd.Timestamp.now("UTC").floor("h") - pd.Timedelta(hours=40), pd.Timedelta(days=14)
    with tempfile.TemporaryDirectory() as place, receiver() as hook, ThreadPoolExecutor(1) as beside:
        folder = Path(place)
        traffic(start - fortnight, fortnight, arguments.rows, arguments.features).to_parquet(
            folder / "reference.parquet"
        )
        traffic(start, 24 * WINDOW, 200, arguments.features).to_parquet(folder / "predictions.parquet")
        config = {"models": {"broken": {"window": "5m"}}, "notify": [{"type": "webhook", "url": hook.url}]}
        with Served(folder, config) as served:
            delays = page_delays(served, hook, start)
            alone = list(itertools.islice(delays, 1 + len(PAUSES)))
            wide, meanwhile = beside.submit(take_wide_reference, served, folder), []
            while not wide.done():
                meanwhile.append(next(delays))
    print(f"The wide model took {wide.result():.0f} s.")
    cases = {"alone": alone, f"beside a reference of {arguments.rows:,} x {arguments.features:,}": meanwhile}
    print_table(
        ["A broken model", "pages", "median delay, s", "longest, s"],
        [[name, len(each), f"{np.median(each):.1f}", f"{max(each):.1f}"] for name, each in cases.items()],
    )
    print(f"\nThe longest is {max(meanwhile) - max(alone):.1f} s later; the target is {TARGET_SECONDS} s.")
    return int(max(meanwhile) - max(alone) > TARGET_SECONDS)


if __name__ == "__main__":
    sys.exit(main())
