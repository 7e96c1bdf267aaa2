"""Compare the CPU time of a routine evaluation after a year of history with that after five weeks.

python benchmarks/history.py [--days N]
"""

import argparse
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pandas as pd
from harness import LOCAL, MODEL, print_table, send, use_one_thread
from traffic import CATEGORIES, DAY, HOUR, NUMBERS, Model, Traffic, generate

from driftline.core import Driftline

SHORT_DAYS, MOST_RATIO = 35, 1.5
WARM_UP, TIMED = 12, 48
SUBJECT = Model("binary", "steady", "dated", 100, "2024-06-04")


class Service:
    """One Driftline, on a clock that moves when data is fed to it."""

    def __init__(self, folder: Path, traffic: Traffic, since: pd.Timestamp, now: pd.Timestamp) -> None:
        rows = traffic.predictions[traffic.predictions.timestamp >= since]
        sales = rows.basket_eur.groupby(rows.timestamp.dt.floor("h")).sum()
        self.feeds = {
            "predictions": rows,
            "labels": traffic.labels[traffic.labels.id.isin(rows.id)],
            "kpis": pd.DataFrame({"name": "sales", "timestamp": sales.index, "value": sales.to_numpy()}),
        }
        self.fed, self.now = since, now
        self.core = Driftline(LOCAL, folder, lambda: self.now, durable=False)
        send(self.core, "reference", traffic.reference, now)

    def advance(self, until: pd.Timestamp) -> float:
        """Sends what happened up to then, and gives the CPU seconds of the evaluation that follows."""
        for kind, rows in self.feeds.items():
            send(self.core, kind, rows[(rows.timestamp >= self.fed) & (rows.timestamp < until)], until)
        self.fed, self.now = until, until + HOUR * 0.9
        began = time.process_time()
        failed = self.core.monitor.evaluate(self.now)
        spent = time.process_time() - began
        assert not failed
        return spent

    def is_up_to_date(self) -> bool:
        status = self.core.status(MODEL)
        return status.live and status.judged_until == self.fed.value // 1000


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--days", type=int, default=365, help="the longer history")
    days = parser.parse_args().days
    use_one_thread()
    traffic = generate(SUBJECT, days + 3, seed=1).only([*NUMBERS, *CATEGORIES, "prediction", "score"])
    now, services, backlog = SUBJECT.live + days * DAY, [], []
    with ExitStack() as stack:
        for length in (SHORT_DAYS, days):
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            services.append(service := Service(folder, traffic, now - length * DAY, now))
            stack.enter_context(closing(service.core))
            backlog.append(service.advance(now))
        # In turns, so that a busy machine weighs on both alike.
        turns = [[service.advance(now + hour * HOUR) for service in services] for hour in range(1, WARM_UP + TIMED + 1)]
        assert all(service.is_up_to_date() for service in services)
    short, long = zip(*turns[WARM_UP:], strict=True)
    lines = [
        [
            f"{length} days",
            *(f"{1000 * of(spent):.0f}" for of in (statistics.mean, statistics.median, max)),
            f"{once:.1f}",
        ]
        for length, spent, once in zip((SHORT_DAYS, days), (short, long), backlog, strict=True)
    ]
    print_table(["History", "Mean CPU ms", "Median", "Slowest", "Evaluating the history, once: CPU s"], lines)
    ratio = sum(long) / sum(short)
    print(f"\nRatio of the means over {TIMED} evaluations: {ratio:.2f} (target: at most {MOST_RATIO})")
    return int(ratio > MOST_RATIO)


if __name__ == "__main__":
    sys.exit(main())
