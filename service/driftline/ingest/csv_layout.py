"""Finds how a CSV file was saved: its separator, where its header is, and how it writes numbers."""

import csv
import re
from contextlib import suppress
from dataclasses import dataclass
from statistics import median_high

import pyarrow as pa
import pyarrow.compute as pc

from driftline.ingest.batch import BadInput
from driftline.ingest.fields import key
from driftline.rows import SCHEMAS, Kind

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30  # rows
_SAMPLE_CELLS = 5000
_NOT_AMOUNTS = {"id", "version", "timestamp", "model", "name", "text", "kind"}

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


@dataclass(frozen=True)
class Layout:
    separator: str
    spaced: bool  # a space follows each separator
    names: list[str]
    header_lines: int  # lines up to and including the header
    decimal: str

    def table(self, cells: pa.Table) -> pa.Table:
        columns = map(self._standard_numbers, self.names, (column.combine_chunks() for column in cells.columns))
        return pa.Table.from_arrays(list(columns), self.names[: cells.num_columns])

    def _standard_numbers(self, name: str, cells: pa.Array) -> pa.Array:
        """Respells `1.234,5` or `1,234.5` as `1234.5`, and `(12.5)` as `-12.5`."""
        if key(name) in _NOT_AMOUNTS:
            return cells
        data = bytes(cells.buffers()[2] or b"")
        if b")" in data or (b"-" in data and pc.ends_with(cells, "-").true_count):
            cells = pc.replace_substring_regex(cells, _DEBT[self.decimal], r"-\1\2")
        if self.decimal == "." and data.isascii() and b"," not in data and b"'" not in data:
            return cells
        local = pc.match_substring_regex(cells, _LOCAL[self.decimal])
        if not local.true_count:
            return cells
        bare = pc.replace_substring_regex(cells, f"[{_GAP}{',' if self.decimal == '.' else '.'}]", "")
        return pc.if_else(local, pc.replace_substring(bare, ",", "."), cells)


def find_layout(lines: list[str], kind: Kind) -> Layout:
    """csv.Sniffer is misled by titles and decimal commas, so each separator is judged by the header it yields."""
    fields = set(SCHEMAS[kind].names)
    trials = []
    for separator in _SEPARATORS:
        if separator != "," and not any(separator in line for line in lines[:_HEADER_WITHIN]):
            continue
        if records := _records(lines, separator):
            at = _header(records, fields)
            names, end = records[at]
            agreeing = sum(len(cells) == len(names) > 1 for cells, _ in records[at : at + _HEADER_WITHIN])
            merit = (len(fields.intersection(map(key, names))), agreeing, len(names))
            trials.append((merit, separator, names, end, [cells for cells, _ in records[at + 1 :]]))
    if not trials:
        raise BadInput("the CSV has no header; its first row must name the columns")
    _, separator, names, end, rows = max(trials, key=lambda trial: trial[0])
    amounts = [
        cell.strip() for row in rows for name, cell in zip(names, row, strict=False) if key(name) not in _NOT_AMOUNTS
    ]
    return Layout(separator, f"{separator} " in lines[end - 1], names, end, _decimal_mark(amounts, separator))


def _records(lines: list[str], separator: str) -> list[tuple[list[str], int]]:
    """The first rows that are not blank, each with the number of the line where it ends."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    records, count = [], 0
    with suppress(csv.Error):
        for cells in reader:
            if any(map(str.strip, cells)):
                records.append((cells, reader.line_num))
                count += len(cells)
            if count > _SAMPLE_CELLS and len(records) > _HEADER_WITHIN:
                break
    return records


def _header(records: list[tuple[list[str], int]], fields: set[str]) -> int:
    """The row that names most of our fields, or else the first as full as the data: titles and notes are not."""
    filled = [sum(map(bool, map(str.strip, cells))) for cells, _ in records[: 2 * _HEADER_WITHIN]]
    usual = median_high(filled)

    def merit(at: int) -> tuple[bool, int]:
        known = len(fields.intersection(map(key, records[at][0])))
        return known > 1 or filled[at] >= max(usual - 1, min(usual, 2)), known

    return max(range(min(len(records), _HEADER_WITHIN)), key=merit)


def _decimal_mark(cells: list[str], separator: str) -> str:
    cells = [cell.strip("()-") for cell in cells if "," in cell or "." in cell]
    if separator == "," and not any("," in cell for cell in cells):
        return "."
    unsure = set(filter(_EITHER_WAY.fullmatch, cells))
    points, commas = (sum(cell not in unsure for cell in filter(_SURE[mark].fullmatch, cells)) for mark in ".,")
    if separator == ",":
        return "," if commas and not points else "."
    if points or commas:
        return "," if commas > points else "."
    usual, other = (",", ".") if separator == ";" else (".", ",")
    if doubtful := sorted(cell for cell in unsure if other in cell):
        raise BadInput(
            f"{doubtful[0]!r} could be a decimal or a number of thousands, and no other value settles which; "
            "save the file comma-separated, with decimal points and no thousands separators"
        )
    return usual
