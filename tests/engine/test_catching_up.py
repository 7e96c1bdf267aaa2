"""What goes on, and what stands, while a source's history is evaluated again."""

from threading import Event

import numpy as np
import pandas as pd
import pytest

from driftline.engine import checkpoints, packing
from driftline.engine.evaluator import Evaluator
from driftline.maintenance.erasure import erase
from driftline.maintenance.retention import upkeep
from driftline.store.events import RowFilter
from driftline.store.state.timelines import ALL_TIME
from driftline_detectors.auxiliary.estimator import Estimator
from driftline_detectors.auxiliary.surrogate import Surrogate
from stories import DAY, HOUR, MODEL, MONDAY, orders, scored

pytestmark = pytest.mark.slow  # Each test simulates days or weeks of traffic.


def no_age(rows):
    return rows.assign(age=np.nan)


@pytest.fixture
def short_turns(monkeypatch):
    monkeypatch.setattr("driftline.engine.model.feed._STRETCH_WINDOWS", 4)


def an_hour_passes(shop, change=lambda rows: rows, backfill=None):
    rows = change(orders(shop.now, 1))
    shop.now += HOUR
    if len(rows):
        shop.send("predictions", rows)
    if backfill is not None:
        shop.send("predictions", backfill)
    shop.tick(HOUR / 3600)


def progress(shop):
    return shop.core.status(MODEL).progress


def erases(shop, id_):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("driftline.maintenance.erasure._EVALUATED_AT_ONCE", 0)
        assert erase(shop.core, MODEL, RowFilter([id_]))["predictions"] == 1


CAUSES = {
    "backfill": lambda shop: shop.send("predictions", orders(MONDAY - 9 * DAY, 48)),
    "setting": lambda shop: shop.configure(grace="1s", false_alarm_budget=0.5),
    "reference": lambda shop: shop.send("reference", orders(MONDAY - 2 * DAY, 48, seed=1, labels=True)),
    "erasure": lambda shop: erases(shop, orders(MONDAY, 48).id[0]),
}


class TestLiveWindowsComeFirst:
    @pytest.fixture(autouse=True)
    def live(self, shop):
        shop.has_reference(days=2)
        shop.configure(grace="1s")
        shop.is_live(days=2)

    def catches_up(self, shop):
        shares = []
        while progress(shop) is not None:
            shares.append(progress(shop))
            shop.tick()
        assert shares == sorted(shares)
        assert 0 < shares[-1] < 1

    def test_while_history_is_arriving(self, shop):
        an_hour_passes(shop, no_age, backfill=orders(MONDAY - 9 * DAY, 24))
        assert (progress(shop), shop.messages()) == (0, ["firing"])
        assert shop.checks()["data_quality"].status == "breach"
        shop.trades(5)
        assert (progress(shop), shop.messages()) == (None, ["firing", "resolved"])

    @pytest.mark.usefixtures("short_turns")
    @pytest.mark.parametrize("cause", CAUSES)
    def test_while_history_is_rebuilt(self, shop, cause):
        CAUSES[cause](shop)
        an_hour_passes(shop)
        an_hour_passes(shop, no_age)
        assert shop.messages() == ["firing"]
        assert shop.checks()["data_quality"].status == "breach"
        [alert] = shop.alerts()
        shop.restart()
        self.catches_up(shop)
        assert ([(each.id, each.state) for each in shop.alerts()], shop.messages()) == (
            [(alert.id, "firing")],
            ["firing"],
        )

    @pytest.mark.usefixtures("short_turns")
    @pytest.mark.parametrize("cause", CAUSES)
    def test_an_outage_that_begins_and_ends_meanwhile_is_told_once(self, shop, cause):
        CAUSES[cause](shop)
        an_hour_passes(shop)
        an_hour_passes(shop, lambda rows: rows[:0])
        an_hour_passes(shop)
        assert shop.messages() == ["firing", "resolved"]
        self.catches_up(shop)
        assert (shop.story(), shop.messages()) == ([("no_data", "volume", "resolved")], ["firing", "resolved"])

    def test_while_it_waits_for_a_turn_to_learn(self, shop, monkeypatch):
        """Its reference is short, so live traffic teaches it the seasonality in stages."""
        monkeypatch.setattr(shop.core.monitor, "take_turn", lambda *_: True)
        shop.trades(42, every=42)
        for _ in range(3):
            an_hour_passes(shop)
        an_hour_passes(shop, no_age)
        assert (progress(shop), shop.messages()) == (0, ["firing"])
        monkeypatch.undo()
        self.catches_up(shop)
        assert (shop.story(), shop.messages()) == ([("data_quality", "age", "firing")], ["firing"])

    def test_an_erased_id_is_not_kept_for_them(self, shop):
        shop.trades(2, lambda rows: rows.assign(prediction=rows.prediction.where(rows.age < 45, 2)))
        example = shop.alerts("novel_class")[0].examples[0]
        erases(shop, example)
        with shop.core.state.read() as state:
            kept = checkpoints.load(state, MODEL, checkpoints.LIVE)
        assert repr(example) not in repr(packing.unpack(kept, dict))
        an_hour_passes(shop)
        assert example not in shop.alerts("novel_class")[0].examples


class TestAChangeOfSettings:
    @pytest.fixture(autouse=True)
    def trained(self, shop, monkeypatch):
        """The estimator and the surrogate are trained, and an alert fires. Any more training would fail the test."""
        shop.send("reference", scored(orders(MONDAY - 14 * DAY, 24 * 14, 15)))
        shop.uploads_history(no_age(scored(orders(MONDAY, 4))).drop(columns="label"))
        assert [(alert.check, alert.severity) for alert in shop.alerts("data_quality")] == [
            ("data_quality", "critical")
        ]
        assert len(self.artifacts(shop)) == 2
        for kind in (Estimator, Surrogate):
            monkeypatch.setattr(kind, "fit", lambda *_: pytest.fail("it trained"))

    def artifacts(self, shop):
        with shop.core.state.read() as state:
            return set(state.connection.exec_driver_sql("SELECT key FROM fits").scalars())

    def test_of_severity_or_owner_applies_at_once_and_evaluates_no_window_again(self, shop, monkeypatch):
        monkeypatch.setattr(Evaluator, "advance", lambda *_: pytest.fail("it evaluated a window"))
        shop.configure(owner="risk", checks={"data_quality": {"severity": "warning"}})
        shop.tick()
        assert [(alert.state, alert.severity) for alert in shop.alerts("data_quality")] == [("firing", "warning")]

    def test_of_tolerance_trains_nothing(self, shop):
        before, fingerprint = self.artifacts(shop), shop.core.progress(MODEL).fingerprint
        shop.restart()
        shop.configure(checks={"model_change": {"tolerance": 2}, "estimated_performance": {"tolerance": 2}})
        shop.evaluate()
        assert shop.core.progress(MODEL).fingerprint != fingerprint
        assert self.artifacts(shop) == before

    def test_of_the_reference_trains_again_and_drops_the_old_artifacts(self, shop, monkeypatch):
        monkeypatch.undo()
        before = self.artifacts(shop)
        shop.send("reference", scored(orders(MONDAY - 14 * DAY, 24 * 14, 15, seed=1)))
        shop.evaluate()
        assert (len(self.artifacts(shop)), self.artifacts(shop) & before) == (2, set())


class TestExpiredRows:
    def expire(self, shop, after):
        shop.now += after
        shop.evaluate()
        [source] = shop.core.events.newest()
        rows = shop.core.events.count(source, ALL_TIME)
        upkeep(shop.core, Event())
        assert shop.core.events.count(source, ALL_TIME) < rows

    @pytest.fixture
    def dead(self, shop):
        shop.restart(retention={"rows": "7d"})
        shop.has_reference(per_hour=30)
        shop.uploads_history(orders(MONDAY, 18))
        shop.trades(4)
        shop.trades(5, no_age)
        shop.waits(3)
        assert shop.story() == [("data_quality", "age", "firing"), ("no_data", "volume", "firing")]
        return shop

    @pytest.mark.parametrize("after", [7 * DAY, 9 * DAY], ids=["a few rows are left", "none is left"])
    def test_a_dead_models_alerts_stand_until_rows_say_otherwise(self, dead, after):
        self.expire(dead, after)
        before = dead.alerts()
        for window in ("2h", "1h"):
            dead.configure(window=window)
            dead.waits(2)
            assert [(a.id, a.state) for a in dead.alerts()] == [(a.id, "firing") for a in before]
        assert dead.checks()["no_data"].reason == before[1].summary
        dead.trades(3, no_age)
        assert [alert.resolution for alert in dead.alerts()] == [None, "recovered"]
        assert dead.messages() == ["firing", "firing", "resolved"]

    def test_a_check_that_is_switched_off_does_not_stand(self, dead):
        self.expire(dead, 9 * DAY)
        dead.configure(checks={"no_data": False})
        dead.evaluate()
        assert [dead.alerts(check)[0].resolution for check in ("data_quality", "no_data")] == [None, "withdrawn"]

    def test_a_dead_kpi_is_still_missed(self, shop):
        shop.restart(retention={"rows": "7d"})
        shop.now += 50 * DAY
        shop.send("kpis", pd.DataFrame({"timestamp": pd.date_range(MONDAY, shop.now, freq="h"), "sales": 100}))
        for _ in range(3):
            shop.now += HOUR
            shop.send("kpis", [{"name": "sales", "value": 100}])
            shop.evaluate()
        self.expire(shop, 60 * DAY)
        shop.restart(retention={"rows": "7d"}, kpis={"sales": {"aggregate": "sum", "window": "7d"}})
        shop.evaluate()
        assert (shop.story(), shop.messages()) == ([("no_data", "sales", "firing")], ["firing"])


@pytest.mark.parametrize("uploaded", [True, False], ids=["on a reference", "on live rows"])
def test_training_that_failed_is_tried_again_and_the_status_says_so_meanwhile(shop, monkeypatch, uploaded):
    tries = []

    def out_of_memory(*_):
        tries.append(shop.now)
        raise MemoryError

    def look(after):
        shop.now += after
        return shop.core.monitor.evaluate(shop.now)

    monkeypatch.setattr(Surrogate, "fit", out_of_memory)
    shop.configure(window="1d")
    if uploaded:
        shop.send("reference", scored(orders(MONDAY - 14 * DAY, 24 * 14, 15)).drop(columns="label"))
    days = 2 if uploaded else 15
    shop.now += days * DAY
    shop.send("predictions", scored(orders(MONDAY, 24 * days, 15)).drop(columns="label"))
    assert look(HOUR) == [MODEL]
    shop.restart()
    failed = len(tries)
    assert (look(HOUR / 3600), len(tries)) == ([MODEL], failed)
    assert shop.checks()["model_change"].reason.startswith("training failed with MemoryError")
    assert look(HOUR) == [MODEL]
    assert len(tries) > failed

    monkeypatch.undo()
    assert look(HOUR) == []
    assert (shop.core.status(MODEL).error, shop.alerts()) == (None, [])
    assert shop.core.status(MODEL).surrogate
