"""Plant each fault in 50-feature traffic, and time Driftline's alert. Quiet is worth nothing if it is deafness.

python benchmarks/faults.py [--seed N]
"""

import argparse

from harness import alerts_of, moment, names_column, print_table, use_one_thread
from traffic import DAY, FAULTS, HOUR, Fault, Model, generate

ONSET, DAYS = 8 * DAY + 10 * HOUR, 16  # Mid-morning on a Tuesday.
MODELS = {
    "10 classes, bursty": Model("multiclass", "bursty", "dated", 60, "2025-07-07"),
    "Regression, office hours": Model("regression", "office", "dated", 150, "2025-07-07"),
}


def delay(model: Model, fault: Fault, seed: int) -> str:
    alerts, _ = alerts_of(generate(model, DAYS, seed, fault, ONSET))
    hours = [(moment(a.fired_at) - model.live - ONSET) / HOUR for a in alerts if names_column(a, fault.column)]
    return next((f"{hour:.0f}" if hour > 0.5 else "<0.5" for hour in sorted(hours) if hour > 0), "missed")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1)
    seed = parser.parse_args().seed
    use_one_thread()
    lines = [[fault.name, *(delay(model, fault, seed) for model in MODELS.values())] for fault in FAULTS]
    print_table([f"Hours to the alert, of {(DAYS * DAY - ONSET) / HOUR:.0f}", *MODELS], lines)


if __name__ == "__main__":
    main()
