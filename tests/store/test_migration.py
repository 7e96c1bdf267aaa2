"""`driftline migrate`, from a shop's data directory to the real servers."""

import json
import subprocess
import sys
from contextlib import closing

import pandas as pd
import pytest
from typer.testing import CliRunner

from driftline.cli import app
from driftline.config import Config
from driftline.maintenance.migration import migrate
from driftline.store.clickhouse import open_events
from driftline.store.errors import CannotMove, StoreUnavailable
from driftline.store.events import EventStore
from driftline.store.state import StateStore
from driftline.store.state.tables import metadata
from stories import DAY, MODEL, Shop, orders
from writes import add

# Dies as its fourth page reaches ClickHouse, before the ledger has heard of it.
KILLED = """
import os, sys
from driftline.cli import main
from driftline.store.clickhouse import cluster, migration
migration._PAGE_CELLS, inserts, insert = 20_000, iter(range(3)), cluster.Cluster.insert
def fatal(*arguments):
    insert(*arguments)
    if next(inserts, None) is None:
        os.kill(os.getpid(), 9)
cluster.Cluster.insert = fatal
main()
"""


@pytest.fixture
def storage(clickhouse, postgresql):
    return {"events": clickhouse.url(), "state": postgresql.url()}


@pytest.fixture
def run(storage, tmp_path):
    (config := tmp_path / "config.yaml").write_text(json.dumps({"storage": storage}))

    def run(*words, data_dir=tmp_path / "data"):
        words = [*words, "--config", config, "--data-dir", data_dir]
        return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)

    return run


def new_class(rows):
    return rows.assign(prediction=rows.prediction.where(rows.index % 3 > 0, 2))


def state_of(shop):
    with shop.core.state.read() as state:
        tables = (table for name, table in metadata.tables.items() if name not in ("leases", "uptime"))
        return {table.name: sorted(map(repr, state.connection.execute(table.select()))) for table in tables}


def test_a_move_that_is_killed_carries_on_and_nobody_is_paged_again(shop, storage, run, tmp_path):
    shop.configure(owner="risk")
    shop.has_reference(days=2, per_hour=40)
    shop.uploads_history(first := orders(shop.now, 72, per_hour=40))
    shop.send("labels", first[["id"]].assign(label=first.prediction)[:500])
    shop.send("kpis", [{"name": "sales", "timestamp": shop.now - DAY, "value": 3}])
    shop.send("events", [{"model": "shop", "timestamp": shop.now - DAY, "kind": "deploy", "text": "v2"}])
    nameless = orders(shop.now, 1, per_hour=10, seed=1).drop(columns="id")
    shop.trades(2, per_hour=40)
    shop.send("predictions", nameless, key="once")
    shop.trades(4, new_class, per_hour=40)
    assert shop.messages("novel_class") == ["firing"]
    before = state_of(shop), shop.summary(), shop.core.events.events((0, 2**62)), shop.alerts()
    shop.core.close()

    words = ["migrate", "--config", tmp_path / "config.yaml", "--data-dir", shop.folder]
    assert subprocess.run([sys.executable, "-c", KILLED, *words], check=False).returncode == -9
    with closing(StateStore(storage["state"])) as state, pytest.raises(StoreUnavailable, match="run it again"):
        open_events(storage["events"], state)
    assert "moved and verified 3," in (printed := run("migrate").stdout), printed
    assert "500 labels" in printed
    assert "already" in run("migrate").stdout

    stayed, shop.core = Shop(shop.folder), None
    stayed.now = shop.now
    stayed.restart()
    shop.restart(storage=storage)
    for each in (shop, stayed):
        assert (state_of(each), each.summary(), each.core.events.events((0, 2**62)), each.alerts()) == before
        assert each.core.settings(MODEL.name).owner == "risk"
        assert each.send("predictions", pd.concat([first[:5], first[-5:]])).accepted == 0
        assert each.send("predictions", nameless, key="once").accepted == 0
        each.trades(1, new_class, per_hour=40)
        assert each.messages("novel_class") == ["firing"]
        each.trades(8, per_hour=40, every=2)
        assert each.messages("novel_class") == ["firing", "resolved"]
    assert (shop.alerts(), shop.messages(), shop.series("volume")) == (
        stayed.alerts(),
        stayed.messages(),
        stayed.series("volume"),
    )
    stayed.core.close()


@pytest.fixture
def install(tmp_path):
    (folder := tmp_path / "data").mkdir()
    StateStore(folder / "state.sqlite").close()
    with closing(EventStore(folder / "events.duckdb")) as events:
        add(events, "predictions", [{"id": str(n), "number:x": n, "embedding": [n]} for n in range(9)])
    return folder


def test_it_refuses_a_running_service_and_a_target_that_is_not_empty(install, storage, run, tmp_path):
    assert "holds no Driftline data" in run("migrate", data_dir=tmp_path).stderr
    hold = "import duckdb, sys; db = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    words = [sys.executable, "-c", hold, install / "events.duckdb"]
    with subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as service:
        service.stdout.readline()
        assert "stop the service first" in run("migrate").stderr
    with closing(StateStore(storage["state"])) as store, closing(open_events(storage["events"], store)) as events:
        with store.write() as state:
            state.leases.attend("a")
        assert "running on the target" in run("migrate").stderr
        with store.write() as state:
            state.leases.depart("a")
        add(events, "kpis", [{"name": "theirs", "value": 1.0}])
        assert "already holds data" in run("migrate").stderr
        assert [source.name for source in events.newest()] == ["theirs"]


def test_a_copy_that_lacks_values_or_whose_original_has_changed_is_not_opened(install, storage, run, monkeypatch):
    monkeypatch.setattr("driftline.store.clickhouse.columns._side_by_side", lambda _, rows: [[None]] * rows)
    with pytest.raises(CannotMove, match="the predictions of m differs"):
        migrate(install, Config.model_validate({"storage": storage}).storage, lambda *_: None)
    with closing(EventStore(install / "events.duckdb")) as events:
        add(events, "labels", [{"id": "1", "label": "x"}])
    assert "has changed since" in run("migrate").stderr
    with closing(StateStore(storage["state"])) as state, pytest.raises(StoreUnavailable, match="not finished"):
        open_events(storage["events"], state)


def test_backup_and_restore_refuse_when_the_data_is_elsewhere(install, run, tmp_path):
    for command in ("backup", "restore"):
        result = run(command, tmp_path / "backup.tar")
        assert (result.exit_code, "their own tools" in result.stderr) == (2, True)
    assert not (tmp_path / "backup.tar").exists()


def test_an_install_keeps_the_fingerprint_by_which_an_earlier_release_knew_it(install, storage):
    migrate(install, Config.model_validate({"storage": storage}).storage, lambda *_: None)
    with closing(StateStore(storage["state"])) as state, closing(open_events(storage["events"], state)) as events:
        [(moved,)] = events.database.ask("SELECT moved FROM event_format")
    assert moved == "d1a2d9e38b1ce435fe8ffa733aeddd15a9cc7efaaa65e5644ace0d88d552b8fa"
