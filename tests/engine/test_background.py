"""Slow work runs beside live evaluation. Here it is held still, to see what goes on without it."""

import contextlib
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from driftline.api.service import Service
from driftline.domain.sources import Source
from driftline.domain.times import micros
from driftline.maintenance.backup import back_up
from driftline_detectors.auxiliary.surrogate import Surrogate
from serving import eventually
from stories import DAY, HOUR, MODEL, orders, scored

WIDE = Source("model", "wide")


class Training:
    """Stands in for training that takes as long as the test likes."""

    def __init__(self):
        self.begun, self.may_end, self.threads = threading.Event(), threading.Event(), set()

    def __call__(self, *_):
        self.threads.add(threading.current_thread())
        self.begun.set()
        assert self.may_end.wait(120), "something waited for training"


def background_ends(service):
    eventually(lambda: not service.background.turns)


@pytest.fixture
def service(shop):
    shop.has_reference(days=2)
    shop.configure(grace="1s")
    shop.is_live(days=2)
    return Service(shop.core)


@pytest.fixture
def training(service, monkeypatch):
    monkeypatch.setattr(Surrogate, "fit", training := Training())
    yield training
    training.may_end.set()
    background_ends(service)


def wide_model_starts_training(shop, service, training):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("stories.MODEL", WIDE)
        shop.send("reference", scored(orders(shop.now - 2 * DAY, 48, 20)))
        shop.send("predictions", scored(orders(shop.now - HOUR, 1)))
    shop.now += HOUR / 6
    service.tick()
    assert training.begun.wait(120)
    shop.now -= HOUR / 6


def an_hour_without_ages(shop, service):
    rows = orders(shop.now, 1).assign(age=np.nan)
    shop.now += HOUR + HOUR / 60
    shop.send("predictions", rows)
    service.tick()


def test_a_broken_model_pages_while_another_trains(shop, service, training):
    wide_model_starts_training(shop, service, training)
    an_hour_without_ages(shop, service)
    assert (shop.story(), shop.messages()) == ([("data_quality", "age", "firing")], ["firing"])
    assert shop.core.status(WIDE).judged_until is None

    training.may_end.set()
    background_ends(service)
    assert shop.core.status(WIDE).judged_until is not None
    assert threading.current_thread() not in training.threads


def test_settings_and_backups_do_not_wait_for_another_models_training(shop, service, training):
    wide_model_starts_training(shop, service, training)
    core = shop.core
    shop.configure(owner="risk")
    archive = back_up(core.events, core.state, core.data_dir / "tmp", core.monitor.between_changes(), micros(shop.now))
    assert b"".join(archive)
    assert (core.settings(MODEL.name).owner, core.status(WIDE).judged_until) == ("risk", None)


def test_deleting_a_model_waits_for_its_training_and_leaves_nothing_behind(shop, service, training):
    wide_model_starts_training(shop, service, training)
    with ThreadPoolExecutor(1) as request:
        deletion = request.submit(shop.core.delete, WIDE)
        an_hour_without_ages(shop, service)
        assert (shop.messages(), deletion.done()) == (["firing"], False)
        training.may_end.set()
        deletion.result()
    with shop.core.state.read() as state:
        assert (list(state.sources.statuses()), state.checkpoints.times(WIDE)) == ([MODEL], [])


def test_a_backup_waits_for_a_change_that_spans_both_stores(shop):
    order = []

    def fix_the_views():
        with shop.core.monitor.between_changes():
            order.append("backup")

    with ThreadPoolExecutor(1) as request, shop.core.monitor.holding(MODEL):
        with contextlib.suppress(TimeoutError):
            request.submit(fix_the_views).result(timeout=0.1)
        order.append("erasure")
    assert order == ["erasure", "backup"]


def test_a_failure_in_the_background_stops_the_heartbeat(shop, service, monkeypatch):
    monkeypatch.setattr("driftline.engine.evaluation.Evaluation.run", lambda *_: 1 / 0)
    shop.configure(window="2h")
    service.tick()
    background_ends(service)
    succeeded_at = service.succeeded_at
    shop.now += HOUR / 3600
    service.tick()
    assert (service.evaluation_errors, service.succeeded_at) == (1, succeeded_at)
    assert "ZeroDivisionError" in shop.core.status(MODEL).error
