"""The feed of a KPI: each point as it comes, or raw events added up window by window."""

from collections.abc import Callable
from dataclasses import replace
from typing import cast
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa

from driftline.config import KpiConfig, ModelConfig
from driftline.domain.episodes import Episode
from driftline.domain.series import SeriesBatch, SeriesKey
from driftline.domain.sources import Source
from driftline.domain.times import DAY, FOREVER, HOUR, SECOND, micros
from driftline.engine.context import Context
from driftline.engine.feed import Batches, Feed, Stretch
from driftline.engine.grid import Grid
from driftline.engine.root_cause.events import event_cause, events_before, explain_until
from driftline.engine.root_cause.kpi import KpiAttribution, impact_of
from driftline.engine.series_feed import SeriesFeed, points_of
from driftline.engine.state import Checkpoint
from driftline.store.events import Span
from driftline.store.state.series_codec import encode_latest
from driftline_detectors.checks import CHECKS
from driftline_detectors.checks.batch import Arrivals, Batch, TimeSeries
from driftline_detectors.finding import Floats, Ints

_STRETCH_ROWS = 200_000  # The most that are read at once.
_DATED_DAYS = 0.9  # A KPI counts in dates if this share of its days have one timestamp, at midnight.


class KpiFeed(Feed):
    settings: KpiConfig

    def __init__(self, context: Context, settings: KpiConfig, settings_of: Callable[[Source], object]) -> None:
        context.progress.utc_dates = _has_utc_dates(context, settings.zone)
        settings = settings.model_copy(update={"timezone": "UTC"}) if context.progress.utc_dates else settings
        window = micros(settings.window) if settings.window else HOUR if settings.aggregate else SECOND
        super().__init__(context, settings, window, windowed=bool(settings.aggregate))
        self.options = replace(self.options, direction=settings.direction)
        self._model_settings = lambda name: cast(ModelConfig, settings_of(Source("model", name)))
        name = context.source.name
        additive, counted = settings.aggregate in ("sum", "count"), settings.aggregate == "count"
        self.series = SeriesFeed(context, "value", name, name, self.grid, self.windowed, additive, counted)

    def take_in(self, new: pa.Table) -> list[tuple[int, int]]:
        pairs = zip(new["first"].to_pylist(), new["rows"].to_pylist(), strict=True)
        return [(time, rows) for time, rows in pairs if time < self.context.progress.position]

    def read(self, checkpoint: Checkpoint, start: int, end: int) -> Stretch:
        context = self.context
        if start < (sealed := context.progress.gaps.sealed):
            return Stretch(min(end, self.grid.end(sealed - 1) if self.windowed else sealed))
        if context.progress.arrivals.rows > _STRETCH_ROWS:
            activity = context.events.activity(context.source, (start, end), context.upto, self.grain)
            beyond = activity["first"].to_numpy()[activity["rows"].to_numpy().cumsum() > _STRETCH_ROWS]
            end = next((edge for time in beyond.tolist() if (edge := self.edge(time)) > start), end)
        times, counts, values = self._points((start, end))
        until = end if self.windowed else int(times.max(initial=start))
        arrivals, series = self.series.of_span(checkpoint.activity, (start, until), times, counts, values)

        def store() -> None:
            points = points_of(context.source, series)
            with context.state.write(synced=False) as state:
                state.points.clear(context.source, (start, end))
                state.points.write(context.source, "pulse", points)
            self.latest |= encode_latest(points.at(len(points.times) - 1))

        return Stretch(end, self._batches(checkpoint, arrivals, series) if self.windowed or len(times) else [], store)

    def finish(self, checkpoint: Checkpoint, position: int, skipped: list[int]) -> Stretch:
        context = self.context
        for span in self.grid.spans(set(self.grid.starts(np.array(skipped, np.int64)).tolist())):
            times, _, values = self._points(span)
            points = SeriesBatch.of(times, {SeriesKey(context.source, "value"): values})
            with context.state.write(synced=False) as state:
                state.points.amend(context.source, "pulse", points)
        if self.windowed or position < self.horizon()[0]:
            return Stretch(position)
        live = context.progress.arrivals.live_since is not None
        until = context.replay_end or (context.now - self.watermarks.grace() if live else position)
        return Stretch(max(until, position), self._batches(checkpoint, *self.series.of_nothing(until)))

    def explain(self, checkpoint: Checkpoint, episode: Episode, judged: int) -> Episode:
        context, step = self.context, self.settings.step
        end = judged if episode.resolved_at is None else episode.resolved_at
        until = explain_until(episode, end, self.window)
        with context.state.read() as state:
            if CHECKS[episode.check].has_impact:
                episode = replace(episode, impact=impact_of(state, context.source, self.settings, episode, end))
            if until == episode.explained_until:
                return episode
            models = [source.name for source in context.events.newest() if source.kind == "model"]
            blame = KpiAttribution(state, context.source, self.settings, models, self._model_settings)
            causes = [] if CHECKS[episode.check].outage else blame.causes(episode, until)
        events = events_before(context.events, episode, None, step)
        deploy = event_cause(events, episode, self.settings.zone, [cause["name"] for cause in causes])
        return replace(episode, causes=causes + deploy, explained_until=until)

    def snapshot(self, checkpoint: Checkpoint) -> Batches:
        return self._batches(checkpoint, *self.series.of_nothing(self.context.progress.position))

    def _batches(self, checkpoint: Checkpoint, arrivals: Arrivals, series: TimeSeries) -> Batches:
        return [(checkpoint.source, Batch("kpi", self.options, arrivals=arrivals, series=series))]

    def _points(self, span: Span) -> tuple[Ints, Floats, Floats]:
        """Each point's time, rows and value."""
        rows = self.context.events.kpi_points(self.context.source.name, span, self.context.upto)
        times, values = rows["timestamp"].to_numpy(), rows["value"].to_numpy()
        if not self.windowed:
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
