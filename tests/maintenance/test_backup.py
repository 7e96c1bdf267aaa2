import sqlite3
from contextlib import closing

import duckdb
import pytest

from driftline.domain.times import micros
from driftline.maintenance import backup
from driftline.maintenance.backup import CannotRestore, restore
from driftline.maintenance.erasure import erase
from driftline.store.errors import StoreUnavailable
from driftline.store.events import RowFilter
from driftline.store.state.maintenance import Maintenance
from stories import HOUR, MODEL, MONDAY, Shop, orders


def back_up(shop, path):
    core = shop.core
    chunks = backup.back_up(
        core.events, core.state, core.data_dir / "backup.tmp", core.monitor.between_changes(), micros(shop.now)
    )
    path.write_bytes(b"".join(chunks))
    return path


def move_to(shop, folder, down_for=0 * HOUR):
    shop.folder = folder
    shop.restart(down_for)


def new_class(rows):
    return rows.assign(prediction=rows.prediction.where(rows.age < 45, 2))


def deliver(shop):
    with shop.core.state.write() as state:
        waiting = state.outbox.find(state="pending")
        for delivery in waiting:
            state.outbox.attempted(delivery, "delivered", 0, None)
    return {delivery.id for delivery in waiting}


def test_a_restore_pages_neither_again_nor_about_the_time_that_it_lost(shop, tmp_path):
    shop.has_reference(per_hour=40)
    shop.is_live(days=2, per_hour=40)
    shop.trades(4, new_class, every=2, per_hour=40)
    assert deliver(shop)
    kept = shop.summary(), shop.series("volume"), shop.alerts()
    file = back_up(shop, tmp_path / "b.tar")

    assert restore(file, tmp_path / "new").waiting == 0
    move_to(shop, tmp_path / "new", down_for=20 * HOUR)
    assert (shop.summary(), shop.series("volume"), shop.alerts()) == kept
    shop.trades(2, new_class, per_hour=40)
    assert deliver(shop) == set()


def test_what_happens_during_the_copy_is_in_neither_store(shop, tmp_path, monkeypatch):
    shop.has_reference(days=2, per_hour=40)
    shop.uploads_history(orders(MONDAY, 4, 40))
    shop.send("predictions", new_class(orders(shop.now, 4, 40)))
    shop.now += 4 * HOUR
    rows, delivered = shop.summary()["predictions"], set()
    copy_state = Maintenance.copy_to

    def meanwhile(maintenance, path):
        shop.evaluate()
        delivered.update(deliver(shop))
        shop.send("predictions", orders(shop.now, 1).assign(fresh=1))
        shop.core.delete(MODEL)
        copy_state(maintenance, path)

    monkeypatch.setattr(Maintenance, "copy_to", meanwhile)
    restore(back_up(shop, tmp_path / "b.tar"), tmp_path / "new")
    move_to(shop, tmp_path / "new")
    assert (len(shop.series("volume")), shop.alerts()) == (4, [])
    shop.evaluate()
    assert sum(shop.series("volume").values()) == shop.summary()["predictions"] == rows
    assert deliver(shop) == delivered != set()  # The receiver knows these ids already.


def test_a_backup_holds_no_trace_of_what_was_erased(shop, tmp_path):
    shop.send("predictions", [{"id": name, "prediction": 1} for name in ("jane-doe-1980", "another-customer")])
    shop.restart()
    assert b"jane-doe-1980" in back_up(shop, tmp_path / "before.tar").read_bytes()
    erase(shop.core, MODEL, RowFilter(["jane-doe-1980"]))
    assert b"jane-doe-1980" not in back_up(shop, tmp_path / "after.tar").read_bytes()


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    shop = Shop(folder / "data")
    shop.send("predictions", [{"prediction": 1}])
    with closing(shop.core):
        return back_up(shop, folder / "b.tar")


def flipped(data):
    return data[:5000] + bytes([data[5000] ^ 1]) + data[5001:]


@pytest.mark.parametrize(
    ("harm", "says"),
    [
        (flipped, "does not match its checksum"),
        (lambda data: data[: len(data) // 2], "not whole"),
        (lambda data: b"id,prediction\n", "not a Driftline backup"),
        (lambda data: data.replace(b'"format":1', b'"format":2'), "newer release"),
    ],
)
def test_an_unsound_backup_is_refused_and_leaves_nothing(sound, tmp_path, harm, says):
    (tmp_path / "b.tar").write_bytes(harm(sound.read_bytes()))
    with pytest.raises(CannotRestore, match=says):
        restore(tmp_path / "b.tar", tmp_path / "new")
    assert list((tmp_path / "new").iterdir()) == []


@pytest.mark.parametrize(
    ("name", "connect", "change"),
    [
        (backup.EVENTS, duckdb.connect, "UPDATE format SET version = 1000"),
        (backup.STATE, sqlite3.connect, "UPDATE alembic_version SET version_num = 'v1000'"),
    ],
)
def test_data_from_a_newer_release_is_refused_in_a_directory_and_in_a_backup(sound, tmp_path, name, connect, change):
    restore(sound, tmp_path)
    with closing(connect(tmp_path / name)) as db:
        db.execute(change)
        db.commit()
    with pytest.raises(StoreUnavailable, match="newer release"):
        Shop(tmp_path)

    files = {name: (tmp_path / name).open("rb") for name in (backup.STATE, backup.EVENTS)}
    (tmp_path / "b.tar").write_bytes(b"".join(backup._archive(files, 0)))
    with pytest.raises(CannotRestore, match=f"its {name}: written by a newer release"):
        restore(tmp_path / "b.tar", tmp_path / "new")


def test_no_service_starts_on_half_a_restore_and_it_can_be_run_again(sound, tmp_path, monkeypatch):
    def dies(_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr("driftline.maintenance.backup.sync_folder", dies)
        with pytest.raises(KeyboardInterrupt):
            restore(sound, tmp_path)
    with pytest.raises(StoreUnavailable):
        Shop(tmp_path)
    assert restore(sound, tmp_path).sources == 1
    with pytest.raises(CannotRestore, match="already holds data"):
        restore(sound, tmp_path)
