"""Which prediction a label belongs to, and from when it counts.

Ids are compared by their 64-bit hashes alone. Among 10 million ids, about one label in 2 * 10**12 also matches another
id's prediction. With the ids themselves, 1,000 scattered labels cost 2.5 times as much among 10 million rows as among
one million, and without them 1.8 times (benchmarks/store_queries.py).
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftline.domain.times import DAY, FOREVER
from driftline.store.events.database import Database
from driftline.store.events.digests import Digests, Numbers, locate, ranges
from driftline.store.events.queries import OUTPUTS, Columns, ModelTables, Scan, filtered, only, row_times, type_of

_IDS_AT_ONCE = 1 << 18
_BATCH_CELLS = 3_000_000
_IDS_TO_GAUGE_REUSE = 1000
_LABEL_COLUMNS = ["seq", "id_hash", "timestamp", "arrived", "label"]
_STEP = {name: type_of(name) for name in ("label", "known", "previous", "replaced", "rival_age", "rival_open")}
_SAME_TIME = 1000  # Microseconds. Clocks and formats round a timestamp by less than this.


@dataclass(frozen=True)
class LabelView:
    """The labels known before `known_by`, of predictions made before `made_before`, among the rows up to `upto`."""

    upto: int = 0
    known_by: int = -FOREVER
    made_before: int = -FOREVER

    def shown(self, history: pa.Table) -> pa.Table:
        known, made_at = _numbers(history, "known"), _numbers(history, "timestamp")
        return filtered(history, (known < self.known_by) & (made_at < self.made_before))


@dataclass(frozen=True)
class LabelJoin:
    """Joins a model's labels to its predictions by way of the id index, a bounded batch at a time."""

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
        columns = list(dict.fromkeys([*_LABEL_COLUMNS, *OUTPUTS, *columns]))
        for start in range(0, len(labelled), step):
            hashes = labelled[start : start + step]
            made = matching(tables.predictions, columns, hashes)
            if made and (labels := matching(tables.labels, _LABEL_COLUMNS, hashes)):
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
                    rows = filtered(made, ~locate(seqs, made["seq"].to_numpy())[1])
                    yield _with_steps(rows.select(carried), label=rows["label"], known=rows["timestamp"])


def _carried(columns: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(["seq", "timestamp", *columns]))


def label_history(
    labels: pa.Table, made: pa.Table, upto: int, columns: list[str], all_inline: bool = False
) -> pa.Table:
    """Every label that the predictions with these labels' ids have had, one row (a step) each.

    Both tables hold all rows of their ids; those after `upto` are passed over. A step has the prediction's `columns`,
    the `label`, when it became `known`, the label that it replaced (`previous`), and when it was `replaced` in turn.
    If an earlier prediction had the same id, `rival_age` is how old that was when the label came, and `rival_open`
    says whether any earlier one has no label. Both are null where the label is stamped with its prediction's time.

    An inline label is one that came with its prediction. With `all_inline`, it counts even if its id has no other yet.
    """
    labels, made = (filtered(rows, _numbers(rows, "seq") <= upto) for rows in (labels, made))
    has_inline = made["label"].null_count < len(made)
    if not made or not (labels or (has_inline and all_inline)):
        return _with_steps(made.slice(0, 0).select(columns))
    label, row, is_reused = owners(labels, made)
    made_at, time = _numbers(made, "timestamp"), row_times(labels)[label]
    known = np.maximum(time, made_at[row])
    if labels["timestamp"].null_count:
        # An undated label counts from its arrival. But when it was uploaded along with old predictions, following them
        # sooner than they followed their own timestamps, it is history too and counts from its prediction's time.
        came = _numbers(made, "arrived")[row]
        soon = time - came <= np.minimum(came - made_at[row], DAY)
        known = np.where(soon & labels["timestamp"].is_null().to_numpy()[label], made_at[row], known)
    texts, seqs = labels["label"], _numbers(labels, "seq")[label]
    if has_inline:  # It is one more in its prediction's sequence.
        counts = all_inline | np.isin(_numbers(made, "id_hash"), _numbers(labels, "id_hash"))
        own = np.flatnonzero(made["label"].is_valid().to_numpy() & counts)
        row, known, time = np.append(row, own), np.append(known, made_at[own]), np.append(time, made_at[own])
        label, seqs = np.append(label, len(labels) + own), np.append(seqs, _numbers(made, "seq")[own])
        texts = pa.chunked_array([*texts.chunks, *made["label"].chunks], pa.string())
    order = np.lexsort((seqs, time, row))
    row, texts = row[order], _at(texts, label[order])
    rivals = _rivals(made, row, time[order]) if is_reused else {}
    return _with_steps(_at(made.select(columns), row), label=texts, **_sequence(row, texts, known[order]), **rivals)


def newest_labels(history: pa.Table, time: int) -> pa.Table:
    """Each prediction's newest label, of those known before this time."""
    current = _numbers(history, "known") < time
    if history["replaced"].null_count < len(history):
        current &= history["replaced"].fill_null(time).to_numpy() >= time
    return filtered(history.drop_columns(["previous", "replaced"]), current)


def differences(old: pa.Table, new: pa.Table) -> tuple[pa.Table, Numbers]:
    """The steps that one history has more often than the other, each once, and how many more of each `new` has."""
    if not old and new["previous"].null_count == len(new):
        return new, np.ones(len(new), np.int64)
    steps, keys = pa.concat_tables([new, old]), ["seq", "timestamp", "known", "label", "previous"]
    sides = {"side": np.repeat([1, -1], [len(new), len(old)]), "place": np.arange(len(steps))}
    groups = pa.table({key: steps[key] for key in keys} | sides).group_by(keys, use_threads=False)
    totals = groups.aggregate([("side", "sum"), ("place", "min")])
    totals = filtered(totals, _numbers(totals, "side_sum") != 0)
    return steps.take(totals["place_min"]), _numbers(totals, "side_sum")


def owners(labels: pa.Table, made: pa.Table) -> tuple[Numbers, Numbers, bool]:
    """Pairs of a label and its prediction: in each version, the latest up to the label's time, or else the first.

    It also says whether any id has several predictions.
    """
    order = (hashes := _numbers(made, "id_hash")).argsort()
    ids, wanted = hashes[order], _numbers(labels, "id_hash")
    if (ids[1:] != ids[:-1]).all():
        places, found = locate(ids, wanted)
        return found.nonzero()[0], order[places[found]], False
    _, first, group = np.unique(_id_and_version(made), return_index=True, return_inverse=True)
    times, ranks = np.unique(np.append(_numbers(made, "timestamp"), row_times(labels)), return_inverse=True)
    places = group * len(times) + ranks[: len(made)]
    order = np.lexsort((_numbers(made, "seq"), places))
    starts, ends = (hashes[first].searchsorted(wanted, side) for side in ("left", "right"))
    label, group = np.repeat(np.arange(len(labels)), ends - starts), ranges(starts, ends - starts)
    latest = np.searchsorted(places[order], group * len(times) + ranks[len(made) :][label], "right") - 1
    return label, order[np.maximum(latest, np.searchsorted(places[order], group * len(times)))], True


def _sequence(row: Numbers, texts: pa.ChunkedArray, known: Numbers) -> dict[str, pa.Array]:
    """No label is known before the one that it replaces."""
    if (row[1:] != row[:-1]).all():
        return {"known": pa.array(known)}
    times, ranks = np.unique(known, return_inverse=True)
    known = times[np.maximum.accumulate(row * len(times) + ranks) - row * len(times)]
    first, last = np.diff(row, prepend=-1) != 0, np.diff(row, append=-1) != 0
    previous = texts.take(pa.array(np.arange(len(row)) - 1, mask=first))
    return {"known": pa.array(known), "previous": previous, "replaced": pa.array(np.roll(known, -1), mask=last)}


def _id_and_version(made: pa.Table) -> Numbers:
    """A number for each row's pair of them, which rises with the id's hash."""
    versions = made["version"].combine_chunks().dictionary_encode("encode")
    ids = np.unique(_numbers(made, "id_hash"), return_inverse=True)[1]
    return np.asarray(ids * len(versions.dictionary) + versions.indices.to_numpy())


def _rivals(made: pa.Table, row: Numbers, given_at: Numbers) -> dict[str, pa.Array]:
    """For the labels given to these rows at these times."""
    pairs, made_at = _id_and_version(made), _numbers(made, "timestamp")
    order = np.lexsort((_numbers(made, "seq"), made_at, pairs))
    place, first = np.argsort(order)[row], np.searchsorted(pairs[order], pairs[row])
    unlabelled = np.r_[0, np.cumsum(np.bincount(row, minlength=len(made))[order] == 0)]
    age = given_at - made_at[order[place - 1]]
    same_time = (given_at - made_at[row] < _SAME_TIME) & (age >= _SAME_TIME)
    settled = (place == first) | same_time | made["label"].is_valid().to_numpy()[row]
    is_open = unlabelled[place] > unlabelled[first]
    return {"rival_age": pa.array(age, mask=settled), "rival_open": pa.array(is_open, mask=settled)}


def _at(rows: Any, places: Numbers) -> Any:
    return rows if np.array_equal(places, np.arange(len(rows))) else rows.take(places)


def _with_steps(rows: pa.Table, **steps: Any) -> pa.Table:
    """Adds each column of a step. Those that are not given are null."""
    columns = [steps[name] if name in steps else pa.nulls(len(rows), type_) for name, type_ in _STEP.items()]
    return pa.Table.from_arrays([*rows.columns, *columns], [*rows.column_names, *_STEP])


def _numbers(table: pa.Table, column: str) -> Numbers:
    return np.asarray(table.column(column).to_numpy())
