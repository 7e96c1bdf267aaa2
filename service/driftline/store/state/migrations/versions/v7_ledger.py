"""The ledger of an event store on ClickHouse, with that store's small tables. An embedded install leaves it empty."""

import secrets
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "7"
down_revision = "6"


def upgrade() -> None:
    # `token` ties the ledger to one ClickHouse database; `ready` is that database's layout, once it has its tables;
    # `models` is the last number given to a model; `moving` and `moved` identify an install that is copied in.
    event_format = _table("event_format", ["version"], numbers="version models", texts="token ready moving moved")
    op.bulk_insert(event_format, [{"version": 1, "models": 0, "token": secrets.token_hex(16)}])
    models = _table("models", ["id"], sa.Column("name", sa.Text, unique=True), numbers="id numbered facts")
    op.bulk_insert(models, [{"id": 0, "numbered": 0, "facts": 0}])  # for KPIs and events
    _table("newest", ["name"], sa.Column("name", sa.Text), numbers="seq")
    _table("attempts", ["id"], sa.Column("swept", sa.Boolean), numbers="id touched won")
    counted = sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True)
    _table("removals", [], counted, numbers="model ticket", texts="target rule")

    _table("model_columns", ["model", "number"], numbers="model number position", texts="name")
    _table("reference_parts", [], sa.Column("is_last", sa.Boolean), numbers="model part arrived", texts="upload")
    by_column = sa.Column("by_column", sa.Boolean)
    _table("active_references", ["model", "version"], by_column, numbers="model arrived", texts="version upload")
    _table("events", [], numbers="seq arrived timestamp", texts="model kind text")
    _table("refusals", [], numbers="model arrived rows", texts="field")
    _table("requests", [], numbers="model arrived", texts="key")
    for table, *columns in (
        ("removals", "model"),
        ("reference_parts", "model"),
        ("events", "timestamp"),
        ("events", "model", "kind"),
        ("refusals", "model", "arrived"),
        ("requests", "key"),
        ("requests", "arrived"),
    ):
        op.create_index(f"{table}_by_{columns[0]}", table, columns)


def _table(name: str, key: list[str], *others: sa.Column[Any], numbers: str, texts: str = "") -> sa.Table:
    columns: list[Any] = [sa.Column(column, sa.BigInteger, autoincrement=False) for column in numbers.split()]
    columns += [sa.Column(column, sa.Text) for column in texts.split()]
    keys = [sa.PrimaryKeyConstraint(*key)] if key else []
    return op.create_table(name, *others, *columns, *keys, sqlite_autoincrement=name == "removals")
