"""Replicas share their work out by leases."""

revision = "6"
down_revision = "5"


def upgrade() -> None:
    pass
