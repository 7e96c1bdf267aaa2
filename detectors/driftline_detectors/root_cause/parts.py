"""Each row's part in the metric that a finding is about."""

from dataclasses import replace
from datetime import UTC

import numpy as np

from driftline_detectors.features.spec import FeatureSpec
from driftline_detectors.finding import Flags, Floats, Measure
from driftline_detectors.metrics import family, metric_of
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.schema import Schema
from driftline_detectors.summaries import Groups, commonest
from driftline_detectors.summarise import summarise_labels, summarise_rows
from driftline_detectors.tasks import Target

_OF_FEATURES = ("upto", "above", "is", "new", "missing", "non_finite", "mistyped", "outside", "repeats")
_CHUNK = 2000  # Rows summarised at once. With many classes, a column each for every row would be large.
# What a sentence calls the sums that are no metric.
_PHRASES = {
    "is": "the share with that value of {0}",
    "new": "the share with a new value of {0}",
    "non_finite": "the share with a NaN or infinite {0}",
    "mistyped": "the share in which {0} is not a number",
    "outside": "the share with {0} out of range",
    "repeats": "the share with the stuck value of {0}",
    "departed": "the share with another answer",
}


def feature_of(measure: Measure | None) -> str | None:
    return measure[0][1] if measure and measure[0][0] in _OF_FEATURES else None


def name_of(measure: Measure | None) -> str:
    """
    >>> name_of((("above", "income", "52000.0"), ("valid", "income")))
    'the share with income above 52,000'
    """
    if measure is None:
        return family("traffic")[0].phrase
    if found := metric_of(measure):
        return found[0].phrase.format(found[1])
    kind, *about = measure[0]
    if kind in ("upto", "above"):
        return f"the share with {about[0]} {'above' if kind == 'above' else 'of at most'} {float(about[1]):,.10g}"
    return _PHRASES.get(kind, "the figure").format(*about)


def needs_labels(measure: Measure) -> bool:
    if found := metric_of(measure):
        return found[0].basis == "labels"
    return measure[0][0] not in (*_OF_FEATURES, "departed", "refused")


def parts_of(rows: Rows, measure: Measure, target: Target, schema: Schema, after: Flags) -> tuple[Floats, Flags]:
    """Each row's value, and whether it counts. A row is summarised as a window would be, as a group of one."""
    column, among = measure
    if (found := metric_of(measure)) and (own := found[0].parts(rows, target, after)) is not None:
        return np.nan_to_num(own), ~np.isnan(own)
    if column[0] == "above":
        values, usable = parts_of(rows, (("upto", *column[1:]), among), target, schema, after)
        return 1 - values, usable
    name = feature_of(measure)
    feature = (rows.features | rows.outputs).get(name or "")
    if column[0] == "repeats":
        categories = feature.categories if feature else Categorical.of([None] * len(rows))
        return categories.equals(next(iter(commonest(categories[after], 1)), None)).astype(float), categories.codes >= 0
    spec = replace(schema.specs.get(name or "", FeatureSpec("number")), clocks=[], cuts=[], scores=[], categories=[])
    if column[0] in ("upto", "is"):
        spec = replace(spec, cuts=[float(column[2])]) if column[0] == "upto" else replace(spec, categories=[column[2]])
    named = [column[-1]] if len(column) > 1 and not name else []
    schema = Schema(named or schema.classes[:1], {name: spec} if name else {})
    rows, parts = replace(rows, features={name: feature} if name and feature else {}), []
    for start in range(0, len(rows), _CHUNK):
        some = rows[np.arange(start, min(start + _CHUNK, len(rows)))]
        each = Groups(np.arange(len(some)), len(some))
        if needs_labels(measure):
            sums = summarise_labels(some, each, target, schema)
        else:
            sums = summarise_rows(some, each, schema, UTC, target)
        parts.append(np.array([sums.get(key, np.zeros(len(some))) for key in measure], float))
    values, counts = np.hstack(parts)
    return values, counts > 0
