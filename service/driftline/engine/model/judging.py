"""Runs the checks of one window against each lane's baseline."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from driftline.config import ModelConfig
from driftline.domain.times import SECOND
from driftline.engine.context import Context
from driftline.engine.model.segment import RETIRED, Segment
from driftline_detectors.checks import POOLED_CHECKS
from driftline_detectors.checks.novel_class import judge_novelty
from driftline_detectors.features.clocks import stillness
from driftline_detectors.finding import Finding, Floats
from driftline_detectors.labels.arrival import shares_of
from driftline_detectors.labels.problems import label_problem, recall_is_skewed, updated
from driftline_detectors.stats.baseline import Baseline, FitSettings
from driftline_detectors.stats.baseline_stats import topic_key
from driftline_detectors.stats.change_test import POOL, Setting, judge_pool
from driftline_detectors.stats.signals import PooledCheck
from driftline_detectors.summaries import WindowSummaries

_MOST_AWAITING_LABELS = 5000


@dataclass(frozen=True)
class Judge:
    context: Context
    settings: ModelConfig
    choices: FitSettings
    _settings: dict[int, Setting] = field(default_factory=dict)

    def setting(self, segment: Segment, half: Baseline, checks: Mapping[str, PooledCheck] = POOLED_CHECKS) -> Setting:
        if id(half.stats) not in self._settings:
            # Watched slices share half of the budget, and do not add to it.
            slices = len(self.settings.slices)
            budget = self.settings.false_alarm_budget / (2 * slices if segment.slice else 2 if slices else 1)
            budgets = {name: check.budget * budget for name, check in checks.items()}
            bars = half.stats.bars(budgets, self.choices.window)
            bars = bars * [self.choices.tolerances.get(signal.check, 1) for signal in half.stats.signals]
            setting = Setting(
                checks, half.stats, bars, half.sums, segment.schema, self.choices.calendar, self.choices.window
            )
            self._settings[id(half.stats)] = setting
        return self._settings[id(half.stats)]

    def rows(self, segment: Segment, window: WindowSummaries) -> None:
        segment.idle_windows = 0
        segment.recent = segment.recent.lines(slice(1 - POOL, None)).followed_by(window)
        segment.watch.forget_before(min(book.times[0] for book in (segment.recent, segment.labelled) if len(book)))
        if segment.rows:
            self.compare(segment, segment.rows, segment.recent, "rows", _following_the_clock(segment, segment.rows))
            self._novelty(segment, segment.recent, "predicted")
            self._novelty(segment, segment.recent, "reviewed")

    def labels(
        self, segment: Segment, changes: WindowSummaries, frontier: float, arrived: Callable[[Floats], Floats]
    ) -> None:
        """`frontier` is the start of the newest window whose labels are a fair sample.

        `arrived` gives, for windows' starts, the share of their labels that should have come by now.
        """
        segment.labelled = segment.labelled.followed_by(changes) if len(changes) else segment.labelled
        ripe = segment.mature_labels(frontier)
        oldest = ripe.times[0] if len(ripe) >= POOL else -np.inf
        segment.labelled = segment.labelled.lines(segment.labelled.times >= oldest).lines(
            slice(-_MOST_AWAITING_LABELS, None)
        )
        _note_label_problem(segment, ripe, frontier, arrived)
        if segment.labels:
            usable = segment.usable_labels(frontier)
            # The baseline corrects for uneven labelling of decisions, but not in recall, which is then left out.
            self.compare(
                segment, segment.labels, usable, "labels", unmeasured=("label",) if recall_is_skewed(usable) else ()
            )
        if segment.labels or (segment.rows and not segment.learning.reference):
            self._novelty(segment, segment.labelled, "label")

    def idle(self, segment: Segment, start: int) -> None:
        """Other versions had traffic and this one none. Once that lasts, its faults are no longer doing harm."""
        segment.idle_windows += 1
        if segment.retired:
            for topic in list(segment.watch.troubles):
                segment.watch.end(topic, start / SECOND, RETIRED)

    def compare(
        self,
        segment: Segment,
        half: Baseline,
        book: WindowSummaries,
        side: str,
        muted: Collection[str] = (),
        checks: Mapping[str, PooledCheck] = POOLED_CHECKS,
        unmeasured: Collection[str] = (),
    ) -> None:
        with self.context.guard(*dict.fromkeys(check for check, _ in half.stats.arrays.topics)):
            rows = judge_pool(
                segment.watch, book, self.setting(segment, half, checks), self.context.guard, muted, unmeasured
            )
            segment.evidence |= {f"{check}/{side}": count for check, count in rows.items()}

    def _novelty(self, segment: Segment, book: WindowSummaries, kind: str) -> None:
        classifies = self.choices.target.task != "regression"
        if segment.rows and classifies and not segment.slice and self.settings.check("novel_class").enabled:
            with self.context.guard("novel_class"):
                known = segment.schema.classes + (segment.labels.sums.named("label") if segment.labels else [])
                tolerance = self.settings.check("novel_class").tolerance
                judge_novelty(segment.watch, book, kind, known, segment.rows.sums, self.settings.zone, tolerance)


def _following_the_clock(segment: Segment, half: Baseline) -> list[str]:
    """The topics that a reference without timestamps cannot speak to."""
    muted = []
    for name, shape in segment.schema.specs.items() if np.isnan(half.sums.times[0]) else ():
        if shape.few_values and (how := stillness(segment.recent, half.sums, name)) in ("steps", "holds"):
            muted += [topic_key("feature_drift", name), topic_key("data_quality", f"{name}/stuck")]
            for topic in segment.watch.troubles.keys() & muted[-2:] if how == "steps" else ():
                ending = Finding("ok", f"{name} turned out to follow the clock", resolution="withdrawn")
                segment.watch.end(topic, 0, ending)
    return muted


def _note_label_problem(
    segment: Segment, mature: WindowSummaries, frontier: float, arrived: Callable[[Floats], Floats]
) -> None:
    """Until it is known when labels mature, all of them are looked at, so that the first figures are not wrong."""
    book = segment.labelled if frontier == -np.inf or not len(mature) else mature
    book = book.replaced(("rows",), book["rows"] * arrived(book.times))  # Labels on their way are not missing.
    usual = (
        replace(segment.usual_labels, shares=shares_of(segment.labels.sums)) if segment.labels else segment.usual_labels
    )
    problem, before = label_problem(book, usual), segment.label_problem
    if problem and before and problem.comparable == before.comparable:
        problem = replace(problem, since=min(problem.since, before.since))
    segment.label_problem, segment.usual_labels = problem, updated(usual, book, problem)
    if problem and not problem.comparable and len(mature):
        segment.unusable_until = max(segment.unusable_until, float(mature.times[-1]))
