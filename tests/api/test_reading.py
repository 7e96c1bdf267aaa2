import re
from datetime import timedelta

import pytest

from serving import raise_alert


@pytest.fixture(scope="module")
def alert(api, now):
    return raise_alert(api, now)


def walk(api, route: str, limit: int, **params) -> list[dict]:
    items, cursor = [], {}
    while True:
        page = api.get(route, params=params | cursor | {"limit": limit}).raise_for_status().json()
        items += page["items"]
        if page["next"] is None:
            return items
        assert len(page["items"]) == limit
        cursor = {"cursor": page["next"]}


def test_an_alert_is_found_by_filter_by_id_and_by_its_link(api, alert):
    assert (alert["model"], alert["subject"], alert["state"]) == ("loans", "review", "firing")
    assert api.get(f"/v1/alerts/{alert['id']}").json() == alert
    assert alert["url"].endswith(f"/alerts/{alert['id']}")
    assert alert in api.get("/v1/alerts?model=&state=firing&check=").json()["items"]
    assert alert not in api.get("/v1/alerts?state=resolved").json()["items"]
    assert api.get("/v1/alerts?model=other").json() == {"items": [], "next": None}


def test_a_model_shows_each_check_with_its_reason(api, alert):
    model = api.get("/v1/models/loans").json()
    assert model["checks"]["novel_class"]["status"] == "breach"
    assert all(check["reason"] for check in model["checks"].values() if check["status"] == "unknown")
    assert (model["task"], model["settings"]["window"]) == ("multiclass", "1h")
    assert model in api.get("/v1/models").json()["items"]


def test_the_summary_follows_its_range(api, alert):
    def predictions(query: str) -> int:
        return api.get(f"/v1/models/loans/summary?{query}").json()["predictions"]

    assert predictions("") == predictions("from=2025-03-19") == 480
    assert predictions("from=2025-03-19T11:00:00+01:00&to=2025-03-19T11:00:00") == 40
    assert api.get("/v1/models/loans/summary").json()["metrics"].get("accuracy") is None


def test_series_come_oldest_first_and_can_be_narrowed(api, alert):
    points = api.get("/v1/models/loans/series?name=volume&to=2025-03-19T03:00:00Z").json()["items"]
    assert [(point["timestamp"][11:], point["value"]) for point in points] == [(f"0{h}:00:00Z", 40) for h in range(3)]
    shares = api.get("/v1/models/loans/series?name=predicted_share&subject=review").json()["items"]
    assert {point["subject"] for point in shares} == {"review"}


def test_a_kpi_has_its_band_and_its_decomposition(api, now):
    times = [now - timedelta(hours=hours) for hours in range(20 * 24, 1, -1)]
    api.post("/v1/kpis", json=[{"name": "orders", "timestamp": t.isoformat(), "value": 100 + t.hour} for t in times])
    api.post("/v1/evaluate")
    points = walk(api, "/v1/kpis/orders", 70)
    assert [point["value"] for point in points] == [100 + time.hour for time in times]
    last = points[-1]
    assert last["low"] < last["value"] < last["high"]
    assert last["level"] + last["season"] + last["residual"] == pytest.approx(last["value"])


@pytest.mark.parametrize("route", ["/v1/alerts", "/v1/models", "/v1/models/loans/series", "/v1/events", "/v1/kpis"])
def test_pages_neither_skip_nor_repeat(api, alert, route):
    for name in "abc":
        api.put(f"/v1/models/{name}", json={})
        api.post("/v1/kpis", json={"name": name, "value": 1})
        api.post("/v1/events", json=[{"text": name, "timestamp": f"2025-03-0{day}T00:00:00Z"} for day in (1, 2)])
    whole = walk(api, route, 10_000)
    assert whole
    assert walk(api, route, 1 + len(whole) // 4) == whole


@pytest.mark.parametrize(
    ("route", "status"),
    [
        ("/v1/models/nobody", 404),
        ("/v1/models/nobody/series", 404),
        ("/v1/models/nobody/summary", 404),
        ("/v1/kpis/nobody", 404),
        ("/v1/alerts/al_0", 404),
        ("/nowhere", 404),
        ("/v1/evaluate", 405),
        ("/v1/alerts?state=sleeping", 422),
        ("/v1/alerts?limit=0", 422),
        ("/v1/alerts?cursor=é", 422),
        ("/v1/events?from=yesterday", 422),
        ("/v1/events?from=2025-03-02&to=2025-03-01", 422),
    ],
)
def test_errors_are_problem_details(api, route, status):
    response = api.get(route)
    assert response.headers["content-type"] == "application/problem+json"
    assert response.status_code == response.json()["status"] == status
    assert isinstance(response.json()["detail"], str)


def test_settings_round_trip_and_the_config_file_wins(open_api):
    api = open_api(models={"loans": {"owner": "file"}})
    settings = api.put("/v1/models/loans", json={"owner": "api", "window": "30m"}).json()["settings"]
    assert (settings["owner"], settings["window"]) == ("file", "30m")
    assert api.put("/v1/models/loans", json=settings).json()["settings"] == settings
    assert "did you mean 'window'" in api.put("/v1/models/loans", json={"windw": "1h"}).json()["detail"]
    assert api.put("/v1/models/loans", json=[]).status_code == 400


def test_a_configured_model_without_rows_can_be_read(api):
    api.put("/v1/models/planned", json={})
    assert api.get("/v1/models/planned/series").json()["items"] == []
    assert api.get("/v1/models/planned/summary").json()["predictions"] == 0


def test_accepting_resolves_and_deleting_forgets(api, now):
    alert = raise_alert(api, now, "brief")
    resolved = api.post("/v1/models/brief/accept").json()["resolved"]
    assert (alert["id"], "accepted") in [(each["id"], each["resolution"]) for each in resolved]
    assert api.delete("/v1/models/brief").status_code == 204
    assert api.get("/v1/models/brief").status_code == api.get(f"/v1/alerts/{alert['id']}").status_code == 404
    assert "brief" not in api.get("/metrics").text


def test_a_range_of_predictions_can_become_the_reference(api, now):
    raise_alert(api, now, "ranged")
    route = "/v1/models/ranged/reference"
    assert api.post(route, json={"from": "2020-01-01", "to": "2020-01-02"}).status_code == 422
    assert api.post(route, json={"from": "2025-03-19", "to": "2025-03-20"}).status_code == 200
    api.post("/v1/evaluate")
    assert [each["kind"] for each in api.get("/v1/models/ranged").json()["references"]] == ["range"]


def test_the_openapi_pages_need_no_other_host(api):
    assets = re.findall(r'(?:src|href)="([^"]+)"', api.get("/docs").text)
    assert len(assets) == 3
    assert all("//" not in asset and api.get(f"/{asset}").status_code == 200 for asset in assets)
    document = api.get("/openapi.json")
    assert set(re.findall(r'"#/components/schemas/([^"]+)"', document.text)) <= set(
        document.json()["components"]["schemas"]
    )
