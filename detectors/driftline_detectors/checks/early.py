"""Opens a signal's breach inside a window, when a run of rows makes it plain. The windows then follow it and end it.

A few minutes of rows share their conditions. So the run must be gross, outlast those that are usual, and pass
the change test with room to spare.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from driftline_detectors.checks.batch import Batch, Looks
from driftline_detectors.checks.breaches import Describer, breach_of
from driftline_detectors.checks.state import ActiveBreach
from driftline_detectors.checks.topic_test import SignalState, Veto, is_standing
from driftline_detectors.finding import Topic
from driftline_detectors.stats.baseline import ROWS
from driftline_detectors.stats.change_test import ChangeTest
from driftline_detectors.stats.lookback import LOOKBACK, Lookback
from driftline_detectors.stats.runs import Run, habitual_length
from driftline_detectors.summaries import WindowSummaries

_HEIGHT = 1.3  # The threshold is this much higher, which pays for ten thousand times as many looks.
_OUTLASTS = 2  # A run must last this many times as long as the longest in the reference, and as any that keep coming.


@dataclass(frozen=True)
class EarlyLooks:
    """Of one check, at one batch."""

    name: str
    check: Describer
    veto: Callable[..., Veto | None]
    state: SignalState
    batch: Batch

    @cached_property
    def runs(self) -> dict[Topic, list[tuple[int, Run]]]:
        """By topic, each with the place of its signal."""
        runs: dict[Topic, list[tuple[int, Run]]] = {}
        if self.batch.looks and ROWS in self.batch.baselines:
            signals = self.batch.baselines[ROWS].stats.signals
            own = {each.sum: at for at, each in enumerate(signals) if each.gross and each.check == self.name}
            for run in (run for run in self.batch.looks.runs if run.column in own):
                if self.state.floor(topic := signals[own[run.column]].topic) < np.inf:
                    runs.setdefault(topic, []).append((own[run.column], run))
        return runs

    def look(self, topic: Topic, step: int | None = None) -> None:
        """Inside the window of one step; or without one, inside those that are still open."""
        state, batch = self.state, self.batch
        for place, run in self.runs.get(topic, ()):
            start, end = (-np.inf, np.inf) if step is None else (batch.starts[step], batch.ends[step])
            if not (batch.looks and max(start, state.floor(topic)) <= run.start < end):
                continue
            if (old := state.breaches.get(topic)) and not is_standing(old, run.start, batch.options.window):
                continue
            window = float(batch.options.window_starts(np.array([run.start]))[0])
            breach = self._breach(batch.looks, place, run, window)
            if not (breach and state.may_open(topic, breach, run.end)):
                continue
            if not old or state.supersede(run.end, topic, breach.peak, window):
                state.follow(run.end, topic, breach)

    def _breach(self, looks: Looks, place: int, run: Run, window: float) -> ActiveBreach | None:
        """The run is tested as if it were the newest window. `window` is the start of the one that holds it."""
        baseline, options, table = self.batch.baselines[ROWS], self.batch.options, self.batch.rows.table
        length = run.end - run.start
        if length < _OUTLASTS * max(looks.longest_in_reference(run), habitual_length(run, looks.brief, window)):
            return None
        past, signal = table.select(slice(np.searchsorted(table.times, window))), baseline.stats.signals[place]
        past = past.select(slice(1 - LOOKBACK, None))
        if len(past) and (veto := self.veto(replace(self.batch, rows=Lookback.of(past)), 0, signal)) and veto.ending:
            return None  # No rows need be read.
        batch = replace(self.batch, rows=Lookback.of(WindowSummaries.stacked([past, looks.sums(run)])))
        test = ChangeTest(ROWS, baseline, batch.rows, options)
        found = test.measure_at(0, np.array([1]), [place], -np.inf)
        height, rose = float(found.heights.max()), found.gap.max() > 0
        if height < _HEIGHT or rose != run.rising or self.veto(batch, 0, signal):
            return None
        breach = breach_of(self.check, batch, test, [place], 0, 1)
        if not breach:
            return None
        # What it has lasted so far is compared with earlier events, and that is less than a window.
        strengths = {key: value * np.sqrt(length / options.window) for key, value in breach.strengths.items()}
        return replace(breach, height=height, duration=length, strengths=strengths)
