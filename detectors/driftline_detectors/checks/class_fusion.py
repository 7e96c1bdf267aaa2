"""One class is absorbed by another, in predictions or in labels.

It is read from the class mix: one class all but vanishes while one other gains most of what it lost. Blind to a class
that is shared out among several, which is only `class_imbalance`.
"""

import json

from driftline_detectors.stats.signals import Evidence, PooledCheck, Reference, Signal, class_labels
from driftline_detectors.wording import percent

MIN_EFFECT = 0.1
_LEFT = 0.2
_ABSORBED = 0.65


def _signals(known: Reference, kind: str, among: str) -> list[Signal]:
    shares = {name: known.total(kind, name) / max(known.total(among), 1) for name in known.classes}
    return [
        Signal(
            "class_fusion",
            f"{kind}/{name}",
            name,
            (kind, name),
            (among,),
            MIN_EFFECT,
            side=-1,
            beyond=_LEFT * share,
            labels=class_labels(name),
        )
        for name, share in shares.items()
        if known.target.task == "multiclass" and known.total(kind, name) >= 10
    ]


def describe(seen: Evidence) -> str | None:
    (kind, gone), among = seen.signal.sum, seen.signal.count
    rows = max(float(seen.reference[among][0]), 1)
    shares = {
        name: (float(seen.reference[kind, name][0]) / rows, seen.total(kind, name) / seen.rows)
        for name in seen.sums.named(kind)
    }
    heir = max(shares, key=lambda name: shares[name][1] - shares[name][0])
    before, after = shares[heir]
    surely_gained, lost = after - before - 2 * (after * (1 - after) / seen.rows) ** 0.5, seen.expected - seen.observed
    if not _ABSORBED * lost <= surely_gained <= 2 * lost:
        return None
    what, noun = ("predictions", "row") if kind == "predicted" else ("labels", "labelled row")
    fell = f"class {gone} fell from {percent(seen.expected)} to {percent(seen.observed)} of {what}"
    rose = f"class {heir} took its place, from {percent(before)} to {percent(after)} {seen.extent(noun)}"
    return f"{fell} and {rose}; if that is intended, set class_map: {json.dumps({gone: heir}, ensure_ascii=False)}"


CHECK = PooledCheck(
    0.02,
    describe,
    of_rows=lambda known: _signals(known, "predicted", "classified"),
    of_labels=lambda known: _signals(known, "label", "labelled"),
    needs="applies to models with three or more classes",
)
