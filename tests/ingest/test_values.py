"""What values mean. Each case runs alone and among enough rows to take the columnar path."""

import json
from datetime import UTC, datetime
from math import inf, isnan, nan
from zoneinfo import ZoneInfo

import pytest

from driftline.domain.times import rfc3339
from driftline.ingest import BadInput, Dialect, canonical, check_name, read_body

NOW = datetime(2025, 12, 1, tzinfo=UTC)
BERLIN = ZoneInfo("Europe/Berlin")


@pytest.fixture(params=[1, 200], ids=["alone", "batched"])
def read(request, monkeypatch):
    """The rows kept, without their nulls, and the errors."""
    if request.param > 1:
        monkeypatch.setattr("driftline.ingest.columns.FEW", 0)

    def read(*rows, kind="predictions", **dialect):
        body = json.dumps(rows * request.param).encode()
        batch = read_body(body, "application/json", None, kind, Dialect(**dialect), NOW)
        kept = batch.table.slice(0, len(batch.table) // request.param).to_pylist()
        errors = [error for error in batch.errors if error.row <= len(rows)]
        return [{name: value for name, value in row.items() if value is not None} for row in kept], errors

    return read


@pytest.mark.parametrize(
    ("spellings", "meant"),
    [
        ([7, 7.0, "7", "7.0", " 7 ", "7e0"], "7"),
        ([True, "True", "TRUE", "true"], "true"),
        ([0, -0.0, "0.00"], "0"),
        ([0.00001, "1E-5"], "1e-05"),
        ([123456789012.0, "123456789012"], "123456789012"),
        (["007"], "007"),
        (["Cafe\u0301 noir", "Caf\u00e9\u00a0noir "], "Caf\u00e9 noir"),
    ],
)
def test_classes_compare_by_meaning(read, spellings, meant):
    for spelling in spellings:
        assert canonical(spelling) == meant
        assert read({"prediction": spelling, "label": spelling}) == ([{"prediction": meant, "label": meant}], [])


@pytest.mark.parametrize(
    ("sent", "kept"), [(7, "7"), (7.0, "7"), ("7.0", "7"), ("007", "007"), (2**70, str(2**70)), ("12e45", "12e45")]
)
def test_ids_keep_every_digit(read, sent, kept):
    assert read({"id": sent, "label": 1}, kind="labels")[0] == [{"id": kept, "label": "1"}]


def test_a_version_stays_as_written(read):
    rows, _ = read(*({"prediction": 1, "version": version} for version in ("1.10", 2, 2.5)))
    assert [row["version"] for row in rows] == ["1.10", "2", "2.5"]


@pytest.mark.parametrize(
    ("sent", "kept"),
    [
        ("41.5", {"number:x": 41.5}),
        ("-Infinity", {"number:x": -inf}),
        ("02134", {"text:x": "02134"}),
        (2**53 + 1, {"text:x": "9007199254740993"}),
        ("12e45678", {"text:x": "12e45678"}),
        (True, {"text:x": "true"}),
        ("True", {"text:x": "true"}),
        ("NA", {"text:x": "NA"}),
        ([1, "a"], {"text:x": '[1,"a"]'}),
        ({"a": {"b": 1}}, {"number:x.a.b": 1}),
        (None, {}),
        ("", {}),
        ("null", {}),
    ],
)
def test_a_feature_value_is_a_number_or_text_or_missing(read, sent, kept):
    assert read({"prediction": 1, "x": sent})[0] == [{"prediction": "1", **kept}]
    assert read({"prediction": 1, "features": {"x": sent}})[0] == [{"prediction": "1", **kept}]


def test_non_finite_numbers_cost_no_row_and_differ_from_missing(read):
    rows, errors = read(*({"prediction": 1, "x": x} for x in (2, None, nan, inf, 4)))
    two, missing, not_a_number, infinite, four = (row.get("number:x") for row in rows)
    assert (two, missing, isnan(not_a_number), infinite, four, errors) == (2, None, True, inf, 4, [])


@pytest.mark.parametrize(("odd", "kept"), [("forty", "forty"), (True, "true")])
def test_one_value_of_another_type_changes_no_other_row(read, odd, kept):
    rows, _ = read(*({"prediction": 1, "age": age} for age in (39.5, odd, 41)))
    assert [(row.get("number:age"), row.get("text:age")) for row in rows] == [(39.5, None), (None, kept), (41, None)]


@pytest.mark.parametrize("value", [87, -0.1, "high", nan, True])
def test_a_probability_off_its_scale_is_refused_with_the_range(read, value):
    rows, errors = read({"score": value}, {"score": 1}, {"proba": {"a": value, "b": 0.5}})
    assert rows == [{"score": 1}]
    assert [(error.row, error.field) for error in errors] == [(1, "score"), (3, "proba.a")]
    assert all("from 0 to 1" in error.detail for error in errors)


def test_a_prediction_may_follow_from_proba(read):
    rows, errors = read(
        {"proba": {"cat": 0.2, "dog": 0.8}},
        {"proba.1.0": 0.6, "proba.0": 0.4},
        {"prediction": "cat", "proba": '{"cat": 0.2, "dog": 0.8}'},
        {"proba": {"cat": 0.1}},
        {"proba": [0.2, 0.8]},
        {"age": 3},
    )
    assert [row["prediction"] for row in rows] == ["dog", "1", "cat"]
    assert [(error.row, error.field) for error in errors] == [(4, "prediction"), (5, "proba"), (6, "prediction")]


@pytest.mark.parametrize("label", [None, nan, "", "NaN"])
def test_an_empty_label_is_absent_inline_and_an_error_alone(read, label):
    assert read({"prediction": 1, "label": label}) == ([{"prediction": "1"}], [])
    assert read({"id": "a", "label": label}, kind="labels")[1][0].field == "label"


def test_regression_needs_finite_numbers(read):
    sent = {"prediction": "2.50"}, {"prediction": inf}, {"prediction": 1, "label": "cat"}, {"score": 0.5}
    rows, errors = read(*sent, numeric_target=True)
    assert rows == [{"prediction": "2.5"}]
    assert [error.field for error in errors] == ["prediction", "label", "prediction"]


def test_fields_match_in_any_case_and_features_keep_theirs(read):
    rows, _ = read({" Prediction ": 1, "Age": 3, "model": "m", "features": {"score": 700}}, {"prediction": 0})
    assert rows == [{"prediction": "1", "number:Age": 3, "number:score": 700}, {"prediction": "0"}]


def test_two_values_for_one_name_are_refused(read):
    rows, [error] = read({"prediction": 1, "age": 3, "features": {"age": 4}})
    assert (rows, error.field) == ([], "age")


def test_a_team_keeps_its_own_column_names(read):
    columns = {"prediction": "out.Y", "score": "p", "id": "request", "features": "inputs"}
    rows, _ = read({"request": 1, "out": {"y": 0}, "p": 0.25, "score": 700, "inputs": {"a": 2}}, columns=columns)
    assert rows == [{"id": "1", "prediction": "0", "score": 0.25, "number:score": 700, "number:a": 2}]
    assert read({"id": 1, "label": 0}, kind="labels", columns=columns)[0] == [{"id": "1", "label": "0"}]


def test_embeddings_are_lists_of_finite_numbers(read):
    rows, errors = read(*({"score": 1, "embedding": e} for e in ([1, 0.5], "[1, 0.5]", [nan], ["a"], "[1 2]")))
    assert [row["embedding"] for row in rows] == [[1, 0.5], [1, 0.5]]
    assert [error.field for error in errors] == ["embedding"] * 3


@pytest.mark.parametrize(
    "spelling",
    [
        "2025-03-17T15:00:00Z",
        "2025-03-17t15:00:00z",
        "2025-03-17 20:30:00+0530",
        "2025-03-17T15:00:00.000000999Z",
        "2025-03-17 15:00:00 UTC",
        "2025-03-17 16:00",
        "2025/03/17 16:00",
        "17.03.2025 16:00",
        "17/03/2025 16:00:00",
        "3/17/25 4:00 PM",
        "17-Mar-2025 16:00",
        "March 17, 2025 4pm",
        "Mon, 17 Mar 2025 15:00:00 GMT",
        "Mon Mar 17 2025 17:00:00 GMT+0200 (Eastern European Standard Time)",
        "20250317T150000Z",
        20250317160000,
        1742223600,
        1742223600.0,
        "1742223600000",
        1742223600000000000,
    ],
)
def test_spellings_of_one_moment(read, spelling):
    [row], _ = read({"score": 1, "timestamp": spelling}, zone=BERLIN)
    assert rfc3339(row["timestamp"]) == "2025-03-17T15:00:00Z"


@pytest.mark.parametrize(
    ("spelling", "cause"),
    [
        ("2099-01-01T00:00:00Z", "ahead"),
        ("0001-01-01T00:00:00Z", "before 1970"),
        ("03/04/2025", "date_order"),
        ("2025-03-17 10:00 CST", "offset"),
        ("2025-02-30T00:00:00Z", "must be a time"),
        (45733.625, "spreadsheet"),
        ("March 17", "must be a time"),
        ("15:00", "must be a time"),
        (inf, "must be a time"),
        (True, "must be a time"),
    ],
)
def test_a_time_that_cannot_be_trusted_costs_only_its_row(read, spelling, cause):
    rows, [error] = read({"score": 1, "timestamp": spelling}, {"score": 1, "timestamp": "1970-01-01T00:00:00Z"})
    assert (rows, error.field) == ([{"score": 1, "timestamp": 0}], "timestamp")
    assert cause in error.detail


@pytest.mark.parametrize(("day_first", "date"), [(True, "2025-04-03"), (False, "2025-03-04")])
def test_the_date_order_setting_settles_a_date(read, day_first, date):
    [row], _ = read({"score": 1, "timestamp": "03/04/2025"}, day_first=day_first)
    assert rfc3339(row["timestamp"]).startswith(date)


def test_clock_changes_lose_no_rows(read):
    rows, _ = read(*({"score": 1, "timestamp": t} for t in ("2025-03-30 02:30", "2025-10-26 02:30")), zone=BERLIN)
    assert [rfc3339(row["timestamp"]) for row in rows] == ["2025-03-30T01:30:00Z", "2025-10-26T00:30:00Z"]


def test_kpis_come_long_or_wide_each_in_its_own_zone(read):
    rows, errors = read(
        {"timestamp": "2025-03-17", "orders": 5, "revenue": "7.5", "refunds": ""},
        {"name": "orders", "value": 6},
        {"timestamp": "2025-03-18", "orders": nan, "revenue": 8},
        {"name": "orders", "value": inf},
        {"value": 1},
        kind="kpis",
        zones={"revenue": BERLIN},
    )
    assert [(row["name"], row["value"], "timestamp" in row and rfc3339(row["timestamp"])) for row in rows] == [
        ("orders", 5, "2025-03-17T00:00:00Z"),
        ("revenue", 7.5, "2025-03-16T23:00:00Z"),
        ("orders", 6, False),
        ("revenue", 8, "2025-03-17T23:00:00Z"),
    ]
    assert [(error.row, error.field) for error in errors] == [(3, "orders"), (4, "value"), (5, "name")]


def test_an_event_needs_text(read):
    rows, [error] = read({"text": "v2 is out", "kind": "deploy", "model": "loans"}, {"kind": "deploy"}, kind="events")
    assert (rows, error.field) == ([{"text": "v2 is out", "kind": "deploy", "model": "loans"}], "text")


@pytest.mark.parametrize("name", ["", " ", "a" * 201, "a\nb"])
def test_unusable_names_are_refused(name):
    with pytest.raises(BadInput, match="model"):
        check_name(name, "model")
