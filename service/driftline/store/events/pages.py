"""Cuts a scan of any size into scans of bounded size, so that no query stays open, or sorts more than a page."""

from collections.abc import Iterator
from typing import NamedTuple

from driftline.store.events.database import Database
from driftline.store.events.queries import Scan

_CELLS = 256


class _Cell(NamedTuple):
    rows: int
    first: int
    last: int
    earliest: int
    latest: int

    def of(self, scan: Scan) -> Scan:
        # The times choose no rows that the numbers do not, but they let the database skip others.
        return scan.between(self.first - 1, self.last).during((self.earliest, self.latest + 1))

    def and_next(self, other: "_Cell") -> "_Cell":
        times = min(self.earliest, other.earliest), max(self.latest, other.latest)
        return _Cell(self.rows + other.rows, self.first, other.last, *times)


def pages(database: Database, scan: Scan, most: int) -> Iterator[Scan]:
    """In the order of the rows' numbers. None is empty."""
    aggregates = ["count(*)", "min(seq)", "max(seq)", f"min({scan.time})", f"max({scan.time})"]

    def split(whole: _Cell) -> Iterator[Scan]:
        if whole.rows <= most:
            yield whole.of(scan)
            return
        place = database.quotient(f"seq - {whole.first}", (whole.last - whole.first) // _CELLS + 1)
        cells: list[_Cell] = []
        for row in database.select(whole.of(scan), aggregates, f"GROUP BY {place} ORDER BY min(seq)").to_pylist():
            cell = _Cell(*row.values())
            cells.append(cells.pop().and_next(cell) if cells and cells[-1].rows + cell.rows <= most else cell)
        for cell in cells:
            yield from split(cell)

    if (everything := _Cell(*database.one(scan, *aggregates))).rows:
        yield from split(everything)
