"""A value means the same whatever its Arrow type, unit, width or encoding: what the same value means in JSON."""

import io
import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from functools import cache
from uuid import UUID
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from driftline.ingest import Dialect, read_body
from driftline.ingest.columns import FEW
from driftline.ingest.files import file_parts

NOW = datetime(2025, 12, 1, tzinfo=UTC)
MOMENT = datetime(2025, 3, 17, 15, tzinfo=UTC)
BERLIN = Dialect(zone=ZoneInfo("Europe/Berlin"))
UNITS = ("s", "ms", "us", "ns")
INTEGERS = [pa.type_for_alias(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = [pa.float16(), pa.float32(), pa.float64()]
DECIMALS = [pa.decimal32(5, 2), pa.decimal64(12, 4), pa.decimal128(20, 10), pa.decimal256(50, 30)]
TEXTS = [pa.string(), pa.large_string(), pa.string_view()]
BYTES = [pa.binary(), pa.large_binary(), pa.binary_view(), pa.binary(4)]
LISTS = [pa.list_, pa.large_list, pa.list_view, pa.large_list_view, lambda kind: pa.list_(kind, 2)]


def arrays(value, *kinds):
    """The value between two nulls."""
    return [pa.array([None, value, None], kind) for kind in kinds]


def extended(value, kind):
    return [pa.ExtensionArray.from_storage(kind, *arrays(value, kind.storage_type))]


def encoded(array):
    return [
        pa.DictionaryArray.from_arrays(pa.array([None, 0, None], pa.int8()), array[1:2]),
        pa.RunEndEncodedArray.from_arrays([1, 2, 3], array),
    ]


def unions(array):
    codes, children = pa.array([0, 1, 0], pa.int8()), [pa.nulls(3, pa.int8()), array]
    return [
        pa.UnionArray.from_sparse(codes, children),
        pa.UnionArray.from_dense(codes, pa.array([0, 1, 1], pa.int32()), children),
    ]


def periods(text, frequency):
    return [pa.array(pd.PeriodIndex([None, text, None], freq=frequency))]


DURATIONS = arrays(timedelta(seconds=90), *map(pa.duration, UNITS))
SAME = [
    (None, arrays(None, pa.null())),
    (True, arrays(True, pa.bool_()) + extended(1, pa.bool8())),
    (1, arrays(1, *INTEGERS, *DECIMALS) + encoded(*arrays(1, pa.int8())) + unions(*arrays(1, pa.int8()))),
    (0, arrays(0, *DECIMALS)),
    (1200, arrays(1200, pa.decimal128(5, -2))),
    (2**63 + 1, arrays(2**63 + 1, pa.uint64(), pa.decimal128(30, 2))),
    (0.1, arrays(0.1, *FLOATS) + arrays(Decimal("0.1"), *DECIMALS) + encoded(*arrays(0.1, pa.float32()))),
    (1234567.891, arrays(1234567.891, pa.float64()) + arrays(Decimal("1234567.891"), *DECIMALS[1:])),
    ("east", arrays("east", *TEXTS) + arrays(b"east", *BYTES) + extended('"east"', pa.json_())),
    ("east", [*encoded(*arrays("east", pa.string_view())), *unions(*arrays("east", pa.string()))]),
    ("east", extended("east", pa.opaque(pa.string(), "citext", "postgresql"))),
    ("ff00ff00", arrays(b"\xff\0\xff\0", *BYTES)),
    (str(UUID(int=7)), extended(UUID(int=7).bytes, pa.uuid())),
    ("2025-03-17", arrays(date(2025, 3, 17), pa.date32(), pa.date64()) + periods("2025-03-17", "D")),
    ("2025-03-01", periods("2025-03", "M")),
    ("2025-03-17T15:00:00", arrays(MOMENT, *map(pa.timestamp, UNITS)) + periods("2025-03-17 15:00", "h")),
    ("2025-03-17T15:00:00Z", arrays(MOMENT, *(pa.timestamp(unit, "Asia/Tokyo") for unit in UNITS))),
    ("15:30:00", arrays(time(15, 30), *map(pa.time32, UNITS[:2]), *map(pa.time64, UNITS[2:]))),
    ("15:30:00.250000", arrays(time(15, 30, 0, 250_000), pa.time32("ms"), pa.time64("ns"))),
    (90.0, DURATIONS + encoded(DURATIONS[1]) + unions(DURATIONS[3])),
    (0.25, arrays(timedelta(milliseconds=250), *map(pa.duration, UNITS[1:]))),
    (2_764_803.0, arrays((1, 2, 3 * 10**9), pa.month_day_nano_interval())),
    ([0.1, 0.5], arrays([0.1, 0.5], *(listed(kind) for listed in LISTS for kind in FLOATS[1:]))),
    ([0.1, 0.5], arrays([0.1, 0.5], pa.list_(pa.float16()))),
    ("[0.1, 0.5]", extended("[0.1, 0.5]", pa.json_())),
    ([0.1, 0.5], arrays([Decimal("0.1"), Decimal("0.5")], pa.list_(DECIMALS[2]))),
    ([0.1, 0.5], extended([0.1, 0.5], pa.fixed_shape_tensor(pa.float32(), [2]))),
    ([90.0], arrays([timedelta(seconds=90)], *(pa.list_(pa.duration(unit)) for unit in UNITS))),
    (["a"], arrays([b"a"], pa.list_(pa.binary())) + arrays(["a"], pa.list_(pa.dictionary(pa.int8(), pa.string())))),
    (["2025-03-17T15:00:00Z"], arrays([MOMENT], *(pa.list_(pa.timestamp(unit, "Asia/Tokyo")) for unit in UNITS))),
    ({"a": 0.1}, arrays({"a": 0.1}, pa.struct({"a": pa.float32()}), pa.map_(pa.string(), pa.float32()))),
    ([{"a": 0.1}], arrays([{"a": 0.1}], pa.list_(pa.struct({"a": pa.float32()})))),
    ([{"a": 0.1}], arrays([{"a": 0.1}], pa.list_(pa.map_(pa.string(), pa.float32())))),
]
CASES = [pytest.param(value, array, id=f"{value} as {array.type}") for value, some in SAME for array in some]

# Arrow cannot write these to Parquet, or with nulls, or without losing their type.
NOT_IN_PARQUET = ("union", "interval", "run_end", "-2)", "values=string_view", "values=duration", "fixed_s")
PREDICTION = {"prediction": "yes"}
PLACES = {
    "predictions": (PREDICTION, "x features id timestamp version prediction score proba proba.yes label embedding"),
    "labels": ({"id": "a", "label": "yes"}, "id"),
    "kpis": ({"name": "sales", "value": 1}, "name value"),
    "events": ({"text": "deployed"}, "text kind"),
}


def outcome(body, form, kind="predictions"):
    batch = read_body(body, f"application/{form}", None, kind, BERLIN, NOW)
    return batch.table.to_pylist(), batch.refused_fields


@cache
def from_json(body, kind):
    return outcome(body, "json", kind)


def as_arrow(table):
    sink = io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def as_parquet(table, **options):
    sink = io.BytesIO()
    pq.write_table(table, sink, **options)
    return sink.getvalue()


def as_json(rows):
    return json.dumps(rows).encode()


def test_the_cases_hold_every_type_that_pyarrow_can_make():
    every = {getattr(pa.lib, name) for name in dir(pa.lib) if name.startswith("Type_")}
    without_arrays = {pa.lib.Type_INTERVAL_MONTHS, pa.lib.Type_INTERVAL_DAY_TIME}
    assert every - without_arrays <= {array.type.id for _, some in SAME for array in some}


@pytest.mark.parametrize(("value", "array"), CASES)
def test_a_value_means_the_same_in_every_field(value, array, monkeypatch):
    for kind, (rest, fields) in PLACES.items():
        for field in fields.split():
            expected = from_json(as_json([rest | {field: cell} for cell in (None, value, None)]), kind)
            body = as_arrow(pa.table({name: [cell] * 3 for name, cell in rest.items()} | {field: array}))
            for few in (FEW, 0):  # value by value, and by column
                monkeypatch.setattr("driftline.ingest.columns.FEW", few)
                assert outcome(body, "arrow", kind) == expected, (kind, field, few)


@pytest.mark.parametrize(("value", "array"), CASES)
def test_a_value_means_the_same_from_a_file_that_is_sent_in_parts(value, array, tmp_path, monkeypatch):
    monkeypatch.setattr("driftline.ingest.formats.arrow_rows.CHUNK_ROWS", 1)
    table = pa.table({"prediction": ["yes"] * 3, "x": array})
    files = {"rows.arrow": as_arrow(table)}
    if not any(word in str(array.type) for word in NOT_IN_PARQUET):
        files["rows.parquet"] = as_parquet(table)
    expected = [outcome(as_json(PREDICTION | {"x": cell}), "json") for cell in (None, value, None)]
    for name, content in files.items():
        (tmp_path / name).write_bytes(content)
        assert [outcome(part.body, "arrow") for part in file_parts(tmp_path / name, "predictions")] == expected


def test_bytes_that_are_not_text_leave_their_neighbours_alone():
    rows, _ = outcome(as_arrow(pa.table({"score": [1, 1], "x": [b"east", b"\xff"]})), "arrow")
    assert [row["text:x"] for row in rows] == ["east", "ff"]


def test_parquet_intervals_are_seconds_and_endless_dates_are_dates(tmp_path):
    columns = "1 score, [interval 1 hour] waits, {'a': 'x', 'b': interval 90 second} trip, 'infinity'::date ends"
    duckdb.sql(f"SELECT {columns}").write_parquet(str(tmp_path / "rows.parquet"))
    same = {"score": 1, "waits": [3600.0], "trip": {"a": "x", "b": 90}, "ends": "9999-12-31"}
    assert outcome((tmp_path / "rows.parquet").read_bytes(), "parquet") == outcome(as_json(same), "json")


def test_sparks_int96_times_are_in_utc_and_do_not_wrap_around():
    table = pa.table({"score": [1], "timestamp": [MOMENT], "ends": np.array(["3000-01-01"], "M8[us]")})
    body = as_parquet(table, use_deprecated_int96_timestamps=True, store_schema=False)
    same = {"score": 1, "timestamp": "2025-03-17T15:00:00Z", "ends": "3000-01-01T00:00:00Z"}
    assert outcome(body, "parquet") == outcome(as_json(same), "json")
