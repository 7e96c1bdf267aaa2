"""The pages in Chromium. Every name in the data is markup, a template or a formula, and must stay text."""

import csv
import json
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from urllib.parse import parse_qs, quote, urlsplit

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect
from typer.testing import CliRunner

from driftline.cli import app
from driftline_detectors.checks import CHECKS
from serving import CSV, SECRET, eventually

MODEL = "<img src=x onerror=alert(1)> 100% #1?"
FEATURE = "=1+1<u>age</u>"
KPI = "shop/<u>sales</u>"
NEW_CLASS = "<a href='#x'>%{y}</a>"
CLASSES = ["</script><u>a</u>", "constructor", "=SUM(A1)"]
DEPLOY = "<a href='#x'>go</a> &lt; %{x}"
INJECTED = "img, u, svg a, x-plot tspan[style]"

SETTINGS = {"slices": {"north": "side = north"}, "protected": ["side"], "favorable_class": "constructor"}
CONFIG = {
    "models": {MODEL: SETTINGS | {"owner": "<u>team</u>"}},
    "notify": [{"type": "webhook", "name": "hook", "url": "http://127.0.0.1:1/never-called", "secret": SECRET}],
    "tokens": [{"name": f"{role}-name", "token": f"{role}-token", "role": role} for role in ("read", "admin")],
}
AT_MODEL = f"models/{quote(MODEL, safe='')}"


def traffic(end, hours, broken_hours=0):
    """In the last hours a feature is ten times too large, and some rows get a new class."""
    random = np.random.default_rng(hours)
    times = pd.date_range(end - timedelta(hours=hours), periods=60 * hours, freq="min")
    broken, size = times >= end - timedelta(hours=broken_hours), len(times)
    prediction = np.where(broken & (random.random(size) < 0.3), NEW_CLASS, random.choice(CLASSES, size))
    label = np.where(random.random(size) < 0.8, prediction, random.choice(CLASSES, size))
    return pd.DataFrame(
        {
            "id": [f"p-{hours}-{number}" for number in range(size)],
            "timestamp": times,
            "version": random.choice(["<u>1</u>", "<u>2</u>"], size),
            "prediction": prediction,
            "label": np.where(random.random(size) < 0.7, label, None),
            FEATURE: random.normal(40, 10, size).round() * np.where(broken, 10, 1),
            "side": random.choice(["north", "@<u>south</u>"], size),
        }
    )


@pytest.fixture(scope="module")
def files(tmp_path_factory, now):
    folder, end = tmp_path_factory.mktemp("files"), now.replace(minute=0)
    hours = pd.date_range(end - timedelta(days=3), periods=72, freq="h")
    tables = {
        "reference": traffic(end - timedelta(hours=12), 24).drop(columns="version"),
        "predictions": traffic(end, 12, broken_hours=4),
        "kpis": pd.DataFrame({"name": KPI, "timestamp": hours, "value": 100 + np.arange(72) % 5}),
        "events": pd.DataFrame({"timestamp": [end - timedelta(hours=4)], "kind": "deploy", "text": DEPLOY}),
    }
    for kind, table in tables.items():
        table.to_csv(folder / f"{kind}.csv", index=False)
    return {kind: folder / f"{kind}.csv" for kind in tables}


@pytest.fixture(scope="module")
def site(open_site, files):
    client = open_site(**CONFIG)
    client.headers["authorization"] = "Bearer admin-token"
    for kind, path in files.items():
        method = "PUT" if kind == "reference" else "POST"
        route = f"/v1/{kind}" if kind in ("kpis", "events") else f"/v1/{AT_MODEL}/{kind}"
        client.request(method, route, content=path.read_bytes(), headers=CSV).raise_for_status()
    assert client.post("/v1/evaluate").json() == {"failed": []}
    [client.alert] = client.get("/v1/alerts?check=data_quality").json()["items"]
    return client


def sign_in(page, url, role="admin"):
    page.goto(url)
    page.get_by_label("Token").fill(f"{role}-token")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Sign out")).to_be_visible()


def drawn(page):
    """Waits until every part has come and every chart is drawn, and checks that no name became an element."""
    eventually(lambda: page.evaluate("!document.querySelector('[aria-busy], x-plot:not(:has(.xtick))')"))
    assert page.locator(INJECTED).count() == 0
    text = page.locator("main").text_content()
    assert "could not be loaded" not in text
    assert not re.search(r"undefined|NaN|\[object|\bnull\b", text)
    return text


def follow(page, name):
    page.get_by_role("link", name=name).first.click()
    return drawn(page)


def test_from_the_list_to_an_incident_that_is_acknowledged_silenced_and_marked(site, page):
    sign_in(page, str(site.base_url))
    assert page.locator(".source .whole").all_text_contents() == [MODEL, KPI]
    story = follow(page, f"Bad values in {FEATURE}")
    assert site.alert["summary"] in story
    assert "Began19 Mar, 04:00 EDT" in story
    assert page.locator("x-plot .annotation-text").first.text_content() == DEPLOY

    def incident():
        return site.get(f"/v1/incidents/{site.alert['incident']}").json()

    page.get_by_role("button", name="Acknowledge").click()
    page.keyboard.press("Enter")
    expect(page.locator(".heading")).to_contain_text("Acknowledged by admin-name")
    assert incident()["acknowledged"]["by"] == "admin-name"

    page.get_by_role("button", name="Silence", exact=True).click()
    page.get_by_label("For how long").select_option("1 hour")
    page.get_by_label("Comment").fill("<u>rolling back</u>")
    page.keyboard.press("Enter")
    expect(page.locator(".heading")).to_contain_text("Silenced")
    assert incident()["silenced"]
    assert {silence["until"] for silence in site.get("/v1/silences").json()["items"]} == {"2025-03-19T13:30:00Z"}

    page.get_by_label(f"Handle: Bad values in {FEATURE}").click()
    page.get_by_role("button", name="Mark as expected").click()
    page.get_by_role("button", name="Mark expected").click()
    expect(page.locator(".alerts")).to_contain_text("Marked expected")

    assert "<u>rolling back</u>" in follow(page, "Handling")
    page.get_by_role("button", name="Undo").click()
    expect(page.get_by_text("No alert is marked")).to_be_visible()
    page.get_by_role("button", name="End now").first.click()
    expect(page.get_by_text("Ended", exact=True)).to_be_visible()
    assert len(site.get("/v1/silences?state=ended").json()["items"]) == 1
    page.get_by_role("row", name="Waiting").get_by_role("button", name="Retry").first.click()
    expect(page.locator(".toast")).to_contain_text("tried again")

    page.goto(f"{site.base_url}kpis/{quote(KPI)}")
    page.get_by_text("Actions").click()
    page.get_by_role("button", name="Accept a new normal").click()
    with page.expect_response("**/accept") as accepted:
        page.get_by_role("button", name="Accept", exact=True).click()
    assert accepted.value.json() == {"resolved": []}


def test_rows_are_labelled_from_the_keyboard(site, page):
    sign_in(page, f"{site.base_url}{AT_MODEL}/review?strategy=random")
    drawn(page)
    ids, second_class = page.locator(".queue .id").all_text_contents(), page.locator(".option b").nth(1).text_content()
    page.keyboard.press("2")
    expect(page.get_by_text("1 of 20 labelled")).to_be_visible()
    page.keyboard.type("j/<u>joker</u>\n")
    expect(page.get_by_text("2 of 20 labelled")).to_be_visible()
    drawn(page)
    given = site.get(f"/v1/{AT_MODEL}/review/labels").json()["items"]
    assert {(each["id"], each["label"], each["reason"]) for each in given} == {
        (ids[0], second_class, "random"),
        (ids[2], "<u>joker</u>", "random"),
    }


def test_names_stay_text_in_every_view_and_each_fits_a_phone(site, page):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.set_viewport_size({"width": 360, "height": 740})
    sign_in(page, str(site.base_url))
    views = {
        KPI: [KPI, "Linked models"],
        "Incidents": [MODEL],
        f"Bad values in {FEATURE}": [DEPLOY, NEW_CLASS, "@<u>south</u>"],
        MODEL: ["<u>team</u>", NEW_CLASS],
        "Quality": ["Confusion matrix", *CLASSES],
        "Features": [FEATURE],
        "Slices and fairness": ["Slice: north", "side=@<u>south</u>"],
        "Versions": ["<u>1</u>", "(candidate)"],
        "Handling": ["to hook"],
        "Runbook": ["DriftlineDown"],
    }
    for link, expected in views.items():
        text = follow(page, re.compile(f"^{re.escape(link)}$".replace("/", r"\/")) if link == MODEL else link)
        assert [each for each in expected if each not in text] == [], link
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, link
        if link == MODEL:
            assert CLASSES[0] in page.locator("x-plot .ytick").all_text_contents()
    assert {anchor.get_attribute("id") for anchor in page.locator("article h2").all()} >= set(CHECKS)
    assert [url for url in asked if not url.startswith(str(site.base_url))] == []


def test_an_alerts_link_leads_through_sign_in_to_its_incident_and_a_reader_cannot_act(site, page):
    page.goto(site.alert["url"])
    page.get_by_label("Token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_text("The token is not known")).to_be_visible()
    assert "401" in page.complaints.pop()

    sign_in(page, site.alert["url"], "read")
    expect(page.get_by_role("heading", level=1)).to_contain_text(MODEL)
    assert site.alert["examples"][0] in drawn(page)
    assert f"/incidents/{site.alert['incident']}" in page.url
    assert page.get_by_role("button", name=re.compile("Acknowledge|Silence|CSV")).count() == 0
    page.get_by_label("Sign out").click()
    expect(page.get_by_label("Token")).to_be_visible()
    assert "read-token" not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")


def test_formulas_stay_text_in_the_rows_that_are_downloaded(site, page):
    sign_in(page, site.alert["url"])
    with page.expect_download() as download:
        page.get_by_role("button", name="CSV").click()
    cells = {cell for row in csv.reader(Path(download.value.path()).read_text().splitlines()) for cell in row}
    assert f"'{FEATURE}" in cells
    assert "'@<u>south</u>" in cells
    assert not [cell for cell in cells if cell.startswith(("=", "@"))]


def test_dragging_across_a_chart_puts_its_range_in_the_address(site, page):
    sign_in(page, f"{site.base_url}kpis/{quote(KPI)}?from=2025-03-17T00:00:00Z&to=2025-03-19T00:00:00Z")
    drawn(page)
    box = page.locator("x-plot .nsewdrag").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 4, box["y"] + 50)
    expect(page.locator(".tooltip")).to_contain_text(KPI)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 50, steps=3)
    page.mouse.up()
    expect(page).not_to_have_url(re.compile("03-19"))
    query = parse_qs(urlsplit(page.url).query)
    for edge, expected in (("from", "2025-03-17T12:00Z"), ("to", "2025-03-18T00:00Z")):
        assert abs(pd.Timestamp(query[edge][0]) - pd.Timestamp(expected)) < timedelta(minutes=15)


def test_an_empty_install_shows_a_command_that_works_and_a_stale_page_says_so(open_site, page):
    empty = open_site()
    page.goto(str(empty.base_url))
    url, row = re.match(r"curl (\S+).*-d '(.*)'", page.locator("pre").first.text_content(), re.DOTALL).groups()
    assert empty.post(url, content=row, headers={"content-type": "application/json"}).json()["accepted"] == 1
    page.clock.fast_forward(6000)
    follow(page, "my-model")
    for tab in ("Quality", "Features", "Slices and fairness", "Versions", "Review queue"):
        follow(page, tab)

    follow(page, "Overview")
    page.route("**/v1/**", lambda route: route.abort())
    page.clock.fast_forward(31_000)
    expect(page.get_by_role("alert")).to_contain_text("This page is as of 08:30. Driftline does not answer.")
    page.unroute("**/v1/**")
    page.clock.fast_forward(11_000)
    expect(page.locator(".stale")).to_be_empty()
    page.complaints[:] = [said for said in page.complaints if "ERR_FAILED" not in said]


def test_a_replay_tells_the_same_story_in_one_file_without_raw_rows(site, files, page, tmp_path, monkeypatch):
    monkeypatch.setattr("driftline.logs.configure_logs", lambda *_: None)
    (config := tmp_path / "config.yaml").write_text(json.dumps(CONFIG))
    given = [word for kind, path in files.items() for word in (f"--{kind}", str(path))]
    words = ["replay", "--config", str(config), "--model", MODEL, *given, "--format", "html"]
    with ThreadPoolExecutor() as apart:  # Playwright has this thread's event loop.
        written = apart.submit(CliRunner().invoke, app, words, catch_exceptions=False).result().stdout_bytes
    assert not re.search(rb'admin-token|never-called|whsec_|"examples"\]', written)
    (report := tmp_path / "report.html").write_bytes(written)

    asked = []
    page.on("request", lambda request: request.url.startswith("data:") or asked.append(request.url))
    page.goto(report.as_uri())
    expect(page.locator("main")).to_contain_text("720 predictions")
    assert site.alert["summary"] in follow(page, f"Bad values in {FEATURE}")
    assert page.locator("x-plot .annotation-text").first.text_content() == DEPLOY
    assert page.get_by_role("button", name=re.compile("Acknowledge|CSV")).count() == 0
    page.locator(".tiles a").first.click()
    for link in ("Quality", "Features", "Slices and fairness", "Versions", "Overview", KPI, "Incidents", "Runbook"):
        assert "Not found" not in follow(page, link), link
    page.go_back()
    expect(page.get_by_role("heading", level=1)).to_have_text("Incidents")
    assert asked == [report.as_uri()]
