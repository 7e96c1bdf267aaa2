"""Things kept per source and time: checkpoints, window summaries and series points."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Connection, Table, delete, insert, select

from driftline.domain.sources import Source
from driftline.domain.times import FOREVER
from driftline.store.state.tables import points

ALL_TIME = (-FOREVER, FOREVER)


@dataclass(frozen=True)
class Timeline:
    _connection: Connection
    _table: Table
    _part: str | None = None

    def times(self, source: Source) -> list[int]:
        query = select(self._table.c.time).where(*self._of(source)).order_by(self._table.c.time)
        return list(self._connection.scalars(query))

    def between(self, source: Source, span: tuple[int, int]) -> Iterator[tuple[int, Any]]:
        query = select(self._table.c.time, self._table.c.data).where(*self._of(source, span))
        return iter(self._connection.execute(query.order_by(self._table.c.time)))

    def at(self, source: Source, times: Collection[int]) -> dict[int, Any]:
        query = select(self._table.c.time, self._table.c.data).where(*self._of(source))
        return {time: data for some in self._among(times) for time, data in self._connection.execute(query.where(some))}

    def put(self, source: Source, entries: Mapping[int, bytes | None]) -> None:
        self.remove(source, entries)
        key = {"source": source.key} | ({"part": self._part} if self._part else {})
        if entries:
            rows = [key | {"time": time, "data": data} for time, data in entries.items()]
            self._connection.execute(insert(self._table), rows)

    def remove(self, source: Source, times: Collection[int]) -> None:
        for some in self._among(times):
            self._connection.execute(delete(self._table).where(*self._of(source), some))

    def clear(self, source: Source, span: tuple[int, int] | None = None) -> None:
        self._connection.execute(delete(self._table).where(*self._of(source, span)))

    def _of(self, source: Source, span: tuple[int, int] | None = None) -> list[ColumnElement[bool]]:
        columns = self._table.c
        conditions = [columns.source == source.key]
        if self._part:
            conditions.append(columns.part == self._part)
        if span:
            conditions += [columns.time >= span[0], columns.time < span[1]]
        return conditions

    def _among(self, times: Collection[int]) -> Iterator[ColumnElement[bool]]:
        rest = iter(times)
        while some := list(islice(rest, 5000)):
            yield self._table.c.time.in_(some)


Points = dict[str, list[float | None]]
"""One window's series, by `name` or `name/subject`: each a value, and then its band if it has one."""


@dataclass(frozen=True)
class PointTable:
    """A window's figures are kept in parts, since labels change some of them long after the rest are final."""

    _connection: Connection

    def put(self, source: Source, part: str, windows: Mapping[int, Points]) -> None:
        encoded = {time: msgspec.msgpack.encode(figures) for time, figures in windows.items()}
        Timeline(self._connection, points, part).put(source, encoded)

    def between(self, source: Source, part: str, span: tuple[int, int]) -> Iterator[tuple[int, Points]]:
        for time, data in Timeline(self._connection, points, part).between(source, span):
            yield time, msgspec.msgpack.decode(data)

    def clear(self, source: Source, span: tuple[int, int] = ALL_TIME, part: str | None = None) -> None:
        Timeline(self._connection, points, part).clear(source, span)
