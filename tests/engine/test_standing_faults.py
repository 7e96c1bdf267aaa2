"""A fault that goes on is one alert, however near it is to its threshold and however it is spread over the day."""

import numpy as np
import pandas as pd
import pytest

from driftline.domain.sources import Source
from driftline.engine import packing
from driftline.engine.state import Checkpoint
from driftline_detectors.checks import CHECKS
from driftline_detectors.checks.batch import Batch
from driftline_detectors.labels.history import LabelHistory
from driftline_detectors.options import Options
from driftline_detectors.stats.lookback import Lookback
from driftline_detectors.summaries import WindowSummaries
from stories import DAY, HOUR, MODEL, MONDAY, orders


def fairness_over(sums):
    """The state of the check after hourly windows with these sums."""
    hours = np.arange(len(next(iter(sums.values()))))
    windows = WindowSummaries.of(3600.0 * hours, sums)
    rows, check = Lookback.sliding(windows, hours + 1, hours >= 0), CHECKS["fairness"]
    options, state = Options(protected=["sex"], favourable="1"), check.state_type()
    check.evaluate(
        state, Batch("model", options, windows.times, windows.times + 3600, rows=rows, labels=no_labels(rows))
    )
    return state


def no_labels(rows):
    none = Lookback.sliding(WindowSummaries(), 0 * rows.lengths, ~rows.changed)
    return LabelHistory(none, none, [None] * len(rows.changed))


@pytest.mark.parametrize("seed", range(4))
def test_a_steady_fairness_ratio_of_072_never_recovers(seed):
    random, hours = np.random.default_rng(seed), 24 * 42
    sums = {("group", "sex", group): np.full(hours, 15) for group in "fm"}
    sums |= {
        ("favoured", "sex", group): random.binomial(15, rate, hours) for group, rate in (("f", 0.345), ("m", 0.48))
    }
    state = fairness_over(sums)
    assert len(state.breaches) == 1
    assert not any(change.ending for change in state.changes)


def test_a_group_that_is_never_favoured_is_a_breach():
    sums = {("group", "sex", "f"): [200], ("group", "sex", "m"): [200], ("favoured", "sex", "m"): [80]}
    assert [breach.subject for breach in fairness_over(sums).breaches.values()] == ["sex=f"]


def test_a_metric_just_past_its_limit_never_recovers(shop):
    shop.configure(limits=[{"series": "missing_share", "subject": "age", "max": 0.1}])
    rows = orders(MONDAY, 24 * 30, 20)
    shop.uploads_history(rows.assign(age=rows.age.mask(np.random.default_rng(1).random(len(rows)) < 0.112)))
    assert shop.story("limit") == [("limit", "missing_share", "firing")]


def test_the_bias_of_a_store_that_is_closed_at_night_is_not_over_every_night(shop):
    def forecasts(start, days, surge=0):
        rows = orders(start, 24 * days, 30)[["id", "timestamp", "basket"]].rename(columns={"basket": "prediction"})
        noise, opened = np.random.default_rng(days).normal(0, 3, len(rows)), rows.timestamp.dt.hour.between(9, 16)
        return rows.assign(label=rows.prediction + noise + surge * (opened & (rows.index % 2 == 0)))

    shop.send("reference", forecasts(MONDAY - 14 * DAY, 14))
    shop.uploads_history(forecasts(MONDAY, 8, surge=20))
    # The first night cannot be told from a recovery.
    assert [alert.state for alert in shop.alerts("prediction_bias")] == ["resolved", "firing"]


def test_each_of_two_limits_on_one_series_has_its_own_alert(shop):
    limits = [{"series": "missing_share", "subject": name, "max": 0.1} for name in ("age", "basket")]
    shop.configure(limits=[*limits, {"series": "missing_share", "subject": "age", "max": 0.6}])
    shop.trades(4, lambda rows: rows.assign(age=rows.age.mask(rows.index % 3 == 0)), every=4)
    shop.trades(4, lambda rows: rows.assign(age=np.nan, basket=np.nan), every=4)
    assert sorted((alert.labels for alert in shop.alerts("limit")), key=str) == [
        {"feature": "age", "limit": "max 0.1"},
        {"feature": "age", "limit": "max 0.6"},
        {"feature": "basket"},
    ]
    assert shop.messages("limit") == ["firing"] * 3


def test_so_has_each_of_a_kpis_limits_and_removing_one_leaves_the_other(shop):
    def has_limits(*floors):
        shop.restart(kpis={"orders": {"limits": [{"min": floor} for floor in floors]}})

    has_limits(100, 10)
    shop.now += 3 * HOUR
    shop.send("kpis", pd.DataFrame({"timestamp": pd.date_range(MONDAY, periods=3, freq="h"), "orders": [120, 50, 5]}))
    shop.evaluate()
    assert [alert.labels for alert in shop.alerts("limit")] == [{"limit": "min 100"}, {"limit": "min 10"}]
    has_limits(100)
    shop.evaluate()
    assert [alert.resolution for alert in shop.alerts("limit")] == [None, "withdrawn"]
    assert shop.checks(Source("kpi", "orders"))["limit"].status == "breach"


def test_a_close_value_is_told_from_its_limit(shop):
    shop.restart(kpis={"uptime": {"limits": [{"min": 0.999}]}})
    shop.send("kpis", [{"name": "uptime", "value": 0.9986, "timestamp": MONDAY}])
    shop.evaluate()
    assert shop.alerts("limit")[0].summary.startswith("uptime is 0.9986, below its limit of 0.999 ")


def test_names_that_come_and_go_do_not_pile_up_in_the_checkpoint(shop):
    def churning(rows):
        hour = rows.timestamp.dt.strftime("%j-%H")
        return rows.assign(country=rows.country.mask(rows.index % 2 == 0, hour + "-" + (rows.index % 3).astype(str)))

    def size_after(days):
        shop.uploads_history(churning(orders(shop.now, 24 * days, 12)))
        with shop.core.state.read() as state:
            [saved] = state.checkpoints.at(MODEL, state.checkpoints.times(MODEL)[-1:]).values()
        return len(packing.unpack(saved, Checkpoint).model.segments[0].recent.columns)

    shop.has_reference(per_hour=12)
    assert max(size_after(8), size_after(16)) < 300
