"""Reads the labels and predictions of some ids by way of the index, a bounded batch at a time, for `history`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftline.store.events.database import Database, ModelTables
from driftline.store.events.digests import Digests
from driftline.store.events.history import LABEL_COLUMNS, PREDICTION_COLUMNS, label_history, own_history, standing
from driftline.store.events.queries import Span, only, within
from driftline.times import FOREVER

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
            yield (found := label_history(labels, made, upto, carried))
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
