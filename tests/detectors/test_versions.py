import numpy as np
import pytest

from driftline_detectors.rows import Rows, Words
from driftline_detectors.versions import Served, judge_versions, pair

CLASSES = ["0", "1"]


def served(truth, right, units, times=None):
    times = np.arange(len(truth), dtype=float) if times is None else times
    return Served(Rows(times, Words(truth ^ ~right, CLASSES), Words(truth, CLASSES), np.zeros(len(truth))), units)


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
def test_equal_versions_polled_again_and_again_are_rarely_told_apart(kind):
    random, looks = np.random.default_rng(1), np.geomspace(100, 4000, 30).astype(int)
    wrong = 0
    for _ in range(100):
        old, new, design = rollout(random, kind, looks[-1])
        verdicts = {judge_versions(old[np.arange(n)], new[np.arange(n)], design)[0] for n in looks}
        wrong += bool(verdicts & {"better", "worse"})
    assert wrong <= 5


@pytest.mark.parametrize("kind", ["shadow", "split", "switch", "regression"])
@pytest.mark.parametrize(("gain", "verdict"), [(0.05, "better"), (-0.05, "worse"), (0, "equivalent")])
def test_enough_labels_settle_it(kind, gain, verdict):
    assert judge_versions(*rollout(np.random.default_rng(6), kind, 50_000, gain))[0] == verdict


def test_a_version_that_gives_up_on_the_rare_class_is_worse_though_more_accurate():
    random, units = np.random.default_rng(3), np.arange(5000)
    truth = (random.random(5000) < 0.03).astype(int)
    old, new = served(truth, random.random(5000) < 0.9, units), served(truth, truth == 0, units)
    verdict, reason, _ = judge_versions(old, new, "shadow")
    assert verdict == "worse"
    assert "but balanced accuracy is 50.0%" in reason


def test_a_canary_that_grows_on_a_hard_day_is_not_blamed_for_it():
    random, units = np.random.default_rng(4), np.arange(20_000)
    hard = units >= 10_000
    both = served(random.integers(2, size=20_000), random.random(20_000) < np.where(hard, 0.7, 0.9), units)
    canary = random.random(20_000) < np.where(hard, 0.8, 0.05)
    verdict, *_ = judge_versions(both[np.flatnonzero(~canary)], both[np.flatnonzero(canary)], "split")
    assert verdict in ("too_early", "equivalent")


def test_a_customer_who_comes_often_counts_once():
    random, customers = np.random.default_rng(5), np.tile(np.arange(150), 200)
    truth = random.integers(2, size=150)[customers]
    old, new = (served(truth, (random.random(150) < 0.8)[customers], customers + at) for at in (0, 150))
    assert judge_versions(old, new, "split")[0] == "too_early"


def test_a_reused_id_pairs_only_with_the_same_request():
    truth, units, times = np.zeros(300, int), np.tile(np.arange(100), 3), np.repeat([0.0, 7200, 14400], 100)
    old = served(truth, truth == 0, units, times)
    first, second = pair(old, served(truth, truth == 0, units, times + 2))
    assert (second.rows.times - first.rows.times).tolist() == [2] * 300
    assert pair(old, served(truth, truth == 0, units, times + 3000)) is None
