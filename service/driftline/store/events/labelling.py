"""Which prediction a label belongs to, and from when it counts."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from driftline.store.events.database import ModelTables, Relations
from driftline.store.events.digests import Digests
from driftline.store.events.lookups import Lookups
from driftline.times import DAY, FOREVER

# An undated label counts from its arrival. But when it was uploaded along with old predictions, following them sooner
# than they followed their own timestamps, it is history too and counts from its prediction's time.
_KNOWN = f"""CASE
    WHEN l.timestamp IS NOT NULL THEN greatest(l.timestamp, p.timestamp)
    WHEN l.arrived - p.arrived <= least(p.arrived - p.timestamp, {DAY}) THEN p.timestamp
    ELSE greatest(l.arrived, p.timestamp) END"""


def labelled_rows(lookups: Lookups, tables: ModelTables, ids: Iterable[Digests]) -> Relations:
    """Finds every label and prediction of those of these ids that have both. Empty if none has."""
    labels = lookups.index(tables.labels)
    found = [labels.find(hashes) for hashes in ids] if len(labels) else []
    if not any(len(entries.seqs) for entries in found):
        return {}
    made = lookups.index(tables.predictions).find(np.concatenate([entries.hashes for entries in found])).seqs
    seqs = {"label_seqs": np.concatenate([entries.seqs for entries in found]), "prediction_seqs": made}
    return {name: pa.table({"seq": numbers}) for name, numbers in seqs.items()} if len(made) else {}


def with_labels(tables: ModelTables, columns: Sequence[str]) -> str:
    """The start of any query that uses `label_history`. It reads what `labelled_rows` found, once."""
    read = ", ".join(dict.fromkeys(["seq", "timestamp", "id", "id_hash", "arrived", "label", "version", *columns]))
    return f"""WITH labels AS MATERIALIZED (
            SELECT *, coalesce(timestamp, arrived) AS time FROM {tables.labels} SEMI JOIN label_seqs USING (seq)
        ), made AS MATERIALIZED (SELECT {read} FROM {tables.predictions} SEMI JOIN prediction_seqs USING (seq))"""


def label_history(tables: ModelTables, inline: str | None, upto: int, columns: Sequence[str]) -> str:
    """Every label that the predictions of `with_labels` have had, one row each.

    `inline` picks further predictions, whose only label is the one that they came with.
    A row has the prediction's `seq` and `columns`, the `label`, when it became `known`, the label that it
    replaced (`previous`), and when it was `replaced` in turn.
    """
    carried = _carried(columns)
    of_p = ", ".join(f"p.{name}" for name in carried.split(", "))
    further = f"UNION ALL FROM ({inline_history(tables, inline, upto, columns)}) ANTI JOIN p USING (seq)"
    return f"""
        WITH l AS (FROM labels WHERE seq <= {upto}), p AS MATERIALIZED (
            SELECT {carried}, id, arrived, label, coalesce(version, '') AS lane,
                -- The first prediction with an id also takes the labels that came before it.
                CASE WHEN row_number() OVER (PARTITION BY id, version ORDER BY timestamp, seq) = 1
                    THEN -{FOREVER} ELSE timestamp END AS since
            FROM made SEMI JOIN l USING (id_hash) WHERE seq <= {upto}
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
        FROM ordered WINDOW turns AS (PARTITION BY seq ORDER BY time, turn) {further if inline else ""}"""


def inline_history(tables: ModelTables, inline: str | None, upto: int, columns: Sequence[str]) -> str:
    """The same, for predictions that no label has followed."""
    return f"""SELECT {_carried(columns)}, label, timestamp AS known,
            NULL::VARCHAR AS previous, NULL::BIGINT AS replaced
        FROM {tables.predictions} WHERE seq <= {upto} AND label IS NOT NULL AND ({inline})"""


def _carried(columns: Sequence[str]) -> str:
    return ", ".join(dict.fromkeys(["seq", "timestamp", *columns]))
