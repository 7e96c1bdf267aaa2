"""A model's volume and mean output, judged against their own recent seasons."""

from dataclasses import dataclass, replace

import numpy as np

from driftline.config import ModelConfig
from driftline.domain.episodes import Episodes, Key
from driftline.domain.times import DAY, SECOND
from driftline.engine.context import Context
from driftline.engine.evaluator import ACCEPTED
from driftline.engine.grid import Grid
from driftline.engine.model.segment import RETIRED, Segment
from driftline.engine.progress import Acceptance
from driftline.engine.series import times_of
from driftline.engine.series_feed import Pulse, PulseMemory
from driftline_detectors.finding import Floats, labels_of
from driftline_detectors.rows import Rows
from driftline_detectors.stats.baseline_stats import MIN_ROWS
from driftline_detectors.stats.seasonal import SeasonalSettings, SeasonalState, accept_level, judge_series
from driftline_detectors.stats.staleness import StalenessSettings
from driftline_detectors.summaries import Groups, WindowSummaries
from driftline_detectors.summarise import Schema, summarise_rows
from driftline_detectors.tasks.target import Target

# Parts of the model's false-alarm budget. The other checks have the rest.
VOLUME_BUDGET = 0.15
OUTPUT_BUDGET = 0.1
SILENCE_BUDGET = 0.08
_MIN_EFFECT = 0.1
_RISE_BAR = 2  # Mailings and busy Mondays bring more traffic, and harm nobody.
_LONGEST_GAP = 4 * DAY
_TEACHING = 14 * 86400
_AGREEMENT = 1.25


@dataclass(frozen=True)
class Traffic:
    context: Context
    settings: ModelConfig
    grid: Grid
    target: Target

    @property
    def output(self) -> str:
        return "prediction" if self.target.task == "regression" else "score"

    @property
    def pulse(self) -> Pulse:
        settings, limits = self.settings, [limit for limit in self.settings.limits if limit.series == "volume"]
        budget = SILENCE_BUDGET * settings.false_alarm_budget
        silence = StalenessSettings("predictions", settings.zone, settings.calendar, budget, self.grid.length / SECOND)
        silence = replace(silence, tolerance=settings.check("no_data").tolerance)
        seasonal = replace(self._seasonal("volume", VOLUME_BUDGET), rise_threshold=_RISE_BAR)
        return Pulse(self.context, settings, "volume", "volume", seasonal, silence, limits, self.grid, True, True)

    def _seasonal(self, name: str, budget: float) -> SeasonalSettings:
        settings, check = self.settings, self.settings.check("seasonal_anomaly")
        budget *= settings.false_alarm_budget
        effect = _MIN_EFFECT if check.min_effect is None else check.min_effect
        return SeasonalSettings(name, settings.zone, settings.calendar, "both", budget, effect, check.tolerance)

    def judge_output(self, segment: Segment, book: WindowSummaries, episodes: Episodes | None) -> Floats:
        """Gives each window's band. Without `episodes`, it only learns."""
        bands = np.full((4, len(book)), np.nan)
        judged = book[self.output, "count"] >= MIN_ROWS
        if not judged.any() or not self.settings.check("seasonal_anomaly").enabled:
            return bands
        with self.context.guard("seasonal_anomaly"):
            rows, sums, squares = (book[self.output, part][judged] for part in ("count", "sum", "squares"))
            means, scatter = sums / rows, np.maximum(squares - sums**2 / rows, 0)
            # A small window of a skewed score understates its own spread, so the spread so far is its floor.
            so_far = np.cumsum(np.vstack([segment.output_noise, np.column_stack([scatter, rows])]), axis=0)[1:]
            segment.output_noise = (float(so_far[-1, 0]), float(so_far[-1, 1]))
            noise = np.sqrt(np.maximum(scatter / rows, so_far[:, 0] / so_far[:, 1]) / rows)
            settings, times = self._seasonal(f"the mean {self.output}", OUTPUT_BUDGET), book.times[judged]
            # Who arrives differs at the weekend, which takes two to tell from an event. Other checks watch meanwhile.
            segment.output_since = min(segment.output_since, float(times[0]))
            teaching = (times < segment.output_since + _TEACHING) | (episodes is None)
            judge_series(segment.output, times[teaching], means[teaching], settings, noise[teaching], learn_only=True)
            times, means, noise = times[~teaching], means[~teaching], noise[~teaching]
            verdict = judge_series(segment.output, times, means, settings, noise)
            bands[:, np.flatnonzero(judged)[~teaching]] = [verdict.low, verdict.high, verdict.expected, verdict.level]
            measure = ((self.output, "sum"), (self.output, "count"))
            for index, found in verdict.changes:
                assert episodes is not None
                found = replace(found, measure=measure, scope=segment.name)
                episodes.observe(self.grid.end(round(times[index] * SECOND)), self._key(segment), found)
        return bands

    def _key(self, segment: Segment) -> Key:
        return Key("seasonal_anomaly", f"mean_{self.output}", labels_of(segment.alert_labels))

    def relearn_output(self, segment: Segment, episodes: Episodes) -> None:
        """A new normal has a weekly pattern of its own. An alert that was not accepted goes on by the old one."""
        if self._key(segment) not in episodes.open:
            segment.output, segment.output_noise, segment.output_since = SeasonalState(), (0, 0), np.inf

    def retire(self, segment: Segment, episodes: Episodes, time: int) -> None:
        if self._key(segment) in episodes.open:
            episodes.observe(time, self._key(segment), RETIRED)
            accept_level(segment.output)

    def accept(
        self, checkpoint: PulseMemory, segments: list[Segment], episodes: Episodes, acceptance: Acceptance
    ) -> None:
        self.pulse.accept(checkpoint, episodes, acceptance)
        for segment in segments:
            if (key := self._key(segment)) in episodes.open and key not in acceptance.others:
                episodes.observe(acceptance.given_at, key, ACCEPTED)
                accept_level(segment.output)

    def prime(
        self,
        checkpoint: PulseMemory,
        segment: Segment,
        reference: Rows,
        live: WindowSummaries,
        *,
        first: bool,
        complete: bool,
    ) -> None:
        """Lets a reference that leads up to the first `live` windows teach the daily and weekly pattern.

        It may be a sample, which has more silences than the traffic, so at `first` it teaches only those. Its volume
        counts later, if it is `complete`, has no long gap and agrees with that live traffic.
        """
        begin = live.times[0]
        rows = replace(reference, features={})[(reference.times < begin) & (reference.times >= begin - 42 * 86400)]
        if not len(rows):
            return
        starts, groups = Groups.by(self.grid.starts(np.round(rows.times * SECOND).astype(np.int64)))
        past = WindowSummaries.of(starts / SECOND, summarise_rows(rows, groups, Schema(), self.grid.zone))
        both = WindowSummaries.total([past, live])
        times = times_of(both)
        continuous = np.diff(times).max() <= max(_LONGEST_GAP, 2 * self.grid.length)
        if first:
            if continuous:
                self.pulse.prime(checkpoint, times, both["rows"], volume=False)
            return
        segment.output, segment.output_noise = SeasonalState(), (0, 0)
        self.judge_output(segment, both, None)
        back = 7 * 86400 if past.times[0] <= begin - 7 * 86400 else 86400
        usual = past["rows"][(past.times >= begin - back) & (past.times <= live.times[-1] - back)].sum()
        agrees = usual / _AGREEMENT <= live["rows"].sum() <= usual * _AGREEMENT
        if complete and agrees and continuous:
            self.pulse.prime(checkpoint, times, both["rows"], volume=True)
