"""A reference arrives in parts, and replaces the old one at once when the last gap is filled."""

from dataclasses import dataclass

import pyarrow as pa

from driftline.domain.sources import Source
from driftline.domain.times import DAY
from driftline.store.events import reference_check
from driftline.store.events.database import Database, Querier, Transaction
from driftline.store.events.queries import ModelTables, Scan
from driftline.store.events.writes import ReferencePart

_DEFAULT = ""
"""The `version` under which the reference for all other versions is stored."""
_ENOUGH_FOR_A_VERSION = 500
_MAX_VERSIONS = 8
_ACTIVE = "version, upload, by_column, arrived"


@dataclass(frozen=True)
class StoredReference:
    version: str | None
    """None for the reference of every version that has none of its own."""
    upload: str
    by_column: bool
    """Whether it is only those rows of the upload that name this version."""
    arrived: int


def active(db: Querier, tables: ModelTables) -> dict[str, StoredReference]:
    """By version, oldest first."""
    found = db.ask(f"SELECT {_ACTIVE} FROM active_references WHERE model = ? ORDER BY arrived, version", tables.id)
    return {name: StoredReference(name or None, upload, bool(by_column), at) for name, upload, by_column, at in found}


def rows_of(db: Querier, tables: ModelTables, upload: str) -> Scan:
    return tables.reference.where(f"upload = {db.text(upload)}")


def check_part(database: Database, model: str, part: ReferencePart, rows: pa.Table) -> None:
    if part.checked and rows and Source("model", model) in database.newest():
        tables = database.tables(model)
        reference_check.check_part(database, tables, part, rows, _in_force(database, tables))


def add_part(tx: Transaction, tables: ModelTables, part: ReferencePart, now: int) -> None:
    values = tables.id, part.upload, part.number, part.last, now
    tx.ask("INSERT INTO reference_parts (model, upload, part, is_last, arrived) VALUES (?, ?, ?, ?, ?)", *values)
    parts = tx.ask("SELECT part, is_last FROM reference_parts WHERE model = ? AND upload = ?", *values[:2])
    if len({number for number, _ in parts}) != max((number for number, last in parts if last), default=0):
        return
    rows = rows_of(tx, tables, part.upload)
    if sizes := tx.select(rows, ["version", "count(*)"], "GROUP BY version ORDER BY max(seq)"):
        if part.checked and len(parts) > 1:
            reference_check.check_upload(tx, tables, part, rows, _in_force(tx, tables))
        _activate(tx, tables, part, dict(zip(*sizes.to_pydict().values(), strict=True)), now)
        _remove_unused(tx, tables)


def _in_force(db: Querier, tables: ModelTables) -> list[Scan]:
    """The rows of each active upload, newest first."""
    uploads = dict.fromkeys(entry.upload for entry in reversed(active(db, tables).values()))
    return [rows_of(db, tables, upload) for upload in uploads]


def _activate(tx: Transaction, tables: ModelTables, part: ReferencePart, sizes: dict[str, int], now: int) -> None:
    current, upload = active(tx, tables), part.upload
    if part.version is not None:
        new = {part.version: False}
    else:
        # A version that the rows name gets them as its own, and keeps them when a retrained model's reference comes.
        named = [name for name, rows in sizes.items() if name and (rows >= _ENOUGH_FOR_A_VERSION or len(sizes) == 1)]
        if not named:
            current = {name: entry for name, entry in current.items() if not entry.by_column}
        new = dict.fromkeys(named, True) | {_DEFAULT: False}
    current = {name: entry for name, entry in current.items() if name not in new}
    current |= {name: StoredReference(name or None, upload, by_column, now) for name, by_column in new.items()}
    for retired in [name for name in current if name != _DEFAULT][:-_MAX_VERSIONS]:
        del current[retired]
    tx.ask("DELETE FROM active_references WHERE model = ?", tables.id)
    for name, entry in current.items():
        values = tables.id, name, entry.upload, entry.by_column, entry.arrived
        tx.ask(f"INSERT INTO active_references (model, {_ACTIVE}) VALUES (?, ?, ?, ?, ?)", *values)
    tx.ask("DELETE FROM reference_parts WHERE model = ? AND (upload = ? OR arrived < ?)", tables.id, upload, now - DAY)
    tx.note(tables.id)


def _remove_unused(tx: Transaction, tables: ModelTables) -> None:
    query = " UNION ".join(f"SELECT upload FROM {t} WHERE model = ?" for t in ("active_references", "reference_parts"))
    used = {upload for (upload,) in tx.ask(query, tables.id, tables.id)}
    for upload in set(tx.select(tables.reference, ["upload"], "GROUP BY upload")[0].to_pylist()) - used:
        tx.remove(rows_of(tx, tables, upload))
