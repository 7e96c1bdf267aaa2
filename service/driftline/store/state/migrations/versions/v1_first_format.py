"""The first format."""

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "sources",
        sa.Column("source", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text) for name in ("settings", "choice", "progress", "status")),
    )
    for table, keys in (("checkpoints", ["source"]), ("summaries", ["source"]), ("points", ["source", "part"])):
        op.create_table(
            table,
            *(sa.Column(name, sa.Text, primary_key=True) for name in keys),
            sa.Column("time", sa.BigInteger, primary_key=True),
            sa.Column("data", sa.LargeBinary, nullable=table == "summaries"),
        )
    op.create_table(
        "alerts",
        sa.Column("id", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("source", "check", "severity", "summary")),
        *(sa.Column(name, sa.Text) for name in ("subject", "resolution", "resolution_summary", "incident")),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("started_at", "fired_at")),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("causes", "examples")),
        sa.Column("resolved_at", sa.BigInteger),
        sa.Column("observed", sa.Double),
        sa.Column("expected", sa.Text),
        sa.Column("notified", sa.Boolean, nullable=False),
    )
    op.create_index("alerts_by_source", "alerts", ["source", "resolved_at"])
    op.create_index("alerts_by_time", "alerts", ["fired_at", "id"])
    op.create_index("alerts_by_end", "alerts", ["resolved_at"])
    op.create_table(
        "outbox",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("destination", "alert", "state")),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("created_at", "due_at")),
        sa.Column("message", sa.Text, nullable=False),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("last_error", sa.Text),
    )
    op.create_index("outbox_in_order", "outbox", ["state", "destination", "number"])
    op.create_table(
        "uptime", sa.Column("start", sa.BigInteger, primary_key=True), sa.Column("end", sa.BigInteger, nullable=False)
    )
