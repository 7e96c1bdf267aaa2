import numpy as np
import pandas as pd
import pytest

from driftline.domain.sources import Source
from driftline.domain.times import micros
from driftline.engine import packing
from driftline.maintenance.erasure import count, erase
from driftline.store.events import RowFilter
from driftline.store.state.reviews import Review
from driftline.store.state.timelines import ALL_TIME
from stories import DAY, HOUR, MODEL, MONDAY, orders

SALES = Source("kpi", "sales")


def results(shop, source=MODEL):
    """Bands included."""
    status = shop.core.status(source)
    own = (shop.summary(), shop.core.events.events(ALL_TIME).to_pylist()) if source == MODEL else ()
    return shop.core.series(source, ALL_TIME), status.references, status.checks, status.judged_until, *own


def just_came(shop):
    return RowFilter(span=(micros(shop.now), micros(shop.now) + 1), by_arrival=True)


def test_undoing_a_bad_upload_leaves_what_would_have_been_without_it(shop, twin):
    for each in (shop, twin):
        each.has_reference(per_hour=30)
        each.is_live(per_hour=30, labels=True)
        each.now += HOUR / 6
    wrong = orders(MONDAY - 3 * DAY, 24 * 6 + 4, 60, seed=1).assign(prediction="cat", whiskers=12, version="cats-2")
    wrong.loc[:50, "score"] = 7
    shop.send("predictions", wrong, key="file")
    shop.evaluate()
    assert ("novel_class", "cat", "firing") in shop.story()
    fired = shop.messages().count("firing")

    assert count(shop.core, MODEL, just_came(shop)) == {"predictions": len(wrong) - 51}
    assert erase(shop.core, MODEL, just_came(shop)) == {"predictions": len(wrong) - 51}
    assert {alert.state for alert in shop.alerts()} == {"resolved"}
    for each in (shop, twin):
        each.restart()
        each.now -= HOUR / 6
        each.trades(2, lambda rows: rows.assign(tail=1.5), per_hour=30)
    assert results(shop) == results(twin)
    assert shop.messages().count("firing") == fired + twin.messages().count("firing")
    assert shop.send("predictions", wrong, key="file").duplicates == 0


def test_erasing_the_last_hours_of_live_traffic_is_no_outage(shop):
    shop.has_reference()
    shop.is_live()
    shop.trades(12, every=4)
    before = shop.series("volume")
    span = (micros(shop.now - 9.5 * HOUR), micros(shop.now))
    assert erase(shop.core, MODEL, RowFilter(span=span))["predictions"] > 500
    shop.evaluate()
    shop.trades(3)
    assert shop.story() == []
    assert not any(shop.now - 12 * HOUR <= time < shop.now - 3 * HOUR for time in shop.series("volume"))

    start = shop.now - 15 * HOUR
    shop.send("predictions", pd.concat([orders(start + n * HOUR, 4) for n in (0, 4, 8)]))
    shop.evaluate()
    assert before.items() <= shop.series("volume").items()
    [volume] = shop.core.series(MODEL, span, "volume")
    assert all(point.expected for point in volume.points)
    assert shop.story() == []


def test_an_id_is_erased_from_everywhere(shop, twin):
    reference = orders(MONDAY - 14 * DAY, 24 * 14, 20, labels=True)
    rows = orders(MONDAY, 30, 60)
    rows.loc[(rows.timestamp > MONDAY + 24 * HOUR) & (rows.age > 40), "prediction"] = 2
    labels = rows[["id"]].assign(label=1)

    def runs(shop, without=()):
        shop.send("reference", reference[~reference.id.isin(without)])
        shop.now += 30 * HOUR
        shop.send("labels", labels[~labels.id.isin(without)])
        shop.send("predictions", rows[~rows.id.isin(without)])
        shop.now += HOUR / 6
        shop.evaluate()

    def everything():
        with shop.core.state.read() as state:
            saved = [packing.unpack(data, dict) for _, data in state.checkpoints.between(MODEL, ALL_TIME)]
            kept = (
                state.alerts.find(),
                state.outbox.find(),
                state.notification_log.all(),
                state.reviews.given(MODEL, ALL_TIME),
            )
            return [repr(part) for part in (*kept, saved)]

    runs(shop)
    example = shop.alerts("novel_class")[0].examples[0]
    with shop.core.state.write() as state:
        state.reviews.add(MODEL, [Review(example, 0, "2", "novel", None, 0)])
    assert sum(repr(example) in text for text in everything()) >= 4
    messages, ids = shop.messages(), [example, reference.id[7], "never-seen"]

    assert erase(shop.core, MODEL, RowFilter(ids)) == {"predictions": 1, "labels": 1, "reference": 1}
    assert not any(repr(example) in text for text in everything())
    runs(twin, without=ids)
    assert results(shop) == results(twin)
    assert shop.messages() == messages
    assert shop.alerts("novel_class")[0].examples


def test_bad_labels_can_be_taken_back(shop):
    rows = orders(MONDAY, 6, 20)
    shop.uploads_history(rows)
    for labels in (rows.prediction, 1 - rows.prediction):
        shop.now += HOUR
        shop.send("labels", rows[["id"]].assign(label=labels))
        shop.evaluate()
    assert set(shop.series("accuracy").values()) == {0}
    selection = RowFilter(span=just_came(shop).span, labels=True)
    assert erase(shop.core, MODEL, selection) == {"labels": len(rows)}
    assert set(shop.series("accuracy").values()) == {1}


def test_a_model_whose_every_row_is_erased_starts_afresh(shop):
    shop.uploads_history(orders(MONDAY, 30, 20).assign(prediction=2.5).drop(columns="score"))
    erase(shop.core, MODEL, RowFilter())
    assert (shop.summary()["features"], shop.series("volume"), shop.core.status(MODEL).error) == ({}, {}, None)
    shop.uploads_history(orders(shop.now, 3, 20))
    assert (shop.core.status(MODEL).task, len(shop.series("volume"))) == ("binary", 3)


@pytest.mark.parametrize(("ids", "again"), [(True, 1), (False, 0)])
def test_a_file_can_be_sent_again_unless_that_would_double_what_stayed(shop, ids, again):
    shop.now += DAY
    rows = [{"timestamp": MONDAY + n * HOUR, "prediction": 1} | ({"id": n} if ids else {}) for n in range(3)]
    shop.send("predictions", rows, key="file")
    erase(shop.core, MODEL, RowFilter(span=(micros(MONDAY), micros(MONDAY + HOUR))))
    assert shop.send("predictions", rows, key="file").accepted == again


def test_a_wrong_kpi_point_is_withdrawn_and_not_missed(shop, twin):
    values = np.random.default_rng(0).normal(100, 2, 24 * 8)
    for each in (shop, twin):
        each.now += 8 * DAY
        times = pd.date_range(end=each.now - HOUR, periods=len(values), freq="h")
        each.send("kpis", pd.DataFrame({"timestamp": times, "sales": values, "visits": values}))
        for _ in range(4):
            each.send("kpis", [{"name": name, "value": 100} for name in ("sales", "visits")])
            each.evaluate()
            each.now += HOUR
    shop.send("kpis", [{"name": "sales", "value": 0, "id": "typo"}, {"name": "visits", "value": 100, "id": "typo"}])
    shop.evaluate()
    assert shop.messages() == ["firing"]

    assert erase(shop.core, SALES, RowFilter(["typo"])) == {"points": 1}
    twin.evaluate()
    assert results(shop, SALES)[0] == results(twin, SALES)[0]
    assert len(shop.series("value", source=Source("kpi", "visits"))) == len(values) + 5
    shop.now += HOUR / 2
    shop.evaluate()
    assert [(alert.check, alert.resolution) for alert in shop.alerts()] == [("seasonal_anomaly", "withdrawn")]
    assert shop.messages() == ["firing", "resolved"]


def test_an_archived_model_loses_the_row_and_keeps_its_charts(shop):
    rows = orders(MONDAY, 3, 20)
    shop.uploads_history(rows)
    shop.configure(archived=True)
    erase(shop.core, MODEL, RowFilter([rows.id[0]]))
    assert (shop.summary()["predictions"], len(shop.series("volume"))) == (len(rows) - 1, 3)


def test_a_long_history_is_left_to_the_scheduler(shop, monkeypatch):
    monkeypatch.setattr("driftline.maintenance.erasure._EVALUATED_AT_ONCE", 10)
    rows = orders(MONDAY, 3, 20)
    shop.uploads_history(rows)
    erase(shop.core, MODEL, RowFilter([rows.id[0]]))
    assert shop.series("volume") == {}
    shop.tick()
    assert sum(shop.series("volume").values()) == len(rows) - 1
