"""Bodies and files in every format, and the limits on them."""

import csv
import gzip
import io
import json
from datetime import UTC, date, datetime
from decimal import Decimal
from itertools import pairwise
from unittest.mock import patch
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st

from driftline.domain.rows import MAX_CLASSES, MAX_FEATURES, SCHEMAS
from driftline.domain.times import rfc3339
from driftline.ingest import BadInput, Dialect, TooLarge, read_body, read_file
from driftline.ingest.files import file_parts, files_in
from driftline.ingest.limits import MAX_BODY_BYTES
from driftline.ingest.types import UnknownFormat

NOW = datetime(2025, 12, 1, tzinfo=UTC)
BERLIN = Dialect(zone=ZoneInfo("Europe/Berlin"))
FORMATS = ["json", "jsonl", "csv", "parquet", "arrow", "feather"]


def encode(rows, form):
    if form == "json":
        return json.dumps(rows, indent=1).encode()
    if form == "jsonl":
        return "\n".join(map(json.dumps, rows)).encode()
    if form == "csv":
        text = io.StringIO()
        csv.writer(text).writerows([rows[0], *(row.values() for row in rows)])
        return text.getvalue().encode()
    table = rows if isinstance(rows, pa.Table) else pa.table({name: column(rows, name) for name in rows[0]})
    sink = io.BytesIO()
    if form == "parquet":
        pq.write_table(table, sink)
    else:
        new, compression = (pa.ipc.new_stream, None) if form == "arrow" else (pa.ipc.new_file, "zstd")
        with new(sink, table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
            writer.write_table(table)
    return sink.getvalue()


def column(rows, name):
    cells = [row[name] for row in rows]
    if len({type(cell) for cell in cells if cell is not None}) > 1:
        return [None if cell is None else str(cell) for cell in cells]
    return cells


def read(body, form="json", kind="predictions"):
    return read_body(
        body if isinstance(body, bytes) else encode(body, form), f"application/{form}", None, kind, BERLIN, NOW
    )


def kept(*batches):
    """Rows without their nulls, in a form in which NaN equals NaN."""
    rows = [row for batch in batches for row in batch.table.to_pylist()]
    return [{name: repr(value) for name, value in row.items() if value is not None} for row in rows]


NUMBERS = st.integers(-(2**63), 2**63 - 1), st.integers(-3, 3), st.floats(), st.floats(0, 1)
WORDS = st.sampled_from(["", "null", "NULL", "True", " 7 ", "007", "7.0", "-0", "1e5", "NaN", "inf", "é", "a b", "[1]"])
SCALARS = (*NUMBERS, WORDS, st.text('01.e-+ aT"\n', max_size=5), st.floats().map(repr))
MOMENTS = st.datetimes(datetime.fromisoformat("1969-12-30"), datetime.fromisoformat("2026-01-01"))
TIMES = (
    MOMENTS.map(str),
    MOMENTS.map(lambda moment: moment.isoformat() + "+05:30"),
    st.integers(0, 2 * 10**9),
    st.integers(10**12, 2 * 10**12),
    st.floats(0, 2e9),
    WORDS,
)


@st.composite
def tables(draw):
    size = draw(st.integers(1, 5))

    def cells(kinds):
        kind = draw(st.sampled_from([*kinds, st.one_of(kinds)]))
        return draw(st.lists(st.none() | kind, min_size=size, max_size=size))

    columns = {name: cells(SCALARS) for name in ("id", "version")}
    columns |= {name: cells([*SCALARS, st.booleans()]) for name in ("prediction", "label", "x", "y")}
    columns |= {"timestamp": cells(TIMES), "score": cells([st.floats(0, 1.1)]), "constant": ["eu"] * size}
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


@seed(1)
@settings(max_examples=50, deadline=None, database=None)
@given(tables())
def test_format_and_batching_never_change_the_table(rows):
    one_by_one = kept(*(read([row]) for row in rows))
    for form in FORMATS:
        with patch("driftline.ingest.columns.FEW", 0):  # so that even these few rows take the columnar path
            assert kept(read(rows, form)) == one_by_one
    assert kept(read(rows * 40, "csv")) == one_by_one * 40


@pytest.mark.parametrize("form", ["parquet", "arrow"])
@pytest.mark.parametrize("copies", [1, 200])
def test_arrow_types_mean_what_their_text_would(form, copies):
    row = {
        "id": pa.array([UUID(int=1).bytes], pa.uuid()),
        "timestamp": pa.array([datetime.fromisoformat("2025-03-17T16:00")], pa.timestamp("ns")),
        "prediction": pa.array(["cat"]).dictionary_encode(),
        "score": pa.array([0.1], pa.float32()),
        "proba": pa.array([[("cat", 0.75)]], pa.map_(pa.string(), pa.float64())),
        "embedding": pa.array([[1, 2]], pa.list_(pa.float32(), 2)),
        "features": [{"price": Decimal("1.50"), "born": date(1990, 1, 2), "seen": NOW, "tags": ["a"], "none": None}],
        "city": pa.array(["Oslo"], pa.large_string()),
        "__index_level_0__": [5],
    }
    same = {
        "id": str(UUID(int=1)),
        "timestamp": "2025-03-17T15:00:00Z",
        "prediction": "cat",
        "score": 0.1,
        "proba.cat": 0.75,
        "embedding": [1, 2],
        "features": {"price": 1.5, "born": "1990-01-02", "seen": "2025-12-01T00:00:00Z", "tags": ["a"]},
        "city": "Oslo",
    }
    assert read(pa.concat_tables([pa.table(row)] * copies), form) == read([same] * copies)


@pytest.mark.parametrize("kind", SCHEMAS)
def test_no_rows_give_the_bare_schema(kind):
    assert read(b"[]", kind=kind).table.schema == read(b"id,x\n", "csv", kind).table.schema == SCHEMAS[kind]


def test_a_broken_json_line_costs_no_other_row():
    batch = read(b'{"score": 0.1}\n{"score": \n\n7\n{"score": 0.2, "x": NaN}\n{"score": 2}', "x-ndjson")
    assert batch.table["score"].to_pylist() == [0.1, 0.2]
    assert [(error.row, error.field) for error in batch.errors] == [(2, None), (3, None), (5, "score")]


def test_a_refusal_shows_a_value_as_it_was_sent():
    [error] = read([{"prediction": ["a", None, True]}]).errors
    assert error.detail.endswith('["a",null,true]')


def test_all_refusals_are_counted_and_the_first_hundred_listed():
    batch = read([{"score": 50}] * 25_000)
    assert (batch.rejected, batch.refused_fields) == (25_000, {"score": 25_000})
    assert [error.row for error in batch.errors] == list(range(1, 101))


def test_gzip_and_charset_parameters_are_understood():
    body = gzip.compress(b'\xef\xbb\xbf{\n "score": 0.5\n}')
    batch = read_body(body, "Application/JSON; charset=UTF-8", "gzip", "predictions", BERLIN, NOW)
    assert kept(batch) == [{"score": "0.5"}]


@pytest.mark.parametrize(
    "content_type",
    [None, "text/plain", "text/plain; x=application/json", "application/x-www-form-urlencoded", "multipart/form-data"],
)
def test_types_that_another_site_could_post_are_refused(content_type):
    with pytest.raises(UnknownFormat, match="Content-Type: application/json"):
        read_body(b'{"score": 1}', content_type, None, "predictions", BERLIN, NOW)


@pytest.mark.parametrize(
    ("body", "form", "cause"),
    [
        (b"", "csv", "empty"),
        (b'{"score": ', "json", "not valid JSON"),
        (b'[{"score": 1},', "json", "not valid JSON"),
        (b'{"score" 1}', "json", r"a syntax error, at line 1, column 10\)"),
        (b"7", "json", "send an object"),
        (b"[" * 1000, "json", "nested too deeply"),
        ('{"score": 1}'.encode("utf-16"), "json", "UTF-8"),
        (b"id,label", "parquet", "as Parquet; check"),
        (b"id,label", "arrow", "Arrow"),
        (gzip.compress(b"[]", mtime=0)[:-4], "json", "gzip"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unreadable_body_names_its_cause(body, form, cause):
    with pytest.raises(BadInput, match=cause):
        read(body, form)


def repeated_text():
    return pa.table({"x": pa.DictionaryArray.from_arrays(np.zeros(20_000, np.int8), ["x" * 90_000])})


OVERSIZED = {
    "gzip": lambda: (gzip.compress(b" " * 2**20) * (MAX_BODY_BYTES // 2**20 + 1), "json"),
    "features": lambda: ([{"score": 1, "features": {f"f{i}": 1 for i in range(MAX_FEATURES + 1)}}], "json"),
    "classes": lambda: ([{"proba": {f"c{i}": 0 for i in range(MAX_CLASSES + 1)}}], "json"),
    "sparse keys": lambda: ([{"score": 1, f"f{i}": 1} for i in range(20_000)], "jsonl"),
    "empty cells": lambda: (pa.table({"x": pa.nulls(10**9)}), "arrow"),
    "parquet dictionary": lambda: (repeated_text(), "parquet"),
    "arrow dictionary": lambda: (repeated_text(), "arrow"),
    "arrow compression": lambda: (pa.concat_tables([pa.table({"x": np.zeros(10**6)})] * 70), "feather"),
}


@pytest.mark.parametrize("make", OVERSIZED.values(), ids=list(OVERSIZED))
def test_a_small_body_that_would_explode_is_refused(make):
    with pytest.raises(TooLarge, match="limit"):
        read(*make())


def test_long_text_and_deep_nesting_cost_only_their_rows():
    deep = json.loads('{"a":' * 20 + "1" + "}" * 20)
    batch = read([{"score": 1, **extra} for extra in ({"note": "x" * 100_001}, deep, {"n" * 201: 1}, {})])
    assert kept(batch) == [{"score": "1.0"}]
    assert ["limit" in error.detail for error in batch.errors] == [True] * 3


@pytest.mark.parametrize("suffix", ["", ".gz"])
@pytest.mark.parametrize("form", FORMATS)
def test_a_file_gives_the_same_rows_read_or_sent(tmp_path, monkeypatch, form, suffix):
    for reader in ("json_rows", "csv_rows", "arrow_rows"):
        monkeypatch.setattr(f"driftline.ingest.formats.{reader}.CHUNK_BYTES", 2000)
    models = ["a", "b", None]
    rows = [
        {"id": i, "Model": models[i % 3], "timestamp": "2025-03-17 16:00", "score": i / 198, "note": '},\n"{\\'}
        for i in range(200)
    ]
    path, body = tmp_path / f"rows.{form}{suffix}", encode(rows, form)
    path.write_bytes(gzip.compress(body) if suffix else body)

    def dialect_of(model):
        return BERLIN if model == "a" else Dialect()

    batches = list(read_file(path, "predictions", dialect_of, NOW, model="c"))
    found = {row["id"]: (model, rfc3339(row["timestamp"])) for model, b in batches for row in b.table.to_pylist()}
    assert found == {str(i): ("abc"[i % 3], f"2025-03-17T{16 if i % 3 else 15}:00:00Z") for i in range(199)}
    assert [error.row for _, batch in batches for error in batch.errors] == [200]
    assert len(batches) > 3

    progress = []
    parts = list(file_parts(path, "predictions", model="c", progress=progress.append))
    assert sum(progress) == path.stat().st_size
    assert parts == list(file_parts(path, "predictions", model="c"))
    monkeypatch.undo()
    for part, (model, batch) in zip(parts, batches, strict=True):
        sent = read_body(part.body, part.content_type, None, "predictions", dialect_of(part.model), NOW)
        assert (part.model, sent.table) == (model, batch.table)
        assert [part.rows[error.row - 1] for error in sent.errors] == [error.row for error in batch.errors]
        assert all(a < b for a, b in pairwise(part.rows))


def both_ways(path, kind="predictions", dialect=BERLIN):
    """The rows of a folder with their models, which `replay` and `send` must agree on."""
    read, sent = [], []
    for file in files_in([path]):
        for model, batch in read_file(file, kind, lambda _: dialect, NOW):
            read += [(model, row) for row in batch.table.to_pylist()]
        for part in file_parts(file, kind):
            batch = read_body(part.body, part.content_type, None, kind, dialect, NOW)
            sent += [(part.model, row) for row in batch.table.to_pylist()]
    assert read == sent
    return [(model, {name: cell for name, cell in row.items() if cell is not None}) for model, row in read]


def saved_under(folder, rows, form):
    folder.mkdir(parents=True)
    (folder / f"part-0.{form}").write_bytes(encode(rows, form))


@pytest.mark.parametrize("form", FORMATS)
def test_partition_folders_are_columns(tmp_path, form):
    saved_under(tmp_path / "model=a/version=1.10/city=New%20York/store=7", [{"score": 1}], form)
    saved_under(tmp_path / "model=b/city=__HIVE_DEFAULT_PARTITION__/store=8", [{"score": 1, "Store": 9}], form)
    assert both_ways(tmp_path) == [
        ("a", {"version": "1.10", "score": 1, "text:city": "New York", "number:store": 7}),
        ("b", {"score": 1, "number:Store": 9}),
    ]


@pytest.mark.parametrize("form", ["jsonl", "csv"])
@pytest.mark.parametrize(
    "folders",
    ["dt=2025-03-17/hour=9", "year=2025/month=3/day=17/hour=09", "ds=2025031709", "at=2025-03-17 09%3A00%3A00"],
)
def test_a_folders_date_is_no_feature_but_dates_rows_that_have_no_time(tmp_path, folders, form):
    saved_under(tmp_path / "a" / folders, [{"score": 1}], form)
    saved_under(tmp_path / "b" / folders, [{"score": 1, "timestamp": "2025-03-17T08:30:00Z"}], form)
    found = [row | {"timestamp": rfc3339(row["timestamp"])} for _, row in both_ways(tmp_path)]
    assert found == [{"score": 1, "timestamp": f"2025-03-17T08:{minute}:00Z"} for minute in ("00", "30")]


def test_a_folders_date_dates_labels_only_if_it_is_mapped(tmp_path):
    saved_under(tmp_path / "dt=2025-03-17", [{"id": "a", "label": 1}], "csv")
    [(_, plain)] = both_ways(tmp_path, "labels")
    [(_, mapped)] = both_ways(tmp_path, "labels", Dialect(columns={"timestamp": "dt"}))
    assert ("timestamp" in plain, rfc3339(mapped["timestamp"])) == (False, "2025-03-17T00:00:00Z")


def test_rows_too_broken_to_send_are_reported_with_the_files_numbers(tmp_path):
    path = tmp_path / "labels.CSV"
    path.write_text("model,id,label\na,1,1\nragged\n" + "m" * 201 + ",2,1\na,3,1\n")
    [part] = file_parts(path, "labels")
    assert (part.model, list(part.rows), [error.row for error in part.errors]) == ("a", [1, 4], [2, 3])


def test_a_file_of_only_broken_rows_still_reports_them(tmp_path):
    path = tmp_path / "labels.csv"
    path.write_text("id,label\nragged\n")
    [part] = file_parts(path, "labels", model="m")
    [(model, batch)] = read_file(path, "labels", lambda _: Dialect(), NOW, model="m")
    assert (model, batch.rejected, list(part.rows), part.errors) == ("m", 1, [], batch.errors)


@pytest.mark.parametrize(("name", "cause"), [("rows.xlsx", "format"), ("missing.csv", "cannot be opened")])
def test_a_file_that_cannot_be_read_says_why(tmp_path, name, cause):
    with pytest.raises(BadInput, match=cause):
        list(file_parts(tmp_path / name, "labels"))
