"""Labels are used before they are all in, and no change in how they come is taken for a change in what they say."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import roc_auc_score

from stories import DAY, HOUR, MODEL, MONDAY, Shop, when

ONSET, PER_DAY = MONDAY + 12 * DAY, 2000


def payments(days, fault=None, seed=0):
    """One in ten is fraud. Good payments are confirmed in about 12 hours, and fraud in about 40."""
    random, size = np.random.default_rng(seed), (14 + days) * PER_DAY
    times = pd.date_range(MONDAY - 14 * DAY, MONDAY + days * DAY, periods=size + 1)[:-1].floor("s")
    risk, after = 2 * random.normal(size=size) - 3.4, times >= ONSET
    truth = {None: risk, "more fraud": risk + 2.2 * after, "noise": np.where(after, random.permutation(risk), risk)}
    label = 1 * (random.random(size) < expit(truth[fault]))
    hours = np.where(label, 40, 12) * random.lognormal(0, 0.6, size)
    return pd.DataFrame(
        {"id": np.arange(size), "timestamp": times, "score": expit(risk), "label": label, "hours": hours}
    )


def known(rows, hours=None):
    return rows.timestamp + pd.to_timedelta(rows.hours if hours is None else hours, "h").dt.round("s")


def replays(shop, rows, times=None):
    labels = rows[["id", "label"]].assign(timestamp=known(rows) if times is None else times)
    rows, live = rows.drop(columns="hours"), rows.timestamp >= MONDAY
    shop.send("reference", rows[~live])
    shop.now = rows.timestamp.max().ceil("h")
    shop.send("labels", labels[live & (labels.timestamp < shop.now)])
    shop.uploads_history(rows[live].drop(columns="label"))


def hours_to(alert):
    return (when(alert.fired_at) - ONSET) / HOUR


def test_a_loss_of_ranking_alerts_long_before_the_labels_are_mature(shop):
    rows = payments(14, "noise")
    replays(shop, rows)
    [alert], after = shop.alerts("performance"), rows[rows.timestamp >= ONSET]
    assert shop.core.status(MODEL).labels_mature_after > 90 * 3600e6
    assert (alert.subject, 0 < hours_to(alert) <= 48) == ("roc_auc", True)
    assert alert.observed == pytest.approx(roc_auc_score(after.label, after.score), abs=0.08)


def test_a_rise_in_a_slow_class_alerts_early_with_the_share_that_it_will_come_to(shop):
    rows = payments(15, "more fraud")
    replays(shop, rows)
    [alert] = shop.alerts("class_imbalance")
    assert 0 < hours_to(alert) <= 60
    assert alert.observed == pytest.approx(rows.label[rows.timestamp >= ONSET].mean(), rel=0.2)
    assert alert.summary.endswith("corrected for the labels still to come)")


def test_the_owner_s_wait_is_kept_to(shop):
    shop.configure(labels_mature_after="4d")
    replays(shop, payments(15, "noise"))
    assert shop.alerts() == []


def test_labels_that_take_three_times_as_long_are_no_change_in_the_model(shop):
    """`benchmarks/label_pipelines.py` tries many more changes to the pipeline."""
    rows = payments(19)
    replays(shop, rows, known(rows, rows.hours * np.where(rows.timestamp >= ONSET, 3, 1)))
    assert shop.alerts() == []


def test_deliveries_that_are_timed_when_they_end_show_a_worse_forecast_at_the_second_export(shop):
    rows, random = payments(15).drop(columns="score"), np.random.default_rng(1)
    usual = random.lognormal(3.4, 0.45, len(rows))
    unforeseen = (rows.timestamp >= ONSET) & (rows.id % 3 == 0)
    hours = np.where(unforeseen, random.permutation(usual), usual) * random.lognormal(0, 0.2, len(rows))
    rows = rows.assign(prediction=usual, label=hours, hours=hours)
    replays(shop, rows, known(rows).dt.ceil("D"))
    [alert] = shop.alerts("performance")
    assert (alert.subject, 0 < hours_to(alert) <= 49) == ("mae", True)


@pytest.mark.slow
def test_how_windows_are_divided_into_batches_changes_no_early_alert(tmp_path, monkeypatch):
    def alerts(windows):
        monkeypatch.setattr("driftline.engine.model.feed._STRETCH_WINDOWS", windows)
        replays(shop := Shop(tmp_path / str(windows)), payments(15, "more fraud"))
        found = [(alert.check, alert.started_at, alert.fired_at, alert.summary) for alert in shop.alerts()]
        shop.core.close()
        return found

    assert alerts(256) == alerts(19) != []


@pytest.mark.slow
def test_a_very_rare_class_whose_labels_are_slow_has_not_vanished(shop):
    random, times = np.random.default_rng(0), pd.date_range(MONDAY - 14 * DAY, MONDAY + 12 * DAY, freq="12s")
    label = 1 * (random.random(len(times)) < 0.0007)
    hours = np.where(label, random.uniform(5 * 24, 8 * 24, len(times)), 1)
    rows = pd.DataFrame({"id": np.arange(len(times)), "timestamp": times, "prediction": 0, "label": label})
    replays(shop, rows.assign(hours=hours))
    assert shop.alerts() == []
