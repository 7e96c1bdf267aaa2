"""Count the alerts that 900 healthy model-days raise. Every one of them is false.

python benchmarks/quiet.py [--seed N] [--bare] [--only PLACE ...]
"""

import argparse
import sys

from harness import LOCAL, alerts_of, moment, print_table, use_one_thread
from traffic import ZONE, Model, generate

from driftline.config import Config

DAYS, MOST_ALERTS = 90, 10
MODELS = [
    Model("multiclass", "steady", "dated", 150, "2025-03-03"),
    Model("multiclass", "bursty", "undated", 60, "2025-09-03"),
    Model("multiclass", "office", "none", 200, "2025-02-11", coverage=0.9, label_delay_hours=4),
    Model("regression", "steady", "none", 80, "2025-08-15", coverage=0.95),
    Model("regression", "bursty", "dated", 100, "2025-01-20", coverage=0.8),
    Model("regression", "office", "undated", 40, "2025-10-06"),
    Model("binary", "steady", "undated", 400, "2025-03-20", coverage=0.3, label_delay_hours=72),
    Model("binary", "bursty", "none", 120, "2025-10-11"),
    Model("binary", "office", "dated", 300, "2025-09-15", coverage=0.5),
    Model("binary", "steady", "dated", 8, "2025-02-01", coverage=0.15),
]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--bare", action="store_true", help="do not tell Driftline the time zone or the holidays")
    parser.add_argument("--only", type=int, nargs="+", default=range(len(MODELS)), metavar="PLACE")
    options, lines, total = parser.parse_args(), [], 0
    use_one_thread()
    for place in options.only:
        model = MODELS[place]
        traffic = generate(model, DAYS, 100 * options.seed + place)
        alerts, spent = alerts_of(traffic, Config() if options.bare else LOCAL)
        for alert in alerts:
            fired = moment(alert.fired_at)
            when = f"day {(fired - model.live).days}, {fired.tz_convert(ZONE):%a %d %b %H:%M}"
            print(f"model {place}, {when}: {alert.check} {alert.subject}: {alert.summary}", flush=True)
        rows, total = f"{len(traffic.predictions):,}", total + len(alerts)
        lines.append([place, model.task, model.arrivals, model.reference, rows, len(alerts), f"{spent:.0f}"])
    print_table(["Model", "Task", "Traffic", "Reference", "Rows", "Alerts", "CPU s"], lines)
    most = MOST_ALERTS * len(lines) / len(MODELS)
    print(f"\n{total} alerts in {DAYS * len(lines)} healthy model-days (target: at most {most:g})")
    return int(total > most)


if __name__ == "__main__":
    sys.exit(main())
