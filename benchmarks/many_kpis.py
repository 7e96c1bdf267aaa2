"""The share of a core that many KPIs take at a point a minute: `many_kpis.py [KPIS] [--minutes 3] [--days 42]`.

It counts parsing and storing the points, and the scheduler's twelve ticks a minute, on a clock that it moves itself.
One KPI has `--days` of history. The others get a copy of its checkpoint, and the points of its last six hours.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from fleet import copy_evaluation
from harness import print_table, send, use_one_thread

from driftline.api.server import EVALUATE_EVERY_SECONDS
from driftline.api.service import Service
from driftline.config import Config
from driftline.core import Driftline
from driftline.domain.sources import Source

MINUTE, START = pd.Timedelta(minutes=1), pd.Timestamp("2025-03-05 12:00", tz="UTC")
TICK = pd.Timedelta(seconds=EVALUATE_EVERY_SECONDS)
TARGET = 0.5 * 60 / 2000
"""Seconds for each KPI and point, at which 2,000 KPIs take half a core."""


def points(names: list[str], end: pd.Timestamp, minutes: int) -> pd.DataFrame:
    times = pd.date_range(end=end, periods=minutes, freq=MINUTE)
    noise = np.random.default_rng(end.value).normal(0, 3, minutes)
    values = 100 + 30 * np.sin((times.hour + times.minute / 60) * np.pi / 12) + noise
    return pd.DataFrame({"timestamp": times, "value": values}).merge(pd.DataFrame({"name": names}), how="cross")


def seconds_a_minute(kpis: int, minutes: int, days: int, folder: Path) -> float:
    names, now = [f"kpi-{n}" for n in range(kpis)], START
    core = Driftline(Config(), folder, lambda: now.to_pydatetime())
    service = Service(core)

    def a_minute_passes(some: list[str]) -> float:
        nonlocal now
        rows, began = points(some, now, 1), time.process_time()
        send(core, "kpis", rows, now + TICK / 5)
        for _ in range(MINUTE // TICK):
            now += TICK
            service.tick()
        return time.process_time() - began

    send(core, "kpis", points(names[:1], now - MINUTE, 1440 * days), now)
    assert not service.evaluate()
    for _ in range(4):
        a_minute_passes(names[:1])
    with core.state.write() as state:  # Copies of the series and of older checkpoints would fill the disk.
        state.points.clear(first := Source("kpi", names[0]))
        state.checkpoints.remove(first, state.checkpoints.times(first)[:-1])
    send(core, "kpis", points(names[1:], now - MINUTE, 360), now)
    copy_evaluation(core, names[0])
    a_minute_passes(names)  # To the copies, this is the first minute after a restart.
    spent = sum(a_minute_passes(names) for _ in range(minutes))
    for status in core.statuses().values():
        assert status.live
        assert status.judged_until > (now - 2 * MINUTE).value // 1000
        assert not status.error
    core.close()
    return spent / minutes


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kpis", type=int, nargs="?", default=2000)
    parser.add_argument("--minutes", type=int, default=3)
    parser.add_argument("--days", type=int, default=42)
    arguments = parser.parse_args()
    use_one_thread()
    with tempfile.TemporaryDirectory() as place:
        seconds = seconds_a_minute(arguments.kpis, arguments.minutes, arguments.days, Path(place))
    print_table(
        ["KPIs", "share of a core", "CPU ms a KPI and point", "target"],
        [[arguments.kpis, f"{seconds / 60:.3f}", f"{1000 * seconds / arguments.kpis:.1f}", f"{1000 * TARGET:.0f}"]],
    )
