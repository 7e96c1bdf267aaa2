"""Learns the brief events that keep coming and going by themselves, such as showers, so that each is not an alert.

Such an event alerts again when it lasts longer or goes further than the earlier ones. An outage is never learned.
"""

from dataclasses import dataclass, field

from driftline_detectors.checks.state import ActiveBreach
from driftline_detectors.stats.calendar import DAY
from driftline_detectors.summaries import Column

_BRIEF = DAY  # An event that is over within this time is brief.
_REMEMBERED = 90 * DAY  # It is remembered for this long,
_MOST_EVENTS = 30  # among the latest so many.
_RECURRING = 2  # After so many brief events, the next one is expected,
_STRONGER = 1.25  # unless one of its signals is this many times as strong as in any of them.
_PAUSE = 3  # A fault has only paused if it is back within this many times its own length,
_LONGEST_HOLD = 48  # and within so many windows.
_RAISED_FOR = 30 * DAY  # After a longer breach that was marginal, the topic has a higher threshold for this long.


@dataclass
class PastEvents:
    """Of one topic: the breaches that ended by themselves."""

    brief: list[tuple[float, dict[Column, float]]] = field(default_factory=list)
    """When each ended, and the `strengths` of its signals."""
    raised_threshold_until: float = 0
    last_duration: float = 0
    last_hold: int = 0

    def hold_after(self, pause: int, window: float) -> int:
        """The calm windows that a new breach needs to end, if the last had only paused, as a store does at night."""
        paused = pause <= min(_PAUSE * self.last_duration / window, _LONGEST_HOLD) + self.last_hold
        return min(max(self.last_hold, 2 * pause), _LONGEST_HOLD) if paused else 0

    def add(self, breach: ActiveBreach, now: float) -> None:
        self.last_duration, self.last_hold = breach.duration, breach.hold
        if breach.duration > _BRIEF:
            self.raised_threshold_until = now + _RAISED_FOR if breach.marginal else self.raised_threshold_until
        elif not breach.outage:
            self.brief = [*self.brief[1 - _MOST_EVENTS :], (now, breach.strengths)]

    def expects(self, breach: ActiveBreach, now: float) -> bool:
        """Whether this breach is, so far, no worse than earlier ones that ended by themselves."""
        if breach.outage:
            return False
        if breach.marginal and now < self.raised_threshold_until:
            return True
        earlier = [strengths for ended, strengths in self.brief if ended > now - _REMEMBERED]
        if len(earlier) < _RECURRING or breach.duration > _BRIEF:
            return False
        return all(
            any(_STRONGER * strengths.get(signal, 0) / breach.strengths[signal] >= 1 for strengths in earlier)
            for signal in breach.breached
        )
