"""The base class of checks that compare shares and means with the reference.

A subclass chooses signals and puts a breach into words. `topic_test` decides when a breach begins and ends.
"""

import math
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, TypeVar

import numpy as np

from driftline_detectors.checks.base import Check, ranked_checks
from driftline_detectors.checks.batch import Batch
from driftline_detectors.checks.early import EarlyLooks
from driftline_detectors.checks.topic_test import SignalState, TopicTest, Veto
from driftline_detectors.features.clocks import stillness
from driftline_detectors.finding import Finding, Topic
from driftline_detectors.options import Options
from driftline_detectors.stats.baseline import LABELS, ROWS, WEEK_SEEN
from driftline_detectors.stats.change_test import ChangeTest
from driftline_detectors.stats.signals import MIN_ROWS, Evidence, Reference, Signal
from driftline_detectors.summaries import Column
from driftline_detectors.wording import counted, duration

_EMBEDDING_EFFECT = 0.24  # Twice a feature's: a region has no name, so a small move would show nobody where to look.
_EMBEDDING_BUDGET = 0.01  # The share of a model's false alerts for each check's signals on embeddings.

S = TypeVar("S", bound=SignalState)


class SignalCheck(Check[S]):
    state_type = SignalState
    needs: str = "has nothing to compare in this model"
    """Why it has no signals, when it has none."""
    needs_labels: bool = False
    needs_positive: Literal["always", "if_only_scores"] | None = None
    """When it must know which class a binary model's score is for."""

    def row_signals(self, reference: Reference) -> list[Signal]:
        return []

    def label_signals(self, reference: Reference) -> list[Signal]:
        return []

    def auxiliary_signals(self, reference: Reference, model: object) -> list[Signal]:
        """On the sums of a trained model of one of its `auxiliary` classes."""
        return []

    @abstractmethod
    def describe(self, seen: Evidence) -> str | None:
        """None says that, seen whole, this is not the fault that the check is for."""

    def is_critical(self, seen: Evidence, batch: Batch) -> bool:
        """Whether the fault does so much harm that it pages. Once it has, it stays critical."""
        return False

    def veto(self, batch: Batch, step: int, signal: Signal) -> Veto | None:
        return None

    def evaluate(self, state: S, batch: Batch) -> None:
        closer: dict[Topic, list[TopicTest]] = {}
        tests = [test for test in batch.tests if test.lookback.steps and test.baseline.topics(self.name)]
        # Most topics are plainly normal. Two tests may share one, and then neither can be left out.
        doubtful = {topic for test in tests for topic in self._doubtful(state, test)}
        early = EarlyLooks(self.name, self, self.veto, state, batch)
        doubtful |= early.runs.keys()
        for test in tests:
            state.rows[test.name] = 0
            for topic, places in test.baseline.stats.arrays.topics[self.name].items():
                if topic in doubtful:
                    closer.setdefault(topic, []).append(TopicTest(state, batch, test, topic, places, self, self.veto))
                elif state.floor(topic) < math.inf:
                    state.rows[test.name] = max(state.rows[test.name], *map(test.overview[1].__getitem__, places))
        for topic, own in closer.items():
            for step, at in sorted((step, at) for at, each in enumerate(own) for step in each.test.lookback.steps):
                early.look(topic, step)
                own[at].take(step)
            for each in own:
                state.rows[each.test.name] = max(state.rows[each.test.name], each.most_rows())

    def look(self, state: S, batch: Batch) -> None:
        early = EarlyLooks(self.name, self, self.veto, state, batch)
        for topic in early.runs:
            early.look(topic)

    def _doubtful(self, state: S, test: ChangeTest) -> Iterator[Topic]:
        peaks, oldest = test.overview[0], test.lookback.table.times.min()
        for topic, places in test.baseline.stats.arrays.topics[self.name].items():
            floor = state.floor(topic)
            if floor < math.inf and (floor > oldest or state.followed(topic) or max(peaks[at] for at in places) >= 1):
                yield topic

    def status(self, state: S, batch: Batch) -> Finding:
        reason = self.unknown_because(batch) or self._not_ready(state, batch)
        if self.needs_labels and (problem := batch.label_problem()):
            watched = problem.comparable and not reason
            return Finding("unknown", problem.reason + "; the rows that have labels are as in the reference" * watched)
        if reason := (self.needs_labels and batch.labels.mismatch(batch.options.target)) or reason:
            return Finding("unknown", reason)
        for topic, breach in state.expected.items():
            if topic not in state.muted:
                like = "this is like earlier events that ended by themselves, and alerts if it goes further"
                return Finding("ok", f"{breach.finding.summary}; {like}")
        still = "; the reference is still being learned" * batch.training.under_way
        if batch.baselines[ROWS].stats.days < WEEK_SEEN and not self.breakage:
            still += "; until the pattern of a whole week is known, only gross changes show"
        return Finding("ok", f"as in the reference, over the last {counted(_rows(state), 'row')}{still}")

    def unknown_because(self, batch: Batch) -> str | None:
        """A reason of its own why it cannot tell."""
        target = batch.options.target
        unclear = self.needs_positive and target.kind.has_positive_class and target.positive is None
        if unclear and (self.needs_positive == "always" or not batch.recent()["classified"].any()):
            return "it is unclear which class is the positive one; set positive_class"
        return None

    def _not_ready(self, state: S, batch: Batch) -> str | None:
        baselines, rows = batch.baselines, _rows(state)
        if ROWS not in baselines:
            return batch.training.waiting
        if self.needs_labels and not batch.labels.known.lengths[-1]:
            return "needs labels, and none has come"
        if self.needs_labels and LABELS not in baselines:
            return "learning: the reference has too few labels, so the first ones set what is usual"
        if not any(self.name in baselines[name].stats.arrays.topics for name in (ROWS, LABELS) if name in baselines):
            return f"needs a reference of {MIN_ROWS} rows" if batch.reference["rows"].sum() < MIN_ROWS else self.needs
        if state.muted:
            left = duration(batch.training.relearning_for)
            return f"learning what was accepted as normal, for about {left} more; the rest is watched"
        if rows < MIN_ROWS and self.needs_labels and not batch.labels.mature_at_once:
            return "waiting for labels to be a fair sample; labels_mature_after says how long that takes"
        return f"needs {MIN_ROWS} rows to compare, and has {rows:.0f} in closed windows" if rows < MIN_ROWS else None

    def auxiliary_status(self, state: S, calm: str) -> Finding:
        """For a check that has only the signals of a trained auxiliary model."""
        if state.muted:
            return Finding("unknown", "learning what was accepted as normal, which takes about a week")
        if (rows := max(state.rows.values(), default=0)) < MIN_ROWS:
            return Finding("unknown", f"needs {MIN_ROWS} rows with familiar inputs, and has {rows:.0f}")
        return Finding("ok", f"{calm}, over the last {counted(rows, 'row')}")


def _rows(state: SignalState) -> float:
    return max(state.rows.get(name, 0) for name in (ROWS, LABELS))


def signals_for(reference: Reference, options: Options, of: str | object) -> list[Signal]:
    """Those of every check, with the owner's settings applied. `of` is `ROWS`, `LABELS` or an auxiliary model."""
    chosen = []
    for check in ranked_checks():
        if not isinstance(check, SignalCheck) or not (own := options.check(check.name)).enabled:
            continue
        if isinstance(of, str):
            signals = check.row_signals(reference) if of == ROWS else check.label_signals(reference)
        else:
            signals = check.auxiliary_signals(reference, of) if isinstance(of, check.auxiliary) else []
        for signal in signals:
            effect, rare = signal.min_effect, signal.rare
            if check.subject_label == "feature" and signal.subject in options.feature_effects:
                effect = options.feature_effects[signal.subject or ""]
            elif own.min_effect is not None:
                effect, rare = own.min_effect, False
            budget = (signal.budget or check.budget) * options.budget
            signal = replace(signal, min_effect=effect * own.tolerance, rare=rare, budget=budget)
            chosen.append(replace(signal, check=check.name, breakage=check.breakage, tolerance=own.tolerance))
    return chosen


def embedding_signal(column: Column, among: Column, side: int = 0, headline: bool = False) -> Signal:
    subject, effect, budget = "embedding", _EMBEDDING_EFFECT, _EMBEDDING_BUDGET
    return Signal(column, among, effect, subject, (), (subject, "index"), side=side, headline=headline, budget=budget)


def clock_veto(batch: Batch, step: int, signal: Signal) -> Veto | None:
    """A reference without timestamps says nothing of a feature that follows the clock."""
    name, reference = signal.subject or "", batch.reference
    if not (name in batch.schema.specs and batch.schema.specs[name].few_values and np.isnan(reference.times[0])):
        return None
    how = stillness(batch.recent(step), reference, name)
    if how == "steps":
        return Veto(Finding("ok", f"{name} turned out to follow the clock", resolution="withdrawn"))
    return Veto() if how == "holds" else None
