"""Compare ways of pooling windows: Driftline's fixed spans, every span, and two sequential tests.

python benchmarks/sequential.py [--seed N]

Each method is a bank of statistics on one feature's hourly means. Every statistic gets its own threshold, from healthy
simulated years, so that all banks raise false alarms equally often.
"""

import argparse
from collections.abc import Callable, Iterator

import numpy as np
from harness import print_table, use_one_thread
from scipy.signal import lfilter

from driftline_detectors.stats.lookback import LOOKBACK, SPANS

ROWS_AN_HOUR, DAYS_BETWEEN_ALARMS = 100, 900  # One false alarm in 90 days, shared by ten features.
SHIFTS = [0.1, 0.25, 0.5, 1, 2]
WANDER = {"Stationary": 0, "Wanders by 0.05 sd a day": 0.05}
HEALTHY, FAULTY = (400, 250), (400, 28)  # Runs, and days in each.
ONSET = 7 * 24 + 10

Bank = Callable[[np.ndarray], Iterator[np.ndarray]]


def means(runs: int, days: int, wander: float, random: np.random.Generator) -> np.ndarray:
    """By hour and run. Days wander with heavy tails, and each keeps 0.7 of the day before."""
    shocks = random.standard_t(5, (days, runs)) * np.sqrt(0.6 * (1 - 0.7**2))
    level = wander * lfilter([1], [1, -0.7], shocks, axis=0).repeat(24, axis=0)
    return (level + random.standard_normal(level.shape) / np.sqrt(ROWS_AN_HOUR)).astype(np.float32)


def scan(spans: np.ndarray) -> Bank:
    def statistics(values: np.ndarray) -> Iterator[np.ndarray]:
        total = np.vstack([np.zeros((LOOKBACK, values.shape[1]), np.float32), values.cumsum(axis=0)])
        return (total[LOOKBACK:] - total[LOOKBACK - span : -span] for span in spans)

    return statistics


def sequential(combine: Callable[[np.ndarray, float], np.ndarray]) -> Bank:
    """One test for each size of shift. CUSUM keeps the best onset, and Shiryaev-Roberts adds up all onsets."""

    def statistics(values: np.ndarray) -> Iterator[np.ndarray]:
        for shift in (0.1, 0.2, 0.4, 0.8):
            log_ratio, before = ROWS_AN_HOUR * shift * (values - shift / 2), np.zeros(values.shape[1], np.float32)
            for hour in log_ratio:
                hour += combine(before, 0)
                before = hour
            yield log_ratio

    return statistics


METHODS = {
    "Fixed spans": scan(SPANS),
    "Every span": scan(np.arange(1, LOOKBACK + 1)),
    "CUSUM": sequential(np.maximum),
    "Shiryaev-Roberts": sequential(np.logaddexp),
}


def thresholds(bank: Bank, healthy: np.ndarray) -> np.ndarray:
    """Each is passed in the same number of healthy weeks, which is as large as the false alarms of all allow."""
    weeks = len(healthy) // 168
    peaks = np.array([each[: 168 * weeks].reshape(weeks, 168, -1).max(axis=1).ravel() for each in bank(healthy)])
    ranked, allowed = -np.sort(-peaks, axis=1), peaks.shape[1] * 7 / DAYS_BETWEEN_ALARMS
    each = max(n for n in range(int(allowed) + 1) if (peaks > ranked[:, n : n + 1]).any(axis=0).sum() <= allowed)
    return ranked[:, each]


def median_delay(bank: Bank, limits: np.ndarray, healthy: np.ndarray, shift: float) -> str:
    faulty = healthy + np.float32(shift) * (np.arange(len(healthy)) >= ONSET)[:, None]
    alarms = np.any([each[ONSET:] > limit for each, limit in zip(bank(faulty), limits, strict=True)], axis=0)
    delay = np.median(np.where(alarms.any(axis=0), alarms.argmax(axis=0) + 1, np.inf))
    return f"{delay:g}" if delay < np.inf else "missed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1)
    random = np.random.default_rng(parser.parse_args().seed)
    use_one_thread()
    for title, wander in WANDER.items():
        healthy, runs, lines = means(*HEALTHY, wander, random), means(*FAULTY, wander, random), []
        for name, bank in METHODS.items():
            limits = thresholds(bank, healthy)
            lines.append([name, *(median_delay(bank, limits, runs, shift) for shift in SHIFTS)])
        print_table([f"{title}: median hours", *(f"{shift} sd" for shift in SHIFTS)], lines)


if __name__ == "__main__":
    main()
