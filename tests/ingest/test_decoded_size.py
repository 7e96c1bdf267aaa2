"""Small bodies that stand for large tables are refused before they are expanded, whatever their footers say."""

import io
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from driftline.ingest import BadInput, Dialect, TooLarge, read_body
from driftline.ingest.limits import MIB

LIMIT = 8 * MIB


@pytest.fixture
def read(monkeypatch):
    """Reads a body under a lower limit, and fails if Arrow ever holds much more than that."""
    monkeypatch.setattr("driftline.ingest.formats.decoded_size.MAX_DECODED_BYTES", LIMIT)
    usual = pa.default_memory_pool()

    def watched(body: bytes, form: str):
        _POOLS.append(pool := pa.proxy_memory_pool(usual))
        pa.set_memory_pool(pool)
        try:
            return read_body(body, f"application/{form}", None, "predictions", Dialect(), datetime.now(UTC))
        finally:
            pa.set_memory_pool(usual)
            assert pool.max_memory() < 2 * LIMIT

    return watched


_POOLS = []  # A pool must outlive its buffers.


def parquet(table: pa.Table, **options) -> bytes:
    pq.write_table(table, sink := io.BytesIO(), compression="zstd", write_statistics=False, **options)
    return sink.getvalue()


def arrow(table: pa.Table, new=pa.ipc.new_stream, compression="zstd") -> bytes:
    with new(sink := io.BytesIO(), table.schema, options=pa.ipc.IpcWriteOptions(compression=compression)) as writer:
        writer.write_table(table)
    return sink.getvalue()


def thrift(number: int, length: int = 4) -> bytes:
    return bytes(2 * number >> 7 * place & 127 | 128 * (place < length - 1) for place in range(length))


def test_a_parquet_footer_that_understates_its_pages_is_not_believed(read):
    body = parquet(pa.table({"prediction": ["x" * 40 * MIB]}), use_dictionary=False)
    size = pq.read_metadata(io.BytesIO(body)).row_group(0).total_byte_size
    body = body.replace(thrift(size), thrift(100))
    assert pq.read_metadata(io.BytesIO(body)).row_group(0).column(0).total_uncompressed_size == 100
    with pytest.raises(TooLarge, match="expands past"):
        read(body, "parquet")


def test_text_that_repeats_its_predecessor_is_read_a_little_at_a_time(read):
    table = pa.table({"prediction": [1] * 1000, "note": ["x" * 90_000] * 1000})
    body = parquet(table, use_dictionary=False, column_encoding={"note": "DELTA_BYTE_ARRAY"})
    with pytest.raises(TooLarge, match="expands past"):
        read(body, "parquet")


@pytest.mark.parametrize("new", [pa.ipc.new_stream, pa.ipc.new_file])
@pytest.mark.parametrize("column", [np.zeros(5 * MIB), pa.array(["x" * 40 * MIB]).dictionary_encode()])
def test_compressed_arrow_is_refused_before_it_is_expanded(read, new, column):
    with pytest.raises(TooLarge, match="expands past"):
        read(arrow(pa.table({"prediction": column}), new), "arrow")


def test_arrow_columns_that_share_one_compressed_buffer_each_count(read):
    body = arrow(pa.table({f"f{n}": np.zeros(MIB // 2) for n in range(10)}))
    schema, batch = pa.ipc.MessageReader.open_stream(body)
    frame = (2**22).to_bytes(8, "little")
    step = batch.body.to_pybytes().index(frame, 8)
    head, content = body[: -8 - batch.body.size], batch.body.to_pybytes()
    for n in range(1, 10):
        head = head[: len(schema.serialize())] + head[len(schema.serialize()) :].replace(
            (n * step).to_bytes(8, "little"), bytes(8)
        )
    shared = head + content[:step].ljust(len(content), b"\0") + body[-8:]
    assert pa.ipc.open_stream(shared).read_all().nbytes == 40 * MIB
    with pytest.raises(TooLarge, match="expands past"):
        read(shared, "arrow")


@pytest.mark.parametrize("form", ["parquet", "arrow"])
def test_a_damaged_body_is_read_or_refused(read, form):
    table = pa.table({"prediction": [1, 0] * 20, "kind": ["a", None] * 20, "embedding": [[0.5, 1.0]] * 40})
    whole = parquet(table, data_page_version="2.0") if form == "parquet" else arrow(table, pa.ipc.new_file, "lz4")
    assert len(read(whole, form).table) == 40
    random, refused = np.random.default_rng(1), 0
    for place in random.integers(0, len(whole), 300):
        try:
            read(whole[:place] + random.bytes(1) + whole[place + 1 :], form)
        except BadInput:
            refused += 1
    assert refused > 50
