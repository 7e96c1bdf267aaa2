"""Alerts have labels, and there is a record of rows that did not get in and of destinations that are gone.

A firing alert that was stored without labels takes those of its fault at the next evaluation.
"""

import sqlalchemy as sa
from alembic import op

revision = "8"
down_revision = "7"


def upgrade() -> None:
    op.add_column("alerts", sa.Column("labels", sa.Text, nullable=False, server_default="{}"))
    op.create_table(
        "refused_spans",
        sa.Column("source", sa.Text, primary_key=True),
        sa.Column("start", sa.BigInteger, primary_key=True),
        sa.Column("end", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "kserve_calls",
        sa.Column("source", sa.Text, primary_key=True),
        sa.Column("minute", sa.BigInteger, primary_key=True),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("answered", "unanswered")),
    )
    op.add_column("requests", sa.Column("taken", sa.Text))
    op.create_table(
        "disabled_destinations",
        sa.Column("destination", sa.Text, primary_key=True),
        sa.Column("address", sa.Text, nullable=False),
    )
    op.create_index("outbox_by_incident", "outbox", ["incident"])
