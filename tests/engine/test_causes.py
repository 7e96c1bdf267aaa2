"""Why an alert fired, which alerts are one incident, and which model is behind a KPI."""

import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.special import expit

from driftline.analysis.examples import example_rows
from driftline.config.conditions import meets, parse_condition
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER
from stories import DAY, HOUR, MODEL, MONDAY, orders

pytestmark = pytest.mark.slow  # Each test simulates days or weeks of traffic.

ONSET = MONDAY + DAY + 10 * HOUR


def history(change, hours=44, seed=0, **options):
    rows = orders(MONDAY, hours, seed=seed, **options)
    return pd.concat([rows[rows.timestamp < ONSET], change(rows[rows.timestamp >= ONSET])])


def cents_in(where):
    return lambda rows: rows.assign(basket=rows.basket.mask(where(rows), rows.basket * 3))


def causes(alert, kind=None):
    return [cause["name"] for cause in alert.causes if kind in (None, cause["kind"])]


@pytest.mark.parametrize(
    ("where", "named"),
    [
        (lambda rows: rows.country == "uk", ["country=uk"]),
        (lambda rows: rows.age > 45, ["age>45"]),  # Ranges end at quantiles, and this is the 70%.
        (lambda rows: (rows.country == "de") & (rows.age > 40), ["age>40 and country=de", "country=de and age>40"]),
        (lambda rows: rows.index % 3 == 0, [None]),
    ],
)
def test_a_slice_is_named_only_when_the_change_is_concentrated(shop, where, named):
    shop.has_reference()
    shop.uploads_history(history(cents_in(where)))
    [alert] = shop.alerts("feature_drift")
    assert next(iter(causes(alert, "slice")), None) in named


@pytest.mark.parametrize("hours", [1, 14, 200])
def test_a_slices_share_of_rows_agrees_with_the_alerts_own_value(shop, hours):
    def nulls_in_a_growing_slice(rows):
        late = (rows.timestamp - ONSET) / (hours * HOUR)
        uk = np.random.default_rng(2).random(len(rows)) < 0.1 + 0.2 * late
        return rows.assign(country=np.where(uk, "uk", "de"), age=rows.age.mask(uk))

    shop.has_reference()
    shop.uploads_history(history(nulls_in_a_growing_slice, hours=34 + hours, per_hour=150))
    [alert] = shop.alerts("data_quality")
    assert causes(alert, "slice") == ["country=uk"]
    share = float(re.match(r"in this ([\d.]+)% of rows", alert.causes[0]["detail"])[1]) / 100
    assert share == pytest.approx(alert.observed, abs=0.005 if hours < 16 else 0.012)


def decided(rows, skew=0.0, threshold=0.5):
    """A model that goes almost wholly by age, and is right about the odds until it is skewed."""
    odds = (rows.age - 52) / 3 + np.log(rows.basket / 20) / 4
    score, luck = expit(odds + skew), np.random.default_rng(3).random(len(rows))
    return rows.assign(score=score, prediction=1 * (score > threshold), label=1 * (luck < expit(odds)))


@pytest.mark.parametrize(
    ("fault", "named"),
    [
        (lambda rows: decided(rows, skew=2), set()),
        (lambda rows: decided(rows, threshold=0.1), set()),
        (lambda rows: decided(rows, skew=5 * (rows.country == "uk")), {"country=uk"}),
        (lambda rows: decided(rows, skew=-8 * (rows.age > 45)), {"age>"}),
    ],
    ids=["even skew", "new threshold", "skew in a category", "skew in a range"],
)
def test_rows_near_the_threshold_are_not_blamed_for_a_skew_of_all(shop, fault, named):
    shop.send("reference", decided(orders(MONDAY - 14 * DAY, 24 * 14, 50)))
    rows = orders(MONDAY, 48, 200)
    early = rows.timestamp < ONSET
    shop.uploads_history(pd.concat([decided(rows[early]), fault(rows[~early])]))
    [imbalance] = shop.alerts("class_imbalance")
    assert all(part in "".join(causes(imbalance, "slice")) for part in named)
    if not named:
        assert [(alert.check, name) for alert in shop.alerts() for name in causes(alert, "slice")] == []


@pytest.mark.parametrize(("since", "named"), [(MONDAY, []), (ONSET, ["channel"])])
def test_a_feature_that_the_reference_lacks_is_a_cause_only_if_it_came_with_the_change(shop, since, named):
    shop.has_reference()
    rows = history(
        lambda rows: rows.assign(label=rows.label.mask(rows.index % 5 > 0, 1 - rows.prediction)), labels=True
    )
    channel = pd.Series(np.random.default_rng(0).choice(["web", "app"], len(rows)), rows.index)
    shop.uploads_history(rows.assign(channel=channel.where(rows.timestamp >= since)))
    assert causes(shop.alerts("performance")[0]) == named


def test_examples_show_the_change(shop):
    shop.has_reference()
    shop.uploads_history(history(cents_in(lambda rows: rows.country == "uk"), labels=True))
    [alert] = shop.alerts("feature_drift")
    rows = example_rows(shop.core.events, alert).to_pandas()
    assert (list(rows.id), len(rows), set(rows.country)) == (alert.examples, 20, {"uk"})
    assert rows.basket.min() > 30
    assert rows.timestamp.min() >= ONSET
    assert rows.label.notna().all()


def test_a_change_in_who_arrives_is_told_from_a_change_in_what_happens(shop):
    def by_age(rows):
        return rows.assign(prediction=(rows.age > 45).astype(int), label=(rows.age > 45).astype(int))

    shop.send("reference", by_age(orders(MONDAY - 14 * DAY, 24 * 14)).drop(columns="score"))
    shop.uploads_history(by_age(history(lambda rows: rows.assign(age=rows.age + 8))).drop(columns="score"))
    [alert] = shop.alerts("class_imbalance")
    assert causes(alert) == ["age"]
    assert alert.causes[0]["share"] > 0.8

    rows = by_age(orders(shop.now + 2 * DAY, 8)).drop(columns="score")
    shop.uploads_history(rows.assign(label=rows.label.mask(rows.index % 3 == 0, 1 - rows.label)))
    assert causes(shop.alerts("performance")[0]) == []


@pytest.mark.parametrize("share", [0.25, 1])
def test_the_version_and_its_deploy_are_named(shop, share):
    def rolled_out(rows):
        new = np.random.default_rng(1).random(len(rows)) < share
        return rows.assign(version=np.where(new, "v2", "v1"), prediction=rows.prediction.mask(new, 1))

    shop.has_reference()
    rows = history(rolled_out).fillna({"version": "v1"})
    shop.now = rows.timestamp.max()
    deploys = [(ONSET - DAY, "shop", "older"), (ONSET - HOUR / 4, "shop", "ship v2"), (ONSET, "other", "elsewhere")]
    shop.send("events", [{"timestamp": time, "model": model, "text": text} for time, model, text in deploys])
    shop.uploads_history(rows)
    assert causes(shop.alerts("class_imbalance")[0]) == ["v2", "ship v2"]
    recorded = shop.core.events.events((-FOREVER, FOREVER), "shop").to_pylist()
    assert [event["text"] for event in recorded if event["kind"] == "version"] == ["v1", "v2"]


def test_a_fall_in_volume_names_who_stopped_coming(shop):
    rows = orders(MONDAY, 24 * 10)
    shop.uploads_history(rows[(rows.timestamp < MONDAY + 9 * DAY + 10 * HOUR) | (rows.country != "de")])
    [alert] = shop.alerts("seasonal_anomaly")
    assert (alert.severity, causes(alert)) == ("critical", ["country=de"])


def test_a_failure_to_explain_does_not_hold_back_the_alert(shop, monkeypatch):
    monkeypatch.setattr("driftline.engine.root_cause.model.find_slice", lambda *_: 1 / 0)
    shop.has_reference()
    shop.now += 2 * DAY
    shop.send("predictions", history(cents_in(lambda rows: rows.age > 0)))
    assert shop.core.monitor.evaluate(shop.now) == [MODEL]
    assert (shop.messages("feature_drift"), shop.alerts()[0].causes) == (["firing"], [])


class TestIncidents:
    def test_one_bug_is_one_incident_led_by_its_cause(self, shop):
        def bug(rows):
            return cents_in(lambda rows: rows.country == "uk")(rows).assign(
                prediction=rows.prediction | (rows.country == "uk")
            )

        shop.configure(owner="risk")
        shop.has_reference()
        shop.uploads_history(history(lambda rows: bug(rows).astype({"prediction": int}), hours=72, labels=True))
        [incident] = shop.core.incidents()
        assert len(incident.alerts) >= 3
        assert (incident.lead.subject, incident.severity, shop.core.owner_of(incident)) == (
            "basket",
            "critical",
            "risk",
        )

    def test_a_new_fault_does_not_hide_in_a_standing_one(self, shop):
        shop.has_reference()
        shop.uploads_history(history(cents_in(lambda rows: rows.age > 0), hours=72))
        shop.uploads_history(cents_in(lambda rows: rows.basket > 0)(orders(shop.now, 4)).assign(age=np.nan))
        assert [{alert.subject for alert in incident.alerts} for incident in shop.core.incidents()] == [
            {"age"},
            {"basket"},
        ]
        assert len(shop.core.incidents(firing=True, limit=1)) == 1
        assert shop.core.incidents(firing=False) == []

    def test_a_broken_pipeline_is_not_also_drift(self, shop):
        shop.has_reference()
        shop.uploads_history(history(lambda rows: rows.assign(basket=20.0, age=40.0, country="uk")))
        assert {alert.check for alert in shop.alerts()} == {"data_quality"}
        assert len(shop.core.incidents()) == 1

    def test_sources_that_go_stale_together_are_one_incident(self, shop):
        names = [f"kpi-{n}" for n in range(6)]
        for hours in (72, 1, 1, 1):
            times = pd.date_range(shop.now + HOUR, periods=hours, freq="h")
            shop.now = times[-1]
            shop.send("kpis", pd.DataFrame({"timestamp": times} | dict.fromkeys(names, 5)))
            shop.evaluate()
        shop.waits(6)
        [incident] = shop.core.incidents()
        assert sorted(source.name for source in incident.sources) == names


class TestFromKpiToModel:
    def revenue(self, shop, rows, drop_at=None, follows=0.0):
        """It shares the model's daily pattern, and may also follow its volume an hour later."""
        volume = rows.groupby(rows.timestamp.dt.floor("h")).size()
        pattern = 1 + 0.4 * np.sin((volume.index.hour - 8) * np.pi / 12)
        noise = np.random.default_rng(7).normal(0, 10, len(volume))
        value = 1000 * pattern + noise + follows * (volume - 40 * pattern).shift(fill_value=0)
        value = value.mask(value.index >= drop_at, value - 300) if drop_at else value
        shop.now = rows.timestamp.max().ceil("h")
        shop.send("kpis", pd.DataFrame({"timestamp": value.index, "revenue": value.to_numpy()}))
        shop.uploads_history(rows)
        return next((alert for alert in shop.alerts() if alert.source == Source("kpi", "revenue")), None)

    def broken_from(self, time):
        rows = orders(MONDAY, 24 * 10, 40)
        return rows.assign(age=rows.age.mask(rows.timestamp >= time))

    def test_the_model_that_broke_is_named_and_the_loss_is_counted(self, shop):
        shop.has_reference(per_hour=40)
        onset = MONDAY + 9 * DAY + 14 * HOUR
        alert = self.revenue(shop, self.broken_from(onset - HOUR), onset)
        assert (causes(alert), "not proof" in alert.causes[0]["detail"]) == (["shop"], True)
        assert alert.impact == pytest.approx(-300, rel=0.05)
        [incident] = shop.core.incidents()
        assert incident.lead.subject == "age"

    @pytest.mark.parametrize(
        ("settings", "impact", "words"),
        [
            ({}, 200, "about 200 above normal on average"),
            ({"aggregate": "mean"}, 200, "about 200 above normal on average"),
            ({"aggregate": "sum"}, 2000, "about 2,000 above normal in all"),
        ],
    )
    def test_only_what_adds_up_is_totalled(self, shop, settings, impact, words):
        shop.restart(kpis={"latency": settings})
        times = pd.date_range(MONDAY, periods=24 * 10, freq="h")
        values = np.random.default_rng(0).normal(200, 2, len(times)).round() + 200 * times.isin(times[-20:-10])
        shop.now = times[-1] + 1.5 * HOUR
        shop.send("kpis", pd.DataFrame({"timestamp": times + HOUR / 2, "latency": values}))
        shop.evaluate()
        [alert] = shop.alerts("seasonal_anomaly")
        assert alert.state == "resolved"
        assert (alert.impact, words in alert.summary) == (pytest.approx(impact, rel=0.05), True)

    @pytest.mark.parametrize(("days_before", "kpis"), [(4, []), (0, ["refunds"])])
    def test_nobody_is_blamed_when_nothing_fits(self, shop, days_before, kpis):
        shop.configure(kpis=kpis)
        shop.has_reference(per_hour=40)
        onset = MONDAY + 9 * DAY + 14 * HOUR
        assert self.revenue(shop, self.broken_from(onset - days_before * DAY), onset).causes == []

    @pytest.mark.parametrize(("follows", "links"), [(0, []), (3, [("volume", 3600)])])
    def test_a_shared_daily_pattern_is_no_link(self, shop, follows, links):
        self.revenue(shop, orders(MONDAY, 24 * 14, 40), follows=follows)
        assert [(link["series"], link["lag_seconds"]) for link in shop.core.links("revenue")] == links


class TestWatchedSlices:
    def test_a_fault_too_small_for_the_whole_model_shows_in_its_slice(self, shop):
        def wrong(rows):
            return rows.assign(label=rows.label.mask((rows.country == "uk") & (rows.age > 48), 1 - rows.prediction))

        shop.configure(slices={"older-uk": "country = uk and age > 48"})
        shop.has_reference()
        shop.uploads_history(rows := history(wrong, hours=48, labels=True))
        assert shop.story("performance") == [("performance", "accuracy in older-uk", "firing")]
        volume, accuracy = (
            shop.core.series(MODEL, (-FOREVER, FOREVER), name, None, "older-uk")[0].points
            for name in ("volume", "accuracy")
        )
        assert sum(point.value for point in volume) == ((rows.country == "uk") & (rows.age > 48)).sum()
        assert accuracy[-1].value == 0
        assert sum(shop.series("volume").values()) == len(rows)

    def test_a_fault_everywhere_is_not_repeated_for_each_slice(self, shop):
        shop.configure(slices={"uk": "country = uk", "eu": "country in (de, fr)"})
        shop.has_reference()
        shop.uploads_history(history(lambda rows: rows.assign(age=np.nan)))
        assert shop.story() == [("data_quality", "age", "firing")]

    @pytest.mark.parametrize(
        ("condition", "met"),
        [
            ("zip = 1000.0", [1, 0, 0]),
            ("zip != 1000", [0, 1, 0]),
            ("zip IN ('007', 5) AND score>=0.5", [0, 1, 0]),
            ("zip > 5", [1, 1, 0]),
            ("""zip = "'; DROP TABLE models; --" """, [0, 0, 0]),
            ("unknown = 1", [0, 0, 0]),
        ],
    )
    def test_conditions_are_data(self, condition, met):
        table = pa.table(
            {"number:zip": [1000.0, None, None], "text:zip": [None, "007", None], "score": [0.1, 0.5, 0.9]}
        )
        assert meets(table, condition).tolist() == met

    @pytest.mark.parametrize("condition", ["", "a = 1 or b = 2", "a > east", "a = 1 and", "1=1; DROP TABLE x"])
    def test_a_condition_that_cannot_be_read_is_refused(self, condition):
        with pytest.raises(ValueError, match=r"cannot read|needs a number"):
            parse_condition(condition)
