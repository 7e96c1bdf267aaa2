"""What release 0.1.0 stored, in state format 7."""

import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine, text

from driftline.domain.incidents import incidents_of
from driftline.store.state import StateStore, ledger_tables, tables
from driftline.store.state.reviews import Review
from driftline.store.state.timelines import ALL_TIME
from stories import MODEL


@contextmanager
def format_7(folder):
    with closing(sqlite3.connect(folder / "state.sqlite")) as empty:
        empty.executescript(Path(__file__).with_name("format_7.sql").read_text())
    engine = create_engine(f"sqlite:///{folder}/state.sqlite")
    with engine.begin() as connection:
        yield connection
    engine.dispose()


def test_an_upgraded_store_has_the_tables_of_a_new_one(tmp_path):
    with format_7(tmp_path):
        pass
    with closing(StateStore(tmp_path / "state.sqlite")) as opened, opened.read() as state:
        context = MigrationContext.configure(state.connection)
        assert compare_metadata(context, [tables.metadata, ledger_tables.metadata]) == []


def test_alerts_get_the_labels_that_their_subjects_show(tmp_path):
    old = {
        ("feature_drift", "age in big-east", "in big-east, age rose"): {"feature": "age", "slice": "big-east"},
        ("data_quality", "days in arrears", "days in arrears is missing"): {"feature": "days in arrears"},
        ("data_quality", "label", "no label has come"): {},
        ("prediction_bias", "predictions in east", "in east, predictions average 5"): {"slice": "east"},
        ("novel_class", "review", "class review is not in the reference"): {"class": "review"},
        ("novel_class", None, "about 5% of predictions"): {},
        ("no_data", "volume", "no predictions"): {},
    }
    insert = text(
        'INSERT INTO alerts (id, source, "check", subject, summary, severity, started_at, fired_at, notified, causes,'
        " examples) VALUES (:id, 'model:shop', :check, :subject, :summary, 'warning', 0, 0, true, '[]', '[]')"
    )
    with format_7(tmp_path) as connection:
        for number, (check, subject, summary) in enumerate(old):
            connection.execute(insert, {"id": f"al_{number}", "check": check, "subject": subject, "summary": summary})
    with closing(StateStore(tmp_path / "state.sqlite")) as opened, opened.read() as state:
        assert {(alert.check, alert.subject, alert.summary): alert.labels for alert in state.alerts.find()} == old


def test_review_labels_are_kept_and_can_be_corrected(tmp_path):
    old = [Review("a", 1, "cat", "random", "team", 5), Review("a", 2, "1234567.891", "outlier", None, 5)]
    with format_7(tmp_path) as connection:
        insert = text("INSERT INTO reviews VALUES (:source, :id, :timestamp, :label, :reason, :given_by, :given_at)")
        connection.execute(insert, [vars(review) | {"source": MODEL.key} for review in old])
    with closing(StateStore(tmp_path / "state.sqlite")) as opened, opened.write() as state:
        assert state.reviews.given(MODEL, ALL_TIME) == old
        [answers] = state.reviews.add(MODEL, [Review("a", 1, "dog", "random", "team", 9)]).values()
        assert [(answer.label, answer.status) for answer in answers] == [("cat", "replaced"), ("dog", "stands")]


def test_an_acknowledged_critical_alert_stays_acknowledged(tmp_path):
    with format_7(tmp_path) as connection:
        connection.exec_driver_sql(
            'INSERT INTO alerts (id, source, "check", summary, severity, started_at, fired_at, notified, causes,'
            " examples) VALUES ('al_1', 'model:shop', 'no_data', '', 'critical', 0, 0, true, '[]', '[]')"
        )
        connection.exec_driver_sql(
            "INSERT INTO actions (source, alert, kind, at, by) VALUES ('model:shop', 'al_1', 'acknowledged', 1, 'ana')"
        )
    with closing(StateStore(tmp_path / "state.sqlite")) as opened, opened.read() as state:
        [incident] = incidents_of(state.alerts.find())
    assert [each.by for each in incident.acknowledgements] == ["ana"]
