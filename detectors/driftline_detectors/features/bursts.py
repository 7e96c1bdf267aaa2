"""One value in many rows of a short stretch: how far that goes in a reference, and where a number does it now."""

import numpy as np

from driftline_detectors.finding import Floats, Ints
from driftline_detectors.rows import spelled
from driftline_detectors.summaries import Column, Groups
from driftline_detectors.wording import MIN_ROWS_SHOWN

_STRETCH, _ROWS_READ = 100, 30_000  # A burst is counted within so many rows, over the newest so many.
_NEARLY_ALL = 0.999  # The largest burst is this quantile, by rows.
_FOLLOWS_TIME = 15  # With bursts of this mean size, as a date or the weather has, one value often takes over.
_HIDDEN_BURST = 6  # A reference without timestamps may be shuffled, and hide bursts of this size.
_STANDS_OUT = 3  # A spike has so many times the rows of its window's next value, which rounding never gives it,
_FEWEST_IN_SPIKE = 5  # so many times the largest burst, and at least so many rows.
_OWN_SPIKE = 0.05  # A number with one value in this share of the reference is watched by its quantiles alone.
_SPIKE_WEIGHT = 0.25  # A row counts as at most this much evidence: one busy customer must not be enough.
_MOST_NAMED = 8  # So many values that take over get a count of their own, from which an alert names them.


def in_time_order(times: Floats) -> Ints:
    return np.argsort(times, kind="stable")


def largest_burst(keys: Ints, times: Floats) -> int | None:
    """The most rows that share a key within a stretch, or None if that is usual. A negative key is left out.

    >>> largest_burst(np.arange(900) // 3, np.arange(900.0)), largest_burst(np.arange(900) // 50, np.arange(900.0))
    (3, None)
    """
    keys = keys[in_time_order(times)[-_ROWS_READ:]]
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
    """`values` has a row for each number, and `valid` its finite ones by group. Groups must be in order.

    >>> sums = count_spikes({"age": 5}, np.array([[30.0, *[0] * 6, 41]]), np.array([[8.0]]), Groups.one(8))
    >>> float(sums["spike", "age"][0] / sums["weighed", "age"][0])
    0.75
    """
    fewest, spikes, named = np.array(list(least.values())), np.zeros(valid.shape), dict[Column, Floats]()
    ends, shortest = np.cumsum(groups.count(), dtype=np.int64).tolist(), int(fewest.min())
    for group, (start, end) in enumerate(zip([0, *ends], ends, strict=False)):
        if end - start < shortest:
            continue
        ordered = np.sort(values[:, start:end], axis=1)
        # Few numbers have a value that fills a run this long, and only those are counted.
        far = np.minimum(np.arange(end - start) + fewest[:, None] - 1, end - start)
        padded = np.hstack([ordered, np.full((len(ordered), 1), np.nan)])
        for at in np.flatnonzero((np.take_along_axis(padded, far, axis=1) == ordered).any(axis=1)).tolist():
            distinct, counts = np.unique(ordered[at, np.isfinite(ordered[at])], return_counts=True)
            second, first = np.sort(np.r_[0, 0, counts])[-2:]
            if first >= max(fewest[at], _STANDS_OUT * second):
                spikes[at, group] = first
                if first >= MIN_ROWS_SHOWN:
                    column = "top", list(least)[at], spelled(float(distinct[counts.argmax()]))
                    named.setdefault(column, np.zeros(groups.size))[group] = first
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
