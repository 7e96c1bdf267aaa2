"""Reduces rows to sums. Nothing after this step reads a row."""

from dataclasses import dataclass, field
from datetime import tzinfo

import numpy as np

from driftline_detectors.features.clocks import tells_the_time
from driftline_detectors.features.spec import FeatureSpec, count_feature
from driftline_detectors.finding import Floats
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.summaries import Column, Groups, commonest
from driftline_detectors.tasks.target import Target

MAX_CLASSES = 1000
_STRANGERS = 20
_HUGE = 1e100  # Larger values would overflow when squared.
_RANK_EDGES = 1 / (1 + np.exp(-np.linspace(-8, 8, 257)))


@dataclass(frozen=True)
class Schema:
    """The classes and bins of one reference."""

    classes: list[str] = field(default_factory=list)
    specs: dict[str, FeatureSpec] = field(default_factory=dict)


def summarise_rows(rows: Rows, groups: Groups, schema: Schema, zone: tzinfo) -> dict[Column, Floats]:
    sums: dict[Column, Floats] = {("rows",): groups.count()} | moments("score", rows.score, groups)
    if isinstance(rows.prediction, Categorical):
        sums["classified",] = groups.count(rows.prediction.codes >= 0)
        sums |= groups.words(("predicted",), rows.prediction, _classes(schema, rows.prediction))
    else:
        sums |= moments("prediction", rows.prediction, groups)
    outputs = {name: output for name, output in rows.outputs.items() if name in schema.specs}
    for name, feature in (rows.features | outputs).items():
        shape = schema.specs.get(name)
        counted = count_feature(name, feature, shape, groups)
        if shape and shape.clocks:
            told = tells_the_time(feature, shape.clocks, rows.times, zone, groups)
            counted = {c: v if c[0] in ("present", "non_finite", "mistyped") else v * ~told for c, v in counted.items()}
        sums |= counted
    for name in schema.specs:  # A column that vanished is missing too.
        sums["missing", name] = sums["rows",] - sums.get(("present", name), 0)
    return sums


def summarise_labels(
    rows: Rows, groups: Groups, target: Target, schema: Schema, ranks: bool = False
) -> dict[Column, Floats]:
    """Sums over the rows that have a label. With `ranks`, also the histograms from which ROC AUC can be pooled."""
    labelled = rows.labelled
    rows, groups = rows[labelled], Groups(groups.codes[labelled], groups.size)
    sums: dict[Column, Floats] = {("labelled",): groups.count()}
    if rows.reused is not None and rows.reused.any():
        sums |= {("reused",): groups.count(rows.reused), ("ambiguous",): groups.count(rows.ambiguous)}
    predicted, label = rows.prediction, rows.label
    if not isinstance(predicted, Categorical) or not isinstance(label, Categorical):
        error = np.clip(np.asarray(predicted), -_HUGE, _HUGE) - np.clip(np.asarray(label), -_HUGE, _HUGE)
        sums |= moments("error", error, groups) | moments("miss", np.abs(error), groups)
        sums["under",] = groups.count(error < 0)
        return sums | moments("outcome", np.asarray(label), groups)
    right = (predicted.coded_as(label.names) == label.codes) & (label.codes >= 0)
    classes = list(dict.fromkeys(_classes(schema, label) + _classes(schema, predicted)))
    sums["right",] = groups.count(right)
    sums |= groups.words(("label",), label, classes) | groups.words(("guess",), predicted, classes)
    sums |= groups.words(("hit",), Categorical(np.where(right, label.codes, -1), label.names), classes)
    for name in classes:
        guess, actual, hit = (sums[kind, name] for kind in ("guess", "label", "hit"))
        sums["surplus", "sum", name], sums["surplus", "squares", name] = guess - actual, guess + actual - 2 * hit
    chances = probabilities(rows, target)
    for name, chance in chances.items():
        sums |= moments("gap", chance - label.equals(name), groups, name) | {("chance", name): groups.sum(chance)}
    sums |= moments("loss", losses(label, chances, target), groups)
    if ranks and target.positive in chances:
        chance, positive = chances[target.positive], label.equals(target.positive)
        bins = np.where(np.isnan(chance), -1, np.searchsorted(_RANK_EDGES, chance))
        for side, members in (("positives", positive), ("negatives", ~positive)):
            table = groups.table(np.where(members, bins, -1), len(_RANK_EDGES) + 1)
            sums |= {("rank", side, f"{place:03}"): counts for place, counts in enumerate(table) if counts.any()}
    return sums


def probabilities(rows: Rows, target: Target) -> dict[str, Floats]:
    """The probability that the model gave each class; for a binary model, only the positive one."""
    if target.task != "binary" or target.positive is None:
        # Senders often log only the likeliest few classes, which leaves the rest at zero rather than unknown.
        given = np.any([~np.isnan(chance) for chance in rows.proba.values()], axis=0)
        return {name: np.where(given, np.nan_to_num(chance), np.nan) for name, chance in rows.proba.items()}
    return {} if np.isnan(rows.score).all() else {target.positive: rows.score}


def losses(label: Categorical, chances: dict[str, Floats], target: Target) -> Floats:
    """Each row's log loss. Probabilities are clipped as scikit-learn clips them."""
    of_truth = np.full(len(label.codes), np.nan)
    for name, chance in chances.items():
        otherwise = 1 - chance if name == target.positive else np.where(np.isnan(of_truth), 0 * chance, of_truth)
        of_truth = np.where(label.equals(name), chance, otherwise)
    loss: Floats = -np.log(np.clip(of_truth, np.finfo(float).eps, 1))
    return loss


def _classes(schema: Schema, words: Categorical) -> list[str]:
    """A model whose classes turn into ids must not get a column for each."""
    return schema.classes + commonest(words, _STRANGERS if schema.classes else MAX_CLASSES, set(schema.classes))


def moments(name: str, values: Floats, groups: Groups, *subject: str) -> dict[Column, Floats]:
    known = ~np.isnan(values)
    if not known.any():
        return {}
    values = np.clip(values, -_HUGE, _HUGE)
    return {
        (name, "count", *subject): groups.count(known),
        (name, "sum", *subject): groups.sum(values),
        (name, "squares", *subject): groups.sum(values**2),
    }
