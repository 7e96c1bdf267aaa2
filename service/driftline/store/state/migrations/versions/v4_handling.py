"""What people did about alerts is kept, and so is what each destination was told."""

import sqlalchemy as sa
from alembic import op

revision = "4"
down_revision = "3"


def upgrade() -> None:
    op.add_column("outbox", sa.Column("incident", sa.Text))
    op.create_table(
        "actions",
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        *(sa.Column(name, sa.Text, nullable=False) for name in ("source", "kind")),
        *(sa.Column(name, sa.Text) for name in ("alert", "incident", "check", "by", "comment")),
        sa.Column("at", sa.BigInteger, nullable=False),
    )
    op.create_index("actions_by_alert", "actions", ["alert"])
    op.create_table(
        "silences",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("matcher", sa.Text, nullable=False),
        *(sa.Column(name, sa.BigInteger, nullable=False) for name in ("created_at", "until")),
        *(sa.Column(name, sa.Text) for name in ("by", "comment", "ended_by")),
    )
    op.create_index("silences_by_end", "silences", ["until"])
    op.create_table(
        "told",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("destination", "about")),
        sa.Column("channel", sa.Text, nullable=False),
        sa.Column("at", sa.BigInteger, nullable=False),
        sa.Column("data", sa.Text, nullable=False),
        *(sa.Column(name, sa.Boolean, nullable=False) for name in ("acknowledged", "silenced")),
    )
    op.create_index("told_by_topic", "told", ["about"])
    op.execute(
        "INSERT INTO told (destination, about, channel, at, data, acknowledged, silenced)"
        " SELECT destination, alert, 'webhook', min(created_at), '{}', false, false FROM outbox"
        " WHERE alert IN (SELECT id FROM alerts WHERE resolved_at IS NULL) GROUP BY destination, alert"
    )
