"""Runs the checks of one window against each lane's baseline, and the owner's limits against all of them."""

from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from driftline.config import ModelConfig
from driftline.config.schema import CLASS_SERIES, FEATURE_SERIES, Limit
from driftline.monitor.model.lane import Lane
from driftline.monitor.walk import Context
from driftline.times import SECOND
from driftline_detectors.baseline import Choices, Half
from driftline_detectors.book import Book
from driftline_detectors.checks import POOLED_CHECKS
from driftline_detectors.clocks import stillness
from driftline_detectors.fairness import FEWEST_ROWS, Standard, judge_fairness
from driftline_detectors.figures import ROW_SERIES, Figures
from driftline_detectors.finding import Finding
from driftline_detectors.limit import Bounds, judge_pooled_limit
from driftline_detectors.norm import MIN_ROWS, topic_key
from driftline_detectors.novel_class import judge_novelty
from driftline_detectors.pooling import POOL, Setting, Trouble, Watch, judge_pool, spans_of
from driftline_detectors.words import counted

_MOST_AWAITING_LABELS = 5000
_RETIRED_AFTER = 24


@dataclass(frozen=True)
class Judge:
    context: Context
    settings: ModelConfig
    choices: Choices
    features: Collection[str]
    _settings: dict[int, Setting] = field(default_factory=dict)

    def setting(self, lane: Lane, half: Half) -> Setting:
        if id(half.norm) not in self._settings:
            # Watched slices share half of the budget, and do not add to it.
            slices = len(self.settings.slices)
            budget = self.settings.false_alarm_budget / (2 * slices if lane.slice else 2 if slices else 1)
            budgets = {name: check.budget * budget for name, check in POOLED_CHECKS.items()}
            bars = half.norm.bars(budgets, self.choices.window)
            setting = Setting(
                POOLED_CHECKS, half.norm, bars, half.sums, lane.layout, self.choices.calendar, self.choices.window
            )
            self._settings[id(half.norm)] = setting
        return self._settings[id(half.norm)]

    def rows(self, lane: Lane, window: Book) -> None:
        lane.idle_windows = 0
        lane.recent = Book.total([lane.recent.lines(slice(1 - POOL, None)), window])
        if lane.rows:
            self._compare(lane, lane.rows, lane.recent, "rows", _following_the_clock(lane, lane.rows))
            self._novelty(lane, lane.recent, "predicted")

    def labels(self, lane: Lane, changes: Book, frontier: float) -> None:
        """`frontier` is the start of the newest window whose labels are a fair sample."""
        lane.labelled = Book.total([lane.labelled, changes])
        ripe = mature(lane.labelled, frontier)
        oldest = ripe.times[0] if len(ripe) >= POOL else -np.inf
        lane.labelled = lane.labelled.lines(lane.labelled.times >= oldest).lines(slice(-_MOST_AWAITING_LABELS, None))
        if lane.labels:
            self._compare(lane, lane.labels, ripe, "labels")
        if lane.labels or (lane.rows and not lane.learning.reference):
            self._novelty(lane, lane.labelled, "label")

    def idle(self, lane: Lane, start: int) -> None:
        """Other versions had traffic and this one none. Once that lasts, its faults are no longer doing harm."""
        lane.idle_windows += 1
        if lane.idle_windows >= _RETIRED_AFTER:
            for topic in list(lane.watch.troubles):
                lane.watch.end(topic, start / SECOND, Finding("ok", "the version that had it no longer gets traffic"))

    def _compare(self, lane: Lane, half: Half, book: Book, side: str, muted: Collection[str] = ()) -> None:
        checks = list(dict.fromkeys(check for check, _ in half.norm.arrays.topics))
        with self.context.guard(*checks):
            rows = judge_pool(lane.watch, book, self.setting(lane, half), self.context.guard, muted)
            lane.evidence |= {f"{check}/{side}": count for check, count in rows.items()}

    def _novelty(self, lane: Lane, book: Book, kind: str) -> None:
        classifies = self.choices.target.task != "regression"
        if lane.rows and classifies and not lane.slice and self.settings.check("novel_class").enabled:
            with self.context.guard("novel_class"):
                known = lane.layout.classes + (lane.labels.sums.named("label") if lane.labels else [])
                judge_novelty(lane.watch, book, kind, known, lane.rows.sums, self.choices.calendar.zone)

    def fairness(self, watch: Watch, lanes: list[Lane], frontier: float) -> Finding:
        """Gives the check's status, for when it is not firing."""
        favourable, small = self.choices.favourable, {}
        if favourable is None:
            return Finding("unknown", "it is unclear which class is the favourable one; set favorable_class")
        with self.context.guard("fairness"):
            recent, labelled = (Book.total(getattr(lane, name) for lane in lanes) for name in ("recent", "labelled"))
            standard = Standard(favourable, lanes[0].rows.sums if lanes[0].rows else Book(), self.choices.calendar.zone)
            for column in self.settings.protected:
                small[column] = judge_fairness(watch, recent, column, "selection", standard)
                for rate in ("true_positive", "false_positive"):
                    judge_fairness(watch, mature(labelled, frontier), column, rate, standard)
        if unjudged := [column for column, groups in small.items() if groups is None]:
            return Finding("unknown", f"needs two groups of {FEWEST_ROWS} rows in {', '.join(unjudged)}")
        count = sum(len(groups or ()) for groups in small.values())
        return Finding(
            "ok", "no group is surely worse off" + (f"; unknown for {counted(count, 'small group')}" if count else "")
        )

    def limits(self, watch: Watch, lanes: list[Lane], frontier: float, settled: float) -> Finding | None:
        """`settled` is the start of the newest window that should have its labels. Gives the least sure answer."""
        limits = [limit for limit in self.settings.limits if limit.series != "volume"]
        if not limits or not self.settings.check("limit").enabled:
            return None
        answers = []
        with self.context.guard("limit"):
            recent, labelled = (Book.total(getattr(lane, name) for lane in lanes) for name in ("recent", "labelled"))
            for place, limit in enumerate(limits):
                book = recent if limit.series in ROW_SERIES else mature(labelled, frontier)
                if limit.series == "label_coverage":
                    book = Book.total([recent.only(["rows"]), labelled.only(["labelled"])])
                    book = book.lines((book.times <= settled) & (book["rows"] > 0))
                for subject in self._subjects(limit, book, lanes[0]):
                    answers.append(self._limit(watch, f"limit/{place}/{subject}", limit, subject, book, lanes[0]))
        return max(answers, key=lambda found: found.status == "unknown", default=None)

    def _subjects(self, limit: Limit, book: Book, lane: Lane) -> list[str | None]:
        """A limit that names no subject holds for the positive class, or else for every class or feature."""
        target = self.choices.target
        if limit.subject is None and limit.series in FEATURE_SERIES:
            return [*sorted(self.features)]
        if limit.subject is None and limit.series == "disparate_impact":
            return [*("=".join(column[1:]) for column in book.columns if column[0] == "group")]
        by_class = limit.series in (*CLASS_SERIES, "prediction_bias") and target.task != "regression"
        if limit.subject is None and by_class and target.positive is None:
            return [*book.named("predicted")]
        return [limit.subject]

    def _limit(self, watch: Watch, topic: str, limit: Limit, subject: str | None, book: Book, lane: Lane) -> Finding:
        name = limit.series + (f" of {subject}" if subject else "")
        book = book.lines(book.times >= watch.floors.get(topic, -np.inf))
        if not len(book):
            return Finding("unknown", f"{name} has no rows yet")
        if limit.series in FEATURE_SERIES and subject not in {*self.features, *lane.layout.shapes}:
            return Finding("unknown", f"a limit names the feature {subject}, which this model has never had")
        spans = spans_of(len(book))
        pooled = book.pooled(spans)
        figures = Figures(pooled, self.choices.target, lane.layout, lane.rows.sums if lane.rows else Book())
        bounds, zone = Bounds(name, limit.min, limit.max), self.choices.calendar.zone
        found = judge_pooled_limit(figures.get(limit.series, subject), pooled.times, spans.tolist(), bounds, zone)
        trouble = watch.troubles.get(topic)
        if found.status == "breach":
            seen = trouble.seen if trouble else float(book.times[-1])
            watch.troubles[topic] = Trouble("limit", limit.series, found, seen=seen)
        elif found.status == "ok" and trouble and found.since is not None and found.since > trouble.seen:
            watch.end(topic, found.since, found)
        return found


def _following_the_clock(lane: Lane, half: Half) -> list[str]:
    """The topics that a reference without timestamps cannot speak to."""
    muted = []
    for name, shape in lane.layout.shapes.items() if np.isnan(half.sums.times[0]) else ():
        if shape.few_values and (how := stillness(lane.recent, half.sums, name)) in ("steps", "holds"):
            muted += [topic_key("feature_drift", name), topic_key("data_quality", f"{name}/stuck")]
            for topic in lane.watch.troubles.keys() & muted[-2:] if how == "steps" else ():
                lane.watch.end(
                    topic, 0, Finding("ok", f"{name} turned out to follow the clock", resolution="withdrawn")
                )
    return muted


def mature(labelled: Book, frontier: float) -> Book:
    """The newest windows whose labels can be judged: those old enough, and those that have them all."""
    counts = labelled["labelled"]
    complete = (counts >= labelled["rows"]) & (counts >= MIN_ROWS)
    return labelled.lines(np.flatnonzero((counts > 0) & (complete | (labelled.times <= frontier)))[-POOL:])
