"""Holds a model's windows to absolute standards, which need no reference: the owner's limits, and fairness."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from driftline.config import ModelConfig
from driftline.config.watched import CLASS_SERIES, ESTIMATED_SERIES, FEATURE_SERIES, Limit
from driftline.monitor.model.lane import Lane, label_problem_of
from driftline.monitor.walk import Context
from driftline_detectors.baseline import Choices
from driftline_detectors.book import Book
from driftline_detectors.fairness import FEWEST_ROWS, Standard, judge_fairness
from driftline_detectors.figures import ROW_SERIES, Figures
from driftline_detectors.finding import Finding, Labels, labels_of
from driftline_detectors.limit import Bounds, judge_pooled_limit
from driftline_detectors.pooling import POOL, Trouble, Watch, spans_of
from driftline_detectors.words import counted

# What a series' subject is, as a label of its alerts. Any other series' subject is a class.
_SUBJECT_LABELS = dict.fromkeys(FEATURE_SERIES, "feature") | {"disparate_impact": "group"}


@dataclass(frozen=True)
class Standards:
    context: Context
    settings: ModelConfig
    choices: Choices
    features: Collection[str]

    def fairness(self, watch: Watch, lanes: list[Lane], frontier: float) -> Finding:
        """Gives the check's status, for when it is not firing."""
        favourable, small = self.choices.favourable, {}
        if favourable is None:
            return Finding("unknown", "it is unclear which class is the favourable one; set favorable_class")
        with self.context.guard("fairness"):
            recent, labelled = _books(lanes, frontier)
            reference = lanes[0].rows.sums if lanes[0].rows else Book()
            standard = Standard(favourable, reference, self.settings.zone, self.settings.check("fairness").tolerance)
            for column in self.settings.protected:
                small[column] = judge_fairness(watch, recent, column, "selection", standard)
                for rate in () if label_problem_of(lanes) else ("true_positive", "false_positive"):
                    judge_fairness(watch, labelled, column, rate, standard)
        if unjudged := [column for column, groups in small.items() if groups is None]:
            return Finding("unknown", f"needs two groups of {FEWEST_ROWS} rows in {', '.join(unjudged)}")
        count = sum(len(groups or ()) for groups in small.values())
        return Finding(
            "ok", "no group is surely worse off" + (f"; unknown for {counted(count, 'small group')}" if count else "")
        )

    def limits(self, watch: Watch, lanes: list[Lane], frontier: float, settled: float) -> Finding | None:
        """`settled` is the start of the newest window that should have its labels. Gives the least sure answer."""
        limits = [limit for limit in self.settings.limits if limit.series != "volume"]
        if not limits or not (check := self.settings.check("limit")).enabled:
            return None
        answers = []
        with self.context.guard("limit"):
            (recent, labelled), problem = _books(lanes, frontier), label_problem_of(lanes)
            watched: dict[tuple[str, str | None], dict[Bounds, Book]] = {}
            for limit in limits:
                book = recent if limit.series in (*ROW_SERIES, *ESTIMATED_SERIES) else labelled
                if book is labelled and problem and not problem.allows(limit.series):
                    answers.append(Finding("unknown", f"{limit.series} cannot be measured: {problem.reason}"))
                    continue
                if limit.series == "label_coverage":
                    book = Book.total([recent.only(["rows"]), *(lane.labelled.only(["labelled"]) for lane in lanes)])
                    book = book.lines((book.times <= settled) & (book["rows"] > 0))
                if not (subjects := self._subjects(limit, book, lanes[0])):
                    answers.append(Finding("unknown", f"{limit.series} has no rows yet"))
                for subject in subjects:
                    name, tolerance = limit.series + (f" of {subject}" if subject else ""), check.tolerance
                    watched.setdefault((limit.series, subject), {})[Bounds(name, limit.min, limit.max, tolerance)] = (
                        book
                    )
            for (series, subject), books in watched.items():
                for bounds, book in books.items():
                    part = {_SUBJECT_LABELS.get(series, "class"): subject}
                    labels = labels_of(part | dict(bounds.labels if len(books) > 1 else ()))
                    answers.append(self._limit(watch, series, subject, bounds, labels, book, lanes[0]))
        return max(answers, key=lambda found: found.status == "unknown", default=None)

    def _subjects(self, limit: Limit, book: Book, lane: Lane) -> list[str | None]:
        """A limit that names no subject holds for the positive class, or else for every class or feature."""
        target = self.choices.target
        if limit.subject is None and limit.series in FEATURE_SERIES:
            return [*sorted(lane.layout.shapes.keys() & self.features or self.features)]
        if limit.subject is None and limit.series == "disparate_impact":
            return [*("=".join(column[1:]) for column in book.columns if column[0] == "group")]
        by_class = limit.series in (*CLASS_SERIES, "prediction_bias") and target.task != "regression"
        if limit.subject is None and by_class and target.positive is None:
            return [*book.named("predicted")]
        return [limit.subject]

    def _limit(
        self, watch: Watch, series: str, subject: str | None, bounds: Bounds, labels: Labels, book: Book, lane: Lane
    ) -> Finding:
        name, topic = bounds.name, f"limit/{series}/{labels}"
        book = book.lines(book.times >= watch.floors.get(topic, -np.inf))
        if not len(book):
            wanted = "rows" if series in (*ROW_SERIES, *ESTIMATED_SERIES) else "mature labels"
            return Finding("unknown", f"{name} needs {wanted}, and has none")
        if series in FEATURE_SERIES and subject not in {*self.features, *lane.layout.shapes}:
            return Finding("unknown", f"a limit names the feature {subject}, which this model has never had")
        spans = spans_of(len(book))
        pooled = book.pooled(spans)
        figures = Figures(pooled, self.choices.target, lane.layout, lane.rows.sums if lane.rows else Book())
        figure, trouble = figures.get(series, subject), watch.troubles.get(topic)
        found, size = judge_pooled_limit(figure, pooled.times, spans, bounds, self.settings.zone, trouble)
        if found.status == "breach":
            seen, size = (trouble.seen, max(size, trouble.size)) if trouble else (float(book.times[-1]), size)
            watch.troubles[topic] = Trouble("limit", series, found, size=size, seen=seen, labels=labels)
        elif found.status == "ok" and trouble and found.since is not None and found.since > trouble.seen:
            watch.end(topic, found.since, found)
        return found


def _books(lanes: list[Lane], frontier: float) -> tuple[Book, Book]:
    """The newest windows of rows, and of labels that can be judged."""
    labelled = Book.total(lane.usable_labels(frontier) for lane in lanes)
    return Book.total(lane.recent for lane in lanes), labelled.lines(slice(-POOL, None))
