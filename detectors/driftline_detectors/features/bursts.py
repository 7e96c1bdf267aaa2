"""One value in many rows of a short stretch: how far that goes in a reference, and where a number does it now."""

import numpy as np

from driftline_detectors.finding import Floats, Ints
from driftline_detectors.rows import spelled
from driftline_detectors.summaries import Column, Groups
from driftline_detectors.wording import MIN_ROWS_SHOWN

_STRETCH, _ROWS_READ = 100, 30_000  # A burst is counted within so many rows, over the newest so many.
_NEARLY_ALL = 0.999  # The largest burst is this quantile, by rows.
_FOLLOWS_TIME = 15  # With bursts of this mean size, as a date or the weather has, one value often takes over.
_HIDDEN_BURST = 8  # A reference without timestamps may be shuffled, and hide bursts of this size.
_STANDS_OUT = 3  # A spike has so many times the rows of its window's next value, which rounding never gives it,
_FEWEST_IN_SPIKE = 5  # so many times the largest burst, and at least so many rows.
_OWN_SPIKE = 0.05  # A number with one value in this share of the reference is watched by its quantiles alone.
_SPIKE_WEIGHT = 0.25  # A row counts as at most this much evidence: one busy customer must not be enough.
_MIXER = np.uint64(0x9E3779B97F4A7C15)
_MOST_NAMED = 8  # So many values that take over get a count of their own, from which an alert names them.


def largest_burst(keys: Ints, times: Floats) -> int | None:
    """The most rows that share a key within a stretch, or None if that is usual. A negative key is left out.

    >>> largest_burst(np.arange(900) // 3, np.arange(900.0)), largest_burst(np.arange(900) // 50, np.arange(900.0))
    (3, None)
    """
    keys = keys[np.argsort(times, kind="stable")[-_ROWS_READ:]]
    sizes = np.unique((np.arange(len(keys)) // _STRETCH << 32 | keys)[keys >= 0], return_counts=True)[1]
    if not len(sizes):
        return 1
    if (sizes**2).sum() > _FOLLOWS_TIME * np.count_nonzero(keys >= 0):
        return None
    largest = int(np.quantile(np.repeat(sizes, sizes), _NEARLY_ALL, method="inverted_cdf"))
    if np.isnan(times).all():
        return max(largest, min(int(np.unique(keys[keys >= 0], return_counts=True)[1].max()), _HIDDEN_BURST))
    return largest


def least_spike(keys: Ints, counts: Ints, times: Floats) -> int:
    """The rows of a window that must share a value for it to be a spike; 0 for a number that has spikes anyway."""
    burst = largest_burst(keys, times) if counts.max() < _OWN_SPIKE * counts.sum() else None
    return max(_STANDS_OUT * burst - 1, _FEWEST_IN_SPIKE) if burst else 0


def count_spikes(least: dict[str, int], values: Floats, valid: Floats, groups: Groups) -> dict[Column, Floats]:
    """`values` has a row for each number, and `valid` its finite ones by group.

    >>> sums = count_spikes({"age": 5}, np.array([[30.0, *[0] * 6, 41]]), np.array([[8.0]]), Groups.one(8))
    >>> float(sums["spike", "age"][0] / sums["weighed", "age"][0])
    0.75
    """
    fewest, spikes, named = np.array(list(least.values())), np.zeros(valid.shape), dict[Column, Floats]()
    bits = (values + 0.0).view(np.uint64)
    hashes = ((bits ^ bits >> 32) * _MIXER >> 32).view(np.int64)
    keys = (np.arange(len(values))[:, None] * groups.size + groups.codes) << 32 | hashes
    ordered = np.sort(keys[np.isfinite(values)])
    repeated, counts = np.unique(ordered[1:][ordered[1:] == ordered[:-1]], return_counts=True)
    ranked = np.lexsort((-counts, repeated >> 32))  # By number and group, the commonest value first.
    repeated, counts, cells = repeated[ranked], counts[ranked] + 1, repeated[ranked] >> 32
    second = np.where(np.diff(cells, append=-1) == 0, np.roll(counts, -1), 1)
    large = counts >= np.maximum(fewest[cells // groups.size], _STANDS_OUT * second)
    for place in np.flatnonzero(large & (np.diff(cells, prepend=-1) != 0)).tolist():
        at, group = divmod(int(cells[place]), groups.size)
        spikes[at, group] = counts[place]
        if counts[place] >= MIN_ROWS_SHOWN:
            value = spelled(float(values[at, (keys[at] == repeated[place]).argmax()]))
            named.setdefault(("top", list(least)[at], value), np.zeros(groups.size))[group] = counts[place]
    weights, sums = np.minimum(_SPIKE_WEIGHT, 2 / fewest)[:, None], most_named(named)
    for name, own, among in zip(least, spikes * weights, valid * weights, strict=True):
        sums["spike", name], sums["weighed", name] = own, among
    return sums


def most_named(named: dict[Column, Floats]) -> dict[Column, Floats]:
    """Of each feature's values, the few with the most rows."""
    kept: dict[str, list[Column]] = {}
    for column in sorted(named, key=lambda column: (-named[column].sum(), column)):
        kept.setdefault(column[1], []).append(column)
    return {column: named[column] for columns in kept.values() for column in columns[:_MOST_NAMED]}
