"""Requests and responses wait for their other half."""

import sqlalchemy as sa
from alembic import op

revision = "5"
down_revision = "4"


def upgrade() -> None:
    op.create_table(
        "halves",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("source", "call", "side")),
        sa.Column("time", sa.BigInteger, primary_key=True),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("arrived", "weight")),
        sa.Column("rows", sa.LargeBinary, nullable=False),
    )
    op.create_index("halves_by_arrival", "halves", ["side", "arrived"])
