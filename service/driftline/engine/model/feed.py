"""The feed of a model: its window summaries, with each label counting from when it became known."""

from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from driftline.config import ModelConfig
from driftline.domain.episodes import Episode
from driftline.domain.series import as_micros
from driftline.domain.times import DAY, FOREVER, SECOND, micros
from driftline.engine.context import Context
from driftline.engine.feed import Batches, Feed, Stretch
from driftline.engine.gaps import joined
from driftline.engine.model.auxiliary import AuxiliaryModels
from driftline.engine.model.batches import BatchMaker
from driftline.engine.model.labels import LabelTracker
from driftline.engine.model.learner import Learner, relearn, settle, still_needed
from driftline.engine.model.looks import LookReader
from driftline.engine.model.reader import RowReader, find_target
from driftline.engine.model.references import References
from driftline.engine.model.segment import RETIRED_AFTER, Segment, label_problem_of, whole
from driftline.engine.model.series import SeriesWriter, measurable
from driftline.engine.model.shadows import without_shadows
from driftline.engine.model.status import model_status
from driftline.engine.model.summaries import Summaries, Summariser, Summary, by_segment
from driftline.engine.model.traffic import history_of
from driftline.engine.model.versions import newest_verdict
from driftline.engine.open_window import OpenWindow
from driftline.engine.progress import Acceptance
from driftline.engine.root_cause.events import explain_until
from driftline.engine.root_cause.model import Explainer
from driftline.engine.scope import Scope
from driftline.engine.series_feed import SeriesFeed
from driftline.engine.state import Checkpoint, ModelState
from driftline.engine.status import SourceStatus
from driftline.engine.watermarks import LookHorizon
from driftline.store.events import FIRST_ROWS, Span
from driftline.store.state.series_codec import StoredPoints
from driftline_detectors.checks import CHECKS
from driftline_detectors.checks.batch import TrafficLooks
from driftline_detectors.metrics import family
from driftline_detectors.stats.pauses import Steps
from driftline_detectors.tasks import Target

_STRETCH_WINDOWS, _STRETCH_ROWS = 256, 2_000_000  # The most that are evaluated at once.


class ModelFeed(Feed):
    settings: ModelConfig

    def __init__(self, context: Context, settings: ModelConfig) -> None:
        super().__init__(context, settings, micros(settings.window))
        self.references = References.of(context.events, context.source.name, context.choice)
        self.reference_id = repr(self.references.default or "").strip("'")
        self.reader = RowReader(context.events, context.source.name, settings, self._infer_target(), context.upto)
        effects = {name: own.min_effect for name, own in settings.features.items() if own.min_effect is not None}
        self.options = options = replace(
            self.options,
            target=self.reader.target,
            window_starts=lambda times: self.grid.starts(as_micros(times)) / SECOND,
            feature_kinds={name: own.kind for name, own in settings.features.items() if own.kind},
            feature_effects=effects,
            protected=settings.protected,
            favourable=self.reader.favourable,
        )
        traffic = family("traffic")[0].name
        self.series = SeriesFeed(context, traffic, traffic, "predictions", self.grid, additive=True, counted=True)
        self.auxiliary = AuxiliaryModels(context, self.reader, options)
        self.learner = Learner(self.reader, self.references, options, self.auxiliary)
        self.looks = LookReader(context, self.learner, self.grid)
        self.summariser = Summariser(context, self.reader, self.grid, self.auxiliary, self.looks)
        self.labels = LabelTracker(self.summariser)
        self.batches = BatchMaker(self.series, self.auxiliary, self.labels, self.looks)
        self.writer = SeriesWriter(context.source, self.summariser, options.calendar, self.latest)
        self.explainer = Explainer(self.reader, self.learner, self.window)

    def _infer_target(self) -> Target:
        """Keeps it in the source's progress, until what it was inferred from changes."""
        context, progress, settings = self.context, self.context.progress, self.settings
        uploaded = self.references.uploaded
        settled = uploaded or progress.arrivals.rows > FIRST_ROWS or context.upto
        basis = repr((settled, settings.task, settings.positive_class, settings.class_map))
        if progress.target is None or basis != progress.target_basis:
            progress.target = find_target(context.events, context.source.name, settings, uploaded)
            progress.target_basis = basis
        return progress.target

    def fingerprint(self) -> tuple[object, object]:
        return self.reader.target, self.references

    def take_in(self, new: pa.Table) -> list[tuple[int, int]]:
        context, progress = self.context, self.context.progress
        rows = list(zip(new["first"].to_pylist(), new["rows"].to_pylist(), strict=True))
        labels = self.labels.take_in() if context.upto > progress.cursor and context.replay_end is None else []
        self.summariser.mark_outdated(rows, labels)
        if rows and self.grid.step:
            context.open_window.forget_from(min(rows)[0] // self.grid.step * self.grid.step)
        return [(time, count) for time, count in rows + labels if time < progress.position]

    def begin(self) -> Checkpoint:
        self.context.progress.summarised_until = -FOREVER
        segments = self.learner.segments()
        return Checkpoint(model=ModelState(segments, reference_pauses=self.looks.reference_pauses(segments[0])))

    @cached_property
    def look_horizon(self) -> LookHorizon:
        return self.watermarks.horizon_of_looks(self.grid.step) if self.grid.step else LookHorizon()

    def look(self, checkpoint: Checkpoint, span: Span, window: OpenWindow) -> Batches:
        window.begin_at(span[0])
        runs = self.looks.extend(window, span[1], checkpoint.model.segments)
        return self.batches.of_open_window(checkpoint, self._inside(checkpoint.model, window.steps, span[1]), runs)

    def _inside(self, model: ModelState, steps: Steps, until: int) -> TrafficLooks:
        clock, jumps = self.context.progress.arrivals.fast_clock, []
        if clock and clock.ahead_by <= self.window:
            jumps = [(clock.since / SECOND, (clock.since + clock.ahead_by) / SECOND)]
        return TrafficLooks(self.grid.step / SECOND, steps, until / SECOND, model.reference_pauses, jumps)

    def read(self, checkpoint: Checkpoint, start: int, end: int) -> Stretch:
        context, model = self.context, checkpoint.model
        end = self._stretch(model, start, self._mind_gaps(model, start, end))
        summaries = self.summariser.between((start, end), model.segments)
        context.progress.summarised_until = max(context.progress.summarised_until, end)
        context.open_window.begin_at(-FOREVER)  # What it holds may have been read by other baselines.
        arrived = self.looks.steps((start, end)) if summaries and self.grid.step else Steps()
        self.summariser.add_refusals(summaries, (start, end), arrived, model.segments)
        self.summariser.add_reviews(summaries, (start, end))
        steps: Summaries = {}
        retiring: list[Scope] = []
        learns, ends = False, self.grid.ends(np.array(list(summaries), np.int64))
        for (time, step), stop in zip(summaries.items(), ends.tolist(), strict=True):
            retiring = self._note_traffic(model, time, steps.setdefault(time, step))
            # Only a window in which something happened ends a stage, so that where evaluation pauses changes nothing.
            if (learns := self.learns_by(checkpoint, stop)) or retiring:
                end = stop
                break
        windows = by_segment(steps, model.segments)
        arrived = arrived.before(end / SECOND)
        # A window may close while its last rows are still on their way. If it is empty, they have had their time.
        ends_empty = not len(arrived.last) or arrived.last[-1] * SECOND < self.grid.start(end - 1)
        inside = self._inside(model, arrived, end if ends_empty else min(end, self.look_horizon.until))
        source, batches = self.batches.next(checkpoint, (start, end), steps, windows, inside if inside.step else None)
        pairs = zip(model.segments, batches, strict=False)
        active = [(segment, batch) for segment, batch in pairs if not segment.retired or segment in retiring]
        store = partial(self.writer.write_rows, (start, end), model.segments, windows, source)
        return Stretch(end, [(checkpoint.source, source), *active], store, retiring, learns)

    def _note_traffic(self, model: ModelState, start: int, step: list[Summary]) -> list[Scope]:
        """Gives the segments that retire with this window."""
        made = [float(summary.rows["rows"].sum()) for summary in step]
        for segment, rows in zip(model.segments, made, strict=True):
            if rows:
                segment.idle_windows = 0
                self.learner.note(segment, start, rows)
            elif any(made) and not segment.slice:
                segment.idle_windows += 1
        if any(made) and model.warm_up_at is None:
            model.warm_up_at = start
        return [segment for segment in model.segments if any(made) and segment.idle_windows == RETIRED_AFTER]

    def _mind_gaps(self, model: ModelState, start: int, end: int) -> int:
        """Ends a stretch where expired rows begin or end. Learning stops there, not to go on months later."""
        expired = self.context.progress.gaps.expired
        beginnings = [self.grid.end(first - 1) for first, _ in expired if first > -FOREVER]
        edges = beginnings + [self.grid.end(last - 1) for _, last in expired[-1:]]
        model.labels_interrupted |= start in edges
        if start in beginnings and not self.context.provisional:
            for segment in (cut := [segment for segment in model.segments if segment.learning.origin is not None]):
                segment.learning.due = start
            self._learn_references(model, start)
            for segment in cut:
                settle(segment)
        return min([end, *(edge for edge in edges if edge > start)])

    def _stretch(self, model: ModelState, start: int, end: int) -> int:
        """Ends it after a bounded number of windows with rows, and where the next stage of learning is due."""
        if end - start <= 2 * self.window:
            return end
        activity = self.context.events.activity(self.context.source, (start, end), self.context.upto, self.grain)
        starts = self.grid.starts(activity["first"].to_numpy())
        windows = np.unique(starts)
        stops = [*windows[_STRETCH_WINDOWS:][:1], *starts[activity["rows"].to_numpy().cumsum() > _STRETCH_ROWS][:1]]
        stops += [later for stage in self._stages(model) for later in windows[windows >= stage][1:2]]
        return min([end, *(int(stop) for stop in stops if len(windows) and stop > windows[0])])

    def _stages(self, model: ModelState) -> list[int]:
        """The times at which something is next to be learned."""
        times = model.warm_up_at, *(segment.learning.due for segment in model.segments)
        return [] if self.context.provisional else [time for time in times if time is not None]

    def learns_by(self, checkpoint: Checkpoint, time: int) -> bool:
        return min(self._stages(checkpoint.model), default=FOREVER) <= time

    def learn(self, checkpoint: Checkpoint, time: int) -> Batches:
        model, history = checkpoint.model, []
        if model.warm_up_at is not None and model.warm_up_at <= time:
            history = self._history(checkpoint, time)
            model.warm_up_at, model.warmed_up = FOREVER if model.warmed_up else time + DAY, True
        self._learn_references(model, time)
        return history

    def _learn_references(self, model: ModelState, time: int) -> None:
        for segment in model.segments:
            due = segment.learning.due is not None and segment.learning.due <= time
            segment.longest_runs = {} if due else segment.longest_runs
            if due and self.learner.learn(segment, model.segments, time, model.mature_after):
                self.context.progress.summarised_until = min(self.context.progress.summarised_until, time)

    def _history(self, checkpoint: Checkpoint, time: int) -> Batches:
        """After one window the reference tells when to expect gaps, and after a day, how much traffic."""
        model, segment = checkpoint.model, checkpoint.model.segments[0]
        checks = [check.name for check in CHECKS.values() if check.family == "traffic"]
        calm = not any(key.check in checks for key in checkpoint.episodes.open)
        if not (calm and len(segment.recent) and (fixed := self.learner.fixed_data(segment))):
            return []
        with self.context.state.read() as state:
            times = [start for start in state.summaries.times(self.context.source) if start < time]
        live = by_segment(self.summariser.at(times, model.segments), model.segments)[0]
        live = without_shadows(live.only(("rows", "shadowed", self.options.target.kind.output_name)))
        with self.context.guard(*checks):
            complete = fixed.total == len(fixed.rows) and len(whole(model.segments)) == 1
            return history_of(checkpoint, self.series, self.options, fixed.rows, live, complete)
        return []

    def learned_from(self, checkpoint: Checkpoint, position: int) -> list[Span]:
        segments = checkpoint.model.segments
        return joined(span for each in segments for span in each.learned_from + still_needed(each, position))

    def accept(self, scope: Scope, acceptance: Acceptance, changed: bool) -> bool:
        if not isinstance(scope, Segment):
            return True
        # A reference that was chosen since is the owner's newer word.
        if changed := changed and self.references.chosen_at(scope.version) <= acceptance.given_at:
            relearn(scope, self.grid.start(acceptance.since), self.grid.start(acceptance.position))
        return changed

    def finish(self, checkpoint: Checkpoint, position: int, skipped: list[int]) -> Stretch:
        if self.context.provisional:  # The evaluation that takes over counts the labels.
            return Stretch(position)
        context, windows = self.context, set(self.grid.starts(np.array(skipped, np.int64)).tolist())
        windows &= self.summariser.with_late_rows
        known_by = position if context.replay_end is not None else max(position, context.now + 1)
        outdated = {time for time in self.labels.outdated if time >= context.progress.gaps.sealed} | windows
        self.writer.amend(windows, checkpoint.model.segments)
        self.writer.write_labels(sorted(t for t in outdated if t < position), position, known_by, checkpoint.model)
        return Stretch(position)

    def explain(self, checkpoint: Checkpoint, episode: Episode, judged: int) -> Episode:
        until = explain_until(episode, episode.updated_at or episode.fired_at, self.window)
        if until == episode.explained_until:
            return episode
        causes, examples = self.explainer.explain(episode, checkpoint.model.segments, until)
        return replace(episode, causes=causes, examples=examples, explained_until=until)

    def latest_points(self, checkpoint: Checkpoint, before: StoredPoints) -> StoredPoints:
        points, problem = super().latest_points(checkpoint, before), label_problem_of(checkpoint.model.segments)
        return measurable(self.context.source, points, problem) if problem else points

    def snapshot(self, checkpoint: Checkpoint) -> Batches:
        return self.batches.snapshot(checkpoint, self.context.progress.position)

    def status(self, checkpoint: Checkpoint) -> SourceStatus:
        status = model_status(checkpoint.model, self.auxiliary)
        with self.context.guard("versions"):
            now, previous = max(self.context.progress.position, 0), self.context.previous.versions
            status = replace(status, versions=newest_verdict(self.reader, now, status, previous))
        return status
