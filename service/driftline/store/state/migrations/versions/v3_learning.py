"""Trained models are kept, and so are the labels given in review."""

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.create_table(
        "fits",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("source", "key")),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "reviews",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("source", "id")),
        sa.Column("timestamp", sa.BigInteger, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("label", "reason")),
        sa.Column("given_by", sa.Text),
        sa.Column("given_at", sa.BigInteger, nullable=False),
    )
    op.create_index("reviews_in_order", "reviews", ["source", "given_at"])
