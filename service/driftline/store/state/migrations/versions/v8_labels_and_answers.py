"""Alerts have labels, an action records its alert's severity, a reviewed row may have several answers, and more."""

import json
from typing import Any

import sqlalchemy as sa
from alembic import op

from driftline.domain.alerts import definition_of

revision = "8"
down_revision = "7"

_NO_PART = ("(others)", "predictions")
_NO_FEATURE = ("id", "timestamp", "prediction", "score", "proba", "label", "version", "embedding", "features")
_TEXT, _NUMBER = sa.Text, sa.BigInteger


def upgrade() -> None:
    op.add_column("alerts", sa.Column("labels", sa.Text, nullable=False, server_default="{}"))
    connection, update = op.get_bind(), sa.text("UPDATE alerts SET labels = :labels WHERE id = :id")
    for id_, *alert in connection.execute(sa.text('SELECT id, "check", subject, summary FROM alerts')).all():
        if labels := _labels(*alert):
            connection.execute(update, {"id": id_, "labels": json.dumps(labels)})
    op.add_column("actions", sa.Column("severity", sa.Text))
    op.execute("UPDATE actions SET severity = (SELECT severity FROM alerts WHERE alerts.id = actions.alert)")
    op.add_column("requests", sa.Column("taken", sa.Text))
    op.create_index("outbox_by_incident", "outbox", ["incident"])

    _create("refused_spans", {"source": _TEXT, "start": _NUMBER}, end=_NUMBER)
    _create("kserve_calls", {"source": _TEXT, "minute": _NUMBER}, answered=_NUMBER, unanswered=_NUMBER)
    _create("disabled_destinations", {"destination": _TEXT}, address=_TEXT)
    _create("label_totals", {"source": _TEXT, "time": _NUMBER}, data=sa.LargeBinary)
    _create("review_holds", {"source": _TEXT, "holder": _TEXT}, hashes=sa.JSON, until=_NUMBER)

    key = {"source": _TEXT, "id": _TEXT, "timestamp": _NUMBER, "given_at": _NUMBER}
    _create("review_answers", key, label=_TEXT, reason=_TEXT, status=_TEXT)
    for name in ("given_by", "reviewer"):
        op.add_column("review_answers", sa.Column(name, sa.Text))
    op.create_index("review_answers_in_order", "review_answers", ["source", "given_at"])
    columns = 'source, id, "timestamp", label, reason, given_by, given_at'
    op.execute(f"INSERT INTO review_answers ({columns}, status) SELECT {columns}, 'stands' FROM reviews")
    op.drop_table("reviews")


def _create(table: str, key: dict[str, Any], **required: Any) -> None:
    columns = {**key, **required}.items()
    op.create_table(table, *(sa.Column(name, kind, primary_key=name in key, nullable=False) for name, kind in columns))


def _labels(check: str, subject: str | None, summary: str) -> dict[str, str]:
    """Those that its subject shows. An alert that still fires gets the rest at the next evaluation."""
    if subject is None:
        return {}
    labels, watched = {}, summary.partition(", ")[0]
    if watched.startswith("in ") and subject.endswith(f" {watched}"):
        labels["slice"], subject = watched.removeprefix("in "), subject.removesuffix(f" {watched}")
    name = definition_of(check).subject_label
    if name and subject not in _NO_PART and not (name == "feature" and subject in _NO_FEATURE):
        labels[name] = subject
    return labels
