"""A reference arrives in parts, and replaces the old one at once when the last gap is filled."""

from duckdb import DuckDBPyConnection

from driftline.store.events.database import ModelTables
from driftline.times import DAY

DEFAULT = ""
"""The `version` under which the reference for all other versions is kept."""

_ENOUGH_FOR_A_VERSION = 500
_MAX_VERSIONS = 8


def add_part(
    db: DuckDBPyConnection, tables: ModelTables, upload: str, number: int, last: bool, version: str | None, now: int
) -> None:
    db.execute("INSERT INTO reference_parts VALUES (?, ?, ?, ?, ?)", [tables.id, upload, number, last, now])
    [(complete,)] = db.execute(
        "SELECT count(DISTINCT part) = max(part) FILTER (is_last) FROM reference_parts WHERE model = ? AND upload = ?",
        [tables.id, upload],
    ).fetchall()
    query = f"SELECT version, count(*) FROM {tables.reference} WHERE upload = ? GROUP BY version ORDER BY max(seq)"
    versions = dict(db.execute(query, [upload]).fetchall()) if complete else {}
    if versions:
        _activate(db, tables, upload, version, versions, now)


def _activate(
    db: DuckDBPyConnection, tables: ModelTables, upload: str, version: str | None, sizes: dict[str, int], now: int
) -> None:
    query = "SELECT version, upload, by_column, arrived FROM active_references WHERE model = ? ORDER BY arrived"
    active = {name: rest for name, *rest in db.execute(query, [tables.id]).fetchall()}
    if version is not None:
        new = {version: [upload, False, now]}
    else:
        # A version that the rows name gets them as its own, and keeps them when a retrained model's reference comes.
        named = [name for name, rows in sizes.items() if name and (rows >= _ENOUGH_FOR_A_VERSION or len(sizes) == 1)]
        if not named:
            active = {name: entry for name, entry in active.items() if not entry[1]}
        new = {name: [upload, True, now] for name in named} | {DEFAULT: [upload, False, now]}
    active = {name: entry for name, entry in active.items() if name not in new} | new
    for retired in [name for name in active if name != DEFAULT][:-_MAX_VERSIONS]:
        del active[retired]
    db.execute("DELETE FROM active_references WHERE model = ?", [tables.id])
    entries = [[tables.id, name, *entry] for name, entry in active.items()]
    db.executemany("INSERT INTO active_references VALUES (?, ?, ?, ?, ?)", entries)
    db.execute(
        "DELETE FROM reference_parts WHERE model = ? AND (upload = ? OR arrived < ?)", [tables.id, upload, now - DAY]
    )
    db.execute(
        f"""DELETE FROM {tables.reference} WHERE upload NOT IN (
            SELECT upload FROM active_references WHERE model = $1
            UNION SELECT upload FROM reference_parts WHERE model = $1)""",
        [tables.id],
    )
