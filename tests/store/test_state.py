"""What the state store promises, on SQLite and on PostgreSQL alike."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from driftline.domain.alerts import Action, Alert, Matcher, Silence
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER
from driftline.ingest.connectors.kserve import KServeEvent
from driftline.store.errors import StoreUnavailable
from driftline.store.state import StateStore
from driftline.store.state.notification_log import LogEntry
from driftline.store.state.reviews import Review
from driftline.store.state.tables import metadata
from driftline.store.state.timelines import ALL_TIME

MODEL, OTHER = Source("model", "m"), Source("kpi", "m")
TEXTS = ["", "\0", "\0\1", "\1", "\1\1", "\1\2", "B", "_", "a", "a\0b", "a%", "é", "\uffff", "😀"]


@pytest.fixture(params=["sqlite", "postgresql"])
def where(request, tmp_path):
    return tmp_path / "state.sqlite" if request.param == "sqlite" else request.getfixturevalue("postgresql").url()


@pytest.fixture
def store(where):
    with closing(StateStore(where, durable=False)) as opened:
        yield opened


def alert(id_, fired_at=10, source=MODEL, resolved_at=None, **more):
    return Alert(id_, source, "limit", None, "warning", 0, fired_at, resolved_at, "too low", 0.1, (0.2, 0.3), **more)


def test_the_migrations_make_the_tables_that_the_code_uses(store):
    def ours(name, kind, _):
        return kind != "table" or name in metadata.tables

    with store.read() as state:
        context = MigrationContext.configure(state.connection, opts={"include_name": ours})
        assert compare_metadata(context, metadata) == []


def test_a_store_from_a_newer_release_is_refused(store, where):
    with store.transaction() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(StoreUnavailable, match="newer release"):
        StateStore(where)


def test_a_change_and_its_message_are_stored_together_or_not_at_all(store):
    def half_done():
        with store.write() as state:
            state.sources.set(MODEL, settings={})
            state.outbox.add(["pager"], "al_1", {}, 0)
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        half_done()
    with store.read() as state:
        assert (state.sources.statuses(), state.outbox.find()) == ({}, [])


def test_a_reader_sees_one_moment(store):
    with store.read() as before:
        assert before.alerts.find() == []
        with store.write() as state:
            state.alerts.save(alert("al_1"))
        assert before.alerts.find() == []


def test_writers_of_alerts_and_messages_take_turns(store):
    def add_one(_):
        with store.write() as state:
            count = len(state.alerts.find())
            state.alerts.save(alert(f"al_{count}"))
            state.outbox.add(["pager"], "al_0", {"count": count}, 0)

    with ThreadPoolExecutor(6) as writers:
        list(writers.map(add_one, range(24)))
    with store.read() as state:
        assert [delivery.message["count"] for delivery in state.outbox.find()[::-1]] == list(range(24))


def test_any_text_comes_back_as_it_was_and_is_paged_in_the_order_that_python_gives(store):
    with store.write() as state:
        state.reviews.add(MODEL, [Review(text, 1, text, "random", text, 5) for text in TEXTS[::-1]])
    found, after = [], None
    with store.read() as state:
        while page := state.reviews.given(MODEL, ALL_TIME, after, 3):
            found, after = found + page, (page[-1].given_at, page[-1].id, page[-1].timestamp)
        assert state.alerts.get("\0") is None
    assert [(review.id, review.label, review.given_by) for review in found] == [(text,) * 3 for text in sorted(TEXTS)]


def test_documents_keep_what_strict_json_refuses(store):
    with store.write() as state:
        state.sources.set(MODEL, status={"b": [math.inf, -math.inf, 2**62, 0.1 + 0.2], "a": TEXTS, "nan": math.nan})
        state.alerts.save(replace(alert("al_1"), observed=math.nan, impact=-math.inf, expected=(-math.inf, 1e-300)))
    with store.read() as state:
        status, stored = state.sources.get(MODEL).status, state.alerts.get("al_1")
    assert math.isnan(status.pop("nan"))
    assert list(status.items()) == [("b", [math.inf, -math.inf, 2**62, 0.1 + 0.2]), ("a", TEXTS)]
    assert (stored.observed, stored.impact, stored.expected) == (None, -math.inf, (-math.inf, 1e-300))


def test_alerts_are_found_in_one_order_even_if_they_fired_together(store):
    b, a = alert("al_b", incident="in_1"), alert("al_a", incident="in_1", resolved_at=20)
    c = alert("al_c", 2**40, OTHER, 2**41, incident="in_2")
    with store.write() as state:
        for each in (c, b, a, replace(b, summary="changed"), b):
            state.alerts.save(each)
    with store.read() as state:
        found = state.alerts
        assert found.find() == [c, b, a]
        assert found.find(before=(10, "al_b"), limit=5) == found.find(sources=[MODEL], firing=False) == [a]
        assert found.open_since(MODEL, 20) == found.of_incidents(["in_1"], None) == [a, b]
        assert found.begun_between(-FOREVER, FOREVER) == [a, b, c]
        assert found.incident_ids(None, None, None, None) == ["in_2", "in_1"]
        assert found.incident_ids(None, True, None, 5) == found.incident_ids(None, None, (2**40, "in_2"), 5) == ["in_1"]
        assert found.incident_ids([], None, None, None) == []


def test_the_newest_mark_stands(store):
    with store.write() as state:
        for id_, kind in [("al_1", "false"), ("al_2", "false"), ("al_1", "unmarked"), ("al_2", "expected")]:
            state.alerts.save(alert(id_))
            state.actions.add(MODEL, alert(id_), Action(kind, 5))
    with store.read() as state:
        assert [(mark.alert, mark.action.kind) for mark in state.actions.marks(before=2**62)] == [("al_2", "expected")]
        assert [action.kind for action in state.alerts.get("al_1").actions] == ["false", "unmarked"]


def test_each_destination_gets_its_oldest_message_first_and_numbers_pass_32_bits(store):
    with store.write() as state:
        state.outbox.add(["a", "b"], "al_1", {"type": "first"}, 7)
        state.outbox.add(["a"], "al_1", {"type": "second"}, 8)
        state.outbox.attempted(state.outbox.head("a"), "delivered", 9, None)
        state.connection.exec_driver_sql("UPDATE outbox SET number = number + 4294967296")
    with store.read() as state:
        assert [state.outbox.head(to).message["type"] for to in "ab"] == ["second", "first"]
        assert state.outbox.backlog() == {"a": (1, 8), "b": (1, 7)}
        assert len(state.outbox.find(before=2**32 + 3)) == 2


def test_timelines_replace_and_clear_by_time(store):
    with store.write() as state:
        state.summaries.put(MODEL, {-FOREVER: b"\0\xff", 1: b"old", 2: b"", FOREVER - 1: None})
        state.summaries.put(MODEL, {1: b"new"})
        state.summaries.clear(MODEL, (2, 3))
        state.points.put(MODEL, "pulse", {5: {"volume": [1.5, None]}})
        state.artifacts.put(MODEL, "a", b"1")
        state.artifacts.keep_only(MODEL, ())
    with store.read() as state:
        assert dict(state.summaries.between(MODEL, ALL_TIME)) == {-FOREVER: b"\0\xff", 1: b"new", FOREVER - 1: None}
        assert state.summaries.at(MODEL, range(6000)) == {1: b"new"}
        assert list(state.points.between(MODEL, "pulse", ALL_TIME)) == [(5, {"volume": [1.5, None]})]
        assert state.artifacts.get(MODEL, "a") is None


def test_kserve_events_are_kept_once_and_wait_for_each_other(store):
    request, response = (
        KServeEvent(MODEL, "call", side, 1, 10, [{"id": "x"}, {"id": "y"}]) for side in ("request", "response")
    )
    with store.write() as state:
        state.kserve_events.add([response, response, replace(request, call="unanswered")])
        assert state.kserve_events.ready(10, 0) == []
        state.kserve_events.add([request, response])
        assert state.kserve_events.ready(10, 0) == [[request, response]]
        assert state.kserve_events.drop_requests(10) == {MODEL: 1}
        assert state.kserve_events.erase(MODEL, ["x"]) == 1
        assert [event.rows for event in state.kserve_events.ready(10, 0)[0]] == [[None, {"id": "y"}]] * 2
        state.kserve_events.remove([request, response])
        assert (state.kserve_events.size(), state.kserve_events.oldest()) == (0, None)


def test_downtime_is_when_no_replica_was_up(store):
    with store.write() as state:
        for span in [(0, 5), (0, 100), (10, 20), (30, 40), (90, 110), (120, 130)]:
            state.uptime.extend(*span)
        assert state.uptime.gaps() == [(110, 120)]


def test_erasing_and_forgetting_reach_every_table_and_no_other_source(store):
    message = {"data": {"model": "m", "examples": ["x", "y"]}}
    with store.write() as state:
        for source in (MODEL, OTHER):
            state.sources.set(source, progress={})
            state.alerts.save(alert(source.key, source=source, examples=["x", "y"]))
        state.outbox.add(["pager"], MODEL.key, message, 0)
        state.notification_log.put(LogEntry("pager", MODEL.key, "slack", 0, message))
        state.silences.add(Silence("si_1", Matcher(model="m"), 0, 10, None, None))
        state.maintenance.erase(MODEL, ["x"])
        state.maintenance.expire_messages(FOREVER)
        assert [each.examples for each in state.alerts.find()] == [["y"], ["x", "y"]]
        assert state.outbox.head("pager").message == state.notification_log.all()[0].data != message
        state.forget(MODEL)
        assert list(state.sources.statuses()) == [each.source for each in state.alerts.find()] == [OTHER]
        assert state.outbox.head("pager")
        assert [silence.matcher for silence in state.silences.active(9)] == [Matcher(model="m")]
