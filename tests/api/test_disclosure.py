"""What a token may not see, it sees on no route."""

import json
import re
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from driftline.api.report_data import record_answers
from serving import CSV, SECRET, address, operations, raise_alert

TOKENS = [
    *({"name": role, "token": f"{role}-token", "role": role} for role in ("read", "operator", "admin")),
    {"name": "team", "token": "team-token", "role": "operator", "models": ["loans"]},
]
LONE_HOUR = pd.Timestamp("2025-03-19T11:00:00Z")
LONE_ROW = {"id": "lone", "timestamp": LONE_HOUR + timedelta(minutes=5), "version": "v2", "spend": 7654321.25}
LONE_ROW |= {"region": "Nether Wallop", "faith": "Jedi"}
OUTPUTS = {
    "churn": {"prediction": 1, "score": 0.98765432, "label": 0},
    "price": {"prediction": 8765432.5, "label": 2345678.75},
}
AROUND = {"from": LONE_HOUR.isoformat(), "to": (LONE_HOUR + timedelta(hours=1)).isoformat()}
SETTINGS = {"protected": ["faith"], "slices": {"big": "spend > 100"}, "labels_mature_after": "0s"}


def bearer(name: str) -> dict:
    return {"authorization": f"Bearer {name}-token"}


def customers(model: str, end: pd.Timestamp, hours: int, spend: float) -> pd.DataFrame:
    random, size = np.random.default_rng(hours), 60 * hours
    score = random.uniform(0.05, 0.9, size).round(2)
    outputs = {"score": score, "prediction": 1 * (score > 0.5), "label": 1 * (random.random(size) < score)}
    if model == "price":
        outputs = {"prediction": (price := random.normal(50, 9, size)), "label": price + random.normal(0, 1, size)}
    return pd.DataFrame(outputs).assign(
        id=[f"{hours}-{number}" for number in range(size)],
        timestamp=pd.date_range(end - timedelta(hours=hours), periods=size, freq="min"),
        version="v1",
        spend=random.normal(spend, 10, size),
        region=random.choice(["east", "west"], size),
        faith=random.choice(["some", "none at all"], size),
    )


def plant(api) -> None:
    """Two models whose spend has drifted, and whose newest hour holds a single row."""
    for model, outputs in OUTPUTS.items():
        reference = customers(model, LONE_HOUR - timedelta(hours=10), 48, 100).drop(columns="version")
        rows = pd.concat([customers(model, LONE_HOUR, 10, 140), pd.DataFrame([LONE_ROW | outputs])])
        for method, kind, table in (("PUT", "reference", reference), ("POST", "predictions", rows)):
            content = table.to_csv(index=False)
            api.request(method, f"/v1/models/{model}/{kind}", content=content, headers=CSV).raise_for_status()
    assert api.post("/v1/evaluate").json() == {"failed": []}


def leaks(text: str) -> set:
    """The lone row's values, its error, and any figure that is all but one of them."""
    numbers = np.array([float(word) for word in re.findall(r"(?<![\w.])\d[\d.]*(?:e[+-]?\d+)?(?![\w.])", text)
                        if word.count(".") < 2])  # fmt: skip
    planted = {7654321.25: 1e-4, 8765432.5: 1e-4, 2345678.75: 1e-4, 8765432.5 - 2345678.75: 1e-4, 0.98765432: 1e-7}
    near = {value for value, margin in planted.items() if np.isclose(numbers, value, margin, 0).any()}
    return near | {word for word in ("Nether Wallop", "Jedi") if word in text}


@pytest.fixture(scope="module")
def planted(open_api):
    api = open_api(tokens=TOKENS, models=dict.fromkeys(OUTPUTS, SETTINGS))
    api.headers.update(bearer("admin"))
    plant(api)
    return api


def leaking_routes(api, role: str) -> dict[str, set]:
    found = {}
    for model in OUTPUTS:
        alert = api.get("/v1/alerts", params={"model": model, "check": "feature_drift"}).json()["items"][-1]
        for _, path, names in operations(api, "GET"):
            for query in ({}, AROUND, {"slice": "big"}, AROUND | {"slice": "big"}):
                if set(query) <= set(names):
                    query = query | ({"limit": 1000} if "limit" in names else {})
                    response = api.get(address(path, alert), params=query, headers=bearer(role))
                    assert response.status_code in (200, 403, 404), (path, query, response.text)
                    if "parquet" not in response.headers["content-type"] and (leaked := leaks(response.text)):
                        found.setdefault(path, set()).update(leaked)
    return found


def test_no_route_shows_a_reader_the_values_of_one_row(planted):
    assert leaking_routes(planted, "read") == {}


def test_an_operator_is_shown_them(planted):
    routes = {"/v1/models/{model}/summary", "/v1/models/{model}/series", "/metrics"}
    assert routes <= set(leaking_routes(planted, "operator"))


def test_a_report_holds_the_values_of_no_row(open_api):
    api = open_api(models=dict.fromkeys(OUTPUTS, SETTINGS))
    plant(api)
    assert leaks(api.get("/v1/models/churn/summary").text)
    assert leaks(json.dumps(record_answers(api.service.core))) == set()


def test_a_reader_is_told_why_a_short_range_has_no_figures(planted):
    summary = planted.get("/v1/models/churn/summary", params=AROUND, headers=bearer("read")).json()
    assert (summary["predictions"], summary["classes"], summary["confusion"]) == (1, {}, {})
    assert set(summary["metrics"].values()) == {None}
    assert summary["withheld"].startswith("this range has fewer than 20 predictions")


def test_a_reader_is_shown_no_distribution_or_side_of_one_row(planted):
    spread = planted.get("/v1/charts/models/churn/distributions", params=AROUND, headers=bearer("read")).json()
    assert [each["shares"][1] for each in (*spread["outputs"].values(), *spread["features"].values())] == [None] * 5
    side = planted.get("/v1/models/churn/versions/compare", headers=bearer("read")).json()["candidate"]
    assert (side["version"], side["outputs"], side["classes"]) == ("v2", {}, {})


def test_a_chart_of_one_row_does_not_name_its_class(planted):
    chart = planted.get("/v1/charts/models/churn", params=AROUND, headers=bearer("read")).json()
    assert [line["name"] for line in chart["series"]] == ["volume"]
    assert "recall" in chart["too_few_rows"]


def test_a_reader_still_gets_the_figures_of_enough_rows(planted):
    mine, whole = (planted.get("/v1/models/churn/summary", headers=bearer(role)).json() for role in ("read", "admin"))
    assert (mine["metrics"], mine["fairness"], mine["withheld"]) == (whole["metrics"], whole["fairness"], None)
    assert mine["features"]["spend"]["mean"] == whole["features"]["spend"]["mean"]
    assert set(mine["features"]["region"]["top"]) == {"east", "west"}
    points = planted.get("/v1/models/price/series?name=mae", headers=bearer("read")).json()["items"]
    assert len(points) == 10
    scrape = planted.get("/metrics", headers=bearer("read")).text
    [gauge] = re.findall(r'driftline_series_value{model="price",series="mae",subject=""} (\S+)', scrape)
    assert float(gauge) == points[-1]["value"]


def test_an_extreme_is_shown_once_twenty_rows_share_it(planted):
    rows = [{"prediction": 1, "visits": visits} for visits in [0] * 20 + [9] * 19]
    planted.post("/v1/models/visits/predictions", json=rows).raise_for_status()
    visits = planted.get("/v1/models/visits/summary", headers=bearer("read")).json()["features"]["visits"]
    assert (visits["min"], visits["max"]) == (0, None)


def test_a_token_for_one_model_sees_nothing_of_others_on_any_route(open_api, now):
    """Whatever it may not see has `secret` in its name. The KPI falls when both models go wrong."""
    hook = {"type": "webhook", "url": "http://127.0.0.1:1/never-called", "secret": SECRET}
    models = {model: {"kpis": ["secret-kpi"]} for model in ("loans", "secret-model")}
    kpis = {"secret-kpi": {"limits": [{"min": 50}], "owner": "secret-owner"}}
    api = open_api(tokens=TOKENS, notify=[hook], models=models, kpis=kpis)
    api.headers.update(bearer("admin"))
    times = [now - timedelta(hours=hours) for hours in range(12, 0, -1)]
    points = [{"name": "secret-kpi", "timestamp": t.isoformat(), "value": 99 * (t.hour < 8)} for t in times]
    api.post("/v1/kpis", json=points).raise_for_status()
    events = [{"text": "secret-deploy", "model": "secret-model"}, {"text": "secret-outage"}]
    api.post("/v1/events", json=[event | {"timestamp": "2025-03-19T07:55:00Z"} for event in events]).raise_for_status()
    alert, other = (raise_alert(api, now, model) for model in models)
    for matcher in ({"check": "novel_class"}, {"kpi": "secret-kpi"}, {"model": "secret-model"}):
        silence = {"matcher": matcher, "duration": "2h", "comment": "secret-comment"}
        api.post("/v1/silences", json=silence).raise_for_status()
    api.post(f"/v1/alerts/{other['id']}/feedback", json={"verdict": "false", "comment": "secret-mark"})
    alert = api.get(f"/v1/alerts/{alert['id']}").json()

    def telling(name: str) -> dict[str, list[str]]:
        paths = (path for _, path, _ in operations(api, "GET"))
        texts = {path: api.get(address(path, alert, "any"), headers=bearer(name)).text for path in paths}
        return {path: found for path, text in texts.items() if (found := re.findall(r".{0,60}secret-\w+", text))}

    assert {"/v1/models/{model}", "/v1/incidents/{id}", "/v1/silences", "/metrics"} <= set(telling("admin"))
    assert telling("team") == {}
    assert api.get(f"/v1/alerts/{alert['id']}", headers=bearer("team")).json()["silenced"]


def test_a_token_that_is_not_shown_a_models_kpis_does_not_erase_them(open_api):
    api = open_api(tokens=[*TOKENS, {"name": "own", "token": "own-token", "role": "admin", "models": ["loans"]}])
    api.put("/v1/models/loans", json={"kpis": ["revenue"]}, headers=bearer("admin"))
    settings = api.get("/v1/models/loans", headers=bearer("own")).json()["settings"]
    assert settings["kpis"] is None
    api.put("/v1/models/loans", json=settings | {"owner": "us"}, headers=bearer("own")).raise_for_status()
    settings = api.get("/v1/models/loans", headers=bearer("admin")).json()["settings"]
    assert (settings["owner"], settings["kpis"]) == ("us", ["revenue"])
