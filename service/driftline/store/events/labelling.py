"""Which prediction a label belongs to, and from when it counts."""

from driftline.store.events.database import ModelTables
from driftline.times import DAY, FOREVER

# An undated label counts from its arrival. But when it was uploaded along with old predictions, following them sooner
# than they followed their own timestamps, it is history too and counts from its prediction's time.
_KNOWN = f"""CASE
    WHEN l.timestamp IS NOT NULL THEN greatest(l.timestamp, p.timestamp)
    WHEN l.arrived - p.arrived <= least(p.arrived - p.timestamp, {DAY}) THEN p.timestamp
    ELSE greatest(l.arrived, p.timestamp) END"""


def _having(table: str, ids: str, upto: int) -> str:
    """Going by way of `seq` reads only the hashes of the whole table, and the other columns only near the matches."""
    return f"seq IN (SELECT seq FROM {table} WHERE seq <= {upto} AND id_hash IN ({ids}))"


def label_history(tables: ModelTables, ids: str, inline: str, upto: int, columns: list[str]) -> str:
    """Every label that the predictions with these ids have had, one row each.

    `ids` selects id hashes. `inline` picks further predictions, whose only label is the one that they came with.
    A row has the prediction's `seq` and `columns`, the `label`, when it became `known`, the label that it
    replaced (`previous`), and when it was `replaced` in turn.
    """
    carried = ", ".join(dict.fromkeys(["seq", "timestamp", *columns]))
    of_p = ", ".join(f"p.{name}" for name in carried.split(", "))
    return f"""
        WITH l AS MATERIALIZED (
            SELECT *, coalesce(timestamp, arrived) AS time FROM {tables.labels}
            WHERE {_having(tables.labels, ids, upto)}
        ), p AS MATERIALIZED (
            SELECT {carried}, id, arrived, label, coalesce(version, '') AS lane,
                -- The first prediction with an id also takes the labels that came before it.
                CASE WHEN row_number() OVER (PARTITION BY id, version ORDER BY timestamp, seq) = 1
                    THEN -{FOREVER} ELSE timestamp END AS since
            FROM {tables.predictions} WHERE {_having(tables.predictions, "SELECT id_hash FROM l", upto)}
        ), given AS (
            SELECT {of_p}, l.label, {_KNOWN} AS known, l.time, l.seq AS turn
            FROM (SELECT * FROM l JOIN (SELECT DISTINCT id, lane FROM p) USING (id)) l
            ASOF JOIN p ON l.id = p.id AND l.lane = p.lane AND l.time >= p.since
            UNION ALL
            SELECT {carried}, label, timestamp, timestamp, seq FROM p WHERE label IS NOT NULL
        ), ordered AS (
            SELECT * REPLACE (max(known) OVER (PARTITION BY seq ORDER BY time, turn) AS known) FROM given
        )
        SELECT {carried}, label, known, lag(label) OVER turns AS previous, lead(known) OVER turns AS replaced
        FROM ordered WINDOW turns AS (PARTITION BY seq ORDER BY time, turn)
        UNION ALL
        SELECT {carried}, label, timestamp, NULL, NULL
        FROM (SELECT * FROM {tables.predictions} WHERE seq <= {upto} AND label IS NOT NULL AND ({inline}))
        ANTI JOIN p USING (seq)"""
