"""Holds a model's windows to absolute standards, which need no reference: the owner's limits, and fairness."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from driftline.config import ModelConfig
from driftline.config.watched import CLASS_SERIES, ESTIMATED_SERIES, FEATURE_SERIES, Limit
from driftline.engine.context import Context
from driftline.engine.model.segment import Segment, label_problem_of
from driftline_detectors.finding import Finding, Labels, labels_of
from driftline_detectors.metrics.values import ROW_SERIES, Figures
from driftline_detectors.stats.baseline import FitSettings
from driftline_detectors.stats.bounds import Bounds, judge_pooled_limit
from driftline_detectors.stats.change_test import POOL, ActiveBreach, CheckState, spans_of
from driftline_detectors.stats.group_rates import FEWEST_ROWS, Standard, judge_fairness
from driftline_detectors.summaries import WindowSummaries
from driftline_detectors.wording import counted

# What a series' subject is, as a label of its alerts. Any other series' subject is a class.
_SUBJECT_LABELS = dict.fromkeys(FEATURE_SERIES, "feature") | {"disparate_impact": "group"}


@dataclass(frozen=True)
class Standards:
    context: Context
    settings: ModelConfig
    choices: FitSettings
    features: Collection[str]

    def fairness(self, watch: CheckState, segments: list[Segment], frontier: float) -> Finding:
        """Gives the check's status, for when it is not firing."""
        favourable, small = self.choices.favourable, {}
        if favourable is None:
            return Finding("unknown", "it is unclear which class is the favourable one; set favorable_class")
        with self.context.guard("fairness"):
            recent, labelled = _books(segments, frontier)
            reference = segments[0].rows.sums if segments[0].rows else WindowSummaries()
            standard = Standard(favourable, reference, self.settings.zone, self.settings.check("fairness").tolerance)
            for column in self.settings.protected:
                small[column] = judge_fairness(watch, recent, column, "selection", standard)
                for rate in () if label_problem_of(segments) else ("true_positive", "false_positive"):
                    judge_fairness(watch, labelled, column, rate, standard)
        if unjudged := [column for column, groups in small.items() if groups is None]:
            return Finding("unknown", f"needs two groups of {FEWEST_ROWS} rows in {', '.join(unjudged)}")
        count = sum(len(groups or ()) for groups in small.values())
        return Finding(
            "ok", "no group is surely worse off" + (f"; unknown for {counted(count, 'small group')}" if count else "")
        )

    def limits(self, watch: CheckState, segments: list[Segment], frontier: float, settled: float) -> Finding | None:
        """`settled` is the start of the newest window that should have its labels. Gives the least sure answer."""
        limits = [limit for limit in self.settings.limits if limit.series != "volume"]
        if not limits or not (check := self.settings.check("limit")).enabled:
            return None
        answers = []
        with self.context.guard("limit"):
            (recent, labelled), problem = _books(segments, frontier), label_problem_of(segments)
            watched: dict[tuple[str, str | None], dict[Bounds, WindowSummaries]] = {}
            for limit in limits:
                book = recent if limit.series in (*ROW_SERIES, *ESTIMATED_SERIES) else labelled
                if book is labelled and problem and not problem.allows(limit.series):
                    answers.append(Finding("unknown", f"{limit.series} cannot be measured: {problem.reason}"))
                    continue
                if limit.series == "label_coverage":
                    book = WindowSummaries.total(
                        [recent.only(["rows"]), *(segment.labelled.only(["labelled"]) for segment in segments)]
                    )
                    book = book.lines((book.times <= settled) & (book["rows"] > 0))
                if not (subjects := self._subjects(limit, book, segments[0])):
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
                    answers.append(self._limit(watch, series, subject, bounds, labels, book, segments[0]))
        return max(answers, key=lambda found: found.status == "unknown", default=None)

    def _subjects(self, limit: Limit, book: WindowSummaries, segment: Segment) -> list[str | None]:
        """A limit that names no subject holds for the positive class, or else for every class or feature."""
        target = self.choices.target
        if limit.subject is None and limit.series in FEATURE_SERIES:
            return [*sorted(segment.schema.specs.keys() & self.features or self.features)]
        if limit.subject is None and limit.series == "disparate_impact":
            return [*("=".join(column[1:]) for column in book.columns if column[0] == "group")]
        by_class = limit.series in (*CLASS_SERIES, "prediction_bias") and target.task != "regression"
        if limit.subject is None and by_class and target.positive is None:
            return [*book.named("predicted")]
        return [limit.subject]

    def _limit(
        self,
        watch: CheckState,
        series: str,
        subject: str | None,
        bounds: Bounds,
        labels: Labels,
        book: WindowSummaries,
        segment: Segment,
    ) -> Finding:
        name, topic = bounds.name, f"limit/{series}/{labels}"
        book = book.lines(book.times >= watch.floors.get(topic, -np.inf))
        if not len(book):
            wanted = "rows" if series in (*ROW_SERIES, *ESTIMATED_SERIES) else "mature labels"
            return Finding("unknown", f"{name} needs {wanted}, and has none")
        if series in FEATURE_SERIES and subject not in {*self.features, *segment.schema.specs}:
            return Finding("unknown", f"a limit names the feature {subject}, which this model has never had")
        spans = spans_of(len(book))
        pooled = book.pooled(spans)
        figures = Figures(
            pooled, self.choices.target, segment.schema, segment.rows.sums if segment.rows else WindowSummaries()
        )
        figure, trouble = figures.get(series, subject), watch.troubles.get(topic)
        found, size = judge_pooled_limit(figure, pooled.times, spans, bounds, self.settings.zone, trouble)
        if found.status == "breach":
            seen, size = (trouble.seen, max(size, trouble.size)) if trouble else (float(book.times[-1]), size)
            watch.troubles[topic] = ActiveBreach("limit", series, found, size=size, seen=seen, labels=labels)
        elif found.status == "ok" and trouble and found.since is not None and found.since > trouble.seen:
            watch.end(topic, found.since, found)
        return found


def _books(segments: list[Segment], frontier: float) -> tuple[WindowSummaries, WindowSummaries]:
    """The newest windows of rows, and of labels that can be judged."""
    labelled = WindowSummaries.total(segment.usable_labels(frontier) for segment in segments)
    return WindowSummaries.total(segment.recent for segment in segments), labelled.lines(slice(-POOL, None))
