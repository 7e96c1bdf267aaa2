"""Small inputs that other monitors get wrong."""

import json
import math

import numpy as np
import pandas as pd
import pytest

from driftline.domain.sources import Source
from stories import DAY, HOUR, MONDAY, orders, when


def after_an_hour(shop, rows):
    shop.now += HOUR
    sent = shop.send("predictions", [{"timestamp": shop.now - HOUR} | row for row in rows])
    shop.evaluate()
    return sent


def test_a_class_matches_however_it_is_spelled(shop):
    after_an_hour(shop, [{"id": "a", "prediction": 7}, {"id": "b", "prediction": 1}])
    shop.send("labels", [{"id": "a", "label": "7"}, {"id": "b", "label": 1.0}])
    assert shop.summary()["metrics"]["accuracy"] == 1


def test_booleans_are_one_category(shop):
    after_an_hour(shop, [{"prediction": 1, "member": True}])
    after_an_hour(shop, [{"prediction": 1, "member": "True"}])
    assert shop.summary()["features"]["member"]["top"] == {"true": 2}


def test_an_all_null_column_does_not_hide_a_shift_in_another(shop):
    shop.has_reference()
    shop.trades(3, lambda rows: rows.assign(age=np.nan, basket=rows.basket * 1.8))
    assert sorted(shop.story()) == [("data_quality", "age", "firing"), ("feature_drift", "basket", "firing")]


def test_many_nulls_are_broken_data_and_not_drift(shop):
    shop.has_reference()
    shop.trades(3, lambda rows: rows.assign(age=rows.age.where(rows.index % 5 < 2)))
    [alert] = shop.alerts()
    assert (alert.check, alert.subject) == ("data_quality", "age")
    assert (alert.observed, alert.expected[0]) == (pytest.approx(0.6, abs=0.03), 0)
    assert alert.summary.startswith("age is missing in")


def test_non_finite_values_are_counted_apart(shop):
    sent = after_an_hour(shop, [{"prediction": 0, "x": x} for x in (2, None, math.nan, math.inf, 4)])
    figures = shop.summary()["features"]["x"]
    assert (sent.accepted, figures["mean"], figures["missing"], figures["non_finite"]) == (5, 3, 1, 2)


def test_a_constant_column_does_not_drift(shop):
    shop.send("reference", orders(MONDAY - 3 * DAY, 72).assign(zone="eu", rate=5.0))
    shop.uploads_history(orders(MONDAY, 24).assign(zone="eu", rate=5.0))
    assert shop.alerts() == []
    assert set(shop.series("drift", "zone").values()) == {0}
    assert shop.summary()["features"]["rate"]["drift"] == {"psi": 0, "jensen_shannon": 0, "wasserstein": 0, "ks": 0}
    json.dumps(shop.summary(), allow_nan=False)


def test_an_unseen_category_is_named(shop):
    shop.has_reference()
    shop.trades(3, lambda rows: rows.assign(country=rows.country.mask(rows.index % 3 == 0, "zz")))
    [alert] = shop.alerts()
    assert (alert.subject, "(zz)" in alert.summary) == ("country", True)


def test_a_value_that_few_rows_share_is_not_quoted(shop):
    shop.has_reference()
    shop.trades(3, lambda rows: rows.assign(country=rows.country.mask(rows.index % 3 == 0, "secret-" + rows.id)))
    [alert] = shop.alerts()
    assert (alert.subject, "secret" in alert.summary) == ("country", False)


def test_a_million_rows_shifted_by_a_hundredth_of_a_deviation_raise_nothing(shop):
    random = np.random.default_rng(1)
    shop.send("reference", pd.DataFrame({"prediction": 0, "x": random.normal(0, 1, 200_000)}))
    shop.uploads_history(
        pd.DataFrame({"timestamp": MONDAY + HOUR / 2, "prediction": 0, "x": random.normal(0.01, 1, 10**6)})
    )
    assert shop.checks()["feature_drift"].status == "ok"
    assert shop.alerts() == []


def test_one_row_is_too_few_to_tell(shop):
    shop.has_reference()
    after_an_hour(shop, [{"prediction": 1, "score": 0.99, "basket": 9000, "age": 3, "country": "de"}])
    assert {check.status for check in shop.checks().values()} == {"unknown"}


def test_small_healthy_windows_raise_nothing(shop):
    shop.send("reference", orders(MONDAY - 7 * DAY, 168, 20, labels=True).drop(columns="timestamp"))
    shop.uploads_history(orders(MONDAY, 20, 50, labels=True))
    assert shop.alerts() == []
    assert shop.checks()["feature_drift"].status == "ok"


def test_with_one_class_roc_auc_is_undefined(shop):
    after_an_hour(shop, [{"prediction": 0, "score": 0.1, "label": 0}] * 40)
    metrics = shop.summary()["metrics"]
    assert (metrics["accuracy"], metrics["roc_auc"], metrics["f1"]) == (1, None, None)
    assert shop.series("roc_auc") == {}


def test_unlabelled_rows_count_for_everything_but_quality(shop):
    after_an_hour(shop, [{"id": n, "prediction": 1, "x": n} for n in range(100)])
    shop.send("labels", [{"id": n, "label": int(n < 15)} for n in range(20)])
    shop.now += HOUR
    shop.evaluate()
    summary = shop.summary()
    assert (summary["metrics"]["accuracy"], summary["label_coverage"], summary["features"]["x"]["mean"]) == (
        0.75,
        0.2,
        49.5,
    )
    assert [shop.series(name)[MONDAY] for name in ("accuracy", "label_coverage", "volume")] == [0.75, 0.2, 100]


def test_a_label_sent_three_times_counts_once_as_the_last(shop):
    after_an_hour(shop, [{"id": "p1", "prediction": 1}])
    receipts = [shop.send("labels", [{"id": "p1", "label": label}]).accepted for label in (0, 0, 1)]
    assert receipts == [1, 0, 1]
    assert (shop.summary()["labelled"], shop.summary()["metrics"]["accuracy"]) == (1, 1)


def test_a_score_off_the_scale_is_refused(shop):
    sent = after_an_hour(
        shop, [{"prediction": 1, "score": 87, "label": 1}, {"prediction": 0, "score": 0.2, "label": 0}]
    )
    [error] = sent.errors
    assert (error.row, error.field, "0" in error.detail, "1" in error.detail) == (1, "score", True, True)
    assert shop.summary()["metrics"]["accuracy"] == 1


def test_column_order_changes_nothing(shop):
    rows = orders(MONDAY, 3, labels=True)
    shop.uploads_history(rows)
    before = shop.summary()
    shop.core.delete(Source("model", "shop"))
    shop.uploads_history(rows[rows.columns[::-1]])
    assert shop.summary() == before


def test_repeated_times_all_count(shop):
    times = [MONDAY + hour * HOUR for hour in (8, 8, 9)]
    shop.now = MONDAY + DAY
    shop.uploads_history(pd.DataFrame({"timestamp": times, "prediction": 1}))
    assert shop.series("volume") == {MONDAY + 8 * HOUR: 2, MONDAY + 9 * HOUR: 1}


def test_an_empty_window_is_a_zero_and_an_alert_and_shifts_nothing(shop):
    rows, gap = orders(MONDAY, 24 * 9), MONDAY + 7 * DAY + 12 * HOUR
    shop.uploads_history(rows[rows.timestamp.dt.floor("h") != gap])
    expected = rows.groupby(rows.timestamp.dt.floor("h")).size().to_dict() | {gap: 0}
    assert shop.series("volume") == expected
    [alert] = shop.alerts()
    assert alert.check == "no_data"
    assert gap < when(alert.fired_at) < gap + HOUR / 2
    assert gap + HOUR < when(alert.resolved_at) < gap + 1.25 * HOUR


def kpi(shop, times, values):
    shop.now = times[-1].tz_convert("UTC")
    shop.send("kpis", pd.DataFrame({"timestamp": times, "name": "orders", "value": values}))
    shop.evaluate()
    return [when(alert.fired_at) for alert in shop.alerts()]


def test_only_the_spike_on_a_flat_series_is_flagged(shop):
    times = pd.date_range(MONDAY, periods=501, freq="h")
    assert kpi(shop, times, [5] * 500 + [50]) == [times[-1]]


def test_a_morning_peak_keeps_its_hour_when_the_clocks_change(shop):
    shop.restart(timezone="Europe/Berlin")
    times = pd.date_range("2025-02-17", "2025-04-07", freq="h", tz="Europe/Berlin")
    assert kpi(shop, times, 100 + 200 * (times.hour == 9) + np.random.default_rng(2).normal(0, 2, len(times))) == []


@pytest.mark.parametrize(("declared", "alerts"), [({"holidays": "DE"}, 0), ({"holidays": ["2025-05-29"]}, 0), ({}, 1)])
def test_a_declared_holiday_may_look_like_a_weekend(shop, declared, alerts):
    shop.restart(timezone="Europe/Berlin", **declared)
    times = pd.date_range("2025-05-05", "2025-06-02", freq="h", tz="Europe/Berlin")
    off = (times.day_of_week > 4) | (times.strftime("%m-%d") == "05-29")  # Ascension moves with Easter.
    assert len(kpi(shop, times, np.where(off, 60, 100) + np.random.default_rng(3).normal(0, 2, len(times)))) == alerts


@pytest.mark.parametrize("early", [True, False])
def test_a_wrong_clock_moves_nothing(shop, early):
    strays = [{"prediction": 1, "timestamp": time} for time in ("1970-01-01T00:00:00Z", "2099-01-01T00:00:00Z")]
    if not early:
        shop.is_live()
    assert shop.send("predictions", strays).accepted == 1
    shop.is_live() if early else shop.trades(2)
    status = shop.core.status(Source("model", "shop"))
    assert (when(status.judged_until), shop.alerts()) == (shop.now, [])
    assert when(status.references[0].start) >= MONDAY
    assert shop.series("volume")[pd.Timestamp(0, tz="UTC")] == 1


def test_a_word_among_numbers_costs_only_that_value(shop):
    sent = after_an_hour(shop, [{"prediction": 1, "age": age} for age in (30, "forty", 50)])
    age = shop.summary()["features"]["age"]
    assert (sent.accepted, age["kind"], age["mean"], age["wrong_type"], age["missing"]) == (3, "number", 40, 1, 0)


def test_the_one_score_of_a_busy_window_is_not_given_as_its_mean(shop):
    rows = orders(MONDAY, 1)
    shop.uploads_history(rows.assign(score=rows.score.where(rows.index == 0)))
    assert (len(shop.series("volume")), shop.series("mean_score")) == (1, {})
