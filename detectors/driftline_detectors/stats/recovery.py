"""When a metric that was past a fixed bound, such as an owner's limit, may be called recovered.

A metric that stays a little past its bound dips within it by chance again and again. Such a dip is no evidence.
"""

import numpy as np

from driftline_detectors.finding import Flags, Floats, Ints

_LUCK = 4.5  # Of all the samples of a long breach, one may look this many standard errors worse than it was.
_SURE = 4.5  # Standard errors below the breach. Every span is looked at in every window, so it takes this many.
_SURE_OVER_ALL = 1.0  # The longest span is seldom new, so it only has to be this far within the bound.
FEWEST_WINDOWS = 3  # A shorter span shows no recovery.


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
