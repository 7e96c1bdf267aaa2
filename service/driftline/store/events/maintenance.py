"""Erases, expires and exports what the event store holds."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from driftline.domain.rows import KPI_POINT
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, HOUR
from driftline.store.events import removal
from driftline.store.events.database import Database
from driftline.store.events.digests import Numbers
from driftline.store.events.label_join import LabelJoin
from driftline.store.events.pages import pages
from driftline.store.events.queries import OUTPUTS, Columns, Scan, Span
from driftline.store.events.rare_features import unfold
from driftline.store.events.removal import RowFilter, RowKind
from driftline.store.events.writer import Writer

_PAGE_CELLS = 1_500_000


class TimeRange(NamedTuple):
    oldest: int
    last: int
    newest: int
    """Like `last`, but a row from the future counts as of its arrival."""


@dataclass(frozen=True)
class EventMaintenance:
    _database: Database
    _writer: Writer

    def count(self, source: Source, chosen: RowFilter) -> dict[RowKind, int]:
        tables = chosen.tables(self._database, source)
        return {kind: self._database.count(chosen.apply(scan)) for kind, scan in tables.items()}

    def runs(self, source: Source, chosen: RowFilter, most: int) -> list[tuple[int, int, int]]:
        """The longest stretches that hold chosen rows and no others: their first and last time, and hours with rows."""
        stream = self._database.stream(source)
        if stream not in chosen.tables(self._database, source).values():
            return []
        if not (going := list(self._times(chosen.apply(stream)))):
            return []
        times = np.unique(np.concatenate(going))
        starts = np.arange(len(times)) == 0
        for staying in self._times(chosen.apply(stream, negated=True).during((times[0], times[-1] + 1))):
            starts[times.searchsorted(staying)] = True
        at = np.flatnonzero(starts)
        first, last = times[at], np.maximum.reduceat(times, at)
        hours = np.add.reduceat(starts | (np.diff(times // HOUR, prepend=0) != 0), at)
        return [(int(first[n]), int(last[n]), int(hours[n])) for n in np.lexsort((-at, first - last))[:most]]

    def erase(self, source: Source, chosen: RowFilter) -> dict[RowKind, int]:
        """All at once. Gives how many rows of each kind went."""
        return self._writer.change(source, partial(removal.erase, chosen=chosen))

    def extent(self, source: Source, span: Span, upto: int, arrived_by: int = FOREVER) -> TimeRange | None:
        """Of the timestamps of the predictions or KPI points in a span, if it has any."""
        scan = removal.old_rows(self._database.stream(source), span, upto, arrived_by)
        aggregates = "min(timestamp)", "max(timestamp)", "max(least(timestamp, arrived))"
        rows, *found = self._database.one(scan, "count(*)", *aggregates)
        return TimeRange(*found) if rows else None

    def last_arrived_by(self, source: Source, time: int) -> int:
        """The number of the last prediction or KPI point that had come by then, or 0."""
        return self._database.one(self._database.stream(source).where(f"arrived < {time}"), "max(seq)")[0] or 0

    def expire(self, source: Source, span: Span, upto: int, arrived_by: int) -> None:
        """Removes a bounded number of the rows that `extent` covers, and their labels."""
        self._writer.change(source, partial(removal.expire, span=span, upto=upto, arrived_by=arrived_by))

    def expire_leftovers(self, model: str, before: int) -> None:
        self._writer.change(Source("model", model), partial(removal.expire_leftovers, before=before))

    def filled_columns(self, model: str, span: Span, upto: int) -> list[str]:
        tables = self._database.tables(model)
        return removal.filled_columns(self._database, tables, tables.predictions.during(span).upto(upto))

    def predictions(self, model: str, span: Span, upto: int, columns: list[str]) -> Iterator[pa.Table]:
        """Whole rows in bounded pages, in the order of their arrival, each with its newest label."""
        tables = self._database.tables(model)
        scan = tables.predictions.during(span).upto(upto)
        fields = ["id", *OUTPUTS, "label", "embedding"]
        wanted = [*fields, *(tables.columns[name] for name in columns)]
        [length] = self._database.one(scan, "max(length(embedding))")
        for rows in self._pages(scan, ["seq", "id_hash", *wanted], len(columns) + (length or 0)):
            rows = LabelJoin(self._database, tables).relabelled(rows, upto).select(wanted)
            yield unfold(rows.rename_columns([*fields, *columns]), keep_rest=True)

    def plain_rows(self, source: Source, span: Span, upto: int) -> Iterator[pa.Table]:
        """A model's labels, or a KPI's points, in the same way. An undated label has the time of its arrival."""
        [scan] = RowFilter(labels=True).tables(self._database, source).values()
        labels = {"id": "id", "timestamp": scan.time, "label": "label"}
        return self._pages(scan.during(span).upto(upto), labels if source.kind == "model" else KPI_POINT.names, 4)

    def _pages(self, scan: Scan, columns: Columns, width: int) -> Iterator[pa.Table]:
        """No query stays open while a slow reader takes a page."""
        for page in pages(self._database, scan, _PAGE_CELLS // (width + 16)):
            yield self._database.select(page, columns, "ORDER BY seq")

    def _times(self, scan: Scan) -> Iterator[Numbers]:
        return (batch[0].to_numpy() for batch in self._database.batches(scan, ["timestamp"], _PAGE_CELLS // 4))
