"""How each feature is counted: in which bins, by which values, and with what kept of the reference."""

from dataclasses import dataclass, field, replace
from datetime import tzinfo
from functools import cached_property

import numpy as np

from driftline_detectors.features import lists
from driftline_detectors.features.bursts import least_spike
from driftline_detectors.features.clocks import clocks_of
from driftline_detectors.features.kinds import ROWS_FOR_KIND, Kind, kind_of, looks_like_codes
from driftline_detectors.features.location import normal_scores
from driftline_detectors.features.rounding import FewValues, bounds_of, central_bands, cuts_of, denoised, widened
from driftline_detectors.features.vocabulary import Vocabulary, recurrence, steady_values, vocabulary_of
from driftline_detectors.finding import Floats
from driftline_detectors.rows import Feature, spelled
from driftline_detectors.stats.calendar import HOUR
from driftline_detectors.summaries import Column, commonest
from driftline_detectors.wording import MIN_ROWS_SHOWN

_FEWEST_FOR_CUTS = 6  # A number with fewer distinct values is counted only by value.
_ROWS_PER_VALUE = 5  # With so many rows for each distinct value, a number has `few_values`.
_MOST_CLOCK_VALUES = 366  # A number with more distinct values is no part of a timestamp.
_MAX_CATEGORIES = 32  # So many of the commonest values are counted one by one,
_COMMON_ROWS, _COMMON_SHARE = 5, 0.002  # if each has so many rows, and this share of them.
# The same for codes, ids and text, whose values also need enough rows to be shown.
_MOST_LARGE, _LARGE_SHARE = 16, 0.02
_RARE_ROWS = 2  # A value with no more rows than this is not `known`.
_MAX_KNOWN, _RARE_SHARE = 1000, 0.01  # With more known values, or more rows of rare ones, a new value means nothing.
_TURNS_OVER = 100, 0.97  # Nor does it among so many values, if fewer rows than this share have one that recurs.
_BUSY = 20  # With so many rows an hour, a window can show by itself that one value of a number has taken over.
_UNIQUE = 0.9  # An undated time with fewer distinct values than this may be the same for all the rows of a window.
_FIELD_SHARE = 0.05  # A field of an object that fewer rows have is likely an id used as a key.


@dataclass(frozen=True)
class FeatureSpec:
    kind: Kind
    cuts: list[float] = field(default_factory=list)
    edges: list[float] = field(default_factory=list)
    """Where values are really divided, if not at the cuts themselves."""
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
    exact: FewValues | None = None
    """For numbers that are counted by value."""
    spike: int = 0
    """The rows of a window that must share a value of a number for it to be a spike; 0 if that is not watched."""
    bands: list[tuple[list[float], list[float]]] = field(default_factory=list)
    """Where windows may be too small to show a spike: the cuts and the edges of the ranges that one would fill."""
    vocabulary: Vocabulary | None = None
    parts: dict[str, "FeatureSpec"] = field(default_factory=dict)
    """Of a list."""

    @property
    def watched(self) -> bool:
        return self.kind != "ignore"

    @property
    def binned(self) -> bool:
        """Whether a few bins describe it, so that it can be an input of a model, or the condition of a slice."""
        return self.kind in ("number", "category")

    @cached_property
    def cut_names(self) -> list[str]:
        """The cuts, as the columns of a summary name them."""
        return [repr(cut) for cut in self.cuts]

    @cached_property
    def limits(self) -> tuple[float, float]:
        return widened(*self.bounds) if self.bounds else (-np.inf, np.inf)

    def band_columns(self, name: str) -> list[Column]:
        return [("between", name, *map(repr, cuts)) for cuts, _ in self.bands]

    def with_parts(self, name: str) -> dict[str, "FeatureSpec"]:
        """Itself and its parts, by the names that their columns have."""
        return {name: self} | {lists.part_name(name, part): spec for part, spec in self.parts.items()}

    def without_noise(self, feature: Feature) -> Feature:
        """With numbers that are known values but for rounding set to those values."""
        if not self.exact or feature.numbers is None or self._spellings.issuperset(feature.categories.names):
            return feature
        return replace(feature, numbers=self.exact.matched(feature.numbers))

    @cached_property
    def _spellings(self) -> set[str]:
        return set(map(spelled, self.exact.values if self.exact else ()))


def spec_of(feature: Feature, times: Floats, zone: tzinfo, kind: Kind | None = None) -> FeatureSpec:
    """Decided from a reference's values, unless the owner gave the `kind`.

    >>> from datetime import UTC
    >>> spec_of(Feature(np.arange(5000.0, 6000.0)), np.full(1000, np.nan), UTC).kind
    'id'
    """
    sparse = feature.nested and np.mean(feature.keys >= 0) < _FIELD_SHARE
    kind = kind or ("ignore" if sparse else kind_of(feature, times))
    if kind == "ignore":
        return FeatureSpec(kind)
    if kind == "list":
        parts = lists.split(feature, lists.parts_in(feature), times).items()
        specs = {
            part: spec_of(own, times, zone, "number" if part == lists.LENGTH else None) for part, (own, _) in parts
        }
        return FeatureSpec(kind, parts={part: replace(spec, clocks=[]) for part, spec in specs.items()})
    if kind not in ("number", "category"):
        return FeatureSpec(kind, vocabulary=_vocabulary(feature, times, kind))
    numbers = feature.finite()
    distinct, counts = np.unique(numbers, return_counts=True)
    clocks = clocks_of(feature, times, zone) if len(distinct) <= _MOST_CLOCK_VALUES else []
    exact = np.unique(denoised(distinct))
    cuts, edges = cuts_of(numbers, distinct) if kind == "number" and len(exact) >= _FEWEST_FOR_CUTS else ([], [])
    spec = FeatureSpec(kind, cuts, edges, clocks=clocks, scores=normal_scores(numbers, edges))
    own = Feature(feature.numbers) if kind == "number" and feature.numbers is not None else feature
    if not cuts or (len(exact) <= _MAX_CATEGORIES and not (exact % 1).any()):
        spec = replace(spec, exact=FewValues(exact.tolist()) if 0 < len(exact) <= _MAX_KNOWN else None)
        return _by_value(replace(spec, few_values=True), spec.without_noise(own), times)
    spec = replace(spec, bounds=bounds_of(numbers), few_values=len(distinct) <= len(numbers) / _ROWS_PER_VALUE)
    if clocks:
        return spec
    if looks_like_codes(distinct, counts):
        return replace(spec, vocabulary=_vocabulary(own, times, kind))
    spike, hours = least_spike(own.keys, counts, times), np.unique(times[np.isfinite(times)] // HOUR)
    busy = 0 < _BUSY * len(hours) <= len(numbers)
    return replace(spec, spike=spike, bands=central_bands(numbers, distinct) if spike and not busy else [])


def _by_value(spec: FeatureSpec, feature: Feature, times: Floats) -> FeatureSpec:
    values = (Feature() if spec.kind == "number" and feature.numbers is None else feature).categories
    counts = dict(zip(values.names, values.counts().tolist(), strict=True))
    total = sum(counts.values())
    known = sorted(name for name, count in counts.items() if count > _RARE_ROWS)
    closed = 0 < len(known) <= _MAX_KNOWN and sum(n for n in counts.values() if n <= _RARE_ROWS) <= _RARE_SHARE * total
    if closed and len(known) > _TURNS_OVER[0] and np.isfinite(times).any():
        closed = recurrence(feature, times)[2] >= _TURNS_OVER[1]
    fewest = max(_COMMON_ROWS, _COMMON_SHARE * total)
    common = [name for name in commonest(values, _MAX_CATEGORIES) if counts[name] >= fewest]
    spec = replace(spec, categories=common, known=known if closed else None)
    if len(counts) <= _MAX_CATEGORIES or spec.clocks:
        return spec
    if closed:
        keys = {name: int(feature.keys[values.equals(name).argmax()]) for name in common}
    else:
        keys = steady_values(feature, times, _MAX_CATEGORIES, fewest)
    return replace(spec, categories=list(keys), vocabulary=vocabulary_of(feature, times, keys, closed, written=True))


def _vocabulary(feature: Feature, times: Floats, kind: Kind) -> Vocabulary | None:
    keys = feature.keys[feature.keys >= 0]
    if len(keys) < ROWS_FOR_KIND:
        return None
    fewest = max(MIN_ROWS_SHOWN, _LARGE_SHARE * len(keys))
    common = {} if kind == "time" else steady_values(feature, times, _MOST_LARGE, fewest)
    found = vocabulary_of(feature, times, common, closed=False, written=kind != "number")
    if kind != "time":
        return found
    # Time moves on, so its values need not recur.
    shared = np.isnan(times).all() and len(np.unique(keys)) < _UNIQUE * len(keys)
    return Vocabulary(buckets=0 if shared else found.buckets, weight=found.weight, format=found.format)
