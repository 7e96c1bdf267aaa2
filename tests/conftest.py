"""Sorts the tests into quick and slow ones, and spares the quick ones repeated work.

A test is slow by its folder or by its fixtures. Only a long simulation needs the marker.
"""

import gc
import os
from pathlib import Path

import pytest
import structlog

# Before numpy is imported. The test processes already fill the cores, and idle BLAS threads would spin on them.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

import serving  # noqa: E402
from driftline.engine import packing  # noqa: E402
from driftline.engine.model.auxiliary import KINDS  # noqa: E402
from stories import Shop  # noqa: E402

SLOW_FOLDERS = [Path(__file__).parent / name for name in ("programs", "ship", "upgrade")]
SLOW_FIXTURES = {"browser", "chdb", "clickhouse", "postgresql", "served", "trial"}
# These run a store contract once for each store, and start a server only when their parameter names one.
STORE_FIXTURES, SLOW_STORES = ("place", "where"), ("chdb", "cluster", "postgresql")


def is_slow(item: pytest.Item) -> bool:
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return (
        any(folder in item.path.parents for folder in SLOW_FOLDERS)
        or not SLOW_FIXTURES.isdisjoint(getattr(item, "fixturenames", ()))
        or any(parameters.get(fixture) in SLOW_STORES for fixture in STORE_FIXTURES)
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "slow: needs a real server, program or browser, or is a long simulation")
    # The default takes seconds to draw a traceback's local variables.
    structlog.configure([structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)])


@pytest.hookimpl(tryfirst=True)  # Before `-m` chooses by the marker.
def pytest_collection_modifyitems(items):
    for item in filter(is_slow, items):
        item.add_marker(pytest.mark.slow)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    serving.programs_allowed = item.get_closest_marker("slow") is not None


def pytest_collection_finish():
    gc.freeze()  # Otherwise the collector goes through every imported module again and again.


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


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path / "data")
    yield shop
    shop.core.close()
