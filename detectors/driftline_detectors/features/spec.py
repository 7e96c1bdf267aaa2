"""What kind of thing each feature is, and the bins in which its values are counted."""

import math
import re
from dataclasses import dataclass, field
from datetime import tzinfo
from functools import cached_property
from typing import Literal

import numpy as np

from driftline_detectors.features.clocks import clocks_of
from driftline_detectors.features.location import normal_scores
from driftline_detectors.finding import Floats
from driftline_detectors.rows import Feature
from driftline_detectors.summaries import commonest

Kind = Literal["number", "category", "ignore", "id", "text", "time"]

# A fault in one slice shows in the tails long before it moves the median.
_QUANTILES = [0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99]
_BULK = [0.001, 0.999]  # A number is out of range when it is farther outside these quantiles than they are apart.
_ROWS_FOR_SIGN = 1000  # After so many numbers and no negative one, a negative one is out of range.
_FEWEST_FOR_CUTS = 6  # A number with fewer distinct values is counted only by value.
_ROWS_PER_VALUE = 5  # With so many rows for each distinct value, a number has `few_values`.
_MOST_CLOCK_VALUES = 366  # A number with more distinct values is no part of a timestamp.
_MAX_CATEGORIES = 32  # So many of the commonest values are counted one by one,
_COMMON_ROWS, _COMMON_SHARE = 5, 0.002  # if each has so many rows, and this share of them.
_RARE_ROWS = 2  # A value with no more rows than this is not `known`.
_MAX_KNOWN, _RARE_SHARE = 1000, 0.01  # With more known values, or more rows of rare ones, a new value means nothing.
_ROWS_FOR_KIND = 20  # With fewer values, a feature is never taken for an id, a Unix time or free text.
_TEXT_SHARE = 0.1  # A feature is not a number when more than this share of its values are text.
_DATE_SHARE = 0.9  # Text is a time when this share of it looks like one,
_DISTINCT_SHARE = 0.5  # and free text when more than this share of its values are distinct.
_EXPECTED_REPEATS = 20  # Whole numbers are ids if none repeats where chance would give so many repeats,
_ID_VALUES, _ID_CORRELATION = 100, 0.95  # or if more than so many distinct ones rise with time as closely as this.
_DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?:\d\d")
_UNIX_SECONDS = (1e9, 2.2e9)


@dataclass(frozen=True)
class FeatureSpec:
    """Ids, text and times are recognised only so as to be left alone."""

    kind: Kind
    cuts: list[float] = field(default_factory=list)
    bounds: tuple[float, float] | None = None
    """Beyond these a number is far out of range."""
    categories: list[str] = field(default_factory=list)
    """The commonest values of a category, or of a number with few of them, such as a code."""
    known: list[str] | None = None
    """Every value seen more than twice, unless there are so many that a new one means nothing."""
    clocks: list[str] = field(default_factory=list)
    """The parts of the timestamp, such as the hour, that this feature may be a copy of."""
    few_values: bool = False
    """Whether many rows share each value, as they would if it were the same for everyone at a given time."""
    scores: list[float] = field(default_factory=list)
    """The normal score of each bin between the cuts."""

    @property
    def watched(self) -> bool:
        return self.kind in ("number", "category")

    @cached_property
    def cut_names(self) -> list[str]:
        """The cuts, as the columns of a summary name them."""
        return [repr(cut) for cut in self.cuts]


def spec_of(feature: Feature, times: Floats, zone: tzinfo, kind: Kind | None = None) -> FeatureSpec:
    """Decided from a reference's values, unless the owner gave the `kind`.

    >>> from datetime import UTC
    >>> spec_of(Feature(np.arange(5000.0, 6000.0)), np.full(1000, np.nan), UTC).kind
    'id'
    """
    kind = kind or _kind(feature, times)
    if kind not in ("number", "category"):
        return FeatureSpec(kind)
    numbers = feature.finite()
    distinct = len(np.unique(numbers))
    clocks = clocks_of(feature, times, zone) if distinct <= _MOST_CLOCK_VALUES else []
    cuts = _cuts(numbers) if kind == "number" and distinct >= _FEWEST_FOR_CUTS else []
    if cuts and (distinct > _MAX_CATEGORIES or (numbers % 1).any()):
        few_values = distinct <= len(numbers) / _ROWS_PER_VALUE
        scores = normal_scores(numbers, cuts)
        return FeatureSpec(kind, cuts, _bounds(numbers), clocks=clocks, few_values=few_values, scores=scores)
    values = (Feature(feature.numbers) if kind == "number" else feature).categories
    counts = dict(zip(values.names, values.counts().tolist(), strict=True))
    total = sum(counts.values())
    known = sorted(name for name, count in counts.items() if count > _RARE_ROWS)
    closed = 0 < len(known) <= _MAX_KNOWN and sum(n for n in counts.values() if n <= _RARE_ROWS) <= _RARE_SHARE * total
    fewest = max(_COMMON_ROWS, _COMMON_SHARE * total)
    common = [name for name in commonest(values, _MAX_CATEGORIES) if counts[name] >= fewest]
    return FeatureSpec(kind, cuts, None, common, known if closed else None, clocks, True, normal_scores(numbers, cuts))


def _kind(feature: Feature, times: Floats) -> Kind:
    numbers = feature.finite()
    counts = feature.text.counts() if feature.text else np.zeros(0)
    if feature.text and counts.sum() > _TEXT_SHARE * (len(numbers) + counts.sum()):
        dates = sum(count for name, count in zip(feature.text.names, counts, strict=True) if _DATE.match(name))
        if dates >= _DATE_SHARE * counts.sum():
            return "time"
        varied = counts.sum() >= _ROWS_FOR_KIND and np.count_nonzero(counts) > _DISTINCT_SHARE * counts.sum()
        return "text" if varied else "category"
    if len(numbers) < _ROWS_FOR_KIND:
        return "number"
    low, high, distinct = numbers.min(), numbers.max(), len(np.unique(numbers))
    if any(_UNIX_SECONDS[0] < low / unit and high / unit < _UNIX_SECONDS[1] for unit in (1, 1e3, 1e6, 1e9)):
        return "time"
    if (numbers % 1).any():
        return "number"
    if low >= 19700101 and high <= 21001231 and (numbers % 100 <= 31).all() and (numbers % 10000 <= 1231).all():
        return "time"
    # Measurements this closely packed would repeat; serial numbers do not.
    if distinct == len(numbers) and high - low < distinct**2 / (2 * _EXPECTED_REPEATS):
        return "id"
    assert feature.numbers is not None
    when = times[np.isfinite(feature.numbers)]
    if distinct > _ID_VALUES and np.isfinite(when).all() and np.ptp(when) > 0:
        correlation = np.corrcoef(numbers.argsort().argsort(), when.argsort().argsort())[0, 1]
        return "id" if correlation > _ID_CORRELATION else "number"
    return "number"


def rounded(value: float, spread: float) -> float:
    """Round enough to read well in a sentence, and to be nobody's own value."""
    return float(round(value, 2 - math.floor(math.log10(spread)))) if 0 < spread < math.inf else float(value)


def _cuts(numbers: Floats) -> list[float]:
    quantiles = np.quantile(numbers, _QUANTILES, method="inverted_cdf").tolist()
    spread = quantiles[-3] - quantiles[2] or quantiles[-1] - quantiles[0]
    return sorted({rounded(value, min(spread, abs(value))) for value in quantiles})


def _bounds(numbers: Floats) -> tuple[float, float]:
    low, high = np.quantile(np.clip(numbers, -1e300, 1e300), _BULK).tolist()
    reach = high - low
    lowest = max(low - reach, 0) if numbers.min() >= 0 and len(numbers) >= _ROWS_FOR_SIGN else low - reach
    return rounded(lowest, reach), rounded(high + reach, reach)
