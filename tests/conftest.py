"""Sorts the tests into quick and slow ones, shares them out among processes, and spares them repeated work.

A test is slow by its folder or by its fixtures. Only a long simulation needs the marker.
"""

import gc
import os
import shutil
from pathlib import Path

import pytest
import structlog

# Before numpy is imported. The test processes already fill the cores, and idle BLAS threads would spin on them.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
gc.disable()  # Until the tests are collected. Importing makes many objects and next to no garbage.

import serving  # noqa: E402
from driftline.engine import packing  # noqa: E402
from driftline.engine.model.auxiliary import KINDS  # noqa: E402
from driftline.store.events import EventStore  # noqa: E402
from driftline.store.state import StateStore  # noqa: E402
from stories import Shop  # noqa: E402

SLOW_FOLDERS = [Path(__file__).parent / name for name in ("programs", "ship", "upgrade")]
SLOW_FIXTURES = {"browser", "chdb", "clickhouse", "postgresql", "served", "trial"}
# These run a store contract once for each store, and start a server only when their parameter names one.
STORE_FIXTURES, SLOW_STORES = ("place", "where"), ("chdb", "cluster", "postgresql")
# These have the longest files. They run first, so that no process is left with a long one when the others are done.
LONG_FOLDERS = [Path(__file__).parent / name for name in ("engine", "programs", "scale", "store", "upgrade", "web")]
# The event store waits for the disk at every commit. So the quick tests keep their files in memory, if there is room.
MEMORY, ROOM_NEEDED = Path("/dev/shm"), 4 << 30
OBJECTS_BETWEEN_COLLECTIONS = 50_000  # Python's own 700 has the garbage collector run all the time.


def is_slow(item: pytest.Item) -> bool:
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return (
        any(folder in item.path.parents for folder in SLOW_FOLDERS)
        or not SLOW_FIXTURES.isdisjoint(getattr(item, "fixturenames", ()))
        or any(parameters.get(fixture) in SLOW_STORES for fixture in STORE_FIXTURES)
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: needs a real server, program or browser, or is a long simulation")
    if (
        config.option.markexpr == "not slow"
        and os.access(MEMORY, os.W_OK)
        and shutil.disk_usage(MEMORY).free > ROOM_NEEDED
    ):
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", str(MEMORY))
    # The default takes seconds to draw a traceback's local variables.
    structlog.configure([structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)])


@pytest.hookimpl(tryfirst=True)  # Before `-m` chooses by the marker.
def pytest_collection_modifyitems(items):
    for item in filter(is_slow, items):
        item.add_marker(pytest.mark.slow)
    items.sort(key=lambda item: item.path.parent not in LONG_FOLDERS)


@pytest.hookimpl(wrapper=True)
def pytest_xdist_auto_num_workers(config):
    """Slow tests often wait for a server or a timeout, so one more process than cores keeps the cores busy."""
    return (yield) + (config.option.markexpr == "slow")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    serving.programs_allowed = item.get_closest_marker("slow") is not None


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    try:
        return (yield)
    finally:
        gc.freeze()  # Otherwise the collector goes through every imported module again and again.
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
        gc.enable()


@pytest.fixture(scope="session", autouse=True)
def train_once():
    """Many tests have the same reference, and the same rows always give the same auxiliary model."""

    def remembered(fit):
        models = {}

        def fit_once(*inputs):
            if (key := packing.digest(inputs)) not in models:
                models[key] = fit(*inputs)
            return models[key]

        return fit_once

    with pytest.MonkeyPatch.context() as patch:
        for kind in KINDS:
            patch.setattr(kind, "fit", remembered(kind.fit))
        yield


@pytest.fixture(scope="session")
def empty_stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("empty")
    EventStore(folder / "events.duckdb").close()
    StateStore(folder / "state.sqlite").close()
    return folder


@pytest.fixture
def data_dir(tmp_path, empty_stores):
    """With stores that hold nothing. Copying them takes half as long as making their tables."""
    return shutil.copytree(empty_stores, tmp_path / "data")


@pytest.fixture
def shop(data_dir):
    shop = Shop(data_dir)
    yield shop
    shop.core.close()
