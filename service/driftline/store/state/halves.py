"""A model server's requests and responses, each until its other half comes."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from sqlalchemy import (
    BigInteger,
    Column,
    Connection,
    Index,
    LargeBinary,
    Table,
    Text,
    and_,
    bindparam,
    delete,
    exists,
    func,
    insert,
    select,
    tuple_,
    update,
)

from driftline.domain.sources import Source
from driftline.domain.times import MINUTE
from driftline.store.state.tables import kserve_calls, metadata
from driftline.store.state.types import upsert

Side = Literal["request", "response"]

_OVERHEAD = 500  # Added to each half's weight, so that one bound holds both their size and their number.
_CALLS_AT_ONCE = 2000
_WEIGHT_AT_ONCE = 8 << 20

halves = Table(
    "halves",
    metadata,
    Column("source", Text, primary_key=True),
    Column("call", Text, primary_key=True),
    Column("side", Text, primary_key=True),
    Column("time", BigInteger, primary_key=True),  # Callers may choose a call's id, and may use it again.
    Column("arrived", BigInteger, nullable=False),
    Column("weight", BigInteger, nullable=False),
    Column("rows", LargeBinary, nullable=False),
    Index("halves_by_arrival", "side", "arrived"),
)


@dataclass(frozen=True)
class Half:
    source: Source
    call: str
    side: Side
    time: int
    arrived: int
    rows: list[dict[str, Any] | None]
    """Each has an `id`. One that was erased is None, so that the rest keep their places."""

    @property
    def key(self) -> dict[str, Any]:
        return {"source": self.source.key, "call": self.call, "side": self.side, "time": self.time}


class CallCount(NamedTuple):
    """How many of the calls in one minute had a response logged, and how many never did."""

    minute: int
    answered: int
    unanswered: int


@dataclass(frozen=True)
class Halves:
    _connection: Connection

    def add(self, given: Sequence[Half]) -> int:
        """Gives the weight added. A half that comes twice is kept once."""
        records: list[dict[str, Any]] = []
        # In order of their keys, so that two replicas that were sent the same halves cannot deadlock.
        for _, half in sorted({tuple(half.key.values()): half for half in given}.items()):
            rows = json.dumps(half.rows, separators=(",", ":")).encode()
            records.append(half.key | {"arrived": half.arrived, "weight": len(rows) + _OVERHEAD, "rows": rows})
        if records:
            self._connection.execute(upsert(self._connection, halves), records)
        return sum(record["weight"] for record in records)

    def remove(self, given: Sequence[Half]) -> None:
        if given:
            same: dict[str, Any] = {column.name: bindparam(column.name) for column in halves.primary_key}
            self._connection.execute(delete(halves).filter_by(**same), [half.key for half in given])

    def ready(self, arrived_by: int, overdue_by: int) -> list[list[Half]]:
        """The halves of some of the calls whose response has its request, or is overdue."""
        request = halves.alias()
        asked = exists().where(
            request.c.source == halves.c.source, request.c.call == halves.c.call, request.c.side == "request"
        )
        due = and_(halves.c.arrived <= arrived_by, asked | (halves.c.arrived <= overdue_by))
        calls = select(halves.c.source, halves.c.call).where(halves.c.side == "response", due)
        chosen = self._connection.execute(calls.order_by(halves.c.arrived).limit(_CALLS_AT_ONCE)).all()
        if not chosen:
            return []
        # The lists of each column let SQLite use its index, which it does not for a list of pairs.
        names = halves.c.source.in_({row[0] for row in chosen}), halves.c.call.in_({row[1] for row in chosen})
        query = select(halves).where(*names, tuple_(halves.c.source, halves.c.call).in_(map(tuple, chosen)))
        found: defaultdict[tuple[str, str], list[Half]] = defaultdict(list)
        weight = 0
        with self._connection.execute(query.order_by(*halves.primary_key).execution_options(yield_per=200)) as rows:
            for row in rows:
                if weight > _WEIGHT_AT_ONCE and (row.source, row.call) not in found:
                    break
                found[row.source, row.call].append(_half(row))
                weight += row.weight
        return list(found.values())

    def drop_requests(self, arrived_by: int) -> dict[Source, int]:
        """Those that no response has come for. Gives how many each model had."""
        response = halves.alias()
        answered = exists().where(
            response.c.source == halves.c.source, response.c.call == halves.c.call, response.c.side == "response"
        )
        old = and_(halves.c.side == "request", halves.c.arrived <= arrived_by, ~answered)
        gone = self._connection.execute(delete(halves).where(old).returning(halves.c.source, halves.c.arrived))
        calls = [(Source.from_key(key), arrived) for key, arrived in gone]
        self._count("unanswered", calls)
        return Counter(source for source, _ in calls)

    def count_answered(self, responses: Sequence[Half]) -> None:
        self._count("answered", [(half.source, half.arrived) for half in responses])

    def call_counts(self, before: int) -> dict[Source, list[CallCount]]:
        """Each model's minutes, oldest first."""
        found: defaultdict[Source, list[CallCount]] = defaultdict(list)
        query = select(kserve_calls).where(kserve_calls.c.minute < before).order_by(kserve_calls.c.minute)
        for row in self._connection.execute(query):
            found[Source.from_key(row.source)].append(CallCount(row.minute, row.answered, row.unanswered))
        return found

    def forget_counts(self, source: Source, before: int) -> None:
        old = and_(kserve_calls.c.source == source.key, kserve_calls.c.minute < before)
        self._connection.execute(delete(kserve_calls).where(old))

    def _count(self, outcome: str, calls: Sequence[tuple[Source, int]]) -> None:
        """Only one replica pairs at a time, so no other adds the same minute meanwhile."""
        for (source, minute), count in Counter((source, at // MINUTE * MINUTE) for source, at in calls).items():
            key = {"source": source.key, "minute": minute}
            more = update(kserve_calls).filter_by(**key).values({outcome: kserve_calls.c[outcome] + count})
            if not self._connection.execute(more).rowcount:
                self._connection.execute(insert(kserve_calls), key | {"answered": 0, "unanswered": 0, outcome: count})

    def weight(self) -> int:
        """About how many bytes are waiting."""
        return int(self._connection.scalar(select(func.sum(halves.c.weight))) or 0)

    def oldest(self) -> int | None:
        arrived: int | None = self._connection.scalar(select(func.min(halves.c.arrived)))
        return arrived

    def erase(self, source: Source, ids: Collection[str]) -> int:
        """Takes the rows with these ids out of both halves of their calls. Gives how many there were."""
        mine, wanted = select(halves).where(halves.c.source == source.key), set(ids)
        places: defaultdict[str, set[int]] = defaultdict(set)
        for half in map(_half, self._connection.execute(mine)):
            if found := {at for at, row in enumerate(half.rows) if row and row["id"] in wanted}:
                places[half.call] |= found
        for call, erased in places.items():
            both = list(map(_half, self._connection.execute(mine.where(halves.c.call == call))))
            for half in both:
                half.rows[:] = [None if at in erased else row for at, row in enumerate(half.rows)]
            self.add(both)
        return sum(map(len, places.values()))


def _half(row: Any) -> Half:
    return Half(Source.from_key(row.source), row.call, row.side, row.time, row.arrived, json.loads(row.rows))
