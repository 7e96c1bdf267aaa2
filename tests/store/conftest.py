import contextlib
import uuid
from dataclasses import dataclass, field
from pathlib import Path

import pytest

import servers
from current_engine import engine
from driftline.store.clickhouse import open_events
from driftline.store.events import EventStore
from driftline.store.state import StateStore


@pytest.fixture(scope="session")
def postgresql():
    with servers.postgresql() as server:
        yield server


@pytest.fixture(scope="session")
def clickhouse():
    with servers.clickhouse() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def chdb(tmp_path_factory):
    with engine(tmp_path_factory.mktemp("chdb")) as client:
        yield client


@dataclass
class Place:
    """Where one event store keeps its data."""

    events: Path | str
    state: Path | str | None = None
    stack: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)

    def open(self) -> EventStore:
        if self.state is None:
            return self.stack.enter_context(contextlib.closing(EventStore(self.events)))
        state = self.stack.enter_context(contextlib.closing(StateStore(self.state)))
        return self.stack.enter_context(contextlib.closing(open_events(self.events, state)))

    def reopen(self) -> EventStore:
        self.stack.close()
        return self.open()


@pytest.fixture(params=["duckdb", "cluster", "chdb"])
def place(request, tmp_path, monkeypatch):
    if request.param == "duckdb":
        place = Place(tmp_path / "events.duckdb")
    elif request.param == "chdb":
        monkeypatch.setattr("clickhouse_driver.Client", request.getfixturevalue("chdb"))
        place = Place(f"clickhouse://chdb/test_{uuid.uuid4().hex}?cluster=alone", tmp_path / "state.sqlite")
    else:
        place = Place(request.getfixturevalue("clickhouse").url(), request.getfixturevalue("postgresql").url())
    with place.stack:
        yield place
