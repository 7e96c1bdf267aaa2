"""KServe's requests and responses, each kept until the other event of its call comes."""

import json
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import Exists, and_, bindparam, delete, exists, func, insert, select, tuple_, update

from driftline.domain.sources import Source
from driftline.domain.times import MINUTE
from driftline.ingest.connectors.kserve import CallCount, KServeEvent
from driftline.store.state.tables import kserve_calls, kserve_events
from driftline.store.state.types import Queries

_OVERHEAD = 500  # Bytes added to each event's size, so that one limit bounds both their size and their number.
_CALLS_AT_ONCE = 2000
_BYTES_AT_ONCE = 8 << 20


class KServeEvents(Queries):
    def add(self, events: Sequence[KServeEvent]) -> int:
        """Gives about how many bytes were added. An event that comes twice is kept once."""
        records: list[dict[str, Any]] = []
        # In order of their keys, so that two replicas that were sent the same events cannot deadlock.
        for _, event in sorted({tuple(_key(event).values()): event for event in events}.items()):
            rows = json.dumps(event.rows, separators=(",", ":")).encode()
            records.append(_key(event) | {"arrived": event.arrived, "weight": len(rows) + _OVERHEAD, "rows": rows})
        if records:
            self._upsert(kserve_events, records)
        return sum(record["weight"] for record in records)

    def remove(self, events: Sequence[KServeEvent]) -> None:
        if events:
            same: dict[str, Any] = {column.name: bindparam(column.name) for column in kserve_events.primary_key}
            self._run(delete(kserve_events).filter_by(**same), [_key(event) for event in events])

    def ready(self, arrived_by: int, overdue_by: int) -> list[list[KServeEvent]]:
        """The events of some of the calls whose response has its request, or is overdue."""
        source, call, arrived = kserve_events.c["source", "call", "arrived"]
        due = and_(arrived <= arrived_by, _call_has("request") | (arrived <= overdue_by))
        calls = select(source, call).where(kserve_events.c.side == "response", due)
        chosen = self._run(calls.order_by(arrived).limit(_CALLS_AT_ONCE)).all()
        if not chosen:
            return []
        # The lists of each column let SQLite use its index, which it does not for a list of pairs.
        names = source.in_({row.source for row in chosen}), call.in_({row.call for row in chosen})
        query = select(kserve_events).where(*names, tuple_(source, call).in_(map(tuple, chosen)))
        found: defaultdict[tuple[str, str], list[KServeEvent]] = defaultdict(list)
        weight = 0
        with self._run(query.order_by(*kserve_events.primary_key).execution_options(yield_per=200)) as rows:
            for row in rows:
                if weight > _BYTES_AT_ONCE and (row.source, row.call) not in found:
                    break
                found[row.source, row.call].append(_event(row))
                weight += row.weight
        return list(found.values())

    def drop_requests(self, arrived_by: int) -> dict[Source, int]:
        """Those that no response has come for. Gives how many each model had."""
        old = and_(kserve_events.c.side == "request", kserve_events.c.arrived <= arrived_by, ~_call_has("response"))
        gone = self._run(delete(kserve_events).where(old).returning(kserve_events.c.source, kserve_events.c.arrived))
        calls = [(Source.from_key(key), arrived) for key, arrived in gone]
        self._count("unanswered", calls)
        return Counter(source for source, _ in calls)

    def count_answered(self, responses: Sequence[KServeEvent]) -> None:
        self._count("answered", [(event.source, event.arrived) for event in responses])

    def call_counts(self, before: int) -> dict[Source, list[CallCount]]:
        """Each model's minutes, oldest first."""
        found: defaultdict[Source, list[CallCount]] = defaultdict(list)
        query = select(kserve_calls).where(kserve_calls.c.minute < before).order_by(kserve_calls.c.minute)
        for row in self._run(query):
            found[Source.from_key(row.source)].append(CallCount(row.minute, row.answered, row.unanswered))
        return found

    def forget_counts(self, source: Source, before: int) -> None:
        self._run(delete(kserve_calls).where(kserve_calls.c.source == source.key, kserve_calls.c.minute < before))

    def _count(self, outcome: str, calls: Sequence[tuple[Source, int]]) -> None:
        """Only one replica pairs at a time, so no other adds the same minute meanwhile."""
        for (source, minute), count in Counter((source, at // MINUTE * MINUTE) for source, at in calls).items():
            key = {"source": source.key, "minute": minute}
            more = update(kserve_calls).filter_by(**key).values({outcome: kserve_calls.c[outcome] + count})
            if not self._run(more).rowcount:
                self._run(insert(kserve_calls), key | {"answered": 0, "unanswered": 0, outcome: count})

    def size(self) -> int:
        """About how many bytes are waiting."""
        return int(self._connection.scalar(select(func.sum(kserve_events.c.weight))) or 0)

    def oldest(self) -> int | None:
        return self._run(select(func.min(kserve_events.c.arrived))).scalar()

    def erase(self, source: Source, ids: Collection[str]) -> int:
        """Takes the rows with these ids out of both events of their calls. Gives how many there were."""
        mine, wanted = select(kserve_events).where(kserve_events.c.source == source.key), set(ids)
        places: defaultdict[str, set[int]] = defaultdict(set)
        for event in map(_event, self._run(mine)):
            if found := {at for at, row in enumerate(event.rows) if row and row["id"] in wanted}:
                places[event.call] |= found
        for call, erased in places.items():
            both = list(map(_event, self._run(mine.where(kserve_events.c.call == call))))
            for event in both:
                event.rows[:] = [None if at in erased else row for at, row in enumerate(event.rows)]
            self.add(both)
        return sum(map(len, places.values()))


def _call_has(side: str) -> Exists:
    own, other = kserve_events.c, kserve_events.alias().c
    return exists().where(other.source == own.source, other.call == own.call, other.side == side)


def _key(event: KServeEvent) -> dict[str, Any]:
    return {"source": event.source.key, "call": event.call, "side": event.side, "time": event.time}


def _event(row: Any) -> KServeEvent:
    return KServeEvent(Source.from_key(row.source), row.call, row.side, row.time, row.arrived, json.loads(row.rows))
