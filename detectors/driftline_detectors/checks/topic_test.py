"""Decides, window by window, when one topic of a `SignalCheck` goes into breach and when it has recovered."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from driftline_detectors.checks.batch import Batch
from driftline_detectors.checks.breaches import Describer, breach_of
from driftline_detectors.checks.state import ActiveBreach, CheckState
from driftline_detectors.finding import Finding, Floats, Topic
from driftline_detectors.stats.calendar import DAY
from driftline_detectors.stats.change_test import ChangeTest, Measures
from driftline_detectors.stats.lookback import LOOKBACK
from driftline_detectors.stats.signals import MIN_ROWS, Signal

# Opening a breach.
_WARY_FOR = 30 * DAY  # After a marginal breach has ended, its topic has a higher threshold for this long:
_WARY_HEIGHT = 1.4  # this many times the usual one.
# Ending a breach.
_CALM_HEIGHT = 0.6  # Every signal of the topic must be below this share of its threshold,
_LEFT = 3  # and the lead's gap must have shrunk this many times,
_NOISE = 1.5  # to within so many standard errors, or to half the least effect that matters.
_SHOWN_AT = 5  # The calm span must be so precise that the fault would have been this many standard errors out.
_MARGINAL_SHOWN_AT = 8  # A marginal breach was caught on a lucky sample, and is smaller than it looked.
_NEARLY_BEST = 1.1  # A span whose standard error is within this factor of the best span's is always precise enough.
_CALM_SHARE = 8  # The calm span must last one part in this many of the breach,
_CALM_WINDOWS = (3, 16)  # within these bounds, so that one good weekend does not end a long fault.
_LONGEST_HOLD = 48  # In windows. A fault that stays away for longer than this was over.


@dataclass
class SignalState(CheckState):
    wary_until: dict[Topic, float] = field(default_factory=dict)
    holds: dict[Topic, int] = field(default_factory=dict)
    """The `hold` with which each topic last ended."""
    rows: dict[str, float] = field(default_factory=dict)
    """By baseline, the most rows that the check could last draw on."""

    def may_open(self, topic: Topic, breach: ActiveBreach, now: float) -> bool:
        """Whether this breach is news, going by how the topic's earlier ones went."""
        return breach.height >= _WARY_HEIGHT or now >= self.wary_until.get(topic, -np.inf)


@dataclass(frozen=True)
class Veto:
    """At this step the topic opens no breach."""

    ending: Finding | None = None
    """Ends the breach that it has."""
    freezes: bool = False
    """Leaves the breach that it has as it is."""


@dataclass(frozen=True)
class TopicTest:
    state: SignalState
    batch: Batch
    test: ChangeTest
    topic: Topic
    places: list[int]
    """Of the topic's signals, among those of the test."""
    check: Describer
    veto: Callable[[Batch, int, Signal], Veto | None]

    def run(self) -> float:
        """Gives the most rows that a signal had at the last step."""
        state, topic, lookback = self.state, self.topic, self.test.lookback
        floor, signal = None, self.test.baseline.stats.signals[self.places[0]]
        for step in lookback.steps:
            if floor != state.floor(topic):
                floor = state.floor(topic)
                found = self.test.measure(self.places, floor)
                highest = found.heights.max(axis=(1, 2)).tolist()
            if highest[step] < 1 and topic not in state.breaches:
                continue
            veto = self.veto(self.batch, step, signal)
            if veto and veto.ending:
                state.resolve(self._now(step), topic, veto.ending)
            if topic in state.breaches and not (veto and veto.freezes):
                self._follow(step, found.at(step), highest[step])
            elif not veto:
                self._open(step, found.heights[step].max(axis=0))
        return float(found.rows[step, -1].max())

    def _now(self, step: int) -> float:
        return float(self.batch.ends[step])

    def _times(self, step: int) -> Floats:
        """Newest first."""
        return self.test.lookback.times[step, : self.test.lookback.lengths[step]]

    def _open(self, step: int, heights: Floats) -> None:
        state, topic, times = self.state, self.topic, self._times(step)
        likeliest, longest = self.test.onset(step, self.places[heights.argmax()], state.floor(topic))
        if breach := self._breach(step, likeliest):
            not_before = -np.inf if longest == LOOKBACK else float(times[longest - 1])
            breach = replace(breach, height=heights.max(), not_before=not_before, hold=self._hold(times[likeliest:]))
            if state.may_open(topic, breach, self._now(step)):
                state.report(self._now(step), topic, breach)

    def _hold(self, before: Floats) -> int:
        """A fault that soon came back had only paused, as when it is in one store's rows."""
        pause, last = int((before >= self.state.floor(self.topic)).sum()), self.state.holds.get(self.topic)
        return 0 if last is None or pause > _LONGEST_HOLD + last else min(max(last, 2 * pause), _LONGEST_HOLD)

    def _follow(self, step: int, found: Measures, height: float) -> None:
        """Ends the breach on the shortest span that would plainly have shown it, or else describes it afresh."""
        state, topic, times, spans = self.state, self.topic, self._times(step), self.test.lookback.spans[step]
        breach, signals = state.breaches[topic], [self.test.baseline.stats.signals[place] for place in self.places]
        if height > breach.height:
            state.breaches[topic] = breach = replace(breach, height=height)
        if breach.hold and found.heights[0].max() >= 1:  # It is back, so the calm windows count from here.
            state.breaches[topic] = breach = replace(breach, seen=float(times[0]))
        named = [at for at, signal in enumerate(signals) if signal.sum == breach.lead]
        lead = named[0] if named else int(np.abs(found.z[-1]).argmax())
        size, error, rows, gaps = abs(breach.size), found.error[:, lead], found.rows[:, lead], found.gap[:, lead]
        lasted = max(1, int((times >= (breach.finding.since or 0)).sum()))
        shown_at = _MARGINAL_SHOWN_AT if breach.marginal else _SHOWN_AT
        telling = (error <= max(size / shown_at, _NEARLY_BEST * error.min())) & (rows >= MIN_ROWS)
        telling &= spans >= max(min(max(lasted // _CALM_SHARE, _CALM_WINDOWS[0]), _CALM_WINDOWS[1]), breach.hold)
        # A short span of a mean may have missed the few wild rows that carry the fault, and then looks too precise.
        telling &= (rows * (size / _SHOWN_AT) ** 2 >= breach.variance) | (spans == spans[-1])
        if not telling.any():
            return
        at = int(telling.argmax())
        highest, start = found.heights[: at + 1].max(), float(times[spans[at] - 1])
        gap = gaps[at] * np.sign(breach.size) if named else abs(gaps[at])
        normal = gap <= min(size / _LEFT, max(_NOISE * error[at], signals[lead].min_effect / 2))
        if normal and start > breach.seen and highest < _CALM_HEIGHT:
            state.resolve(self._now(step), topic, Finding("ok", "back within its usual range"), start)
            state.holds[topic] = breach.hold
            if breach.marginal:
                state.wary_until[topic] = float(times[0]) + _WARY_FOR
        elif highest >= 1 and (gaps[0] * breach.size > size**2 / 2 or not named):
            fresh = self._breach(step, lasted, breach)
            low, high = (fresh and fresh.finding.expected) or (0, 0)
            if fresh and not low <= (fresh.finding.observed or 0) <= high:  # It must still describe a fault.
                fresh = replace(fresh, seen=breach.seen, height=breach.height, hold=breach.hold)
                state.report(self._now(step), topic, fresh)

    def _breach(self, step: int, span: int, old: ActiveBreach | None = None) -> ActiveBreach | None:
        return breach_of(self.check, self.batch, self.test, self.places, step, span, self.state.floor(self.topic), old)
