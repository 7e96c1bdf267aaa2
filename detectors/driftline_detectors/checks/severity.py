"""Which faults do so much harm that they page, or that no number of repeats makes them normal."""

from driftline_detectors.auxiliary.surrogate import FAITHFUL, Surrogate
from driftline_detectors.checks.batch import Batch
from driftline_detectors.stats.calendar import HOUR
from driftline_detectors.stats.signals import Evidence

_MOST_ROWS = 0.5  # An input is lost when it is broken in more than this share of rows.
_LEFT = 0.02  # An output has collapsed when a class, or all the others, have less than this part of their share left.
_NO_OVERLAP = 2.4  # Hardly a row is as it was when a share has moved by this effect: 1% becoming 93%.
_RELIED_ON = 0.05  # The model relies on an input that has this share of the importance of all.
_DIP_HOURS = (3, 24)  # A fall in quality is a short dip for the first of these hours, and no longer than the second.
_MOST_HARM = 12  # In between, it is one while its effect times its hours is below this: 90% to 50% right for 13 hours.


def in_most_rows(seen: Evidence) -> bool:
    """Whether the observed share is above a half by at least two standard errors."""
    return bool(seen.observed - seen.rows**-0.5 > _MOST_ROWS)


def is_total(seen: Evidence) -> bool:
    """Whether data is broken in most rows, the output has collapsed, or hardly a row is as it was."""
    if seen.signal.breakage:
        return in_most_rows(seen)
    collapsed = seen.observed < _LEFT * seen.expected or 1 - seen.observed < _LEFT * (1 - seen.expected)
    return not seen.signal.squares and ((collapsed and bool(seen.signal.gross)) or abs(seen.effect) > _NO_OVERLAP)


def loses_needed_input(seen: Evidence, batch: Batch) -> bool:
    """Whether an input that the model relies on is broken in most rows. Until that is known, it may rely on any."""
    surrogate, feature = batch.auxiliary.get(Surrogate), dict(seen.signal.labels).get("feature")
    if feature is None or not isinstance(surrogate, Surrogate):
        return in_most_rows(seen)
    # It takes no ids or text. If it cannot imitate the model without them, the model may well rely on them.
    importance = surrogate.importance.get(feature, 0 if surrogate.fidelity >= FAITHFUL else 1)
    return in_most_rows(seen) and importance >= _RELIED_ON


def outlasts_a_dip(seen: Evidence) -> bool:
    hours, harm = (seen.until - seen.onset) / HOUR, abs(seen.effect) * (seen.until - seen.first) / HOUR
    return hours > _DIP_HOURS[1] or (hours > _DIP_HOURS[0] and harm >= _MOST_HARM)
