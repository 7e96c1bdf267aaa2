"""Things kept per source and time: checkpoints, window summaries, label totals and series points."""

import math
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, TypeVar

import msgspec
import numpy as np
from sqlalchemy import Connection, Delete, Executable, Result, Table, bindparam, delete, func, select

from driftline.domain.series import WIDTH, Series, SeriesBatch, SeriesKey
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, SECOND
from driftline.store.errors import LimitReached
from driftline.store.state import series_codec as codec
from driftline.store.state import tables
from driftline.store.state.series_codec import Part, StoredPoints
from driftline.store.state.types import Queries, upsert
from driftline_detectors.finding import Floats, Ints
from driftline_detectors.summaries import WindowSummaries

K = TypeVar("K")
Span = tuple[int, int]

ALL_TIME = (-FOREVER, FOREVER)
_TIMES_AT_ONCE = 5000  # Databases limit the parameters of a statement.


class _Statements:
    """They are built once, because building a statement takes several times as long as running it."""

    def __init__(self, table: Table) -> None:
        time, own = table.c.time, [key == bindparam(key.name) for key in table.primary_key if key.name != "time"]
        during, among = (time >= bindparam("start"), time < bindparam("end")), time.in_(bindparam("times"))
        entries = select(time, table.c.data).where(*own).order_by(time)
        self.times = select(time).where(*own).order_by(time)
        self.between, self.at = entries.where(*during), entries.where(among)
        self.clear, self.remove = delete(table).where(*own, *during), delete(table).where(*own, among)
        self.put = {dialect: upsert(dialect, table) for dialect in ("sqlite", "postgresql")}


def _clear_all_parts() -> Delete:
    """It steps through the index from part to part. Left to itself, the database would scan the source's history."""
    columns, own = tables.points.c, tables.points.c.source == bindparam("source")
    first = select(func.min(columns.part).label("name")).where(own)
    parts = first.cte(recursive=True, nesting=True)
    following = first.where(columns.part > parts.c.name).correlate(parts).scalar_subquery()
    parts = parts.union_all(select(following).where(parts.c.name.is_not(None)))
    during = columns.time >= bindparam("start"), columns.time < bindparam("end")
    return delete(tables.points).where(own, columns.part.in_(select(parts.c.name)), *during)


_TIMELINES = (tables.checkpoints, tables.summaries, tables.label_totals, tables.points)
_STATEMENTS = {table: _Statements(table) for table in _TIMELINES}
_CLEAR_ALL_PARTS = _clear_all_parts()


class Timeline:
    def __init__(self, connection: Connection, table: Table, part: str | None = None) -> None:
        self._connection, self._sql = connection, _STATEMENTS[table]
        self._part = {"part": part} if part else {}

    def times(self, source: Source) -> list[int]:
        return list(self._run(self._sql.times, source).scalars())

    def between(self, source: Source, span: Span) -> Iterator[tuple[int, Any]]:
        return iter(self._run(self._sql.between, source, start=span[0], end=span[1]))

    def at(self, source: Source, times: Iterable[int]) -> dict[int, Any]:
        return {time: data for some in _chunks(times) for time, data in self._run(self._sql.at, source, times=some)}

    def put(self, source: Source, entries: Mapping[int, bytes | None]) -> None:
        key = {"source": source.key} | self._part
        if rows := [key | {"time": time, "data": data} for time, data in entries.items()]:
            self._connection.execute(self._sql.put[self._connection.dialect.name], rows)

    def remove(self, source: Source, times: Iterable[int]) -> None:
        for some in _chunks(times):
            self._run(self._sql.remove, source, times=some)

    def clear(self, source: Source, span: Span | None = None) -> None:
        start, end = span or (-FOREVER, FOREVER + 1)
        self._run(self._sql.clear, source, start=start, end=end)

    def _run(self, statement: Executable, source: Source, **values: Any) -> Result[*tuple[Any, ...]]:
        return self._connection.execute(statement, {"source": source.key} | self._part | values)


def _chunks(times: Iterable[int]) -> Iterator[list[int]]:
    rest = iter(times)
    while some := list(islice(rest, _TIMES_AT_ONCE)):
        yield some


class PointTable(Queries):
    def write(self, source: Source, part: Part, batch: SeriesBatch, slice_name: str | None = None) -> None:
        """Replaces this part of the batch's windows."""
        self.put(source, part, _encoded(batch), slice_name)

    def amend(self, source: Source, part: Part, batch: SeriesBatch, slice_name: str | None = None) -> None:
        """Gives points new values, and keeps the bands that they were evaluated against."""
        windows = _encoded(batch)
        for time, old in self.between(source, part, list(windows), slice_name):
            for name, point in windows[time].items():
                point[1:] = old.get(name, [])[1:]
        self.put(source, part, windows, slice_name)

    def read(
        self,
        source: Source,
        parts: Iterable[Part],
        when: Span | list[int],
        wanted: Callable[[SeriesKey], bool] | None,
        slice_name: str | None = None,
        most_points: float = math.inf,
    ) -> list[Series]:
        """By metric and subject, over a span or at some times. Where two parts hold a point, the later one's counts."""

        def key_of(name: str) -> SeriesKey | None:
            key = codec.decode_key(source, name, slice_name)
            return key if key and (wanted is None or wanted(key)) else None

        found = _columns((self.between(source, part, when, slice_name) for part in parts), key_of, most_points)
        return [Series(key, *found[key]) for key in sorted(found)]

    def counts(self, source: Source, parts: Iterable[Part], span: Span, slice_name: str | None) -> WindowSummaries:
        """The `counts` of the batches that were written."""
        found = _columns((self.between(source, part, span, slice_name) for part in parts), codec.decode_count)
        return WindowSummaries.total(
            WindowSummaries(times / SECOND, [column], values[:, :1]) for column, (times, values) in found.items()
        )

    def put(
        self, source: Source, part: Part, windows: Mapping[int, StoredPoints], slice_name: str | None = None
    ) -> None:
        encoded = {time: msgspec.msgpack.encode(points) for time, points in windows.items()}
        self._timeline(part, slice_name).put(source, encoded)

    def between(
        self, source: Source, part: Part, when: Span | list[int], slice_name: str | None = None
    ) -> Iterator[tuple[int, StoredPoints]]:
        rows = self._timeline(part, slice_name)
        for time, data in rows.at(source, when).items() if isinstance(when, list) else rows.between(source, when):
            yield time, msgspec.msgpack.decode(data)

    def clear(self, source: Source, span: Span = ALL_TIME) -> None:
        self._connection.execute(_CLEAR_ALL_PARTS, {"source": source.key, "start": span[0], "end": span[1]})

    def _timeline(self, part: Part, slice_name: str | None) -> Timeline:
        return Timeline(self._connection, tables.points, codec.encode_part(part, slice_name))


def _encoded(batch: SeriesBatch) -> dict[int, Any]:
    """A count of zero is left out."""
    windows = batch.by_window([codec.encode_key(key) for key in batch.keys])
    names = [codec.encode_count(column) for column in batch.counts.columns]
    for window, counts in zip(windows, batch.counts.values.tolist(), strict=False):
        window |= {name: [count] for name, count in zip(names, counts, strict=True) if count > 0}
    return dict(zip(batch.times.tolist(), windows, strict=True))


def _columns(
    parts: Iterable[Iterable[tuple[int, StoredPoints]]], key_of: Callable[[str], K | None], most: float = math.inf
) -> dict[K, tuple[Ints, Floats]]:
    """The times and points of each name that has a key. A point takes 48 bytes."""
    keys: dict[str, K | None] = {}
    times: dict[str, array[int]] = defaultdict(lambda: array("q"))
    numbers: dict[str, array[float]] = defaultdict(lambda: array("d"))
    padding, held = [[math.nan] * (WIDTH - size) for size in range(WIDTH + 1)], 0
    for time, points in chain.from_iterable(parts):
        for name, point in points.items():
            if name not in keys:
                keys[name] = key_of(name)
            if keys[name]:
                known: list[Any] = [math.nan if x is None else x for x in point] if None in point else point
                numbers[name].fromlist(known + padding[len(known)])
                times[name].append(time)
                held += 1
        if held > most:
            raise LimitReached(f"this is over {most:,} points; give a `name`, a `subject` or a shorter range")
    found = {}
    for name, key in keys.items():
        if key:
            distinct, last = np.unique(np.asarray(times.pop(name))[::-1], return_index=True)
            found[key] = distinct, np.reshape(numbers.pop(name), (-1, WIDTH))[::-1][last]
    return found
