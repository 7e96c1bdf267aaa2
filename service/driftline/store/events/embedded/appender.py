"""The writer's own connection. Opening one, and showing it a new table, would be a third of a small commit's cost."""

from typing import Any

import pyarrow as pa
from duckdb import DuckDBPyConnection


class _Slot:
    """DuckDB reads whatever table is in it when a query runs."""

    def __init__(self, table: pa.Table) -> None:
        self.table, self.schema = table, table.schema

    def __arrow_c_schema__(self) -> Any:
        return self.schema.__arrow_c_schema__()

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.table.__arrow_c_stream__()


class Appender:
    def __init__(self, db: DuckDBPyConnection) -> None:
        self.db = db
        self._slots: dict[str, _Slot] = {}

    def append(self, table: str, rows: pa.Table) -> None:
        slot = self._slots.get(table)
        if slot is None or slot.schema != rows.schema:
            slot = self._slots[table] = _Slot(rows)
            self.db.register(f"new_{table}", slot)
        slot.table = rows
        self.db.execute(f"INSERT INTO {table} BY NAME FROM new_{table}")
        slot.table = None
