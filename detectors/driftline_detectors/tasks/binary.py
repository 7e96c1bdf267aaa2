"""A classifier with two classes, of which one is the positive one."""

import numpy as np

from driftline_detectors.finding import Floats
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.schema import Schema
from driftline_detectors.stats.ranking import count_by_score
from driftline_detectors.summaries import Column, Groups
from driftline_detectors.tasks.base import TASKS, ObservedOutputs, Target
from driftline_detectors.tasks.classifier import Classifier

# The usual spellings of the positive and the negative class.
_OPPOSITES = [("1", "0"), ("true", "false"), ("yes", "no"), ("y", "n"), ("positive", "negative"), ("1", "-1")]
_THRESHOLD = 0.5  # A row that has only a score counts as positive from here.


@TASKS.register
class Binary(Classifier):
    name, title, has_positive_class = "binary", "Binary classifier", True

    def recognises(self, observed: ObservedOutputs) -> bool:
        return True  # It is asked last.

    def positive_and_negative(self, observed: ObservedOutputs, positive: str | None) -> tuple[str | None, str | None]:
        pair, scores = observed.values[:2], observed.scores
        spelling = {name.lower(): name for name in pair}
        # A usual spelling outranks the scores, which may be the very thing that is broken.
        by_score = len(pair) == 2 and set(pair) <= set(scores) and set(spelling) not in map(set, _OPPOSITES)
        if positive is None and by_score:
            positive = max(pair, key=lambda name: scores[name])
        usual = next((names for names in _OPPOSITES if {*spelling, (positive or names[0]).lower()} <= set(names)), ())
        pair = [spelling.get(name, name) for name in usual] or pair
        positive = positive or (pair[0] if usual else None)
        return positive, next((name for name in pair if name != positive), None) if positive else None

    def predictions(self, read: Categorical | Floats, score: Floats, target: Target) -> Categorical:
        assert isinstance(read, Categorical)
        if not target.positive or not (read.codes < 0).any():
            return read
        positive, negative = target.positive, target.negative or f"not {target.positive}"
        names = list(dict.fromkeys([*read.names, positive, negative]))
        decided = np.where(score >= _THRESHOLD, names.index(positive), names.index(negative))
        return Categorical(np.where((read.codes < 0) & ~np.isnan(score), decided, read.codes), names)

    def probabilities(self, rows: Rows, target: Target) -> dict[str, Floats]:
        if target.positive is None:
            return super().probabilities(rows, target)
        return {} if np.isnan(rows.score).all() else {target.positive: rows.score}

    def label_sums(self, rows: Rows, groups: Groups, target: Target, schema: Schema) -> dict[Column, Floats]:
        sums = super().label_sums(rows, groups, target, schema)
        if (chance := self.probabilities(rows, target).get(target.positive or "")) is None:
            return sums
        return sums | count_by_score(chance, rows.classes[1].equals(target.positive), groups)

    def watched_classes(self, target: Target, schema: Schema) -> list[str]:
        """One class says it all: the positive one, or else the rarer one."""
        return [target.positive] if target.positive else schema.classes[:2][-1:]
