"""Requests and responses wait for their other half."""

revision = "5"
down_revision = "4"


def upgrade() -> None:
    pass
