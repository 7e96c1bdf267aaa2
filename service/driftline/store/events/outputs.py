"""Counts the values that a model predicts and is given as labels, from which its task is inferred."""

from contextlib import closing
from typing import Any, cast

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from driftline.domain.times import DAY
from driftline.store.events.database import Database
from driftline.store.events.queries import ModelTables, Scan, table_of

FIRST_ROWS = 50_000
_MOST_PAIRS = 200_000
_MOST_VALUES = 5000
_PAIRS = {"prediction": "prediction", "label": "label", "rows": "count(*)", "scored": "count(score)"}


def of_reference(database: Database, rows: Scan) -> pa.Table:
    tail = f"GROUP BY prediction, label ORDER BY count(*) DESC, min(seq) LIMIT {_MOST_PAIRS}"
    pairs = database.select(rows, _PAIRS | {"total": "sum(score)"}, tail)
    return _values(pairs, pairs)


def of_first_rows(database: Database, tables: ModelTables) -> pa.Table:
    columns = ["id", "id_hash", "timestamp", "prediction", "score", "label"]
    rows = table_of(columns)
    with closing(cast(Any, database.batches(tables.predictions, columns, FIRST_ROWS))) as batches:
        while len(rows) < FIRST_ROWS and (batch := next(batches, None)) is not None:
            rows = pa.concat_tables([rows, batch])[:FIRST_ROWS]
    rows = rows.sort_by("timestamp")
    times = rows["timestamp"].to_numpy()
    if len(times):  # The first fortnight, which a few stray timestamps do not start.
        rows = rows[: max(int(times.searchsorted(times[(len(times) - 1) // 100] + 14 * DAY)), 500)]
    pairs, hashes = [rows], rows["id_hash"].drop_null().to_numpy()
    if database.has(tables, "labels") and (labels := database.matching(tables.labels, ["id", "label"], hashes)):
        places = pc.index_in(labels["id"], rows["id"].combine_chunks())
        late = rows.take(places).set_column(columns.index("label"), "label", labels["label"])
        pairs.append(late.filter(places.is_valid()))
    return _values(_as_pairs(rows), _as_pairs(pa.concat_tables(pairs)))


def _as_pairs(rows: pa.Table) -> pa.Table:
    """In the form that `of_reference` queries, with one row to a pair."""
    aggregates = {"rows": np.ones(len(rows), np.int64), "scored": rows["score"].is_valid().cast(pa.int64())}
    return pa.table({name: rows[name] for name in ("prediction", "label")} | aggregates | {"total": rows["score"]})


def _values(made: pa.Table, pairs: pa.Table) -> pa.Table:
    # A score that came without a prediction is counted under its label.
    bare, names = pairs["prediction"].is_null(), ["value", "rows", "scored", "total"]
    labelled = [pairs["label"], pairs["rows"], *(pc.if_else(bare, pairs[name], 0) for name in names[2:])]
    both = [made.select(["prediction", *names[1:]]).rename_columns(names), pa.table(labelled, names)]
    sums = pa.concat_tables(both).group_by("value", use_threads=False).aggregate([(n, "sum") for n in names[1:]])
    sums = sums.take(pc.sort_indices(sums, [("rows_sum", "descending"), ("value", "ascending")])[:_MOST_VALUES])
    scored = sums["scored_sum"].to_numpy()
    score = pc.divide(sums["total_sum"], pa.array(scored, pa.float64(), mask=scored == 0))
    closeness = pa.repeat(pa.scalar(_closeness(pairs), pa.float64()), len(sums))
    return pa.table({"value": sums["value"], "rows": sums["rows_sum"], "score": score, "closeness": closeness})


def _closeness(pairs: pa.Table) -> float | None:
    wrong = pairs.filter(pc.not_equal(pairs["prediction"], pairs["label"]))
    texts = pa.chunked_array([*wrong["prediction"].chunks, *wrong["label"].chunks], pa.string())
    encoded = texts.combine_chunks().dictionary_encode()
    distinct = pd.to_numeric(encoded.dictionary.to_numpy(zero_copy_only=False), errors="coerce")
    numbers = np.asarray(distinct, float)[encoded.indices.to_numpy()].reshape(2, -1)
    usable = (np.abs(numbers) < 2**31).all(axis=0)
    if not usable.any() or not np.ptp(numbers[:, usable], axis=1).all():
        return None
    spread = np.cov(numbers[:, usable], fweights=wrong["rows"].to_numpy()[usable])
    return float(spread[0, 1] / np.sqrt(spread[0, 0] * spread[1, 1]))
