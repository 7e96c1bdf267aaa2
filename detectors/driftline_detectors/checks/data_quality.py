"""Inputs break: values go missing, stop being finite or numbers, stick, or leave their range; rows are refused.

Blind to breakage that the reference already had, and to wrong values that look plausible.
"""

from driftline_detectors.stats.signals import Evidence, PooledCheck, Reference, Signal
from driftline_detectors.summaries import Column
from driftline_detectors.wording import figures, percent

MIN_EFFECT = 0.1
"""From none to 0.25% of rows. It is doubled where gaps are routine, as they then follow who arrives: 10% to 17%."""
ROW_FIELDS = ("id", "timestamp", "prediction", "score", "proba", "label", "version", "embedding", "features")


def signals(known: Reference) -> list[Signal]:
    def watch(name: str, column: Column, among: Column, beyond: float | None = None) -> Signal:
        effect = MIN_EFFECT * (2 if known.total(*column) > 0.02 * known.total(*among) else 1)
        topic, labels = f"{name}/stuck" if beyond else name, known.feature_labels(name)
        return Signal("data_quality", topic, name, column, among, effect, side=1, beyond=beyond, labels=labels)

    chosen = [watch(field, ("refused", field), ("offered",)) for field in ROW_FIELDS]
    for name, shape in known.schema.specs.items():
        if shape.watched:
            chosen += [watch(name, ("missing", name), ("rows",)), watch(name, ("non_finite", name), ("rows",))]
            chosen += [watch(name, ("mistyped", name), ("rows",))] if shape.kind == "number" else []
            chosen += [watch(name, ("outside", name), ("valid", name))] if shape.bounds else []
            if known.total("repeats", name) < 0.8 * known.total("pairs", name):
                chosen.append(watch(name, ("repeats", name), ("pairs", name), beyond=0.995))
    return chosen


def describe(seen: Evidence) -> str:
    kind, name = seen.signal.sum[0], seen.signal.subject or ""
    if kind == "refused":
        return f"{percent(seen.observed)} of predictions were refused for their {name} {seen.extent()}"
    if kind == "repeats":
        return f"{name} is stuck: it no longer changes from row to row {seen.extent(rows=seen.total('valid', name))}"
    before, after = seen.expected, seen.observed
    if kind == "outside":
        low, high = seen.schema.specs[name].bounds or (0, 0)
        fault = "is far out of range (below {} or above {})".format(*figures(low, high))
    else:
        fault = {"non_finite": "is NaN or infinite", "mistyped": "is not a number"}.get(kind, "is missing")
    usual = percent(before) if before * seen.reference_rows >= 1 else "none"
    return f"{name} {fault} in {percent(after)} of predictions, up from {usual} {seen.extent()}"


CHECK = PooledCheck(0.1, describe, of_rows=signals)
