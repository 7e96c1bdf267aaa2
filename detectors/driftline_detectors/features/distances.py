"""The usual measures of drift. They describe a change; whether it alerts is decided elsewhere."""

from collections import defaultdict
from itertools import chain

import numpy as np
from scipy.special import rel_entr

from driftline_detectors.features.spec import FeatureSpec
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
    for name, spec in specs.items():
        columns = _columns(name, spec)
        alike[bool(spec.categories), len(columns)][name] = columns
    found: dict[str, Floats] = {}
    for (categories, width), members in alike.items():  # One step for many features is far quicker than one each.
        columns = list(chain(*members.values()))
        seen, usual = (each.take(columns).reshape(len(each), len(members), width) for each in (sums, reference))
        distances = jensen_shannon(_bins(seen, categories), _bins(usual, categories)) if len(reference) else np.nan
        known = (seen[..., -1] > 0) & usual[..., -1].any(axis=0)
        found |= dict(zip(members, np.where(known, distances, np.nan).T, strict=True))
    return found


def _columns(name: str, spec: FeatureSpec) -> list[Column]:
    kind, edges = ("is", spec.categories) if spec.categories else ("upto", spec.cut_names)
    return [*((kind, name, edge) for edge in edges), ("valid", name)]


def _bins(counts: Floats, categories: bool) -> Floats:
    """The last bin holds whatever the others do not."""
    if not categories:
        return np.diff(counts, prepend=0)
    return np.concatenate([counts[..., :-1], counts[..., -1:] - counts[..., :-1].sum(axis=-1, keepdims=True)], axis=-1)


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
