"""Change how labels come, and count the alerts; then change what they say, and time the alert.

python benchmarks/label_pipelines.py [--seed N]
"""

import argparse
import sys
from collections.abc import Callable

import numpy as np
import pandas as pd
from harness import alerts_of, moment, print_table, use_one_thread
from scipy.special import expit
from traffic import DAY, HOUR, Traffic

from driftline.config import Config
from driftline.domain.alerts import Alert

LIVE, PER_DAY = pd.Timestamp("2025-01-06", tz="UTC"), 2000
ONSET, END = LIVE + 12 * DAY, LIVE + 21 * DAY
Timing = Callable[[pd.DataFrame], pd.Series]
"""Gives the time at which each row's label is known."""


def payments(seed: int, more_fraud: float = 0, noise: bool = False) -> pd.DataFrame:
    """One in ten is fraud. Good payments are confirmed in about 12 hours, and fraud in about 40."""
    times = pd.date_range(LIVE - 14 * DAY, END, freq=DAY / PER_DAY, inclusive="left").floor("s")
    random, size, after = np.random.default_rng(seed), len(times), times >= ONSET
    risk = 2 * random.normal(size=size) - 3.4
    truth = np.where(after & noise, random.permutation(risk), risk) + more_fraud * after
    label, luck = 1 * (random.random(size) < expit(truth)), random.lognormal(0, 0.6, size)
    rows = pd.DataFrame({"id": np.arange(size), "timestamp": times, "score": expit(risk), "label": label})
    return rows.assign(hours=np.where(label, 40, 12) * luck, luck=luck)


def deliveries(seed: int) -> pd.DataFrame:
    """Each is timed when it ends, so the long ones are known last."""
    rows, random = payments(seed).drop(columns="score"), np.random.default_rng([seed, 1])
    usual = random.lognormal(3.4, 0.45, len(rows))
    hours = usual * random.lognormal(0, 0.2, len(rows))
    return rows.assign(prediction=usual, label=hours, hours=hours)


def known(rows: pd.DataFrame, factor: np.ndarray | float = 1) -> pd.Series:
    return rows.timestamp + pd.to_timedelta(rows.hours * factor, "h").dt.round("s")


def paced(factor: float, label: int | None = None) -> Timing:
    def times(rows: pd.DataFrame) -> pd.Series:
        return known(rows, np.where((rows.timestamp >= ONSET) & (label is None or rows.label == label), factor, 1))

    return times


def stalled(days: int, label: int | None = None) -> Timing:
    def times(rows: pd.DataFrame) -> pd.Series:
        held = known(rows).between(ONSET, ONSET + days * DAY) & (label is None or rows.label == label)
        return known(rows).mask(held, ONSET + days * DAY)

    return times


def alerts_with(rows: pd.DataFrame, timing: Timing) -> list[Alert]:
    """Without the alert that labels have stopped, which is true."""
    labels, live = rows[["id", "label"]].assign(timestamp=timing(rows)), rows.timestamp >= LIVE
    rows = rows.drop(columns=["hours", "luck"])
    traffic = Traffic(rows[~live], rows[live].drop(columns="label"), labels[live & (labels.timestamp < END)])
    return [alert for alert in alerts_of(traffic, Config())[0] if alert.subject != "label"]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1)
    seed = parser.parse_args().seed
    use_one_thread()
    fraud, timed = payments(seed), deliveries(seed)
    harmless: dict[str, tuple[pd.DataFrame, Timing]] = {
        "all come ten times as fast": (fraud, paced(0.1)),
        "all take three times as long": (fraud, paced(3)),
        "fraud comes ten times as fast": (fraud, paced(0.1, 1)),
        "fraud takes twice as long": (fraud, paced(2, 1)),
        "good news becomes the slower": (fraud, paced(5, 0)),
        "all stall for four days": (fraud, stalled(4)),
        "fraud stalls for four days": (fraud, stalled(4, 1)),
        "good news stalls for three days": (fraud, stalled(3, 0)),
        "fraud stalls, where all came equally fast": (fraud.assign(hours=24 * fraud.luck), stalled(3, 1)),
        "nightly exports": (fraud, lambda rows: known(rows).dt.ceil("D")),
        "high scores are looked at first": (fraud, lambda rows: known(rows, np.where(rows.score > 0.2, 0.1, 1))),
        "fraud takes two weeks to begin": (fraud.assign(hours=fraud.hours + 14 * 24 * fraud.label), known),
        "deliveries are reported ten times as fast": (timed, paced(0.1)),
        "deliveries are reported 2.5 times as late": (timed, paced(2.5)),
    }
    counts = {name: len(alerts_with(*case)) for name, case in harmless.items()}
    print_table(["Change in the pipeline", "False alerts"], list(counts.items()))
    faults = {"the score stops ranking": payments(seed, noise=True), "fraud triples": payments(seed, more_fraud=2.2)}
    hours = {
        name: [(moment(a.fired_at) - ONSET) / HOUR for a in alerts_with(rows, known)] for name, rows in faults.items()
    }
    print_table(["Fault", "Hours to the alert"], [[name, min(own, default="missed")] for name, own in hours.items()])
    return int(any(counts.values()) or not all(hours.values()))


if __name__ == "__main__":
    sys.exit(main())
