"""Handling an incident in Chromium, on an installation without tokens."""

import re
from dataclasses import replace
from datetime import timedelta

import pytest
from playwright.sync_api import expect

from serving import raise_alert

HOOK = {"type": "webhook", "name": "hook", "url": "http://127.0.0.1:1/never-called"}  # The outbox does not run here.
LIMITS = {"limits": [{"max": 10}, {"max": 20}]}


@pytest.fixture(scope="module")
def site(open_site):
    return open_site(notify=[HOOK], kpis={"queue": LIMITS})


def open_incident(site, page, now, model: str) -> str:
    """Opens the page of a new incident, and gives its route in the API."""
    incident = raise_alert(site, now, model)["incident"]
    page.goto(f"{site.base_url}incidents/{incident}")
    return f"/v1/incidents/{incident}"


def button(page, name: str):
    """The dialog's, if one is open."""
    within = page.get_by_role("dialog") if page.get_by_role("dialog").count() else page
    return within.get_by_role("button", name=name, exact=True)


def test_two_people_acknowledge_and_the_timeline_says_each_once(site, page, now):
    open_incident(site, page, now, "acknowledged")
    for name, note in (("ana", "rolling back"), ("ben", "<u>telling</u> support")):
        button(page, "Acknowledge").click()
        page.get_by_label("Your name").fill(name)
        page.get_by_label("Note").fill(note)
        page.keyboard.press("Enter")
        expect(page.locator(".handled")).to_contain_text(note)
    assert [row.split(" 19 Mar")[0] for row in page.locator(".handled li").all_text_contents()] == [
        "Acknowledged by ana",
        "Acknowledged by ben",
    ]
    timeline = page.locator(".timeline").text_content()
    assert (timeline.lower().count("acknowledged"), timeline.count("ana"), timeline.count("rolling back")) == (2, 1, 1)


@pytest.mark.parametrize(
    ("choice", "fields", "until"),
    [
        ("Another length…", {"Length": "45"}, "19 Mar, 09:15 EDT"),
        ("Until a time…", {"Ends at": "2025-03-24T09:00"}, "24 Mar, 09:00 EDT"),
    ],
    ids=["length", "time"],
)
def test_a_silence_has_any_length_says_until_when_and_ends_from_the_incident(site, page, now, choice, fields, until):
    route = open_incident(site, page, now, f"silenced-{choice[0]}")
    button(page, "Silence").click()
    page.get_by_label("For how long").select_option(choice)
    for label, value in fields.items():
        page.get_by_label(re.compile(f"^{label}")).fill(value)
    button(page, "Silence").click()
    expect(page.locator(".handled")).to_contain_text(f"Silenced until {until}")
    assert page.locator(".timeline").text_content().lower().count("silenced") == 1

    button(page, "End silence").click()
    expect(page.get_by_role("dialog")).to_contain_text("New classes · review")
    button(page, "End now").click()
    expect(page.locator(".handled")).to_have_count(0)
    assert site.get(route).json()["silences"] == []


def test_accepting_says_what_goes_unwatched_and_can_be_undone(site, page, now):
    route = open_incident(site, page, now, "accepted")
    page.get_by_text("More", exact=True).click()
    button(page, "Accept as the new normal…").click()
    expect(page.get_by_role("dialog")).to_contain_text(re.compile("unwatched for about a week.*New classes, review"))
    with page.expect_response(f"**{route}/accept"):
        button(page, "Accept").click()
    expect(page.locator(".handled")).to_contain_text("Accepted as the new normal")
    assert site.get("/v1/alerts?model=accepted&state=firing").json()["items"] == []

    button(page, "Undo").click()
    expect(page.locator(".timeline")).to_contain_text("Acceptance undone")
    expect(page.locator(".handled")).to_have_count(0)
    assert site.get("/v1/alerts?model=accepted&state=firing&check=novel_class").json()["items"]


def test_one_of_two_limits_is_told_apart_silenced_alone_and_cannot_be_accepted(site, page, now):
    points = [{"timestamp": (now - timedelta(hours=hours)).isoformat(), "queue": 50} for hours in range(1, 9)]
    site.post("/v1/kpis", json=points).raise_for_status()
    site.post("/v1/evaluate")
    [incident] = [each for each in site.get("/v1/incidents?kpi=queue").json()["items"] if len(each["alerts"]) > 1]
    page.goto(f"{site.base_url}incidents/{incident['id']}")
    page.get_by_label("Handle: queue crossed a limit (limit: max 20)").click()
    page.locator(".menu[open]").get_by_text("Silence this alert…").click()
    button(page, "Silence").click()
    expect(page.locator(".handled")).to_contain_text("1 alert silenced until")
    alerts = site.get("/v1/alerts?kpi=queue&check=limit").json()["items"]
    assert {each["labels"]["limit"]: each["silenced"] for each in alerts} == {"max 10": False, "max 20": True}
    assert sorted(page.locator(".alerts .tag").all_text_contents()) == ["limit: max 10", "limit: max 20"]
    assert page.get_by_text("Accept as the new normal…").count() == 0


def test_the_title_is_the_gravest_alert(site, page, now):
    drift = raise_alert(site, now, "stopped")
    with site.core.state.write() as state:
        first = state.alerts.get(drift["id"])
        outage = replace(first, id="al_outage", check="no_data", subject="volume", severity="critical", labels={})
        later = first.fired_at + 1
        state.alerts.save(replace(outage, started_at=later, fired_at=later, summary="none since noon", causes=[]))
    page.goto(f"{site.base_url}incidents/{drift['incident']}")
    expect(page.get_by_role("heading", level=1)).to_have_text("stopped: Predictions stopped arriving")
    expect(page.locator(".lede")).to_have_text("none since noon")


def test_failed_deliveries_come_first_with_their_model_and_can_be_filtered_paged_and_retried(open_site, page):
    site = open_site(notify=[HOOK])
    with site.core.state.write() as state:
        for number in range(242):
            data = {"model": "churn" if number % 2 else "loans", "check": "feature_drift", "subject": f"f{number}"}
            state.outbox.add(["hook"], f"al_{number}", {"type": "alert.firing", "data": data}, 1742380000_000_000)
            failed = number < 5
            outcome = ("failed", 0, "the receiver answered 400") if failed else ("delivered", 0, None)
            state.outbox.attempted(state.outbox.head("hook"), *outcome)
    page.set_viewport_size({"width": 360, "height": 740})
    page.goto(f"{site.base_url}handling")
    states, rows = page.locator(".deliveries .badge"), page.locator(".deliveries tbody tr")
    expect(states).to_have_text(["Given up"] * 5 + ["Delivered"] * 20)
    expect(rows.first).to_contain_text("loans: Feature drift, f4")
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    button(page, "Show more").click()
    expect(rows).to_have_count(50)

    page.get_by_label("Model or KPI").fill("churn")
    page.keyboard.press("Enter")
    expect(states).to_have_text(["Given up"] * 2 + ["Delivered"] * 23)
    page.get_by_label("State").select_option("Given up")
    expect(rows).to_have_count(2)
    button(page, "Retry").first.click()
    expect(page.locator(".toast")).to_contain_text("Messages to hook will be tried again now")
    expect(rows).to_have_count(1)


def test_a_token_for_one_model_learns_of_a_wider_silence_but_not_its_comment(open_site, page, now):
    tokens = [
        {"name": "admin", "token": "admin-token", "role": "admin"},
        {"name": "team", "token": "team-token", "role": "operator", "models": ["loans"]},
    ]
    site = open_site(tokens=tokens)
    site.headers["authorization"] = "Bearer admin-token"
    alert = raise_alert(site, now)
    site.post("/v1/silences", json={"matcher": {"check": "novel_class"}, "duration": "1h", "comment": "the merger"})
    page.goto(alert["url"])
    page.get_by_label("Token").fill("team-token")
    page.keyboard.press("Enter")
    expect(page.locator(".handled")).to_contain_text("Silenced until 19 Mar, 09:30 EDT")
    assert "merger" not in page.locator("main").text_content()
    assert button(page, "End silence").count() == 0
    page.get_by_role("link", name="Handling").click()
    expect(page.get_by_text("No silence names your models")).to_be_visible()
