"""Finds how a CSV file was saved: its separator, where its header is, and how it writes numbers."""

import csv
from contextlib import suppress
from dataclasses import dataclass
from statistics import median_high

from driftline.domain.rows import SCHEMAS, Kind
from driftline.ingest.batch import BadInput, NumberStyle
from driftline.ingest.fields import key
from driftline.ingest.formats.csv_numbers import number_style
from driftline.ingest.limits import check_shape

_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30  # the header is looked for among so many rows
_SAMPLE_CELLS = 5000  # so many of the first cells decide how the file writes numbers


@dataclass(frozen=True)
class CsvFormat:
    separator: str
    spaced: bool  # a space follows each separator
    names: list[str]
    header_lines: int  # lines up to and including the header
    numbers: NumberStyle


def sniff(lines: list[str], kind: Kind) -> CsvFormat:
    """Each separator is scored by the header that it gives. csv.Sniffer and DuckDB's sniffer are misled by titles."""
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
    check_shape(1, len(names))
    return CsvFormat(
        separator, f"{separator} " in lines[end - 1], names, end, number_style(rows, len(names), separator)
    )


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
