"""Judges a KPI, or a model's volume: its seasonal band, its silences and its limits."""

from dataclasses import dataclass, field

import numpy as np

from driftline.config import Limit, SourceConfig
from driftline.domain.episodes import Episode, Episodes, Key
from driftline.domain.times import MINUTE, SECOND
from driftline.engine.context import Context
from driftline.engine.evaluator import ACCEPTED
from driftline.engine.gaps import joined
from driftline.engine.grid import Grid
from driftline.engine.progress import Acceptance
from driftline.engine.series import figures_of
from driftline.store.events import Span
from driftline.store.state.timelines import Points
from driftline_detectors.finding import Finding, Flags, Floats, Ints
from driftline_detectors.stats.bounds import Bounds, LimitState, judge_exact_limit
from driftline_detectors.stats.seasonal import (
    SeasonalSettings,
    SeasonalState,
    accept_level,
    judge_series,
    series_status,
)
from driftline_detectors.stats.staleness import StalenessSettings, StalenessState, judge_staleness, staleness_status
from driftline_detectors.wording import duration

# Empty windows are zeros, but a stray timestamp from 1970 must not make half a million of them.
_MOST_ZEROS = 5000
_MOST_EARLY_ZEROS = 24
_ESTABLISHED_ROWS = 50
_ESTABLISHED_WINDOWS = 4
# A window's total is judged if no more than this share of the window went unwatched.
_MOST_UNWATCHED = 0.05
# Or if it has as many rows as usual, and no more than this many would fit in the unwatched part.
_MOST_UNWATCHED_ROWS = 3


@dataclass
class PulseMemory:
    seasonal: SeasonalState = field(default_factory=SeasonalState)
    silence: StalenessState = field(default_factory=StalenessState)
    limits: dict[int, LimitState] = field(default_factory=dict)
    """By each limit's place in the settings."""
    limits_judged: bool = False
    rows: float = 0
    windows: int = 0
    last: int | None = None
    """The end of the last window that had rows."""


@dataclass(frozen=True)
class Pulse:
    context: Context
    config: SourceConfig
    subject: str
    series: str
    seasonal: SeasonalSettings
    silence: StalenessSettings
    limits: list[Limit]
    grid: Grid | None = None
    additive: bool = False
    """Whether an empty window is a zero, and half a window's rows make half its value."""
    counted: bool = False

    def judge_points(
        self, checkpoint: PulseMemory, episodes: Episodes, times: Ints, values: Floats
    ) -> dict[int, Points]:
        self.judge_staleness(checkpoint, episodes, times, None, int(times[-1]))
        return self._judge_exact(checkpoint, episodes, times, times, values)

    def judge_windows(
        self, checkpoint: PulseMemory, episodes: Episodes, span: Span, starts: Ints, counts: Floats, values: Floats
    ) -> dict[int, Points]:
        """`starts` are the windows within `span` that have rows."""
        assert self.grid
        silent = self.judge_staleness(checkpoint, episodes, self.grid.ends(starts), counts, span[1])
        if not self.additive:
            return self._judge_exact(checkpoint, episodes, starts, self.grid.ends(starts), values)
        filled = starts
        starts, values, judged, usual = self._with_zeros(checkpoint, span, starts, counts, values)
        ends, rows, overdue = self.grid.ends(starts), np.zeros(len(starts)), np.zeros(len(starts), bool)
        rows[np.searchsorted(starts, filled)] = counts
        for first, last in silent:
            overdue |= (ends >= first) & (ends < last)
        unwatched = _covered(self.context.blind, starts, ends)
        unwatched[(rows >= usual) & (unwatched * usual <= _MOST_UNWATCHED_ROWS)] = 0
        heard = (unwatched <= _MOST_UNWATCHED) & (_covered(self._refused(), starts, ends) == 0)
        whole = values / (1 - np.minimum(unwatched, _MOST_UNWATCHED))
        self._judge_limits(checkpoint, episodes, *(a[heard] for a in (starts, ends, values, whole, overdue)))
        shown, judged = heard | (values != 0), judged & heard & ~overdue  # One outage is one alert.
        return self._judge_values(checkpoint, episodes, *(a[shown] for a in (starts, ends, values, whole, judged)))

    def judge_staleness(
        self, checkpoint: PulseMemory, episodes: Episodes, times: Ints, counts: Floats | None, until: int
    ) -> list[Span]:
        """Gives the spans in which data was overdue."""
        key, closed = Key("no_data", self.subject), len(episodes.closed)
        if self.config.check("no_data").enabled:
            with self.context.guard("no_data"):
                blind = [(first / SECOND, last / SECOND) for first, last in self.context.blind + self._refused()]
                for at, found in judge_staleness(
                    checkpoint.silence, times / SECOND, counts, until / SECOND, self.silence, blind
                ):
                    episodes.observe(round(at * SECOND), key, found)
        current = [episodes.open[key]] if key in episodes.open else []
        return [(e.fired_at, e.resolved_at or until + 1) for e in episodes.closed[closed:] + current]

    def prime(self, checkpoint: PulseMemory, starts: Ints, counts: Floats, *, volume: bool) -> None:
        """Starts again from a longer record of traffic: its silences, and perhaps its `volume`."""
        assert self.grid
        primed, span = PulseMemory(limits=checkpoint.limits), (int(starts[0]), self.grid.end(int(starts[-1])))
        primed.limits_judged = checkpoint.limits_judged
        ends = self.grid.ends(starts) / SECOND
        judge_staleness(primed.silence, ends, counts, span[1] / SECOND, self.silence, learn_only=True)
        if not volume:
            checkpoint.silence = primed.silence
            return
        starts, values, judged, _ = self._with_zeros(primed, span, starts, counts, counts)
        judged[0] = False  # The first window is seldom whole.
        times, values = starts[judged] / SECOND, values[judged]
        judge_series(primed.seasonal, times, values, self.seasonal, _counting_noise(values), learn_only=True)
        vars(checkpoint).update(vars(primed))

    def accept(self, checkpoint: PulseMemory, episodes: Episodes, acceptance: Acceptance) -> None:
        if (key := Key("seasonal_anomaly", self.subject)) in episodes.open and key not in acceptance.others:
            accept_level(checkpoint.seasonal)
            episodes.observe(acceptance.given_at, key, ACCEPTED)

    def quiet(self, checkpoint: PulseMemory) -> dict[str, Finding]:
        silence = staleness_status(checkpoint.silence, self.silence)
        if not self._live:
            silence = Finding("unknown", "rows have not been arriving live, so their stopping would be no outage")
        elif any(first < self.context.progress.position <= last for first, last in self._refused()):
            silence = Finding(
                "unknown", "Driftline was busy and refused rows, so it cannot tell whether any are missing"
            )
        limit = Finding("ok", "within its limits") if self.limits else Finding("unknown", "no limits are set")
        if self.limits and not checkpoint.limits_judged:
            limit = Finding("unknown", f"{self.subject} has had no {'whole window' if self.grid else 'point'} to judge")
        return {
            "seasonal_anomaly": series_status(checkpoint.seasonal, self.seasonal),
            "no_data": silence,
            "limit": limit,
        }

    def caveat(self, episode: Episode) -> str | None:
        """Rows that are late, or stamped by a fast clock, look just like rows that were never made."""
        found, clock = episode.finding, self.context.progress.arrivals.fast_clock
        low = found.observed is not None and found.expected is not None and found.observed < found.expected[0]
        fell = self.additive and low
        if episode.subject != self.subject or not (fell or episode.check == "no_data"):
            return None
        if clock and episode.started_at <= clock.until and clock.since <= (episode.resolved_at or clock.since):
            return f"a sender's clock is fast: rows are stamped up to {duration(clock.ahead_by / SECOND)} ahead"
        return "rows may be late" if fell and self._live and episode.resolved_at is None else None

    @property
    def _live(self) -> bool:
        """A replay gives what the service would have said of live rows."""
        return self.context.progress.arrivals.live_since is not None or self.context.replay_end is not None

    def _refused(self) -> list[Span]:
        """The whole windows that refused rows belonged to, going by how late this source's rows usually are."""
        if not self.context.refused:
            return []
        grid = self.grid or Grid(MINUTE, self.config.zone)
        first, last = np.array(self.context.refused, np.int64).T
        first = grid.starts(first - self.context.progress.arrivals.delay.usual())
        return joined(zip(first.tolist(), grid.ends(last - 1).tolist(), strict=True))

    def _with_zeros(
        self, checkpoint: PulseMemory, span: Span, starts: Ints, counts: Floats, values: Floats
    ) -> tuple[Ints, Floats, Flags, Floats]:
        """Every window's start, value, whether it may be judged, and the mean rows of a window until then."""
        assert self.grid
        lines: list[tuple[int, float, bool, float]] = []
        for start, end, rows, value in zip(
            [*starts, span[1]], [*self.grid.ends(starts), 0], [*counts, 0], [*values, 0], strict=True
        ):
            usual = (checkpoint.rows + rows) / max(checkpoint.windows + bool(rows), 1)
            if checkpoint.last is not None and checkpoint.last < start:
                if checkpoint.rows >= _ESTABLISHED_ROWS and checkpoint.windows >= _ESTABLISHED_WINDOWS:
                    stop = min(start, checkpoint.last + self.grid.length * _MOST_ZEROS)
                    lines += [
                        (empty, 0, True, usual) for empty in self.grid.between(max(checkpoint.last, span[0]), stop)
                    ]
                elif rows and start - checkpoint.last <= self.grid.length * _MOST_EARLY_ZEROS:
                    lines += [(empty, 0, False, usual) for empty in self.grid.between(checkpoint.last, start)]
            if rows:
                lines.append((start, value, True, usual))
                checkpoint.rows, checkpoint.windows, checkpoint.last = (
                    checkpoint.rows + rows,
                    checkpoint.windows + 1,
                    int(end),
                )
        columns = list(zip(*lines, strict=True)) or [()] * 4
        return (
            np.array(columns[0], np.int64),
            np.array(columns[1], float),
            np.array(columns[2], bool),
            np.array(columns[3], float),
        )

    def _judge_exact(
        self, checkpoint: PulseMemory, episodes: Episodes, times: Ints, known: Ints, values: Floats
    ) -> dict[int, Points]:
        """For values that missing rows do not make smaller."""
        every = np.ones(len(times), bool)
        self._judge_limits(checkpoint, episodes, times, known, values, values, ~every)
        return self._judge_values(checkpoint, episodes, times, known, values, values, every)

    def _judge_values(
        self,
        checkpoint: PulseMemory,
        episodes: Episodes,
        times: Ints,
        known: Ints,
        values: Floats,
        whole: Floats,
        judged: Flags,
    ) -> dict[int, Points]:
        """Each value is of its time in `times`, and could first be judged at its time in `known`."""
        bands = np.full((4, len(times)), np.nan)
        # A day of 23 hours is no dip.
        scale = (known - times) / self.grid.length if self.grid and self.additive else np.ones(len(times))
        if judged.any() and self.config.check("seasonal_anomaly").enabled:
            with self.context.guard("seasonal_anomaly"):
                seen = (values / scale)[judged]
                doubt = np.abs(whole - values)[judged] / 2  # What went unwatched must not count as missing.
                noise = np.maximum(doubt, _counting_noise(seen)) if self.counted else doubt
                verdict = judge_series(checkpoint.seasonal, times[judged] / SECOND, seen, self.seasonal, noise)
                bands[:, judged] = (
                    np.array([verdict.low, verdict.high, verdict.expected, verdict.level]) * scale[judged]
                )
                moments = known[judged]
                for index, found in verdict.changes:
                    episodes.observe(int(moments[index]), Key("seasonal_anomaly", self.subject), found)
        return figures_of(times, {self.series: np.vstack([values, bands])})

    def _judge_limits(
        self,
        checkpoint: PulseMemory,
        episodes: Episodes,
        times: Ints,
        known: Ints,
        values: Floats,
        whole: Floats,
        overdue: Flags,
    ) -> None:
        """`whole` is what each value would be with the unwatched part of its window. Both must be on one side.

        While data is `overdue`, a zero can cross a limit, but is no evidence that a breach is over.
        """
        if not self.limits or not self.config.check("limit").enabled:
            return
        every = list(dict.fromkeys(Bounds(self.subject, limit.min, limit.max) for limit in self.limits))
        lines = list(zip(*(column.tolist() for column in (times, known, values, whole, overdue)), strict=True))
        with self.context.guard("limit"):
            for place, bounds in enumerate(every):
                key = Key("limit", self.subject, bounds.labels if len(every) > 1 else ())
                state = checkpoint.limits.setdefault(place, LimitState())
                for time, moment, value, scaled, silent in lines:
                    if bounds.crossed(value) != bounds.crossed(scaled) or (silent and not bounds.crossed(value)):
                        continue
                    checkpoint.limits_judged = True
                    if found := judge_exact_limit(state, time / SECOND, value, bounds, self.seasonal.zone):
                        episodes.observe(moment, key, found)


def _covered(spans: list[Span], starts: Ints, ends: Ints) -> Floats:
    """The share of each window that lies within the spans."""
    shares = np.zeros(len(starts))
    for first, last in joined(spans):
        shares += np.clip(np.minimum(ends, last) - np.maximum(starts, first), 0, None) / (ends - starts)
    return shares


def _counting_noise(counts: Floats) -> Floats:
    """Poisson's, but an empty window is not exact: where a handful of rows are usual, none is no collapse."""
    return np.sqrt(np.maximum(counts, 9))
