"""What the pages say of a many-class model, a quiet one and a daily KPI, read in Chromium from Los Angeles."""

import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from driftline.cli import app
from serving import CSV, eventually

TOPICS = [f"customer_topic_{letter}" for letter in "abcdefghijklmnopqrs"]
RARE = "warranty_claim"
SLICES = {"all": "words > 0", "typo": "regoin = west"}
CONFIG = {
    "models": {
        "tickets": {"slices": SLICES, "protected": ["region"], "kpis": ["orders", "signups"]},
        "daily": {"window": "1d"},
    },
    "kpis": {
        "orders": {"aggregate": "sum", "direction": "down"},
        "signups": {"aggregate": "sum", "direction": "down"},
        "unwatched": {"checks": {"seasonal_anomaly": False}},
        "queue": {"limits": [{"max": 100}, {"max": 200}]},
    },
    "tokens": [
        {"name": "admin", "token": "admin-token", "role": "admin"},
        {"name": "team", "token": "team-token", "role": "read", "models": ["tickets"]},
    ],
}


@pytest.fixture
def time_zone():
    return "America/Los_Angeles"


def tickets(end, hours, broken_hours=0):
    """In the last hours texts are longer, and a class that the reference lacks is predicted, rarely and wrongly."""
    random, size = np.random.default_rng(hours), 60 * hours
    times = pd.date_range(end - timedelta(hours=hours), periods=size, freq="min")
    broken, label = times >= end - timedelta(hours=broken_hours), random.choice(TOPICS, size)
    guess = np.where(random.random(size) < 0.9, label, random.choice(TOPICS, size))
    rows = pd.DataFrame({"id": [f"p-{hours}-{number}" for number in range(size)], "timestamp": times, "label": label})
    rows["prediction"] = np.where(broken & (np.arange(size) % 20 == 0), RARE, guess)
    rows["words"] = (random.uniform(20, 100, size) + 35 * broken * (random.random(size) < 0.5)).clip(20, 100).round()
    return rows.assign(region=random.choice(["east", "west"], size), amount=1234567.891)


@pytest.fixture(scope="module")
def site(open_site, now):
    client, end, random = open_site(**CONFIG), now.replace(minute=0), np.random.default_rng(0)
    client.headers["authorization"] = "Bearer admin-token"

    def send(route, rows, method="POST"):
        client.request(method, f"/v1/{route}", content=rows.to_csv(index=False), headers=CSV).raise_for_status()

    def kpi(name, times, values):
        send("kpis", pd.DataFrame({"name": name, "timestamp": times, "value": values}))

    send("models/tickets/reference", tickets(end - timedelta(hours=15), 30), "PUT")
    send("models/tickets/predictions", tickets(end, 15, broken_hours=5).assign(channel="mail"))
    days = pd.date_range("2025-01-27", "2025-03-18")
    send("models/daily/predictions", pd.DataFrame({"timestamp": days.date[-3:].repeat(30), "prediction": 1}))
    revenue = 1_234_567.891 + np.r_[random.normal(0, 9000, len(days) - 1).round(), 0]
    kpi("revenue", days.date, np.where(days == "2025-03-17", 600_000, revenue))
    kpi("unwatched", days.date, revenue)
    hours = pd.date_range(end=end - timedelta(hours=1), periods=24 * 15, freq="h")
    for name in ("orders", "signups"):
        kpi(name, hours, random.poisson(np.where(hours >= end - timedelta(hours=4), 150, 400)))
    kpi("success", hours, np.r_[random.normal(0.9992, 0.00004, len(hours) - 1), 0.9986].round(5))
    kpi("queue", hours[-6:], [300, 301, 302, 303, 304, 305])
    assert client.post("/v1/evaluate").json() == {"failed": []}
    client.alerts = {(each["check"], each["subject"]): each for each in client.get("/v1/alerts").json()["items"]}
    return client


def settled(page):
    eventually(lambda: page.evaluate("!document.querySelector('[aria-busy], x-plot:not(:has(.xtick))')"))
    text = page.locator("main").inner_text()
    assert not re.search(r"`|undefined|NaN|\[object|could not be loaded", text)
    return text


@pytest.fixture
def visit(site, page):
    """Opens a path or an address, signing in if it must, and gives its text."""

    def visited(path, token="admin-token", tab=page):
        tab.goto(path if path.startswith("http") else f"{site.base_url}{path}")
        tab.locator("main h1").wait_for()
        if tab.get_by_label("Token").count():
            tab.get_by_label("Token").fill(token)
            tab.keyboard.press("Enter")
            tab.get_by_label("Sign out").wait_for()
        return settled(tab)

    return visited


def card(page, title):
    return page.locator("section.card", has=page.get_by_role("heading", name=title, exact=True))


def tile(page, label):
    return page.locator(".tile", has=page.get_by_text(label, exact=True))


def altered(page, pattern, **changes):
    """The service's own answer, with these fields as they are for only a moment."""

    def answer(route):
        found = route.fetch().json()
        for source in [found] if "checks" in found else found["items"]:
            source.update(changes)
        route.fulfill(json=found)

    page.route(re.compile(pattern), answer)


def test_the_class_under_alert_comes_first_everywhere_and_names_are_whole(visit, page):
    visit("models/tickets")
    assert page.get_by_label("Class", exact=True).locator("option").first.inner_text() == f"Class {RARE} (alert)"
    assert RARE in card(page, "Class mix").locator(".ytick").all_text_contents()

    visit("models/tickets?tab=quality")
    assert card(page, "Classes").locator("tbody b").first.inner_text() == RARE
    cut = "cells => cells.filter(cell => cell.scrollWidth > cell.clientWidth).length"
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 740})
        for side in ("thead", "tbody"):
            assert page.locator(f".confusion {side} th").all_inner_texts() == [RARE, *TOPICS]
        assert page.locator(".confusion th").evaluate_all(cut) == 0
    eventually(lambda: page.evaluate("document.documentElement.scrollWidth") <= 360)


def test_an_empty_state_gives_the_true_reason(visit, page):
    visit("models/tickets?tab=quality&metric=roc_auc")
    for part in (tile(page, "ROC AUC"), card(page, "Measured and estimated")):
        assert "It needs a score or proba" in part.inner_text()

    text = visit("models/tickets?tab=groups&slice=typo")
    assert "No prediction in this range meets regoin = west" in text
    assert "Set favorable_class" in card(page, "region").inner_text()
    assert "This model has no slice “tpyo”" in visit("models/tickets?tab=groups&slice=tpyo")

    visit("kpis/unwatched")
    assert "Switched off" in tile(page, "Expected").inner_text()
    visit("models/daily?tab=quality")
    assert "No prediction in this range has a label yet" in tile(page, "Accuracy").inner_text()


@pytest.mark.parametrize(("task", "metrics"), [("binary", 6), ("regression", 2)])
def test_every_metric_that_is_offered_is_drawn_with_its_thin_windows_pooled(open_site, page, now, task, metrics):
    site, random = open_site(models={"quiet": {"task": task}}), np.random.default_rng(0)
    times, score = pd.date_range(end=now.replace(minute=0), periods=101, freq="6min")[:-1], random.random(100)
    rows = pd.DataFrame({"timestamp": times, "prediction": score.round(), "label": 1 * (random.random(100) < score)})
    rows = rows.assign(score=score) if task == "binary" else rows
    site.post("/v1/models/quiet/predictions", content=rows.to_csv(index=False), headers=CSV).raise_for_status()
    site.post("/v1/evaluate")
    page.goto(f"{site.base_url}models/quiet?tab=quality")
    options = page.get_by_label("Metric").locator("option")
    expect(options).to_have_count(metrics)
    for name in options.evaluate_all("options => options.map(option => option.value)"):
        page.get_by_label("Metric").select_option(name)
        settled(page)
        assert "Windows with few rows are pooled" in page.locator(".card:has([aria-label=Metric])").inner_text(), name


def test_labels_that_cannot_measure_quality_say_why(open_site, page, now):
    site = open_site()
    times = pd.date_range(end=now.replace(minute=0), periods=601, freq="min")[:-1]
    rows = pd.DataFrame({"timestamp": times, "prediction": np.arange(600) % 2, "label": [1, 1, None] * 200})
    site.post("/v1/models/fraud/predictions", content=rows.to_csv(index=False), headers=CSV).raise_for_status()
    site.post("/v1/evaluate")
    reason = site.get("/v1/models/fraud/summary").json()["unknown"]
    page.goto(f"{site.base_url}models/fraud?tab=quality")
    for part in (tile(page, "Accuracy").first, card(page, "Measured and estimated")):
        expect(part).to_contain_text(reason.replace("`", ""), ignore_case=True)
    expect(tile(page, "F1").first).to_contain_text("For the same reason")


def test_a_source_is_not_healthy_while_its_history_is_judged_or_a_check_is_breached(visit, page):
    passing = {"seasonal_anomaly": {"status": "ok", "reason": "as usual"}}
    altered(page, r"/v1/kpis(/unwatched)?\?", checks=passing, progress=0.4)
    assert "40% of its history is judged" in visit("kpis/unwatched")
    assert page.locator(".heading .badge").inner_text() == "Judging history"
    visit("")
    assert "40% done" in page.locator(".source", has_text="unwatched").inner_text()

    altered(page, r"/v1/kpis/unwatched\?", checks=passing | {"limit": {"status": "breach", "reason": "too high"}})
    visit("kpis/unwatched")
    assert page.locator(".heading .badge").inner_text() == "Warning"


def test_the_features_tab_gives_onsets_and_new_features_and_scrolls_on_a_phone(site, visit, page):
    page.set_viewport_size({"width": 360, "height": 640})
    visit("models/tickets?tab=features")
    alert, rows = site.alerts["feature_drift", "words"], card(page, "Features").locator("tbody tr")
    onset = pd.Timestamp(alert["started_at"]).tz_convert("America/Los_Angeles")
    link = rows.first.get_by_role("link", name=f"Since {onset.day} Mar, {onset:%H:%M}")
    assert link.get_attribute("href").endswith(f"/alerts/{alert['id']}")
    assert re.match(r"channel\s+Not in the reference", rows.nth(1).inner_text())

    page.get_by_role("link", name="channel").click()
    expect(card(page, "channel")).to_be_in_viewport(ratio=1)
    assert "the reference lacks" in card(page, "channel").inner_text()


def test_a_date_stays_that_date(site, visit, page):
    visit("kpis/revenue?from=2025-03-10&to=2025-03-19")
    assert page.get_by_label("Time range").inner_text() == "10 Mar – 18 Mar UTC"  # noqa: RUF001
    assert tile(page, "Latest in this range").locator(".note").inner_text() == "18 Mar"
    dip = "plot => plot.data.filter(line => line.meta === 0).map(line => line.x[line.y.indexOf(600000)])"
    assert page.locator(".js-plotly-plot").evaluate(dip) == ["2025-03-17T00:00:00"]
    dot = page.locator("x-plot .point").last.bounding_box()
    page.mouse.move(dot["x"], dot["y"])
    expect(page.locator(".tooltip strong")).to_have_text("17 Mar")
    assert page.locator(".incident .when .note").inner_text() == "17 Mar"

    visit(site.alerts["seasonal_anomaly", "revenue"]["url"])
    assert tile(page, "Began").locator(".value").inner_text() == "17 Mar"
    assert "16 Mar" not in card(page, "Timeline").inner_text() + page.locator(".alerts").inner_text()

    visit("models/daily")
    volume = card(page, "Volume").locator(".js-plotly-plot").evaluate("plot => plot.data.find(l => l.meta === 0).x")
    assert volume == [f"2025-03-{day}T00:00:00" for day in (16, 17, 18)]


def test_a_long_range_names_its_time_zone(visit, page):
    for query in ("", "?last=7d"):
        visit(f"kpis/success{query}")
        assert page.get_by_label("Time range").inner_text().endswith(" PDT")


def test_figures_have_the_digits_that_tell_them_apart_and_values_are_as_sent(site, visit, page):
    visit("kpis/success")
    assert tile(page, "Latest in this range").locator(".value").inner_text() == "0.9986"
    low, high = map(float, tile(page, "Expected").locator(".value").inner_text().split(" to "))
    assert 0.9986 < low < 0.9992 < high
    visit("kpis/revenue")
    assert tile(page, "Latest in this range").locator(".value").inner_text() == "1,234,567.891"
    visit(site.alerts["novel_class", RARE]["url"])
    assert "1234567.891" in card(page, "Example rows").inner_text()

    script = """async () => {
        const { percent } = await import(document.querySelector("link[href$='lib/format.js']").href);
        return [0.99996, 1, 0.00004, 0, 0.153].map(percent);
    }"""
    assert page.evaluate(script) == ["99.996%", "100%", "0.004%", "0%", "15.3%"]


def test_impact_has_every_kpi_and_a_one_model_token_is_told_nothing_false(site, visit, page):
    incident = site.alerts["seasonal_anomaly", "orders"]["incident"]
    visit(f"incidents/{incident}")
    assert len(re.findall(r"\d (orders|signups)\s*in all", tile(page, "Impact").inner_text())) == 2
    assert card(page, "orders").count() == card(page, "signups").count() == 1

    page.get_by_label("Sign out").click()
    text = visit(f"incidents/{incident}", "team-token")
    assert "Your token may not see KPIs" in text
    assert not re.search("No KPI has alerted|orders|signups", text)
    assert "firing in your models" in visit("")


def test_two_limits_on_one_series_are_one_chart_that_shows_both(site, visit, page):
    visit(site.alerts["limit", "queue"]["url"])
    [(low, limits)] = page.locator(".js-plotly-plot").evaluate_all(
        "plots => plots.map(p => [p.layout.yaxis.range[0], p.layout.shapes.filter(s => s.xref).map(s => s.y0)])"
    )
    assert sorted(limits) == [100, 200]
    assert low <= 100


def test_signing_out_in_one_tab_signs_out_every_tab(site, visit, page):
    other, away = page.context.new_page(), page.context.new_page()
    for tab in (page, other, away):
        visit("incidents", tab=tab)
    away.goto("about:blank")
    page.get_by_label("Sign out").click()
    expect(other.get_by_label("Token")).to_be_visible()
    away.goto(f"{site.base_url}incidents")
    expect(away.get_by_label("Token")).to_be_visible()
    assert "token" not in away.evaluate("JSON.stringify([sessionStorage, localStorage])")
    assert "Incidents" in visit("incidents", tab=other)


def test_a_report_offers_only_classes_as_classes(page, now, tmp_path, monkeypatch):
    monkeypatch.setattr("driftline.logs.configure_logs", lambda *_: None)
    tickets(now.replace(minute=0), 2).to_csv(log := tmp_path / "log.csv", index=False)
    with ThreadPoolExecutor() as apart:  # Playwright has this thread's event loop.
        written = apart.submit(CliRunner().invoke, app, ["replay", "--predictions", str(log), "--format", "html"])
    (report := tmp_path / "report.html").write_bytes(written.result().stdout_bytes)
    page.goto(f"{report.as_uri()}#/models/model")
    expect(page.get_by_label("Class", exact=True).locator("option")).to_have_text([f"Class {t}" for t in TOPICS])
