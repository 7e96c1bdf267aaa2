"""What all classifiers have in common."""

from collections.abc import Callable

import numpy as np

from driftline_detectors.finding import Floats
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.schema import Schema
from driftline_detectors.summaries import Column, Groups, moments
from driftline_detectors.tasks.base import Target, Task

_MOST_WATCHED_CLASSES = 200  # Each costs time, and a share of the budget of false alarms.


class Classifier(Task):
    output_kind, output_name, has_classes = "classes", "score", True

    def read(self, values: Categorical, rename: Callable[[str], str] | None) -> Categorical:
        if rename is None:
            return values
        renamed = Categorical.of([rename(name) for name in values.names])
        return Categorical(np.append(renamed.codes, -1)[values.codes], renamed.names)

    def probabilities(self, rows: Rows, target: Target) -> dict[str, Floats]:
        # Senders often log only the likeliest few classes, which leaves the rest at zero rather than unknown.
        given = np.any([~np.isnan(chance) for chance in rows.proba.values()], axis=0)
        return {name: np.where(given, np.nan_to_num(chance), np.nan) for name, chance in rows.proba.items()}

    def errors(self, rows: Rows) -> Floats:
        predicted, label = rows.classes
        return np.asarray(predicted.coded_as(label.names) != label.codes, float)

    def output_sums(self, rows: Rows, groups: Groups, schema: Schema) -> dict[Column, Floats]:
        predicted = rows.classes[0]
        counts = groups.count_by(("predicted",), predicted, schema.classes_with(predicted))
        return {("classified",): groups.count(predicted.codes >= 0)} | counts

    def label_sums(self, rows: Rows, groups: Groups, target: Target, schema: Schema) -> dict[Column, Floats]:
        (predicted, label), right = rows.classes, self.errors(rows) == 0
        classes = list(dict.fromkeys(schema.classes_with(label) + schema.classes_with(predicted)))
        sums: dict[Column, Floats] = {("right",): groups.count(right)}
        sums |= groups.count_by(("label",), label, classes) | groups.count_by(("guess",), predicted, classes)
        sums |= groups.count_by(("hit",), Categorical(np.where(right, label.codes, -1), label.names), classes)
        for name in classes:
            guess, actual, hit = sums["guess", name], sums["label", name], sums["hit", name]
            sums["surplus", "sum", name], sums["surplus", "squares", name] = guess - actual, guess + actual - 2 * hit
            sums["surplus", "own", name] = hit - actual
        for name, chance in self.probabilities(rows, target).items():
            own = label.equals(name)
            sums |= moments("gap", chance - own, groups, name) | {("chance", name): groups.sum(chance)}
            sums["gap", "own", name] = groups.sum((chance - 1) * own)
        return sums

    def watched_classes(self, target: Target, schema: Schema) -> list[str]:
        return schema.classes[:_MOST_WATCHED_CLASSES]
