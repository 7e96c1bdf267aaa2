"""A reviewed row may have several answers, and the rows offered to one person are held for them."""

import sqlalchemy as sa
from alembic import op

revision = "9"
down_revision = "8"


def upgrade() -> None:
    op.create_table(
        "review_answers",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("source", "id")),
        sa.Column("timestamp", sa.BigInteger, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("label", "reason")),
        sa.Column("given_by", sa.Text),
        sa.Column("given_at", sa.BigInteger, primary_key=True),
        sa.Column("reviewer", sa.Text),
        sa.Column("status", sa.Text, nullable=False),
    )
    op.create_index("review_answers_in_order", "review_answers", ["source", "given_at"])
    columns = 'source, id, "timestamp", label, reason, given_by, given_at'
    op.execute(f"INSERT INTO review_answers ({columns}, status) SELECT {columns}, 'stands' FROM reviews")
    op.drop_table("reviews")
    op.create_table(
        "review_holds",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("source", "holder")),
        sa.Column("hashes", sa.JSON, nullable=False),
        sa.Column("until", sa.BigInteger, nullable=False),
    )
