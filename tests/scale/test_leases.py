"""Several processes on one PostgreSQL: opening it, leases, and what a frozen one can and cannot hold up."""

import contextlib
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from driftline.domain.sources import Source
from driftline.store.errors import LimitReached, StoreUnavailable
from driftline.store.state import Membership, StateStore, leases, membership
from driftline.store.state import postgresql as connections
from driftline.store.state.leases import LeaseLost
from driftline.store.state.reviews import Review
from servers import PASSWORD
from serving import eventually

MODEL = Source("model", "m")


@pytest.fixture
def url(postgresql):
    return postgresql.url()


@pytest.fixture
def replica(url, monkeypatch):
    """Makes a store and its crew, whose leases last a second."""
    monkeypatch.setattr(leases, "LEASE_SECONDS", 1)
    monkeypatch.setattr(membership, "_RENEW_EVERY", 0.05)
    with contextlib.ExitStack() as stack:

        def opened() -> tuple[StateStore, Membership]:
            store = stack.enter_context(contextlib.closing(StateStore(url)))
            return store, stack.enter_context(contextlib.closing(Membership(store)))

        yield opened


def freeze(frozen: Membership) -> None:
    frozen.look_around = lambda: None


def test_replicas_that_start_together_migrate_once(url):
    with ThreadPoolExecutor(4) as starting:
        for store in list(starting.map(StateStore, [url] * 4)):
            with contextlib.closing(store), store.read() as state:
                assert state.alerts.find() == []


def test_text_is_sorted_by_code_point_whatever_the_databases_language(replica):
    with replica()[0].read() as state:
        query = (
            "SELECT collation_name FROM information_schema.columns WHERE table_schema = 'public' AND data_type = 'text'"
        )
        assert set(state.connection.exec_driver_sql(query).scalars()) == {"C"}


@pytest.mark.parametrize("wrong", ["not-the-password", "open%zzsesame"])
def test_a_url_that_does_not_work_is_refused_without_its_password(url, wrong):
    with pytest.raises(StoreUnavailable) as refusal:
        StateStore(url.replace(PASSWORD, wrong))
    assert wrong not in str(refusal.value)


def test_a_missing_driver_names_its_extra(url, monkeypatch):
    monkeypatch.delitem(sys.modules, connections.__name__)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(StoreUnavailable, match=r"\.\[postgresql\]"):
        StateStore(url)


def test_a_key_too_long_for_an_index_is_a_limit_and_no_outage(replica):
    id_ = "".join(map(chr, random.Random(0).sample(range(0x10000, 0x20000), 1000)))
    with pytest.raises(LimitReached), replica()[0].write() as state:
        state.reviews.add(MODEL, [Review(id_, 0, "1", "random", None, 0)])


def test_a_lease_lasts_while_its_holder_lives_and_passes_on_its_note(replica):
    (_, first), (_, second) = replica(), replica()
    with first.holding("work") as lease:
        time.sleep(1.5)
        assert second.take("work") is None
        lease.note = [1, 2]
    assert second.take("work").note == [1, 2]


def test_a_holder_frozen_past_its_lease_can_write_nothing_and_leaves_no_note(replica):
    (store, first), (_, second) = replica(), replica()
    with first.holding("work") as lease:
        lease.note = "all done"
    with first.holding("work"):
        freeze(first)
        assert eventually(lambda: second.take("work")).note is None
        with pytest.raises(LeaseLost), store.write() as state:
            state.summaries.put(MODEL, {0: b"stale"})
    assert first.take("work") is None
    with store.read() as state:
        assert state.summaries.times(MODEL) == []


def test_a_lease_cannot_be_taken_between_its_check_and_the_commit(replica):
    (store, first), (_, second) = replica(), replica()
    with first.holding("work"), store.write():
        freeze(first)
        time.sleep(1.5)
        assert second.take("work") is None


def test_work_that_hangs_in_a_living_replica_is_taken_over(replica, monkeypatch):
    monkeypatch.setattr(membership, "_HUNG_AFTER", 0.2)
    (_, first), (_, second) = replica(), replica()
    with first.holding("work"):
        assert eventually(lambda: second.take("work"), patience=20)


def test_a_replica_frozen_in_a_transaction_loses_its_locks(replica, monkeypatch):
    monkeypatch.setitem(connections._WRITING, "idle_in_transaction_session_timeout", 1)
    (frozen, _), (other, _) = replica(), replica()

    def thaws_too_late():
        with frozen.write() as state:
            state.outbox.add(["pager"], "al_frozen", {}, 0)
            with other.write() as meanwhile:
                meanwhile.outbox.add(["pager"], "al_other", {}, 0)

    with pytest.raises(StoreUnavailable):
        thaws_too_late()
    with frozen.read() as state:
        assert [delivery.alert for delivery in state.outbox.find()] == ["al_other"]


def test_a_replica_frozen_in_a_batch_of_statements_loses_its_locks(replica, url):
    store, other = replica()
    with contextlib.closing(psycopg.connect(url, application_name="driftline")) as frozen:
        frozen.execute("INSERT INTO uptime VALUES (1, 2)")
        frozen.pgconn.enter_pipeline_mode()
        frozen.pgconn.send_query_params(b"SELECT 1", None)
        frozen.pgconn.send_flush_request()
        frozen.pgconn.flush()
        other.join()
        with store.write() as state:
            state.uptime.extend(1, 3)


def test_shares_are_even_and_follow_those_who_come_leave_and_die(replica):
    crews, work = [replica()[1] for _ in range(3)], range(12)

    def settle(among: list[Membership]) -> None:
        eventually(lambda: {len(each.share(work)) for each in among} == {12 // len(among)})
        assert sorted(item for each in among for item in each.share(work)) == list(work)
        assert all(sum(each.is_mine(str(duty)) for each in among) == 1 for duty in work)

    for each in crews:
        each.join()
    settle(crews)
    freeze(crews.pop())
    settle(crews)
    crews.pop().close()
    crews[0].look_around()
    assert crews[0].share(work) == work


def test_a_restart_of_the_server_is_an_outage_that_ends_by_itself(replica, postgresql):
    store, _ = replica()
    with postgresql.stopped():
        for transaction in (store.read, store.write):
            with pytest.raises(StoreUnavailable), transaction() as state:
                state.alerts.find()
    with store.write() as state:
        assert state.alerts.find() == []
