"""Score the seasonal detector, at its defaults, on two public benchmarks and on healthy generated series.

    python benchmarks/series.py DATA

DATA holds `nab/` (the series in their group folders, and NAB's window labels as `windows.json`) and `cloud/` (the
group folders of Microsoft's Cloud Monitoring Dataset). Series are CSV files, gzipped or not.
"""

import argparse
import json
import math
import time
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from driftline_detectors.stats.seasonal import SeasonalSettings, SeasonalState, evaluate_series

DAY = 86400
FALSE_ALARM = 0.11  # NAB's standard profile, where a hit earns up to 1 and a miss costs 1.
LEEWAY = 2  # Rows either side of a cloud label that still belong to its event.


@dataclass(frozen=True)
class Run:
    rows: pd.DataFrame
    unscored: int
    """The first rows, which a detector may spend learning: 15%, and at most 750."""
    alerts: list[range]
    """The rows over which each alert was open."""
    seconds: float


def run(path: Path) -> Run:
    rows = pd.read_csv(path).dropna().reset_index(drop=True)
    rows.columns = ["time", "value", "label"][: rows.shape[1]]
    rows["time"] = pd.to_datetime(rows.time, utc=True)
    points = rows.drop_duplicates("time", keep="last").sort_values("time")
    times = (points.time - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()
    began = time.process_time()
    verdict = evaluate_series(SeasonalState(), times, points.value.to_numpy(float), SeasonalSettings("value"))
    seconds = time.process_time() - began
    edges: list[int] = []
    for index, finding in verdict.changes:
        if (finding.status == "breach") == (len(edges) % 2 == 0):
            edges.append(int(rows.time.cummax().searchsorted(points.time.iloc[index])))
    edges.append(len(rows))
    alerts = [range(first, max(end, first + 1)) for first, end in zip(edges[::2], edges[1::2], strict=False)]
    return Run(rows, min(len(rows) * 15 // 100, 750), alerts, seconds)


def sigmoid(position: float) -> float:
    """NAB's weight for a position in window widths from a window's end: near 1 well before it, -1 well after."""
    return 2 / (1 + math.exp(5 * position)) - 1 if position <= 3 else -1.0


def nab(folder: Path) -> tuple[str, list[Run]]:
    earned, scored, found, false, runs = 0.0, 0, 0, 0, []
    for name, pairs in json.loads((folder / "windows.json").read_text()).items():
        result = run(folder / name if (folder / name).exists() else folder / f"{name}.gz")
        runs.append(result)
        ends = [np.flatnonzero(result.rows.time.between(*pd.to_datetime(pair, utc=True))) for pair in sorted(pairs)]
        windows = [range(rows[0], rows[-1] + 1) for rows in ends]
        fired = [alert.start for alert in result.alerts if alert.start >= result.unscored]
        for window in (window for window in windows if window.stop > result.unscored):
            hits = [row for row in fired if row in window]
            earned += sigmoid((hits[0] - window.stop) / len(window)) / sigmoid(-1) if hits else -1
            scored, found = scored + 1, found + bool(hits)
        for row in (row for row in fired if not any(row in window for window in windows)):
            past = [window for window in windows if window.stop <= row]
            earned += FALSE_ALARM * (sigmoid((row - past[-1][-1]) / max(len(past[-1]) - 1, 1)) if past else -1)
            false += 1
    score = 100 * (earned + scored) / (2 * scored)
    return f"NAB score {score:.1f}: {found} of {scored} windows found, {false} false alarms", runs


def cloud(folder: Path) -> tuple[str, list[Run]]:
    """Recall is over labelled events and precision over alerts. A further alert on a found event counts neither way."""
    events, found, true, false, covered = 0, 0, 0, 0, []
    runs = [run(path) for path in sorted(folder.glob("*/*.csv*"))]
    for result in runs:
        labelled = [row for row in np.flatnonzero(result.rows.label) if row >= result.unscored]
        near = {row + step for row in labelled for step in range(-LEEWAY, LEEWAY + 1)}
        event_of: dict[int, int] = {}
        for row in sorted(near):
            event_of[row] = event_of.get(row - 1, row)
        seen: set[int] = set()
        for alert in (alert for alert in result.alerts if alert.start >= result.unscored):
            touched = {event_of[row] for row in alert if row in near}
            true, false = true + bool(touched - seen), false + (not touched)
            seen |= touched
        events, found = events + len(set(event_of.values())), found + len(seen)
        normal = set(range(result.unscored, len(result.rows))) - near
        covered.append(len(normal.intersection(row for alert in result.alerts for row in alert)) / len(normal))
    recall, precision = found / events, true / max(true + false, 1)
    f1 = 2 * recall * precision / (recall + precision) if found else 0
    return (
        f"Cloud F1 {f1:.3f}: recall {recall:.2f} over {events} events, precision {precision:.2f}, "
        f"{np.mean(covered):.1%} of normal time under alert"
    ), runs


def healthy(step: int, skewed: bool, copies: int) -> float:
    """False alerts per 90 days on a generated daily and weekly pattern, learning period included."""
    random, times, alerts = np.random.default_rng(0), np.arange(0.0, 90 * DAY, step), 0
    usual = (500 + 200 * np.sin(2 * np.pi * times / DAY)) * np.where((times // DAY + 3) % 7 > 4, 0.7, 1)
    for _ in range(copies):
        values = usual * random.lognormal(0, 0.3, len(times)) if skewed else random.normal(usual, 10)
        changes = evaluate_series(SeasonalState(), times, values, SeasonalSettings("value")).changes
        statuses = ["ok", *(finding.status for _, finding in changes)]
        alerts += sum(pair == ("ok", "breach") for pair in pairwise(statuses))
    return alerts / copies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    if not (data / "nab/windows.json").exists() or not any(data.glob("cloud/*/*.csv*")):
        parser.error(f"{data} must hold nab/windows.json and cloud/")
    for figures, runs in (nab(data / "nab"), cloud(data / "cloud")):
        cost = 1e6 * sum(each.seconds for each in runs) / sum(len(each.rows) for each in runs)
        print(f"{figures} ({len(runs)} series, {cost:.0f} µs a point)")
    for name, step, copies in (("daily", DAY, 20), ("hourly", 3600, 20), ("5-minute", 300, 10), ("per-minute", 60, 5)):
        normal, skewed = (healthy(step, skew, copies) for skew in (False, True))
        print(f"Healthy {name} series: {normal:.2f} false alerts per 90 days, {skewed:.2f} if skewed ({copies} each)")


if __name__ == "__main__":
    main()
