import sqlite3
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy import create_engine

from driftline.sources import Source
from driftline.store.errors import StoreUnavailable
from driftline.store.state import StateStore
from driftline.store.state.tables import metadata


def test_the_migrations_make_the_tables_that_the_code_uses(tmp_path):
    StateStore(tmp_path / "s.sqlite").close()
    engine = create_engine(f"sqlite:///{tmp_path}/s.sqlite")
    with engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), metadata) == []
    engine.dispose()


def test_a_file_from_a_newer_release_is_refused(tmp_path):
    StateStore(tmp_path / "s.sqlite").close()
    with closing(sqlite3.connect(tmp_path / "s.sqlite")) as db, db:
        db.execute("UPDATE alembic_version SET version_num = '999'")
    with pytest.raises(StoreUnavailable, match="newer release"):
        StateStore(tmp_path / "s.sqlite")


def test_a_change_and_its_message_are_stored_together_or_not_at_all(tmp_path):
    store = StateStore(tmp_path / "s.sqlite")

    def half_done():
        with store.write() as state:
            state.sources.set(Source("model", "m"), settings={})
            state.outbox.add(["pager"], "al_1", {}, 0)
            raise ZeroDivisionError

    with pytest.raises(ZeroDivisionError):
        half_done()
    with store.read() as state:
        assert (state.sources.all(), state.outbox.find()) == ({}, [])
    store.close()
