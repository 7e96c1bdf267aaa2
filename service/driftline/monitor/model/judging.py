"""Runs the checks of one window against each lane's baseline."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from driftline.config import ModelConfig
from driftline.monitor.model.lane import RETIRED, Lane
from driftline.monitor.walk import Context
from driftline.times import SECOND
from driftline_detectors.baseline import Choices, Half
from driftline_detectors.book import Book
from driftline_detectors.checks import POOLED_CHECKS
from driftline_detectors.clocks import stillness
from driftline_detectors.finding import Finding, Floats
from driftline_detectors.label_problems import label_problem, recall_is_skewed, updated
from driftline_detectors.labels import shares_of
from driftline_detectors.norm import topic_key
from driftline_detectors.novel_class import judge_novelty
from driftline_detectors.pooling import POOL, Setting, judge_pool
from driftline_detectors.signals import PooledCheck

_MOST_AWAITING_LABELS = 5000


@dataclass(frozen=True)
class Judge:
    context: Context
    settings: ModelConfig
    choices: Choices
    _settings: dict[int, Setting] = field(default_factory=dict)

    def setting(self, lane: Lane, half: Half, checks: Mapping[str, PooledCheck] = POOLED_CHECKS) -> Setting:
        if id(half.norm) not in self._settings:
            # Watched slices share half of the budget, and do not add to it.
            slices = len(self.settings.slices)
            budget = self.settings.false_alarm_budget / (2 * slices if lane.slice else 2 if slices else 1)
            budgets = {name: check.budget * budget for name, check in checks.items()}
            bars = half.norm.bars(budgets, self.choices.window)
            bars = bars * [self.choices.tolerances.get(signal.check, 1) for signal in half.norm.signals]
            setting = Setting(
                checks, half.norm, bars, half.sums, lane.layout, self.choices.calendar, self.choices.window
            )
            self._settings[id(half.norm)] = setting
        return self._settings[id(half.norm)]

    def rows(self, lane: Lane, window: Book) -> None:
        lane.idle_windows = 0
        lane.recent = lane.recent.lines(slice(1 - POOL, None)).followed_by(window)
        lane.watch.forget_before(min(book.times[0] for book in (lane.recent, lane.labelled) if len(book)))
        if lane.rows:
            self.compare(lane, lane.rows, lane.recent, "rows", _following_the_clock(lane, lane.rows))
            self._novelty(lane, lane.recent, "predicted")
            self._novelty(lane, lane.recent, "reviewed")

    def labels(self, lane: Lane, changes: Book, frontier: float, arrived: Callable[[Floats], Floats]) -> None:
        """`frontier` is the start of the newest window whose labels are a fair sample.

        `arrived` gives, for windows' starts, the share of their labels that should have come by now.
        """
        lane.labelled = lane.labelled.followed_by(changes) if len(changes) else lane.labelled
        ripe = lane.mature_labels(frontier)
        oldest = ripe.times[0] if len(ripe) >= POOL else -np.inf
        lane.labelled = lane.labelled.lines(lane.labelled.times >= oldest).lines(slice(-_MOST_AWAITING_LABELS, None))
        _note_label_problem(lane, ripe, frontier, arrived)
        if lane.labels:
            usable = lane.usable_labels(frontier)
            # The baseline corrects for uneven labelling of decisions, but not in recall, which is then left out.
            self.compare(lane, lane.labels, usable, "labels", unmeasured=("label",) if recall_is_skewed(usable) else ())
        if lane.labels or (lane.rows and not lane.learning.reference):
            self._novelty(lane, lane.labelled, "label")

    def idle(self, lane: Lane, start: int) -> None:
        """Other versions had traffic and this one none. Once that lasts, its faults are no longer doing harm."""
        lane.idle_windows += 1
        if lane.retired:
            for topic in list(lane.watch.troubles):
                lane.watch.end(topic, start / SECOND, RETIRED)

    def compare(
        self,
        lane: Lane,
        half: Half,
        book: Book,
        side: str,
        muted: Collection[str] = (),
        checks: Mapping[str, PooledCheck] = POOLED_CHECKS,
        unmeasured: Collection[str] = (),
    ) -> None:
        with self.context.guard(*dict.fromkeys(check for check, _ in half.norm.arrays.topics)):
            rows = judge_pool(lane.watch, book, self.setting(lane, half, checks), self.context.guard, muted, unmeasured)
            lane.evidence |= {f"{check}/{side}": count for check, count in rows.items()}

    def _novelty(self, lane: Lane, book: Book, kind: str) -> None:
        classifies = self.choices.target.task != "regression"
        if lane.rows and classifies and not lane.slice and self.settings.check("novel_class").enabled:
            with self.context.guard("novel_class"):
                known = lane.layout.classes + (lane.labels.sums.named("label") if lane.labels else [])
                tolerance = self.settings.check("novel_class").tolerance
                judge_novelty(lane.watch, book, kind, known, lane.rows.sums, self.settings.zone, tolerance)


def _following_the_clock(lane: Lane, half: Half) -> list[str]:
    """The topics that a reference without timestamps cannot speak to."""
    muted = []
    for name, shape in lane.layout.shapes.items() if np.isnan(half.sums.times[0]) else ():
        if shape.few_values and (how := stillness(lane.recent, half.sums, name)) in ("steps", "holds"):
            muted += [topic_key("feature_drift", name), topic_key("data_quality", f"{name}/stuck")]
            for topic in lane.watch.troubles.keys() & muted[-2:] if how == "steps" else ():
                ending = Finding("ok", f"{name} turned out to follow the clock", resolution="withdrawn")
                lane.watch.end(topic, 0, ending)
    return muted


def _note_label_problem(lane: Lane, mature: Book, frontier: float, arrived: Callable[[Floats], Floats]) -> None:
    """Until it is known when labels mature, all of them are looked at, so that the first figures are not wrong."""
    book = lane.labelled if frontier == -np.inf or not len(mature) else mature
    book = book.replaced(("rows",), book["rows"] * arrived(book.times))  # Labels on their way are not missing.
    usual = replace(lane.usual_labels, shares=shares_of(lane.labels.sums)) if lane.labels else lane.usual_labels
    problem, before = label_problem(book, usual), lane.label_problem
    if problem and before and problem.comparable == before.comparable:
        problem = replace(problem, since=min(problem.since, before.since))
    lane.label_problem, lane.usual_labels = problem, updated(usual, book, problem)
    if problem and not problem.comparable and len(mature):
        lane.unusable_until = max(lane.unusable_until, float(mature.times[-1]))
