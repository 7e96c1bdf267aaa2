"""Replay the same healthy and faulty traffic through Driftline, Evidently, NannyML and alibi-detect.

python benchmarks/peers.py [--seed N] [--peers NAME ...]
"""

import argparse
import json
import statistics
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from environments import PEERS, run_peer
from harness import alerts_of, moment, names_column, print_table, use_one_thread
from speed import one_window
from traffic import CATEGORIES, DAY, FAULTS, GAPS, HOUR, NEW_CONCEPT, NUMBERS, ZONE, Fault, Model, Traffic, generate

MODEL = Model("binary", "steady", "dated", 100, "2025-03-24")
COLUMNS = [*NUMBERS, *CATEGORIES, "prediction", "score"]
LARGE = 100_000
# The peers have separate tools for missing values and for labels, which are not run here.
SUDDEN_DRIFT = [fault for fault in FAULTS if not fault.ramp_days and fault not in (GAPS, NEW_CONCEPT)]


@dataclass(frozen=True)
class Trial:
    window: str
    """As pandas names a period."""
    days: int
    onset: pd.Timedelta
    """Faults last from here to the end."""

    def starts(self, rows: pd.DataFrame) -> pd.Series:
        return rows.timestamp.dt.tz_convert(ZONE).dt.tz_localize(None).dt.floor(self.window)


# The clocks go forward on the seventh day, so a later local midnight comes an hour early.
TRIALS = {"Hourly": Trial("h", 10, 9 * DAY - HOUR), "Daily": Trial("D", 28, 21 * DAY - HOUR)}


@dataclass(frozen=True)
class Score:
    flagged: int
    """Healthy windows in which some column was flagged, or some alert was firing."""
    episodes: int
    """Runs of such windows."""
    verdicts: int
    """Healthy windows that the tool itself calls drifted."""
    delays: list[int | None]
    """For each fault, the window that named its column, counting from 1."""
    lucky: list[bool]
    """For each fault, whether the column was named as soon in the same rows without the fault."""
    seconds: float


def traffic_of(trial: Trial, seed: int, fault: Fault | None = None) -> Traffic:
    traffic = generate(MODEL, trial.days, seed, fault, trial.onset).only(COLUMNS)
    rows = traffic.predictions[traffic.predictions.timestamp < MODEL.live + trial.days * DAY - HOUR]
    return Traffic(traffic.reference.drop(columns="label"), rows, traffic.labels[:0])


def score(healthy: list, faults: list[list], before: int, seconds: float) -> Score:
    """Each run is a list of windows, each with its flagged columns and its verdict. Faults come after `before`."""

    def delay(fault: Fault, windows: list) -> int | None:
        return next((count for count, (columns, _) in enumerate(windows, 1) if fault.column in columns), None)

    flagged = np.array([bool(columns) for columns, _ in healthy])
    delays = [delay(fault, windows) for fault, windows in zip(SUDDEN_DRIFT, faults, strict=True)]
    lucky = [bool(n and delay(fault, healthy[before:][:n])) for fault, n in zip(SUDDEN_DRIFT, delays, strict=True)]
    episodes, verdicts = (np.diff(flagged * 1, prepend=0) == 1).sum(), sum(verdict for _, verdict in healthy)
    return Score(int(flagged.sum()), int(episodes), verdicts, delays, lucky, seconds)


def driftline_windows(trial: Trial, traffic: Traffic) -> tuple[list, float]:
    """Alerts in the peers' terms: a window is flagged if an alert is firing at its end."""
    length = pd.Timedelta(1, trial.window)
    alerts, seconds = alerts_of(traffic, window=length.to_pytimedelta())
    windows = []
    for last in traffic.predictions.timestamp.groupby(trial.starts(traffic.predictions)).max():
        end = last.ceil("h") if length == HOUR else last.tz_convert(ZONE).ceil("D")
        firing = [
            a for a in alerts if moment(a.fired_at) <= end and not (a.resolved_at and moment(a.resolved_at) <= end)
        ]
        columns = [next((name for name in COLUMNS if names_column(a, name)), a.subject) for a in firing]
        windows.append((columns, bool(columns)))
    return windows, seconds


def large_window(healthy: Traffic, seed: int) -> pd.DataFrame:
    """Healthy rows, squeezed into the hour after the healthy run."""
    rows = generate(replace(MODEL, rate=1000), 7, seed).only(COLUMNS).predictions[:LARGE]
    assert len(rows) == LARGE
    offsets = pd.to_timedelta(np.arange(LARGE) * 3600_000 // LARGE, "ms")
    return rows.assign(id="large-" + rows.id, timestamp=healthy.predictions.timestamp.max().ceil("h") + offsets)


def compare(title: str, trial: Trial, seed: int, peers: list[str], folder: Path) -> dict[str, float]:
    """Prints the trial's tables. Gives each tool's seconds for a large window, if the trial is the hourly one."""

    def write(name: str, rows: pd.DataFrame) -> None:
        rows[COLUMNS].assign(window=trial.starts(rows)).to_parquet(folder / f"{name}.parquet", index=False)

    healthy, onset, speeds = traffic_of(trial, seed), MODEL.live + trial.onset, {}
    write("reference", healthy.reference)
    write("healthy", healthy.predictions)
    windows, seconds = driftline_windows(trial, healthy)
    before, faults = trial.starts(healthy.predictions[healthy.predictions.timestamp < onset]).nunique(), []
    for place, fault in enumerate(SUDDEN_DRIFT):
        faulty = traffic_of(trial, seed, fault)
        write(f"fault-{place}", faulty.predictions[faulty.predictions.timestamp >= onset])
        faults.append(driftline_windows(trial, faulty)[0][before:])
    scores = {"Driftline": score(windows, faults, before, seconds)}
    if trial.window == "h":
        write("large", large := large_window(healthy, seed))
        ours = one_window(healthy.reference, healthy.predictions, large)
        speeds = dict(zip(("Driftline", "Driftline, with its stores"), ours, strict=True))
    job = {"categories": [*CATEGORIES, "prediction"], "window": trial.window, "speed": bool(speeds)}
    (folder / "job.json").write_text(json.dumps(job | {"faults": [fault.column for fault in SUDDEN_DRIFT]}))
    for name in peers:
        found = run_peer(name, folder)
        assert len(found["healthy"]) == len(windows), f"{name} cut the rows into other windows"
        scores[name] = score(found["healthy"], found["faults"], before, found["fit"] + found["checks"])
        speeds |= {name: found["speed"]} if speeds else {}
    size, usual = trial.starts(healthy.predictions).value_counts().median(), len(healthy.reference)
    print(f"\n{title} windows: {len(windows)} healthy ones, of {size:,.0f} rows (median); reference of {usual:,} rows")
    report(scores, len(windows) - before)
    return speeds


def report(scores: dict[str, Score], horizon: int) -> None:
    lines = []
    for name, found in scores.items():
        caught = [delay for delay in found.delays if delay]
        alarms, delay = [found.flagged, found.episodes, found.verdicts], statistics.median(caught) if caught else "-"
        faults = [f"{len(caught)} of {len(SUDDEN_DRIFT)}", sum(found.lucky), delay]
        lines.append([name, *alarms, *faults, f"{found.seconds:.1f}"])
    alarms = ["False windows", "False episodes", "False verdicts"]
    print_table(["Tool", *alarms, "Faults caught", "Flagged anyway", "Median delay", "CPU s"], lines)
    delays = [
        [f"{n or 'missed'}{'*' * luck}" for n, luck in zip(s.delays, s.lucky, strict=True)] for s in scores.values()
    ]
    lines = list(zip([fault.name for fault in SUDDEN_DRIFT], *delays, strict=True))
    print_table([f"Windows to catch, of {horizon} (*: flagged anyway)", *scores], lines)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--peers", nargs="*", choices=list(PEERS), default=list(PEERS))
    options, speeds = parser.parse_args(), {}
    use_one_thread()
    for title, trial in TRIALS.items():
        with tempfile.TemporaryDirectory() as folder:
            speeds |= compare(title, trial, options.seed, options.peers, Path(folder))
    ours = speeds["Driftline"]
    lines = [[name, f"{1000 * seconds:,.0f}", f"{seconds / ours:.1f}"] for name, seconds in speeds.items()]
    print_table([f"One window of {LARGE:,} rows, {len(COLUMNS)} columns", "CPU ms", "Times Driftline's"], lines)
    missed = [name for name in options.peers if speeds[name] < ours * (25 if name == "Evidently" else 1)]
    if options.peers:
        print("\nTargets (25 times for Evidently, once for the others):", f"missed for {missed}" if missed else "met")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
