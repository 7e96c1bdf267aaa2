"""The walk through one KPI: each point as it comes, or raw events added up window by window."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa

from driftline.config import KpiConfig, ModelConfig
from driftline.domain.episodes import Episode
from driftline.domain.times import DAY, FOREVER, HOUR, MINUTE, SECOND, micros
from driftline.engine.context import Context
from driftline.engine.evaluator import Checkpoint, Evaluator
from driftline.engine.grid import Grid
from driftline.engine.progress import Acceptance
from driftline.engine.root_cause.events import event_cause, events_before, explain_until
from driftline.engine.root_cause.kpi import Blame, impact_of
from driftline.engine.series import amend, figures_of
from driftline.engine.series_feed import Pulse, PulseMemory
from driftline.engine.status import SourceStatus
from driftline.store.events import Span
from driftline_detectors.finding import Floats, Ints
from driftline_detectors.stats.seasonal import SeasonalSettings
from driftline_detectors.stats.staleness import StalenessSettings

_STRETCH_ROWS = 200_000
# One missing point may be a silence, so a point that is ahead of the rest waits unless nearly all before it have come.
_DENSE_POINTS = 0.75
# A KPI counts in dates if this share of its days have one timestamp, at midnight.
_DATED_DAYS = 0.9


@dataclass
class KpiMemory(Checkpoint):
    pulse: PulseMemory = field(default_factory=PulseMemory)


class KpiWalk(Evaluator[KpiMemory]):
    checkpoint_type = KpiMemory
    settings: KpiConfig

    def __init__(self, context: Context, settings: KpiConfig, models: Callable[[str], ModelConfig]) -> None:
        self.models = models
        context.progress.utc_dates = _has_utc_dates(context, settings.zone)
        settings = settings.model_copy(update={"timezone": "UTC"}) if context.progress.utc_dates else settings
        self.context, self.settings, self.latest = context, settings, {}
        self.window = micros(settings.window) if settings.window else HOUR if settings.aggregate else SECOND
        self.grid = Grid(self.window, settings.zone) if settings.aggregate else None
        self.windowed = self.grid is not None
        self.grain = self.grid.grain if self.grid else MINUTE
        name, budget = context.source.name, settings.false_alarm_budget
        where = (name, settings.zone, settings.calendar)
        seasonal, silent = settings.check("seasonal_anomaly"), settings.check("no_data")
        self.pulse = Pulse(
            context,
            settings,
            name,
            "value",
            SeasonalSettings(
                *where, settings.direction or "both", budget, seasonal.min_effect or 0, seasonal.tolerance
            ),
            StalenessSettings(*where, budget, self.window / SECOND if self.grid else None, silent.tolerance),
            settings.limits,
            self.grid,
            additive=settings.aggregate in ("sum", "count"),
            counted=settings.aggregate == "count",
        )

    def fingerprint(self) -> list[Any]:
        return []

    def late(self, new: pa.Table) -> list[tuple[int, int]]:
        pairs = zip(new["first"].to_pylist(), new["rows"].to_pylist(), strict=True)
        return [(time, rows) for time, rows in pairs if time < self.context.progress.position]

    def horizon(self) -> tuple[int, int]:
        context, arrivals = self.context, self.context.progress.arrivals
        if self.grid:
            return self.closed_windows(self.grid, arrivals.last)
        if context.replay_end is not None:
            return arrivals.last + 1, FOREVER
        waiting = arrivals.live_since is not None or arrivals.last > context.now
        last = min(arrivals.last, context.now)
        if arrivals.live_since is not None and self.settings.grace is None:
            complete = context.now - self.grace()
            last = min(last, max(complete, self.watermark(complete, _DENSE_POINTS)))
        return last + 1, context.now + MINUTE // 2 if waiting else FOREVER

    def edge(self, time: int) -> int:
        return self.grid.start(time) if self.grid else time

    def begin(self) -> KpiMemory:
        return KpiMemory()

    def advance(self, start: int, end: int) -> int:
        context, checkpoint = self.context, self.checkpoint
        if start < (sealed := context.progress.gaps.sealed):
            return min(end, self.grid.end(sealed - 1) if self.grid else sealed)
        if context.progress.arrivals.rows > _STRETCH_ROWS:
            activity = context.events.activity(context.source, (start, end), context.upto, self.grain)
            beyond = activity["first"].to_numpy()[activity["rows"].to_numpy().cumsum() > _STRETCH_ROWS]
            end = next((edge for time in beyond.tolist() if (edge := self.edge(time)) > start), end)
        times, counts, values = self._points((start, end))
        if self.grid:
            points = self.pulse.judge_windows(
                checkpoint.pulse, checkpoint.episodes, (start, end), times, counts, values
            )
        else:
            points = self.pulse.judge_points(checkpoint.pulse, checkpoint.episodes, times, values) if len(times) else {}
        with context.state.write() as state:
            state.points.clear(context.source, (start, end))
            state.points.put(context.source, "pulse", points)
        self.latest |= points[max(points)] if points else {}
        return end

    def accept(self, acceptance: Acceptance) -> None:
        self.pulse.accept(self.checkpoint.pulse, self.checkpoint.episodes, acceptance)

    def finish(self, position: int, unwalked: list[int]) -> int:
        context = self.context
        for span in (self.grid or Grid(MINUTE, self.settings.zone)).spans({self._slot(time) for time in unwalked}):
            times, _, values = self._points(span)
            with context.state.write() as state:
                amend(state, context.source, "pulse", span, figures_of(times, {"value": values}))
        if self.grid or position < self.horizon()[0]:
            return position
        until = context.replay_end or (
            position if context.progress.arrivals.live_since is None else context.now - self.grace()
        )
        self.pulse.judge_staleness(self.checkpoint.pulse, self.checkpoint.episodes, np.zeros(0, np.int64), None, until)
        return max(until, position)

    def explain(self, episode: Episode, judged: int) -> Episode:
        context, step = self.context, self.settings.step
        end = judged if episode.resolved_at is None else episode.resolved_at
        until = explain_until(episode, end, self.window)
        with context.state.read() as state:
            if episode.check == "seasonal_anomaly":
                episode = replace(episode, impact=impact_of(state, context.source, self.settings, episode, end))
            if until == episode.explained_until:
                return episode
            models = [source.name for source in context.events.newest() if source.kind == "model"]
            blame = Blame(state, context.source, self.settings, models, self.models)
            causes = [] if episode.check == "no_data" else blame.causes(episode, until)
        events = events_before(context.events, episode, None, step)
        deploy = event_cause(events, episode, self.settings.zone, [cause["name"] for cause in causes])
        return replace(episode, causes=causes + deploy, explained_until=until)

    def caveat(self, episode: Episode) -> str | None:
        return self.pulse.caveat(episode)

    def status(self) -> SourceStatus:
        return SourceStatus(self.checks(self.pulse.quiet(self.checkpoint.pulse)))

    def _slot(self, time: int) -> int:
        return self.grid.start(time) if self.grid else time // MINUTE * MINUTE

    def _points(self, span: Span) -> tuple[Ints, Floats, Floats]:
        """Each point's time, rows and value."""
        rows = self.context.events.kpi_points(self.context.source.name, span, self.context.upto)
        times, values = rows["timestamp"].to_numpy(), rows["value"].to_numpy()
        if self.grid is None:
            last = np.diff(times, append=FOREVER) > 0
            return times[last], np.ones(last.sum()), values[last]
        windows = pd.Series(np.clip(values, -1e300, 1e300)).groupby(self.grid.starts(times))
        totals = windows.agg(self.settings.aggregate)
        return totals.index.to_numpy(np.int64), windows.size().to_numpy(float), totals.to_numpy(float)


def _has_utc_dates(context: Context, zone: ZoneInfo) -> bool:
    """Exports often write a date as midnight in UTC. Read in the KPI's own `zone`, Monday would become Sunday."""
    progress = context.progress
    if zone.key == "UTC" or (progress.arrivals.rows and progress.arrivals.last % DAY and not progress.utc_dates):
        return False
    if progress.utc_dates and context.upto == progress.cursor:
        return True
    days = context.events.activity(context.source, (-FOREVER, FOREVER), context.upto, DAY)
    first, last = days["first"].to_numpy(), days["last"].to_numpy()
    dates = first[(first == last) & (first % DAY == 0)]
    return len(dates) > _DATED_DAYS * len(days) and bool((Grid(DAY, zone).starts(dates) != dates).any())
