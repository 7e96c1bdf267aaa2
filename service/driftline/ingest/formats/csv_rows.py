"""CSV as chunks of text cells.

Arrow parses a block in which every line is a whole row. Any other block goes through the csv module, which can say
which row is at fault and carry on after it.
"""

import csv
import io
import re
from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, repeat
from typing import IO

import pyarrow as pa
import pyarrow.csv as arrow_csv

from driftline.domain.rows import Kind
from driftline.ingest.batch import BadInput, Chunk, RowError
from driftline.ingest.formats.csv_sniffer import CsvFormat, sniff
from driftline.ingest.limits import CHUNK_BYTES, CHUNK_ROWS, MAX_ERRORS, MAX_ROW_BYTES, check_row_size

_TOTAL = re.compile(r'(?i)"?(grand )?totals?:?"?[,;\t|]')
_READ_CHARACTERS = 1 << 16


def csv_chunks(stream: IO[bytes], kind: Kind, _limited: bool) -> Iterator[Chunk]:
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
        self._format: CsvFormat = sniff(lines, kind)
        self._returned.extend(lines[self._format.header_lines :])
        self._padding = f' \t\r\n"{self._format.separator}'

    def chunks(self) -> Iterator[Chunk]:
        while lines := self._block():
            total = self._remove_total(lines)
            chunk = self._regular(lines) or self._irregular(lines)
            if total:
                self._row += 1
                chunk.errors.append(RowError(self._row, None, "the last row is a total, not data; remove it"))
            yield replace(chunk, numbers=self._format.numbers)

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
        if _TOTAL.match(lines[at]) and "" in lines[at].rstrip("\r\n").split(self._format.separator):
            del lines[at]
            return True
        return False

    def _regular(self, lines: list[str]) -> Chunk | None:
        if not lines or self._format.spaced or lines[-1].count('"') % 2:
            return None
        if not all(map(str.strip, lines, repeat(self._padding))):
            return None
        data, names = "".join(lines).encode(), [str(number) for number in range(len(self._format.names))]
        try:
            table = arrow_csv.read_csv(
                pa.BufferReader(data),
                arrow_csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=names),
                arrow_csv.ParseOptions(delimiter=self._format.separator, newlines_in_values=True),
                arrow_csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
            )
        except pa.ArrowInvalid:
            return None
        if len(table) != len(lines):
            return None
        self._row += len(table)
        return Chunk(table.rename_columns(self._format.names), range(self._row - len(table) + 1, self._row + 1))

    def _irregular(self, lines: list[str]) -> Chunk:
        following = len(self._returned)
        self._returned.extendleft(reversed(lines))
        names = self._format.names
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

        separator, spaced = self._format.separator, self._format.spaced
        try:
            cells = next(csv.reader(feed(), delimiter=separator, skipinitialspace=spaced))
            if len(taken) == 1:
                return cells
            if len(next(csv.reader(taken, delimiter=separator, skipinitialspace=spaced, strict=True))) in widths:
                return cells
        except csv.Error:
            pass
        self._open_quotes += 1
        if self._open_quotes > MAX_ERRORS:
            raise BadInput(f'over {MAX_ERRORS} rows leave a quote open; inside a quoted cell, write a quote as ""')
        self._returned.extendleft(filter(None, reversed(taken[1:])))
        return None
