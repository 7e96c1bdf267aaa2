"""Stored rows as a stream of Parquet, in the shape that `send` takes back."""

import io
import json
from collections.abc import Iterator
from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from driftline.core import Driftline
from driftline.domain.rows import KPI_POINT, LABEL, NUMBER, PREDICTION, PROBA, TEXT
from driftline.domain.sources import Source
from driftline.store.events import Span
from driftline.store.events.queries import type_of
from driftline.store.events.rare_features import RARE, each_row
from driftline.store.state.timelines import ALL_TIME

Exported = Literal["predictions", "labels"]

_REVIEW = "review_label"
_OURS = {*PREDICTION.names, "model", "proba", "features", _REVIEW}


def parquet(core: Driftline, source: Source, kind: Exported, span: Span) -> Iterator[bytes]:
    """The rows that are stored when it starts, one row group at a time."""
    tables, sink = _tables(core, source, kind, span), io.BytesIO()
    schema = next(tables).schema
    schema = schema.set(schema.get_field_index("timestamp"), pa.field("timestamp", pa.timestamp("us", "UTC")))
    with pq.ParquetWriter(sink, schema, compression="zstd") as writer:
        for table in tables:
            writer.write_table(table.select(schema.names).cast(schema))
            yield _drained(sink)
    yield _drained(sink)


def _tables(core: Driftline, source: Source, kind: Exported, span: Span) -> Iterator[pa.Table]:
    """The first is empty, and shows the columns."""
    stored, upto = core.events.maintenance, core.events.newest_seq(source)
    if source.kind == "kpi" or kind == "labels":
        yield (KPI_POINT if source.kind == "kpi" else LABEL).empty_table()
        yield from stored.plain_rows(source, span, upto) if upto else ()
        return
    columns = stored.filled_columns(source.name, span, upto) if upto else []
    with core.state.read() as state:
        given = state.reviews.given(source, ALL_TIME)
    keys, labels = [f"{each.timestamp} {each.id}" for each in given], [each.label for each in given]
    reviews = pa.table({"row": pa.array(keys, pa.string()), "label": pa.array(labels, pa.string())})
    yield _as_sent(pa.schema([*PREDICTION, *((name, type_of(name)) for name in columns)]).empty_table(), reviews)
    for table in stored.predictions(source.name, span, upto, columns) if upto else ():
        yield _as_sent(table, reviews)


def _as_sent(table: pa.Table, reviews: pa.Table) -> pa.Table:
    rows = pc.binary_join_element_wise(table["timestamp"].cast(pa.string()), table["id"], " ")
    columns = {name: table[name] for name in PREDICTION.names}
    columns[_REVIEW] = reviews["label"].take(pc.index_in(rows, reviews["row"].combine_chunks()))
    stored = set(table.column_names)
    for column in table.column_names:
        name = column.partition(":")[2]
        if column.startswith(PROBA):
            columns[f"proba.{name}"] = table[column]
        elif column == RARE:
            cells = ({key.partition(":")[2]: value for key, value in row.items()} for row in each_row(table[RARE]))
            columns["features"] = pa.array([json.dumps(cell) if cell else None for cell in cells], pa.string())
        elif column.startswith((NUMBER, TEXT)):
            header = f"features.{name}" if name.lower().partition(".")[0] in _OURS else name
            columns[header] = table[column]
            if {NUMBER + name, TEXT + name} <= stored:
                columns[header] = pc.coalesce(table[NUMBER + name].cast(pa.string()), table[TEXT + name])
    return pa.table(columns)


def _drained(sink: io.BytesIO) -> bytes:
    """The writer keeps its own count of the bytes so far."""
    data = sink.getvalue()
    sink.seek(0)
    sink.truncate()
    return data
