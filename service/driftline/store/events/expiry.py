"""Removes old rows a batch at a time, so that ingest never waits long."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftline.domain.rows import PROBA
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER
from driftline.store.events.database import Transaction
from driftline.store.events.digests import Numbers
from driftline.store.events.erasure import forget_empty_columns
from driftline.store.events.label_history import label_times, owners
from driftline.store.events.queries import ModelTables, Scan, Span
from driftline.store.events.rare_features import RARE

_BATCH_ROWS = 200_000


def old_rows(stream: Scan, span: Span, upto: int, arrived_by: int) -> Scan:
    return stream.during(span).upto(upto).where(f"arrived <= {arrived_by}")


def expire(tx: Transaction, source: Source, span: Span, upto: int, arrived_by: int) -> None:
    """One batch of these predictions or KPI points."""
    database, tables = tx.database, tx.models.get(source.name)
    scan = old_rows(database.stream(source), span, upto, arrived_by)
    labelled = tables and database.has(tables, "labels")
    if database.removes_by_rule and not labelled:
        tx.remove(scan)
    elif rows := next(database.batches(scan, ["seq", "id_hash"] if labelled else ["seq"], _BATCH_ROWS), None):
        if tables and labelled and len(labels := _their_labels(tx, tables, rows)):
            tx.remove(tables.labels.among("seq", labels))
        tx.remove(scan.upto(pc.max(rows["seq"]).as_py()))


def _their_labels(tx: Transaction, tables: ModelTables, expiring: pa.Table) -> Numbers:
    """Those that belong only to these predictions. Left behind, they would pass to others with the same id."""
    columns = ["seq", "id_hash", "timestamp", "arrived"]
    if not (labels := tx.select(tables.labels.among("id_hash", expiring["id_hash"].drop_null()), columns)):
        return np.zeros(0, np.int64)
    made = tx.select(tables.predictions.among("id_hash", labels["id_hash"]), ["seq", "id_hash", "timestamp", "version"])
    label, row, _ = owners(labels, label_times(labels), made)
    staying = ~np.isin(made["seq"].to_numpy()[row], expiring["seq"].to_numpy())
    return np.asarray(labels["seq"].to_numpy()[np.setdiff1d(label, label[staying])])


def expire_leftovers(tx: Transaction, source: Source, before: int) -> None:
    """The record of refusals, labels whose prediction never came, and features that no row has any more."""
    database, tables = tx.database, tx.models[source.name]
    if RARE in tables.columns:  # Only a model whose features come and go is worth this scan.
        forget_empty_columns(tx, source.name, {name for name in tables.columns if not name.startswith(PROBA)})
    tx.ask(f"DELETE FROM refusals WHERE model = {tables.id} AND arrived < {before}")
    old = tables.labels.during((-FOREVER, before)).where(f"arrived < {before}")
    for labels in database.batches(old, ["seq", "id_hash"], _BATCH_ROWS) if database.has(tables, "labels") else ():
        made = tx.select(tables.predictions.among("id_hash", labels["id_hash"]), ["id_hash"], "GROUP BY id_hash")
        if orphans := labels.filter(pc.invert(pc.is_in(labels["id_hash"], made[0].combine_chunks()))):
            tx.remove(tables.labels.among("seq", orphans["seq"]))
