"""Reads the labels and predictions of some ids by way of the index, a bounded batch at a time, for `history`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftline.store.events import history as steps
from driftline.store.events.database import Database, ModelTables, Relations
from driftline.store.events.digests import Digests
from driftline.store.events.history import LABEL_COLUMNS, PREDICTION_COLUMNS, own_history, standing
from driftline.store.events.lookups import Lookups
from driftline.store.events.queries import Span, only, within
from driftline.times import DAY, FOREVER

_IDS_AT_ONCE = 1 << 18
_BATCH_CELLS = 3_000_000


@dataclass(frozen=True)
class Labelling:
    database: Database
    tables: ModelTables

    def ids(self, spans: Sequence[Span], *places: tuple[str, str, str]) -> Iterator[Digests]:
        """The id hashes of rows in these spans, read only once they are asked for.

        Each place is a table, its column that has to be in the spans, and a further condition.
        """
        query = " UNION ALL ".join(
            f"SELECT id_hash, {column} AS place FROM {table} WHERE {within(column, spans)} AND {also}"
            for table, column, also in places
        )
        for batch in self.database.batches(query, _IDS_AT_ONCE):
            yield only(batch, "place", spans)["id_hash"].drop_null().to_numpy()

    def labelled_ids(self, ids: Iterable[Digests]) -> Digests:
        """Those that have a label, in the order of their first ones, which keeps a batch's rows close together."""
        index = self.database.lookups.index(self.tables.labels)
        if not (found := [index.find(hashes) for hashes in ids] if len(index) else []):
            return np.zeros(0, np.uint64)
        hashes, first = np.unique(np.concatenate([entries.hashes for entries in found]), return_index=True)
        return hashes[np.argsort(np.concatenate([entries.seqs for entries in found])[first])]

    def rows(self, ids: Iterable[Digests], columns: Sequence[str]) -> Iterator[tuple[pa.Table, pa.Table]]:
        """All labels and predictions of the ids that have both."""
        tables, index, labelled = self.tables, self.database.lookups.index, self.labelled_ids(ids)
        step = _BATCH_CELLS // (len(columns) + 24)
        for start in range(0, len(labelled), step):
            hashes = labelled[start : start + step]
            if len(made := index(tables.predictions).find(hashes).seqs):
                labels = self.database.rows(tables.labels, LABEL_COLUMNS, index(tables.labels).find(hashes).seqs)
                yield labels, self.database.rows(tables.predictions, [*PREDICTION_COLUMNS, *columns], made)

    def history(self, ids: Iterable[Digests], inline: str | None, upto: int, columns: list[str]) -> Iterator[pa.Table]:
        """`label_history` with the predictions' `seq`, `timestamp` and `columns`.

        `inline` picks predictions that count even if their only label is the one that they came with.
        """
        carried, followed = list(dict.fromkeys(["seq", "timestamp", *columns])), []
        for labels, made in self.rows(ids, carried):
            yield (found := steps.label_history(labels, made, upto, carried))
            followed.append(found["seq"].to_numpy())
        if inline and self.database.has(self.tables, "label"):
            query = f"""SELECT {", ".join(carried)}, label FROM {self.tables.predictions}
                WHERE seq <= {upto} AND label IS NOT NULL AND {inline}"""
            told = np.sort(np.concatenate([[-1], *followed]))
            for made in self.database.batches(query, _BATCH_CELLS // (len(carried) + 16)):
                seqs = made["seq"].to_numpy()
                yield own_history(made.filter(told.take(told.searchsorted(seqs), mode="clip") != seqs), carried)

    def relabelled(self, rows: pa.Table, upto: int = FOREVER, known_by: int = FOREVER) -> pa.Table:
        """Gives predictions, which have `seq`, `id_hash`, `timestamp` and their own `label`, their newest one."""
        label = pc.if_else(rows["timestamp"].to_numpy() < known_by, rows["label"], pa.scalar(None, pa.string()))
        if parts := list(self.history([rows["id_hash"].drop_null().to_numpy()], None, upto, [])):
            history = pa.concat_tables(parts)
            newest, followed = standing(history, known_by), pc.is_in(rows["seq"], history["seq"].combine_chunks())
            places = pc.index_in(rows["seq"], newest["seq"].combine_chunks())
            label = pc.if_else(followed, newest["label"].take(places), label)
        return rows.set_column(rows.schema.get_field_index("label"), "label", label)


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
