"""What every check promises. The cases come from the registry, so a new one is tested on arrival."""

import json
from functools import cache

import numpy as np
import pytest

from driftline.domain.times import FOREVER
from driftline_detectors.checks import CHECKS
from stories import DAY, HOUR, MODEL, MONDAY, Shop, borderline, orders, scored, when

ONSET, HOURS = MONDAY + 3 * DAY + 10 * HOUR, 8
LIMITS = [{"series": "missing_share", "subject": "age", "max": 0.2}]
FAULTS = {
    "seasonal_anomaly": ("volume", lambda rows: rows[rows.index % 4 == 0]),
    "no_data": ("volume", lambda rows: rows[:0]),
    "class_imbalance": ("1", lambda rows: rows.assign(prediction=rows.prediction.mask(rows.index % 3 == 0, 1))),
    "novel_class": ("7", lambda rows: rows.assign(prediction=rows.prediction.mask(rows.index % 10 == 0, 7))),
    "class_fusion": ("2", lambda rows: rows.assign(prediction=rows.prediction.replace(2, 1))),
    "fairness": ("country=uk", lambda rows: rows.assign(prediction=rows.prediction.mask(rows.country == "uk", 0))),
    "prediction_bias": ("1", lambda rows: rows.assign(label=rows.label.mask(rows.index % 3 == 0, 1))),
    "performance": ("accuracy", lambda rows: rows.assign(label=rows.label.to_numpy()[::-1])),
    "feature_drift": ("basket", lambda rows: rows.assign(basket=rows.basket * 1.6)),
    "data_quality": ("age", lambda rows: rows.assign(age=np.inf)),
    "limit": ("missing_share", lambda rows: rows.assign(age=np.nan)),
    "estimated_performance": ("accuracy", borderline),
    "model_change": (None, lambda rows: scored(rows, weight=1.5)),
}
LABELS = {
    **{
        check: {"class": FAULTS[check][0]}
        for check in ("class_imbalance", "novel_class", "class_fusion", "prediction_bias")
    },
    "fairness": {"group": "country=uk"},
    "feature_drift": {"feature": "basket"},
    "data_quality": {"feature": "age"},
    "limit": {"feature": "age"},
}
ENDS_BY_ITSELF = {"seasonal_anomaly": "it closes as a new level", "no_data": "uploaded history is never missed"}
NEED_A_REAL_MODEL = ("estimated_performance", "model_change")


def third_class(rows):
    older = rows.age > 50
    return rows.drop(columns="score").assign(prediction=rows.prediction.mask(older, 2), label=rows.label.mask(older, 2))


def model_for(check):
    return scored if check in NEED_A_REAL_MODEL else third_class


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    shops = []

    @cache
    def run(fault=None, off=None, hours=24 * 5, model=None, lasting=HOURS, per_hour=200):
        def traffic(start, hours):
            return (model or model_for(fault))(orders(start, hours, per_hour, labels=True))

        shop = Shop(tmp_path_factory.mktemp("shop"))
        shops.append(shop)
        shop.configure(limits=LIMITS, protected=["country"], favorable_class=1, checks={off: "off"} if off else {})
        shop.send("reference", traffic(MONDAY - 14 * DAY, 24 * 14))
        rows = traffic(MONDAY, hours)
        during = rows.timestamp.between(ONSET, ONSET + lasting * HOUR, "left")
        if fault:
            changed = FAULTS[fault][1](rows[during])
            rows = rows.drop(rows.index[during].difference(changed.index))
            rows.loc[changed.index] = changed
        shop.uploads_history(rows if hours > 1 else rows.head(1))
        return shop

    yield run
    for shop in shops:
        shop.core.close()


def test_healthy_points_lie_within_their_bands(run):
    points = [
        point for series in run(model=third_class).core.series(MODEL, (-FOREVER, FOREVER)) for point in series.points
    ]
    banded = [point for point in points if point.low is not None]
    assert len(banded) > len(points) / 2
    assert all(point.low <= point.value <= point.high for point in banded)


@pytest.mark.parametrize("check", CHECKS)
class TestEveryCheck:
    def test_accepts_healthy_traffic(self, run, check):
        shop = run(model=model_for(check))
        if not shop.core.status(MODEL).live:
            shop.trades(4, model_for(check), per_hour=200, labels=True)
        assert shop.checks()[check].status == "ok"
        assert shop.alerts() == []

    def test_notices_its_own_fault_once_and_soon(self, run, check):
        [alert] = run(check).alerts(check)
        assert (alert.subject, alert.labels) == (FAULTS[check][0], LABELS.get(check, {}))
        assert ONSET < when(alert.fired_at) <= ONSET + 4 * HOUR
        assert abs(when(alert.started_at) - ONSET) <= 2 * HOUR

    def test_resolves_on_recovery_and_still_describes_the_fault(self, run, check):
        [alert] = run(check).alerts(check)
        assert ONSET + HOURS * HOUR < when(alert.resolved_at) <= ONSET + (HOURS + 16) * HOUR
        assert alert.resolution == "recovered"
        assert alert.expected is None or not alert.expected[0] <= alert.observed <= alert.expected[1]
        assert "nan" not in json.dumps(alert.as_json(None), allow_nan=False)

    def test_admits_when_it_has_too_little(self, run, check):
        status = run(hours=1, model=model_for(check)).checks()[check]
        assert (status.status, len(status.reason) > 10) == ("unknown", True)

    @pytest.mark.slow
    def test_can_be_switched_off(self, run, check):
        shop = run(check, off=check)
        assert (shop.alerts(check), shop.checks()[check].reason) == ([], "switched off")


@pytest.mark.parametrize("check", [check for check in CHECKS if check not in ENDS_BY_ITSELF])
@pytest.mark.slow
def test_a_fault_that_outlasts_the_windows_at_hand_is_one_alert_that_gives_its_onset(run, check):
    [alert] = run(check, hours=24 * 11, lasting=24 * 11, per_hour=60).alerts(check)
    assert alert.state == "firing"
    assert f"since {when(alert.started_at):%-d %b %H:%M}" in alert.summary


def test_the_checks_share_no_more_than_one_false_alarm_budget():
    assert 0.5 < sum(check.budget for check in CHECKS.values()) <= 1


@pytest.mark.parametrize("model", [third_class, scored])
@pytest.mark.slow
def test_how_windows_are_divided_into_batches_changes_no_alert(tmp_path, monkeypatch, model):
    """Each fault comes in turn, while labels come up to five hours late."""
    checks = [check for check in CHECKS if model_for(check) is model]
    rows = model(orders(MONDAY, 9 * len(checks) + 36, 80, labels=True))
    for turn, check in enumerate(checks):
        during = rows.timestamp.between(*(MONDAY + (24 + 9 * turn + hours) * HOUR for hours in (0, 7)), "left")
        changed = FAULTS[check][1](rows[during])
        rows = rows.drop(rows.index[during].difference(changed.index))
        rows.loc[changed.index] = changed
    labels = rows[["id", "label"]].assign(timestamp=rows.timestamp + rows.index % 6 * HOUR)

    def alerts(windows):
        monkeypatch.setattr("driftline.engine.model.feed._STRETCH_WINDOWS", windows)
        shop = Shop(tmp_path / str(windows))
        shop.configure(limits=LIMITS, protected=["country"], favorable_class=1)
        shop.send("reference", model(orders(MONDAY - 14 * DAY, 24 * 14, 80, labels=True)))
        shop.now = labels.timestamp.max().ceil("h")
        shop.send("labels", labels)
        shop.uploads_history(rows.drop(columns="label"))
        found = [(a.check, a.subject, a.started_at, a.fired_at, a.resolved_at, a.summary) for a in shop.alerts()]
        shop.core.close()
        return sorted(found, key=str)

    together = alerts(256)
    assert len({check for check, *_ in together}) >= 0.7 * len(checks)
    assert alerts(2) == together
