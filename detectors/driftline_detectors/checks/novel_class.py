"""A class appears that the reference lacks.

It has a name if it shows among predictions, labels or reviewed rows. One that the model files under an old class, and
that nobody labels, shows as a cluster of outliers among the embeddings.
"""

from dataclasses import dataclass, field

import numpy as np

from driftline_detectors.auxiliary.embedding_index import FEWEST_CLASSES, FEWEST_MEMBERS, EmbeddingIndex, Outliers
from driftline_detectors.auxiliary.inputs import Matrix
from driftline_detectors.checks.base import CHECKS, Check
from driftline_detectors.checks.batch import Batch
from driftline_detectors.checks.state import ActiveBreach, CheckState
from driftline_detectors.finding import Finding, Topic
from driftline_detectors.stats.baseline import LABELS, ROWS
from driftline_detectors.stats.calendar import DAY
from driftline_detectors.stats.lookback import Lookback
from driftline_detectors.stats.signals import MIN_ROWS, class_labels
from driftline_detectors.summaries import WindowSummaries
from driftline_detectors.wording import counted, extent, percent

# A class with a name.
_PLENTY = 10  # It is a breach at this many rows,
_FEWEST = 3  # or at this many, since one or two may be a typing mistake,
_CHANCE = 1e-3  # if the reference would have missed so common a class less often than this.
_SINGLES = 2  # A reference that saw more classes than this only once has missed others too (Good, 1953),
_SINGLES_FACTOR = 1000  # so the chance is divided by this for each of them.
_GONE_AT_ONCE = 50  # It has gone when `_PLENTY` rows of it were due and a day has passed, or when this many were due.
_CALM_WINDOWS = 3  # That takes at least this many windows, with or without a name.
# A class without one.
_CLUSTER_CHANCE = 1e-7  # Chance would give such a cluster less often than this.
_MOST_FAR = 0.6  # With a larger share of rows far from the reference, everything has moved, which is drift.
_EDGE = 0.1  # This share of its members lies outside the edge by which later rows are counted as members.
_DUE, _LEFT = 25, 5  # It has gone when rows enough to hold so many members hold no more than one in so many of those.

_AMONG = {
    "predicted": ("classified", "predictions"),
    "reviewed": ("reviews", "reviewed rows"),
    "label": ("labelled", "labels"),
}
_UNNAMED: Topic = ("unnamed",)


@dataclass
class NoveltyState(CheckState):
    outliers: Outliers = field(default_factory=Outliers)
    index: str = ""
    """The key of the embedding index that they are outliers of."""
    centre: Matrix | None = None
    """Of the cluster in breach, whose members are at least `likeness` like it."""
    likeness: float = 1


@CHECKS.register
class NovelClass(Check[NoveltyState]):
    name, title, rank = "novel_class", "New classes", 50
    subject_headline, plain_headline = "New class “{subject}” appeared", "Unfamiliar inputs appeared"
    charts, subject_label = ("class_mix",), "class"
    auxiliary, state_type, finds_classes = (EmbeddingIndex,), NoveltyState, True

    def evaluate(self, state: NoveltyState, batch: Batch) -> None:
        if ROWS in batch.baselines and not batch.slice and batch.options.target.kind.has_classes:
            self._named(state, batch, batch.rows, "predicted")
            self._named(state, batch, batch.rows, "reviewed")
            if LABELS in batch.baselines or not batch.training.under_way:
                self._named(state, batch, batch.labels.known, "label")
        if isinstance(index := batch.auxiliary.get(EmbeddingIndex), EmbeddingIndex) and index.classes:
            if state.index != (key := batch.auxiliary_keys[EmbeddingIndex]):
                state.index, state.outliers, state.centre = key, Outliers(), None
            for step in batch.rows.steps:
                state.outliers = state.outliers.joined(batch.outliers[step])
                self._unnamed(state, batch, step, index)

    def _named(self, state: NoveltyState, batch: Batch, lookback: Lookback, kind: str) -> None:
        labelled = batch.baselines[LABELS].sums.named("label") if LABELS in batch.baselines else []
        new = set(lookback.table.named(kind)).difference(batch.schema.classes, labelled)
        new = {name for name in new if lookback.table[kind, name].any()}
        for name in sorted(new | {topic[1] for topic in state.breaches if topic[0] == kind}):
            counts = lookback.table.take([(kind, name), (_AMONG[kind][0],)])
            for step in lookback.steps:
                rows = lookback.rows_at(step)[::-1]
                rows = rows[lookback.table.times[rows] >= state.floor((kind, name))]
                windows = WindowSummaries(lookback.table.times[rows], [("seen",), ("rows",)], counts[rows])
                self._class(state, batch, float(batch.ends[step]), (kind, name), windows)

    def _class(self, state: NoveltyState, batch: Batch, now: float, topic: Topic, windows: WindowSummaries) -> None:
        (kind, name), old = topic, state.breaches.get(topic)
        times, seen, rows = windows.times, *windows.values.T
        found = np.flatnonzero(seen > 0)
        after = slice(found[-1] + 1 if len(found) else 0, None)
        if old and len(rows[after]) >= _CALM_WINDOWS and (due := rows[after].sum() * old.size) >= _PLENTY:
            if times[-1] - old.seen >= DAY or due >= _GONE_AT_ONCE:
                state.resolve(now, topic, Finding("ok", f"class {name} has stopped appearing"), float(times[after][0]))
        elif len(found):
            count, total = seen[found[0] :].sum(), rows[found[0] : found[-1] + 1].sum()
            if old or self._is_news(batch, count, total):
                first, share, (among, what) = float(times[found[0]]), float(count / total), _AMONG[kind]
                since, zone = (old and old.finding.since) or first, batch.options.calendar.zone
                span = f"{count:,.0f} of " * (since >= first) + extent(total, "row", first, since, zone)
                summary = f"class {name[:80]} is not in the reference, but is {percent(share)} of {what} ({span})"
                measure = None if kind == "reviewed" else ((kind, name), (among,))
                finding, last = Finding("breach", summary, share, (0.0, 0.0), since, measure=measure), times[found[-1]]
                state.report(now, topic, ActiveBreach(finding, name, class_labels(name), size=share, seen=float(last)))

    def _is_news(self, batch: Batch, count: float, total: float) -> bool:
        reference, tolerance = batch.reference, batch.options.check(self.name).tolerance
        if count < tolerance * _FEWEST:
            return False
        singles = sum(reference["predicted", name].sum() == 1 for name in reference.named("predicted"))
        chance, plenty = (_CHANCE / (_SINGLES_FACTOR * singles), np.inf) if singles > _SINGLES else (_CHANCE, _PLENTY)
        return bool((total / (total + reference["rows"].sum())) ** count <= chance or count >= tolerance * plenty)

    def _unnamed(self, state: NoveltyState, batch: Batch, step: int, index: EmbeddingIndex) -> None:
        recent, old, now = batch.rows.at(step), state.breaches.get(_UNNAMED), float(batch.ends[step])
        floor, newest = max(state.floor(_UNNAMED), recent.times[0]), float(recent.times[-1])
        outliers = state.outliers[np.flatnonzero(state.outliers.times >= floor)]
        if old and (start := _gone_since(old, state, outliers, recent)) is not None:
            return state.resolve(now, _UNNAMED, Finding("ok", "the unnamed class has stopped appearing"), start)
        if len(outliers.ids) < FEWEST_MEMBERS or outliers.times[-1] < newest:
            return
        lately = recent.select(recent.times >= outliers.times[-FEWEST_MEMBERS])
        chance = _CLUSTER_CHANCE ** batch.options.check(self.name).tolerance
        if lately["far"].sum() > _MOST_FAR * lately["placed"].sum():
            state.floors[_UNNAMED] = floor if old else newest + 1
        elif found := outliers.find_cluster(recent, index, chance):
            state.centre, members = found
            state.likeness = float(np.quantile(members.points @ state.centre, _EDGE))
            began, seen = (old.finding.since, old.seen) if old else (None, newest)
            finding = members.describe_cluster(recent, index, batch.options.calendar.zone, began)
            breach = ActiveBreach(finding, size=finding.observed or 0, seen=seen, baseline=EmbeddingIndex.__name__)
            state.report(now, _UNNAMED, breach)

    def status(self, state: NoveltyState, batch: Batch) -> Finding:
        if not batch.options.target.kind.has_classes:
            return Finding("unknown", "applies to classifiers only")
        if ROWS not in batch.baselines:
            return Finding("unknown", batch.training.waiting)
        if (rows := batch.recent()["rows"].sum()) < MIN_ROWS:
            return Finding("unknown", f"needs {MIN_ROWS} rows, and has {rows:.0f}")
        wanted = f"a reference with embeddings, or with the probabilities of {FEWEST_CLASSES} classes"
        unnamed = f"; one without a name would not show, for want of {wanted}" * (EmbeddingIndex not in batch.auxiliary)
        return Finding("ok", f"no new class in the last {counted(rows, 'row')}{unnamed}")

    def forget_rows(self, state: NoveltyState) -> None:
        state.outliers, state.centre = Outliers(), None


def _gone_since(breach: ActiveBreach, state: NoveltyState, outliers: Outliers, recent: WindowSummaries) -> float | None:
    due = np.cumsum(recent["placed"][::-1]) * breach.size
    span = max(int(np.searchsorted(due, _DUE)) + 1, _CALM_WINDOWS)
    if span > len(recent) or (start := float(recent.times[-span])) <= breach.seen or state.centre is None:
        return None
    since = outliers.points[outliers.times >= start].astype(np.float32)
    return None if len(since) and (since @ state.centre >= state.likeness).sum() > due[span - 1] / _LEFT else start
