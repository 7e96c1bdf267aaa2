"""Counts the values of features into sums. Many features go through each step together, as the rows of one matrix."""

from collections.abc import Mapping
from datetime import tzinfo
from itertools import islice

import numpy as np
from numpy.typing import NDArray

from driftline_detectors.features import lists
from driftline_detectors.features.bursts import count_spikes
from driftline_detectors.features.clocks import matches_clock
from driftline_detectors.features.spec import FeatureSpec
from driftline_detectors.features.vocabulary import count_vocabulary
from driftline_detectors.finding import Flags, Floats
from driftline_detectors.rows import Categorical, Feature
from driftline_detectors.summaries import Column, Groups, commonest

_CELLS_AT_ONCE = 100_000  # A matrix of this size stays in the processor's cache.
_NEW_VALUES_NAMED = 3  # Of the values that the reference lacks, so many of the commonest get a count of their own.
_LARGEST = 1e100  # Numbers are clipped to this, so that their sum cannot overflow.
_UNWATCHED = FeatureSpec("ignore")
_ABOUT_PRESENCE = ("present", "non_finite", "mistyped")

Sums = dict[Column, Floats]


def count_features(
    features: Mapping[str, Feature], specs: Mapping[str, FeatureSpec], groups: Groups, times: Floats, zone: tzinfo
) -> Sums:
    """Of a feature without a spec, only what needs no reference: how many values there are, and how many not finite.

    In a group where a feature is a copy of the clock, its values are not counted.

    >>> from datetime import UTC
    >>> age, spec = Feature(np.array([20, 30, 70, np.inf])), FeatureSpec("number", cuts=[40.0])
    >>> sums = count_features({"age": age}, {"age": spec}, Groups.one(4), np.zeros(4), UTC)
    >>> [int(sums[column][0]) for column in [("valid", "age"), ("non_finite", "age"), ("upto", "age", "40.0")]]
    [3, 1, 2]
    """
    sums: Sums = {}
    rest, rows = iter(features.items()), groups.count()
    while some := dict(islice(rest, _CELLS_AT_ONCE // max(len(groups.codes), groups.size, 1) + 1)):
        chosen = {name: specs.get(name, _UNWATCHED) for name in some}
        for name, own in _count(some, chosen, groups, rows).items():
            sums |= own
            if chosen[name].vocabulary:
                sums |= _count_many_values(name, some[name], chosen[name], groups, times)
            if chosen[name].parts:
                sums |= _count_list(name, some[name], chosen[name], groups, times, zone)
            if name in specs and specs[name].clocks:
                counted = ~matches_clock(some[name], specs[name].clocks, times, zone, groups)
                sums |= {column: values * counted for column, values in own.items() if column[0] not in _ABOUT_PRESENCE}
    return sums


def _count_many_values(name: str, feature: Feature, spec: FeatureSpec, groups: Groups, times: Floats) -> Sums:
    if not spec.vocabulary or (feature.numbers is None and (spec.kind == "number" or not feature.text)):
        return {}
    feature = spec.without_noise(Feature(feature.numbers) if spec.kind == "number" else feature)
    sums, keys = count_vocabulary(name, feature, spec.vocabulary, groups, times, spec.categories), feature.keys
    if spec.cuts or spec.categories:
        return sums
    valid, repeats = groups.count(keys >= 0), _repeats(((keys[1:] == keys[:-1]) & (keys[1:] >= 0))[None], groups)[0]
    return sums | {("valid", name): valid, ("pairs", name): np.maximum(valid - 1, 0) / 2, ("repeats", name): repeats}


def _count_list(name: str, feature: Feature, spec: FeatureSpec, groups: Groups, times: Floats, zone: tzinfo) -> Sums:
    found = lists.split(feature, spec.parts, times)
    parts = {lists.part_name(name, part): own for part, own in found.items()}
    sums = count_features({part: own for part, (own, _) in parts.items()}, spec.with_parts(name), groups, times, zone)
    for part, (_, held) in parts.items():
        sums["held", part] = groups.count(held)
        sums["null", part] = sums["held", part] - sums.pop(("present", part))
    lengths, is_list = found[lists.LENGTH]
    return sums | {
        ("valid", name): groups.count(is_list),
        ("empty", name): groups.count(np.asarray(lengths.numbers == 0)),
        ("mistyped", name): groups.count((feature.keys >= 0) & ~is_list),
    }


def _true(flags: Flags, groups: Groups) -> Floats:
    """From a matrix of features by rows, how many are true by feature and group. It is quickest where few are."""
    feature, row = np.divmod(np.flatnonzero(flags), max(flags.shape[1], 1))
    counts = np.bincount(feature * groups.size + groups.codes[row], minlength=len(flags) * groups.size)
    return counts.reshape(len(flags), groups.size).astype(float)


def _histograms(bins: NDArray[np.int8], width: int, groups: Groups) -> Floats:
    """By feature, bin and group."""
    cells = bins + groups.codes * width
    cells += np.arange(len(bins))[:, None] * groups.size * width
    counts = np.bincount(cells.ravel(), minlength=len(bins) * groups.size * width)
    return counts.reshape(len(bins), groups.size, width).transpose(0, 2, 1).astype(float)


def _repeats(same: Flags, groups: Groups) -> Floats:
    """`same` compares each row with the next. Such pairs overlap, so each is about half a piece of evidence."""
    return _true(same & (groups.codes[1:] == groups.codes[:-1]), groups) / 2


def _count(
    features: dict[str, Feature], specs: dict[str, FeatureSpec], groups: Groups, rows: Floats
) -> dict[str, Sums]:
    no_number, broken, no_text = np.zeros((3, len(features), len(groups.codes)), bool)
    numbers: dict[str, Floats] = {}
    categories: dict[str, Categorical] = {}
    for at, (name, feature) in enumerate(features.items()):
        spec = specs[name]
        if feature.numbers is not None:
            broken[at] = ~np.isfinite(feature.numbers)
            if feature.not_numbers is not None:
                no_number[at] = feature.not_numbers
            if spec.kind == "number":
                numbers[name] = feature.numbers
        if feature.text:
            no_text[at] = feature.text.codes < 0
        usable = name in numbers or (spec.kind == "category" and (feature.numbers is not None or feature.text))
        if usable and (spec.categories or spec.known):
            own = Feature(feature.numbers) if name in numbers and feature.text else feature
            categories[name] = spec.without_noise(own).categories
    # What is absent is counted, and not what is present, because there is usually far less of it.
    has_numbers, has_text = np.array([(f.numbers is not None, bool(f.text)) for f in features.values()]).T[..., None]
    numeric, textual = (rows - _true(no_number, groups)) * has_numbers, (rows - _true(no_text, groups)) * has_text
    present, non_finite = numeric + textual, _true(broken & ~no_number, groups)
    valid = np.where([[spec.kind == "number"] for spec in specs.values()], numeric, present) - non_finite
    pairs = np.maximum(valid - 1, 0) / 2
    of_numbers, of_categories = _count_numbers(numbers, specs, groups), _count_categories(categories, specs, groups)

    found: dict[str, Sums] = {}
    for at, (name, spec) in enumerate(specs.items()):
        sums = found.setdefault(name, {("present", name): present[at], ("non_finite", name): non_finite[at]})
        if spec.kind == "number":
            sums["mistyped", name] = textual[at]
        if name in numbers or spec.kind == "category":
            sums["valid", name] = valid[at]
        if name in numbers or name in categories:
            sums |= of_numbers.get(name, {}) | of_categories.get(name, {}) | {("pairs", name): pairs[at]}
    return found


def _count_numbers(numbers: dict[str, Floats], specs: dict[str, FeatureSpec], groups: Groups) -> dict[str, Sums]:
    if not numbers:
        return {}
    values, own = np.array(list(numbers.values())), [specs[n] for n in numbers]
    width, finite = max(len(spec.cuts) for spec in own), np.isfinite(values)
    cuts = np.array([(spec.edges or spec.cuts) + [np.inf] * (width - len(spec.cuts)) for spec in own])
    low, high = np.array([spec.limits for spec in own]).T[..., None]
    bins = np.zeros(values.shape, np.int8)
    for cut in cuts.T[..., None]:  # A few passes of comparison are several times quicker than a binary search.
        bins += (values > cut).view(np.int8)
    bins[~finite] = width + 1
    counts = _histograms(bins, width + 2, groups)[:, :-1]
    scores = np.array([spec.scores + [0] * (width + 1 - len(spec.scores)) for spec in own])[..., None]
    upto, location, squares = counts.cumsum(axis=1), (counts * scores).sum(axis=1), (counts * scores**2).sum(axis=1)
    outside = _true(finite & ((values < low) | (values > high)), groups)
    repeats = _repeats(values[:, 1:] == values[:, :-1], groups)

    found: dict[str, Sums] = {}
    for at, (name, spec) in enumerate(zip(numbers, own, strict=True)):
        sums = found[name] = Sums(zip([("upto", name, cut) for cut in spec.cut_names], upto[at], strict=False))
        if spec.scores:
            sums["location", name], sums["location_squares", name] = location[at], squares[at]
        if spec.few_values:
            sums["total", name] = groups.sum(np.where(finite[at], values[at].clip(-_LARGEST, _LARGEST), 0))
        for column, (_, (lowest, highest)) in zip(spec.band_columns(name), spec.bands, strict=True):
            sums[column] = groups.count((values[at] > lowest) & (values[at] <= highest))
        if spec.bounds:
            sums["outside", name] = outside[at]
        sums["repeats", name] = repeats[at]
    if least := {name: spec.spike for name, spec in zip(numbers, own, strict=True) if spec.spike}:
        spiky = np.array([spec.spike > 0 for spec in own])
        for column, rows in count_spikes(least, values[spiky], upto[spiky, -1], groups).items():
            found[column[1]][column] = rows
    return found


def _count_categories(
    categories: dict[str, Categorical], specs: dict[str, FeatureSpec], groups: Groups
) -> dict[str, Sums]:
    if not categories:
        return {}
    codes = np.array([values.codes for values in categories.values()])
    other = max(len(specs[name].categories) for name in categories)
    bins, new = np.empty(codes.shape, np.int8), np.zeros(codes.shape, bool)
    for at, (name, values) in enumerate(categories.items()):
        places, known = {value: place for place, value in enumerate(specs[name].categories)}, specs[name].known
        bins[at] = np.array([*(places.get(value, other) for value in values.names), other], np.int8)[values.codes]
        if known is not None and (unknown := set(values.names).difference(known)):
            new[at] = np.array([*(value in unknown for value in values.names), False])[values.codes]
    table, novel = _histograms(bins, other + 1, groups), _true(new, groups)
    repeats = _repeats((codes[:, 1:] == codes[:, :-1]) & (codes[:, 1:] >= 0), groups)

    found: dict[str, Sums] = {}
    for at, (name, values) in enumerate(categories.items()):
        sums = found[name] = Sums(zip([("is", name, v) for v in specs[name].categories], table[at], strict=False))
        if specs[name].known is not None:
            sums["new", name] = novel[at]
            if novel[at].any():
                sums |= groups.count_by(("new", name), values, commonest(values[new[at]], _NEW_VALUES_NAMED))
        sums["repeats", name] = repeats[at]
    return found
