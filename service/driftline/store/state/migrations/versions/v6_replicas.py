"""Replicas share their work out by leases, and learn of each other's changes to settings."""

import sqlalchemy as sa
from alembic import op

revision = "6"
down_revision = "5"


def upgrade() -> None:
    op.create_table(
        "leases",
        sa.Column("name", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text) for name in ("token", "note")),
        sa.Column("expires", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "revision", sa.Column("of", sa.Text, primary_key=True), sa.Column("number", sa.BigInteger, nullable=False)
    )
