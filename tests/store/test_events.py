"""What any event store must do."""

from concurrent.futures import wait

import duckdb
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from driftline.domain.rows import MAX_FEATURES
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, HOUR
from driftline.store.errors import LimitReached, StoreUnavailable
from driftline.store.events import EventStore, ReferencePart
from writes import ALWAYS, NOW, add, write


@pytest.fixture
def store(place):
    return place.open()


def predictions(store, *columns):
    return [tuple(row[c] for c in columns) for batch in store.predictions("m", ALWAYS) for row in batch.to_pylist()]


def labelled(store, known_by=FOREVER):
    return [(row["prediction"], row["label"]) for row in store.labelled("m", ALWAYS, known_by).to_pylist()]


def test_the_first_copy_of_a_prediction_stays(store):
    first = {"id": "a", "timestamp": 5, "prediction": "first"}
    assert add(store, "predictions", [first, first | {"prediction": "second"}]) == 1
    assert (
        add(
            store, "predictions", [first | {"prediction": "third"}, first | {"version": "v2"}, first | {"timestamp": 6}]
        )
        == 2
    )
    assert predictions(store, "prediction") == [("first",)] * 3


def test_an_undated_row_is_a_retry_if_identical_within_a_day(store):
    row = {"id": "a", "prediction": "1", "number:x": 1.0, "text:y": "b"}
    assert add(store, "predictions", [row]) == 1
    retry = [dict(reversed(row.items())), row | {"number:x": 2.0, "number:z": 3.0}]
    assert add(store, "predictions", retry, at=NOW + HOUR) == 1
    assert add(store, "predictions", [row], at=NOW + 25 * HOUR) == 1


@pytest.mark.parametrize(
    ("kind", "row"),
    [("predictions", {"prediction": "1"}), ("kpis", {"name": "k", "value": 1.0}), ("events", {"text": "x"})],
)
def test_rows_without_an_id_all_count_unless_their_request_is_repeated(store, kind, row):
    assert [add(store, kind, [row, row], key=key) for key in (None, None, "k1", "k1", "k2")] == [2, 2, 2, 0, 2]


def test_a_label_may_arrive_before_its_prediction(store):
    add(store, "labels", [{"id": "order-7", "label": "fraud"}])
    add(store, "predictions", [{"id": "order-7", "prediction": "genuine"}], at=NOW + HOUR)
    assert labelled(store) == [("genuine", "fraud")]


def test_a_reused_id_takes_its_label_in_each_version_on_the_latest_prediction_before_it(store):
    rows = [("v1", 10, "jan"), ("v1", 20, "feb"), ("v1", 30, "mar"), ("v2", 40, "later")]
    add(store, "predictions", [{"id": "c", "version": v, "timestamp": t, "prediction": p} for v, t, p in rows])
    add(store, "labels", [{"id": "c", "timestamp": 25, "label": "x"}])
    assert labelled(store) == [("feb", "x"), ("later", "x")]


def test_the_newest_label_wins_from_when_it_was_known(store):
    add(store, "predictions", [{"id": "a", "timestamp": 10, "prediction": "p", "label": "inline"}])
    add(
        store,
        "labels",
        [{"id": "a", "timestamp": 30, "label": "last"}, {"id": "a", "timestamp": 20, "label": "middle"}],
    )
    assert [labelled(store, time) for time in (10, 15, 25, 35)] == [
        [],
        [("p", "inline")],
        [("p", "middle")],
        [("p", "last")],
    ]
    [changes] = store.label_changes("m", [(15, 35)], FOREVER)
    assert sorted((c["previous"], c["label"]) for c in changes.to_pylist()) == [
        ("inline", "middle"),
        ("middle", "last"),
    ]


def test_a_correction_can_be_undone(store):
    add(store, "predictions", [{"id": "a", "prediction": "p"}])
    assert add(store, "labels", [{"id": "a", "label": label} for label in "0010"]) == 3
    assert labelled(store) == [("p", "0")]


def test_a_reference_replaces_the_old_one_only_when_complete(store):
    def current():
        [stored] = store.references("m")
        return store.reference("m", stored, 100)[0]["prediction"].to_pylist()

    add(store, "reference", [{"prediction": "old"}], part=ReferencePart("u1"))
    add(store, "reference", [{"prediction": "b"}], part=ReferencePart("u2", 2, last=True))
    assert add(store, "reference", [{"prediction": "b"}], part=ReferencePart("u2", 2, last=True)) == 0
    assert current() == ["old"]
    add(store, "reference", [{"prediction": "a"}], part=ReferencePart("u2", 1, last=False))
    assert sorted(current()) == ["a", "b"]


def test_names_stay_text(store):
    names = ["number:Age", "number:age", 'text:x"; DROP TABLE models; --']
    add(store, "predictions", [dict(zip(names, [1.0, 2.0, "y"], strict=True))])
    add(store, "predictions", [{"prediction": "1"}], model="'; --")
    assert predictions(store, *names) == [(1, 2, "y")]
    assert set(store.newest()) == {Source("model", "m"), Source("model", "'; --")}


def test_writes_that_share_a_commit_get_their_own_receipts_and_failures(store):
    too_wide = write("predictions", [{f"number:f{n}": 1.0 for n in range(MAX_FEATURES + 1)}])
    writes = [write("predictions", [{"id": str(n // 2), "timestamp": 1}]) for n in range(40)]
    futures = [store.write(entry) for entry in [*writes[:20], too_wide, *writes[20:]]]
    wait(futures)
    assert isinstance(futures.pop(20).exception(), LimitReached)
    assert [future.result().accepted for future in futures] == [1, 0] * 20


def test_rows_and_columns_outlive_the_process(store, place):
    add(store, "predictions", [{"id": "a", "number:x": 1.0}])
    add(store, "predictions", [{"id": "b", "text:x": "two"}])
    store = place.reopen()
    assert predictions(store, "id", "number:x", "text:x") == [("a", 1, None), ("b", None, "two")]
    assert add(store, "predictions", [{"id": "a", "number:x": 1.0}]) == 0


def test_a_file_from_a_newer_release_is_refused(tmp_path):
    EventStore(tmp_path / "e.duckdb").close()
    with duckdb.connect(tmp_path / "e.duckdb") as db:
        db.execute("UPDATE format SET version = 99")
    with pytest.raises(StoreUnavailable, match="newer release"):
        EventStore(tmp_path / "e.duckdb")


@settings(max_examples=6, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck))
@given(st.data())
def test_order_batching_and_retries_change_nothing(store, data):
    rows = [("predictions", {"id": str(n % 3), "timestamp": 10 * n, "prediction": str(n)}) for n in range(6)]
    rows += [("labels", {"id": str(n % 3), "timestamp": 10 * n + 5, "label": str(n)}) for n in (0, 1, 3, 5)]
    sent = data.draw(st.permutations(rows + data.draw(st.lists(st.sampled_from(rows), max_size=5))))
    size = data.draw(st.integers(1, 6))
    store.delete(Source("model", "m"))
    for start in range(0, len(sent), size):
        for kind in ("labels", "predictions"):
            add(store, kind, [row for its_kind, row in sent[start : start + size] if its_kind == kind])
    assert len(predictions(store, "id")) == 6
    assert sorted(labelled(store)) == [(n, n) for n in "0135"]


def test_retries_and_labels_find_rows_from_before_a_restart(store, place):
    rows = [{"id": "a", "timestamp": 5, "version": "v1", "prediction": "p"}, {"id": "b", "embedding": [0.5]}]
    sent = [("predictions", rows, None), ("labels", [{"id": "a", "label": "x"}], None), ("predictions", [{}], "key")]
    assert [add(store, kind, rows, key=key) for kind, rows, key in sent] == [2, 1, 1]
    store = place.reopen()
    assert [add(store, kind, rows, key=key, at=NOW - 1) for kind, rows, key in sent] == [0, 0, 0]
    assert add(store, "predictions", [{"id": "b", "embedding": [0.25]}]) == 1
    assert labelled(store) == [("p", "x")]


def test_what_a_model_lacked_shows_as_soon_as_it_comes(store):
    def tables():
        found = store.labelled("m", ALWAYS, also=["text:t"]), store.versions("m", ALWAYS[0], FOREVER)
        return *found, store.refusals("m", ALWAYS[0]), store.label_arrivals("m", 0, FOREVER, HOUR)

    add(store, "predictions", [{"id": "a", "proba:x": 0.5, "text:t": "u"}])
    before = tables()
    assert not any([*before, store.references("m")])
    add(store, "predictions", [{"id": "b", "label": "x", "version": "v1"}], refused={"score": 1})
    add(store, "labels", [{"id": "a", "label": "y"}])
    add(store, "reference", [{"prediction": "x"}], part=ReferencePart("u"))
    assert [len(found) for found in (*tables(), store.references("m"))] == [2, 1, 2, 1, 1]
    assert [table.schema for table in before] == [table.schema for table in tables()]
