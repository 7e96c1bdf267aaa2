"""Erases, expires, exports and copies what the event store holds."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from driftline.domain.rows import KPI_POINT
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, HOUR
from driftline.store.events import erasing, expiring
from driftline.store.events.database import Database
from driftline.store.events.digests import Numbers
from driftline.store.events.erasing import Rows, Selection
from driftline.store.events.labelling import Labelling
from driftline.store.events.paging import pages
from driftline.store.events.queries import OUTPUTS, Columns, Scan, Span, within
from driftline.store.events.rare_features import unfold
from driftline.store.events.writing import Writer

_PAGE_CELLS = 1_500_000


class Extent(NamedTuple):
    oldest: int
    last: int
    newest: int
    """Like `last`, but a row from the future counts as of its arrival."""


@dataclass(frozen=True)
class Maintenance:
    _database: Database
    _writer: Writer

    def count(self, source: Source, selection: Selection) -> dict[Rows, int]:
        chosen = erasing.choose(self._database, source, selection)
        return {kind: self._database.count(part.going) for kind, part in chosen.items()}

    def runs(self, source: Source, selection: Selection, most: int) -> list[tuple[int, int, int]]:
        """The longest stretches that hold chosen rows and no others: their first and last time, and hours with rows."""
        chosen = erasing.choose(self._database, source, selection)
        part = chosen.get("predictions") or chosen.get("points")
        if not part or not (going := list(self._times(part.going))):
            return []
        times = np.unique(np.concatenate(going))
        starts = np.arange(len(times)) == 0
        for staying in self._times(part.mine.where(f"NOT {part.which}").during((times[0], times[-1] + 1))):
            starts[times.searchsorted(staying)] = True
        at = np.flatnonzero(starts)
        first, last = times[at], np.maximum.reduceat(times, at)
        hours = np.add.reduceat(starts | (np.diff(times // HOUR, prepend=0) != 0), at)
        return [(int(first[n]), int(last[n]), int(hours[n])) for n in np.lexsort((-at, first - last))[:most]]

    def erase(self, source: Source, selection: Selection) -> dict[Rows, int]:
        """All at once. Gives how many rows of each kind went."""
        return self._writer.change(source, partial(erasing.erase, selection=selection))

    def extent(self, source: Source, span: Span, upto: int, arrived_by: int = FOREVER) -> Extent | None:
        """Of the timestamps of the predictions or KPI points in a span, if it has any."""
        scan = self._database.stream(source).where(_among(span, upto, arrived_by))
        figures = "min(timestamp)", "max(timestamp)", "max(least(timestamp, arrived))"
        rows, *found = self._database.one(scan, "count(*)", *figures)
        return Extent(*found) if rows else None

    def last_arrived_by(self, source: Source, time: int) -> int:
        """The number of the last prediction or KPI point that had come by then, or 0."""
        return self._database.one(self._database.stream(source).where(f"arrived < {time}"), "max(seq)")[0] or 0

    def expire(self, source: Source, span: Span, upto: int, arrived_by: int) -> None:
        """Removes a bounded number of the rows that `extent` covers, and their labels."""
        self._writer.change(source, partial(expiring.expire, old=_among(span, upto, arrived_by)))

    def expire_leftovers(self, model: str, before: int) -> None:
        self._writer.change(Source("model", model), partial(expiring.expire_leftovers, before=before))

    def filled_columns(self, model: str, span: Span, upto: int) -> list[str]:
        tables = self._database.tables(model)
        return erasing.filled_columns(self._database, tables, tables.predictions.during(span).upto(upto))

    def predictions(self, model: str, span: Span, upto: int, columns: list[str]) -> Iterator[pa.Table]:
        """Whole rows in bounded pages, in the order of their arrival, each with its newest label."""
        tables = self._database.tables(model)
        scan = tables.predictions.during(span).upto(upto)
        fields = ["id", *OUTPUTS, "label", "embedding"]
        wanted = [*fields, *(tables.columns[name] for name in columns)]
        [length] = self._database.one(scan, "max(length(embedding))")
        for rows in self._pages(scan, ["seq", "id_hash", *wanted], len(columns) + (length or 0)):
            rows = Labelling(self._database, tables).relabelled(rows, upto).select(wanted)
            yield unfold(rows.rename_columns([*fields, *columns]), keep_rest=True)

    def plain_rows(self, source: Source, span: Span, upto: int) -> Iterator[pa.Table]:
        """A model's labels, or a KPI's points, in the same way. An undated label has the time of its arrival."""
        [part] = erasing.choose(self._database, source, Selection(span=span, labels=True)).values()
        labels = {"id": "id", "timestamp": part.mine.time, "label": "label"}
        return self._pages(part.going.upto(upto), labels if source.kind == "model" else KPI_POINT.names, 4)

    def snapshot(self, path: Path) -> AbstractContextManager[Callable[[], None]]:
        """Gives a function that writes a new file of the store as it is now, however it changes meanwhile."""
        return self._database.snapshot(path)

    def _pages(self, scan: Scan, columns: Columns, width: int) -> Iterator[pa.Table]:
        """No query stays open while a slow reader takes a page."""
        for page in pages(self._database, scan, _PAGE_CELLS // (width + 16)):
            yield self._database.select(page, columns, "ORDER BY seq")

    def _times(self, scan: Scan) -> Iterator[Numbers]:
        return (batch[0].to_numpy() for batch in self._database.batches(_PAGE_CELLS // 4, (scan, ["timestamp"])))


def _among(span: Span, upto: int, arrived_by: int = FOREVER) -> str:
    return f"{within('timestamp', [span])} AND seq <= {upto} AND arrived <= {arrived_by}"
