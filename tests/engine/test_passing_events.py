"""Real logs have storms and showers. Alerts end with them, recurring ones are learned, and severity follows harm."""

import numpy as np
import pytest

from stories import DAY, HOUR, MONDAY, Shop, orders, scored, when


def traffic(start, days):
    """The model goes by the basket and the age. It ignores the temperature, which all rows of an hour share."""
    rows, random = scored(orders(start, 24 * days, 60)), np.random.default_rng(days)
    hour = (rows.timestamp - start) // HOUR
    return rows.assign(temperature=random.normal(10, 5, 24 * days).round(1)[hour], clicks=random.poisson(9, len(rows)))


def during(rows, *spans):
    """Each span is a day, from 09:00, and a number of hours."""
    starts = [(MONDAY + day * DAY + 9 * HOUR, hours) for day, hours in spans]
    return np.any([rows.timestamp.between(start, start + hours * HOUR, "left") for start, hours in starts], axis=0)


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    """Three weeks in which each column has troubles of its own."""
    shop, rows = Shop(tmp_path_factory.mktemp("shop")), traffic(MONDAY, 21)
    shop.configure(checks={"estimated_performance": "off"})
    shop.send("reference", traffic(MONDAY - 14 * DAY, 14))
    late, some = rows.timestamp >= MONDAY + 15 * DAY, rows.index % 5 == 0
    rows["label"] = rows.label.mask(during(rows, (1, 3), (5, 36)), rows.label.to_numpy()[::-1])
    rows["temperature"] = rows.temperature.mask(during(rows, (2, 1))).mask(during(rows, (10, 12)), 999)
    rows["country"] = rows.country.mask(
        during(rows, (0, 3), (4, 3), (8, 3), (12, 2), (16, 10)) & (rows.index % 3 > 0), "uk"
    )
    rows["age"] = rows.age.mask(during(rows, (3, 2), (7, 2), (11, 2), (14, 2)))
    rows["basket"] = rows.basket.mask(during(rows, (18, 10)) & some).mask(
        during(rows, (18.5, 2)) | during(rows, (18.4, 3))
    )
    rows["clicks"] = (rows.clicks + 2 * late + 9 * (rows.timestamp >= MONDAY + 19 * DAY)).mask(during(rows, (6, 2)))
    shop.uploads_history(rows)
    yield shop
    shop.core.close()


def alerts_on(shop, check, subject=None):
    return [alert for alert in shop.alerts(check) if subject in (None, alert.subject)]


def days_of(alerts):
    return [(when(alert.fired_at) - MONDAY).days for alert in alerts]


def test_a_three_hour_storm_is_over_the_same_day_and_the_next_fault_is_heard(shop):
    storm, fault = alerts_on(shop, "performance")
    assert when(storm.resolved_at) <= MONDAY + DAY + 20 * HOUR
    assert when(fault.fired_at) <= MONDAY + 5 * DAY + 12 * HOUR


def test_a_short_dip_in_quality_is_a_warning_and_a_lasting_fall_pages(shop):
    assert [alert.severity for alert in alerts_on(shop, "performance")] == ["warning", "critical"]


def test_an_hour_without_the_weather_is_one_observation_but_a_sentinel_value_soon_alerts(shop):
    [alert] = alerts_on(shop, "data_quality", "temperature")
    assert MONDAY + 10 * DAY + 9 * HOUR < when(alert.fired_at) <= MONDAY + 10 * DAY + 14 * HOUR


def test_a_brief_event_that_keeps_coming_is_learned_until_it_outlasts_the_earlier_ones(shop):
    alerts = alerts_on(shop, "feature_drift", "country")
    assert days_of(alerts) == [0, 4, 16]
    assert when(alerts[-1].started_at) == MONDAY + 16 * DAY + 9 * HOUR
    assert when(alerts[-1].fired_at) <= MONDAY + 16 * DAY + 16 * HOUR


def test_a_repeated_outage_of_an_input_pages_every_time(shop):
    alerts = alerts_on(shop, "data_quality", "age")
    assert days_of(alerts) == [3, 7, 11, 14]
    assert {(alert.severity, alert.resolution) for alert in alerts} == {("critical", "recovered")}


def test_the_loss_of_an_input_that_the_model_ignores_is_a_warning(shop):
    assert alerts_on(shop, "data_quality", "clicks")[0].severity == "warning"


def test_gaps_that_spread_to_all_rows_turn_critical_and_say_so(shop):
    [alert] = alerts_on(shop, "data_quality", "basket")
    assert alert.severity == "critical"
    assert alert.observed > 0.5


def test_a_standing_drift_does_not_hide_a_much_larger_one(shop):
    mild, gross = alerts_on(shop, "feature_drift", "clicks")
    assert (mild.resolution, mild.resolved_at) == ("superseded", gross.fired_at)
    assert MONDAY + 19 * DAY < when(gross.fired_at) <= MONDAY + 19 * DAY + 3 * HOUR
    assert gross.incident != mild.incident


def test_a_quarter_of_a_deviation_is_caught_within_a_thousand_rows_or_so(tmp_path):
    shop, rows = Shop(tmp_path), orders(MONDAY, 48)
    shop.send("reference", orders(MONDAY - 21 * DAY, 24 * 21))
    shop.uploads_history(rows.assign(age=rows.age + (2 + rows.index % 2) * during(rows, (1, 24))))
    [alert] = shop.alerts()
    shop.core.close()
    assert alert.summary.startswith("age above")
    assert when(alert.fired_at) <= MONDAY + DAY + 19 * HOUR


class TestFaultsThatReturn:
    @pytest.fixture(scope="class")
    @classmethod
    def shop(cls, tmp_path_factory):
        """Five columns each break four times in a week. One has a few gaps all along."""
        shop, rows = Shop(tmp_path_factory.mktemp("shop")), traffic(MONDAY, 7).drop(columns=["label", "score"])
        shop.send("reference", traffic(MONDAY - 14 * DAY, 14).drop(columns=["label", "score"]))
        broken = during(rows, (1.02, 3), (2.506, 3), (4, 3), (5.5, 3))
        rows["basket"] = rows.basket.mask(broken, rows.basket / 100)
        rows["age"] = rows.age.mask(broken | (rows.index % 16 == 0))
        rows["country"] = rows.country.mask(broken, "uk")
        rows["clicks"] = rows.clicks.mask(during(rows, (0.756, 3), (2.007, 3), (4.506, 3), (5.006, 3)))
        shop.uploads_history(rows.assign(prediction=rows.prediction.mask(broken, 0)))
        yield shop
        shop.core.close()

    @pytest.mark.parametrize(
        ("check", "subject"),
        [
            ("feature_drift", "basket"),
            ("data_quality", "country"),
            ("data_quality", "clicks"),
            ("class_imbalance", "1"),
        ],
    )
    def test_a_total_fault_is_never_learned_and_ends_each_time(self, shop, check, subject):
        alerts = alerts_on(shop, check, subject)
        assert days_of(alerts) == [1, 2, 4, 5]
        assert all(when(alert.resolved_at) <= when(alert.started_at) + 9 * HOUR for alert in alerts)

    def test_a_stuck_input_does_not_turn_into_drift_when_it_is_mended(self, shop):
        drifts = alerts_on(shop, "feature_drift", "country")
        assert all(when(alert.fired_at) <= when(alert.started_at) + HOUR for alert in drifts)

    def test_an_outage_on_top_of_a_few_gaps_pages_each_time_and_leaves_a_warning(self, shop):
        alerts = alerts_on(shop, "data_quality", "age")
        assert [alert.severity for alert in alerts] == ["warning", "critical"] * 4 + ["warning"]
        assert all(alert.observed > 0.75 for alert in alerts[1::2])
        assert alerts[-1].state == "firing"


def test_a_rounding_error_in_a_whole_number_is_no_change_of_model(tmp_path):
    def by_age(rows):
        return rows.assign(score=0.1 + 0.08 * (rows.age // 5).clip(4, 11), age=rows.age // 5).drop(columns="prediction")

    shop, rows = Shop(tmp_path), by_age(orders(MONDAY, 6))
    shop.send("reference", by_age(orders(MONDAY - 14 * DAY, 24 * 14, 20)))
    shop.uploads_history(rows.assign(age=rows.age * (1 - 2e-7)))
    status, story = shop.checks()["model_change"].status, shop.story()
    shop.core.close()
    assert (status, story) == ("ok", [])
