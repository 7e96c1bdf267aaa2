"""Reads the labels and predictions of some ids by way of the index, a bounded batch at a time, for `history`."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftline.domain.times import FOREVER
from driftline.store.events.database import Database
from driftline.store.events.digests import Digests
from driftline.store.events.history import LABEL_COLUMNS, PREDICTION_COLUMNS, label_history, own_history, standing
from driftline.store.events.queries import ModelTables, Scan, Span, only, within

_IDS_AT_ONCE = 1 << 18
_BATCH_CELLS = 3_000_000
_IDS_TO_GAUGE_REUSE = 1000


@dataclass(frozen=True)
class Labelling:
    database: Database
    tables: ModelTables

    def ids(self, spans: Sequence[Span], *places: tuple[Scan, str]) -> Iterator[Digests]:
        """The id hashes of rows in these spans, read only once they are asked for.

        Each place is a scan, and its column that has to be in the spans.
        """
        parts = ((scan.where(within(at, spans)), {"id_hash": "id_hash", "place": at}) for scan, at in places)
        for batch in self.database.batches(_IDS_AT_ONCE, *parts):
            yield only(batch, "place", spans)["id_hash"].drop_null().to_numpy()

    def labelled_ids(self, ids: Iterable[Digests]) -> Digests:
        """Those that have a label, in the order of their first ones, which keeps a batch's rows close together."""
        ids = ids if self.database.has(self.tables, "labels") else ()
        if not (found := [self.database.find(self.tables.labels, hashes) for hashes in ids]):
            return np.zeros(0, np.uint64)
        hashes, seqs = map(np.concatenate, zip(*found, strict=True))
        hashes, first = np.unique(hashes, return_index=True)
        return np.asarray(hashes[np.argsort(seqs[first])])

    def rows(self, ids: Iterable[Digests], columns: Sequence[str]) -> Iterator[tuple[pa.Table, pa.Table]]:
        """All labels and predictions of the ids that have both."""
        tables, matching, labelled = self.tables, self.database.matching, self.labelled_ids(ids)
        step = _BATCH_CELLS // (len(columns) + 24)
        if len(labelled) > _IDS_TO_GAUGE_REUSE:  # An id that is scored every night has many rows.
            some = labelled[:: len(labelled) // _IDS_TO_GAUGE_REUSE]
            step = max(step * len(some) // max(len(self.database.find(tables.predictions, some)[1]), len(some)), 1)
        for start in range(0, len(labelled), step):
            hashes = labelled[start : start + step]
            made = matching(tables.predictions, [*PREDICTION_COLUMNS, *columns], hashes)
            if made and (labels := matching(tables.labels, LABEL_COLUMNS, hashes)):
                yield labels, made

    def history(self, ids: Iterable[Digests], inline: Scan | None, upto: int, columns: list[str]) -> Iterator[pa.Table]:
        """`label_history` with the predictions' `seq`, `timestamp` and `columns`.

        `inline` picks predictions that count even if their only label is the one that they came with.
        """
        carried, followed = list(dict.fromkeys(["seq", "timestamp", *columns])), []
        for labels, made in self.rows(ids, carried):
            yield (found := label_history(labels, made, upto, carried))
            followed.append(found["seq"].to_numpy())
        if inline and self.database.has(self.tables, "label"):
            part = inline.upto(upto).where("label IS NOT NULL"), [*carried, "label"]
            told = np.sort(np.concatenate([[-1], *followed]))
            for made in self.database.batches(_BATCH_CELLS // (len(carried) + 16), part):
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
