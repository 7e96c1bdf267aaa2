"""Notices a ledger that was restored to an earlier moment than ClickHouse.

The rows in between would come back with the next write: failed inserts among them, and under other models' numbers.
"""

import structlog

from driftline.domain.times import HOUR
from driftline.store.clickhouse.cluster import Cluster
from driftline.store.clickhouse.ledger import Ledger, unfinished
from driftline.store.errors import StoreUnavailable
from driftline.store.state import StateStore

log = structlog.get_logger()

_TABLES = ("predictions", "labels", "reference", "kpis")
_ORPHANS = (
    "ClickHouse holds rows that are newer than the state store, as after a restore; "
    "restore a later state store, or start once with discard_newer=true in storage.events to delete those rows"
)


def check_restore(cluster: Cluster, state: StateStore) -> None:
    try:
        newest = _newest_rows(cluster, state)
    except StoreUnavailable as error:
        log.warning("ClickHouse could not be compared with the state store", reason=str(error))
        return
    with state.read() as view:
        orphans = _orphans(Ledger(view.connection), newest)
    if orphans and not cluster.address.discard_newer:
        raise StoreUnavailable(_ORPHANS)
    if orphans:
        with state.transaction() as connection:
            _discard(Ledger(connection), newest)


def _newest_rows(cluster: Cluster, state: StateStore) -> list[tuple[int, int, int]]:
    """Of each model in each table: the model, the row's number, and its attempt."""
    with state.read() as view:
        ask = Ledger(view.connection).ask
        [(top,)], attempts = ask("SELECT max(numbered) FROM models"), dict(ask("SELECT id, won FROM attempts"))
    recent = f"seq > {top - HOUR}" + (f" AND NOT ({unfinished(attempts)})" if attempts else "")
    query = "SELECT model, max(seq), argMax(attempt, seq) FROM {} WHERE {} GROUP BY model"
    return [row for table in _TABLES for row in cluster.entry.rows(query.format(cluster.whole(table), recent))]


def _orphans(ledger: Ledger, newest: list[tuple[int, int, int]]) -> dict[int, tuple[int, int]]:
    """Each model with such rows, the last number that the ledger knows of, and the last in ClickHouse."""
    under_way = {attempt for (attempt,) in ledger.ask("SELECT id FROM attempts")}  # before a commit can take one away
    numbered, [(models,)] = (
        dict(ledger.ask("SELECT id, numbered FROM models")),
        ledger.ask("SELECT models FROM event_format"),
    )
    return {
        model: (numbered.get(model, 0), seq)
        for model, seq, attempt in sorted(newest)
        if attempt not in under_way and (model > models or seq > numbered.get(model, seq))
    }


def _discard(ledger: Ledger, newest: list[tuple[int, int, int]]) -> None:
    ledger.ask("UPDATE event_format SET models = models")  # Replicas that start together take turns.
    for model, (known, last) in _orphans(ledger, newest).items():
        for table in _TABLES:
            ledger.add_removal(model, table, 0, f"seq > {known} AND seq <= {last}")
        ledger.ask("UPDATE models SET numbered = ? WHERE id = ?", last, model)
        ledger.ask("UPDATE event_format SET models = ? WHERE models < ?", model, model)
    log.warning("rows that were newer than the state store have been discarded")
