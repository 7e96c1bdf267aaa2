"""Takes a model through its windows in time order, with each label counting from when it became known."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from driftline.config import ModelConfig
from driftline.episodes import Key
from driftline.monitor.grid import Grid
from driftline.monitor.model.charting import Charter
from driftline.monitor.model.judging import Judge, findings
from driftline.monitor.model.learning import Learner, References, relearn
from driftline.monitor.model.memory import ModelMemory
from driftline.monitor.model.reading import Reader, find_target
from driftline.monitor.model.reporting import report
from driftline.monitor.model.summarising import Summaries, Summariser, Summary
from driftline.monitor.model.traffic import Traffic
from driftline.monitor.series import amend, figures_of
from driftline.monitor.status import SourceStatus
from driftline.monitor.walk import ACCEPTED, Context, Walk
from driftline.store.events import FIRST_ROWS, Span, StoredReference
from driftline.times import DAY, FOREVER, SECOND, micros
from driftline_detectors.baseline import Choices
from driftline_detectors.book import Book
from driftline_detectors.calendar import Calendar
from driftline_detectors.checks import POOLED_CHECKS
from driftline_detectors.finding import Finding
from driftline_detectors.labels import judge_label_flow, maturity, note_labels, shares_of, usual_delay
from driftline_detectors.pooling import Trouble
from driftline_detectors.target import Target

_STRETCH_WINDOWS = 256
_STRETCH_ROWS = 2_000_000
_LABEL_FLOW = "data_quality/labels"
_ROW_COUNTS = ("rows", "classified", "predicted")


class ModelWalk(Walk[ModelMemory]):
    memory_type = ModelMemory
    settings: ModelConfig

    def __init__(self, context: Context, settings: ModelConfig) -> None:
        self.context, self.settings, self.latest = context, settings, {}
        self.window = micros(settings.window)
        self.grid = Grid(self.window, settings.zone)
        self.grain = self.grid.grain
        self.references = References.of(context.events, context.source.name, context.choice)
        self._relabelled: set[int] = set()
        self._row_counts: dict[int, list[Book]] = {}
        target = self._target()
        self.reader = Reader(context.events, context.source.name, settings, target, context.upto)
        choices = Choices(
            target,
            Calendar(settings.zone, settings.calendar),
            self.window / SECOND,
            lambda times: self.grid.starts(np.round(times * SECOND).astype(np.int64)) / SECOND,
            {name: feature.kind for name, feature in settings.features.items() if feature.kind},
            [name for name in POOLED_CHECKS if settings.check(name).enabled],
            {name: check.min_effect for name, check in settings.checks.items() if check.min_effect is not None},
            {name: feature.min_effect for name, feature in settings.features.items() if feature.min_effect is not None},
        )
        self.summariser = Summariser(context, self.reader, self.grid)
        self.learner = Learner(self.reader, self.references, choices)
        self.judge = Judge(context, settings, choices)
        self.charter = Charter(self.reader, self.judge, self.grid)
        self.traffic = Traffic(context, settings, self.grid, target)

    def _target(self) -> Target:
        context, progress, settings, default = (
            self.context,
            self.context.progress,
            self.settings,
            self.references.default,
        )
        uploaded = default if isinstance(default, StoredReference) else None
        settled = uploaded or progress.arrivals.rows > FIRST_ROWS or context.upto
        basis = repr((settled, settings.task, settings.positive_class, settings.class_map))
        if progress.target is None or basis != progress.target_basis:
            progress.target = find_target(context.events, context.source.name, settings, uploaded)
            progress.target_basis = basis
        return progress.target

    def fingerprint(self) -> list[Any]:
        self.context.progress.reference = repr(self.references.default or "").strip("'")
        return [self.reader.target, self.references]

    def late(self, new: pa.Table) -> list[tuple[int, int]]:
        context, progress = self.context, self.context.progress
        changes = list(zip(new["first"].to_pylist(), new["rows"].to_pylist(), strict=True))
        if context.upto > progress.cursor and context.replay_end is None:
            labels = context.events.label_arrivals(context.source.name, progress.cursor, context.upto, self.grain)
            made, known = labels["timestamp"].to_numpy(), labels["known"].to_numpy()
            changes += zip(known.tolist(), labels["rows"].to_pylist(), strict=True)
            self._relabelled.update(self.grid.starts(made[known < progress.position]).tolist())
            if len(known):
                self._note_label_upload(int(known.min()), int(known.max()))
        late = [(time, rows) for time, rows in changes if time < max(progress.position, progress.summarised_until)]
        stale = self.grid.starts(np.array([time for time, _ in late], np.int64)).tolist()
        if stale:
            with context.state.write() as state:
                state.summaries.put(context.source, dict.fromkeys(stale))
        return [(time, rows) for time, rows in late if time < progress.position]

    def _note_label_upload(self, first: int, last: int) -> None:
        progress, now = self.context.progress, self.context.now
        progress.newest_label = max(progress.newest_label, last)
        if first >= (progress.arrivals.first_report or FOREVER):
            lateness = progress.label_lateness
            lateness[now // DAY] = max(lateness.get(now // DAY, 0), now - first)
            progress.label_lateness = dict(sorted(lateness.items())[-5:])

    def horizon(self) -> tuple[int, int]:
        progress = self.context.progress
        return self.closed_windows(self.grid, max(progress.arrivals.last, progress.newest_label))

    def edge(self, time: int) -> int:
        return self.grid.start(time)

    def begin(self) -> ModelMemory:
        self.context.progress.summarised_until = -FOREVER
        return ModelMemory(lanes=self.learner.lanes())

    def advance(self, start: int, end: int) -> int:
        context, memory = self.context, self.memory
        end = self._stretch(start, end)
        summaries = self.summariser.between((start, end), memory.lanes)
        context.progress.summarised_until = max(context.progress.summarised_until, end)
        self.summariser.add_refusals(summaries, (start, end))
        walked: Summaries = {}
        for time, step in summaries.items():
            self._step(time, walked.setdefault(time, step))
            if min(memory.stages(), default=FOREVER) <= (stop := self.grid.end(time)):
                end = stop
                break
        self._chart((start, end), walked)
        self._learn(end)
        return end

    def _stretch(self, start: int, end: int) -> int:
        """Ends it after a bounded number of windows with rows, and where the next stage of learning is due."""
        if end - start <= 2 * self.window:
            return end
        activity = self.context.events.activity(self.context.source, (start, end), self.context.upto, self.grain)
        starts = self.grid.starts(activity["first"].to_numpy())
        windows = np.unique(starts)
        stops = [*windows[_STRETCH_WINDOWS:][:1], *starts[activity["rows"].to_numpy().cumsum() > _STRETCH_ROWS][:1]]
        stops += [later for stage in self.memory.stages() for later in windows[windows >= stage][1:2]]
        return min([end, *(int(stop) for stop in stops if len(windows) and stop > windows[0])])

    def _step(self, start: int, summaries: list[Summary]) -> None:
        memory, end = self.memory, self.grid.end(start)
        made = [float(summary.rows["rows"].sum()) for summary in summaries]
        arrived = Book.total(summary.labels for summary in summaries)
        self._row_counts[start] = [summary.rows.only(_ROW_COUNTS) for summary in summaries]
        self._relabelled.update(np.round(arrived.times * SECOND).astype(np.int64).tolist())
        self._watch_labels(start, end, sum(made), arrived)
        frontier = start / SECOND - (math.inf if memory.mature_after is None else memory.mature_after)
        for place, (lane, summary) in enumerate(zip(memory.lanes, summaries, strict=True)):
            if made[place]:
                self.learner.note(lane, start, made[place])
                self.judge.rows(lane, summary.rows)
            if len(summary.labels) or (memory.mature_after and len(lane.labelled)):
                self.judge.labels(lane, self._with_row_counts(place, summary.labels), frontier)
            if any(made) and not made[place]:
                self.judge.idle(lane, start)
        if any(made) and memory.prime_at is None:
            memory.prime_at = start + DAY
        settled = (
            start / SECOND - max(usual_delay(memory.labels), memory.mature_after or 0) if self.settings.limits else 0
        )
        memory.limits = self.judge.limits(memory.watch, memory.lanes, frontier, settled)
        self._publish(end)

    def _watch_labels(self, start: int, end: int, rows: float, arrived: Book) -> None:
        memory, configured = self.memory, self.settings.labels_mature_after
        if len(arrived):
            note_labels(memory.labels, start / SECOND, arrived)
        patience = 1.5 * min(max(self.context.progress.label_lateness.values(), default=0), 45 * DAY) / SECOND
        count, zone = float(len(arrived)), self.settings.zone
        found = judge_label_flow(memory.labels, start / SECOND, end / SECOND, rows, count, patience, zone)
        if found and found.status == "breach" and self.settings.check("data_quality").enabled:
            memory.watch.troubles[_LABEL_FLOW] = Trouble("data_quality", "label", found)
        elif found and _LABEL_FLOW in memory.watch.troubles:
            memory.watch.end(_LABEL_FLOW, 0, found)
        if configured is not None:
            memory.mature_after = configured.total_seconds()
        elif len(arrived) or memory.mature_after is None:
            usual = shares_of(half.sums) if (half := memory.lanes[0].labels) else {}
            memory.mature_after = maturity(memory.labels, start / SECOND, usual)

    def _with_row_counts(self, place: int, labels: Book) -> Book:
        """A window's first labels bring along how many predictions it had, for coverage."""
        lanes = self.memory.lanes
        first = np.round(np.setdiff1d(labels.times, lanes[place].labelled.times) * SECOND).astype(np.int64).tolist()
        if unread := [time for time in first if time not in self._row_counts]:
            for time, summaries in self.summariser.at(unread, lanes).items():
                self._row_counts[time] = [summary.rows.only(_ROW_COUNTS) for summary in summaries]
        return Book.total([labels, *(self._row_counts[time][place] for time in first if time in self._row_counts)])

    def _publish(self, time: int, ending: Finding | None = None) -> None:
        memory, endings = self.memory, {}
        for learning, watch in [*((lane.learning, lane.watch) for lane in memory.lanes), (None, memory.watch)]:
            for topic, (trouble, found) in watch.recoveries.items():
                endings[trouble.check, trouble.subject] = found
                if learning and learning.unfinished:
                    learning.troubles.setdefault(topic, []).append((trouble.finding.since or 0, watch.floors[topic]))
            watch.recoveries.clear()
        pooled: list[Key] = [
            key
            for key in memory.episodes.open
            if key[0] not in ("seasonal_anomaly", "no_data") and key != ("limit", "volume")
        ]
        breaches = findings([memory.watch, *(lane.watch for lane in memory.lanes)])
        memory.episodes.match(time, pooled, breaches, dict.fromkeys(pooled, ending) if ending else endings)

    def _chart(self, span: Span, walked: Summaries) -> None:
        context, memory = self.context, self.memory
        books = [Book.total(step[place].rows for step in walked.values()) for place in range(len(memory.lanes))]
        book = Book.total(books)
        times = np.round(book.times * SECOND).astype(np.int64)
        volume = self.traffic.pulse.judge_windows(
            memory.pulse, memory.episodes, span, times, book["rows"], book["rows"]
        )
        busiest = max(zip(books, memory.lanes, strict=True), key=lambda pair: pair[0]["rows"].sum())[1]
        series = self.charter.rows(book, busiest) if len(book) else {}
        for own, lane in zip(books, memory.lanes, strict=True):
            bands, key = self.traffic.judge_output(lane, own, memory.episodes), f"mean_{self.traffic.output}"
            if len(book) and np.array_equal(own["rows"], book["rows"]):
                series[key] = np.vstack([series[key], bands])
        points = figures_of(times, series)
        with context.state.write() as state:
            state.points.clear(context.source, span)
            state.points.put(context.source, "pulse", volume)
            state.points.put(context.source, "rows", points)
        for windows in (volume, points):
            newest = windows[max(windows)] if windows else {}
            self.latest |= {key: point for key, point in newest.items() if key != "label_coverage"}

    def _learn(self, time: int) -> None:
        memory = self.memory
        if memory.prime_at is not None and memory.prime_at <= time:
            lane, memory.prime_at = memory.lanes[0], FOREVER
            calm = not any(check in ("seasonal_anomaly", "no_data") for check, _ in memory.episodes.open)
            if calm and len(lane.recent) and (found := self.learner.reference_rows(None)):
                with self.context.guard("seasonal_anomaly"):
                    whole = found[1] == len(found[0]) and len(memory.lanes) == 1
                    self.traffic.prime(memory.pulse, lane, found[0], whole, self._first_day(time))
        for lane in memory.lanes:
            due = lane.learning.due is not None and lane.learning.due <= time
            if due and self.learner.learn(lane, memory.lanes, time, memory.mature_after):
                self.context.progress.summarised_until = min(self.context.progress.summarised_until, time)

    def _first_day(self, time: int) -> Book:
        with self.context.state.read() as state:
            times = [t for t in state.summaries.times(self.context.source) if t < time]
        summaries = self.summariser.at(times, self.memory.lanes)
        return Book.total(step[0].rows.only(("rows", "score", "prediction")) for step in summaries.values())

    def accept(self, since: int, time: int) -> None:
        memory = self.memory
        self.traffic.accept(memory.pulse, memory.lanes, memory.episodes, time)
        if _LABEL_FLOW in memory.watch.troubles:
            del memory.watch.troubles[_LABEL_FLOW]
            memory.labels.occasions = 0
        for lane in memory.lanes:
            if lane.watch.troubles or since < time:
                relearn(lane, self.grid.start(since), self.grid.start(time))
        self._publish(time, ACCEPTED)
        self._learn(self.grid.start(time))

    def finish(self, position: int, unwalked: list[int]) -> int:
        context, lanes = self.context, self.memory.lanes
        windows = set(self.grid.starts(np.array(unwalked, np.int64)).tolist())
        for span in self.grid.spans(windows):
            book = Book.total(s.rows for step in self.summariser.from_rows([span], lanes).values() for s in step)
            times = np.round(book.times * SECOND).astype(np.int64)
            with context.state.write() as state:
                amend(state, context.source, "pulse", span, figures_of(times, {"volume": book["rows"]}))
                amend(state, context.source, "rows", span, figures_of(times, self.charter.rows(book, lanes[0])))
        relabelled = sorted(time for time in self._relabelled | windows if time < position)
        for first in range(0, len(relabelled), _STRETCH_WINDOWS):
            some = relabelled[first : first + _STRETCH_WINDOWS]
            points = figures_of(*self.charter.labels(self.grid.spans(some), position, lanes[0]))
            with context.state.write() as state:
                state.points.put(context.source, "labels", {time: points.get(time, {}) for time in some})
            if points and max(points) >= self.memory.newest_labelled:
                self.memory.newest_labelled = max(points)
                self.latest |= points[max(points)]
        return position

    def status(self) -> SourceStatus:
        quiet, status = report(
            self.memory, self.reader.target, self.traffic.pulse.quiet(self.memory.pulse), self.context.progress.position
        )
        return replace(status, checks=self.checks(quiet))
