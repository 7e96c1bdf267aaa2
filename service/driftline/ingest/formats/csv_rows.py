"""CSV as chunks of text cells.

Arrow parses a block in which every line is a whole row. Any other block goes through the csv module, which can say
which row is at fault and carry on after it.
"""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, repeat
from statistics import median_high
from typing import IO

import pyarrow as pa
import pyarrow.csv as arrow_csv

from driftline.domain.rows import SCHEMAS, Kind
from driftline.ingest.fields import key
from driftline.ingest.formats.csv_numbers import number_style
from driftline.ingest.limits import CHUNK_BYTES, CHUNK_ROWS, MAX_ERRORS, MAX_ROW_BYTES, check_row_size, check_shape
from driftline.ingest.types import BadInput, Chunk, RowError

_TOTAL = re.compile(r'(?i)"?(grand )?totals?:?"?[,;\t|]')
_READ_CHARACTERS = 1 << 16
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 30  # the header is looked for among so many rows
_SAMPLE_CELLS = 5000  # so many of the first cells decide how the file writes numbers


def csv_chunks(stream: IO[bytes], kind: Kind) -> Iterator[Chunk]:
    text = io.TextIOWrapper(stream, encoding="utf-8-sig", newline="")
    try:
        yield from _CsvReader(text, kind).chunks()
    except UnicodeDecodeError:
        raise BadInput('the CSV is not UTF-8 text; save it again as UTF-8 ("CSV UTF-8" in Excel)') from None


def _lines(text: IO[str]) -> Iterator[list[str]]:
    """Many lines at a time, which is far quicker than one. A line without an end must not fill the memory."""
    while block := text.read(_READ_CHARACTERS):
        lines = io.StringIO(block + text.readline(MAX_ROW_BYTES + 1), newline="").readlines()
        check_row_size(len(lines[-1]))
        yield lines


class _CsvReader:
    def __init__(self, text: IO[str], kind: Kind) -> None:
        self._source = chain.from_iterable(_lines(text))
        self._returned: deque[str] = deque()  # lines that were read too early
        self._row = 0
        self._open_quotes = 0
        lines = self._block()
        self._separator, self._names, header_end, rows = _sniff(lines, kind)
        check_shape(1, len(self._names))
        self._spaced = f"{self._separator} " in lines[header_end - 1]  # a space follows each separator
        self._numbers = number_style(rows, len(self._names), self._separator)
        self._returned.extend(lines[header_end:])
        self._padding = f' \t\r\n"{self._separator}'

    def chunks(self) -> Iterator[Chunk]:
        while lines := self._block():
            total = self._remove_total(lines)
            chunk = self._regular(lines) or self._irregular(lines)
            if total:
                self._row += 1
                chunk.errors.append(RowError(self._row, None, "the last row is a total, not data; remove it"))
            yield replace(chunk, numbers=self._numbers)

    def _line(self) -> str:
        return self._returned.popleft() if self._returned else next(self._source, "")

    def _block(self) -> list[str]:
        lines, size = list(self._returned), sum(map(len, self._returned))
        self._returned.clear()
        for line in self._source:
            lines.append(line)
            size += len(line)
            if size > CHUNK_BYTES or len(lines) >= CHUNK_ROWS:
                break
        return lines

    def _remove_total(self, lines: list[str]) -> bool:
        """Takes off the sums that a spreadsheet has under its data, which would pass for a row without a time."""
        if following := self._line():
            self._returned.appendleft(following)
            return False
        at = next((at for at in reversed(range(len(lines))) if lines[at].strip(self._padding)), 0)
        if _TOTAL.match(lines[at]) and "" in lines[at].rstrip("\r\n").split(self._separator):
            del lines[at]
            return True
        return False

    def _regular(self, lines: list[str]) -> Chunk | None:
        has_blank_lines = not all(map(str.strip, lines, repeat(self._padding)))
        if not lines or has_blank_lines or self._spaced or lines[-1].count('"') % 2:
            return None
        data, names = "".join(lines).encode(), [str(number) for number in range(len(self._names))]
        reading = arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names)
        parsing = arrow_csv.ParseOptions(delimiter=self._separator, newlines_in_values=True)
        as_text = arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
        with suppress(pa.ArrowInvalid):
            if len(table := arrow_csv.read_csv(pa.BufferReader(data), reading, parsing, as_text)) == len(lines):
                self._row += len(table)
                return Chunk(table.rename_columns(self._names), range(self._row - len(table) + 1, self._row + 1))
        return None

    def _irregular(self, lines: list[str]) -> Chunk:
        following = len(self._returned)
        self._returned.extendleft(reversed(lines))
        names = self._names
        named = max(at + 1 for at, name in enumerate(names) if name.strip())  # Trailing separators may come and go.
        records = []
        rows: list[int] = []
        errors: list[RowError] = []
        while len(self._returned) > following and len(rows) + len(errors) < CHUNK_ROWS:
            if self._returned[0].isspace():
                self._returned.popleft()
                continue
            cells = self._record(range(named, len(names) + 1))
            if cells is not None and not any(map(str.strip, cells)):
                continue
            self._row += 1
            if cells is None:
                errors.append(RowError(self._row, None, "a quote is never closed, or a cell is far too long"))
            elif len(cells) < named or any(map(str.strip, cells[len(names) :])):
                detail = f"the row has {len(cells)} cells, and the header has {len(names)}; check separators and quotes"
                errors.append(RowError(self._row, None, detail))
            else:
                records.append(cells[:named])
                rows.append(self._row)
        columns = [pa.array(cells, pa.string()) for cells in zip(*records, strict=True)]
        return Chunk(pa.Table.from_arrays(columns, names[: len(columns)]), rows, errors)

    def _record(self, widths: range) -> list[str] | None:
        """The next row's cells. A stray quote costs its own line, and the lines it swallowed are read again."""
        taken: list[str] = []

        def feed() -> Iterator[str]:
            size = 0
            while size < MAX_ROW_BYTES:
                taken.append(self._line())
                if not taken[-1]:
                    return
                size += len(taken[-1])
                yield taken[-1]

        reader = partial(csv.reader, delimiter=self._separator, skipinitialspace=self._spaced)
        with suppress(csv.Error):
            cells = next(reader(feed()))
            if len(taken) == 1 or len(next(reader(taken, strict=True))) in widths:
                return cells
        self._open_quotes += 1
        if self._open_quotes > MAX_ERRORS:
            raise BadInput(f'over {MAX_ERRORS} rows leave a quote open; inside a quoted cell, write a quote as ""')
        self._returned.extendleft(filter(None, reversed(taken[1:])))
        return None


def _sniff(lines: list[str], kind: Kind) -> tuple[str, list[str], int, list[list[str]]]:
    """The separator, the header's cells, the line on which it ends, and the first rows after it.

    Each separator is scored by the header that it gives. csv.Sniffer and DuckDB's sniffer are misled by titles.
    """
    fields = set(SCHEMAS[kind].names)
    trials = []
    for separator in _SEPARATORS:
        is_used = separator == "," or any(separator in line for line in lines[:_HEADER_WITHIN])
        if is_used and (records := _records(lines, separator)):
            at = _header(records, fields)
            names, end = records[at]
            agreeing = sum(len(cells) == len(names) > 1 for cells, _ in records[at : at + _HEADER_WITHIN])
            merit = (len(fields.intersection(map(key, names))), agreeing, len(names))
            trials.append((merit, separator, names, end, [cells for cells, _ in records[at + 1 :]]))
    if not trials:
        raise BadInput("the CSV has no header; its first row must name the columns")
    return max(trials, key=lambda trial: trial[0])[1:]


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
