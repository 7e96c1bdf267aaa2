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
from driftline_detectors.stats.recovery import calm_windows
from driftline_detectors.stats.signals import Signal

_CALM_HEIGHT = 0.7  # For a breach to end, every signal of the topic must be below this share of its threshold.
_LONGEST_HOLD = 48  # In windows. A fault that stays away for longer than this was over.
_STANDING = 24  # Once a breach has lasted so many windows,
_SUDDEN = 8  # a change in at most so many of the newest,
_LARGER = 3  # that is this many times as large as the breach ever was, is another fault.

_RECOVERED = Finding("ok", "back within its usual range")
_SUPERSEDED = Finding("ok", "a much larger change has taken its place", resolution="superseded")


@dataclass
class SignalState(CheckState):
    past: dict[Topic, PastEvents] = field(default_factory=dict)
    expected: dict[Topic, ActiveBreach] = field(default_factory=dict)
    """Breaches that are followed but not reported, because so far they are like earlier ones that ended."""
    holds: dict[Topic, int] = field(default_factory=dict)
    """The `hold` with which each topic last ended."""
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

    def resolve(self, time: float | None, topic: Topic, ending: Finding, floor: float = 0) -> None:
        super().resolve(time, topic, ending, floor)
        if self.expected.pop(topic, None):
            self.floors[topic] = floor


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
            self._follow(step, breach, found.at(step))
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
        likeliest, longest = self.test.onset(step, self.places[heights.argmax()], self.state.floor(self.topic))
        if breach := self._breach(step, likeliest):
            not_before = -np.inf if longest >= LOOKBACK else float(times[longest - 1])
            hold = self._hold(times[likeliest:]) * pauses
            breach = replace(breach, height=float(heights.max()), not_before=not_before, hold=hold)
            self.state.follow(self._now(step), self.topic, breach)

    def _hold(self, before: Floats) -> int:
        """A fault that soon came back had only paused, as when it is in one store's rows."""
        pause, last = int((before >= self.state.floor(self.topic)).sum()), self.state.holds.get(self.topic)
        return 0 if last is None or pause > _LONGEST_HOLD + last else min(max(last, 2 * pause), _LONGEST_HOLD)

    def _follow(self, step: int, breach: ActiveBreach, found: Measures) -> None:
        """Ends the breach if the windows since the fault are calm, or describes it afresh if they still show it."""
        state, topic, now, times = self.state, self.topic, self._now(step), self._times(step)
        breach = replace(breach, height=max(breach.height, float(found.heights.max())))
        if breach.hold and found.heights[0].max() >= 1:  # It is back, so the calm windows count from here.
            breach = replace(breach, seen=max(breach.seen, float(times[0])))
        state.follow(now, topic, breach)
        lasted = max(1, int((times + self.test.options.window > (breach.finding.since or 0)).sum()))
        if lasted >= _STANDING and (sudden := self._larger_change(step, breach, found)):
            state.resolve(now, topic, _SUPERSEDED, float(times[sudden - 1]))
            return self._open(step, pauses=False)
        signals = [self.test.baseline.stats.signals[place] for place in self.places]
        tracked = [at for at, signal in enumerate(signals) if signal.key == breach.tracked]
        at = tracked[0] if tracked else int(np.abs(found.z[-1]).argmax())
        newest = self.test.measure_at(step, np.arange(1, lasted + 1), [self.places[at]], state.floor(topic))
        gaps = newest.gap[:, 0] * np.sign(breach.size) if tracked else np.abs(newest.gap[:, 0])
        after = int((times[:lasted] > breach.seen).sum())
        errors, rows, size = newest.error[:after, 0], newest.rows[:after, 0], abs(breach.size)
        calm = calm_windows(
            gaps[:after], errors, rows, size, breach.variance, signals[at].min_effect, lasted, breach.hold
        )
        if calm and found.heights[self.test.lookback.spans[step] <= calm].max() < _CALM_HEIGHT:
            state.past.setdefault(topic, PastEvents()).add(breach, now)
            state.holds[topic] = breach.hold
            state.resolve(now, topic, _RECOVERED, float(times[calm - 1]))
        elif found.heights.max() >= 1 and now > breach.seen and gaps.min() > size / 2 * bool(tracked):
            self._refresh(step, breach, lasted)

    def _larger_change(self, step: int, breach: ActiveBreach, found: Measures) -> int:
        """For how many windows another fault has hidden behind this one, if any has."""
        beyond = np.abs(found.gap) * (1 - 1 / np.maximum(found.heights, 1))  # The part that no chance explains.
        larger = ((beyond > breach.peak) & (np.abs(found.gap) > _LARGER * breach.peak)).any(axis=1)
        spans = self.test.lookback.spans[step][larger]
        return int(spans[0]) if len(spans) and spans[0] <= _SUDDEN else 0

    def _refresh(self, step: int, old: ActiveBreach, lasted: int) -> None:
        fresh = self._breach(step, lasted, old)
        low, high = (fresh and fresh.finding.expected) or (0, 0)
        if fresh and not low <= (fresh.finding.observed or 0) <= high:  # It must still describe a fault.
            fresh = replace(fresh, seen=old.seen, height=old.height, hold=old.hold)
            self.state.follow(self._now(step), self.topic, fresh)

    def _breach(self, step: int, span: int, old: ActiveBreach | None = None) -> ActiveBreach | None:
        return breach_of(self.check, self.batch, self.test, self.places, step, span, self.state.floor(self.topic), old)
