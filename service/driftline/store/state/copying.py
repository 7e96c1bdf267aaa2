"""Copies one state store into another."""

from sqlalchemy import Connection, Table, delete, func, insert, select

from driftline.store.errors import StoreUnavailable
from driftline.store.state.leases import leases
from driftline.store.state.tables import actions, metadata, outbox, revision, uptime

_ROWS_AT_ONCE = 50  # A checkpoint or a fitted model can take megabytes.


def holds_data(connection: Connection) -> bool:
    """More than a service leaves by merely starting."""
    tables = set(metadata.tables.values()) - {leases, uptime, revision}
    return any(_count(connection, table) for table in tables)


def copy(source: Connection, target: Connection) -> dict[str, int]:
    """Gives each table's number of rows."""
    counts = {}
    for table in (table for table in metadata.sorted_tables if table is not leases):
        target.execute(delete(table))
        for rows in source.execute(select(table)).mappings().partitions(_ROWS_AT_ONCE):
            target.execute(insert(table), [dict(row) for row in rows])
        counts[table.name] = _count(source, table)
        if (found := _count(target, table)) != counts[table.name]:
            raise StoreUnavailable(f"the copy of {table.name} has {found:,} rows of {counts[table.name]:,}")
    for table in (outbox, actions) if target.dialect.name == "postgresql" else ():
        sequence = func.pg_get_serial_sequence(table.name, "number")
        target.execute(select(func.setval(sequence, func.max(table.c.number))))
    return counts


def _count(connection: Connection, table: Table) -> int:
    return connection.execute(select(func.count()).select_from(table)).scalar_one()
