"""Alerts have labels, and there is a record of rows that did not get in and of destinations that are gone.

An action records the severity of its alert. A stored action gets the severity that its alert has now.

A stored alert gets the labels that its subject shows. One that still fires takes the rest at the next evaluation.
"""

import json

import sqlalchemy as sa
from alembic import op

from driftline.domain.alerts import definition_of

revision = "8"
down_revision = "7"

_NO_PART = ("(others)", "predictions")
_NO_FEATURE = ("id", "timestamp", "prediction", "score", "proba", "label", "version", "embedding", "features")


def upgrade() -> None:
    op.add_column("alerts", sa.Column("labels", sa.Text, nullable=False, server_default="{}"))
    connection, update = op.get_bind(), sa.text("UPDATE alerts SET labels = :labels WHERE id = :id")
    for id_, *alert in connection.execute(sa.text('SELECT id, "check", subject, summary FROM alerts')).all():
        if labels := _labels(*alert):
            connection.execute(update, {"id": id_, "labels": json.dumps(labels)})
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
    op.add_column("actions", sa.Column("severity", sa.Text))
    op.execute("UPDATE actions SET severity = (SELECT severity FROM alerts WHERE alerts.id = actions.alert)")
    op.add_column("requests", sa.Column("taken", sa.Text))
    op.create_table(
        "disabled_destinations",
        sa.Column("destination", sa.Text, primary_key=True),
        sa.Column("address", sa.Text, nullable=False),
    )
    op.create_index("outbox_by_incident", "outbox", ["incident"])


def _labels(check: str, subject: str | None, summary: str) -> dict[str, str]:
    if subject is None:
        return {}
    labels, watched = {}, summary.partition(", ")[0]
    if watched.startswith("in ") and subject.endswith(f" {watched}"):
        labels["slice"], subject = watched.removeprefix("in "), subject.removesuffix(f" {watched}")
    name = definition_of(check).subject_label
    if name and subject not in _NO_PART and not (name == "feature" and subject in _NO_FEATURE):
        labels[name] = subject
    return labels
