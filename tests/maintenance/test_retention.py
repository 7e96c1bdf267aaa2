from threading import Event

import numpy as np
import pandas as pd
import pytest
from pydantic import ValidationError
from structlog.testing import capture_logs

from driftline.config import Config
from driftline.domain.sources import Source
from driftline.domain.times import micros
from driftline.maintenance.retention import upkeep
from driftline.store.state.reviews import Review
from driftline.store.state.timelines import ALL_TIME
from stories import DAY, HOUR, MODEL, MONDAY, orders, when

pytestmark = pytest.mark.slow  # Each test simulates days or weeks of traffic.

WEEK = {"retention": {"rows": "7d"}}
SALES = Source("kpi", "sales")


def tidy(shop, after=2 * HOUR):
    shop.now += after
    with capture_logs() as logs:
        upkeep(shop.core, Event())
    assert logs == []


def days_with_rows(shop, source=MODEL):
    days = shop.core.events.activity(source, ALL_TIME, ALL_TIME[1], micros(DAY))
    return [(when(time) - MONDAY).days for time in days["first"].to_pylist()]


def reference(shop):
    [status] = shop.core.status(MODEL).references
    return status


def older(rows):
    return rows.assign(age=rows.age + 15)


def test_nothing_goes_unless_it_is_asked_for(shop):
    shop.uploads_history(orders(MONDAY, 48, 10))
    tidy(shop, after=4000 * DAY)
    assert days_with_rows(shop) == [0, 1]
    assert len(shop.series("volume")) == 48


@pytest.mark.parametrize("key", ["rows", "series"])
def test_six_minutes_is_not_taken_for_six_months(key):
    with pytest.raises(ValidationError, match="at least 7d"):
        Config.model_validate({"retention": {key: "6m"}})


def test_a_learned_reference_and_the_series_outlive_the_rows_and_a_change_of_settings(shop):
    shop.restart(**WEEK, models={"shop": {"window": "1d"}})
    shop.now += 10 * HOUR  # With finer windows, its fourteen days will end after the rows that were kept for them.
    shop.uploads_history(orders(shop.now, 24 * 30, 20, labels=True))
    shop.uploads_history(older(orders(shop.now, 24 * 15, 20, labels=True)))
    shop.trades(24 * 4, older, every=24, per_hour=20, labels=True)
    learned, story, messages = reference(shop), shop.story(), shop.messages()
    series = {name: shop.series(name) for name in ("volume", "accuracy", "mean_score")}
    assert ("feature_drift", "age", "firing") in story

    tidy(shop, after=HOUR / 2)
    assert days_with_rows(shop) == [*range(14), *range(42, 50)]

    shop.restart(**WEEK, models={"shop": {"window": "6h"}})
    shop.evaluate()
    assert reference(shop) == learned
    assert (shop.story(), shop.messages()) == (story, messages)
    for name, points in series.items():
        sealed = {time: value for time, value in shop.series(name).items() if time < MONDAY + 42 * DAY}
        assert sealed == {time: value for time, value in points.items() if time < MONDAY + 42 * DAY}
        assert len(sealed) == 42


def test_the_gap_is_no_outage_and_a_real_one_still_pages(shop):
    shop.restart(**WEEK)
    shop.trades(3, per_hour=30)
    shop.trades(24 * 26, every=24 * 13, per_hour=30)
    shop.trades(24, every=4, per_hour=30)
    before = shop.story(), shop.messages()
    tidy(shop, after=HOUR / 2)
    assert days_with_rows(shop) == [*range(14), *range(20, 28)]

    shop.configure(protected=["country"])
    shop.trades(8, every=4, per_hour=30)
    assert (shop.story(), shop.messages()) == before
    shop.waits(12)
    assert shop.story("no_data")[-1] == ("no_data", "volume", "firing")


def test_an_accepted_normal_is_kept_too(shop):
    shop.restart(**WEEK, models={"shop": {"window": "6h"}})
    shop.has_reference(per_hour=20)
    shop.uploads_history(pd.concat([orders(MONDAY, 24 * 5, 20), older(orders(MONDAY + 5 * DAY, 24 * 2, 20))]))
    assert shop.core.accept(MODEL)
    shop.uploads_history(older(orders(shop.now, 24 * 30, 20)))
    accepted, story = reference(shop), shop.story()
    tidy(shop)
    assert days_with_rows(shop) == [*range(5, 19), *range(30, 37)]

    shop.configure(protected=["country"])
    shop.evaluate()
    assert (accepted.kind, reference(shop), shop.story()) == ("learned", accepted, story)


def test_a_chosen_range_stays_until_another_reference_replaces_it(shop):
    shop.restart(**WEEK, models={"shop": {"window": "1d"}})
    shop.uploads_history(orders(MONDAY, 24 * 40, 10, labels=True))
    shop.core.take_reference("shop", (micros(MONDAY + 5 * DAY), micros(MONDAY + 20 * DAY)))
    tidy(shop)
    assert days_with_rows(shop) == [*range(5, 20), *range(33, 40)]

    shop.has_reference(per_hour=10)
    shop.evaluate()
    uploaded = reference(shop)
    tidy(shop)
    assert days_with_rows(shop) == [*range(33, 40)]
    shop.configure(protected=["country"])
    shop.evaluate()
    assert (uploaded.kind, reference(shop), shop.story()) == ("uploaded", uploaded, [])


def test_rows_wait_to_be_evaluated_and_while_a_reference_is_being_learned(shop):
    shop.restart(**WEEK, models={"shop": {"window": "1d"}})
    shop.now += 100 * DAY
    shop.send("predictions", orders(MONDAY, 24 * 10, 10))
    tidy(shop)
    shop.evaluate()
    tidy(shop)
    assert (reference(shop).kind, days_with_rows(shop)) == ("learning", [*range(10)])


def test_labels_go_with_their_predictions_and_pass_to_no_other(shop):
    shop.restart(**WEEK, models={"shop": {"window": "1d"}})
    shop.has_reference(per_hour=10)
    shop.send("labels", [{"id": "orphan", "label": 1}])
    shop.now += 30 * DAY
    monthly = [{"id": id_, "timestamp": MONDAY + n * DAY, "prediction": 1} for id_ in "ab" for n in (1, 29)]
    shop.send("predictions", monthly)
    shop.send("labels", [{"id": "a", "label": 0, "timestamp": MONDAY + 28 * DAY}, {"id": "b", "label": 1}])
    with shop.core.state.write() as state:
        given = [Review("a", micros(MONDAY + n * DAY), "1", "unsure", None, n) for n in (1, 29)]
        state.reviews.add(MODEL, given)
    shop.evaluate()
    tidy(shop)

    left = shop.core.events.rows_by_id("shop", ["a", "b"], ALL_TIME)
    assert left.select(["id", "label"]).to_pydict() == {"id": ["a", "b"], "label": [None, "1"]}
    [labels] = shop.core.events.maintenance.plain_rows(MODEL, ALL_TIME, ALL_TIME[1])
    assert labels["id"].to_pylist() == ["b"]
    with shop.core.state.read() as state:
        assert state.reviews.given(MODEL, ALL_TIME) == given[1:]


@pytest.mark.parametrize(("step", "days", "kept"), [("1h", 50, 42), ("1D", 100, 84), ("7D", 280, 40)])
def test_a_kpi_keeps_what_its_season_needs(shop, step, days, kept):
    shop.restart(**WEEK)
    times = pd.date_range(MONDAY, MONDAY + days * DAY, freq=step, inclusive="left")
    values = np.random.default_rng(0).normal(100, 2, len(times))
    shop.now += days * DAY
    shop.send("kpis", pd.DataFrame({"name": "sales", "timestamp": times, "value": values}))
    shop.evaluate()
    series = shop.series("value", source=SALES)
    tidy(shop)
    assert len(days_with_rows(shop, SALES)) == kept

    shop.restart(**WEEK, kpis={"sales": {"direction": "down"}})
    shop.evaluate()
    assert (shop.series("value", source=SALES), shop.story()) == (series, [])
    shop.now += pd.Timedelta(step)
    shop.send("kpis", [{"name": "sales", "timestamp": times[-1] + pd.Timedelta(step), "value": 10}])
    shop.evaluate()
    assert shop.messages() == ["firing"]


def test_series_have_their_own_term(shop):
    shop.restart(retention={"series": "10d"}, models={"shop": {"window": "1d"}})
    shop.uploads_history(orders(MONDAY, 24 * 15, 5))
    tidy(shop, after=0 * HOUR)
    assert (min(shop.series("volume")), len(days_with_rows(shop))) == (MONDAY + 5 * DAY, 15)


def test_messages_go_a_month_after_they_are_done_with(shop):
    with shop.core.state.write() as state:
        state.outbox.add(["done", "waiting"], "al_over", {}, micros(shop.now))
        state.outbox.attempted(state.outbox.head("done"), "delivered", 0, None)

    def left(after):
        tidy(shop, after)
        with shop.core.state.read() as state:
            return [delivery.destination for delivery in state.outbox.find()]

    assert left(29 * DAY) == ["waiting", "done"]
    assert left(2 * DAY) == ["waiting"]
