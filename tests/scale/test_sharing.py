"""Two replicas in one process, on real stores and on a clock that the tests move."""

import asyncio
import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import servers
from driftline.api.service import Service
from driftline.config import Config
from driftline.core import Driftline
from driftline.domain.alerts import Action
from driftline.domain.sources import Source
from driftline.domain.times import SECOND, micros
from driftline.engine.evaluator import Evaluator
from driftline.ingest.connectors.kserve import KServeEvent
from driftline.maintenance import erasure
from driftline.store.errors import StoreUnavailable
from driftline.store.events import RowFilter
from driftline.store.state.leases import LeaseLost
from driftline.store.state.timelines import ALL_TIME
from serving import eventually, receiver
from stories import HOUR, MODEL, MONDAY, Shop, orders

NAMES = [f"kpi-{number}" for number in range(4)]


@pytest.fixture(scope="module")
def clickhouse():
    with servers.clickhouse() as cluster:
        yield cluster


class Pair(Shop):
    """The shop's `core` is the first replica."""

    def __init__(self, folder, storage, hook, stack):
        self.now, self.uploads, self.hook = MONDAY, 0, hook
        kpis = {name: {"limits": [{"max": 10}]} for name in NAMES}
        notify = [{"type": "webhook", "name": "pager", "url": hook.url}]
        self.config = Config.model_validate({"storage": storage, "kpis": kpis, "notify": notify})
        self.cores = [Driftline(self.config, folder, lambda: self.now.to_pydatetime()) for _ in range(2)]
        self.core, self.other = self.cores
        self.services = [Service(stack.enter_context(contextlib.closing(core))) for core in self.cores]
        for core in self.cores * 2:
            core.membership.join()

    def gauges(self, value):
        self.send("kpis", [{"name": name, "value": value, "timestamp": self.now} for name in NAMES])
        self.now += HOUR

    def evaluated(self):
        return [name for name in NAMES if self.core.status(Source("kpi", name)).evaluated_at == micros(self.now)]

    def sql(self, statement):
        with self.core.state.transaction() as connection:
            connection.exec_driver_sql(statement)


@pytest.fixture
def pair(tmp_path, postgresql, clickhouse):
    with receiver() as hook, contextlib.ExitStack() as stack:
        yield Pair(tmp_path / "unused", {"events": clickhouse.url(), "state": postgresql.url()}, hook, stack)
    assert not (tmp_path / "unused").exists()


def test_each_replica_evaluates_its_half_and_one_of_them_delivers(pair):
    async def deliver():
        await asyncio.gather(*(service.dispatcher.deliver("pager") for service in pair.services))

    pair.gauges(20)
    pair.services[0].tick()
    assert len(pair.evaluated()) == 2
    pair.services[1].tick()
    assert pair.evaluated() == NAMES
    asyncio.run(deliver())
    assert sorted(message["data"]["subject"] for message in pair.hook.accepted) == NAMES
    assert sorted(service.dispatcher.attempts.total() for service in pair.services) == [0, 4]


def test_evaluating_on_demand_covers_every_share_and_waits_for_work_under_way(pair):
    pair.gauges(20)
    with ThreadPoolExecutor(1) as asking:
        with pair.other.monitor.holding(Source("kpi", NAMES[-1])):
            answer = asking.submit(pair.services[0].evaluate)
            eventually(lambda: pair.evaluated() == NAMES[:-1])
            assert not answer.done()
        assert answer.result() == []
    assert pair.messages() == ["firing"] * 4


def test_a_replica_that_stops_hands_its_share_over_at_once(pair):
    pair.gauges(1)
    pair.other.close()
    pair.core.membership.look_around()
    pair.services[0].tick()
    assert pair.evaluated() == NAMES


def test_a_replica_that_thaws_after_another_took_over_stores_nothing_of_its_evaluation(pair, monkeypatch):
    def stored():
        with pair.core.state.read() as state:
            timelines = (dict(each.between(MODEL, ALL_TIME)) for each in (state.checkpoints, state.summaries))
            return state.sources.get(MODEL), *timelines, pair.series("volume"), pair.messages()

    def freezes(evaluator, *span):
        monkeypatch.undo()
        pair.core.membership.look_around = lambda: None
        pair.sql("UPDATE leases SET expires = 0")
        pair.send("predictions", orders(MONDAY, 3, seed=1))
        with ThreadPoolExecutor(1) as elsewhere:
            assert elsewhere.submit(pair.other.monitor.evaluate, pair.now).result() == []
        meanwhile.append(stored())
        return evaluator.advance(*span)

    pair.configure(limits=[{"series": "volume", "max": 10}])
    pair.now, meanwhile = MONDAY + 4 * HOUR, []
    pair.send("predictions", orders(MONDAY, 3))
    monkeypatch.setattr(Evaluator, "advance", freezes)
    with pytest.raises(LeaseLost):
        pair.core.monitor.evaluate(pair.now)
    assert [stored()] == meanwhile
    assert pair.messages() == ["firing"]


def test_what_an_owner_does_through_one_replica_holds_on_the_other(pair):
    rows = orders(MONDAY, 3)
    pair.uploads_history(rows)
    pair.other.configure(MODEL.name, {"limits": [{"series": "volume", "max": 10}]})
    pair.evaluate()
    [alert] = pair.alerts()

    pair.other.mark(alert, Action("false", 0))
    pair.core.follow()
    assert pair.core.settings(MODEL.name).check("limit").tolerance > 1

    erasure.erase(pair.other, MODEL, RowFilter(list(rows.id[:7]), ALL_TIME, False, False))
    pair.evaluate()
    assert pair.summary()["predictions"] == sum(pair.series("volume").values()) == len(rows) - 7

    pair.other.delete(MODEL)
    pair.core.follow()
    pair.evaluate()
    assert MODEL not in pair.core.sources()
    assert pair.alerts() == []


def test_the_events_of_a_call_meet_although_each_came_to_another_replica(pair):
    now = micros(pair.now)
    sides = {"request": {"id": "c", "features": {"age": 41}}, "response": {"id": "c", "prediction": 1}}
    for service, (side, row) in zip(pair.services, sides.items(), strict=True):
        service.pairing.hold(KServeEvent(MODEL, "predictor/c", side, now, now, [row])).result()
    for service in pair.services:
        service.tick()
    assert (pair.summary()["predictions"], pair.summary()["features"]["age"]["mean"]) == (1, 41)


@pytest.mark.parametrize("down", ["shard", "postgresql", "the sender"])
def test_a_lack_of_rows_while_a_store_was_down_pages_nobody(pair, down, clickhouse, postgresql):
    pair.is_live(days=2)
    if down == "the sender":
        pair.waits(4)
    else:
        with (postgresql if down == "postgresql" else clickhouse.shards[1]).stopped():
            pair.now += 4 * HOUR
            with pytest.raises(StoreUnavailable):
                pair.send("predictions", orders(pair.now - HOUR, 1))
            for service in pair.services:
                service.watch_stores(0)
        for service in pair.services:
            service.watch_stores(0)
    pair.trades(2)
    assert [alert.check for alert in pair.alerts()] == (["no_data"] if down == "the sender" else [])


def test_time_is_downtime_if_every_replica_was_frozen_or_turned_rows_away(pair):
    def gaps(seconds, *turned_away):
        pair.now += seconds * HOUR / 3600
        for service, count in zip(pair.services, turned_away, strict=True):
            service.core.monitor.uptime.longest_lapse = 20 * SECOND
            service.watch_stores(count)
        with pair.core.state.read() as state:
            return [round((end - start) / SECOND) for start, end in state.uptime.gaps() if end > start + SECOND]

    assert gaps(5, 0, 0) == gaps(5, 1, 0) == []
    assert gaps(5, 2, 1) == gaps(5, 2, 1) == [5]
    assert gaps(60, 2, 1) == [5, 60]


def test_the_wait_for_a_frozen_store_is_downtime(pair, clickhouse):
    service, frozen_at = pair.services[0], micros(pair.now)
    service.core.monitor.uptime.longest_lapse = 20 * SECOND
    service.watch_stores(0)
    with ThreadPoolExecutor(1) as watching, clickhouse.shards[1].frozen():
        watching.submit(service.watch_stores, 0)
        time.sleep(0.5)
        pair.now += HOUR
    with pair.core.state.read() as state:
        assert state.uptime.gaps() == [(frozen_at, micros(pair.now))]


def test_embedded_mode_stores_no_lease(shop):
    shop.core.membership.join()
    shop.uploads_history(orders(MONDAY, 2))
    with shop.core.monitor.holding(MODEL), shop.core.state.read() as state:
        assert state.connection.exec_driver_sql("SELECT * FROM leases").all() == []
