"""Removes old rows a batch at a time, so that ingest never waits long. Both functions run on the writer's thread."""

import pyarrow as pa

from driftline.sources import Source
from driftline.store.events.database import Database, ModelTables
from driftline.times import FOREVER

_BATCH_ROWS = 200_000


def expire(database: Database, source: Source, old: str) -> None:
    """One batch of the predictions or KPI points for which `old` holds."""
    with database.transaction() as db:
        if source.kind == "kpi":
            batch = f"SELECT seq FROM kpis WHERE name = ? AND {old} LIMIT {_BATCH_ROWS}"
            db.execute(f"DELETE FROM kpis WHERE seq IN ({batch})", [source.name])
        else:
            tables = database.models[source.name]
            rows = db.sql(f"SELECT seq, id_hash FROM {tables.predictions} WHERE {old} LIMIT {_BATCH_ROWS}")
            db.register("expiring", pa.table(rows))
            db.execute(f"DELETE FROM {tables.labels} WHERE seq IN ({_their_labels(tables)})")
            db.execute(f"DELETE FROM {tables.predictions} WHERE {old} AND seq IN (SELECT seq FROM expiring)")
    if source.kind == "model":
        database.lookups.forget_index(tables.predictions)
        database.lookups.forget_index(tables.labels)


def _their_labels(tables: ModelTables) -> str:
    """Those that belong only to `expiring` predictions. Left behind, they would pass to others with the same id."""
    same_ids = "id_hash IN (SELECT id_hash FROM expiring)"
    return f"""
        WITH p AS (
            SELECT id, coalesce(version, '') AS lane, seq IN (SELECT seq FROM expiring) AS going,
                CASE WHEN row_number() OVER (PARTITION BY id, version ORDER BY timestamp, seq) = 1
                    THEN -{FOREVER} ELSE timestamp END AS since
            FROM {tables.predictions} WHERE {same_ids}
        ), l AS (
            SELECT seq, id, lane, coalesce(timestamp, arrived) AS time
            FROM {tables.labels} JOIN (SELECT DISTINCT id, lane FROM p) USING (id) WHERE {same_ids}
        )
        SELECT l.seq FROM l ASOF JOIN p ON l.id = p.id AND l.lane = p.lane AND l.time >= p.since
        GROUP BY l.seq HAVING bool_and(going)"""


def expire_leftovers(database: Database, model: str, before: int) -> None:
    """The record of refusals, and labels whose prediction never came."""
    tables = database.models[model]
    with database.transaction() as db:
        db.execute(f"DELETE FROM refusals WHERE model = {tables.id} AND arrived < {before}")
        [(labels,)] = db.execute(
            f"""DELETE FROM {tables.labels} l WHERE arrived < {before} AND coalesce(timestamp, arrived) < {before}
            AND NOT EXISTS (SELECT 1 FROM {tables.predictions} p WHERE p.id_hash = l.id_hash)"""
        ).fetchall()
    if labels:
        database.lookups.forget_index(tables.labels)
