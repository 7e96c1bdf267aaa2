"""Works out a model's series, with the band that each point would have had to leave to alert on its own."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from driftline.domain.series import WIDTH, SeriesBatch, SeriesKey, as_micros, times_of, values_at
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER
from driftline.engine.disclosure import is_always_shown
from driftline.engine.model.batches import traffic_of
from driftline.engine.model.label_totals import LabelTotals, Views
from driftline.engine.model.segment import Segment, label_problem_of, whole
from driftline.engine.model.shadows import with_shadows
from driftline.engine.model.summaries import Summariser, by_segment
from driftline.engine.series_feed import points_of
from driftline.engine.state import ModelState
from driftline.store.events import Span
from driftline.store.state import State
from driftline.store.state.series_codec import Part, StoredPoints, decode_latest, encode_latest
from driftline_detectors.checks.batch import Batch
from driftline_detectors.finding import Floats
from driftline_detectors.labels.problems import LabelProblem
from driftline_detectors.metrics import METRICS, Metric, MetricData, family, metric_of, metrics_of
from driftline_detectors.stats.baseline import Baseline, BaselineStats
from driftline_detectors.stats.calendar import Calendar
from driftline_detectors.stats.score_counts import ScoreCounts
from driftline_detectors.stats.signals import Signal, ratio
from driftline_detectors.summaries import WindowSummaries
from driftline_detectors.wording import MIN_ROWS_SHOWN

_INTERVAL = 1.96  # Standard errors on each side of an estimate, for 95%.
_COUNTS = ("label", "guess", "hit", "group", "favoured")
"""The sums that are stored beside the series, so that a chart can join windows that have too few rows."""


@dataclass(frozen=True)
class SeriesWriter:
    source: Source
    summariser: Summariser
    calendar: Calendar
    latest: StoredPoints

    def write_rows(self, span: Span, segments: list[Segment], windows: list[WindowSummaries], model: Batch) -> None:
        """Replaces a span's series, once the checks have run on the `model`'s batch. `windows` are each segment's."""
        if not model.series:
            return
        total, estimates = traffic_of(segments, windows), _estimates(self.source, model)
        traffic = with_shadows(points_of(self.source, model.series), total)
        batches: dict[tuple[Part, str | None], SeriesBatch] = {("pulse", None): traffic, ("estimates", None): estimates}
        for sums, segment in _views(segments, windows):
            batches["rows", segment.slice_name] = self._of_rows(sums, segment)
            if segment.slice:
                batches["pulse", segment.slice_name] = self._traffic(sums, segment)
        for own, output in zip(windows, (segment.series for segment in model.segments), strict=False):
            # The mean output of the whole model has a band only while one segment has all its rows.
            if output and len(output.times) and np.array_equal(own["rows"], total["rows"]):
                batch, at = batches["rows", None], np.searchsorted(own.times, output.times)
                batch.values[at, batch.keys.index(SeriesKey(self.source, output.metric)), 1:] = output.bands.T
        with self.summariser.context.state.write(synced=False) as state:
            state.points.clear(self.source, span)
            for (part, slice_name), batch in batches.items():
                state.points.write(self.source, part, batch, slice_name)
        self.latest.update(encode_latest(traffic.at(len(traffic.times) - 1)))
        for batch in filter(None, (estimates, batches.get(("rows", None)))):
            if len(batch.times):
                rows = values_at(traffic.times, traffic.values[:, 0, 0], batch.times)
                # How many rows have a label is zero here, and is left to the windows that have labels.
                self._note_latest(batch, len(batch.times) - 1, rows, without=[m.name for m in family("coverage")])

    def amend(self, windows: Collection[int], segments: list[Segment]) -> None:
        """Counts late rows into the series of windows that are not evaluated again."""
        for span in self.summariser.grid.spans(windows):
            for sums, segment in _views(segments, by_segment(self.summariser.from_rows([span], segments), segments)):
                traffic, batch = self._traffic(sums, segment), self._of_rows(sums, segment)
                with self.summariser.context.state.write(synced=False) as state:
                    state.points.amend(self.source, "pulse", traffic, segment.slice_name)
                    state.points.amend(self.source, "rows", batch, segment.slice_name)

    def write_labels(self, windows: list[int], position: int, known_by: int, model: ModelState) -> None:
        """Writes the series that rest on labels, for these windows and for those whose labels have changed."""
        summariser, segments = self.summariser, model.segments
        totals = LabelTotals(summariser.context, summariser.reader, summariser.grid, segments, known_by)

        def write(state: State, views: Views) -> None:
            for view, (labelled, scores) in zip(totals.views, views, strict=False):
                times = times_of(labelled)
                traffic = state.points.read(self.source, ["pulse"], times.tolist(), None, view.slice_name)
                sums = labelled.replaced(("rows",), traffic[0].at(times)) if traffic else labelled
                batch = self._of_labels(sums, scores, view, segments)
                state.points.write(self.source, "labels", batch, view.slice_name)
                if not view.slice and len(given := np.flatnonzero(sums["given"])):
                    newest = int(given[-1]) if times[given[-1]] >= model.newest_labelled else None
                    model.newest_labelled = max(model.newest_labelled, int(times[given[-1]]))
                    rows = sums["labelled"] * (sums["rows"] > 0) * (times >= model.newest_shared)
                    model.newest_shared = max(model.newest_shared, self._note_latest(batch, newest, rows))

        totals.update(windows, position, write)

    def _note_latest(self, batch: SeriesBatch, newest: int | None, rows: Floats, without: Collection[str] = ()) -> int:
        """Notes one window's points, and as shared those of the newest with enough `rows`, whose time it gives."""
        points = {} if newest is None else batch.at(newest)
        self.latest.update(encode_latest({key: point for key, point in points.items() if key.metric not in without}))
        for at in np.flatnonzero(rows.round() >= MIN_ROWS_SHOWN)[::-1].tolist():
            own = points if at == newest else batch.at(at)
            if shared := {key: point for key, point in own.items() if not is_always_shown(key)}:
                self.latest.update(encode_latest(shared, shared=True))
                return int(batch.times[at])
        return -FOREVER

    def _traffic(self, sums: WindowSummaries, segment: Segment) -> SeriesBatch:
        key = SeriesKey.of(self.source, family("traffic")[0].name, None, segment.slice_name)
        return SeriesBatch.of(times_of(sums), {key: sums["rows"]})

    def _of_rows(self, sums: WindowSummaries, segment: Segment) -> SeriesBatch:
        reader, specs = self.summariser.reader, segment.schema.specs
        known = [name for name in reader.features if name in specs or not specs]
        known += sorted(specs.keys() - {*known, "score", "prediction"})  # The fields of objects have no column.
        others = sorted(set(sums.named("present")).difference(known))
        reference = segment.rows.sums if segment.rows else WindowSummaries()
        data = MetricData(sums, reader.target, segment.schema, reference, known + others)

        def table(metric: Metric, subjects: Sequence[str | None]) -> Floats:
            if metric.basis == "labels":
                return np.zeros((len(sums), len(subjects)))
            values = np.array(metric.table(data, subjects))
            if metric.family == "output":  # A busy window is shown to anyone, so its mean must not be one row's.
                values[(data.get(metric.name).rows < MIN_ROWS_SHOWN) & (sums["rows"] >= MIN_ROWS_SHOWN)] = np.nan
            # A feature that the reference lacks has a point only where it occurs, or each one-off name would have all.
            for at, name in enumerate(subjects if metric.subject == "feature" else ()):
                if name in rare:
                    values[sums["present", name or ""] == 0, at] = np.nan
            return values

        rare, metrics = set(others), metrics_of(reader.target.kind, "rows") + family("coverage")
        return self._batch(data, [m for m in metrics if m.family != "traffic"], table, segment, segment.rows)

    def _of_labels(
        self, sums: WindowSummaries, scores: list[ScoreCounts], view: Segment, segments: list[Segment]
    ) -> SeriesBatch:
        data = MetricData(sums, self.summariser.reader.target, view.schema)
        problem = view.labelled.problem or label_problem_of(segments)

        def table(metric: Metric, subjects: Sequence[str | None]) -> Floats:
            ranked = metric.of_scores(scores)
            values = metric.table(data, subjects) if ranked is None else ranked[:, None]
            unknown = sums["given"] == 0
            if problem and not problem.allows(metric.name):
                unknown |= sums.times >= problem.since
            return np.where(unknown[:, None], np.nan, values)

        return self._batch(data, metrics_of(data.target.kind, "labels"), table, view, view.labels)

    def _batch(
        self,
        data: MetricData,
        metrics: list[Metric],
        table: Callable[[Metric, Sequence[str | None]], Floats],
        segment: Segment,
        baseline: Baseline | None,
    ) -> SeriesBatch:
        """`table` gives a metric's values by window and subject."""
        subjects = {metric: own for metric in metrics if (own := metric.subjects(data))}
        names = [(metric.name, subject) for metric, own in subjects.items() for subject in own]
        values = np.full((len(data.sums), len(names), WIDTH), np.nan)
        values[..., 0] = np.hstack([table(metric, own) for metric, own in subjects.items()])
        if baseline and (signals := _signals_by_series(baseline.stats.signals)):
            banded = [at for at, name in enumerate(names) if name in signals]
            values[:, banded, 1:] = self._bands(data.sums, baseline.stats)[:, [signals[names[at]] for at in banded]]
        keys = [SeriesKey.of(self.source, *name, segment.slice_name) for name in names]
        return SeriesBatch(times_of(data.sums), keys, values, data.sums.only(_COUNTS))

    def _bands(self, sums: WindowSummaries, stats: BaselineStats) -> Floats:
        """By window and signal: low, high, expected and level."""
        expected = stats.expected(sums, self.calendar)
        variance = 1 / np.maximum(stats.arrays.read(sums)[1], 1) + stats.excess_variance_over(np.array(stats.window))
        low, high = stats.band(expected, np.sqrt(variance))
        return np.stack(np.broadcast_arrays(low, high, expected, stats.level), axis=-1)


def measurable(source: Source, latest: StoredPoints, problem: LabelProblem) -> StoredPoints:
    """Without the series that labels with this problem cannot measure."""
    hidden = {name for name, metric in METRICS.items() if metric.basis == "labels" and not problem.allows(name)}
    return {text: point for text, point in latest.items() if decode_latest(source, text)[0].metric not in hidden}


def _views(segments: list[Segment], windows: list[WindowSummaries]) -> Iterator[tuple[WindowSummaries, Segment]]:
    """The whole model, with the bands of its busiest segment, and then each slice. Empty ones are left out."""
    shared = list(zip(windows, whole(segments), strict=False))
    busiest = max(shared, key=lambda pair: pair[0]["rows"].sum())[1]
    slices = [(sums, segment) for sums, segment in zip(windows, segments, strict=True) if segment.slice]
    return (view for view in [(WindowSummaries.total(sums for sums, _ in shared), busiest), *slices] if len(view[0]))


def _signals_by_series(signals: list[Signal]) -> dict[tuple[str, str | None], int]:
    """The place of the signal that has the same measure as a metric. One that must also pass a value has no band."""
    found, owners = {}, dict[tuple[str, str], tuple[Metric, str | None] | None]()
    for at, signal in enumerate(signals):
        # There are hundreds of signals of a few kinds, so the registry is searched once for each kind.
        if (kind := (signal.sum[0], signal.count[0])) not in owners:
            owners[kind] = metric_of((signal.sum, signal.count))
        if (owner := owners[kind]) and signal.beyond is None and owner[0].has_measure((signal.sum, signal.count)):
            found[owner[0].name, owner[0].subject_of((signal.sum, signal.count))] = at
    return found


def _estimates(source: Source, model: Batch) -> SeriesBatch:
    """Each window's estimates, with their intervals. Versions count by their rows."""
    series, starts = {}, as_micros(model.starts)
    for metric in family("estimate"):
        parts = [
            (batch.rows.table["rows"][batch.rows.visible[:, 0]] * batch.rows.changed, *found)
            for batch in model.segments
            if batch.estimates and metric.estimates and (found := batch.estimates.values.get(metric.estimates.name))
        ]
        if parts:
            rows, values, errors = np.moveaxis(np.array(parts), 1, 0)
            rows, values, errors = (np.where(np.isnan(values), 0, each) for each in (rows, values, errors))
            value = ratio((rows * values).sum(axis=0), rows.sum(axis=0))
            reach = _INTERVAL * ratio(np.linalg.norm(rows * errors, axis=0), rows.sum(axis=0))
            interval = np.clip([value - reach, value + reach], *metric.range)
            series[SeriesKey(source, metric.name)] = np.vstack([value, *interval])
    points = SeriesBatch.of(starts, series)
    known = np.isfinite(points.values[..., 0]).any(axis=1)
    return SeriesBatch(starts[known], points.keys, points.values[known])
