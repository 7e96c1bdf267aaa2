from datetime import timedelta

import pytest

from serving import raise_alert

TEAM = {"authorization": "Bearer team-token"}


@pytest.fixture(scope="module")
def api(open_api):
    api = open_api(
        tokens=[
            {"name": "on-call", "token": "admin-token", "role": "admin"},
            {"name": "team", "token": "team-token", "role": "operator", "models": ["ours"]},
        ],
        notify=[{"type": "webhook", "name": "hook", "url": "http://127.0.0.1:1/"}],  # The outbox does not run here.
    )
    api.headers["authorization"] = "Bearer admin-token"
    return api


@pytest.fixture(scope="module")
def alert(api, now):
    return raise_alert(api, now)


def items(api, route, headers=None, **query) -> list[dict]:
    return api.get(route, params=query, headers=headers).raise_for_status().json()["items"]


def test_a_caller_learns_who_it_is(api, open_api):
    team = {"name": "team", "role": "operator", "models": ["ours"], "tokens_required": True}
    assert api.get("/v1/me", headers=TEAM).json() == team
    assert open_api().get("/v1/me").json() == {"name": None, "role": "admin", "models": None, "tokens_required": False}


def test_an_acknowledgement_is_signed_by_the_token_and_shows_in_the_timeline(api, alert):
    route = f"/v1/incidents/{alert['incident']}"
    assert api.get(route).json()["acknowledged"] is None
    incident = api.post(f"{route}/acknowledge", json={"by": "someone else", "comment": "looking"}).json()
    assert incident["acknowledged"] == {"by": "on-call", "at": "2025-03-19T12:30:00Z", "comment": "looking"}
    assert [each["text"] for each in incident["timeline"] if each["by"]] == ["acknowledged by on-call: looking"]
    assert incident["url"] == f"http://127.0.0.1:8470/incidents/{alert['incident']}"


def test_a_silence_covers_what_it_matches_until_it_is_ended(api, alert):
    silence = api.post("/v1/silences", json={"matcher": {"check": "novel_class"}, "duration": "2h"}).json()
    assert (silence["until"], silence["by"]) == ("2025-03-19T14:30:00Z", "on-call")
    firing = items(api, "/v1/alerts", model="loans")
    assert [each["id"] for each in firing if each["silenced"]] == [alert["id"]]
    assert items(api, "/v1/silences", state="active") == [silence]

    assert api.delete(f"/v1/silences/{silence['id']}").status_code == 204
    assert not api.get(f"/v1/alerts/{alert['id']}").json()["silenced"]
    assert items(api, "/v1/silences", state="active") == []
    assert items(api, "/v1/silences", state="ended")[0]["ended_by"] == "on-call"
    done = [(each["kind"], each["by"]) for each in items(api, "/v1/actions", model="loans")[:2]]
    assert done == [("unsilenced", "on-call"), ("silenced", "on-call")]


@pytest.mark.parametrize(
    ("body", "detail"),
    [
        ({"matcher": {}, "duration": "1h"}, "name a model"),
        ({"matcher": {"model": None}, "duration": "1h"}, "name a model"),
        ({"matcher": {"modle": "m"}, "duration": "1h"}, "did you mean 'model'"),
        ({"matcher": {"model": "m", "kpi": "k"}, "duration": "1h"}, "only one"),
        ({"matcher": {"check": "drift"}, "duration": "1h"}, "feature_drift"),
        ({"matcher": {"model": "m"}}, "either a duration"),
        ({"matcher": {"model": "m"}, "duration": "0s"}, "in the future"),
        ({"matcher": {"model": "m"}, "until": "2025-03-19T12:00:00Z"}, "in the future"),
        ({"matcher": {"model": "m"}, "duration": "99999w"}, "within a year"),
    ],
)
def test_a_silence_that_makes_no_sense_is_refused(api, body, detail):
    answer = api.post("/v1/silences", json=body)
    assert answer.status_code == 422
    assert detail in answer.json()["detail"]


def test_a_token_for_some_models_handles_only_those(api, alert, now):
    def silencing(headers=TEAM, **matcher):
        until = (now + timedelta(hours=1)).isoformat()
        return api.post("/v1/silences", json={"matcher": matcher, "until": until}, headers=headers)

    assert [silencing(**m).status_code for m in ({"model": "loans"}, {"kpi": "k"}, {"check": "limit"})] == [403] * 3
    for model in ("ours", "theirs"):
        api.put(f"/v1/models/{model}", json={}).raise_for_status()
    ours, theirs = silencing(model="ours").json(), silencing(None, model="theirs").json()
    assert items(api, "/v1/silences", TEAM) == [ours]
    assert items(api, "/v1/actions", TEAM) == items(api, "/v1/actions", TEAM, model="loans") == []
    for method, route in (
        ("DELETE", f"/v1/silences/{theirs['id']}"),
        ("POST", f"/v1/incidents/{alert['incident']}/acknowledge"),
        ("POST", f"/v1/alerts/{alert['id']}/feedback"),
        ("DELETE", f"/v1/alerts/{alert['id']}/feedback"),
        ("POST", f"/v1/deliveries/{items(api, '/v1/deliveries')[0]['id']}/retry"),
    ):
        assert api.request(method, route, headers=TEAM).status_code == 404
    for silence in (ours, theirs):
        api.delete(f"/v1/silences/{silence['id']}")


def test_a_mark_raises_the_tolerance_where_the_owner_sees_it_and_can_be_undone(api, alert):
    def checks(model="loans") -> dict:
        return api.get(f"/v1/models/{model}").json()["settings"]["checks"]

    route = f"/v1/alerts/{alert['id']}/feedback"
    api.put("/v1/models/bystander", json={})
    api.post(route, json={"verdict": "false"})
    feedback = api.post(route, json={"verdict": "expected", "comment": "a launch"}).json()["feedback"]
    assert feedback == {"verdict": "expected", "by": "on-call", "at": "2025-03-19T12:30:00Z", "comment": "a launch"}
    [mark] = items(api, "/v1/feedback", model="loans")
    assert mark["tolerance"] == checks()["novel_class"]["tolerance"] == 1.25
    assert checks("bystander") == {}

    assert api.delete(route).status_code == 204
    assert (checks(), items(api, "/v1/feedback")) == ({}, [])
    assert api.get(f"/v1/alerts/{alert['id']}").json()["feedback"] is None


def test_accepting_a_new_normal_records_who_and_a_late_retry_cannot_undo_its_message(api, now):
    alert = raise_alert(api, now, "accepted")
    api.post("/v1/models/accepted/accept", json={"comment": "new product"}).raise_for_status()
    timeline = api.get(f"/v1/incidents/{alert['incident']}").json()["timeline"]
    assert timeline[-1]["text"] == "accepted as the new normal by on-call: new product"

    def leave(delivery, outcome):
        with api.service.core.state.write() as state:
            state.outbox.attempted(state.outbox.find(id=delivery["id"])[0], outcome, 0, None)

    resolved, firing = items(api, "/v1/deliveries", alert=alert["id"], destination="hook")
    leave(firing, "failed")
    assert [each["id"] for each in items(api, "/v1/deliveries", state="failed")] == [firing["id"]]
    assert api.post(f"/v1/deliveries/{firing['id']}/retry").json()["state"] == "pending"
    leave(firing, "failed")
    leave(resolved, "delivered")
    assert [api.post(f"/v1/deliveries/{each['id']}/retry").status_code for each in (firing, resolved)] == [409, 409]


def test_two_acknowledgements_both_stand(open_api, now):
    api = open_api()
    route = f"/v1/incidents/{raise_alert(api, now)['incident']}/acknowledge"
    api.post(route, json={"by": "ana", "comment": "rolling back"})
    incident = api.post(route, json={"by": "ben", "comment": "telling support"}).json()
    signed = [(each["by"], each["comment"]) for each in incident["acknowledgements"]]
    assert signed == [("ana", "rolling back"), ("ben", "telling support")]
    assert incident["acknowledged"]["by"] == "ana"


@pytest.mark.parametrize(
    ("matcher", "detail"),
    [
        ({"model": "laons"}, "there is no model 'laons'; did you mean 'loans'?"),
        ({"kpi": "oders"}, "there is no KPI 'oders'; did you mean 'orders'?"),
        ({"kpi": "loans"}, "there is no KPI 'loans'"),
        ({"kpi": "orders", "check": "feature_drift"}, "a KPI has no check 'feature_drift'"),
        ({"kpi": "orders", "subject": "volume"}, "leave `subject` out"),
    ],
)
def test_a_silence_that_could_match_nothing_is_refused(api, alert, matcher, detail):
    api.post("/v1/kpis", json={"name": "orders", "value": 1}).raise_for_status()
    answer = api.post("/v1/silences", json={"matcher": matcher, "duration": "1h"})
    assert answer.status_code == 422
    assert detail in answer.json()["detail"]


def test_a_kpi_may_be_silenced_for_each_check_that_it_can_have(api):
    api.post("/v1/kpis", json={"name": "orders", "value": 1}).raise_for_status()
    api.post("/v1/evaluate")
    for check in ("seasonal_anomaly", "no_data", "limit"):
        made = api.post("/v1/silences", json={"matcher": {"kpi": "orders", "check": check}, "duration": "1h"})
        api.delete(f"/v1/silences/{made.raise_for_status().json()['id']}")


def test_the_example_silence_is_accepted_by_an_empty_installation(open_api):
    api = open_api()
    body = api.get("/openapi.json").json()["paths"]["/v1/silences"]["post"]["requestBody"]
    assert api.post("/v1/silences", json=body["content"]["application/json"]["schema"]["example"]).status_code == 200


def test_a_token_for_one_model_sees_until_when_it_is_silenced_but_only_its_own_silences(api, now):
    route = f"/v1/incidents/{raise_alert(api, now, 'ours')['incident']}"

    def silence(matcher: dict, duration: str, comment: str) -> str:
        body = {"matcher": matcher, "duration": duration, "comment": comment}
        return api.post("/v1/silences", json=body).json()["id"]

    def told(headers) -> str:
        return "".join(api.get(each, headers=headers).text for each in (route, "/v1/incidents", "/v1/actions"))

    everyones = silence({"check": "novel_class"}, "3h", "the secret merger")
    ours = silence({"model": "ours"}, "1h", "our launch")
    seen = api.get(route, headers=TEAM).json()
    assert ([each["id"] for each in seen["silences"]], seen["silenced"]) == ([ours], True)
    others = [each for each in seen["alerts"] if each["check"] != "novel_class"]
    assert seen["silenced_until"] == ("2025-03-19T13:30:00Z" if others else "2025-03-19T15:30:00Z")
    assert "secret merger" in told(None)
    assert "secret merger" not in told(TEAM)
    assert "our launch" in told(TEAM)
    for each in (everyones, ours):
        api.delete(f"/v1/silences/{each}")
    assert api.get(route).json()["silenced_until"] is None
