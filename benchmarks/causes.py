"""Plant faults whose cause is known, and see what the alerts name. Then drop KPIs that no model touched.

python benchmarks/causes.py [--seed N] [faults | kpis | cost]...
"""

import argparse
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
from harness import print_table, use_one_thread

from driftline.config import Config
from driftline.core import Driftline
from driftline.domain.alerts import Alert
from driftline.domain.incidents import incidents_of
from driftline.domain.times import micros
from driftline.engine.root_cause.model import Explainer
from driftline.ingest import read_file
from driftline.replay import replay
from driftline.store.events import ReferencePart, Write

HOUR, DAY = pd.Timedelta(hours=1), pd.Timedelta(days=1)
LIVE = pd.Timestamp("2025-05-05", tz="UTC")
NOW = (LIVE + 60 * DAY).to_pydatetime()
Named = Callable[[dict], bool]


def parcels(random: np.random.Generator, start: pd.Timestamp, hours: int, per_hour: float) -> pd.DataFrame:
    """A carrier's parcels. Weight goes with size and service, and the mix varies from day to day."""
    starts = pd.date_range(start, periods=hours, freq="h")
    counts = random.poisson(per_hour * (1 + 0.5 * np.sin((starts.hour - 7) * np.pi / 12)))
    times = (starts.repeat(counts) + pd.to_timedelta(random.integers(0, 3600, counts.sum()), "s")).sort_values()
    n, daily_shift = len(times), random.normal(0, 0.02, hours // 24 + 1)[(times - start).days]
    express, litres = random.random(n) < 0.3, random.lognormal(2, 0.6, n)
    return pd.DataFrame(
        {
            "id": np.char.add(f"{start:%m%d}-", np.arange(n).astype(str)),
            "timestamp": times,
            "version": "1",
            "depot": random.choice(list("ABCDEF"), n, p=[0.3, 0.22, 0.18, 0.14, 0.1, 0.06]),
            "service": np.where(express, "express", "standard"),
            "channel": random.choice(["web", "api", "shop"], n, p=[0.5, 0.3, 0.2]),
            "litres": litres.round(1),
            "kilos": (litres**0.6 * random.lognormal(daily_shift - 0.2 * express, 0.5)).round(2),
            "km": random.gamma(2, 150 * np.exp(daily_shift)).round(),
            "stops": random.poisson(2, n),
            "value": random.lognormal(3.5, 1, n).round(2),
            "luck": random.random(n),
        }
    )


def scored(rows: pd.DataFrame, skew: np.ndarray | float = 0) -> pd.DataFrame:
    """Will it be late? The model is right about the odds, unless it is skewed."""
    odds = -1.2 + 1.3 * np.log(rows.km.clip(lower=5) / 250) + 0.45 * (rows.stops - 2) - (rows.service == "express")
    score = 1 / (1 + np.exp(-(odds + skew)))
    label = rows.luck < 1 / (1 + np.exp(-odds))
    return rows.assign(score=score.round(4), prediction=(score > 0.5) * 1, label=label * 1).drop(columns="luck")


def a_slice(random: np.random.Generator, rows: pd.DataFrame) -> tuple[pd.Series, Named]:
    """Some rows, and whether a cause names them: it must overlap them by 70%."""
    depot, cut = random.choice(list("ABCD")), float(rows.value.quantile(random.uniform(0.6, 0.85)))
    inside = [
        rows.depot == depot,
        rows.channel == "shop",
        rows.value > cut,
        (rows.channel == "web") & (rows.depot == "A"),
    ]
    members = inside[random.integers(4)]

    def named(cause: dict) -> bool:
        if cause["kind"] != "slice" or "missing" in cause["name"]:
            return False
        found = np.ones(len(rows), bool)
        for clause in cause["name"].split(" and "):
            name, _, value = clause.partition("=")
            ranged = "<" in clause or ">" in clause
            found &= rows.eval(clause) if ranged else rows[name].astype(str) == value
        return (found & members).sum() >= 0.7 * (found | members).sum()

    return members, named


def is_named(kind: str, name: str) -> Named:
    return lambda cause: (cause["kind"], cause["name"]) == (kind, name)


def plant(
    kind: str, size: float, random: np.random.Generator, rows: pd.DataFrame, late: pd.Series
) -> tuple[pd.DataFrame, Named | None]:
    """`size` runs from 0, a mild fault, to 1. A fault spread evenly has no cause to name but its own feature."""
    members, named = a_slice(random, rows)
    some = late & (random.random(len(rows)) < 0.15 + 0.45 * size)
    if kind == "unit bug in a slice":
        return scored(rows.assign(kilos=rows.kilos.mask(late & members, rows.kilos * (2.2 + 8 * size)))), named
    if kind == "nulls in a slice":
        return scored(rows.assign(litres=rows.litres.mask(some & members))), named
    if kind == "outcomes change in a slice":
        rows = scored(rows)
        flipped = late & members & (random.random(len(rows)) < 0.4 + 0.5 * size)
        return rows.assign(label=rows.label.mask(flipped, 1 - rows.prediction)), named
    if kind == "bad canary":
        canary = late & (random.random(len(rows)) < 0.15 + 0.25 * size)
        return scored(rows.assign(version=np.where(canary, "2", "1")), canary * (2.5 + size)), is_named("version", "2")
    if kind == "bad rollout":
        return scored(rows.assign(version=np.where(late, "2", "1")), late * (0.8 + size)), is_named("version", "2")
    if kind == "other customers arrive":
        return scored(rows.assign(km=rows.km.mask(late, (rows.km * (1.5 + size)).round()))), is_named("feature", "km")
    if kind == "even nulls":
        return scored(rows.assign(litres=rows.litres.mask(some))), is_named("feature", "litres")
    if kind == "even shift":
        return scored(rows.assign(value=rows.value.mask(late, rows.value * (1.6 + 2 * size)))), is_named(
            "feature", "value"
        )
    if kind == "even skew":
        return scored(rows, late * (0.8 + size)), None
    rows = scored(rows)
    return rows.assign(label=rows.label.mask(some, 1 - rows.label)), None


CONCENTRATED = ["unit bug in a slice", "nulls in a slice", "outcomes change in a slice", "bad canary"]
EVEN = ["bad rollout", "other customers arrive", "even nulls", "even shift", "even skew", "even label noise"]


def alerts_from(**tables: pd.DataFrame) -> list[Alert]:
    with tempfile.TemporaryDirectory() as folder:
        for kind, table in tables.items():
            table.to_parquet(f"{folder}/{kind}.parquet")
        return replay(Config(), {kind: [Path(folder, f"{kind}.parquet")] for kind in tables}, "m", None, NOW).alerts


def faults(seed: int) -> bool:
    """Each fault is scored by the first cause of its incident's lead alert, from three to ten hours in."""
    tally: Counter[tuple[str, str]] = Counter()
    for place, kind in enumerate(CONCENTRATED + EVEN):
        references, predictions, truths = [], [], {}
        for run in range(15):
            random = np.random.default_rng([seed, place, run])
            rate, onset = random.choice([60, 150, 400]), LIVE + int(random.integers(8, 13)) * HOUR
            rows = parcels(random, LIVE, (onset - LIVE) // HOUR + int(random.integers(3, 11)), rate)
            rows, truths[f"m{run}"] = plant(kind, run / 14, random, rows, rows.timestamp >= onset)
            predictions.append(rows.assign(model=f"m{run}"))
            references.append(scored(parcels(random, LIVE - 14 * DAY, 14 * 24, 60)).assign(model=f"m{run}"))
        alerts = alerts_from(reference=pd.concat(references), predictions=pd.concat(predictions))
        for model, truth in truths.items():
            own = [alert for alert in alerts if alert.model == model and alert.subject != "volume"]
            tally[kind, "planted"] += 1
            if own:
                causes = incidents_of(own)[0].lead.causes
                tally[kind, "caught"] += 1
                tally[kind, "known"] += truth is not None
                tally[kind, "right"] += bool(truth and causes and truth(causes[0]))
                tally[kind, "sliced"] += any(cause["kind"] == "slice" for alert in own for cause in alert.causes)
    lines = [
        [
            kind,
            tally[kind, "planted"],
            tally[kind, "caught"],
            tally[kind, "right"] if tally[kind, "known"] else "-",
            tally[kind, "sliced"] if kind in EVEN else "-",
        ]
        for kind in CONCENTRATED + EVEN
    ]
    print_table(["Fault", "Planted", "Caught", "Right cause first", "Slice invented"], lines)
    right, known = (sum(tally[kind, what] for kind in CONCENTRATED + EVEN) for what in ("right", "known"))
    invented, even = (sum(tally[kind, what] for kind in EVEN) for what in ("sliced", "caught"))
    print(f"\nRight cause first: {right} of {known} caught faults that have one, {right / known:.0%} (target: 90%)")
    print(f"Slice invented: {invented} of {even} even faults, {invented / even:.0%} (target: at most 5%)\n")
    return right >= 0.9 * known and invented <= 0.05 * even


def kpis(seed: int) -> bool:
    """The KPIs share the models' daily pattern. One model has long been drifting, and another breaks for a while."""
    random, days = np.random.default_rng(seed), 28
    models = {f"m{n}": scored(parcels(random, LIVE - 14 * DAY, 24 * (14 + days), 40)) for n in range(3)}
    models["m0"].loc[models["m0"].timestamp > LIVE + 5 * DAY, "value"] *= 2
    models["m1"].loc[models["m1"].timestamp.between(LIVE + 20 * DAY, LIVE + 20 * DAY + 8 * HOUR), "litres"] = np.nan
    rows = pd.concat(table.assign(model=name) for name, table in models.items())
    hours = pd.date_range(LIVE, periods=24 * days, freq="h")
    points, onsets = {"timestamp": hours}, {}
    for name in (f"k{n}" for n in range(100)):
        onsets[name] = at = int(random.integers(24 * 15, 24 * days - 12))
        value = 1000 * (1 + 0.5 * np.sin((hours.hour - 7) * np.pi / 12)) * random.normal(1, 0.03, len(hours))
        points[name] = np.where(np.isin(np.arange(len(hours)), range(at, at + 8)), random.uniform(0.4, 0.7), 1) * value
    alerts = alerts_from(
        reference=rows[rows.timestamp < LIVE], predictions=rows[rows.timestamp >= LIVE], kpis=pd.DataFrame(points)
    )
    drops = [
        a for a in alerts if a.model is None and 0 <= a.fired_at - micros(hours[onsets[a.subject]]) < micros(8 * HOUR)
    ]
    blamed = {alert.subject for alert in drops if any(cause["kind"] == "model" for cause in alert.causes)}
    alerted = len({alert.subject for alert in drops})
    print(f"Of 100 KPI drops that no model caused, {alerted} alerted and {len(blamed)} blamed one (target: 5)\n")
    return len(blamed) <= 5


def cost(seed: int) -> bool:
    """CPU seconds to explain one alert whose rows number 100,000, and then a million."""
    spent, explain = {}, Explainer.explain
    for size in (100_000, 1_000_000):
        random, runs = np.random.default_rng(seed), []

        def timed(self: Explainer, *given: object, runs: list[float] = runs) -> object:
            for _ in range(4):  # The first run pays for imports.
                began = time.process_time()
                found = explain(Explainer(self.reader, self.learner, self.window), *given)
                runs.append(time.process_time() - began)
            return found

        rows = parcels(random, LIVE + 7 * HOUR, 1, size)
        tables = {
            "reference": scored(parcels(random, LIVE - 14 * DAY, 14 * 24, 100)),
            "predictions": scored(rows.assign(litres=rows.litres.mask(rows.depot == "C"))),
        }
        with tempfile.TemporaryDirectory() as folder:
            core = Driftline(Config(), Path(folder), lambda: NOW)
            for kind, table in tables.items():
                table.to_parquet(path := Path(folder, "rows.parquet"))
                batches = [batch for _, batch in read_file(path, kind, lambda _: Config().dialect, NOW, model="m")]
                for number, batch in enumerate(batches, 1):
                    part = ReferencePart("one", number, number == len(batches)) if kind == "reference" else None
                    core.events.write(Write(kind, "m", batch.table, micros(NOW), part=part)).result()
            Explainer.explain = timed
            core.monitor.evaluate(NOW)
            Explainer.explain = explain
            assert core.incidents()[0].lead.causes[0]["name"] == "depot=C"
            core.close()
        spent[size] = min(runs)
    ratio = spent[1_000_000] / spent[100_000]
    print(f"Explaining took {spent[100_000]:.3f} and {spent[1_000_000]:.3f} CPU seconds: {ratio:.2f} times (target: 2)")
    return ratio <= 2


def main() -> int:
    parts = {"faults": faults, "kpis": kpis, "cost": cost}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("parts", nargs="*", default=list(parts))
    options = parser.parse_args()
    use_one_thread()
    return int(not all([parts[name](options.seed) for name in options.parts]))  # noqa: C419


if __name__ == "__main__":
    sys.exit(main())
