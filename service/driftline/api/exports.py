"""A few rows as JSON, or as a file to download."""

import re
from typing import Literal

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from fastapi import Response
from fastapi.responses import JSONResponse

from driftline.analysis.examples import for_json

Format = Literal["json", "csv", "parquet"]
FILE_TYPES = {"csv": "text/csv", "parquet": "application/vnd.apache.parquet"}

# Some spreadsheets take the full-width signs too.
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20]")
_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")


def export(table: pa.Table, form: Format, name: str) -> Response:
    if form == "json":
        rows = [{column: for_json(value) for column, value in row.items()} for row in table.to_pylist()]
        return JSONResponse({"items": rows, "next": None})
    sink = pa.BufferOutputStream()
    if form == "csv":
        columns = [column if pa.types.is_floating(column.type) else _texts(column) for column in table.columns]
        pyarrow.csv.write_csv(pa.table(columns, list(map(_inert, table.column_names))), sink)
    else:
        pyarrow.parquet.write_table(table, sink)
    headers = {"Content-Disposition": f'attachment; filename="{name}.{form}"'}
    return Response(sink.getvalue().to_pybytes(), headers=headers, media_type=FILE_TYPES[form])


def _texts(column: pa.ChunkedArray) -> pa.Array:
    return pa.array([None if value is None else _inert(str(for_json(value))) for value in column.to_pylist()], "string")


def _inert(text: str) -> str:
    """Rows hold what a model's users typed, which a spreadsheet must not run.

    >>> [_inert(text) for text in ("=1+1", "-1", "-1+A1", "east")]
    ["'=1+1", '-1', "'-1+A1", 'east']
    """
    return f"'{text}" if _FORMULA.match(text) and not _NUMBER.fullmatch(text) else text
