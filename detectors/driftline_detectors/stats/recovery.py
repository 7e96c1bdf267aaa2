"""When a signal that left its baseline, or a metric that was past a fixed bound, may be called recovered.

What stays a little past its threshold dips within it by chance again and again. Such a dip is no evidence.
"""

import numpy as np

from driftline_detectors.finding import Flags, Floats, Ints
from driftline_detectors.stats.lookback import LOOKBACK
from driftline_detectors.stats.signals import MIN_ROWS

_LUCK = 4.5  # Of all the samples of a long breach, one may look this many standard errors worse than it was.
_SURE = 4.5  # Standard errors below the breach. Every span is looked at in every window, so it takes this many.
_SURE_OVER_ALL = 1.0  # The longest span is seldom new, so it only has to be this far within the bound.
FEWEST_WINDOWS = 3  # A shorter span shows no recovery.
# For a signal.
_LEFT = 3  # Its gap must have shrunk this many times,
_NOISE = 1.5  # to within so many standard errors, or to half the least effect that matters.
_GROSS = 1  # From this size, it need only be surely that much smaller.
_ODDS = 200  # The odds against a fault that goes on must be this many to one, and more for each look before.
_CALM_SHARE, _MOST_CALM = 8, 16  # It must be calm for one part in 8 of the breach, or 16 windows, to end a long one.
_FEWEST_STRETCHES = 5  # After so many stretches of those 16 windows, it is known how much the fault itself varies.
_WILD_ROWS = 5  # A span that would show the fault's own rows this many standard errors out cannot have missed them.


def calm_windows(
    gaps: Floats, errors: Floats, rows: Floats, size: float, variance: float, least: float, lasted: int, hold: int
) -> int:
    """The fewest of the newest windows that show a fault to be over, or 0 if none do.

    The arrays are over the newest 1, 2, 3... windows since the fault was found. It had this `size`, its rows had this
    `variance`, and it began `lasted` windows ago. A fault that has lasted long has had many chances of a lucky span, so
    it takes more evidence to end it.

    >>> rows = 100.0 * np.arange(1, 7)
    >>> calm_windows(np.zeros(6), rows**-0.5, rows, size=1, variance=1, least=0.1, lasted=9, hold=0)
    3
    >>> calm_windows(np.zeros(6), rows**-0.5, rows, size=0.2, variance=1, least=0.1, lasted=9, hold=0)
    4
    """
    spans = np.arange(1, len(gaps) + 1)
    normal = gaps <= np.minimum(size / _LEFT, np.maximum(_NOISE * errors, least / 2))
    normal |= (size >= _GROSS) & (gaps + _SURE * errors <= remainder(size))
    sure = (size - gaps) / errors >= np.sqrt(2 * np.log(_ODDS * (lasted / spans) ** 2))
    # A short span of a mean may have missed the few wild rows that carry the fault, and then looks too precise.
    sure &= (variance <= 1) | (rows * (size / _WILD_ROWS) ** 2 >= variance - 1)
    long_enough = (spans >= max(min(lasted // _CALM_SHARE, _MOST_CALM), FEWEST_WINDOWS, hold)) & (rows >= MIN_ROWS)
    calm = np.flatnonzero(normal & long_enough & (sure | (spans >= LOOKBACK)))
    return int(spans[calm[0]]) if len(calm) else 0


def remainder(size: float) -> float:
    """How much may be left when a fault of this size is over. A mild fault may have been there beside a gross one."""
    return size / _LEFT if size >= _GROSS else 0


def unevenness(gaps: Floats, rows: Floats) -> Floats:
    """How much a long fault's own size varies, over as many windows as each of these spans has.

    A forecast that is too low on every dry day has not recovered because it rains.
    """
    ends = np.arange(_MOST_CALM - 1, len(gaps), _MOST_CALM)
    added = np.diff(rows[ends])
    if np.count_nonzero(added) < _FEWEST_STRETCHES:
        return np.zeros(len(gaps))
    sizes = np.diff((gaps * rows)[ends])[added > 0] / added[added > 0]
    deviation = 1.4826 * np.median(np.abs(sizes - np.median(sizes)))
    return np.asarray(deviation * np.sqrt(_MOST_CALM / np.arange(1, len(gaps) + 1)))


def least_excess(excess: Floats, error: Floats) -> float:
    """How far past its bound a metric surely is, given how far it seems to be over each span."""
    return float(np.fmax.reduce(excess - _LUCK * error, initial=0))


def recovered(excess: Floats, error: Floats, spans: Ints, longest: int, breach: float) -> Flags:
    """For each span, whether it is within the bound, and surely below the `least_excess` of the `breach`.

    >>> spans, error = np.array([4, 24]), np.array([0.2, 0.08])
    >>> recovered(np.array([-0.2, -0.2]), error, spans, 168, breach=0.05).tolist()
    [False, False]
    >>> recovered(np.array([-0.2, -0.2]), error, spans, 168, breach=0.5).tolist()
    [False, True]
    """
    surely = (excess <= breach - _SURE * error) | ((spans == longest) & (excess <= -_SURE_OVER_ALL * error))
    return np.asarray((spans >= FEWEST_WINDOWS) & (excess <= 0) & surely)
