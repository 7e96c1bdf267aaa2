"""Turns scans into ClickHouse's queries, which see only the rows that count."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from driftline.domain.times import HOUR
from driftline.store.clickhouse.cluster import Cluster
from driftline.store.clickhouse.columns import element, in_slices, to_arrow
from driftline.store.clickhouse.ledger import View, on_lists, unfinished
from driftline.store.clickhouse.schema import INDEXES
from driftline.store.events.database import Querier
from driftline.store.events.digests import Digests
from driftline.store.events.queries import ALWAYS, Columns, Scan, Span, in_set, named

_IDS_AT_ONCE = 100_000
_AGGREGATES_AT_ONCE = 100


class ClickHouseQuerier(Querier):
    cluster: Cluster

    @abstractmethod
    def _view(self, scan: Scan) -> View: ...

    def text(self, value: str) -> str:
        return f"unhex('{value.encode().hex()}')"

    def quotient(self, number: str, divisor: int) -> str:
        return f"intDiv({number}, {divisor})"

    def digest(self, number: str) -> str:
        return f"reinterpretAsUInt64(substring(MD5(toString({number})), 9, 8))"

    def progress(self) -> None:
        """Called again and again while a query runs."""

    def select(self, scan: Scan, columns: Columns, tail: str = "") -> pa.Table:
        return self._select(scan.table, scan, columns, tail)

    def one(self, scan: Scan, *aggregates: str) -> list[Any]:
        parts = (
            aggregates[start : start + _AGGREGATES_AT_ONCE] for start in range(0, len(aggregates), _AGGREGATES_AT_ONCE)
        )
        return [aggregate for part in parts for aggregate in Querier.one(self, scan, *part)]

    def matching(
        self, scan: Scan, columns: Sequence[str], hashes: Digests, span: Span = ALWAYS, marks: Digests | None = None
    ) -> pa.Table | None:
        scan = scan.during(span)
        if span[1] - span[0] > HOUR:  # A shorter span is read sooner than the index.
            entries = f"model = {scan.model} AND {self.condition(scan)} AND {in_set('hashed', 'ids')}"
            times = f"SELECT {scan.time} FROM {self.cluster.local(INDEXES[scan.table])} WHERE {entries}"
            scan = scan.where(f"{scan.time} IN ({times})")
        scan, hashes, wanted = scan.where(in_set("id_hash", "ids")), np.unique(hashes), {"seq": "seq", **named(columns)}
        parts = (hashes[start : start + _IDS_AT_ONCE] for start in range(0, len(hashes), _IDS_AT_ONCE))
        found = [rows for part in parts if (rows := self.select(scan.where(ids=part), wanted))]
        return pa.concat_tables(found).sort_by("seq").select(columns) if found else None

    def _select(self, table: str, scan: Scan, columns: Columns, tail: str = "") -> pa.Table:
        # No alias is used: in ClickHouse it would hide the column of its name from the rest of the query.
        columns, slices = named(columns), in_slices(named(columns).values())
        wanted = {slices[each][0] if each in slices else each: name for name, each in columns.items()}
        conditions = " AND ".join([*self._counting(scan), self.condition(scan)])
        query = f"SELECT {', '.join(wanted)} FROM {self.cluster.whole(table)} WHERE {conditions} {tail}"
        answer = zip(wanted.items(), self.cluster.entry.run(query, scan.sets, self.progress), strict=True)
        found = {each: to_arrow(name, *column) for (each, name), column in answer}
        found |= {each: element(found[part], place) for each, (part, place) in slices.items()}
        return pa.table({name: found[each] for name, each in columns.items()})

    def _counting(self, scan: Scan) -> list[str]:
        view, mine = self._view(scan), f"model = {scan.model}"
        hidden = [*view.rules, *([unfinished(view.attempts)] if view.attempts else [])]
        hidden += [on_lists(self.cluster.local("gone"), mine, view.lists)] if view.lists else []
        return [mine, f"seq <= {view.numbered}", *(f"NOT ({condition})" for condition in hidden)]
