"""Gross faults alert before their window closes, and are still one alert when it does."""

import numpy as np
import pandas as pd
import pytest

from driftline.domain.times import micros
from driftline.replay import replay
from stories import DAY, HOUR, MODEL, MONDAY, orders, when

MINUTE, SECOND = HOUR / 60, HOUR / 3600
OPENING = MONDAY + 10 * HOUR
STOP = ("no_data", "volume", "firing")
NO_AGE = ("data_quality", "age", "firing")


def busy(start, length, per_second=10):
    rows = orders(start.floor("h"), 1, 2 * round(per_second * length / SECOND))[: round(per_second * length / SECOND)]
    times = start + pd.to_timedelta(np.arange(len(rows)) / per_second, "s")
    return rows.assign(timestamp=times.floor("ms"), id=[f"{start.timestamp()}-{n}" for n in range(len(rows))])


def no_age(rows):
    return rows.assign(age=np.nan)


def nothing(rows):
    return rows[:0]


def during(rows, start, length, change):
    inside = rows.timestamp.between(start, start + length, "left")
    return pd.concat([rows[~inside], change(rows[inside])]).sort_values("timestamp")


def reference(days=7):
    """A sample, with far fewer rows than live traffic has."""
    return orders(OPENING - days * DAY, 24 * days, 20)


@pytest.fixture
def shop(shop):
    shop.now = OPENING
    shop.restart()
    shop.send("reference", reference())
    return shop


def runs(shop, length, change=lambda rows: rows, every=10 * SECOND, tick=10 * SECOND, per_second=10):
    """A sender that flushes `every` so often, beside the scheduler."""
    rows, end, sent = change(busy(shop.now, length, per_second)), shop.now + length, shop.now
    while shop.now < end:
        shop.now += tick
        if shop.now >= min(sent + every, end):
            if len(due := rows[rows.timestamp.between(sent, shop.now, "left")]):
                shop.send("predictions", due)
            sent = shop.now
        shop.tick(0 * HOUR)


def replayed(shop, tmp_path, **files):
    for kind, table in files.items():
        table.to_parquet(tmp_path / f"{kind}.parquet")
    paths = {kind: [tmp_path / f"{kind}.parquet"] for kind in files}
    return replay(shop.config, paths, "shop", None, (MONDAY + 99 * DAY).to_pydatetime()).alerts


@pytest.mark.parametrize("every", [10 * SECOND, 30 * SECOND], ids=["flushes in 10 s", "flushes in 30 s"])
@pytest.mark.parametrize(("fault", "alert"), [(nothing, STOP), (no_age, NO_AGE)], ids=["stop", "nulls"])
def test_after_ten_minutes_of_traffic_a_fault_is_sent_within_two(shop, fault, alert, every):
    runs(shop, 10 * MINUTE, every=every, tick=every)
    assert shop.alerts() == []
    runs(shop, 110 * SECOND, fault, every)
    assert (shop.story(), shop.messages()) == ([alert], ["firing"])
    assert shop.checks()[alert[0]].status == "breach"


@pytest.mark.parametrize(("fault", "alert"), [(nothing, STOP), (no_age, NO_AGE)], ids=["stop", "nulls"])
def test_it_stays_one_alert_through_a_restart_and_the_end_of_its_window(shop, tmp_path, fault, alert):
    shop.now += 45 * MINUTE
    rows = during(busy(shop.now, 20 * MINUTE, 2), shop.now + 10 * MINUTE, 8 * MINUTE, fault)
    for minute in range(20):
        shop.now += MINUTE
        if len(due := rows[rows.timestamp.between(shop.now - MINUTE, shop.now, "left")]):
            shop.send("predictions", due)
        if minute == 14:
            [early] = shop.alerts()
            shop.restart()
        shop.tick(30 * SECOND)
    [found] = shop.alerts()
    assert (found.id, found.check, shop.messages()) == (
        early.id,
        alert[0],
        ["firing", "resolved"][: 1 + (alert is STOP)],
    )
    [same] = replayed(shop, tmp_path, reference=reference(), predictions=rows)
    assert (same.id, same.started_at, same.resolved_at) == (found.id, found.started_at, found.resolved_at)


@pytest.mark.slow
def test_a_sender_that_uploads_every_ten_minutes_pages_only_for_what_its_rows_show(shop):
    slowly = {"every": 10 * MINUTE, "tick": 2 * MINUTE, "per_second": 1}
    runs(shop, 80 * MINUTE, **slowly)
    assert shop.alerts() == []
    runs(shop, 10 * MINUTE, no_age, **slowly)
    assert shop.story() == [NO_AGE]
    runs(shop, 20 * MINUTE, nothing, **slowly)
    assert shop.story() == [NO_AGE]
    runs(shop, 4 * MINUTE, nothing, **slowly)
    assert shop.story() == [NO_AGE, STOP]


@pytest.mark.slow
def test_rows_that_were_only_late_withdraw_the_page_and_the_next_stall_is_waited_out(shop):
    for _ in range(2):
        runs(shop, 7 * MINUTE, every=20 * SECOND, tick=20 * SECOND)
        runs(shop, 3 * MINUTE, every=3 * MINUTE, tick=20 * SECOND)
    assert ([alert.resolution for alert in shop.alerts()], shop.messages()) == (["withdrawn"], ["firing", "resolved"])


@pytest.mark.parametrize("cause", ["downtime", "refusals"])
def test_a_silence_of_our_own_making_pages_nobody(shop, cause):
    runs(shop, 7 * MINUTE, every=20 * SECOND, tick=20 * SECOND)
    if cause == "downtime":
        shop.restart(down_for=5 * MINUTE)
    else:
        shop.core.monitor.uptime.refused(MODEL, micros(shop.now))
    runs(shop, 2 * MINUTE, nothing)
    runs(shop, MINUTE)
    assert shop.alerts() == []


@pytest.mark.slow
def test_a_clock_that_jumps_a_few_minutes_ahead_is_no_stop(shop):
    runs(shop, 7 * MINUTE, every=20 * SECOND, tick=20 * SECOND)
    for _ in range(10):
        shop.now += 30 * SECOND
        shop.send("predictions", busy(shop.now + 2 * MINUTE, 30 * SECOND))
        shop.tick(0 * HOUR)
    assert shop.alerts() == []


def test_an_early_alert_can_be_accepted_at_once(shop):
    shop.now += 50 * MINUTE
    runs(shop, 3 * MINUTE, no_age, tick=20 * SECOND)
    assert [alert.resolution for alert in shop.core.accept(MODEL)] == ["accepted"]
    runs(shop, 10 * MINUTE, no_age, tick=MINUTE)
    assert shop.messages() == ["firing", "resolved"]


def test_refused_rows_alert_early(shop):
    runs(shop, 2 * MINUTE, tick=20 * SECOND)
    runs(shop, 2 * MINUTE, lambda rows: rows.assign(score=rows.score.mask(rows.age > 40, 7)), tick=20 * SECOND)
    assert ("data_quality", "score", "firing") in shop.story()


FAULTS = {
    "not finite": ("age", lambda rows: rows.assign(age=np.inf)),
    "out of range": ("basket", lambda rows: rows.assign(basket=rows.basket * 1000)),
    "stuck": ("country", lambda rows: rows.assign(country="de")),
    "one score": ("score", lambda rows: rows.assign(score=0.25)),
    "no score": ("score", lambda rows: rows.assign(score=np.nan)),
    "one class": ("1", lambda rows: rows.assign(prediction=0)),
}


@pytest.mark.parametrize(("subject", "fault"), FAULTS.values(), ids=FAULTS)
def test_a_broken_input_or_a_collapsed_output_alerts_in_minutes(shop, subject, fault):
    onset = shop.now + 7 * MINUTE
    shop.uploads_history(during(busy(shop.now, 12 * MINUTE, 3), onset, HOUR, fault))
    first = shop.alerts()[0]
    assert first.subject == subject
    assert abs(when(first.started_at) - onset) <= 20 * SECOND
    assert when(first.fired_at) - onset <= 2 * MINUTE


def test_ids_and_lists_are_looked_at_too(shop):
    def with_more(rows):
        numbers = np.random.default_rng(0).integers(0, 30_000, len(rows))
        return rows.assign(merchant=[f"m{n}" for n in numbers], tags=[["a", "b", "c"][: 1 + n % 3] for n in numbers])

    def emptied(rows):
        return rows.assign(merchant=None, tags=[[]] * len(rows))

    shop.send("reference", with_more(reference()))
    shop.uploads_history(during(with_more(busy(shop.now, 12 * MINUTE, 3)), shop.now + 7 * MINUTE, HOUR, emptied))
    early = {alert.subject for alert in shop.alerts("data_quality") if when(alert.fired_at) <= OPENING + 9 * MINUTE}
    assert early == {"merchant", "tags"}


def a_batch_without_ages(rows):
    """Each night, a job of two minutes sends rows that have no age."""
    nights = rows.timestamp[rows.timestamp.dt.hour == 10].dt.floor("h").unique()
    jobs = [no_age(busy(night + 20 * MINUTE, 2 * MINUTE, 1)) for night in nights]
    return pd.concat([rows, *jobs]).sort_values("timestamp")


def test_a_run_that_the_reference_had_too_is_no_fault(shop):
    shop.send("reference", a_batch_without_ages(orders(OPENING - 14 * DAY, 24 * 14, 200)))
    shop.uploads_history(a_batch_without_ages(orders(OPENING, 26, 200)))
    assert shop.alerts() == []


def test_one_customers_batch_waits_for_the_end_of_its_window(shop):
    batch = busy(shop.now + 5 * MINUTE - SECOND, 2 * SECOND, 500).assign(prediction=0, age=np.nan)
    shop.uploads_history(pd.concat([busy(shop.now, 10 * MINUTE, 1), batch]).sort_values("timestamp"))
    assert {when(alert.fired_at) for alert in shop.alerts()} == {OPENING + HOUR}


@pytest.mark.parametrize(("minute", "lasts"), [(7, 6 * HOUR), (20, 25 * MINUTE), (48, 70 * MINUTE)])
def test_a_stop_is_not_also_a_fall_in_volume(shop, minute, lasts):
    start = shop.now + 4 * DAY + minute * MINUTE
    shop.uploads_history(during(orders(shop.now, 4 * 24 + 12, 150), start, lasts, nothing))
    [alert] = shop.alerts()
    assert (alert.check, when(alert.fired_at) - start < 20 * MINUTE) == ("no_data", True)
    assert 0 * HOUR < when(alert.resolved_at) - start - lasts < 10 * MINUTE


@pytest.mark.slow
def test_the_evening_before_a_holiday_may_be_quiet(shop):
    shop.restart(holidays="US")
    rows, evening = orders(OPENING, 15 * 24, 150), pd.Timestamp("2025-01-19 16:00", tz="UTC")
    shop.uploads_history(during(rows, evening, 8 * HOUR, lambda rows: rows[::2]))
    assert shop.alerts("seasonal_anomaly") == []


def test_in_a_replay_nothing_is_missing_after_the_newest_row(shop, tmp_path):
    shop.restart(models={"shop": {"limits": [{"series": "volume", "min": 100}]}})
    rows = orders(OPENING, 3 * 24, 400)
    rows = rows[rows.timestamp < OPENING + 3 * DAY - 55 * MINUTE]
    assert replayed(shop, tmp_path, reference=reference(), predictions=rows) == []
