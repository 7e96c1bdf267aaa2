"""Tells values that are suddenly all new from a vocabulary that has slowly turned over, which is healthy."""

import numpy as np

from driftline_detectors.checks.batch import Batch
from driftline_detectors.checks.topic_test import Veto
from driftline_detectors.finding import Floats
from driftline_detectors.stats.calendar import DAY
from driftline_detectors.stats.lookback import LOOKBACK
from driftline_detectors.stats.signals import Signal, distance, ratio

ALL_NEW = 0.25  # Values are all new when the share of familiar ones is below this part of the reference's.
_FALL = 1 / 3  # That is sudden if it fell to this part of what it was just before,
_SURE = 5  # by so many standard errors.
_NEARLY_ALL = 0.99
_NEARBY = 100  # Just before and just after are as many rows as would usually have so many familiar ones.


def turnover_veto(batch: Batch, step: int, signal: Signal) -> Veto | None:
    spec, windows = batch.schema.watched.get(signal.sum[1]), batch.recent(step)
    if not (spec and (known := spec.vocabulary) and known.familiar):
        return Veto()
    familiar, rows, enough = windows[signal.sum], windows[signal.count], _NEARBY / known.familiar
    later = known.halves.later
    # Where live traffic has only begun, what came just before it may be the reference.
    if later and len(windows) < LOOKBACK and windows.times[0] - later[1] <= later[1] - later[0]:
        familiar, rows = np.r_[_NEARBY, familiar], np.r_[enough, rows]
    elif len(windows) < LOOKBACK:  # The sessions that were open as the reference ended are familiar for a few hours.
        settled = windows.times >= windows.times[0] + DAY
        familiar, rows = familiar[settled], rows[settled]
    return None if fell_suddenly(familiar, rows, ALL_NEW * known.familiar, enough) else Veto()


def fell_suddenly(familiar: Floats, rows: Floats, least: float, enough: float) -> bool:
    """Whether the share, by window, has a step down from at least `least`.

    >>> rows = np.full(60, 100.0)
    >>> fell_suddenly(np.repeat([80.0, 1], 30), rows, 0.2, 125), fell_suddenly(np.linspace(80, 1, 60), rows, 0.2, 125)
    (True, False)
    """
    if len(rows) < 2:
        return False
    own, among = np.r_[0, familiar.cumsum()], np.r_[0, rows.cumsum()]
    ends = np.arange(1, len(rows))
    starts = np.minimum(np.searchsorted(among, among[ends] - enough, "right") - 1, ends - 1).clip(0)
    # The first window after the step may have begun before it.
    begins = np.minimum(ends + 1, len(rows) - 1)
    stops = np.clip(np.searchsorted(among, among[begins] + enough), begins + 1, len(rows))
    sizes = among[ends] - among[starts], among[stops] - among[begins]
    before, after = ratio(own[ends] - own[starts], sizes[0], 0), ratio(own[stops] - own[begins], sizes[1], 0)
    gap = -distance(after, before.clip(0, _NEARLY_ALL), np.array(True), np.array(1.0), cautious=True)
    sure = gap * np.sqrt(ratio(sizes[0] * sizes[1], sizes[0] + sizes[1], 0)) >= _SURE
    return bool((sure & (before >= least) & (after <= _FALL * before)).any())
