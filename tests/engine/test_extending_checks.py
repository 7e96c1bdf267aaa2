"""A check takes one module and one registry line, and then shows wherever the others do."""

import pytest
from fastapi.testclient import TestClient

from driftline.api.app import create_app
from driftline.api.service import Service
from driftline_detectors.checks import CHECKS
from toys.flat_scores import FlatScores

MODEL = "/v1/models/shop"


@pytest.fixture
def api(shop):
    CHECKS.register(FlatScores)
    try:
        with TestClient(create_app(Service(shop.core)), "http://127.0.0.1:8470") as client:
            yield client
    finally:
        CHECKS.unregister(FlatScores.name)


def flat(rows):
    return rows.assign(score=0.3)


def test_a_new_check_alerts_and_shows_in_the_api_and_the_scrape(shop, api):
    shop.trades(2)
    assert api.get(MODEL).json()["checks"]["flat_scores"]["status"] == "ok"

    shop.trades(2, flat)
    [alert] = api.get("/v1/alerts", params={"check": "flat_scores"}).json()["items"]
    assert (alert["state"], alert["severity"], alert["summary"]) == ("firing", "critical", "scores vary by 0.000")
    assert api.get(MODEL).json()["checks"]["flat_scores"]["status"] == "breach"
    firing = [line for line in api.get("/metrics").text.splitlines() if line.startswith("driftline_alert")]
    assert any('check="flat_scores"' in line and 'model="shop"' in line for line in firing)

    shop.trades(1)
    assert shop.messages("flat_scores") == ["firing", "resolved"]


def test_its_state_outlives_a_restart(shop, api):
    shop.trades(2, flat)
    shop.restart()
    shop.trades(2, flat)
    assert shop.messages("flat_scores") == ["firing"]


def test_it_has_the_settings_of_every_check(shop, api):
    api.put(MODEL, json={"checks": {"flat_scores": "off"}}).raise_for_status()
    shop.trades(2, flat)
    assert (shop.alerts("flat_scores"), shop.checks()["flat_scores"].reason) == ([], "switched off")
