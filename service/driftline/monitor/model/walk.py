"""Takes a model through its windows in time order, with each label counting from when it became known."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from driftline.config import ModelConfig
from driftline.episodes import Episode
from driftline.monitor.explaining import explain_until
from driftline.monitor.gaps import joined
from driftline.monitor.grid import Grid
from driftline.monitor.model.causes import Explainer
from driftline.monitor.model.charting import Charter, measurable
from driftline.monitor.model.foreseeing import Foresight
from driftline.monitor.model.judging import Judge
from driftline.monitor.model.labelling import Labelling
from driftline.monitor.model.lane import label_problem_of, whole
from driftline.monitor.model.learning import Learner, References, settle, still_needed
from driftline.monitor.model.memory import ModelMemory
from driftline.monitor.model.new_normal import mute_symptoms, relearn
from driftline.monitor.model.publishing import publish, topics_of
from driftline.monitor.model.reading import Reader, find_target
from driftline.monitor.model.reporting import report
from driftline.monitor.model.shadows import with_shadows, without_shadows
from driftline.monitor.model.shelf import Shelf
from driftline.monitor.model.standards import Standards
from driftline.monitor.model.studying import Studying
from driftline.monitor.model.summarising import Summaries, Summariser, Summary, books_of
from driftline.monitor.model.traffic import Traffic
from driftline.monitor.series import times_of
from driftline.monitor.status import SourceStatus
from driftline.monitor.versions import newest_verdict
from driftline.monitor.walk import ACCEPTED, Acceptance, Context, Walk
from driftline.store.events import FIRST_ROWS, Span
from driftline.store.state.timelines import Points
from driftline.times import DAY, FOREVER, SECOND, micros
from driftline_detectors.baseline import Choices
from driftline_detectors.book import Book
from driftline_detectors.calendar import Calendar
from driftline_detectors.labels import share_arrived, usual_delay
from driftline_detectors.target import Target

_STRETCH_WINDOWS = 256
_STRETCH_ROWS = 2_000_000


class ModelWalk(Walk[ModelMemory]):
    memory_type = ModelMemory
    settings: ModelConfig

    def __init__(self, context: Context, settings: ModelConfig) -> None:
        self.context, self.settings, self.latest = context, settings, {}
        self.window = micros(settings.window)
        self.grid = Grid(self.window, settings.zone)
        self.grain = self.grid.grain
        self.references = References.of(context.events, context.source.name, context.choice)
        target = self._target()
        self.reader = Reader(context.events, context.source.name, settings, target, context.upto)
        choices = Choices(
            target,
            Calendar(settings.zone, settings.calendar),
            self.window / SECOND,
            lambda times: self.grid.starts(np.round(times * SECOND).astype(np.int64)) / SECOND,
            {name: feature.kind for name, feature in settings.features.items() if feature.kind},
            [name for name, check in settings.checks.items() if not check.enabled],
            {name: check.min_effect for name, check in settings.checks.items() if check.min_effect is not None},
            {name: feature.min_effect for name, feature in settings.features.items() if feature.min_effect is not None},
            settings.protected,
            self.reader.favourable,
            {name: check.tolerance for name, check in settings.checks.items()},
        )
        self.studying = Studying(context, self.reader, choices, Shelf(context.state, context.source))
        self.summariser = Summariser(context, self.reader, self.grid, self.studying)
        self.learner = Learner(self.reader, self.references, choices, self.studying)
        self.judge = Judge(context, settings, choices)
        self.foresight = Foresight(self.studying, self.judge)
        self.standards = Standards(context, settings, choices, set(self.reader.features))
        self.charter = Charter(self.summariser, self.judge, self.latest)
        self.labelling = Labelling(self.summariser)
        self.explainer = Explainer(self.reader, self.learner, self.window)
        self.traffic = Traffic(context, settings, self.grid, target)

    def _target(self) -> Target:
        context, progress, settings = self.context, self.context.progress, self.settings
        uploaded = self.references.uploaded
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
            changes += self.labelling.note_arrivals()
        late = [(time, rows) for time, rows in changes if time < max(progress.position, progress.summarised_until)]
        if stale := self.grid.starts(np.array([time for time, _ in late], np.int64)).tolist():
            with context.state.write() as state:
                state.summaries.put(context.source, dict.fromkeys(stale))
        return [(time, rows) for time, rows in late if time < progress.position]

    def horizon(self) -> tuple[int, int]:
        progress = self.context.progress
        return self.closed_windows(self.grid, max(progress.arrivals.last, progress.newest_label))

    def edge(self, time: int) -> int:
        return self.grid.start(time)

    def begin(self) -> ModelMemory:
        self.context.progress.summarised_until = -FOREVER
        memory = ModelMemory(lanes=self.learner.lanes())
        self.studying.shelf.keep_only_new()
        return memory

    def advance(self, start: int, end: int) -> int:
        context, memory = self.context, self.memory
        end = self._stretch(start, self._mind_gaps(start, end))
        summaries = self.summariser.between((start, end), memory.lanes)
        context.progress.summarised_until = max(context.progress.summarised_until, end)
        self.summariser.add_refusals(summaries, (start, end))
        self.summariser.add_reviews(summaries, (start, end))
        walked: Summaries = {}
        for time, step in summaries.items():
            self._step(time, walked.setdefault(time, step))
            # Only a window in which something happened ends a stage, so that where the walk pauses changes nothing.
            if min(memory.stages(), default=FOREVER) <= (stop := self.grid.end(time)):
                self._chart((start, stop), walked)
                self._learn(stop)
                return stop
        self._chart((start, end), walked)
        return end

    def _mind_gaps(self, start: int, end: int) -> int:
        """Ends a stretch where expired rows begin or end. Learning stops there, not to go on months later."""
        expired, lanes = self.context.progress.gaps.expired, self.memory.lanes
        beginnings = [self.grid.end(first - 1) for first, _ in expired if first > -FOREVER]
        edges = beginnings + [self.grid.end(last - 1) for _, last in expired[-1:]]
        if start in edges:
            self.memory.labels.occasions = 0  # The labels that came next went with their predictions.
        if start in beginnings:
            for lane in (cut := [lane for lane in lanes if lane.learning.origin is not None]):
                lane.learning.due = start
            self._learn(start)
            for lane in cut:
                settle(lane)
        return min([end, *(edge for edge in edges if edge > start)])

    def learned_from(self, position: int) -> list[Span]:
        return joined(span for lane in self.memory.lanes for span in lane.learned_from + still_needed(lane, position))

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
        memory = self.memory
        made = [float(summary.rows["rows"].sum()) for summary in summaries]
        self.labelling.step(memory, start, summaries)
        frontier = start / SECOND - (math.inf if memory.mature_after is None else memory.mature_after)
        for place, (lane, summary) in enumerate(zip(memory.lanes, summaries, strict=True)):
            if made[place]:
                self.learner.note(lane, start, made[place])
                self.judge.rows(lane, summary.rows)
            if len(summary.labels) or (memory.mature_after and len(lane.labelled)):
                problem = lane.label_problem
                changes = self.labelling.with_row_counts(memory, place, summary.labels, frontier)
                self.judge.labels(
                    lane, changes, frontier, lambda times: share_arrived(memory.labels, start / SECOND - times)
                )
                self.labelling.note_problem(lane, problem)
            self.foresight.step(lane, start, summary, frontier)
            mute_symptoms(lane)
            if any(made) and not made[place] and not lane.slice:
                self.judge.idle(lane, start)
        if any(made) and memory.prime_at is None:
            memory.prime_at = start
        if self.settings.protected and self.settings.check("fairness").enabled:
            memory.fairness = self.standards.fairness(memory.watch, whole(memory.lanes), frontier)
        if self.settings.limits:
            settled = start / SECOND - max(usual_delay(memory.labels), memory.mature_after or 0)
            memory.limits = self.standards.limits(memory.watch, whole(memory.lanes), frontier, settled)
        publish(memory, self.grid.end(start))

    def _chart(self, span: Span, walked: Summaries) -> None:
        estimates = self.foresight.take_points()
        if span[0] < self.context.progress.gaps.sealed:
            return
        memory, books, outputs = self.memory, books_of(walked, self.memory.lanes), {}
        book = Book.total(own.only(["rows", "shadowed"]) for own in books[: len(whole(memory.lanes))])
        rows = book["rows"]
        requests = without_shadows(book)["rows"]
        volume = self.traffic.pulse.judge_windows(
            memory.pulse, memory.episodes, span, times_of(book), requests, requests
        )
        for own, lane in zip(books, whole(memory.lanes), strict=False):
            bands = self.traffic.judge_output(lane, own, memory.episodes)
            if lane.retired:
                self.traffic.retire(lane, memory.episodes, span[1])
            if np.array_equal(own["rows"], rows):
                outputs[f"mean_{self.traffic.output}"] = bands
        self.charter.rows(
            span, memory.lanes, books, {"pulse": with_shadows(volume, book), "estimates": estimates}, outputs
        )

    def _learn(self, time: int) -> None:
        memory = self.memory
        if memory.prime_at is not None and memory.prime_at <= time:
            self._prime(time)
        for lane in memory.lanes:
            due = lane.learning.due is not None and lane.learning.due <= time
            if due and self.learner.learn(lane, memory.lanes, time, memory.mature_after):
                self.context.progress.summarised_until = min(self.context.progress.summarised_until, time)

    def _prime(self, time: int) -> None:
        """After one window the reference tells when to expect silence, and after a day, how much traffic."""
        memory, lane, first = self.memory, self.memory.lanes[0], not self.memory.primed
        memory.prime_at, memory.primed = time + DAY if first else FOREVER, True
        calm = not any(key.check in ("seasonal_anomaly", "no_data") for key in memory.episodes.open)
        if not (calm and len(lane.recent) and (found := self.learner.reference_rows(lane))):
            return
        with self.context.state.read() as state:
            times = [start for start in state.summaries.times(self.context.source) if start < time]
        live = books_of(self.summariser.at(times, memory.lanes), memory.lanes)[0]
        live = without_shadows(live.only(("rows", "shadowed", "score", "prediction")))
        with self.context.guard("seasonal_anomaly"):
            complete = found[1] == len(found[0]) and len(whole(memory.lanes)) == 1
            self.traffic.prime(memory.pulse, lane, found[0], live, first=first, complete=complete)

    def accept(self, acceptance: Acceptance) -> None:
        memory, since, time = self.memory, acceptance.since, acceptance.position
        self.traffic.accept(memory.pulse, memory.lanes, memory.episodes, acceptance)
        self.labelling.accept(memory, acceptance.others)
        for lane, kept in [(lane, topics_of(memory, lane, acceptance.others)) for lane in memory.lanes]:
            changed = len(lane.watch.troubles) > len(kept) or since < time
            # A reference that was chosen since is the owner's newer word.
            if changed and self.references.chosen_at(lane.version) <= acceptance.given_at:
                relearn(lane, self.grid.start(since), self.grid.start(time), kept)
                self.traffic.relearn_output(lane, memory.episodes)
        publish(memory, acceptance.given_at, ACCEPTED)
        self._learn(self.grid.start(time))

    def finish(self, position: int, unwalked: list[int]) -> int:
        windows = set(self.grid.starts(np.array(unwalked, np.int64)).tolist())
        known_by = position if self.context.replay_end is not None else max(position, self.context.now + 1)
        self.labelling.changed.difference_update(
            [time for time in self.labelling.changed if time < self.context.progress.gaps.sealed]
        )
        self.charter.amend(windows, self.memory.lanes)
        self.charter.labels(
            sorted(time for time in self.labelling.changed | windows if time < position), known_by, self.memory
        )
        return position

    def explain(self, episode: Episode, judged: int) -> Episode:
        until = explain_until(episode, episode.updated_at or episode.fired_at, self.window)
        if until == episode.explained_until:
            return episode
        causes, examples = self.explainer.explain(episode, self.memory.lanes, until)
        return replace(episode, causes=causes, examples=examples, explained_until=until)

    def caveat(self, episode: Episode) -> str | None:
        return self.traffic.pulse.caveat(episode)

    def newest_figures(self, before: Points) -> Points:
        figures, problem = super().newest_figures(before), label_problem_of(self.memory.lanes)
        return measurable(figures, problem) if problem else figures

    def status(self) -> SourceStatus:
        memory, position = self.memory, self.context.progress.position
        quiet, status = report(memory, self.studying, self.traffic.pulse.quiet(memory.pulse), position)
        with self.context.guard("versions"):
            status = replace(status, versions=newest_verdict(self.reader, max(position, 0), status))
        return replace(status, checks=self.checks(quiet))
