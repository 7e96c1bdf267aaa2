"""A reference arrives in parts, and replaces the old one at once when the last gap is filled."""

from typing import NamedTuple

import pyarrow as pa

from driftline.domain.sources import Source
from driftline.domain.times import DAY
from driftline.store.events import reference_check
from driftline.store.events.database import Database, Reader, Transaction
from driftline.store.events.queries import ModelTables
from driftline.store.events.writes import ReferencePart

DEFAULT = ""
"""The `version` under which the reference for all other versions is kept."""

_ENOUGH_FOR_A_VERSION = 500
_MAX_VERSIONS = 8


class Active(NamedTuple):
    upload: str
    by_column: bool
    arrived: int


def active(db: Reader, tables: ModelTables) -> dict[str, Active]:
    """By version, oldest first."""
    query = (
        "SELECT version, upload, by_column, arrived FROM active_references WHERE model = ? ORDER BY arrived, version"
    )
    return {name: Active(upload, bool(by_column), at) for name, upload, by_column, at in db.ask(query, tables.id)}


def check_part(database: Database, model: str, part: ReferencePart, rows: pa.Table) -> None:
    if part.checked and rows and Source("model", model) in database.newest():
        tables = database.tables(model)
        reference_check.check_part(database, tables, part, rows, _uploads(database, tables))


def _uploads(db: Reader, tables: ModelTables) -> list[str]:
    return list(dict.fromkeys(entry.upload for entry in reversed(active(db, tables).values())))


def add_part(database: Database, db: Transaction, tables: ModelTables, part: ReferencePart, now: int) -> None:
    values = tables.id, part.upload, part.number, part.last, now
    db.ask("INSERT INTO reference_parts (model, upload, part, is_last, arrived) VALUES (?, ?, ?, ?, ?)", *values)
    parts = db.ask("SELECT part, is_last FROM reference_parts WHERE model = ? AND upload = ?", *values[:2])
    if len({number for number, _ in parts}) != max((number for number, last in parts if last), default=0):
        return
    rows = tables.reference.where(f"upload = {database.text(part.upload)}")
    if sizes := db.select(rows, ["version", "count(*)"], "GROUP BY version ORDER BY max(seq)"):
        if part.checked and len(parts) > 1:
            reference_check.check_upload(db, tables, part, rows, _uploads(db, tables))
        _activate(db, tables, part, dict(zip(*sizes.to_pydict().values(), strict=True)), now)
        _remove_unused(database, db, tables)


def _activate(db: Transaction, tables: ModelTables, part: ReferencePart, sizes: dict[str, int], now: int) -> None:
    current, upload = active(db, tables), part.upload
    if part.version is not None:
        new = {part.version: Active(upload, False, now)}
    else:
        # A version that the rows name gets them as its own, and keeps them when a retrained model's reference comes.
        named = [name for name, rows in sizes.items() if name and (rows >= _ENOUGH_FOR_A_VERSION or len(sizes) == 1)]
        if not named:
            current = {name: entry for name, entry in current.items() if not entry.by_column}
        new = {name: Active(upload, True, now) for name in named} | {DEFAULT: Active(upload, False, now)}
    current = {name: entry for name, entry in current.items() if name not in new} | new
    for retired in [name for name in current if name != DEFAULT][:-_MAX_VERSIONS]:
        del current[retired]
    db.ask("DELETE FROM active_references WHERE model = ?", tables.id)
    insert = "INSERT INTO active_references (model, version, upload, by_column, arrived) VALUES (?, ?, ?, ?, ?)"
    for name, entry in current.items():
        db.ask(insert, tables.id, name, *entry)
    db.ask("DELETE FROM reference_parts WHERE model = ? AND (upload = ? OR arrived < ?)", tables.id, upload, now - DAY)
    db.note(tables.id)


def _remove_unused(database: Database, db: Transaction, tables: ModelTables) -> None:
    both = (
        f"SELECT upload FROM {table} WHERE model = {tables.id}" for table in ("active_references", "reference_parts")
    )
    used = {upload for (upload,) in db.ask(" UNION ".join(both))}
    for upload in set(db.select(tables.reference, ["upload"], "GROUP BY upload")[0].to_pylist()) - used:
        db.remove(tables.reference.where(f"upload = {database.text(upload)}"))
