"""A metric or a kind of model takes one module and one registry line, and then shows wherever the others do."""

import contextlib
import re

import numpy as np
import pandas as pd
import pytest
from fastapi.testclient import TestClient

from driftline.api.app import create_app
from driftline.api.service import Service
from driftline_detectors.metrics import METRICS
from driftline_detectors.tasks import TASKS
from serving import CSV
from stories import HOUR, MONDAY
from toys.clock_time import ClockTime
from toys.large_misses import LargeMisses

MODEL = "/v1/models/deliveries"


@contextlib.contextmanager
def registered(registry, kind):
    registry.register(kind)
    try:
        yield
    finally:
        registry.unregister(kind.name)


@pytest.fixture
def api(shop):
    shop.now += HOUR / 2
    with TestClient(create_app(Service(shop.core)), "http://127.0.0.1:8470") as client:
        yield client


def deliveries(end, hours, miss):
    """A hundred an hour, each with the minute at which it was due, around midnight, and the one at which it came."""
    random, size = np.random.default_rng(hours), 100 * hours
    due = random.integers(-30, 30, size)
    return pd.DataFrame(
        {
            "id": [f"{hours}-{number}" for number in range(size)],
            "timestamp": pd.date_range(end - hours * HOUR, periods=size, freq="36s"),
            "distance": random.normal(5, 1, size).round(2),
            "prediction": due,
            "label": due + random.normal(0, miss, size).round().astype(int),
        }
    )


def goes_wrong(api, spell, **settings):
    """The model missed by about 3 minutes, and has missed by about 12 for the last six hours. Gives those errors."""
    reference, rows = deliveries(MONDAY - 6 * HOUR, 48, miss=3), deliveries(MONDAY, 6, miss=12)
    api.put(MODEL, json={"labels_mature_after": "0s"} | settings).raise_for_status()
    for method, kind, table in (("PUT", "reference", reference), ("POST", "predictions", rows)):
        content = table.assign(prediction=table.prediction.map(spell), label=table.label.map(spell)).to_csv(index=False)
        api.request(method, f"{MODEL}/{kind}", content=content, headers=CSV).raise_for_status()
    assert api.post("/v1/evaluate").json() == {"failed": []}
    return (rows.prediction - rows.label).abs()


def firing(api, check):
    return api.get("/v1/alerts", params={"check": check, "state": "firing"}).json()["items"]


def points(api, name):
    return [point["value"] for point in api.get(f"{MODEL}/series", params={"name": name}).json()["items"]]


def scraped(api, name):
    [value] = re.findall(rf'driftline_series_value{{[^}}]*series="{name}"[^}}]*}} (\S+)', api.get("/metrics").text)
    return float(value)


def test_a_metric_from_outside_has_limits_series_and_a_summary(api):
    limits = [{"series": "large_misses", "max": 0.05}]
    with registered(METRICS, LargeMisses):
        large = goes_wrong(api, float, task="regression", limits=limits) > 10
        [alert] = firing(api, "limit")
        assert alert["subject"] == "large_misses"
        assert "above its limit of 0.05" in alert["summary"]
        assert points(api, "large_misses") == pytest.approx(large.to_numpy().reshape(6, 100).mean(axis=1))
        assert scraped(api, "large_misses") == pytest.approx(large[-100:].mean())
        summary = api.get(f"{MODEL}/summary").json()
        low, high = summary["intervals"]["large_misses"]
        assert low < summary["metrics"]["large_misses"] == pytest.approx(large.mean())
        assert high > large.mean()
        assert "from 0 to 1" in api.put(MODEL, json={"limits": [{"series": "large_misses", "max": 5}]}).text
    assert "unknown series 'large_misses'" in api.put(MODEL, json={"limits": limits}).text


@pytest.mark.parametrize("settings", [{}, {"task": "clock_time"}], ids=["recognised", "configured"])
def test_a_task_from_outside_is_read_measured_and_watched(api, settings):
    with registered(TASKS, ClockTime):
        errors = goes_wrong(api, lambda minute: f"{minute // 60 % 24:02}:{minute % 60:02}", **settings)
        assert api.get(MODEL).json()["task"] == "clock_time"
        [alert] = firing(api, "performance")
        assert alert["summary"].startswith("the mean absolute error rose from 2.")
        assert scraped(api, "mae") == points(api, "mae")[-1] == pytest.approx(errors[-100:].mean())
        assert api.get(f"{MODEL}/summary").json()["metrics"]["mae"] == pytest.approx(errors.mean())
        assert '"enum":["binary","multiclass","regression","clock_time"]' in api.get("/openapi.json").text
    assert "must be 'binary', 'multiclass' or 'regression'" in api.put(MODEL, json={"task": "clock_time"}).text
