"""A window's ROC AUC, kept up to date from counts by score."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from driftline_detectors.rows import Categorical
from driftline_detectors.stats.score_counts import MOST_SCORES, ScoreCounts, mean_areas
from driftline_detectors.summaries import Groups


def counted(chances, labels, sign=1):
    label, signs = Categorical.of([str(name) for name in labels]), np.full(len(labels), sign)
    return ScoreCounts.by_group(chances, label, signs, Groups.one(len(labels)))[0]


def in_batches(scores, labels, batches):
    total = ScoreCounts()
    for some in np.array_split(np.arange(len(scores)), batches):
        total = total.plus(counted({"1": scores[some]}, labels[some])).bounded()
    return total


def test_an_ordinary_window_is_exact_however_its_labels_come_and_are_corrected():
    random = np.random.default_rng(0)
    scores = np.append(random.random(3000), random.random(3000).round(2))
    labels = 1 * (random.random(6000) < scores)
    total = in_batches(scores, labels, 40)
    wrong = {"1": scores[:500]}
    total = total.plus(counted(wrong, labels[:500], sign=-1)).plus(counted(wrong, 1 - labels[:500])).bounded()
    labels[:500] = 1 - labels[:500]
    assert mean_areas([total])[0] == pytest.approx(roc_auc_score(labels, scores), abs=1e-12)


def test_several_classes_count_each_against_the_rest_in_whatever_order_they_are_named():
    random = np.random.default_rng(0)
    chances, labels = random.dirichlet(np.ones(3), 600), random.integers(0, 3, 600)
    early = counted({str(at): chances[:300, at] for at in (0, 1, 2)}, labels[:300])
    late = counted({str(at): chances[300:, at] for at in (2, 0, 1)}, labels[300:])
    assert mean_areas([early.plus(late)])[0] == pytest.approx(roc_auc_score(labels, chances, multi_class="ovr"))


@pytest.mark.parametrize(
    "scale",
    [lambda x: x, lambda x: x**12, lambda x: 1 - (1 - x) ** 6, lambda x: 0.5 + x / 1e6],
    ids=["even", "near zero", "near one", "in a narrow band"],
)
def test_a_large_window_stays_small_and_nearly_exact(scale):
    random = np.random.default_rng(0)
    chance = random.random(100_000)
    scores, labels = scale(chance), 1 * (random.random(len(chance)) < chance)
    together, apart = (in_batches(scores, labels, batches) for batches in (1, 50))
    assert max(len(together.keys), len(apart.keys)) <= MOST_SCORES
    assert mean_areas([together])[0] == pytest.approx(roc_auc_score(labels, scores), abs=1e-12)
    assert mean_areas([apart])[0] == pytest.approx(roc_auc_score(labels, scores), abs=1e-4)


def test_a_window_with_one_class_or_no_scores_has_no_area():
    windows = [ScoreCounts(), counted({"1": np.array([0.2, 0.9])}, [1, 1]), counted({"1": np.full(2, np.nan)}, [0, 1])]
    assert np.isnan(mean_areas(windows)).all()
