"""Decides, window by window, when one topic of a `SignalCheck` goes into breach and when it has recovered."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from driftline_detectors.checks.batch import Batch
from driftline_detectors.checks.breaches import Describer, breach_of
from driftline_detectors.checks.recurrence import PastEvents
from driftline_detectors.checks.state import ActiveBreach, CheckState
from driftline_detectors.finding import Finding, Floats, Topic
from driftline_detectors.stats.change_test import ChangeTest, Measures
from driftline_detectors.stats.lookback import LOOKBACK
from driftline_detectors.stats.recovery import calm_windows, remainder, unevenness
from driftline_detectors.stats.signals import Signal

_CALM_HEIGHT = 0.7  # For a breach to end, every signal of the topic must be below this share of its threshold.
_SUDDEN = 8  # A breach that grows within so many windows is measured from there on.
_STANDING, _LARGER = 24, 3  # If it has lasted so many windows, and grows this many times, that is another fault.
_STEADY = 0.8  # Until two windows have this share of the newest one's size, it may not have shown all of its growth.
_SETTLED = 4  # A breach that has shrunk is described afresh once so many windows have shown it.

_EASED = Finding("ok", "it is over, apart from a much smaller change")
_RECOVERED = Finding("ok", "back within its usual range")
_SUPERSEDED = Finding("ok", "a much larger change has taken its place", resolution="superseded")


@dataclass
class SignalState(CheckState):
    past: dict[Topic, PastEvents] = field(default_factory=dict)
    expected: dict[Topic, ActiveBreach] = field(default_factory=dict)
    """Breaches that are followed but not reported, because so far they are like earlier ones that ended."""
    rows: dict[str, float] = field(default_factory=dict)
    """By baseline, the most rows that the check could last draw on."""

    def may_open(self, topic: Topic, breach: ActiveBreach, now: float) -> bool:
        """Whether this breach is news, going by how the topic's earlier ones went."""
        return topic not in self.past or not self.past[topic].expects(breach, now)

    def followed(self, topic: Topic) -> ActiveBreach | None:
        return self.breaches.get(topic) or self.expected.get(topic)

    def follow(self, time: float, topic: Topic, breach: ActiveBreach) -> None:
        """Reports it, as soon as it is news."""
        self.expected.pop(topic, None)
        if topic in self.breaches or self.may_open(topic, breach, time):
            self.report(time, topic, breach)
        else:
            self.expected[topic] = breach

    def supersede(self, time: float, topic: Topic, size: float, floor: float) -> bool:
        """Ends a standing breach, if a change of this size is another fault."""
        if (old := self.followed(topic)) and size >= _LARGER * old.peak:
            self.resolve(time, topic, _SUPERSEDED, floor)
        return not self.followed(topic)

    def resolve(self, time: float | None, topic: Topic, ending: Finding, floor: float = 0) -> None:
        super().resolve(time, topic, ending, floor)
        if self.expected.pop(topic, None):
            self.floors[topic] = floor


def is_standing(breach: ActiveBreach, now: float, window: float) -> bool:
    return now - (breach.finding.since or 0) >= _STANDING * window


@dataclass(frozen=True)
class Veto:
    """At this step the topic opens no breach."""

    ending: Finding | None = None
    """Ends the breach that it has."""
    freezes: bool = False
    """Leaves the breach that it has as it is."""


@dataclass
class TopicTest:
    state: SignalState
    batch: Batch
    test: ChangeTest
    topic: Topic
    places: list[int]
    """Of the topic's signals, among those of the test."""
    check: Describer
    veto: Callable[[Batch, int, Signal], Veto | None]
    _measured: tuple[float, Measures, list[float]] | None = None
    """Above the topic's floor: that floor, the measures, and the greatest height at each step."""

    def take(self, step: int) -> None:
        state, topic, (found, highest) = self.state, self.topic, self._measures()
        if highest[step] < 1 and not state.followed(topic):
            return
        veto = self.veto(self.batch, step, self.test.baseline.stats.signals[self.places[0]])
        if veto and veto.ending:
            state.resolve(self._now(step), topic, veto.ending)
        breach = state.followed(topic)
        if breach and not (veto and (veto.freezes or topic in state.expected)):
            self._follow(step, breach, found.at(step), may_reopen=not veto)
        elif not veto:
            self._open(step)

    def most_rows(self) -> float:
        """That a signal had at the last step."""
        return float(self._measures()[0].rows[self.test.lookback.steps[-1], -1].max())

    def _measures(self) -> tuple[Measures, list[float]]:
        floor = self.state.floor(self.topic)
        if not self._measured or self._measured[0] != floor:
            found = self.test.measure(self.places, floor)
            self._measured = floor, found, found.heights.max(axis=(1, 2)).tolist()
        return self._measured[1:]

    def _now(self, step: int) -> float:
        return float(self.batch.ends[step])

    def _times(self, step: int) -> Floats:
        """Newest first."""
        return self.test.lookback.times[step, : self.test.lookback.lengths[step]]

    def _open(self, step: int, pauses: bool = True) -> None:
        """`pauses` is whether it may be the topic's last fault, come back after a pause."""
        times, heights = self._times(step), self._measures()[0].heights[step].max(axis=0)
        if heights.max() < 1:
            return
        floor, past = self.state.floor(self.topic), self.state.past.get(self.topic)
        likeliest, longest = self.test.onset(step, self.places[heights.argmax()], floor)
        if breach := self._breach(step, likeliest):
            not_before = -np.inf if longest >= LOOKBACK else float(times[longest - 1])
            pause = int((times[likeliest:] >= floor).sum()) + 1  # The floor is one window into the calm.
            hold = past.hold_after(pause, self.test.options.window) if past and pauses else 0
            breach = replace(breach, height=float(heights.max()), not_before=not_before, hold=hold)
            self.state.follow(self._now(step), self.topic, breach)

    def _follow(self, step: int, breach: ActiveBreach, found: Measures, may_reopen: bool) -> None:
        """Ends the breach if the windows since the fault are calm, or describes it afresh if they still show it."""
        state, topic, now, times = self.state, self.topic, self._now(step), self._times(step)
        spans, heights = self.test.lookback.spans[step], found.heights.max(axis=1)
        breach = replace(breach, height=max(breach.height, float(heights.max())))
        if breach.hold and heights[0] >= 1:  # It is back, so the calm windows count from here.
            breach = replace(breach, seen=max(breach.seen, float(times[0])))
        state.follow(now, topic, breach)
        if times[0] + self.test.options.window <= breach.seen or (may_reopen and self._grows(step, breach, found)):
            return
        calm, gaps = self._since_the_fault(step, breach, found)
        size, left = abs(breach.size), np.abs(found.gap * (found.heights >= _CALM_HEIGHT))[spans <= calm]
        if calm and left.max() <= remainder(size):
            state.past.setdefault(topic, PastEvents()).add(breach, now)
            # The oldest of the calm windows may still hold the fault's last minutes.
            state.resolve(now, topic, _EASED if left.any() else _RECOVERED, float(times[calm - 2]))
            return self._open(step, pauses=False) if may_reopen else None
        # A window that it filled only in part would make it look smaller than it is.
        whole = int((times >= (breach.finding.measured_from or 0)).sum())
        later = (spans >= _SETTLED) & (times[spans - 1] >= (breach.finding.since or 0) + breach.duration)
        smaller = (heights >= 1) & later & (gaps[:2].min() > gaps[np.minimum(spans, len(gaps)) - 1] / 2)
        if whole and ((heights.max() >= 1 and gaps[:whole].min() > size / 2) or smaller.any()):
            self._refresh(step, breach, whole)

    def _grows(self, step: int, breach: ActiveBreach, found: Measures) -> bool:
        """Follows a sudden rise in its size, if there is one."""
        spans, effects, now = self.test.lookback.spans[step], np.abs(found.gap), self._now(step)
        grown = (effects * (effects * (1 - 1 / np.maximum(found.heights, 1)) > breach.peak)).max(axis=1)
        if not len(sudden := np.flatnonzero(grown * (spans <= _SUDDEN))):
            return False
        span, standing = int(spans[sudden[0]]), is_standing(breach, now, self.test.options.window)
        if standing and self.state.supersede(now, self.topic, grown[sudden[0]], float(self._times(step)[span - 1])):
            self._open(step, pauses=False)
        elif not standing or effects[:2][-1].max() > _STEADY * effects[0].max():
            self._refresh(step, breach, span)
        return True

    def _since_the_fault(self, step: int, breach: ActiveBreach, found: Measures) -> tuple[int, Floats]:
        """How many of the newest windows show it to be over, if any do; and its size over the newest 1, 2, 3..."""
        signals = [self.test.baseline.stats.signals[place] for place in self.places]
        tracked = [at for at, signal in enumerate(signals) if signal.key == breach.tracked]
        at = tracked[0] if tracked else int(np.abs(found.z[-1]).argmax())
        times, window, since = self._times(step), self.test.options.window, breach.finding.since or 0
        lasted = max(1, int((times + window > since).sum()))
        newest = self.test.measure_at(step, np.arange(1, lasted + 1), [self.places[at]], self.state.floor(self.topic))
        gaps = newest.gap[:, 0] * np.sign(breach.size) if tracked else np.abs(newest.gap[:, 0])
        after = times[:lasted] > breach.seen
        errors = np.maximum(newest.error[:, 0], unevenness(gaps, newest.rows[:, 0]))[after]
        rows, size, least = newest.rows[after, 0], abs(breach.size), signals[at].min_effect
        if lasted >= LOOKBACK:
            lasted = round((self._now(step) - since) / window)
        return calm_windows(gaps[after], errors, rows, size, breach.variance, least, lasted, breach.hold), gaps

    def _refresh(self, step: int, old: ActiveBreach, span: int) -> None:
        fresh = self._breach(step, span, old)
        low, high = (fresh and fresh.finding.expected) or (0, 0)
        if fresh and not low <= (fresh.finding.observed or 0) <= high:  # It must still describe a fault.
            fresh = replace(fresh, seen=old.seen, height=old.height, hold=old.hold)
            self.state.follow(self._now(step), self.topic, fresh)

    def _breach(self, step: int, span: int, old: ActiveBreach | None = None) -> ActiveBreach | None:
        return breach_of(self.check, self.batch, self.test, self.places, step, span, self.state.floor(self.topic), old)
