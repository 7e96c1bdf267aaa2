from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import f1_score, roc_auc_score

from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.tasks import Target
from driftline_detectors.versions import Served, pair, verdict_on

CLASSES = ["0", "1"]
BINARY, UNSCORED, MULTICLASS = Target("binary", "1", "0"), Target("binary"), Target("multiclass")


def target_of(kind):
    return Target(kind) if kind == "regression" else UNSCORED


def served(truth, right, units, times=None):
    times = np.arange(len(truth), dtype=float) if times is None else times
    return Served(
        Rows(times, Categorical(truth ^ ~right, CLASSES), Categorical(truth, CLASSES), np.zeros(len(truth))), units
    )


def rollout(random, kind, rows, gain=0.0):
    """Two versions' labelled rows, and their design. Requests differ in how hard they are."""
    shadow, units = kind == "shadow", np.arange(rows)
    truth, ease = (random.random((2, rows)) < 0.1).astype(int), random.uniform(0.65, 0.95, (2, rows))
    if kind == "regression":
        misses = random.lognormal(0, 1, (2, rows)) * [[1], [1 - 5 * gain]]
        times, zeros = units.astype(float), np.zeros(rows)
        return *(Served(Rows(times, misses[at], zeros, zeros), units + at * rows) for at in (0, 1)), "split"
    old = served(truth[0], random.random(rows) < ease[0], units)
    at = int(not shadow)
    return old, served(truth[at], random.random(rows) < ease[at] + gain, units + at * rows), kind


@pytest.mark.parametrize("kind", ["shadow", "split", "regression"])
@pytest.mark.slow
def test_equal_versions_polled_again_and_again_are_rarely_told_apart(kind):
    random, looks = np.random.default_rng(1), np.geomspace(100, 4000, 30).astype(int)
    wrong = 0
    for _ in range(100):
        old, new, design = rollout(random, kind, looks[-1])
        verdicts = {verdict_on(old[np.arange(n)], new[np.arange(n)], design, target_of(kind))[0] for n in looks}
        wrong += bool(verdicts & {"better", "worse"})
    assert wrong <= 5


@pytest.mark.parametrize("kind", ["shadow", "split", "switch", "regression"])
@pytest.mark.parametrize(("gain", "verdict"), [(0.05, "better"), (-0.05, "worse"), (0, "equivalent")])
def test_enough_labels_settle_it(kind, gain, verdict):
    assert verdict_on(*rollout(np.random.default_rng(6), kind, 50_000, gain), target_of(kind))[0] == verdict


def test_a_version_that_gives_up_on_the_rare_class_is_worse_though_more_accurate():
    random, units = np.random.default_rng(3), np.arange(5000)
    truth = (random.random(5000) < 0.03).astype(int)
    old, new = served(truth, random.random(5000) < 0.9, units), served(truth, truth == 0, units)
    verdict, reason, _ = verdict_on(old, new, "shadow", UNSCORED)
    assert verdict == "worse"
    assert reason.startswith("it has lost class 1: the F1 of class 1 is 0.0% against")


def test_a_canary_that_grows_on_a_hard_day_is_not_blamed_for_it():
    random, units = np.random.default_rng(4), np.arange(20_000)
    hard = units >= 10_000
    both = served(random.integers(2, size=20_000), random.random(20_000) < np.where(hard, 0.7, 0.9), units)
    canary = random.random(20_000) < np.where(hard, 0.8, 0.05)
    verdict, *_ = verdict_on(both[np.flatnonzero(~canary)], both[np.flatnonzero(canary)], "split", UNSCORED)
    assert verdict in ("too_early", "equivalent")


def test_a_customer_who_comes_often_counts_once():
    random, customers = np.random.default_rng(5), np.tile(np.arange(150), 200)
    truth = random.integers(2, size=150)[customers]
    old, new = (served(truth, (random.random(150) < 0.8)[customers], customers + at) for at in (0, 150))
    assert verdict_on(old, new, "split", UNSCORED)[0] == "too_early"


def test_a_reused_id_pairs_only_with_the_same_request():
    truth, units, times = np.zeros(300, int), np.tile(np.arange(100), 3), np.repeat([0.0, 7200, 14400], 100)
    old = served(truth, truth == 0, units, times)
    first, second = pair(old, served(truth, truth == 0, units, times + 2))
    assert (second.rows.times - first.rows.times).tolist() == [2] * 300
    assert pair(old, served(truth, truth == 0, units, times + 3000)) is None


def payments(random, rows, kind="shadow", noise=(0.3, 0.3), offset=-8.5, threshold=0.2):
    """Two versions of a fraud model, each of which sees the risk through its own noise. About 2.5% are fraud."""
    versions = []
    for at in (0, 1):
        if not at or kind != "shadow":
            risk = random.normal(size=rows)
            truth = Categorical((random.random(rows) < expit(4 * risk + offset)).astype(int), CLASSES)
        score = expit(4 * (risk + random.normal(0, noise[at], rows)) + offset)
        found = Rows(np.arange(rows, dtype=float), Categorical((score > threshold).astype(int), CLASSES), truth, score)
        versions.append(Served(found, np.arange(rows) + at * rows * (kind != "shadow")))
    return versions


@pytest.mark.parametrize("kind", ["shadow", "split"])
@pytest.mark.slow
def test_equal_versions_on_a_rare_class_are_rarely_told_apart(kind):
    random, looks = np.random.default_rng(1), np.geomspace(200, 12_000, 12).astype(int)
    wrong = 0
    for _ in range(40):
        old, new = payments(random, looks[-1], kind)
        verdicts = {verdict_on(old[np.arange(n)], new[np.arange(n)], kind, BINARY)[0] for n in looks}
        wrong += bool(verdicts & {"better", "worse"})
    assert wrong <= 2


def test_a_rare_class_whose_precision_halves_is_worse_though_accuracy_hardly_moves():
    random = np.random.default_rng(2)
    old, _ = payments(random, 50_000, offset=-10.8)
    truth, guess = old.rows.label.codes, old.rows.prediction.codes
    wronged = guess | ((random.random(50_000) < 0.008) & (truth == 0))
    new = served(truth, wronged == truth, old.units)
    verdict, reason, [main, *_] = verdict_on(old, new, "shadow", BINARY)
    assert (verdict, main.metric, main.classes) == ("worse", "f1", ("1",))
    assert (main.baseline, main.candidate) == pytest.approx((f1_score(truth, guess), f1_score(truth, wronged)))
    assert reason.startswith("the F1 of class 1 is")
    assert verdict_on(new, old, "shadow", BINARY)[0] == "better"
    assert verdict_on(old, old, "shadow", BINARY)[0] == "equivalent"


def test_a_rare_class_with_few_labels_gives_no_verdict_unless_the_harm_is_gross():
    units = np.arange(1000)
    truth = (units < 5).astype(int)
    old = served(truth, units >= 0, units)
    verdict, reason, _ = verdict_on(old, served(truth, truth == 0, units), "shadow", UNSCORED)
    assert (verdict, reason.startswith("needs 10 labelled rows of class 1")) == ("too_early", True)
    assert verdict_on(old, served(truth, units % 2 == 0, units), "shadow", UNSCORED)[0] == "worse"


def test_labels_of_one_class_give_no_verdict():
    units, truth = np.arange(1000), np.ones(1000, int)
    flags_everything = served(truth, units >= 0, units)
    verdict, reason, _ = verdict_on(served(truth, units % 2 == 0, units), flags_everything, "shadow", UNSCORED)
    assert (verdict, reason) == ("too_early", "every label is 1; send the labels of the other classes too")


@pytest.mark.parametrize("kind", ["shadow", "split"])
def test_one_small_class_of_forty_that_is_lost_is_named(kind):
    random, names, units = np.random.default_rng(7), [f"c{n}" for n in range(40)], np.arange(20_000)
    truth = random.choice(40, 20_000, p=[0.995 / 39] * 39 + [0.005])
    guess = np.where(random.random(20_000) < 0.85, truth, random.integers(39, size=20_000))

    def version(guesses, units):
        return Served(
            Rows(np.arange(20_000.0), Categorical(guesses, names), Categorical(truth, names), np.zeros(20_000)), units
        )

    old, others = version(guess, units), units + 20_000 * (kind == "split")
    verdict, reason, _ = verdict_on(old, version(np.where(guess == 39, 0, guess), others), kind, MULTICLASS)
    assert (verdict, reason.startswith("it has lost class c39: accuracy is")) == ("worse", True)
    assert "the F1 of class c39 is 0.0%" in reason
    assert verdict_on(old, version(guess, others), kind, MULTICLASS)[0] == "equivalent"


def test_scores_that_rank_worse_behind_the_same_decisions_are_worse():
    old, new = payments(np.random.default_rng(8), 40_000, noise=(0.3, 2), threshold=1)
    verdict, reason, tests = verdict_on(old, new, "shadow", BINARY)
    assert (verdict, "but ROC AUC is" in reason) == ("worse", True)
    assert tests[-1].candidate == pytest.approx(roc_auc_score(new.rows.label.codes, new.rows.score))
    assert verdict_on(new, old, "shadow", BINARY)[0] == "better"
    recalibrated = Served(replace(old.rows, score=old.rows.score**0.5), old.units)
    assert verdict_on(old, recalibrated, "shadow", BINARY)[0] == "equivalent"


@pytest.mark.parametrize(("recall", "verdict"), [(0.6, "too_early"), (0.3, "worse")])
def test_a_switch_is_not_blamed_for_a_harder_class_mix(recall, verdict):
    random, units = np.random.default_rng(9), np.arange(20_000)

    def version(share, recall, units):
        truth = 1 * (random.random(len(units)) < share)
        return served(truth, random.random(len(units)) < np.where(truth, recall, 0.95), units)

    assert verdict_on(version(0.25, 0.6, units), version(0.6, recall, units + 20_000), "switch", UNSCORED)[0] == verdict
