"""Joins a model's labels to its predictions by way of the id index, a bounded batch at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftline.domain.times import FOREVER
from driftline.store.events.database import Database
from driftline.store.events.digests import Digests, Numbers, locate
from driftline.store.events.label_history import (
    LABEL_COLUMNS,
    PREDICTION_COLUMNS,
    LabelView,
    differences,
    inline_history,
    label_history,
    newest_labels,
)
from driftline.store.events.queries import OUTPUTS, Columns, ModelTables, Scan, filtered, only

_IDS_AT_ONCE = 1 << 18
_BATCH_CELLS = 3_000_000
_IDS_TO_GAUGE_REUSE = 1000


@dataclass(frozen=True)
class LabelJoin:
    database: Database
    tables: ModelTables

    def ids(self, *scans: Scan) -> Iterator[Digests]:
        """The id hashes of these scans' rows, read only once they are asked for."""
        for scan in scans:
            gapped = [spans for spans in scan.times if len(spans) > 1]
            columns: Columns = {"id_hash": "id_hash", "time": scan.time} if gapped else ["id_hash"]
            for batch in self.database.batches(scan.having("id_hash"), columns, _IDS_AT_ONCE):
                for spans in gapped:
                    batch = only(batch, "time", spans)
                yield batch["id_hash"].to_numpy()

    def labelled_ids(self, ids: Iterable[Digests]) -> Digests:
        """Those that have a label, in the order of their first ones, which keeps a batch's rows close together."""
        ids = ids if self.database.has(self.tables, "labels") else ()
        if not (found := [self.database.find(self.tables.labels, hashes) for hashes in ids]):
            return np.zeros(0, np.uint64)
        hashes, seqs = map(np.concatenate, zip(*found, strict=True))
        hashes, first = np.unique(hashes, return_index=True)
        return np.asarray(hashes[seqs[first].argsort()])

    def rows(self, ids: Iterable[Digests], columns: Sequence[str] = ()) -> Iterator[tuple[pa.Table, pa.Table]]:
        """All labels and predictions of the ids that have both."""
        tables, matching, labelled = self.tables, self.database.matching, self.labelled_ids(ids)
        step = _BATCH_CELLS // (len(columns) + 24)
        if len(labelled) > _IDS_TO_GAUGE_REUSE:  # An id that is scored every night has many rows.
            some = labelled[:: len(labelled) // _IDS_TO_GAUGE_REUSE]
            step = max(step * len(some) // max(len(self.database.find(tables.predictions, some)[1]), len(some)), 1)
        # The outputs always come along, so that the database can answer an evaluation's next lookup from this one.
        columns = list(dict.fromkeys([*PREDICTION_COLUMNS, *OUTPUTS, *columns]))
        for start in range(0, len(labelled), step):
            hashes = labelled[start : start + step]
            made = matching(tables.predictions, columns, hashes)
            if made and (labels := matching(tables.labels, LABEL_COLUMNS, hashes)):
                yield labels, made

    def history(self, ids: Iterable[Digests], inline: Scan | None, upto: int, columns: list[str]) -> Iterator[pa.Table]:
        """`label_history` with the predictions' `seq`, `timestamp` and `columns`.

        `inline` picks predictions that count even if their only label is the one that they came with.
        """
        carried, given = _carried(columns), []
        for labels, made in self.rows(ids, carried):
            yield (found := label_history(labels, made, upto, carried))
            given.append(found["seq"].to_numpy())
        yield from self._inline_steps([inline.upto(upto)] if inline else [], carried, given)

    def differences(self, old: LabelView, new: LabelView, columns: list[str]) -> Iterator[pa.Table]:
        """The steps that only one of the views has, each with a `sign`: 1 if it is the new one, and -1 if the old."""
        made, labels, carried, given = self.tables.predictions, self.tables.labels, _carried(columns), []
        entering = [made.during((old.made_before, new.made_before)).upto(new.upto)]
        changed_labels = []
        if old.made_before > -FOREVER:
            entering.append(made.between(old.upto, new.upto).during((-FOREVER, old.made_before)))
            changed_labels = [labels.between(old.upto, new.upto), labels.during((old.known_by, new.known_by))]
        for rows in self.rows(self.ids(*entering, *changed_labels), carried):
            views = (view.shown(label_history(*rows, view.upto, carried, all_inline=True)) for view in (old, new))
            steps, surplus = differences(*views)
            steps = steps.append_column("sign", pa.array(np.sign(surplus)))
            yield steps if (abs(surplus) == 1).all() else steps.take(np.repeat(np.arange(len(steps)), abs(surplus)))
            given.append(rows[1]["seq"].to_numpy())
        for steps in self._inline_steps(entering, carried, given):
            yield steps.append_column("sign", pa.repeat(1, len(steps)))

    def relabelled(self, rows: pa.Table, upto: int = FOREVER, known_by: int = FOREVER) -> pa.Table:
        """Gives predictions, which have `seq`, `id_hash`, `timestamp` and their own `label`, their newest one."""
        label = pc.if_else(rows["timestamp"].to_numpy() < known_by, rows["label"], pa.scalar(None, pa.string()))
        if parts := list(self.history([rows["id_hash"].drop_null().to_numpy()], None, upto, [])):
            history = pa.concat_tables(parts)
            newest, joined = newest_labels(history, known_by), pc.is_in(rows["seq"], history["seq"].combine_chunks())
            places = pc.index_in(rows["seq"], newest["seq"].combine_chunks())
            label = pc.if_else(joined, newest["label"].take(places), label)
        return rows.set_column(rows.schema.get_field_index("label"), "label", label)

    def _inline_steps(self, scans: list[Scan], carried: list[str], given: list[Numbers]) -> Iterator[pa.Table]:
        """Of the predictions in these scans, except those whose steps have been `given` already."""
        if scans and self.database.has(self.tables, "label"):
            seqs, most = np.sort(np.concatenate([[-1], *given])), _BATCH_CELLS // (len(carried) + 16)
            for scan in scans:
                for made in self.database.batches(scan.having("label"), [*carried, "label"], most):
                    yield inline_history(filtered(made, ~locate(seqs, made["seq"].to_numpy())[1]), carried)


def _carried(columns: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(["seq", "timestamp", *columns]))
