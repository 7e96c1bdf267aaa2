"""Stray rows, senders that lag or whose clock is fast, and rows that Driftline itself refused."""

import pandas as pd
import pytest

from driftline.domain.sources import Source
from driftline.domain.times import micros
from driftline.engine.uptime import ANY_KPI
from stories import DAY, HOUR, MODEL, MONDAY

MINUTE = HOUR / 60
SALES = Source("kpi", "sales")
BOTH = pytest.mark.parametrize("source", [MODEL, SALES], ids=["model", "KPI"])


class Feed:
    """Evenly spaced rows for a model, or for a KPI that counts them."""

    def __init__(self, shop, source, window=HOUR, **settings):
        self.shop, self.source, self.window = shop, source, window
        settings["window"] = window.to_pytimedelta()
        if source.kind == "model":
            shop.restart(models={source.name: settings})
        else:
            shop.restart(kpis={source.name: settings | {"aggregate": "count"}})

    def send(self, start, length, per_window=120):
        self.send_at(pd.date_range(start, start + length, freq=self.window / per_window, inclusive="left"))

    def send_at(self, times):
        if self.source.kind == "model":
            self.shop.send("predictions", pd.DataFrame({"timestamp": times, "prediction": 1}))
        else:
            self.shop.send("kpis", pd.DataFrame({"timestamp": times, "name": self.source.name, "value": 1}))

    def has_history(self, length):
        self.shop.now += length
        self.send(self.shop.now - length, length)
        self.look()

    def runs(self, windows, lags, steps=2):
        """One sender for each lag, with 120 rows a window between them. None is a sender that is silent."""
        step = self.window / steps
        for _ in range(round(windows * steps)):
            self.shop.now += step
            for lag in (lag for lag in lags if lag is not None):
                self.send(self.shop.now - step - lag, step, 120 // len(lags))
            self.look()

    def look(self):
        """Once the least grace has passed."""
        assert self.shop.core.monitor.evaluate(self.shop.now + min(self.window / 10, MINUTE)) == []


ON_TIME = 0 * HOUR


@BOTH
@pytest.mark.parametrize("ahead", [0 * HOUR, 5 * MINUTE], ids=["undated", "fast clock"])
def test_a_stray_row_closes_no_window_of_a_source_that_is_usually_late(shop, source, ahead):
    feed, late = Feed(shop, source, MINUTE), [4 * MINUTE]
    feed.runs(20, late, steps=1)
    feed.send_at([shop.now + ahead])
    feed.look()
    feed.runs(2, late, steps=1)
    assert shop.alerts() == []
    feed.runs(10, [None], steps=1)
    assert shop.story() == [("no_data", "volume" if source == MODEL else "sales", "firing")]


def test_a_stray_point_is_no_silence_in_a_kpi_that_is_usually_late(shop):
    def report(hours):
        for _ in range(hours):
            shop.now += HOUR
            shop.send("kpis", [{"name": "sales", "timestamp": shop.now - 6 * HOUR, "value": 1}])
            shop.evaluate()

    report(36)
    shop.send("kpis", [{"name": "sales", "value": 1}])
    shop.evaluate()
    report(8)
    assert shop.alerts() == []


@BOTH
@pytest.mark.parametrize("backfill_first", [True, False])
def test_the_gap_after_history_is_no_outage_though_the_first_live_rows_are_late(shop, source, backfill_first):
    feed = Feed(shop, source)
    if backfill_first:
        feed.send(MONDAY - 10 * DAY, DAY)
        shop.now += MINUTE
    feed.runs(4, [HOUR], steps=1)
    if not backfill_first:
        feed.send(MONDAY - 10 * DAY, DAY)
    feed.runs(1, [HOUR], steps=1)
    assert shop.alerts() == []


@BOTH
def test_a_sender_that_starts_to_lag_is_one_alert_that_says_so(shop, source):
    feed = Feed(shop, source)
    feed.has_history(3 * DAY)
    feed.runs(26, [ON_TIME], steps=1 / 2)
    feed.runs(5, [ON_TIME, ON_TIME])
    feed.runs(2, [ON_TIME, None])
    [alert] = shop.alerts()
    assert "rows may be late" in alert.summary
    feed.runs(8, [ON_TIME, 2 * HOUR])
    assert [alert.resolution for alert in shop.alerts()] == ["withdrawn"]


def test_a_fall_in_uploaded_history_is_not_put_down_to_late_rows(shop):
    feed = Feed(shop, SALES)
    shop.now += 10 * DAY
    feed.send(MONDAY, 3 * DAY)
    feed.send(MONDAY + 3 * DAY, 4 * HOUR, per_window=30)
    feed.look()
    [alert] = shop.alerts()
    assert (alert.state, "late" in alert.summary) == ("firing", False)


def test_a_backlog_that_comes_once_delays_no_later_page(shop):
    feed = Feed(shop, SALES)
    feed.has_history(3 * DAY)
    feed.runs(26, [ON_TIME], steps=1)
    grace = shop.core.status(SALES).grace
    feed.runs(3, [None])
    feed.send(shop.now - 3 * HOUR, 3 * HOUR)
    feed.runs(1, [ON_TIME], steps=1)
    assert shop.core.status(SALES).grace == grace


def test_a_fast_clock_is_named_and_its_alert_ends(shop):
    feed, late = Feed(shop, SALES, 5 * MINUTE), 10 * MINUTE
    feed.has_history(3 * DAY)
    shop.now += late
    feed.runs(12, [late, late], steps=1)
    feed.runs(4, [late, late - 15 * MINUTE], steps=3)
    [alert] = shop.alerts()
    assert "a sender's clock is fast: rows are stamped up to 5 minutes ahead" in alert.summary
    feed.runs(44, [late, late - 15 * MINUTE], steps=1)
    [alert] = shop.alerts()
    assert (alert.state, "clock is fast" in alert.summary) == ("resolved", True)


@pytest.mark.parametrize(("source", "refused"), [(MODEL, MODEL), (MODEL, None), (SALES, ANY_KPI)])
def test_windows_in_which_we_refused_rows_are_not_judged(shop, source, refused):
    feed = Feed(shop, source, limits=[{"series": "volume", "min": 100} if source == MODEL else {"min": 100}])
    feed.has_history(3 * DAY)
    feed.runs(4, [ON_TIME])
    for lags in [[ON_TIME, None]] * 2 + [[None]] * 4:
        shop.core.monitor.uptime.refused(refused, micros(shop.now + HOUR / 2))
        feed.runs(0.5, lags)
    assert "refused rows" in shop.checks(source)["no_data"].reason
    feed.runs(1, [ON_TIME])
    shop.restart()  # What is known of them is in the store, where every replica reads it.
    feed.send_at([shop.now - 5 * HOUR])
    feed.runs(1, [ON_TIME])
    assert shop.alerts() == []
    feed.runs(3, [None])
    assert [alert.state for alert in shop.alerts("no_data")] == ["firing"]


@pytest.mark.parametrize("other", [Source("model", "other"), ANY_KPI])
def test_refusing_other_rows_hides_no_outage(shop, other):
    feed = Feed(shop, MODEL)
    feed.has_history(DAY)
    feed.runs(4, [ON_TIME], steps=1)
    for _ in range(3):
        shop.core.monitor.uptime.refused(other, micros(shop.now))
        feed.runs(1, [None], steps=1)
    assert shop.story() == [("no_data", "volume", "firing")]


def test_silence_does_not_end_the_breach_of_an_upper_limit(shop):
    feed = Feed(shop, SALES, limits=[{"max": 100}])
    feed.has_history(DAY)
    feed.runs(4, [ON_TIME], steps=1)
    feed.runs(8, [None], steps=1)
    assert sorted(shop.story()) == [("limit", "sales", "firing"), ("no_data", "sales", "firing")]


@BOTH
def test_a_source_that_rests_only_at_weekends_pages_nobody(shop, source):
    hours = pd.date_range(MONDAY, MONDAY + 23 * DAY, freq="30s", inclusive="left")
    shop.now += 23 * DAY
    Feed(shop, source).send_at(hours[hours.day_of_week < 5])
    shop.evaluate()
    assert shop.alerts() == []
