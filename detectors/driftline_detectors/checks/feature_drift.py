"""A feature's values shift: the share below each of nine reference quantiles, in each category, or never seen before.

Blind to changes in how features go together, and to a shift spread thinly over many small categories.
"""

from driftline_detectors.features.spec import FeatureSpec
from driftline_detectors.stats.signals import Evidence, PooledCheck, Reference, Signal
from driftline_detectors.summaries import Column
from driftline_detectors.wording import MIN_ROWS_SHOWN, category, percent, percents

MIN_EFFECT = 0.12  # 50% becoming 56%, or 1% becoming 2.5%


def _columns(name: str, shape: FeatureSpec) -> list[Column]:
    cuts: list[Column] = [("upto", name, repr(cut)) for cut in shape.cuts]
    return cuts + [("is", name, value) for value in shape.categories] + ([("new", name)] if shape.known else [])


def signals(known: Reference) -> list[Signal]:
    chosen = []
    for name, shape in known.schema.specs.items():
        # A number that holds still within a window, like the temperature, has had too few chances to show its range.
        still = shape.cuts and known.total("repeats", name) > 0.9 * known.total("pairs", name)
        if not (known.young and still):
            for column in _columns(name, shape):
                new = column[0] == "new"
                signal = Signal(
                    "feature_drift",
                    name,
                    name,
                    column,
                    ("valid", name),
                    MIN_EFFECT,
                    side=int(new),
                    headline=new,
                    labels=known.feature_labels(name),
                )
                chosen.append(signal)
    return chosen


def describe(seen: Evidence) -> str:
    kind, name, *value = seen.signal.sum
    before, after = seen.expected, seen.observed
    if kind == "new":
        common = sorted(seen.sums.named("new", name), key=lambda word: -seen.total("new", name, word))[:3]
        quoted = [category(word) for word in common if seen.total("new", name, word) >= MIN_ROWS_SHOWN]
        values = (
            f"values that the reference lacks ({', '.join(quoted)})" if quoted else "values that the reference lacks"
        )
        return f"{name} has {values} in {percent(after)} of predictions {seen.extent()}"
    if kind == "is":
        shared = max(after * seen.rows, before * seen.reference_rows) >= MIN_ROWS_SHOWN
        what = f"{name} = {category(value[0])}" if shared else f"one rare value of {name}"
    elif after > before:
        what = f"{name} of at most {float(value[0]):,.10g}"
    else:
        what, before, after = f"{name} above {float(value[0]):,.10g}", 1 - before, 1 - after
    verb = "rose" if after > before else "fell"
    usual, now = percents(before, after)
    return f"{what} {verb} from {usual} to {now} of predictions {seen.extent()}"


CHECK = PooledCheck(0.17, describe, of_rows=signals, needs="needs features that are numbers or categories")
