"""The first row of each model version is recorded as an event, like a deploy."""

import pyarrow as pa
import pyarrow.compute as pc

from driftline.store.events.database import Database, Querier, Transaction
from driftline.store.events.queries import ModelTables, Scan, row_times

_EVENTS = "events WHERE model = ? AND kind = 'version'"
_TIMES = ["seq", "arrived", "timestamp"]
_MOST_VERSIONS = 1000


def known(database: Database, db: Querier, model: str, tables: ModelTables) -> set[str]:
    query = f"SELECT text FROM {_EVENTS}"
    return database.remembered(tables.id, "versions", lambda: {name for (name,) in db.ask(query, model)})


def record_new(tx: Transaction, model: str, rows: pa.Table) -> None:
    """`rows` are predictions that have just been stored."""
    old = known(tx.database, tx, model, tx.models[model])
    new = [name for name in rows["version"].unique().tolist() if name is not None and name not in old]
    if new := new[: max(_MOST_VERSIONS - len(old), 0)]:
        rows = rows.select([*_TIMES, "version"]).filter(pc.is_in(rows["version"], pa.array(new)))
        rows = rows.set_column(2, "timestamp", pa.array(row_times(rows)))
        _record(tx, model, rows.group_by("version", use_threads=False).aggregate([(name, "min") for name in _TIMES]))


def remove_firsts(tx: Transaction, model: str, erased: Scan) -> list[str]:
    """Removes the event of each version whose first row is about to be erased, and gives those versions."""
    if not (names := dict(tx.ask(f"SELECT seq, text FROM {_EVENTS}", model))):
        return []
    firsts = tx.select(erased.among("seq", pa.array(list(names))), ["seq"])[0].to_pylist()
    for seq in firsts:
        tx.ask(f"DELETE FROM {_EVENTS} AND seq = ?", model, seq)
    return [names[seq] for seq in firsts]


def record_again(tx: Transaction, model: str, versions: list[str]) -> None:
    """From the rows that an erasure has left of them."""
    left = tx.models[model].predictions.among("version", pa.array(versions))
    _record(tx, model, tx.select(left, ["version", *(f"min({name})" for name in _TIMES)], "GROUP BY version"))


def _record(tx: Transaction, model: str, firsts: pa.Table) -> None:
    events = firsts.rename_columns(["text", *_TIMES]).append_column("model", pa.repeat(model, len(firsts)))
    tx.record("events", events.append_column("kind", pa.repeat("version", len(firsts))))
    tx.note(tx.models[model].id)
