"""What counts as normal, and how owners change it."""

import numpy as np
import pandas as pd
import pytest

from driftline.domain.times import micros
from stories import DAY, HOUR, MODEL, MONDAY, orders


def dearer(rows):
    return rows.assign(basket=rows.basket * 2)


def kinds(shop):
    return [(reference.version, reference.kind) for reference in shop.core.status(MODEL).references]


def test_without_an_upload_the_first_two_weeks_become_the_reference(shop):
    shop.trades(2)
    assert kinds(shop) == [(None, "learning")]
    assert shop.checks()["feature_drift"].reason.startswith("learning")
    assert "in 10 hours" in shop.checks()["feature_drift"].reason
    shop.trades(24 * 15, every=24 * 5)
    assert (kinds(shop), shop.alerts()) == ([(None, "learned")], [])
    shop.uploads_history(dearer(orders(shop.now, 4)))
    assert shop.story() == [("feature_drift", "basket", "firing")]


def test_the_first_weekend_is_no_news_to_a_reference_learned_on_workdays(shop):
    rows = orders(MONDAY, 24 * 22, 100)
    weekend = rows.timestamp.dt.day_of_week > 4
    score = rows.score ** np.where(weekend, 0.7, 1)
    shop.uploads_history(rows.assign(basket=rows.basket * np.where(weekend, 1.2, 1), score=score))
    assert shop.alerts() == []


def test_a_fault_while_learning_is_not_learned(shop):
    rows = orders(MONDAY, 24 * 16, 40)
    shop.uploads_history(rows.assign(age=rows.age.mask(rows.timestamp > MONDAY + 3 * DAY)))
    assert (kinds(shop), shop.story()) == ([(None, "learned")], [("data_quality", "age", "firing")])


def test_a_reference_without_timestamps_learns_the_week_from_live_traffic(shop):
    def weekends_differ(rows):
        return rows.assign(basket=rows.basket * np.where(rows.timestamp.dt.day_of_week > 4, 1.1, 1))

    shop.send("reference", weekends_differ(orders(MONDAY - 14 * DAY, 24 * 14, 60)).drop(columns="timestamp"))
    shop.uploads_history(weekends_differ(orders(MONDAY, 24 * 15, 60)))
    assert (kinds(shop), shop.alerts()) == ([(None, "uploaded")], [])
    # A Tuesday that looks like a weekend is news only to a monitor that knows the week.
    shop.uploads_history((rows := orders(shop.now, 24, 60)).assign(basket=rows.basket * 1.35))
    assert shop.story() == [("feature_drift", "basket", "firing")]


def test_a_shift_of_one_deviation_shows_on_the_second_day_of_thin_traffic(shop):
    shop.send("reference", orders(MONDAY - DAY, 20, 50).drop(columns="timestamp"))
    rows = orders(MONDAY, 32, 50)
    shop.uploads_history(rows.assign(age=rows.age + 10 * (rows.timestamp > MONDAY + DAY)))
    assert shop.story() == [("feature_drift", "age", "firing")]
    assert "only gross changes" in shop.checks()["class_imbalance"].reason


def test_a_time_range_can_be_the_reference(shop):
    shop.has_reference()
    shop.uploads_history(dearer(orders(MONDAY, 24 * 4)))
    shop.core.take_reference("shop", (micros(MONDAY), micros(MONDAY + 3 * DAY)))
    assert (kinds(shop), shop.story()) == ([(None, "range")], [("feature_drift", "basket", "resolved")])
    with pytest.raises(ValueError, match="holds 0 predictions"):
        shop.core.take_reference("shop", (0, 1))


def test_accepting_resolves_what_it_explains_and_keeps_watching(shop):
    shop.configure(limits=[{"series": "mean_score", "max": 0.1}])
    shop.has_reference()
    shop.trades(24, every=12)
    shop.trades(12, dearer, every=6)
    assert [(alert.subject, alert.resolution) for alert in shop.core.accept(MODEL)] == [("basket", "accepted")]
    assert shop.story("limit") == [("limit", "mean_score", "firing")]

    shop.trades(12, lambda rows: dearer(rows).assign(age=np.nan), every=6)
    assert shop.story("data_quality") == [("data_quality", "age", "firing")]
    shop.trades(24 * 8, dearer, every=48)
    assert shop.messages("feature_drift") == ["firing", "resolved"]

    shop.trades(12, every=12)
    assert shop.messages("feature_drift") == ["firing", "resolved", "firing"]


def test_a_reference_uploaded_after_an_acceptance_wins(shop):
    shop.has_reference()
    shop.trades(48, dearer, every=24)
    shop.core.accept(MODEL)
    shop.now += HOUR
    shop.has_reference()
    shop.trades(6, dearer, every=6)
    assert (kinds(shop), shop.story()[-1]) == ([(None, "uploaded")], ("feature_drift", "basket", "firing"))


@pytest.mark.parametrize("by", ["column", "parameter"])
def test_a_retrain_with_its_own_reference_raises_no_storm(shop, by):
    def retrained(rows):
        return dearer(rows).assign(version="v2", score=rows.score**0.3, prediction=(rows.score**0.3 > 0.5).astype(int))

    shop.send("reference", orders(MONDAY - 14 * DAY, 24 * 14).assign(version="v1"))
    shop.trades(48, lambda rows: rows.assign(version="v1"), every=24)
    reference = retrained(orders(MONDAY - 14 * DAY, 24 * 14, seed=1))
    shop.send("reference", reference, version="v2" if by == "parameter" else None)
    shop.trades(12, lambda rows: pd.concat([rows[::2].assign(version="v1"), retrained(rows[1::2])]), every=6)
    shop.trades(48, retrained, every=24)
    assert shop.alerts() == []
    shop.trades(6, lambda rows: dearer(retrained(rows)), every=6)
    assert shop.story() == [("feature_drift", "basket", "firing")]


def test_class_map_applies_to_old_and_new_rows(shop):
    def named(rows, yes):
        return rows.drop(columns="score").assign(prediction=np.where(rows.prediction == 1, yes, "fine"))

    shop.send("reference", named(orders(MONDAY - 14 * DAY, 24 * 14), "review"))
    shop.uploads_history(named(orders(MONDAY, 12), "blocked"))
    assert ("novel_class", "blocked", "firing") in shop.story()
    shop.configure(class_map={"review": "blocked"})
    shop.evaluate()
    assert {alert.state for alert in shop.alerts()} == {"resolved"}
    assert set(shop.summary()["classes"]) == {"blocked", "fine"}


@pytest.mark.parametrize(
    ("block", "alerts"),
    [
        ({}, 1),
        ({"features": {"basket": "ignore"}}, 0),
        ({"features": {"basket": {"min_effect": 0.8}}}, 0),
        ({"checks": {"feature_drift": {"min_effect": 0.8}}}, 0),
    ],
)
def test_a_feature_or_check_can_be_given_its_own_minimum_effect(shop, block, alerts):
    shop.configure(**block)
    shop.has_reference()
    shop.uploads_history((rows := orders(MONDAY, 24)).assign(basket=rows.basket * 1.3))
    assert len(shop.alerts()) == alerts


def test_a_smaller_budget_needs_more_evidence(shop):
    shop.has_reference()
    rows = orders(MONDAY, 48, 20)
    bands = []
    shop.uploads_history(rows)
    for budget in (10, 0.01):
        shop.configure(false_alarm_budget=budget)
        shop.evaluate()
        [series] = shop.core.series(
            MODEL, (micros(MONDAY + 30 * HOUR), micros(MONDAY + 31 * HOUR)), "predicted_share", "1"
        )
        bands.append(series.points[0].high)
    assert bands[0] + 0.05 < bands[1]


@pytest.mark.parametrize("dated", [True, False])
def test_ids_text_and_calendar_features_never_alarm(shop, dated):
    def extra(rows, first):
        times, serial = rows.timestamp, first + np.arange(len(rows))
        return rows.assign(
            serial=serial,
            note=[f"customer wrote {n}" for n in serial],
            created=times.dt.strftime("%Y-%m-%d"),
            unix=times.map(pd.Timestamp.timestamp),
            hour=times.dt.hour,
            sine=np.sin(times.dt.hour * np.pi / 12),
            day_off=times.dt.day_of_week > 4,
            weekday=times.dt.day_name(),
            **({"month": times.dt.month} if dated else {}),
        )

    shop.now = start = pd.Timestamp("2025-01-27", tz="UTC")
    reference = extra(orders(start - 21 * DAY, 24 * 21, 40), 0)
    shop.send("reference", reference if dated else reference.drop(columns="timestamp"))
    shop.uploads_history(extra(orders(start, 24 * 8, 40), len(reference)))
    assert shop.alerts() == []
    features = shop.core.status(MODEL).features
    assert [features[name] for name in ("serial", "note", "created", "unix")] == ["id", "text", "time", "time"]


def test_a_feature_stuck_from_the_first_row_shows_against_a_reference_without_timestamps(shop):
    shop.send("reference", orders(MONDAY - 7 * DAY, 168).drop(columns="timestamp"))
    shop.uploads_history(orders(MONDAY, 3).assign(age=40))
    assert shop.story("data_quality") == [("data_quality", "age", "firing")]


def test_past_ten_subjects_one_alert_counts_the_rest(shop):
    def wide(rows, shift):
        random = np.random.default_rng(shift)
        return rows.assign(**{f"x{n}": random.normal(shift, 1, len(rows)) for n in range(14)})

    shop.send("reference", wide(orders(MONDAY - 7 * DAY, 168, 30), 0))
    shop.uploads_history(wide(orders(MONDAY, 4), 2))
    alerts = {alert.subject: alert.summary for alert in shop.alerts("feature_drift")}
    assert len(alerts) == 11
    assert alerts["(others)"].startswith("4 more subjects")


def test_the_alerts_of_a_version_that_was_rolled_back_resolve(shop):
    def served_by(version, rows):
        return rows.assign(version=version)

    shop.has_reference()
    shop.send("reference", orders(MONDAY - 14 * DAY, 24 * 14, seed=1), version="v2")
    shop.uploads_history(served_by("v2", orders(MONDAY, 24 * 15)))
    shop.uploads_history(served_by("v2", orders(shop.now, 4)).assign(score=0.9, age=np.nan))
    assert {("seasonal_anomaly", "mean_score", "firing"), ("data_quality", "age", "firing")} <= set(shop.story())
    shop.uploads_history(served_by("v1", orders(shop.now, 30)))
    assert {alert.resolution_summary for alert in shop.alerts()} == {"the version that had it no longer gets traffic"}
