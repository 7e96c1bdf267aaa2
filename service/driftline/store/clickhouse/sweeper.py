"""Takes off ClickHouse's disks the rows that no longer count, many removals at a time, since each rewrites files."""

import threading
import time
from collections import defaultdict

import structlog

from driftline.store.clickhouse.cluster import ClickHouseServer, Cluster
from driftline.store.clickhouse.ledger import GIVEN_UP, Ledger, listed, on_lists, unfinished
from driftline.store.clickhouse.schema import INDEXES, TABLES
from driftline.store.errors import StoreUnavailable
from driftline.store.events.database import KEYS_KEPT
from driftline.store.state import StateStore

log = structlog.get_logger()

_Removal = tuple[int, int, str, int, str]
_EVERY = 3600
_SOON = 60
_LONGEST_PAUSE = 300
_ABANDONED_AFTER = 3600
_ATTEMPTS_KEPT = 30 * 86_400
"""For so many seconds, the insert of a writer that wakes from a freeze stays hidden."""
_MANY_REMOVALS = 200
_AT_ONCE = 100
"""Removals in one statement. A server is silent while it plans a query, and that takes longer with each condition."""


class Sweeper:
    """Every process has one. They need no lock: each step may be repeated, and waits for any that is under way."""

    def __init__(self, cluster: Cluster, state: StateStore) -> None:
        self._cluster, self._state, self._noted = cluster, state, 0
        self._at_once = _AT_ONCE
        self._wanted, self._stopping = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._run, name="event-sweeper", daemon=True)
        self._thread.start()

    def note(self, removals: int, urgent: bool) -> None:
        self._noted += removals
        if urgent or self._noted >= _MANY_REMOVALS:  # Until then, each makes its model's queries longer.
            self._wanted.set()

    def stop(self) -> None:
        self._stopping.set()
        self._wanted.set()
        self._thread.join(1)  # One that waits for a server has nothing to lose.

    def sweep(self, now: float) -> bool:
        """Says whether there may be more to do. After a failure it takes on less, so that none repeats for ever."""
        try:
            more = self._sweep(now, self._at_once)
        except StoreUnavailable:
            self._at_once = max(self._at_once // 4, 1)
            raise
        self._at_once = min(2 * self._at_once, _AT_ONCE)
        return more

    def _sweep(self, now: float, most: int) -> bool:
        with self._state.transaction() as connection:
            ask = Ledger(connection).ask
            # By the newest request, because a replay's clock is not the wall's.
            ask("DELETE FROM requests WHERE arrived < (SELECT max(arrived) FROM requests) - ?", KEYS_KEPT)
            ask("UPDATE attempts SET won = ? WHERE won IS NULL AND touched < ?", GIVEN_UP, int(now - _ABANDONED_AFTER))
            old = int(now - _ATTEMPTS_KEPT)
            ended = "SELECT id, won FROM attempts WHERE won IS NOT NULL AND (NOT swept OR touched < ?) LIMIT ?"
            attempts = dict(ask(ended, old, most))
            removals = ask("SELECT number, model, target, ticket, rule FROM removals ORDER BY number LIMIT ?", most)
        if not self._delete(self._conditions(attempts, removals)):
            return False
        with self._state.transaction() as connection:
            ask = Ledger(connection).ask
            if attempts:
                ask(f"UPDATE attempts SET swept = ? WHERE id IN ({listed(list(attempts))})", True)
                ask(f"DELETE FROM attempts WHERE id IN ({listed(list(attempts))}) AND touched < ?", old)
            if removals:
                ask(f"DELETE FROM removals WHERE number IN ({listed([number for number, *_ in removals])})")
            lists = {ticket for *_, ticket, rule in removals if not rule}
            lists -= {ticket for (ticket,) in ask("SELECT ticket FROM removals")}
        self._delete({"gone": [f"attempt + turn IN ({listed(sorted(lists))})"]} if lists else {})
        return most in (len(removals), len(attempts))

    def _conditions(self, attempts: dict[int, int | None], removals: list[_Removal]) -> dict[str, list[str]]:
        """What is to go from each table."""
        conditions: dict[str, list[str]] = defaultdict(list)
        lists: dict[str, dict[int, int]] = defaultdict(dict)
        for _, model, table, ticket, rule in removals:
            if rule:
                conditions[table].append(f"model = {model} AND {rule}")
            else:
                lists[table][ticket] = model
        for table, tickets in lists.items():
            models = f"model IN ({listed(sorted(set(tickets.values())))})"
            conditions[table].append(f"{models} AND {on_lists(self._cluster.local('gone'), models, list(tickets))}")
        conditions |= {index: list(conditions[table]) for table, index in INDEXES.items() if table in conditions}
        for table in TABLES if attempts else ():
            conditions[table].append(unfinished(attempts))
        return conditions

    def _delete(self, conditions: dict[str, list[str]]) -> bool:
        """Waits until no server has any such row, unless the process is stopping."""
        shards, pause = self._cluster.shards() if conditions else [], 0.1
        work = [(shard, table, f"({') OR ('.join(parts)})") for shard in shards for table, parts in conditions.items()]
        while work := [step for step in work if not self._deleted(*step)]:
            if pause == _LONGEST_PAUSE:
                log.warning("ClickHouse is slow to delete rows; see system.mutations", table=work[0][1])
            if self._stopping.wait(pause := min(1.3 * pause, _LONGEST_PAUSE)):
                return False
        return True

    def _deleted(self, replicas: list[ClickHouseServer], table: str, condition: str) -> bool:
        local, database = self._cluster.local(table), self._cluster.address.database
        busy = f"SELECT 1 FROM system.mutations WHERE database = '{database}' AND table = '{table}' AND NOT is_done"
        if any(server.rows(busy) for server in replicas):
            return False
        for server in replicas:
            if server.rows(f"SELECT 1 FROM {local} WHERE {condition} LIMIT 1"):
                server.run(f"ALTER TABLE {local} DELETE WHERE {condition}")
                return False
        return True

    def _run(self) -> None:
        pause = _SOON
        while True:
            self._wanted.wait(pause)
            self._wanted.clear()
            if self._stopping.is_set():
                return
            try:
                self._noted = 0
                pause = 0 if self.sweep(time.time()) else _EVERY
            except Exception as error:
                pause, expected = _SOON, isinstance(error, StoreUnavailable)
                log.error("removed rows are still on ClickHouse's disks", reason=str(error), exc_info=not expected)
