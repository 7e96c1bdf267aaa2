"""What holds for every metric and every task. The cases come from the registries, so a new one is tested on arrival."""

from dataclasses import replace
from datetime import UTC

import numpy as np
import pytest
from sklearn import metrics as sklearn

from driftline_detectors.features.spec import FeatureSpec
from driftline_detectors.metrics import METRICS, MetricData, main_metric, metric_of, watched_metrics
from driftline_detectors.metrics.influence import WeightedRows
from driftline_detectors.metrics.quality import measure_quality
from driftline_detectors.rows import Categorical, Feature, Rows
from driftline_detectors.schema import Schema
from driftline_detectors.stats.group_rates import count_groups
from driftline_detectors.stats.score_counts import ScoreCounts
from driftline_detectors.summaries import Groups, WindowSummaries
from driftline_detectors.summarise import summarise_labels, summarise_rows
from driftline_detectors.tasks import TASKS, ObservedOutputs, infer_target

ROWS, WINDOWS = 1200, 3
# How each task's values are stored. A new task adds its line.
VALUES = {"binary": ["0", "1"], "multiclass": ["a", "b", "c"], "regression": ["1.5", "7", "12.25", "40"]}
MEASURED = [
    pytest.param(metric, task, id=f"{metric.name}-{task.name}")
    for metric in METRICS.values()
    for task in TASKS.values()
    if metric.applies_to(task)
    and metric.basis != "estimate"
    # Windows hold histograms of the positive class alone. With many classes, ROC AUC is worked out from the rows.
    and (metric.name, task.name) != ("roc_auc", "multiclass")
]


def target_of(task):
    return infer_target(ObservedOutputs(dict.fromkeys(VALUES[task.name], 100)), task.name)


def rows_of(task, right=0.8):
    """A model that is right in about this share of rows, and is surer when it is."""
    random, values = np.random.default_rng(0), VALUES[task.name]
    truth = random.integers(len(values), size=ROWS)
    odds = random.random((ROWS, len(values))) + 2 * (random.random(ROWS) < right)[:, None] * np.eye(len(values))[truth]
    chances = odds / odds.sum(axis=1, keepdims=True)
    predicted, label = (task.read(Categorical(codes, values), None) for codes in (odds.argmax(axis=1), truth))
    proba = dict(zip(values, chances.T, strict=True)) if task.has_many_classes else {}
    sex = Feature(text=Categorical(random.integers(2, size=ROWS), ["f", "m"]))
    features = {"age": Feature(random.normal(40, 10, ROWS)), "sex": sex}
    return Rows(np.arange(ROWS, dtype=float), predicted, label, chances[:, -1].round(2), proba, features)


def data_of(task, rows, windows=1):
    target, schema = target_of(task), Schema(specs={"age": FeatureSpec("number", cuts=[30.0, 45.0])})

    def summarised(rows, groups):
        sums = summarise_rows(rows, groups, schema, UTC, target)
        sums |= summarise_labels(rows, groups, target, schema, demanded=METRICS)
        sums |= count_groups(rows, groups, ["sex"], VALUES[task.name][-1])
        return WindowSummaries.of(np.arange(groups.size, dtype=float), sums)

    sums = summarised(rows, Groups(np.arange(len(rows)) % windows, windows))
    return MetricData(sums, target, schema, summarised(rows_of(task), Groups.one(ROWS)), ["age"])


def values_of(metric, data):
    return metric.table(data, sorted(metric.subjects(data), key=str))


@pytest.mark.parametrize(("metric", "task"), MEASURED)
class TestEveryMetric:
    def test_has_a_value_within_its_range_for_each_window_and_subject(self, metric, task):
        data = data_of(task, rows_of(task), WINDOWS)
        subjects = metric.subjects(data)
        values, (low, high) = metric.table(data, subjects), metric.range
        assert subjects
        assert ((low <= values) & (values <= high)).all()
        assert values.T.tolist() == [data.get(metric.name, subject).value.tolist() for subject in subjects]

    def test_windows_add_up_to_the_whole(self, metric, task):
        parts, whole = (data_of(task, rows_of(task), windows) for windows in (WINDOWS, 1))
        total = replace(parts, sums=parts.sums.pooled(np.array([WINDOWS])))
        assert values_of(metric, total) == pytest.approx(values_of(metric, whole))

    def test_is_undefined_without_rows(self, metric, task):
        subjects = metric.subjects(data_of(task, rows_of(task)))
        empty = data_of(task, rows_of(task)[np.arange(0)])
        found = [empty.get(metric.name, subject) for subject in subjects]
        assert all(not each.rows[0] and (np.isnan(each.value[0]) or metric.is_count) for each in found)

    def test_is_found_again_from_its_measure(self, metric, task):
        data = data_of(task, rows_of(task))
        for subject in metric.subjects(data):
            measure = data.get(metric.name, subject).measure
            assert measure is None or metric_of(measure) == (metric, subject)


@pytest.mark.parametrize(("metric", "task"), [case for case in MEASURED if case.values[0].family == "quality"])
def test_a_better_model_moves_its_quality_in_the_metrics_direction(metric, task):
    poor, good = (values_of(metric, data_of(task, rows_of(task, right))) for right in (0, 0.8))
    # A model that knows nothing, and says so, is well calibrated.
    assert (metric.direction * (good - poor) > 0).all() or metric.name == "calibration_error"


@pytest.mark.parametrize("task", TASKS.values(), ids=list(TASKS))
class TestEveryTask:
    def test_is_recognised_from_its_values(self, task):
        assert infer_target(ObservedOutputs(dict.fromkeys(VALUES[task.name], 100))).kind is task

    def test_keeps_a_missing_label_missing(self, task):
        label = task.read(Categorical(np.array([0, -1]), VALUES[task.name]), None)
        assert replace(rows_of(task)[np.arange(2)], label=label).labelled.tolist() == [True, False]

    def test_has_a_watched_main_metric_that_follows_its_errors(self, task):
        rows, metric = rows_of(task), main_metric(task)
        error = task.errors(rows).mean()
        assert (metric, None) == watched_metrics(task, [])[0]
        assert data_of(task, rows).get(metric.name).value[0] == pytest.approx(
            error if metric.direction < 0 else 1 - error
        )

    def test_versions_are_compared_on_the_values_that_a_summary_shows(self, task):
        rows, target = rows_of(task), target_of(task)
        shown, classes = (
            measure_quality(rows, target)["metrics"],
            [target.positive] if target.positive else VALUES[task.name],
        )
        compared = [METRICS[name] for name in shown if METRICS[name].is_main or METRICS[name].verdict_role]
        found = {m.name: m.influence(WeightedRows(rows, target, np.ones(ROWS)), classes).value for m in compared}
        assert found == pytest.approx({metric.name: shown[metric.name] for metric in compared})


def test_every_way_to_roc_auc_agrees_with_scikit_learn():
    task, metric = TASKS["binary"], METRICS["roc_auc"]
    rows, groups = rows_of(task, right=0.3), Groups(np.arange(ROWS) % WINDOWS, WINDOWS)
    wanted = [sklearn.roc_auc_score(rows.label.codes[at::WINDOWS], rows.score[at::WINDOWS]) for at in range(WINDOWS)]
    counts = ScoreCounts.by_group({rows.label.names[1]: rows.score}, rows.label, np.ones(ROWS), groups)
    assert metric.of_scores(counts) == pytest.approx(wanted, abs=1e-12)
    assert data_of(task, rows, WINDOWS).get(metric.name).value == pytest.approx(wanted, abs=0.005)
