"""Chooses the rows behind an answer to a caller who may not see rows, so that subtracting two answers shows no row.

Two rules apply, each once to predictions and once to labels:

- New rows are held back until `fewest` have come, so an answer does not change by one row between two requests.
- History is cut into blocks of whole minutes with `fewest` rows each, and a range covers only whole blocks. The cuts
  depend on the data and not on the question, so two ranges hold the same rows, or differ by a block or more.

The security guide lists what these rules do not prevent.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np
import pyarrow as pa

from driftline.analysis.subset import Subset
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, HOUR, MINUTE
from driftline.store.events import Span
from driftline.store.events.queries import ALWAYS, Aggregates, aggregate
from driftline_detectors.finding import Ints
from driftline_detectors.rows import present

_FIRST_REACH = 2 * HOUR  # The block at a range's edge is looked for this far to either side,
_REACH_GROWTH = 8  # and then so many times further, until it is certain.
_JOINED: Aggregates = {"first": ("min", "first"), "last": ("max", "last"), "rows": ("sum", "rows")}

Minutes = Callable[[Subset], pa.Table]
"""Gives each minute that has `rows`, in order, with its `first` and `last` timestamp."""


def shown_predictions(asked: Subset, fewest: int) -> Subset:
    """Widened to whole blocks. A range with under `fewest` rows stays as it is, because nothing about it is shown."""
    if not fewest:
        return asked
    subset = _without_newest(asked, fewest, labels=False)
    (start, _), (_, end) = (_block_at(edge, subset, _predictions_by_minute, fewest) for edge in asked.span)
    if (start, end) == asked.span or count_predictions(subset) < fewest:
        return subset
    return replace(subset, span=(start, end))


def shown_labels(asked: Subset, fewest: int) -> Subset:
    """Narrowed to whole blocks. Labels may be so rare that a wider range would answer another question."""
    if not fewest:
        return asked
    subset = _without_newest(asked, fewest, labels=True)
    (_, start), (end, _) = (_block_at(edge, subset, _labels_by_minute, fewest) for edge in asked.span)
    return replace(subset, span=(start, max(start, end)))


def count_predictions(subset: Subset) -> int:
    return int(_predictions_by_minute(subset)["rows"].to_numpy().sum())


def count_labels(subset: Subset) -> int:
    return int(_labels_by_minute(subset)["rows"].to_numpy().sum())


def _without_newest(subset: Subset, fewest: int, labels: bool) -> Subset:
    reader = subset.reader
    newest, total = reader.events.last_stored(reader.model, reader.upto, 3 * fewest, labels)
    held = _held_back(newest["arrived"].to_numpy(), total, fewest)
    return subset.upto(newest["seq"][-held].as_py() - 1) if held else subset


def _held_back(arrived: Ints, total: int, fewest: int) -> int:
    """How many of all `total` rows wait, given when the last `3 * fewest` of them arrived.

    A request of `fewest` rows or more is shown at once, with all before it. Other rows are shown whenever their total
    reaches a multiple of `fewest`, if that many have come since such a request.

    >>> [_held_back(np.array([0] * 4 + [*range(1, 1 + more)]), 4 + more, 3) for more in range(9)]
    [0, 1, 2, 3, 4, 0, 1, 2, 0]
    """
    in_bulk = np.flatnonzero(arrived[fewest - 1 :] == arrived[: max(len(arrived) - fewest + 1, 0)])
    since = len(arrived) - fewest - int(in_bulk[-1]) if len(in_bulk) else total
    return total % fewest if since >= total % fewest + fewest else since


def _block_at(edge: int, subset: Subset, by_minute: Minutes, fewest: int) -> Span:
    """The block that this time would split, or else an empty span at that time.

    A block ends with every full hour, which is one that has `fewest` rows. So only the rows between the nearest full
    hours are read. It takes two after the edge, since the last cut of all is dropped if too few rows follow it.
    """
    reader, hour, reach = subset.reader, edge // HOUR * HOUR, _FIRST_REACH
    if abs(edge) >= FOREVER:
        return edge, edge
    ever = reader.events.activity(Source("model", reader.model), ALWAYS, reader.upto, FOREVER)
    if not ever or not (oldest := ever["first"][0].as_py()) < edge <= (newest := ever["last"][-1].as_py()):
        return edge, edge
    while True:
        near = max(hour - reach, oldest), min(hour + HOUR + reach, newest + 1)
        first, last, rows = (column.to_numpy() for column in by_minute(replace(subset, span=near)).columns)
        hours, places = np.unique(first // HOUR * HOUR, return_inverse=True)
        full = hours[np.bincount(places, rows) >= fewest]
        if (near[0] == oldest or (full < hour).any()) and (near[1] > newest or (full > hour).sum() > 1):
            break
        reach *= _REACH_GROWTH
    cuts = np.array(_cuts(rows.tolist(), set(first.searchsorted(full + HOUR).tolist()), fewest))
    starts, ends = first[cuts[:-1]], last[cuts[1:] - 1] + 1
    split = np.flatnonzero((starts < edge) & (edge < ends))
    return (int(starts[split[0]]), int(ends[split[0]])) if len(split) else (edge, edge)


def _cuts(rows: list[int], required: set[int], fewest: int) -> list[int]:
    """Where each block starts, and where the last ends. What is left before a `required` cut joins the block before.

    >>> _cuts([5, 15, 30, 1, 19, 3], set(), 20), _cuts([5, 15, 30, 1, 19, 3], {4}, 20)
    ([0, 2, 3, 6], [0, 2, 4, 6])
    """
    cuts, held = [0], 0
    for end, count in enumerate(rows, 1):
        held += count
        if held >= fewest or end in required or end == len(rows):
            if held < fewest and len(cuts) > 1:
                cuts.pop()
            cuts.append(end)
            held = 0
    return cuts


def _predictions_by_minute(subset: Subset) -> pa.Table:
    reader = subset.reader
    if subset.condition:
        return _by_minute(table["timestamp"].to_numpy() for table in subset.predictions())
    return reader.events.activity(Source("model", reader.model), subset.span, reader.upto, MINUTE)


def _labels_by_minute(subset: Subset) -> pa.Table:
    """By the time of their predictions."""
    tables, rows = subset.labelled_tables(), subset.reader.rows
    return _by_minute(table["timestamp"].to_numpy()[present(rows(table).label)] for table in tables)


def _by_minute(batches: Iterable[Ints]) -> pa.Table:
    minutes = pa.table(dict.fromkeys(_JOINED, np.zeros(0, np.int64)))
    for times in filter(len, batches):
        new = {"first": times, "last": times, "rows": np.ones_like(times)}
        both = {name: np.append(minutes[name].to_numpy(), new[name]) for name in new}
        minutes = aggregate(both, _JOINED, {"first": MINUTE})
    return minutes
