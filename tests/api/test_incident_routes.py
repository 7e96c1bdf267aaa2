import csv
import io
from dataclasses import replace
from datetime import timedelta

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from driftline.domain.alerts import Alert
from driftline.domain.sources import Source
from driftline.domain.times import HOUR, MINUTE, micros, rfc3339

TEAM = {"authorization": "Bearer team-token"}
NOTES = ["=1+1", "@SUM(A1)", "\t+cmd", "-2+3", "plain, with a comma"]


@pytest.fixture(scope="module")
def api(open_api, now):
    """Three incidents. The oldest spans two models and a KPI, and only the KPI's alert still fires."""
    api = open_api(
        tokens=[
            {"name": "admin", "token": "admin-token", "role": "admin"},
            {"name": "team", "token": "team-token", "role": "operator", "models": ["loans"]},
        ],
        models={"loans": {"slices": {"old": "age > 60"}}, "secret-model": {"owner": "secret-owner"}},
    )
    api.headers["authorization"] = "Bearer admin-token"
    start, when = micros(now) - 9 * HOUR, (now - timedelta(hours=9)).isoformat()
    rows = [
        {"id": f"p{n}", "timestamp": when, "prediction": -1, "=note": note, "age": "NaN" if n == 4 else 59 + n}
        for n, note in enumerate(NOTES)
    ]
    api.post("/v1/models/loans/predictions", json=rows).raise_for_status()
    api.post("/v1/models/loans/labels", json={"id": "p4", "label": 1})
    events = [{"text": "our deploy", "model": "loans"}, {"text": "secret-deploy"}]
    api.post("/v1/events", json=[event | {"timestamp": when} for event in events])
    api.post("/v1/evaluate")
    causes = [{"kind": "event", "name": event["text"], "detail": "", "time": rfc3339(start)} for event in events]

    def alert(hour, source, incident, **more):
        fired = start + hour * HOUR
        made = Alert(
            f"al_{hour}", Source(*source), "no_data", "volume", "warning", start, fired, fired + 1, "", 0, None
        )
        return replace(made, incident=incident, **more)

    with api.service.core.state.write() as state:
        for each in (
            alert(1, ("model", "secret-model"), "in_shared"),
            alert(2, ("model", "loans"), "in_shared", causes=causes, examples=["p4", "p0", "p1", "p2", "p3"]),
            alert(3, ("kpi", "secret-kpi"), "in_shared", resolved_at=None, severity="critical"),
            alert(4, ("model", "secret-model"), "in_theirs"),
            alert(5, ("model", "loans"), "in_ours"),
        ):
            state.alerts.save(each)
    return api


def listed(api, headers=None, **query) -> list[str]:
    found = api.get("/v1/incidents", params=query | {"limit": 1}, headers=headers).raise_for_status().json()
    rest = listed(api, headers, **query | {"cursor": found["next"]}) if found["next"] else []
    return [incident["id"] for incident in found["items"]] + rest


def test_incidents_are_paged_from_the_newest_and_filtered(api):
    assert listed(api) == ["in_ours", "in_theirs", "in_shared"]
    assert listed(api, model="loans") == ["in_ours", "in_shared"]
    assert listed(api, state="firing") == listed(api, kpi="secret-kpi") == ["in_shared"]
    assert listed(api, state="resolved", model="loans") == ["in_ours"]


def test_a_filter_leaves_an_incident_whole(api):
    [incident] = api.get("/v1/incidents?model=loans&state=firing").json()["items"]
    assert incident == api.get("/v1/incidents/in_shared").json()
    assert (incident["kpis"], incident["owner"], len(incident["alerts"])) == (["secret-kpi"], "secret-owner", 3)


def test_a_token_for_some_models_learns_nothing_of_the_rest_of_an_incident(api):
    for route in ("/v1/incidents", "/v1/incidents/in_shared", "/v1/alerts", "/v1/alerts/al_2"):
        text = api.get(route, headers=TEAM).raise_for_status().text
        assert "our deploy" in text
        assert "secret" not in text
    assert api.get("/v1/incidents/in_shared", headers=TEAM).json()["severity"] == "warning"
    assert listed(api, TEAM, state="firing") == listed(api, TEAM, model="secret-model") == []
    for route in ("/v1/incidents/in_theirs", "/v1/incidents/none", "/v1/alerts/al_4/examples"):
        assert api.get(route, headers=TEAM).status_code == 404


def test_examples_are_whole_rows_in_order(api):
    rows = api.get("/v1/alerts/al_2/examples", headers=TEAM).json()["items"]
    assert [row["=note"].strip() for row in rows] == [note.strip() for note in NOTES[-1:] + NOTES[:-1]]
    assert (rows[0]["timestamp"], rows[0]["label"], rows[0]["age"]) == ("2025-03-19T03:30:00Z", "1", "nan")
    table = pq.read_table(pa.BufferReader(api.get("/v1/alerts/al_2/examples?format=parquet").content))
    assert table["=note"].to_pylist() == [row["=note"] for row in rows]


def test_a_spreadsheet_would_run_nothing_in_the_csv(api):
    answer = api.get("/v1/alerts/al_2/examples?format=csv")
    assert "al_2-examples.csv" in answer.headers["content-disposition"]
    rows = list(csv.DictReader(io.StringIO(answer.text)))
    assert [row["'=note"][0] for row in rows] == ["p", "'", "'", "'", "'"]
    assert {row["prediction"] for row in rows} == {"-1"}


@pytest.mark.parametrize(("form", "status"), [("json", 200), ("csv", 200), ("parquet", 200), ("xlsx", 422)])
def test_an_alert_without_examples(api, form, status):
    assert api.get(f"/v1/alerts/al_3/examples?format={form}").status_code == status


def test_a_watched_slice_has_its_own_series(api):
    points = api.get("/v1/models/loans/series?name=volume&slice=old").json()["items"]
    assert points[0]["value"] == 2
    assert "its slices are 'old'" in api.get("/v1/models/loans/series?slice=young").json()["detail"]


def test_a_kpi_with_a_slash_in_its_name_and_nothing_to_link_to(api):
    api.post("/v1/kpis", json={"name": "eu/orders", "value": 1})
    assert api.get("/v1/kpis/eu/orders/links").json() == {"items": [], "next": None}
    assert api.get("/v1/kpis/none/links").status_code == 404


def test_an_outage_after_a_drift_titles_the_incident_and_is_not_blamed_on_the_drift(open_api, now):
    api, start = open_api(), micros(now) - HOUR
    income = [{"kind": "feature", "name": "income", "detail": ""}]
    with api.service.core.state.write() as state:
        for id_, check, severity, time, causes in (
            ("al_1", "feature_drift", "warning", start, income),
            ("al_2", "no_data", "critical", start + 3 * MINUTE, []),
        ):
            alert = Alert(id_, Source("model", "loans"), check, None, severity, time, time, None, check, 0, None)
            state.alerts.save(replace(alert, incident="in_1", causes=causes))
    incident = api.get("/v1/incidents/in_1").json()
    assert (incident["summary"], incident["gravest"], incident["causes"]) == ("no_data", "al_2", [])
