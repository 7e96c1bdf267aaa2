"""Feature names that do not recur take no column, and lose no value."""

import math

import pytest

from driftline.domain.sources import Source
from driftline.domain.times import FOREVER
from driftline.store.events import ReferencePart, RowFilter
from writes import ALWAYS, add

MODEL = Source("model", "m")


def row(id_, **features):
    return {"id": str(id_), "prediction": "1", "label": "1", "number:age": 40.0} | features


def one_offs(count=100):
    return [row(f"one-off-{n}", **{f"number:seen_{n}": 1.0}) for n in range(count)]


def values(store, column):
    return [value for batch in store.predictions("m", ALWAYS) for value in batch[column].drop_null().to_pylist()]


def test_one_off_names_take_no_column_and_a_feature_that_recurs_keeps_its_first_values(place):
    store = place.open()
    add(store, "predictions", one_offs())
    first = [row(n, **{"number:income": [n / 3, math.inf][n % 2], "text:city": f'"Ål\0{n}'}) for n in range(12)]
    assert add(store, "predictions", first) == 12
    assert store.columns("m") == ["number:age"]
    assert [name for name in next(store.predictions("m", ALWAYS)).column_names if ":" in name] == ["number:age"]

    assert add(store, "predictions", first) == 0, "a retry is known although its features now have columns"
    add(store, "predictions", [row("next", **{"text:income": "unknown"})])
    store = place.reopen()
    assert store.columns("m") == ["number:age", "number:income", "text:city", "text:income"]
    for column in ("number:income", "text:city"):
        sent = [each[column] for each in first]
        assert values(store, column) == sent
        assert store.labelled("m", ALWAYS, also=[column])[column].drop_null().to_pylist() == sent
        assert store.rows_by_id("m", ["3"], ALWAYS[0])[column].to_pylist() == [sent[3]]


@pytest.mark.parametrize("place", ["duckdb"], indirect=True)
@pytest.mark.parametrize("rows", [1, 25], ids=["a name for each row", "a name for each batch"])
def test_names_that_come_once_in_many_requests_stop_widening_a_model(place, rows, monkeypatch):
    monkeypatch.setattr("driftline.store.events.column_policy.FREE_FEATURES", 6)
    monkeypatch.setattr("driftline.store.events.column_policy._ONE_WRITE_COLUMNS", 3)
    store = place.open()
    for batch in range(20):
        add(store, "predictions", [row(f"{batch}-{n}", **{f"number:batch_{batch}": 1.0}) for n in range(rows)])
    assert len(store.columns("m")) <= 9
    for batch in "ab":
        add(store, "predictions", [row(f"{batch}-{n}", **{"number:income": 5.0}) for n in range(10)])
    assert values(store, "number:income") == [5.0] * 20


@pytest.mark.parametrize("place", ["duckdb"], indirect=True)
def test_a_wide_models_first_row_and_its_reference_get_their_columns_at_once(place):
    store = place.open()
    add(store, "predictions", [row(0, **{f"number:f{n}": 1.0 for n in range(200)})])
    add(store, "reference", [row(0, **{"number:new": 1.0})], part=ReferencePart("u"))
    assert len(store.columns("m")) == 202


def test_features_whose_rows_have_gone_give_up_their_columns(place):
    store = place.open()
    add(store, "predictions", one_offs())
    for day in (1, 2):
        add(store, "predictions", [row(n, timestamp=day, **{f"number:day_{day}": 1.0}) for n in range(20)])
    store.maintenance.expire(MODEL, (1, 2), FOREVER, FOREVER)
    store.maintenance.expire_leftovers("m", 2)
    assert store.columns("m") == ["number:age", "number:day_2"]
    store.maintenance.erase(MODEL, RowFilter(span=(2, 3)))
    store = place.reopen()
    add(store, "predictions", [row(n, **{"number:day_3": 3.0}) for n in range(20)])
    assert (store.columns("m"), values(store, "number:day_3")) == (["number:age", "number:day_3"], [3.0] * 20)
    if place.state is None:
        physical = [name for name, *_ in store.database.ask("DESCRIBE predictions_1") if name[1:].isdigit()]
        assert physical == list(store.database.tables("m").columns.values())
