"""Numbers in CSV, which may be written `1.234,5` or `1,234.5`.

An id or a version may look like a number, and only the model's config says which columns those are. `send` does not
have the config. So the reader only notes what each column shows, and cells are respelled where the config is known.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from driftline.ingest.fields import key
from driftline.ingest.types import BadInput, Chunk, Marks, NumberStyle
from driftline.ingest.values import shown

_TEXT_FIELDS = {"id", "version", "timestamp", "model", "name", "text", "kind"}
_METADATA_KEY = b"driftline.csv_numbers"

_GAP = " \u00a0\u202f'\u2019"  # what else separates thousands
_LEAD = r"[+-]?[1-9]\d{0,2}"
_EITHER_WAY = re.compile(rf"{_LEAD}[.,]\d{{3}}")
_SURE = {
    ".": re.compile(rf"[+-]?\d+\.\d+([eE][+-]?\d+)?|{_LEAD}(,\d{{3}})+(\.\d+)?"),
    ",": re.compile(rf"[+-]?\d+,\d+([eE][+-]?\d+)?|{_LEAD}(([.{_GAP}]\d{{3}})+,\d+|(\.\d{{3}}){{2}})"),
}
# Four groups joined by points and no decimals are more likely an IP address than an amount.
_LOCAL = {
    ".": rf"^ *{_LEAD}([,{_GAP[1:]}]\d{{3}})+(\.\d+)? *$",
    ",": rf"^ *([+-]?\d+,\d+([eE][+-]?\d+)?|{_LEAD}(([.{_GAP}]\d{{3}})+,\d+|([.{_GAP}]\d{{3}}){{1,2}})) *$",
}
# Accounts write a debt as (12.50) or 12.50-. Without decimals, either may be a code or a note's number.
_DEBT = {
    mark: rf"^ *(?:\(({amount})\)|({amount})-) *$"
    for mark, amount in ((".", r"(?:\d+|\d{1,3}(?:,\d{3})+)\.\d+"), (",", r"(?:\d+|\d{1,3}(?:\.\d{3})+),\d+"))
}


def number_style(rows: list[list[str]], columns: int, separator: str) -> NumberStyle:
    """From the first rows of a file."""
    marks = []
    for at in range(columns):
        cells = [row[at].strip().strip("()-") for row in rows if at < len(row) and ("," in row[at] or "." in row[at])]
        unsure = set(filter(_EITHER_WAY.fullmatch, cells))
        points, commas = (sum(cell not in unsure for cell in filter(_SURE[mark].fullmatch, cells)) for mark in ".,")
        examples = (min((cell for cell in unsure if mark in cell), default="") for mark in ".,")
        marks.append(Marks(points, commas, tuple(filter(None, examples))))
    return NumberStyle(separator, marks)


def standard_numbers(chunk: Chunk, renamed: Mapping[str, str]) -> Chunk:
    """Respells `1.234,5` or `1,234.5` as `1234.5`, and `(12.5)` as `-12.5`. A chunk that is not CSV stays as it is."""
    if not chunk.numbers or isinstance(chunk.data, list):
        return chunk
    names, arrays = chunk.data.column_names, chunk.data.columns
    texts = _TEXT_FIELDS | {key(column) for field, column in renamed.items() if field in _TEXT_FIELDS}
    amounts = {at: marks for at, marks in enumerate(chunk.numbers.columns[: len(names)]) if key(names[at]) not in texts}
    decimal = _decimal_mark(list(amounts.values()), chunk.numbers.separator)
    for at in amounts:
        if arrays[at].type == pa.string():
            arrays[at] = _respelled(arrays[at].combine_chunks(), decimal)
    return replace(chunk, data=pa.Table.from_arrays(arrays, names), numbers=None)


def as_metadata(style: NumberStyle | None) -> dict[bytes, bytes]:
    """For the schema of the Arrow body in which `send` passes on a CSV's cells."""
    return {_METADATA_KEY: msgspec.json.encode(style)} if style else {}


def from_metadata(metadata: Mapping[bytes, bytes] | None) -> NumberStyle | None:
    written = (metadata or {}).get(_METADATA_KEY)
    return msgspec.json.decode(written, type=NumberStyle) if written else None


def _decimal_mark(columns: Sequence[Marks], separator: str) -> str:
    points, commas = sum(marks.points for marks in columns), sum(marks.commas for marks in columns)
    if separator == ",":
        return "," if commas and not points else "."
    if points or commas:
        return "," if commas > points else "."
    usual, other = (",", ".") if separator == ";" else (".", ",")
    if doubtful := sorted(cell for marks in columns for cell in marks.either if other in cell):
        raise BadInput(
            f"{shown(doubtful[0])} could be a decimal or a number of thousands, and no other value settles which; "
            "save the file comma-separated, with decimal points and no thousands separators"
        )
    return usual


def _respelled(cells: pa.Array, decimal: str) -> pa.Array:
    data = bytes(cells.buffers()[2] or b"")
    if b")" in data or (b"-" in data and pc.ends_with(cells, "-").true_count):
        cells = pc.replace_substring_regex(cells, _DEBT[decimal], r"-\1\2")
    if decimal == "." and data.isascii() and b"," not in data and b"'" not in data:
        return cells
    local = pc.match_substring_regex(cells, _LOCAL[decimal])
    if not local.true_count:
        return cells
    bare = pc.replace_substring_regex(cells, f"[{_GAP}{',' if decimal == '.' else '.'}]", "")
    return pc.if_else(local, pc.replace_substring(bare, ",", "."), cells)
