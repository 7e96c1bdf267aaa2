"""Turns scans into ClickHouse's queries, which see only the rows that count."""

from abc import abstractmethod

import pyarrow as pa

from driftline.store.clickhouse.cluster import Cluster
from driftline.store.clickhouse.columns import to_arrow
from driftline.store.clickhouse.ledger import View, on_lists, unfinished
from driftline.store.clickhouse.schema import INDEXES
from driftline.store.events.database import ALWAYS, Reader
from driftline.store.events.digests import Digests
from driftline.store.events.queries import Columns, Scan, Span, in_set, named
from driftline.times import HOUR


class Reading(Reader):
    cluster: Cluster

    @abstractmethod
    def _view(self, scan: Scan) -> View: ...

    def _progress(self) -> None:
        """Called again and again while a query runs."""

    def select(self, scan: Scan, columns: Columns, tail: str = "") -> pa.Table:
        return self._select(scan.table, scan, columns, tail)

    def matching(
        self, scan: Scan, columns: Columns, hashes: Digests, span: Span = ALWAYS, marks: Digests | None = None
    ) -> pa.Table | None:
        if not len(hashes):
            return None
        scan = scan.during(span)
        if span[1] - span[0] > HOUR:  # A shorter span is read sooner than the index.
            entries = f"model = {scan.model} AND {scan.condition} AND {in_set('hashed', 'ids')}"
            times = f"SELECT {scan.time} FROM {self.cluster.local(INDEXES[scan.table])} WHERE {entries}"
            scan = scan.where(f"{scan.time} IN ({times})")
        return self.select(scan.where(in_set("id_hash", "ids"), ids=hashes), columns, "ORDER BY seq") or None

    def _select(self, table: str, scan: Scan, columns: Columns, tail: str = "") -> pa.Table:
        # No alias is used: in ClickHouse it would hide the column of its name from the rest of the query.
        wanted = list(dict.fromkeys(named(columns).values()))
        conditions = " AND ".join([*self._counting(scan), scan.condition])
        query = f"SELECT {', '.join(wanted)} FROM {self.cluster.whole(table)} WHERE {conditions} {tail}"
        found = dict(zip(wanted, self.cluster.entry.run(query, scan.sets, self._progress), strict=True))
        return pa.table({name: to_arrow(name, *found[expression]) for name, expression in named(columns).items()})

    def _counting(self, scan: Scan) -> list[str]:
        view, mine = self._view(scan), f"model = {scan.model}"
        hidden = [*view.rules, *([unfinished(view.attempts)] if view.attempts else [])]
        hidden += [on_lists(self.cluster.local("gone"), mine, view.lists)] if view.lists else []
        return [mine, f"seq <= {view.numbered}", *(f"NOT ({condition})" for condition in hidden)]
