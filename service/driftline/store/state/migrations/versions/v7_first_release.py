"""The format of release 0.1.0, and the oldest that can be opened."""

revision = "7"
down_revision = None
