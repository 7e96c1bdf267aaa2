"""What the event store promises when several processes share it, and when they or its servers fail."""

import contextlib
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import servers
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER
from driftline.store.clickhouse import open_events
from driftline.store.clickhouse.cluster import ClickHouseServer
from driftline.store.clickhouse.sweeper import Sweeper
from driftline.store.errors import StoreUnavailable
from driftline.store.events import RowFilter
from driftline.store.state import StateStore
from serving import eventually, program
from writes import ALWAYS, add, write

pytestmark = pytest.mark.parametrize("place", ["cluster"], indirect=True)
MODEL = Source("model", "m")


def rows(numbers, prediction="p"):
    return [{"id": str(number), "timestamp": 1, "prediction": prediction} for number in numbers]


def seen(store, column="prediction", upto=FOREVER):
    return [value for batch in store.predictions("m", ALWAYS, upto) for value in batch[column].to_pylist()]


def on_disk(clickhouse, store, table="predictions"):
    query = f"SELECT count() FROM {store.database.cluster.local(table)}"
    return [clickhouse.ask(shard, query)[0][0] for shard in (0, 1)]


def answers(store):
    with contextlib.suppress(StoreUnavailable):
        store.ping()
        return True
    return False


def test_replicas_that_start_together_store_each_row_once_and_in_order(place, clickhouse):
    def send(store):
        return sum(add(store, "predictions", rows(range(start, start + 30))) for start in range(0, 200, 20))

    with ThreadPoolExecutor(3) as pool:
        stores = list(pool.map(lambda _: place.open(), range(3)))
        add(stores[0], "predictions", rows([0]))
        sending, looks = [pool.submit(send, store) for store in stores], {}
        while not all(future.done() for future in sending):
            upto = stores[0].newest()[MODEL]
            looks[upto] = seen(stores[1], "seq", upto)
    assert sum(future.result() for future in sending) == 209
    assert sorted(map(int, seen(stores[2], "id"))) == list(range(210))
    assert len(looks) > 1
    assert looks == {upto: seen(stores[2], "seq", upto) for upto in looks}
    assert min(on_disk(clickhouse, stores[0])) > 70


@pytest.mark.parametrize("inserted", [False, True], ids=["before its insert", "after its insert"])
def test_a_frozen_writer_loses_its_turn_and_its_rows_never_count(place, clickhouse, monkeypatch, inserted):
    def freezing(*arguments):
        if inserted:
            insert(*arguments)
        frozen.set()
        thaw.wait(60)
        if not inserted:
            insert(*arguments)

    other = place.open()
    place.events += "&timeout=2"
    slow, frozen, thaw = place.open(), threading.Event(), threading.Event()
    add(other, "predictions", rows([0], "first"))
    insert = slow.database.cluster.insert
    monkeypatch.setattr(slow.database.cluster, "insert", freezing)
    late = slow.write(write("predictions", rows(range(1, 21), "late"), key="k"))
    assert frozen.wait(60)
    assert seen(other) == ["first"]
    assert add(other, "predictions", rows(range(1, 11), "retry"), key="k") == 10
    thaw.set()
    assert isinstance(late.exception(), StoreUnavailable)
    monkeypatch.undo()
    assert add(slow, "predictions", rows(range(30), "again")) == 19

    assert sum(on_disk(clickhouse, other)) == 50
    assert seen(other) == (expected := ["first", *["retry"] * 10, *["again"] * 19])
    other.database.sweeper.sweep(time.time() + 31 * 86_400)
    assert (sum(on_disk(clickhouse, other)), other.database.ask("SELECT * FROM attempts")) == (30, [])
    assert seen(other) == expected


def test_a_commit_whose_answer_was_lost_counts_once_and_hides_the_next_failure(place, monkeypatch):
    @contextlib.contextmanager
    def unanswered():
        with transaction() as connection:
            yield connection
        if store.database.ask("SELECT * FROM requests"):
            raise StoreUnavailable("no answer")

    def failing(*arguments):
        insert(*arguments)
        raise StoreUnavailable("no answer")

    store = place.open()
    state, cluster = store.database._state, store.database.cluster
    transaction, insert = state.transaction, cluster.insert
    for target, name, fault, key in ((state, "transaction", unanswered, "1"), (cluster, "insert", failing, "2")):
        with monkeypatch.context() as patch, pytest.raises(StoreUnavailable):  # noqa: PT012
            patch.setattr(target, name, fault)
            add(store, "predictions", [{"prediction": key}], key=key)
    assert [add(store, "predictions", [{"prediction": key}], key=key) for key in "12"] == [0, 1]
    assert seen(store) == ["1", "2"]


def test_each_outage_is_refused_and_mends_by_itself(place, clickhouse, postgresql):
    place.events += "&timeout=2"
    store, stored = place.open(), 0
    near, far = clickhouse.shards
    for outage in (far.stopped, near.stopped, far.frozen, postgresql.stopped):
        batch = [{"prediction": "p"}] * 20  # Without ids nothing is read first, so one shard may take its half.
        with outage():
            for _ in range(1 if outage == far.frozen else 3):
                with pytest.raises(StoreUnavailable) as refusal:
                    add(store, "predictions", batch, key=str(stored))
                assert servers.PASSWORD not in str(refusal.value)
            with pytest.raises(StoreUnavailable):
                store.ping()
        eventually(lambda: answers(store))
        stored += add(store, "predictions", batch, key=str(stored))
        assert len(seen(store)) == stored
    assert stored == 80
    assert len(store.database.ask("SELECT * FROM attempts")) <= 3


def test_erased_and_deleted_rows_leave_the_disks(place, clickhouse):
    def left(*tables):
        return [sum(on_disk(clickhouse, store, table)) for table in tables]

    store = place.open()
    add(store, "predictions", rows(range(20)))
    add(store, "labels", [{"id": str(number), "label": "x"} for number in range(20)])
    assert store.maintenance.erase(MODEL, RowFilter(ids=list("12345"))) == {
        "predictions": 5,
        "labels": 5,
        "reference": 0,
    }
    eventually(lambda: left("predictions", "predictions_by_id", "labels", "labels_by_id", "gone") == [15] * 4 + [0])
    store.delete(MODEL)
    assert add(store, "predictions", rows([7], "new")) == 1
    assert (seen(store), len(store.labelled("m", ALWAYS))) == (["new"], 0)
    eventually(lambda: left("predictions", "labels") == [1, 0])


def test_a_long_backlog_is_swept_by_a_server_that_is_slow_to_plan(place, clickhouse, monkeypatch):
    def planning(server, statement, *arguments):
        if statement.count(" OR ") > 40:
            raise StoreUnavailable("timed out")
        return run(server, statement, *arguments)

    store, run = place.open(), ClickHouseServer.run
    store.database.sweeper.stop()
    add(store, "predictions", [{"timestamp": n, "prediction": "p"} for n in range(130)])
    with store.database.writing({"m": None}, kpis=False) as db:
        for n in range(120):
            db.remove(db.models["m"].predictions.during((n, n + 1)))
    monkeypatch.setattr(ClickHouseServer, "run", planning)
    sweeper = Sweeper(store.database.cluster, store.database._state)
    for _ in range(12):
        with contextlib.suppress(StoreUnavailable):
            sweeper.sweep(time.time())
    sweeper.stop()
    assert (sum(on_disk(clickhouse, store)), store.database.ask("SELECT * FROM removals")) == (10, [])


def test_reads_ask_for_every_acknowledged_row(place):
    query = "SELECT value FROM system.settings WHERE name = 'select_sequential_consistency'"
    assert place.open().database.cluster.entry.rows(query) == [("1",)]


def test_stores_that_do_not_belong_together_are_refused(place, clickhouse, tmp_path):
    def refusal(url, where):
        with contextlib.closing(StateStore(where)) as state, pytest.raises(StoreUnavailable) as raised:
            open_events(url, state)
        assert not any(secret in str(raised.value) for secret in (servers.PASSWORD, "hunter2"))
        return str(raised.value)

    add(place.open(), "predictions", rows([1]))
    url, unused = place.events, tmp_path / "state.sqlite"
    assert "another state store" in refusal(url, unused)
    assert "does not hold this state store's events" in refusal(clickhouse.url(), place.state)
    assert "made for cluster=pair" in refusal(url.partition("?")[0], place.state)
    assert "no cluster named pear" in refusal(url.replace("=pair", "=pear"), unused)
    assert "password" in refusal(url.replace(servers.PASSWORD, "hunter2"), unused)
    assert "takes only the options" in refusal(f"{url}&hunter2=", unused)
    assert "letters, digits" in refusal(url.replace("/test_", "/a;b"), unused)
    assert "cannot be read" in refusal("clickhouse://driftline:hunter2", unused)
    assert "clickhouses://" in refusal(f"{url}&ca_certs=ca.pem", unused)


def test_a_state_store_restored_to_an_earlier_moment_does_not_take_later_rows_for_its_own(place, tmp_path):
    place.state, backup = tmp_path / "state.sqlite", tmp_path / "backup.sqlite"
    add(place.open(), "predictions", rows([1], "backed up"))
    place.stack.close()
    backup.write_bytes(place.state.read_bytes())
    store = place.open()
    for model in ("m", "later"):
        add(store, "predictions", rows([2, 3], "later"), model=model)
    place.stack.close()

    place.state = backup
    with pytest.raises(StoreUnavailable, match="newer than the state store"):
        place.open()
    url, place.events = place.events, f"{place.events}&discard_newer=true"
    place.open()
    place.events = url
    store = place.reopen()
    assert [add(store, "predictions", rows([2], "again"), model=model) for model in ("m", "new")] == [1, 1]
    assert (seen(store), store.count(Source("model", "new"), ALWAYS[0])) == (["backed up", "again"], 1)


def test_a_single_server_is_reached_over_tls_that_is_verified(place, tmp_path):
    key, certificate, [port] = tmp_path / "key.pem", tmp_path / "certificate.pem", servers.free_ports(1)
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    words = [program("openssl"), "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate]
    subprocess.run([*words, *names], check=True, capture_output=True)
    tls = f"""<tcp_port_secure>{port}</tcp_port_secure><openSSL><server><verificationMode>none</verificationMode>
        <certificateFile>{certificate}</certificateFile><privateKeyFile>{key}</privateKeyFile></server></openSSL>"""
    with servers.clickhouse(1, tls):
        place.events = url = f"clickhouses://driftline:{servers.PASSWORD}@127.0.0.1:{port}"
        with pytest.raises(StoreUnavailable, match="certificate verify failed"):
            place.open()
        place.events = f"{url}?ca_certs={certificate}"
        add(store := place.open(), "predictions", rows([1, 2, 2]))
        assert seen(store, "id") == ["1", "2"]


def test_a_missing_driver_is_named(place, monkeypatch):
    monkeypatch.setitem(sys.modules, "clickhouse_driver", None)
    with pytest.raises(StoreUnavailable, match=r"\.\[clickhouse\]"):
        place.open()
