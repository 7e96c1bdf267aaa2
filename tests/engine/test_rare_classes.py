"""A model whose positive class is rare is judged by its ranking and by ratios, and not by its accuracy."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from stories import DAY, HOUR, MONDAY, when

ONSET = MONDAY + 2 * DAY


def traffic(days, per_day, seed=0):
    """Two weeks for a reference, and then so many days."""
    times = pd.date_range(MONDAY - 14 * DAY, MONDAY + days * DAY, periods=(14 + days) * per_day + 1)[:-1].floor("s")
    return pd.DataFrame({"id": np.arange(len(times)), "timestamp": times}), np.random.default_rng(seed)


def scored(days, per_day):
    """3% are positive, and no score reaches one half."""
    rows, random = traffic(days, per_day)
    score = random.beta(0.5, 15, len(rows)).clip(1e-6, 0.49)
    return rows.assign(score=score, label=1 * (random.random(len(rows)) < score)), random


def replays(shop, rows, delays=None):
    live = rows[rows.timestamp >= MONDAY]
    shop.send("reference", rows.drop(live.index))
    if delays is not None:
        shop.now = live.timestamp.max().ceil("h")
        labels = live[["id", "label"]].assign(timestamp=live.timestamp + delays[live.index])
        shop.send("labels", labels[labels.timestamp < shop.now])
    shop.uploads_history(live if delays is None else live.drop(columns="label"))


@pytest.mark.parametrize("late", [False, True], ids=["labels at once", "labels late and piecemeal"])
def test_scores_that_stop_ranking_alert_though_a_window_has_one_positive_or_none(shop, late):
    rows, random = scored(days=5, per_day=720)
    after = rows.timestamp >= ONSET
    rows.loc[after, "score"] = random.permutation(rows.score[after])
    replays(shop, rows, pd.to_timedelta(random.integers(0, 12, len(rows)), "h") if late else None)
    [alert] = shop.alerts("performance")
    assert (alert.subject, alert.state) == ("roc_auc", "firing")
    assert when(alert.fired_at) <= ONSET + 60 * HOUR
    behind = rows[rows.timestamp >= when(alert.started_at)]
    assert alert.observed == pytest.approx(roc_auc_score(behind.label, behind.score), abs=0.04)
    assert alert.summary.startswith("ROC AUC fell from 0.8")


@pytest.mark.parametrize("shift", [lambda s: s / 100, lambda s: 0.3 + s / 50], ids=["down", "into a narrow band"])
def test_a_shift_of_all_scores_that_keeps_their_order_is_no_loss_of_ranking(shop, shift):
    shop.configure(window="6h")
    rows, _ = scored(days=4, per_day=4000)
    replays(shop, rows.assign(score=rows.score.mask(rows.timestamp >= ONSET + 3 * HOUR, shift(rows.score))))
    assert "roc_auc" not in [alert.subject for alert in shop.alerts()]


def test_one_score_for_every_row_is_a_loss_of_ranking(shop):
    rows, _ = scored(days=3, per_day=2000)
    replays(shop, rows.assign(score=rows.score.mask(rows.timestamp >= ONSET, 0.03)))
    [alert] = shop.alerts("performance")
    assert (alert.subject, alert.observed) == ("roc_auc", pytest.approx(0.5, abs=0.03))


@pytest.mark.parametrize(("share", "factor"), [(0.0005, 4), (0.003, 0.1), (0.997, 0.994)])
def test_a_rare_class_is_watched_by_its_ratio(shop, share, factor):
    rows, random = traffic(days=5, per_day=20_000 if share < 0.001 else 10_000)
    chance = np.where(rows.timestamp >= ONSET, factor * share, share)
    replays(shop, rows.assign(prediction=1 * (random.random(len(rows)) < chance)))
    [alert] = shop.alerts()
    assert (alert.check, when(alert.fired_at) > ONSET) == ("class_imbalance", True)
    assert ("rose" in alert.summary) == (factor > 1)


def test_a_rare_class_that_varies_by_a_third_from_day_to_day_is_quiet(shop):
    rows, random = traffic(days=21, per_day=4000)
    chance = 0.01 * random.lognormal(0, 1 / 3, 35).repeat(4000)
    replays(shop, rows.assign(prediction=1 * (random.random(len(rows)) < chance)))
    assert shop.alerts() == []


def decided(rows, random, share, recall):
    """The model's precision stays the same as its recall is in the reference."""
    label = random.random(len(rows)) < share
    flagged = random.random(len(rows)) < np.where(label, recall, 0.3 * share / (1 - share))
    return rows.assign(prediction=1 * flagged, label=1 * label)


def test_accuracy_that_only_follows_the_class_mix_is_no_worse_model(shop):
    rows, random = traffic(days=4, per_day=4000)
    replays(shop, decided(rows, random, np.where(rows.timestamp >= ONSET, 0.2, 0.04), recall=0.7))
    assert {alert.check for alert in shop.alerts()} == {"class_imbalance"}


def test_a_collapse_in_a_rare_class_is_not_told_as_a_dip_in_accuracy(shop):
    rows, random = traffic(days=3, per_day=10_000)
    replays(shop, decided(rows, random, 0.08, recall=np.where(rows.timestamp >= ONSET, 0.1, 0.7)))
    [alert] = shop.alerts("performance")
    assert (alert.subject in ("recall", "precision"), alert.observed < 0.35) == (True, True)


def test_riskier_traffic_is_no_fall_in_estimated_quality(shop):
    rows, random = traffic(days=4, per_day=1000)
    risky = random.random(len(rows)) < np.where(rows.timestamp >= ONSET, 0.12, 0.02)
    risk = random.normal(np.where(risky, 0.8, -7), 0.7)
    rows = rows.assign(risk=risk, score=expit(risk), label=1 * (random.random(len(rows)) < expit(risk)))
    replays(shop, rows.assign(label=rows.label.where(rows.timestamp < MONDAY)))
    estimates = list(shop.series("estimated_accuracy").values())
    assert np.mean(estimates[-24:]) < np.mean(estimates[:24]) - 0.02
    assert shop.alerts("estimated_performance") == []
