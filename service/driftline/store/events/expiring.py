"""Removes old rows a batch at a time, so that ingest never waits long."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftline.domain.rows import PROBA
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER
from driftline.store.events.database import Database, Transaction
from driftline.store.events.digests import Numbers
from driftline.store.events.erasing import filled_columns
from driftline.store.events.history import owners
from driftline.store.events.queries import ModelTables
from driftline.store.events.rare_features import RARE

_BATCH_ROWS = 200_000


def expire(database: Database, db: Transaction, source: Source, old: str) -> None:
    """One batch of the predictions or KPI points for which `old` holds."""
    scan, tables = database.stream(source).where(old), db.models.get(source.name)
    labelled = tables and database.has(tables, "labels")
    if database.removes_by_rule and not labelled:
        db.remove(scan)
    elif rows := next(database.batches(_BATCH_ROWS, (scan, ["seq", "id_hash"] if labelled else ["seq"])), None):
        if tables and labelled and len(labels := _their_labels(db, tables, rows)):
            db.remove(tables.labels.among("seq", labels))
        db.remove(scan.upto(pc.max(rows["seq"]).as_py()))


def _their_labels(db: Transaction, tables: ModelTables, expiring: pa.Table) -> Numbers:
    """Those that belong only to these predictions. Left behind, they would pass to others with the same id."""
    columns = {"seq": "seq", "id": "id", "id_hash": "id_hash", "time": tables.labels.time}
    if not (labels := db.select(tables.labels.among("id_hash", expiring["id_hash"].drop_null()), columns)):
        return np.zeros(0, np.int64)
    made = db.select(tables.predictions.among("id_hash", labels["id_hash"]), ["seq", "id", "timestamp", "version"])
    label, row = owners(labels, labels["time"].to_numpy(), made)
    staying = ~np.isin(made["seq"].to_numpy()[row], expiring["seq"].to_numpy())
    return np.asarray(labels["seq"].to_numpy()[np.setdiff1d(label, label[staying])])


def expire_leftovers(database: Database, db: Transaction, source: Source, before: int) -> None:
    """The record of refusals, labels whose prediction never came, and features that no row has any more."""
    tables = db.models[source.name]
    if RARE in tables.columns:  # Only a model whose features come and go is worth this scan.
        features = tables.without({name for name in tables.columns if name == RARE or name.startswith(PROBA)})
        filled = (filled_columns(db, features, scan) for scan in (tables.predictions, tables.reference))
        if unused := set(features.columns).difference(*filled):
            db.forget_columns(source.name, unused)
    db.ask(f"DELETE FROM refusals WHERE model = {tables.id} AND arrived < {before}")
    old = tables.labels.during((-FOREVER, before)).where(f"arrived < {before}")
    for labels in database.batches(_BATCH_ROWS, (old, ["seq", "id_hash"])) if database.has(tables, "labels") else ():
        made = db.select(tables.predictions.among("id_hash", labels["id_hash"]), ["id_hash"], "GROUP BY id_hash")
        if orphans := labels.filter(pc.invert(pc.is_in(labels["id_hash"], made[0].combine_chunks()))):
            db.remove(tables.labels.among("seq", orphans["seq"]))
