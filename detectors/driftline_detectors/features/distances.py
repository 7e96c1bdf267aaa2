"""The usual measures of drift. They describe a change; whether it alerts is decided elsewhere."""

from collections import defaultdict
from itertools import chain

import numpy as np
from scipy.special import rel_entr

from driftline_detectors.features.lists import owner
from driftline_detectors.features.spec import FeatureSpec
from driftline_detectors.features.vocabulary import bucket_columns
from driftline_detectors.finding import Floats
from driftline_detectors.stats.signals import ratio
from driftline_detectors.summaries import Column, WindowSummaries

_EMPTY_BIN = 1e-4  # The share that PSI gives an empty bin, which keeps it finite.


def drifts(sums: WindowSummaries, reference: WindowSummaries, specs: dict[str, FeatureSpec]) -> dict[str, Floats]:
    """Each feature's Jensen-Shannon distance from the reference, by window; NaN where either has no values.

    >>> def day(east, rows):
    ...     sums = {("is", "side", "east"): np.array([east]), ("valid", "side"): np.array([rows])}
    ...     return WindowSummaries.of(np.zeros(1), sums)
    >>> [float(drifts(day(*seen), day(8, 8), {"side": FeatureSpec("category", categories=["east"])})["side"][0])
    ...     for seen in [(5, 5), (0, 5), (0, 0)]]
    [0.0, 1.0, nan]
    """
    alike: dict[tuple[bool, int], dict[str, list[Column]]] = defaultdict(dict)
    for name, spec in chain(*(own.with_parts(feature).items() for feature, own in specs.items())):
        if len(columns := _columns(name, spec)) > 1:
            alike[columns[0][0] == "upto", len(columns)][name] = columns
    found = {name: np.full(len(sums), np.nan) for name in specs}
    for (cumulative, width), members in alike.items():  # One step for many features is far quicker than one each.
        columns = list(chain(*members.values()))
        seen, usual = (each.take(columns).reshape(len(each), len(members), width) for each in (sums, reference))
        distances = jensen_shannon(_bins(seen, cumulative), _bins(usual, cumulative)) if len(reference) else np.nan
        known = (seen[..., -1] > 0) & usual[..., -1].any(axis=0)
        for name, own in zip(map(owner, members), np.where(known, distances, np.nan).T, strict=True):
            found[name] = np.fmax(found[name], own)  # A list is as far off as the furthest of its parts.
    return found


def bin_count(spec: FeatureSpec) -> int:
    """1 for a feature that has no distance."""
    return max(len(_columns(name, own)) for name, own in spec.with_parts("").items())


def histogram(sums: WindowSummaries, name: str, spec: FeatureSpec) -> Floats:
    """By window and bin."""
    columns = _columns(name, spec)
    return _bins(sums.take(columns), columns[0][0] == "upto")


def _columns(name: str, spec: FeatureSpec) -> list[Column]:
    """Those of the bins, and last that of all the values. Many values are counted in whichever has more bins."""
    if (known := spec.vocabulary) and not spec.cuts and known.buckets > len(spec.categories):
        return [*bucket_columns(name, known), ("weighed", name)]
    kind, edges = ("is", spec.categories) if spec.categories else ("upto", spec.cut_names)
    return [*((kind, name, edge) for edge in edges), ("valid", name)]


def _bins(counts: Floats, cumulative: bool) -> Floats:
    """The last bin holds whatever the others do not."""
    if cumulative:
        return np.diff(counts, prepend=0)
    rest = np.maximum(counts[..., -1:] - counts[..., :-1].sum(axis=-1, keepdims=True), 0)
    return np.concatenate([counts[..., :-1], rest], axis=-1)


def _shares(counts: Floats) -> Floats:
    return ratio(counts, counts.sum(axis=-1, keepdims=True), 0)


def jensen_shannon(seen: Floats, usual: Floats) -> Floats:
    """The distance, in base 2: 0 for the same shares, 1 for no overlap.

    >>> float(jensen_shannon(np.array([10.0, 0]), np.array([0, 5.0])))
    1.0
    """
    p, q = _shares(seen), _shares(usual)
    divergence = (rel_entr(p, (p + q) / 2) + rel_entr(q, (p + q) / 2)).sum(axis=-1) / (2 * np.log(2))
    return np.asarray(np.sqrt(np.maximum(divergence, 0)))


def psi(seen: Floats, usual: Floats) -> float:
    """The population stability index.

    >>> round(psi(np.array([60.0, 40]), np.array([50.0, 50])), 4)
    0.0405
    """
    p, q = np.maximum(_shares(seen), _EMPTY_BIN), np.maximum(_shares(usual), _EMPTY_BIN)
    return float(((p - q) * np.log(p / q)).sum())
