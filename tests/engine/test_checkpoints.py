"""A source that is evaluated often keeps its checkpoint in memory, and stores it only now and then."""

import numpy as np
import pandas as pd
import pytest

from driftline.domain.sources import Source
from driftline.domain.times import micros
from stories import HOUR, MODEL, MONDAY, Shop, orders

MINUTE, SALES = HOUR / 60, Source("kpi", "sales")
CONFIG = {"models": {"shop": {"window": "1m", "grace": "1s"}}, "kpis": {"sales": {"limits": [{"min": 50}]}}}


def trade(shop, minutes, broken=(), restarts=()):
    """A window of orders and a point of sales each minute. Gives how often the model's checkpoint was stored."""
    shop.restart(**CONFIG)
    shop.has_reference(days=2, per_hour=50)
    rows, stored = orders(MONDAY, 1, 6000), set()
    for minute in range(minutes):
        window = rows[rows.timestamp.between(shop.now, shop.now + MINUTE, "left")]
        shop.now += MINUTE
        shop.send("predictions", window.assign(age=np.nan) if minute in broken else window)
        shop.send("kpis", [{"name": "sales", "value": 0 if minute in broken else 100 + minute % 3}])
        if minute in restarts:
            shop.restart()
        shop.tick(MINUTE / 12)
        stored.add(newest_stored(shop))
    return len(stored)


def newest_stored(shop):
    with shop.core.state.read() as state:
        return max(state.checkpoints.times(MODEL))


def results(shop):
    series = [shop.core.series(source, (0, micros(shop.now))) for source in (MODEL, SALES)]
    return shop.alerts(), shop.messages(), repr(series), shop.checks(), shop.checks(SALES)


@pytest.fixture
def twin(tmp_path):
    twin = Shop(tmp_path / "twin")
    yield twin
    twin.core.close()


def test_restarts_between_stored_checkpoints_lose_and_repeat_nothing(shop, twin):
    assert trade(shop, 24, broken=(8, 9)) < 20
    trade(twin, 24, broken=(8, 9), restarts=(5, 8, 9, 22))
    assert sorted(shop.messages()) == ["firing", "firing", "resolved", "resolved"]
    assert results(twin) == results(shop)


def test_a_full_cache_changes_no_result(shop, twin, monkeypatch):
    assert trade(shop, 8, broken=(7,)) < 8
    monkeypatch.setattr("driftline.engine.checkpoints._CACHE_BYTES", 0)
    assert trade(twin, 8, broken=(7,)) == 8
    assert results(twin) == results(shop)


def test_late_rows_count_in_a_window_that_only_the_cached_checkpoint_had_seen(shop):
    trade(shop, 6)
    late = orders(MONDAY, 1, seed=1)[:7].assign(timestamp=(window := shop.now - 2 * MINUTE) + pd.Timedelta(seconds=1))
    before = shop.series("volume")
    assert newest_stored(shop) < micros(shop.now)
    shop.send("predictions", late)
    shop.tick(MINUTE / 6)
    assert shop.series("volume") == before | {window: before[window] + 7}
