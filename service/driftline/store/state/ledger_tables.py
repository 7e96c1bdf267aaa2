"""The ledger of an event store on ClickHouse, with that store's small tables. An embedded install leaves them empty.

They belong to the event store, so they are not copied or cleared with the state store's own tables.
"""

import secrets
from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Connection, Index, MetaData, PrimaryKeyConstraint, Table, Text

from driftline.store.state.types import Serial

metadata = MetaData()


def _table(name: str, key: list[str], *others: Column[Any], numbers: str, texts: str = "") -> Table:
    columns: list[Any] = [Column(column, BigInteger, autoincrement=False) for column in numbers.split()]
    columns += [Column(column, Text) for column in texts.split()]
    keys = [PrimaryKeyConstraint(*key)] if key else []
    return Table(name, metadata, *others, *columns, *keys, sqlite_autoincrement=name == "removals")


# `token` ties the ledger to one ClickHouse database; `ready` is that database's layout, once it has its tables;
# `models` is the last number given to a model; `moving` and `moved` identify an install that is copied in.
_format = _table("event_format", ["version"], numbers="version models", texts="token ready moving moved")
_models = _table("models", ["id"], Column("name", Text, unique=True), numbers="id numbered facts")
_table("newest", ["name"], Column("name", Text), numbers="seq")
_table("attempts", ["id"], Column("swept", Boolean), numbers="id touched won")
_table("removals", [], Column("number", Serial, primary_key=True), numbers="model ticket", texts="target rule")
_table("model_columns", ["model", "number"], numbers="model number position", texts="name")
_table("reference_parts", [], Column("is_last", Boolean), numbers="model part arrived", texts="upload")
_by_column = Column("by_column", Boolean)
_table("active_references", ["model", "version"], _by_column, numbers="model arrived", texts="version upload")
_table("events", [], numbers="seq arrived timestamp", texts="model kind text")
_table("refusals", [], numbers="model arrived rows", texts="field")
_table("requests", [], numbers="model arrived", texts="key taken")
for _name, *_columns in (
    ("removals", "model"),
    ("reference_parts", "model"),
    ("events", "timestamp"),
    ("events", "model", "kind"),
    ("refusals", "model", "arrived"),
    ("requests", "key"),
    ("requests", "arrived"),
):
    Index(f"{_name}_by_{_columns[0]}", *(metadata.tables[_name].c[column] for column in _columns))


def create_ledger(connection: Connection) -> None:
    metadata.create_all(connection, checkfirst=False)
    connection.execute(_format.insert(), {"version": 1, "models": 0, "token": secrets.token_hex(16)})
    connection.execute(_models.insert(), {"id": 0, "numbered": 0, "facts": 0})  # for KPIs and events
