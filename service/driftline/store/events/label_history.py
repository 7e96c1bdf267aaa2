"""Which prediction a label belongs to, and from when it counts. Arrow in and Arrow out, whatever the database.

Ids are compared by their 64-bit hashes. Reading the ids themselves would be most of the cost of a late label.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftline.domain.times import DAY, FOREVER
from driftline.store.events.digests import Numbers, locate, ranges
from driftline.store.events.queries import filtered

LABEL_COLUMNS = ["seq", "id_hash", "timestamp", "arrived", "label"]
PREDICTION_COLUMNS = [*LABEL_COLUMNS, "version"]
_STEP_COLUMNS = ["label", "known", "previous", "replaced", "rival_age", "rival_open"]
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
        return inline_history(made.slice(0, 0), columns)
    given_at = label_times(labels)
    label, row, is_reused = owners(labels, given_at, made)
    made_at, time = _numbers(made, "timestamp"), given_at[label]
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
    rivals = _rivals(made, row, time[order]) if is_reused else _no_rivals(len(row))
    return _with_steps(_at(made.select(columns), row), texts, *_sequence(row, texts, known[order]), *rivals)


def inline_history(made: pa.Table, columns: list[str]) -> pa.Table:
    """The same, for predictions whose only label is inline."""
    nothing = pa.nulls(len(made), pa.string()), pa.nulls(len(made), pa.int64())
    return _with_steps(made.select(columns), made["label"], made["timestamp"], *nothing, *_no_rivals(len(made)))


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


def label_times(labels: pa.Table) -> Numbers:
    """An undated label has the time of its arrival."""
    dated = labels["timestamp"]
    return np.asarray((pc.coalesce(dated, labels["arrived"]) if dated.null_count else dated).to_numpy())


def owners(labels: pa.Table, given_at: Numbers, made: pa.Table) -> tuple[Numbers, Numbers, bool]:
    """Pairs of a label and its prediction: in each version, the latest up to the label's time, or else the first.

    It also says whether any id has several predictions.
    """
    order = (hashes := _numbers(made, "id_hash")).argsort()
    ids, wanted = hashes[order], _numbers(labels, "id_hash")
    if (ids[1:] != ids[:-1]).all():
        places, found = locate(ids, wanted)
        return found.nonzero()[0], order[places[found]], False
    _, first, group = np.unique(_id_and_version(made), return_index=True, return_inverse=True)
    times, ranks = np.unique(np.append(_numbers(made, "timestamp"), given_at), return_inverse=True)
    places = group * len(times) + ranks[: len(made)]
    order = np.lexsort((_numbers(made, "seq"), places))
    starts, ends = (hashes[first].searchsorted(wanted, side) for side in ("left", "right"))
    label, group = np.repeat(np.arange(len(labels)), ends - starts), ranges(starts, ends - starts)
    latest = np.searchsorted(places[order], group * len(times) + ranks[len(made) :][label], "right") - 1
    return label, order[np.maximum(latest, np.searchsorted(places[order], group * len(times)))], True


def _sequence(row: Numbers, texts: pa.ChunkedArray, known: Numbers) -> tuple[Any, Any, Any]:
    """`known`, `previous` and `replaced`. No label is known before the one that it replaces."""
    if (row[1:] != row[:-1]).all():
        return pa.array(known), pa.nulls(len(row), pa.string()), pa.nulls(len(row), pa.int64())
    times, ranks = np.unique(known, return_inverse=True)
    known = times[np.maximum.accumulate(row * len(times) + ranks) - row * len(times)]
    first, last = np.diff(row, prepend=-1) != 0, np.diff(row, append=-1) != 0
    previous = texts.take(pa.array(np.arange(len(row)) - 1, mask=first))
    return pa.array(known), previous, pa.array(np.roll(known, -1), mask=last)


def _id_and_version(made: pa.Table) -> Numbers:
    """A number for each row's pair of them, which rises with the id's hash."""
    versions = made["version"].combine_chunks().dictionary_encode("encode")
    ids = np.unique(_numbers(made, "id_hash"), return_inverse=True)[1]
    return np.asarray(ids * len(versions.dictionary) + versions.indices.to_numpy())


def _rivals(made: pa.Table, row: Numbers, given_at: Numbers) -> tuple[pa.Array, pa.Array]:
    """`rival_age` and `rival_open`, for the labels given to these rows at these times."""
    pairs, made_at = _id_and_version(made), _numbers(made, "timestamp")
    order = np.lexsort((_numbers(made, "seq"), made_at, pairs))
    place, first = np.argsort(order)[row], np.searchsorted(pairs[order], pairs[row])
    unlabelled = np.r_[0, np.cumsum(np.bincount(row, minlength=len(made))[order] == 0)]
    age = given_at - made_at[order[place - 1]]
    settled = (
        (place == first)
        | ((given_at - made_at[row] < _SAME_TIME) & (age >= _SAME_TIME))
        | made["label"].is_valid().to_numpy()[row]
    )
    return pa.array(age, mask=settled), pa.array(unlabelled[place] > unlabelled[first], mask=settled)


def _no_rivals(rows: int) -> tuple[pa.Array, pa.Array]:
    return pa.nulls(rows, pa.int64()), pa.nulls(rows, pa.bool_())


def _at(rows: Any, places: Numbers) -> Any:
    return rows if np.array_equal(places, np.arange(len(rows))) else rows.take(places)


def _with_steps(rows: pa.Table, *steps: Any) -> pa.Table:
    return pa.Table.from_arrays([*rows.columns, *steps], [*rows.column_names, *_STEP_COLUMNS])


def _numbers(table: pa.Table, column: str) -> Numbers:
    return np.asarray(table.column(column).to_numpy())
