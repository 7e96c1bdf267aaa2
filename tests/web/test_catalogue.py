"""A check, a metric and a task that were registered from outside show on the pages, and so does a removed check."""

from dataclasses import replace
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

from driftline.domain.alerts import Alert
from driftline.domain.sources import Source
from driftline.domain.times import HOUR, micros
from driftline_detectors.checks import CHECKS, Check
from driftline_detectors.finding import Finding
from driftline_detectors.metrics import METRICS, Metric
from driftline_detectors.tasks import TASKS
from driftline_detectors.tasks.regression import Regression
from serving import CSV


class Forecast(Regression):
    name, title = "forecast", "Demand forecast"

    def recognises(self, observed):
        return False


class ShortfallShare(Metric):
    name, title, family, unit = "shortfall_share", "Share of shortfalls", "stock", "percent"

    def measure(self, subject=""):
        return ("under",), ("labelled",)


class Stockout(Check):
    name, title, rank, charts = "stockout", "Empty shelves", 85, ("stock",)

    def evaluate(self, state, batch):
        pass

    def status(self, state, batch):
        return Finding("ok", "the shelves are full")

    def headline(self, alert):
        return "The shelves are running empty"


@pytest.fixture(scope="module")
def site(open_site, now):
    added = [(TASKS, Forecast()), (METRICS, ShortfallShare()), (CHECKS, Stockout())]
    for registry, entry in added:
        registry.add(entry)
    try:
        client, random = open_site(models={"demand": {"task": "forecast"}}), np.random.default_rng(0)
        times = pd.date_range(end=now - timedelta(hours=1), periods=6 * 60, freq="min")
        rows = pd.DataFrame({"id": range(len(times)), "timestamp": times, "label": random.normal(50, 5, len(times))})
        rows["prediction"] = rows["label"] + random.normal(0, 1, len(times))
        client.post("/v1/models/demand/predictions", content=rows.to_csv(index=False), headers=CSV).raise_for_status()
        assert client.post("/v1/evaluate").json() == {"failed": []}
        yield client
    finally:
        for registry, entry in added:
            registry.unregister(entry.name)


def store_alert(site, now, check: str) -> str:
    """Gives the id of its incident."""
    fired = micros(now) - 2 * HOUR
    alert = Alert(f"al_{check}", Source("model", "demand"), check, None, "warning", fired, fired, None, "", None, None)
    with site.core.state.write() as state:
        state.alerts.save(replace(alert, incident=f"in_{check}"))
    return f"in_{check}"


def test_a_models_page_shows_the_new_task_metric_and_check(site, page):
    page.goto(f"{site.base_url}models/demand")
    expect(page.locator(".heading .below")).to_contain_text("Demand forecast")
    expect(page.get_by_role("img", name="Share of shortfalls from")).to_be_visible()
    expect(page.locator(".tile", has_text="Mean absolute error")).to_be_visible()

    page.get_by_role("link", name="Empty shelves").click()
    expect(page.get_by_role("heading", name="Runbook", level=1)).to_be_visible()  # It has no entry there.


def test_an_alert_of_the_new_check_has_its_headline_and_its_chart(site, page, now):
    page.goto(f"{site.base_url}incidents/{store_alert(site, now, 'stockout')}")
    expect(page.locator("main h1")).to_have_text("demand: The shelves are running empty")
    expect(page.get_by_role("img", name="Share of shortfalls from")).to_be_visible()


def test_an_alert_of_a_removed_check_still_opens(site, page, now):
    page.goto(f"{site.base_url}incidents/{store_alert(site, now, 'price_check')}")
    expect(page.locator("main h1")).to_have_text("demand: Price check")
    expect(page.get_by_role("img", name="Mean prediction from")).to_be_visible()
