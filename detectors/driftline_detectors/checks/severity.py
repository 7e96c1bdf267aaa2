"""Which faults do so much harm that they page."""

from driftline_detectors.auxiliary.surrogate import Surrogate
from driftline_detectors.checks.batch import Batch
from driftline_detectors.stats.signals import Evidence

_MOST_ROWS = 0.5  # An input is lost when it is broken in more than this share of rows.
_RELIED_ON = 0.05  # The model relies on an input that has this share of the importance of all.
_SHORT_DIP = 12 * 3600  # A fall in quality that is over within this time needs nobody at night.


def loses_needed_input(seen: Evidence, batch: Batch) -> bool:
    """Whether an input that the model relies on is broken in most rows."""
    surrogate = batch.auxiliary.get(Surrogate)
    importance = surrogate.importance.get(seen.signal.subject or "", 0) if isinstance(surrogate, Surrogate) else 1
    return seen.observed > _MOST_ROWS and importance >= _RELIED_ON


def outlasts_a_dip(seen: Evidence) -> bool:
    return seen.until - seen.onset > _SHORT_DIP
