"""Sorts the tests into quick and slow ones. A test is slow by its folder or by its fixtures, so none needs a marker."""

import os
from pathlib import Path

import pytest

# Before numpy is imported. The test processes already fill the cores, and idle BLAS threads would spin on them.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")

import serving  # noqa: E402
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
    config.addinivalue_line("markers", "slow: needs a real server, program or browser; `make test-slow` runs it")


@pytest.hookimpl(tryfirst=True)  # Before `-m` chooses by the marker.
def pytest_collection_modifyitems(items):
    for item in filter(is_slow, items):
        item.add_marker(pytest.mark.slow)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    serving.programs_allowed = item.get_closest_marker("slow") is not None


@pytest.fixture
def shop(tmp_path):
    shop = Shop(tmp_path / "data")
    yield shop
    shop.core.close()
