"""A model's mean output as a series, and the history that its reference gives to that and to its traffic."""

from dataclasses import replace

import numpy as np

from driftline.domain.series import as_micros, times_of
from driftline.domain.times import DAY, SECOND
from driftline.engine.feed import Batches
from driftline.engine.grid import Grid
from driftline.engine.model.segment import Segment
from driftline.engine.series_feed import Activity, SeriesFeed
from driftline.engine.state import Checkpoint
from driftline_detectors.checks.batch import Batch, TimeSeries
from driftline_detectors.metrics import metric_of
from driftline_detectors.options import Options
from driftline_detectors.rows import Rows
from driftline_detectors.schema import Schema
from driftline_detectors.stats.signals import MIN_ROWS
from driftline_detectors.summaries import Groups, WindowSummaries
from driftline_detectors.summarise import summarise_rows

_SECONDS_A_DAY = DAY / SECOND
_TEACHING_DAYS = 14  # Who arrives differs at the weekend, which takes two weeks to tell from an event.
_HISTORY_DAYS = 42  # Of a reference, only this much before the first live window teaches.
_LONGEST_GAP = 4 * DAY  # With a longer gap, a reference is no record of traffic.
_AGREEMENT = 1.25  # Nor is it if live traffic differs from it by more than this factor.


def mean_output(segment: Segment, windows: WindowSummaries, options: Options, grid: Grid) -> TimeSeries | None:
    """The mean output of those windows that have enough rows. The segment takes in their scatter."""
    output = options.target.kind.output_name
    if not (metric := metric_of(measure := ((output, "sum"), (output, "count")))):
        return None
    enough = windows[output, "count"] >= MIN_ROWS
    rows, sums, squares = (windows[output, part][enough] for part in ("count", "sum", "squares"))
    times, scatter = windows.times[enough], np.maximum(squares - sums**2 / rows, 0)
    # A small window of a skewed score understates its own spread, so the spread so far is its floor.
    so_far = np.cumsum(np.vstack([segment.output_scatter, np.column_stack([scatter, rows])]), axis=0)
    noise = np.sqrt(np.maximum(scatter / rows, so_far[1:, 0] / so_far[1:, 1]) / rows)
    segment.output_scatter = (float(so_far[-1, 0]), float(so_far[-1, 1]))
    segment.output_since = float(times.min(initial=segment.output_since))
    ends, name = grid.ends(times_of(windows)[enough]) / SECOND, metric[0].name
    series = TimeSeries.of(name, name, f"the mean {output}", times, ends, sums / rows)
    until = segment.output_since + _TEACHING_DAYS * _SECONDS_A_DAY
    return replace(series, noise=noise, learn_until=until, measure=measure)


def history_of(
    checkpoint: Checkpoint, feed: SeriesFeed, options: Options, reference: Rows, live: WindowSummaries, complete: bool
) -> Batches:
    """Lets a reference that leads up to the first `live` windows teach the daily and weekly pattern.

    It may be a sample, which has more gaps than the traffic, so at first it teaches only those. Its volume
    counts later, if it is `complete`, has no long gap and agrees with that live traffic.
    """
    begin, segment, grid = live.times[0], checkpoint.model.segments[0], feed.grid
    lately = (reference.times < begin) & (reference.times >= begin - _HISTORY_DAYS * _SECONDS_A_DAY)
    if not len(rows := replace(reference, features={})[lately]):
        return []
    starts, groups = Groups.by(grid.starts(as_micros(rows.times)))
    past = WindowSummaries.of(starts / SECOND, summarise_rows(rows, groups, Schema(), grid.zone, options.target))
    both = WindowSummaries.total([past, live])
    continuous = np.diff(times_of(both)).max() <= max(_LONGEST_GAP, 2 * grid.length)
    arrivals, series = feed.of_history(activity := Activity(), times_of(both), both["rows"])
    if not checkpoint.model.warmed_up:
        return [(checkpoint.source, Batch("model", options, arrivals=arrivals))] if continuous else []
    segment.output_scatter = (0, 0)
    batches: Batches = [(segment, Batch("segment", options, series=mean_output(segment, both, options, grid)))]
    back = _SECONDS_A_DAY * (7 if past.times[0] <= begin - 7 * _SECONDS_A_DAY else 1)
    usual = past["rows"][(past.times >= begin - back) & (past.times <= live.times[-1] - back)].sum()
    if complete and continuous and usual / _AGREEMENT <= live["rows"].sum() <= usual * _AGREEMENT:
        checkpoint.activity = activity
        batches.append((checkpoint.source, Batch("model", options, arrivals=arrivals, series=series)))
    return batches
