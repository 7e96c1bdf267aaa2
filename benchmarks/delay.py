"""Time Driftline's alert on a shift of 0.1 to 2 deviations, beside a CUSUM that knows the true distributions.

python benchmarks/delay.py [--seed N] [--rate ROWS_AN_HOUR] [--replays N]

Ten independent normal features each shift at a moment of their own. The CUSUM is told which feature shifts, which way
and how far, and may raise one false alarm in 90 days: as many as Driftline's whole budget. No method can beat it.
"""

import argparse
import sys

import numpy as np
import pandas as pd
from harness import alerts_of, moment, print_table, use_one_thread
from scipy.optimize import brentq
from traffic import DAY, HOUR, Traffic

from driftline.config import Config

SHIFTS, JUDGED_FROM, MOST_RATIO = [0.1, 0.25, 0.5, 1, 2], 0.25, 3
FEATURES, REFERENCE_DAYS, HEALTHY_DAYS, FAULTY_DAYS = 10, 28, 2, 7
LIVE = pd.Timestamp("2025-06-02", tz="UTC")


def cusum_threshold(shift: float, rows_between_alarms: float) -> float:
    """For the log-likelihood ratio, by Siegmund's approximation of the average run length."""
    height = brentq(lambda b: 2 * (np.expm1(b) - b) / shift**2 - rows_between_alarms, 0, 100)
    return height - 1.166 * shift


def cusum_alarm(values: np.ndarray, first: int, shift: float, threshold: float) -> float:
    """The first row, from the `first` shifted one on, at which it is past its threshold."""
    total = np.r_[0, np.cumsum(shift * (values - shift / 2))]
    past = np.flatnonzero((total - np.minimum.accumulate(total))[first + 1 :] >= threshold)
    return first + past[0] if len(past) else np.inf


def delays(shift: float, rate: int, random: np.random.Generator) -> np.ndarray:
    """In hours, for each feature: Driftline's, the CUSUM's at the end of its window, and the CUSUM's at its row."""
    hours = np.arange(-24 * REFERENCE_DAYS * rate, 24 * (HEALTHY_DAYS + FAULTY_DAYS) * rate) / rate
    onsets = 24 * HEALTHY_DAYS + random.integers(0, 12 * rate, FEATURES) / rate
    values = random.standard_normal((len(hours), FEATURES)) + shift * (hours[:, None] >= onsets)
    rows = pd.DataFrame(values.round(4)).add_prefix("x")
    rows = rows.assign(
        timestamp=LIVE + pd.to_timedelta(hours, "h").round("ms"), prediction=random.integers(0, 2, len(hours))
    )
    alerts, _ = alerts_of(Traffic(rows[hours < 0], rows[hours >= 0], rows[:0]), Config())
    threshold, found = cusum_threshold(shift, rate * 90 * DAY / HOUR), []
    for place, onset in enumerate(onsets):
        fired = [(moment(alert.fired_at) - LIVE) / HOUR for alert in alerts if alert.subject == f"x{place}"]
        assert all(hour > onset for hour in fired), "a false alert"
        row = cusum_alarm(values[hours >= 0, place], round(onset * rate), shift, threshold)
        found.append(np.array([min(fired, default=np.inf), np.floor(row / rate) + 1, (row + 1) / rate]) - onset)
    return np.array(found)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--rate", type=int, default=100)
    parser.add_argument("--replays", type=int, default=4)
    options, lines, worst = parser.parse_args(), [], 0.0
    random = np.random.default_rng(options.seed)
    use_one_thread()
    for shift in SHIFTS:
        runs = np.vstack([delays(shift, options.rate, random) for _ in range(options.replays)])
        ours, by_window, by_row = np.median(runs, axis=0)
        worst = max(worst, ours / by_window * (shift >= JUDGED_FROM) if ours < np.inf or shift >= JUDGED_FROM else 0)
        shown = [f"{ours:.1f}", f"{by_window:.1f}", f"{ours / by_window:.1f}"]
        lines.append([shift, *(shown if ours < np.inf else ["no alert", shown[1], ""]), f"{by_row:.2f}"])
    print_table(["Shift, sd", "Driftline, hours", "CUSUM, same windows", "Ratio", "CUSUM, row by row"], lines)
    print(f"\nFrom {JUDGED_FROM} sd, the ratio is at most {worst:.1f} (target: {MOST_RATIO})")
    return int(worst > MOST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
