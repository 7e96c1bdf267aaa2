"""Widens the ranges of callers who may not see rows, so that subtracting two answers isolates no row.

A model's history is cut into blocks of whole minutes, each with enough predictions. The cuts depend on the data and
not on the question, and a range is widened to whole blocks. So two ranges hold the same predictions, or differ by a
block or more. Blind to a block in which only one row has a label, is in a slice, or has some feature; and to a caller
who asks again after a single row has come or gone.
"""

import numpy as np

from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, MINUTE
from driftline.store.events import EventStore, Span

EVER = (-FOREVER, FOREVER)


def whole_blocks(events: EventStore, source: Source, span: Span, upto: int, fewest: int) -> Span:
    """A span with fewer than `fewest` predictions stays as it is, because nothing about it is shown."""
    if not fewest or span == EVER or events.count(source, span, upto) < fewest:
        return span
    minutes = events.activity(source, EVER, upto, MINUTE)
    first, last = minutes["first"].to_numpy(), minutes["last"].to_numpy()
    cuts = np.array(_cuts(minutes["rows"].to_pylist(), fewest))
    inside = np.flatnonzero((last >= span[0]) & (first < span[1]))
    before, after = cuts[cuts <= inside[0]].max(), cuts[cuts > inside[-1]].min()
    return min(span[0], int(first[before])), max(span[1], int(last[after - 1]) + 1)


def _cuts(rows: list[int], fewest: int) -> list[int]:
    """Where each block starts, and where the last ends. What is left over at the end joins the last block.

    >>> _cuts([5, 15, 30, 1, 19, 3], 20)
    [0, 2, 3, 6]
    """
    cuts, held = [0], 0
    for end, count in enumerate(rows, 1):
        held += count
        if held >= fewest:
            cuts.append(end)
            held = 0
    return [*(cuts[:-1] or [0]), len(rows)]
