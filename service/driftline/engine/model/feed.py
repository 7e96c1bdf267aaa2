"""Takes a model through its windows in time order, with each label counting from when it became known."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from driftline.config import ModelConfig
from driftline.domain.episodes import Episode
from driftline.domain.times import DAY, FOREVER, SECOND, micros
from driftline.engine.context import Context
from driftline.engine.evaluator import ACCEPTED, Evaluator
from driftline.engine.gaps import joined
from driftline.engine.grid import Grid
from driftline.engine.model.artifacts import ArtifactStore
from driftline.engine.model.auxiliary import AuxiliaryModels
from driftline.engine.model.estimates import Foresight
from driftline.engine.model.judging import Judge
from driftline.engine.model.labels import Labelling
from driftline.engine.model.new_normal import mute_symptoms, relearn
from driftline.engine.model.publishing import publish, topics_of
from driftline.engine.model.reader import RowReader, find_target
from driftline.engine.model.references import Learner, References, settle, still_needed
from driftline.engine.model.reporting import report
from driftline.engine.model.segment import label_problem_of, whole
from driftline.engine.model.series import Charter, measurable
from driftline.engine.model.shadows import with_shadows, without_shadows
from driftline.engine.model.standards import Standards
from driftline.engine.model.state import ModelMemory
from driftline.engine.model.summaries import Summaries, Summariser, Summary, books_of
from driftline.engine.model.traffic import Traffic
from driftline.engine.model.versions import newest_verdict
from driftline.engine.progress import Acceptance
from driftline.engine.root_cause.events import explain_until
from driftline.engine.root_cause.model import Explainer
from driftline.engine.series import times_of
from driftline.engine.status import SourceStatus
from driftline.store.events import FIRST_ROWS, Span
from driftline.store.state.timelines import Points
from driftline_detectors.labels.arrival import share_arrived, usual_delay
from driftline_detectors.stats.baseline import FitSettings
from driftline_detectors.stats.calendar import Calendar
from driftline_detectors.summaries import WindowSummaries
from driftline_detectors.tasks.target import Target

_STRETCH_WINDOWS = 256
_STRETCH_ROWS = 2_000_000


class ModelWalk(Evaluator[ModelMemory]):
    checkpoint_type = ModelMemory
    settings: ModelConfig

    def __init__(self, context: Context, settings: ModelConfig) -> None:
        self.context, self.settings, self.latest = context, settings, {}
        self.window = micros(settings.window)
        self.grid = Grid(self.window, settings.zone)
        self.grain = self.grid.grain
        self.references = References.of(context.events, context.source.name, context.choice)
        target = self._target()
        self.reader = RowReader(context.events, context.source.name, settings, target, context.upto)
        choices = FitSettings(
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
        self.auxiliary = AuxiliaryModels(context, self.reader, choices, ArtifactStore(context.state, context.source))
        self.summariser = Summariser(context, self.reader, self.grid, self.auxiliary)
        self.learner = Learner(self.reader, self.references, choices, self.auxiliary)
        self.judge = Judge(context, settings, choices)
        self.foresight = Foresight(self.auxiliary, self.judge)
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
        checkpoint = ModelMemory(segments=self.learner.segments())
        self.auxiliary.artifacts.keep_only_new()
        return checkpoint

    def advance(self, start: int, end: int) -> int:
        context, checkpoint = self.context, self.checkpoint
        end = self._stretch(start, self._mind_gaps(start, end))
        summaries = self.summariser.between((start, end), checkpoint.segments)
        context.progress.summarised_until = max(context.progress.summarised_until, end)
        self.summariser.add_refusals(summaries, (start, end))
        self.summariser.add_reviews(summaries, (start, end))
        walked: Summaries = {}
        for time, step in summaries.items():
            self._step(time, walked.setdefault(time, step))
            # Only a window in which something happened ends a stage, so that where the walk pauses changes nothing.
            if min(checkpoint.stages(), default=FOREVER) <= (stop := self.grid.end(time)):
                self._chart((start, stop), walked)
                self._learn(stop)
                return stop
        self._chart((start, end), walked)
        return end

    def _mind_gaps(self, start: int, end: int) -> int:
        """Ends a stretch where expired rows begin or end. Learning stops there, not to go on months later."""
        expired, segments = self.context.progress.gaps.expired, self.checkpoint.segments
        beginnings = [self.grid.end(first - 1) for first, _ in expired if first > -FOREVER]
        edges = beginnings + [self.grid.end(last - 1) for _, last in expired[-1:]]
        if start in edges:
            self.checkpoint.labels.occasions = 0  # The labels that came next went with their predictions.
        if start in beginnings:
            for segment in (cut := [segment for segment in segments if segment.learning.origin is not None]):
                segment.learning.due = start
            self._learn(start)
            for segment in cut:
                settle(segment)
        return min([end, *(edge for edge in edges if edge > start)])

    def learned_from(self, position: int) -> list[Span]:
        return joined(
            span
            for segment in self.checkpoint.segments
            for span in segment.learned_from + still_needed(segment, position)
        )

    def _stretch(self, start: int, end: int) -> int:
        """Ends it after a bounded number of windows with rows, and where the next stage of learning is due."""
        if end - start <= 2 * self.window:
            return end
        activity = self.context.events.activity(self.context.source, (start, end), self.context.upto, self.grain)
        starts = self.grid.starts(activity["first"].to_numpy())
        windows = np.unique(starts)
        stops = [*windows[_STRETCH_WINDOWS:][:1], *starts[activity["rows"].to_numpy().cumsum() > _STRETCH_ROWS][:1]]
        stops += [later for stage in self.checkpoint.stages() for later in windows[windows >= stage][1:2]]
        return min([end, *(int(stop) for stop in stops if len(windows) and stop > windows[0])])

    def _step(self, start: int, summaries: list[Summary]) -> None:
        checkpoint = self.checkpoint
        made = [float(summary.rows["rows"].sum()) for summary in summaries]
        self.labelling.step(checkpoint, start, summaries)
        frontier = start / SECOND - (math.inf if checkpoint.mature_after is None else checkpoint.mature_after)
        for place, (segment, summary) in enumerate(zip(checkpoint.segments, summaries, strict=True)):
            if made[place]:
                self.learner.note(segment, start, made[place])
                self.judge.rows(segment, summary.rows)
            if len(summary.labels) or (checkpoint.mature_after and len(segment.labelled)):
                problem = segment.label_problem
                changes = self.labelling.with_row_counts(checkpoint, place, summary.labels, frontier)
                self.judge.labels(
                    segment, changes, frontier, lambda times: share_arrived(checkpoint.labels, start / SECOND - times)
                )
                self.labelling.note_problem(segment, problem)
            self.foresight.step(segment, start, summary, frontier)
            mute_symptoms(segment)
            if any(made) and not made[place] and not segment.slice:
                self.judge.idle(segment, start)
        if any(made) and checkpoint.prime_at is None:
            checkpoint.prime_at = start
        if self.settings.protected and self.settings.check("fairness").enabled:
            checkpoint.fairness = self.standards.fairness(checkpoint.watch, whole(checkpoint.segments), frontier)
        if self.settings.limits:
            settled = start / SECOND - max(usual_delay(checkpoint.labels), checkpoint.mature_after or 0)
            checkpoint.limits = self.standards.limits(checkpoint.watch, whole(checkpoint.segments), frontier, settled)
        publish(checkpoint, self.grid.end(start))

    def _chart(self, span: Span, walked: Summaries) -> None:
        estimates = self.foresight.take_points()
        if span[0] < self.context.progress.gaps.sealed:
            return
        checkpoint, books, outputs = self.checkpoint, books_of(walked, self.checkpoint.segments), {}
        book = WindowSummaries.total(own.only(["rows", "shadowed"]) for own in books[: len(whole(checkpoint.segments))])
        rows = book["rows"]
        requests = without_shadows(book)["rows"]
        volume = self.traffic.pulse.judge_windows(
            checkpoint.pulse, checkpoint.episodes, span, times_of(book), requests, requests
        )
        for own, segment in zip(books, whole(checkpoint.segments), strict=False):
            bands = self.traffic.judge_output(segment, own, checkpoint.episodes)
            if segment.retired:
                self.traffic.retire(segment, checkpoint.episodes, span[1])
            if np.array_equal(own["rows"], rows):
                outputs[f"mean_{self.traffic.output}"] = bands
        self.charter.rows(
            span, checkpoint.segments, books, {"pulse": with_shadows(volume, book), "estimates": estimates}, outputs
        )

    def _learn(self, time: int) -> None:
        checkpoint = self.checkpoint
        if checkpoint.prime_at is not None and checkpoint.prime_at <= time:
            self._prime(time)
        for segment in checkpoint.segments:
            due = segment.learning.due is not None and segment.learning.due <= time
            if due and self.learner.learn(segment, checkpoint.segments, time, checkpoint.mature_after):
                self.context.progress.summarised_until = min(self.context.progress.summarised_until, time)

    def _prime(self, time: int) -> None:
        """After one window the reference tells when to expect silence, and after a day, how much traffic."""
        checkpoint, segment, first = self.checkpoint, self.checkpoint.segments[0], not self.checkpoint.primed
        checkpoint.prime_at, checkpoint.primed = time + DAY if first else FOREVER, True
        calm = not any(key.check in ("seasonal_anomaly", "no_data") for key in checkpoint.episodes.open)
        if not (calm and len(segment.recent) and (found := self.learner.reference_rows(segment))):
            return
        with self.context.state.read() as state:
            times = [start for start in state.summaries.times(self.context.source) if start < time]
        live = books_of(self.summariser.at(times, checkpoint.segments), checkpoint.segments)[0]
        live = without_shadows(live.only(("rows", "shadowed", "score", "prediction")))
        with self.context.guard("seasonal_anomaly"):
            complete = found[1] == len(found[0]) and len(whole(checkpoint.segments)) == 1
            self.traffic.prime(checkpoint.pulse, segment, found[0], live, first=first, complete=complete)

    def accept(self, acceptance: Acceptance) -> None:
        checkpoint, since, time = self.checkpoint, acceptance.since, acceptance.position
        self.traffic.accept(checkpoint.pulse, checkpoint.segments, checkpoint.episodes, acceptance)
        self.labelling.accept(checkpoint, acceptance.others)
        for segment, kept in [
            (segment, topics_of(checkpoint, segment, acceptance.others)) for segment in checkpoint.segments
        ]:
            changed = len(segment.watch.troubles) > len(kept) or since < time
            # A reference that was chosen since is the owner's newer word.
            if changed and self.references.chosen_at(segment.version) <= acceptance.given_at:
                relearn(segment, self.grid.start(since), self.grid.start(time), kept)
                self.traffic.relearn_output(segment, checkpoint.episodes)
        publish(checkpoint, acceptance.given_at, ACCEPTED)
        self._learn(self.grid.start(time))

    def finish(self, position: int, unwalked: list[int]) -> int:
        windows = set(self.grid.starts(np.array(unwalked, np.int64)).tolist())
        known_by = position if self.context.replay_end is not None else max(position, self.context.now + 1)
        self.labelling.changed.difference_update(
            [time for time in self.labelling.changed if time < self.context.progress.gaps.sealed]
        )
        self.charter.amend(windows, self.checkpoint.segments)
        self.charter.labels(
            sorted(time for time in self.labelling.changed | windows if time < position), known_by, self.checkpoint
        )
        return position

    def explain(self, episode: Episode, judged: int) -> Episode:
        until = explain_until(episode, episode.updated_at or episode.fired_at, self.window)
        if until == episode.explained_until:
            return episode
        causes, examples = self.explainer.explain(episode, self.checkpoint.segments, until)
        return replace(episode, causes=causes, examples=examples, explained_until=until)

    def caveat(self, episode: Episode) -> str | None:
        return self.traffic.pulse.caveat(episode)

    def newest_figures(self, before: Points) -> Points:
        figures, problem = super().newest_figures(before), label_problem_of(self.checkpoint.segments)
        return measurable(figures, problem) if problem else figures

    def status(self) -> SourceStatus:
        checkpoint, position = self.checkpoint, self.context.progress.position
        quiet, status = report(checkpoint, self.auxiliary, self.traffic.pulse.quiet(checkpoint.pulse), position)
        with self.context.guard("versions"):
            status = replace(status, versions=newest_verdict(self.reader, max(position, 0), status))
        return replace(status, checks=self.checks(quiet))
