"""Which prediction a label belongs to, and from when it counts. Arrow in, Arrow out; no store's language."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftline.domain.times import DAY
from driftline.store.events.digests import Numbers, ranges

LABEL_COLUMNS = ["seq", "id", "timestamp", "arrived", "label"]
PREDICTION_COLUMNS = [*LABEL_COLUMNS, "version"]
_SAME_TIME = 1000  # Microseconds. Clocks and formats round a timestamp by less than this.


def label_history(labels: pa.Table, made: pa.Table, upto: int, columns: list[str]) -> pa.Table:
    """Every label that the predictions with these labels' ids have had, one row each.

    Both tables hold all rows of their ids; those after `upto` are passed over. A row has the prediction's `columns`,
    the `label`, when it became `known`, the label that it replaced (`previous`), and when it was `replaced` in turn.
    If an earlier prediction had the same id, `rival_age` is how old that was when the label came, and `rival_open`
    says whether any earlier one has no label. Both are null where the label is stamped with its prediction's time.
    """
    labels = labels.filter(_numbers(labels, "seq") <= upto)
    made = made.filter(pc.is_in(made["id"], labels["id"].combine_chunks()).to_numpy() & (_numbers(made, "seq") <= upto))
    given_at = pc.coalesce(labels["timestamp"], labels["arrived"]).to_numpy()
    label, row = owners(labels, given_at, made)
    made_at, own = _numbers(made, "timestamp"), np.flatnonzero(made["label"].is_valid().to_numpy())

    # An undated label counts from its arrival. But when it was uploaded along with old predictions, following them
    # sooner than they followed their own timestamps, it is history too and counts from its prediction's time.
    came = _numbers(made, "arrived")[row]
    soon = given_at[label] - came <= np.minimum(came - made_at[row], DAY)
    uploaded = soon & labels["timestamp"].is_null().to_numpy()[label]
    known = np.where(uploaded, made_at[row], np.maximum(given_at[label], made_at[row]))

    # A label that came with its prediction is one more in that prediction's sequence.
    row, known, time = np.append(row, own), np.append(known, made_at[own]), np.append(given_at[label], made_at[own])
    turn = np.append(_numbers(labels, "seq")[label], _numbers(made, "seq")[own])
    order = np.lexsort((turn, time, row))
    words = pa.chunked_array([*labels["label"].chunks, *made["label"].chunks], pa.string())
    words, row = words.take(np.append(label, len(labels) + own)[order]), row[order]
    times, ranks = np.unique(known[order], return_inverse=True)
    known = times[np.maximum.accumulate(row * len(times) + ranks) - row * len(times)]
    first, last = np.diff(row, prepend=-1) != 0, np.diff(row, append=-1) != 0
    previous = words.take(pa.array(np.arange(len(row)) - 1, mask=first))
    steps = words, pa.array(known), previous, pa.array(np.roll(known, -1), mask=last)
    return _with(made.select(columns).take(row), *steps, *_rivals(made, row, time[order]))


def own_history(made: pa.Table, columns: list[str]) -> pa.Table:
    """The same, for predictions whose only label is the one that they came with."""
    nothing = pa.nulls(len(made), pa.string()), pa.nulls(len(made), pa.int64())
    return _with(made.select(columns), made["label"], made["timestamp"], *nothing, *_no_rivals(len(made)))


def standing(history: pa.Table, time: int) -> pa.Table:
    """Each prediction's newest label, of those known before this time."""
    current = (_numbers(history, "known") < time) & (history["replaced"].fill_null(time).to_numpy() >= time)
    return history.drop_columns(["previous", "replaced"]).filter(current)


def differences(old: pa.Table, new: pa.Table) -> pa.Table:
    """The `timestamp` and `known` of each step that is in one of two histories more often than in the other."""
    keys = ["seq", "timestamp", "known", "label", "previous"]
    steps = pa.concat_tables([old, new]).append_column("side", pa.array(np.repeat([-1, 1], [len(old), len(new)])))
    totals = steps.group_by(keys, use_threads=False).aggregate([("side", "sum")])
    return totals.select(["timestamp", "known"]).filter(_numbers(totals, "side_sum") != 0)


def owners(labels: pa.Table, given_at: Numbers, made: pa.Table) -> tuple[Numbers, Numbers]:
    """Pairs of a label and its prediction: in each version, the latest up to the label's time, or else the first."""
    ids, width, pairs = _id_and_version(made)
    lanes, lane = np.unique(pairs, return_inverse=True)
    times, ranks = np.unique(np.append(_numbers(made, "timestamp"), given_at), return_inverse=True)
    places = lane * len(times) + ranks[: len(made)]
    order = np.lexsort((_numbers(made, "seq"), places))

    of_label = _codes(pc.index_in(labels["id"], ids).fill_null(-1))
    starts, ends = (np.searchsorted(lanes // width, of_label, side) for side in ("left", "right"))
    label, lane = np.repeat(np.arange(len(labels)), ends - starts), ranges(starts, ends - starts)
    latest = np.searchsorted(places[order], lane * len(times) + ranks[len(made) :][label], "right") - 1
    return label, order[np.maximum(latest, np.searchsorted(places[order], lane * len(times)))]


def _id_and_version(made: pa.Table) -> tuple[pa.Array, int, Numbers]:
    """The distinct ids, how many versions there are, and a number for each row's pair of them."""
    ids = made["id"].combine_chunks().dictionary_encode()
    versions = made["version"].combine_chunks().dictionary_encode("encode")
    width = max(len(versions.dictionary), 1)
    return ids.dictionary, width, _codes(ids.indices) * width + _codes(versions.indices)


def _rivals(made: pa.Table, row: Numbers, given_at: Numbers) -> tuple[pa.Array, pa.Array]:
    """`rival_age` and `rival_open`, for the labels given to these rows at these times."""
    ids, _, pairs = _id_and_version(made)
    if len(ids) == len(made):
        return _no_rivals(len(row))
    made_at = _numbers(made, "timestamp")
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


def _with(rows: pa.Table, *steps: Any) -> pa.Table:
    names = ["label", "known", "previous", "replaced", "rival_age", "rival_open"]
    return pa.table([*rows.columns, *steps], [*rows.column_names, *names])


def _numbers(table: pa.Table, column: str) -> Numbers:
    return np.asarray(table[column].to_numpy())


def _codes(indices: Any) -> Numbers:
    return np.asarray(indices.to_numpy(), np.int64)
