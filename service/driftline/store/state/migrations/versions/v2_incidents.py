"""Alerts get an impact, and are looked up by onset and by incident."""

import sqlalchemy as sa
from alembic import op

revision = "2"
down_revision = "1"


def upgrade() -> None:
    op.add_column("alerts", sa.Column("impact", sa.Double))
    op.create_index("alerts_by_onset", "alerts", ["started_at"])
    op.create_index("alerts_by_incident", "alerts", ["incident"])
    op.execute("UPDATE alerts SET incident = 'in_' || substr(id, 4) WHERE incident IS NULL")
