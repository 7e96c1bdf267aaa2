"""ClickHouse's tables. All models share them, so that no new model or feature changes a schema."""

from collections.abc import Iterator
from dataclasses import dataclass

import structlog

from driftline.domain.times import DAY
from driftline.store.clickhouse.cluster import ClickHouseServer, Cluster
from driftline.store.errors import StoreUnavailable

log = structlog.get_logger()

FORMAT = 1
# Old servers have none of these, and leave it to the operating system when a row reaches the disk.
_DURABLE = ("fsync_after_insert", "fsync_part_directory", "min_rows_to_fsync_after_merge")
_TEXT, _NUMBER, _TIME, _HASH = (f"Nullable({type_})" for type_ in ("String", "Float64", "Int64", "UInt64"))
_WRITE = {"model": "UInt32", "attempt": "Int64", "turn": "Int64", "seq": "Int64"}
_ROW = _WRITE | {"arrived": "Int64", "id": _TEXT}
_OUTPUTS = {"version": _TEXT, "prediction": _TEXT, "score": _NUMBER, "label": _TEXT, "embedding": "Array(Float32)"}
_FEATURES = {"numbers": f"Array({_NUMBER})", "texts": f"Array({_TEXT})"}
_PREDICTION = _ROW | {"timestamp": "Int64", "id_hash": _HASH, "content": _HASH} | _OUTPUTS | _FEATURES
_LABEL = _ROW | {"timestamp": _TIME, "id_hash": "UInt64", "label": _TEXT}
_INDEX = _WRITE | {"arrived": "Int64", "hashed": "UInt64"}


@dataclass(frozen=True)
class Table:
    columns: dict[str, str]
    order: str
    shard_by: str = "toUInt64(seq)"
    granule: int = 1024
    """How many rows are read at the least. One can hold thousands of values."""


TABLES = {
    "predictions": Table(_PREDICTION, "timestamp", "coalesce(id_hash, toUInt64(seq))"),
    "labels": Table(_LABEL, "coalesce(timestamp, arrived)", "id_hash"),
    "reference": Table(_ROW | {"timestamp": _TIME, "upload": "String"} | _OUTPUTS | _FEATURES, "upload, seq"),
    "kpis": Table(_ROW | {"timestamp": "Int64", "name": "String", "value": _NUMBER}, "name, timestamp"),
    # Each server fills these two from its own rows, to find the times of an id's rows.
    "predictions_by_id": Table(_INDEX | {"timestamp": "Int64"}, "hashed", granule=256),
    "labels_by_id": Table(_INDEX | {"timestamp": _TIME}, "hashed", granule=256),
    # Rows that are removed one by one, and not by a rule. Every shard has the whole list.
    "gone": Table(_WRITE, "attempt, seq"),
}
INDEXES = {"predictions": "predictions_by_id", "labels": "labels_by_id"}


def prepare(cluster: Cluster, token: str, ready: bool) -> None:
    """Makes the tables on each server that lacks them, and checks that they belong to this ledger.

    Once the ledger says that they were `ready`, a server that is down can wait, and their absence is a wrong URL.
    """
    owners: dict[ClickHouseServer, str | None] = {}
    for server in (server for shard in cluster.shards() for server in shard):
        try:
            owners[server] = _owner(cluster, server)
        except StoreUnavailable as error:
            if not ready:
                raise
            log.warning("a server of the ClickHouse cluster does not answer", reason=str(error))
    where = f"ClickHouse's database {cluster.address.database}"
    if set(owners.values()) - {token, None}:
        raise StoreUnavailable(f"{where} belongs to another state store; correct the URL, or name a new database")
    if ready and token not in owners.values():
        raise StoreUnavailable(f"{where} does not hold this state store's events; correct storage.events")
    for server, owner in owners.items():
        if ready and not owner:
            log.warning("a server of the ClickHouse cluster has no rows yet, or has lost them", server=str(server))
        present = _names(cluster, server)
        for name, statement in _statements(cluster, server, token):
            if name not in present:
                server.run(statement)
    if cluster.local("owner") not in _names(cluster, cluster.entry):
        raise StoreUnavailable(f"ClickHouse at {cluster.entry} is not one of the cluster's servers")


def _names(cluster: Cluster, server: ClickHouseServer) -> set[str]:
    found = server.rows(f"SELECT name FROM system.tables WHERE database = '{cluster.address.database}'")
    return {cluster.local(name) for (name,) in found}


def _owner(cluster: Cluster, server: ClickHouseServer) -> str | None:
    names = _names(cluster, server)
    if cluster.local("owner") in names:
        return str(server.rows(f"SELECT token FROM {cluster.local('owner')}")[0][0])
    return "someone else" if names.intersection(map(cluster.local, TABLES)) else None


def _statements(cluster: Cluster, server: ClickHouseServer, token: str) -> Iterator[tuple[str, str]]:
    """Each with the name of what it makes. Replicas that start together may all run them."""
    address, owner = cluster.address, cluster.local("owner")
    durable = server.rows(f"SELECT name FROM system.merge_tree_settings WHERE name IN {_DURABLE}")
    if not server.rows(f"SELECT name FROM system.databases WHERE name = '{address.database}'"):
        yield owner, f"CREATE DATABASE IF NOT EXISTS {address.database}"
    yield owner, f"CREATE VIEW IF NOT EXISTS {owner} AS SELECT '{token}' AS token"
    for name, table in TABLES.items():
        local, columns = cluster.local(name), ", ".join(map(" ".join, table.columns.items()))
        path = f"/clickhouse/tables/{{shard}}/{address.database}/{token}/{name}"
        kind = f"ReplicatedMergeTree('{path}', '{{replica}}')" if address.replicated else "MergeTree()"
        settings = ", ".join([f"index_granularity = {table.granule}", *(f"{setting} = 1" for (setting,) in durable)])
        # Numbers follow the clock, so an insert fills one partition, and a search for new rows skips the others.
        engine = f"{kind} PARTITION BY intDiv(seq, {7 * DAY}) ORDER BY (model, {table.order}) SETTINGS {settings}"
        yield local, f"CREATE TABLE IF NOT EXISTS {local} ({columns}) ENGINE = {engine}"
    for name, index in INDEXES.items():
        view = cluster.local(f"{index}_filler")
        wanted = ", ".join(TABLES[index].columns).replace("hashed", "assumeNotNull(id_hash) AS hashed")
        query = f"SELECT {wanted} FROM {cluster.local(name)} WHERE id IS NOT NULL"
        yield view, f"CREATE MATERIALIZED VIEW IF NOT EXISTS {view} TO {cluster.local(index)} AS {query}"
    for name, table in TABLES.items() if address.cluster else ():
        whole = cluster.whole(name)
        engine = f"Distributed('{address.cluster}', {address.database}, {name}, {table.shard_by})"
        yield whole, f"CREATE TABLE IF NOT EXISTS {whole} AS {cluster.local(name)} ENGINE = {engine}"
