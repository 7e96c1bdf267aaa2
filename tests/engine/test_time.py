"""Restarts, late data, uploaded history and silence."""

from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, micros
from driftline.replay import replay
from stories import DAY, HOUR, MODEL, MONDAY, orders, when


def no_age(rows):
    return rows.assign(age=np.nan)


def broken(rows, start, hours):
    return rows.assign(age=rows.age.mask(rows.timestamp.between(start, start + hours * HOUR)))


def test_a_restart_during_an_incident_does_not_page_twice(shop):
    shop.has_reference()
    shop.trades(4)
    shop.trades(2, no_age)
    assert shop.messages() == ["firing"]

    shop.restart()
    shop.trades(2, no_age)
    assert shop.messages() == ["firing"]

    shop.trades(5)
    assert shop.messages() == ["firing", "resolved"]
    [alert] = shop.alerts()
    assert MONDAY + 4 * HOUR <= when(alert.started_at) < MONDAY + 4.1 * HOUR < when(alert.fired_at) < MONDAY + 5 * HOUR
    assert alert.summary.startswith("age is missing in 100%")


def test_silence_is_not_recovery(shop):
    shop.has_reference()
    shop.trades(5, no_age)
    shop.waits(30)
    assert shop.story("data_quality") == [("data_quality", "age", "firing")]


def test_a_live_model_that_stops_is_missed_within_the_hour(shop):
    shop.is_live()
    stopped = shop.now
    shop.waits(3)
    [alert] = shop.alerts()
    assert (alert.check, alert.severity) == ("no_data", "critical")
    assert stopped < when(alert.fired_at) < stopped + HOUR
    shop.trades(1)
    assert shop.messages() == ["firing", "resolved"]


def test_an_outage_that_begins_in_the_middle_of_a_window_is_noticed_on_the_first_day_too(shop):
    for count in [100] * 14 + [20]:
        rows = pd.DataFrame({"timestamp": pd.date_range(shop.now, periods=count, freq="36s"), "prediction": 1})
        shop.now += HOUR
        shop.send("predictions", rows)
        shop.evaluate()
    shop.waits(3)
    assert shop.story("no_data") == [("no_data", "volume", "firing")]


def test_one_empty_hour_of_a_handful_of_rows_is_no_collapse(shop):
    counts = np.random.default_rng(3).integers(3, 8, 24 * 21)
    counts[-5] = 0
    hours = pd.date_range(MONDAY, periods=len(counts), freq="h")
    shop.uploads_history(pd.DataFrame({"timestamp": hours.repeat(counts) + HOUR / 2, "prediction": 1}))
    assert shop.alerts() == []


def test_silence_after_uploaded_history_is_no_outage(shop):
    shop.uploads_history(orders(MONDAY, 72))
    shop.waits(12)
    shop.trades(6)
    assert shop.alerts() == []


def test_silence_after_a_few_test_rows_is_no_outage(shop):
    for _ in range(4):
        shop.send("predictions", [{"prediction": 1}])
        shop.waits(1)
    shop.now += 4 * DAY
    shop.trades(12, every=2)
    assert shop.alerts() == []


def test_our_own_downtime_is_no_outage(shop):
    shop.is_live()
    shop.restart(down_for=6 * HOUR)
    shop.evaluate()
    shop.trades(3)
    assert shop.alerts() == []


def test_a_nightly_upload_pages_only_when_it_fails_to_come(shop):
    def night(upload):
        rows = orders(shop.now, 24)
        for hour in range(4):
            shop.now += 6 * HOUR
            if hour == 3 and upload:
                shop.send("predictions", rows)
            shop.evaluate()

    for _ in range(7):
        night(upload=True)
    assert shop.alerts() == []
    assert shop.now - when(shop.core.status(MODEL).judged_until) <= HOUR
    night(upload=False)
    night(upload=False)
    assert shop.story() == [("no_data", "volume", "firing")]


def test_rows_that_were_only_delayed_withdraw_the_alarm_and_are_judged(shop):
    shop.has_reference()
    shop.is_live()
    held = no_age(orders(shop.now, 4))
    shop.waits(4)
    shop.send("predictions", held)
    shop.trades(6)
    assert sorted(shop.story()) == [("data_quality", "age", "resolved"), ("no_data", "volume", "resolved")]
    assert shop.alerts("no_data")[0].resolution == "withdrawn"
    assert shop.messages("no_data") == shop.messages("data_quality") == ["firing", "resolved"]
    assert 0 not in shop.series("volume").values()


def test_a_late_row_neither_deletes_nor_resends_an_alert(shop):
    shop.has_reference()
    shop.trades(4)
    shop.trades(2, no_age)
    shop.trades(5)
    before, volume = shop.alerts(), shop.series("volume")
    shop.send("predictions", orders(MONDAY + 2 * HOUR, 1, seed=9).head(3))
    shop.trades(1)
    assert shop.alerts() == before
    assert shop.messages() == ["firing", "resolved"]
    assert shop.series("volume")[MONDAY + 2 * HOUR] == volume[MONDAY + 2 * HOUR] + 3


def test_old_faults_in_history_are_recorded_and_recent_ones_are_sent(shop):
    shop.has_reference()
    shop.uploads_history(broken(broken(orders(MONDAY, 24 * 6), MONDAY + DAY, 3), MONDAY + 5 * DAY, 3))
    assert [(alert.state, alert.notified) for alert in shop.alerts()] == [("resolved", False), ("resolved", True)]
    assert shop.messages() == ["firing", "resolved"]


def test_a_fault_cut_in_two_by_the_parts_of_an_upload_pages_nobody(shop):
    shop.has_reference()
    rows = broken(orders(MONDAY, 48), MONDAY + 20 * HOUR, 8)
    shop.now += 30 * DAY
    for part in (rows[rows.timestamp < MONDAY + DAY], rows[rows.timestamp >= MONDAY + DAY]):
        shop.send("predictions", part)
        shop.now += pd.Timedelta(seconds=5)
        shop.tick(0 * HOUR)
    shop.tick()
    assert (shop.story(), shop.messages()) == ([("data_quality", "age", "resolved")], [])


def test_a_long_backlog_is_taken_in_turns_and_alerts_wait_for_its_end(shop):
    shop.has_reference()
    shop.configure(window="5m")
    rows = broken(orders(MONDAY, 24 * 8, 60), MONDAY + DAY, 24 * 2)
    shop.now += 8 * DAY
    shop.send("predictions", rows)
    turns = 0
    while shop.core.status(MODEL).judged_until is None:
        assert shop.alerts() == []
        shop.tick()
        turns += 1
    assert turns > 1
    assert (shop.story(), shop.messages()) == ([("data_quality", "age", "resolved")], [])


def test_rows_that_were_only_noted_while_their_window_was_open_are_judged_with_it(shop):
    shop.has_reference()
    shop.trades(4)
    rows, start = orders(shop.now, 1).assign(country="us"), shop.now  # A new value is not looked for early.
    rows.loc[::2, "country"] = "de"
    for part in range(4):
        shop.now += HOUR / 4
        shop.send("predictions", rows[(rows.timestamp - start) // (HOUR / 4) == part])
        shop.tick(0 * HOUR)
    assert shop.alerts() == []
    shop.tick()
    assert (shop.messages(), shop.series("volume")[start]) == (["firing"], len(rows))


def test_a_change_of_window_tells_nobody_of_the_past(shop):
    shop.has_reference()
    shop.uploads_history(broken(orders(MONDAY, 36), MONDAY + 10 * HOUR, 4))
    shop.configure(window="2h")
    shop.evaluate()
    assert (len(shop.alerts()), shop.messages()) == (1, ["firing", "resolved"])
    assert len(shop.series("volume")) == 18


def test_archiving_closes_alerts_and_keeps_the_data(shop):
    shop.has_reference()
    shop.trades(4, no_age)
    shop.configure(archived=True)
    shop.waits(2)
    assert [alert.resolution for alert in shop.alerts()] == ["archived"]
    assert shop.summary()["predictions"] > 0
    shop.configure(archived=False)
    shop.trades(6)
    assert [alert.state for alert in shop.alerts()][-1] == "resolved"


@pytest.mark.parametrize("reference", [True, False])
@pytest.mark.slow
def test_live_traffic_gives_the_alerts_and_series_of_a_replay(shop, tmp_path, reference):
    files = {"reference": orders(MONDAY - 14 * DAY, 24 * 14, labels=True)} if reference else {}
    rows = broken(orders(MONDAY, 24 * 4, labels=True), MONDAY + 2 * DAY, 5)
    rows.loc[rows.timestamp > MONDAY + 60 * HOUR, "label"] = 1
    delays = pd.to_timedelta(np.random.default_rng(4).integers(0, 4 * 3600, len(rows)), "s")
    labels = rows[["id", "label"]].assign(timestamp=rows.timestamp + delays)
    files |= {"predictions": rows.drop(columns="label"), "labels": labels[labels.timestamp < MONDAY + 4 * DAY]}
    if reference:
        shop.send("reference", files["reference"])
    for _ in range(32):
        shop.now += 3 * HOUR
        for kind in ("predictions", "labels"):
            shop.send(kind, files[kind][files[kind].timestamp.between(shop.now - 3 * HOUR, shop.now, "left")])
        shop.evaluate()
    for kind, table in files.items():
        table.to_parquet(tmp_path / f"{kind}.parquet")
    paths = {kind: [tmp_path / f"{kind}.parquet"] for kind in files}
    replayed = replay(shop.config, paths, "shop", timedelta(hours=1), shop.now.to_pydatetime())

    def told(alerts):
        return [(a.id, a.started_at, a.resolved_at, a.summary) for a in alerts]

    def values(series):
        return {(s.name, s.subject, p.time): p.value for s in series for p in s.points}

    assert {"data_quality", "prediction_bias"} <= {alert.check for alert in replayed.alerts}
    assert told(shop.alerts()) == told(replayed.alerts)
    assert values(shop.core.series(MODEL, (-FOREVER, FOREVER))) == pytest.approx(values(s for _, s in replayed.series))


def test_labels_uploaded_after_their_history_are_judged_as_of_their_own_time(shop):
    shop.has_reference()
    rows = orders(MONDAY, 24 * 5, labels=True)
    shop.now += 20 * DAY
    shop.uploads_history(rows.drop(columns="label"))
    shop.send("labels", rows[["id", "label"]].assign(label=rows.label.mask(rows.timestamp > MONDAY + 2 * DAY, 1)))
    shop.evaluate()
    [alert] = shop.alerts("prediction_bias")
    assert when(alert.fired_at) == MONDAY + 2 * DAY + HOUR


class TestKpis:
    source = Source("kpi", "orders")

    def report(self, shop, hours, level=100):
        for _ in range(hours):
            shop.now += HOUR
            shop.send("kpis", [{"name": "orders", "timestamp": shop.now, "value": level + shop.now.hour % 3}])
            shop.evaluate()

    def established(self, shop):
        times = pd.date_range(shop.now, periods=24 * 21, freq="h")
        shop.now = times[-1]
        noise = np.random.default_rng(5).normal(0, 2, len(times))
        shop.send("kpis", pd.DataFrame({"timestamp": times, "orders": 100 + times.hour % 3 + noise}))
        self.report(shop, 4)

    def test_a_dip_pages_once_across_a_restart(self, shop):
        shop.restart(kpis={"orders": {"direction": "down"}})
        self.established(shop)
        self.report(shop, 2, level=60)
        shop.restart()
        self.report(shop, 1, level=60)
        self.report(shop, 8)
        assert shop.messages() == ["firing", "resolved"]
        assert [(alert.model, alert.subject, alert.severity) for alert in shop.alerts()] == [
            (None, "orders", "critical")
        ]

    def test_one_that_stops_is_missed(self, shop):
        self.established(shop)
        shop.waits(6)
        assert shop.story() == [("no_data", "orders", "firing")]
        self.report(shop, 1)
        assert shop.messages() == ["firing", "resolved"]

    def test_a_corrected_value_withdraws_its_alert(self, shop):
        self.established(shop)
        self.report(shop, 1, level=0)
        shop.send("kpis", [{"name": "orders", "timestamp": shop.now, "value": 100}])
        shop.evaluate()
        assert [alert.resolution for alert in shop.alerts()] == ["withdrawn"]
        assert shop.series("value", source=self.source)[shop.now] == 100

    def test_an_accepted_level_stays_quiet(self, shop):
        self.established(shop)
        self.report(shop, 4, level=150)
        assert [alert.resolution for alert in shop.core.accept(self.source)] == ["accepted"]
        self.report(shop, 12, level=150)
        assert shop.messages() == ["firing", "resolved"]

    def test_a_limit_needs_no_history(self, shop):
        shop.restart(kpis={"orders": {"limits": [{"min": 80}]}})
        self.report(shop, 2, level=70)
        self.report(shop, 3)
        assert shop.story() == [("limit", "orders", "resolved")]

    @pytest.mark.parametrize(("aggregate", "expected"), [("sum", [30, 0, 5]), ("count", [2, 0, 1]), ("mean", [15, 5])])
    def test_raw_events_are_aggregated_and_retries_count_once(self, shop, aggregate, expected):
        shop.restart(kpis={"orders": {"window": "1h", "aggregate": aggregate}})
        sales = [("a", 0, 10), ("b", 0, 20), ("b", 0, 20), ("c", 2, 5)]
        shop.now += DAY
        shop.send(
            "kpis", [{"name": "orders", "id": i, "timestamp": MONDAY + h * HOUR, "value": v} for i, h, v in sales]
        )
        shop.evaluate()
        assert list(shop.series("value", source=self.source).values()) == expected


def test_one_failing_model_or_check_stops_no_other(shop, monkeypatch):
    def explode(*_, **__):
        raise ZeroDivisionError

    monkeypatch.setattr("driftline_detectors.checks.novel_class.NovelClass.evaluate", explode)
    monkeypatch.setattr("driftline.engine.kpi.KpiFeed.read", explode)
    shop.has_reference()
    shop.send("kpis", [{"name": "orders", "value": 1}])
    shop.send("predictions", no_age(orders(MONDAY, 3)))
    shop.now += 4 * HOUR
    assert shop.core.monitor.evaluate(shop.now) == [MODEL, Source("kpi", "orders")]
    assert shop.story() == [("data_quality", "age", "firing")]
    assert shop.checks()["novel_class"].status == "unknown"
    assert "ZeroDivisionError" in shop.core.status(Source("kpi", "orders")).error

    monkeypatch.undo()
    shop.now += HOUR
    shop.evaluate()
    assert shop.core.status(Source("kpi", "orders")).judged_until > micros(MONDAY)
