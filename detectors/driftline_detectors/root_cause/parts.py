"""Each row's part in the metric that a finding is about."""

from dataclasses import replace
from datetime import UTC

import numpy as np

from driftline_detectors.features import lists
from driftline_detectors.features.spec import FeatureSpec
from driftline_detectors.finding import Flags, Floats, Measure
from driftline_detectors.metrics import family, metric_of
from driftline_detectors.rows import Categorical, Feature, Rows
from driftline_detectors.schema import Schema
from driftline_detectors.stats.signals import ratio
from driftline_detectors.summaries import Column, Groups, commonest
from driftline_detectors.summarise import summarise_labels, summarise_rows
from driftline_detectors.tasks import Target
from driftline_detectors.wording import MIN_ROWS_SHOWN, category

_CHUNK = 2000  # Rows summarised at once. With many classes, a column each for every row would be large.
# What a sentence calls the sums of features that are no metric.
_PHRASES = {
    "is": "the share with that value of {0}",
    "between": "the share with {0} between {1} and {2}",
    "new": "the share with a new value of {0}",
    "non_finite": "the share with a NaN or infinite {0}",
    "mistyped": "the share in which {0} is of the wrong type",
    "outside": "the share with {0} out of range",
    "repeats": "the share with the stuck value of {0}",
    "spike": "the share with that one value of {0}",
    "bucket": "the share with that one value of {0}",
    "duplicates": "the share with a repeated value of {0}",
    "familiar": "the share with a known value of {0}",
    "reformatted": "the share with {0} in an unusual format",
    "empty": "the share in which {0} is empty",
    "null": "the share without {0}",
    "mismatched": "the share with an unusual combination of {0} and {1}",
}
_OF_FEATURES = ("upto", "above", "missing", *_PHRASES)
_ONE_VALUE = ("repeats", "spike", "between", "bucket", "reformatted")
_TAKEN_OVER = 0.05  # A value is named as a cause from this share of the rows.


def features_of(measure: Measure | None) -> list[str]:
    """Those that were measured: none, one, or a pair."""
    if not measure or measure[0][0] not in _OF_FEATURES:
        return []
    return list(measure[0][1:]) if measure[0][0] == "mismatched" else [lists.owner(measure[0][1])]


def value_of(rows: Rows, measure: Measure, after: Flags) -> str | None:
    """The value that has taken over, if that is what was measured, and if enough rows share it."""
    if measure[0][0] not in _ONE_VALUE:
        return None
    categories = _values(rows, measure[0][1])
    value = next(iter(commonest(categories[after], 1)), None)
    fewest = max(MIN_ROWS_SHOWN, _TAKEN_OVER * after.sum())
    return category(value) if value and categories[after].equals(value).sum() >= fewest else None


def _values(rows: Rows, name: str) -> Categorical:
    feature = (rows.features | rows.outputs).get(owner := lists.owner(name))
    if feature and name != owner:
        part = name.removeprefix(lists.part_name(owner, ""))
        feature = lists.split(feature, [part], rows.times)[part][0]
    found = (feature or Feature()).categories
    return found if len(found.codes) else Categorical(np.full(len(rows), -1), [])


def _narrowed(spec: FeatureSpec, column: Column) -> FeatureSpec:
    """With the column's own cut or value, which a newer reference may lack, and without what it does not need."""
    if column[0] == "upto":
        edges = [edge for cut, edge in zip(spec.cut_names, spec.edges, strict=False) if cut == column[2]]
        return FeatureSpec("number", [float(column[2])], edges)
    if column[0] == "is":
        return FeatureSpec("category", categories=[column[2]], exact=spec.exact)
    return replace(spec, clocks=[], spike=0)


def name_of(measure: Measure | None) -> str:
    """
    >>> name_of((("above", "income", "52000.0"), ("valid", "income")))
    'the share with income above 52,000'
    """
    if measure is None:
        return family("traffic")[0].phrase
    if found := metric_of(measure):
        return found[0].phrase.format(found[1])
    kind, *about = measure[0][0], *map(lists.title, measure[0][1:])
    if kind in ("upto", "above"):
        return f"the share with {about[0]} {'above' if kind == 'above' else 'of at most'} {float(about[1]):,.10g}"
    return "the share with another answer" if kind == "departed" else _PHRASES.get(kind, "the figure").format(*about)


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
    if column[0] in ("repeats", "spike", "duplicates"):  # These compare rows with each other.
        categories = _values(rows, column[1])
        if column[0] == "duplicates":
            common = np.append(categories[after].counts() > 1, False)
            return common[categories.codes].astype(float), categories.codes >= 0
        return categories.equals(next(iter(commonest(categories[after], 1)), None)).astype(float), categories.codes >= 0
    names, sent = features_of(measure), rows.features | rows.outputs
    specs = {name: schema.specs.get(name, FeatureSpec("number")) for name in names}
    for name, spec in specs.items():
        parts_too = {
            part: _narrowed(own, column) for part, own in spec.parts.items() if lists.part_name(name, part) == column[1]
        }
        specs[name] = replace(spec, parts=parts_too) if parts_too else _narrowed(spec, column)
    named = [column[-1]] if len(column) > 1 and not names else []
    schema = Schema(named or schema.classes[:1], specs, [pair for pair in schema.pairs if pair.names == column[1:]])
    rows, parts = replace(rows, features={name: sent[name] for name in names if name in sent}), []
    for start in range(0, len(rows), _CHUNK):
        some = rows[np.arange(start, min(start + _CHUNK, len(rows)))]
        each = Groups(np.arange(len(some)), len(some))
        if needs_labels(measure):
            sums = summarise_labels(some, each, target, schema)
        else:
            sums = summarise_rows(some, each, schema, UTC, target)
        parts.append(np.array([sums.get(key, np.zeros(len(some))) for key in measure], float))
    values, counts = np.hstack(parts)
    return ratio(values, counts, 0) if among[0] == "weighed" else values, counts > 0
