"""Each row's part in the figure that a finding is about."""

from dataclasses import replace
from datetime import UTC

import numpy as np

from driftline_detectors.features.spec import FeatureSpec
from driftline_detectors.finding import Flags, Floats, Measure
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.summaries import Groups, WindowSummaries, commonest
from driftline_detectors.summarise import Schema, summarise_labels, summarise_rows
from driftline_detectors.tasks.target import Target

_OF_FEATURES = ("upto", "above", "is", "new", "missing", "non_finite", "mistyped", "outside", "repeats")
_OF_OUTPUTS = ("predicted", "score", "prediction")
_OF_STUDIES = ("expected", "departed")
_CHUNK = 2000
_NAMES = {
    "is": "the share with that value of {0}",
    "new": "the share with a new value of {0}",
    "missing": "the share without {0}",
    "non_finite": "the share with a NaN or infinite {0}",
    "mistyped": "the share in which {0} is not a number",
    "outside": "the share with {0} out of range",
    "repeats": "the share with the stuck value of {0}",
    "predicted": "the share predicted as {0}",
    "label": "the share labelled {0}",
    "score": "the mean score",
    "prediction": "the mean prediction",
    "right": "accuracy",
    "expected": "the estimate",
    "departed": "the share with another answer",
    "hit": "the precision of class {0}",
    "recall": "the recall of class {0}",
    "loss": "log loss",
    "miss": "the mean absolute error",
    **dict.fromkeys(("gap", "surplus", "error"), "the gap between predicted and observed"),
}


def feature_of(measure: Measure | None) -> str | None:
    return measure[0][1] if measure and measure[0][0] in _OF_FEATURES else None


def name_of(measure: Measure | None) -> str:
    """
    >>> name_of((("above", "income", "52000.0"), ("valid", "income")))
    'the share with income above 52,000'
    """
    if measure is None:
        return "volume"
    (kind, *about), among = measure
    if kind in ("upto", "above"):
        return f"the share with {about[0]} {'above' if kind == 'above' else 'of at most'} {float(about[1]):,.10g}"
    return _NAMES.get("recall" if (kind, among[0]) == ("hit", "label") else kind, "the figure").format(*about)


def needs_labels(measure: Measure) -> bool:
    return measure[0][0] not in (*_OF_FEATURES, *_OF_OUTPUTS, *_OF_STUDIES, "refused")


def parts_of(rows: Rows, measure: Measure, target: Target, schema: Schema, after: Flags) -> tuple[Floats, Flags]:
    """Each row's value, and whether it counts. A row is summarised as a window would be, as a group of one."""
    column, among = measure
    if column[0] == "above":
        values, usable = parts_of(rows, (("upto", *column[1:]), among), target, schema, after)
        return 1 - values, usable
    name = feature_of(measure)
    feature = (rows.features | rows.outputs).get(name or "")
    if column[0] == "repeats":
        words = feature.categories if feature else Categorical.of([None] * len(rows))
        return words.equals(next(iter(commonest(words[after], 1)), None)).astype(float), words.codes >= 0
    shape = replace(schema.specs.get(name or "", FeatureSpec("number")), clocks=[], cuts=[], categories=[])
    if column[0] in ("upto", "is"):
        shape = (
            replace(shape, cuts=[float(column[2])]) if column[0] == "upto" else replace(shape, categories=[column[2]])
        )
    named = [column[-1]] if len(column) > 1 and not name else []
    schema = Schema(named or schema.classes[:1], {name: shape} if name else {})
    rows, parts = replace(rows, features={name: feature} if name and feature else {}), []
    for start in range(0, len(rows), _CHUNK):  # With many classes, a column each for every row would be large.
        some = rows[np.arange(start, min(start + _CHUNK, len(rows)))]
        each = Groups(np.arange(len(some)), len(some))
        sums = (
            summarise_labels(some, each, target, schema)
            if needs_labels(measure)
            else summarise_rows(some, each, schema, UTC)
        )
        parts.append(
            WindowSummaries.of(some.times, {key: sums[key] for key in measure if key in sums}).take([column, among])
        )
    values, counts = np.concatenate(parts).T
    return values, counts > 0
