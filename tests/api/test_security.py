import logging

import pytest
import structlog

from driftline.config import Config
from driftline.logs import configure_logs
from serving import SECRET, raise_alert
from standins import ROUTING_KEY

ROLES = ("ingest", "read", "operator", "admin")
HOOK = "http://127.0.0.1:1/private-path"  # Never called: the outbox does not run in these tests.
CONFIG = {
    "tokens": [
        *({"name": role, "token": f"{role}-token", "role": role} for role in ROLES),
        {"name": "team", "token": "team-token", "role": "admin", "models": ["loans"]},
    ],
    "notify": [
        {"type": "webhook", "url": HOOK, "secret": SECRET},
        {"type": "pagerduty", "url": HOOK, "routing_key": ROUTING_KEY},
    ],
    "heartbeat": "http://127.0.0.1:1/private-pulse",
}
WHO_MAY = {
    "POST /v1/models/{model}/predictions": "ingest admin",
    "POST /v1/models/{model}/labels": "ingest operator admin",
    "PUT /v1/models/{model}/reference": "ingest admin",
    "POST /v1/models/{model}/kserve": "ingest",
    "POST /v1/kpis": "ingest admin",
    "POST /v1/events": "ingest admin",
    "GET /v1/alerts/{id}/examples": "operator admin",
    "POST /v1/evaluate": "operator admin",
    "POST /v1/models/{model}/accept": "operator admin",
    "POST /v1/kpis/{kpi}/accept": "operator admin",
    "GET /v1/me": "ingest read operator admin",
    "POST /v1/incidents/{id}/acknowledge": "operator admin",
    "POST /v1/incidents/{id}/accept": "operator admin",
    "DELETE /v1/incidents/{id}/accept": "operator admin",
    "POST /v1/silences": "operator admin",
    "DELETE /v1/silences/{id}": "operator admin",
    "POST /v1/alerts/{id}/feedback": "operator admin",
    "DELETE /v1/alerts/{id}/feedback": "operator admin",
    "POST /v1/deliveries/{id}/retry": "operator admin",
    "POST /v1/models/{model}/reference": "admin",
    "PUT /v1/models/{model}": "admin",
    "GET /v1/models/{model}/export": "operator admin",
    "GET /v1/kpis/{kpi}/export": "operator admin",
    "GET /v1/models/{model}/explanations": "operator admin",
    "GET /v1/models/{model}/review": "operator admin",
    "POST /v1/models/{model}/review": "operator admin",
    "GET /v1/models/{model}/review/labels": "operator admin",
    "POST /v1/models/{model}/erase": "admin",
    "POST /v1/kpis/{kpi}/erase": "admin",
    "POST /v1/backup": "admin",
    "DELETE /v1/models/{model}": "admin",
    "DELETE /v1/kpis/{kpi}": "admin",
}


def bearer(name: str) -> dict:
    return {"authorization": f"Bearer {name}-token"}


@pytest.fixture(scope="module")
def guarded(open_api, now):
    api = open_api(**CONFIG)
    api.headers.update(bearer("admin"))
    api.alerts = {model: raise_alert(api, now, model) for model in ("loans", "secret-model")}
    api.post("/v1/kpis", json={"name": "secret-kpi", "value": 1, "timestamp": "2025-03-19T10:00:00Z"})
    api.post(
        "/v1/events",
        json=[{"text": "ours", "model": "loans"}, {"text": "x", "model": "secret-model"}, {"text": "secret-all"}],
    )
    api.post("/v1/evaluate")
    del api.headers["authorization"]
    return api


def routes(api) -> list[tuple[str, str]]:
    """From the OpenAPI document, so that a new route is tested on arrival."""
    paths = api.get("/openapi.json").json()["paths"]
    return [(method.upper(), path) for path in paths for method in paths[path] if path not in ("/healthz", "/readyz")]


def test_every_route_admits_its_roles_and_no_others(guarded):
    for method, path in routes(guarded):
        allowed = WHO_MAY.get(f"{method} {path}", "read operator admin" if method == "GET" else "")
        url = path.format(model="none", kpi="none", id="none")
        statuses = {name: guarded.request(method, url, headers=bearer(name)).status_code for name in (*ROLES, "wrong")}
        assert [name for name, status in statuses.items() if status not in (401, 403)] == allowed.split(), path
        assert statuses["wrong"] == guarded.request(method, url).status_code == 401


def test_probes_stay_open(guarded):
    assert guarded.get("/healthz").status_code == guarded.get("/readyz").status_code == 200
    assert guarded.get("/metrics").headers["www-authenticate"] == "Bearer"


def test_a_token_for_some_models_cannot_touch_others(guarded):
    for method, path in routes(guarded):
        if "{model}" in path or "{kpi}" in path or (method, path) == ("POST", "/v1/kpis"):
            url = path.format(model="secret-model", kpi="secret-kpi")
            assert guarded.request(method, url, headers=bearer("team")).status_code == 403, path
    for model, status in (("loans", 200), ("secret-model", 403), (None, 403)):
        assert (
            guarded.post("/v1/events", json={"text": "x", "model": model}, headers=bearer("team")).status_code == status
        )
    assert guarded.get(f"/v1/alerts/{guarded.alerts['secret-model']['id']}", headers=bearer("team")).status_code == 404


@pytest.mark.parametrize(
    "route", ["/v1/models", "/v1/kpis", "/v1/alerts", "/v1/incidents", "/v1/events", "/v1/deliveries", "/metrics"]
)
def test_a_token_for_some_models_sees_only_those(guarded, route):
    def shows(name: str, *words: str) -> bool:
        text = guarded.get(route, headers=bearer(name)).raise_for_status().text
        return any(word in text for word in words)

    others = ("secret-", guarded.alerts["secret-model"]["id"])
    assert shows("read", *others)
    assert not shows("team", *others)
    assert shows("team", "loans", guarded.alerts["loans"]["id"]) or route == "/v1/kpis"
    assert not shows("admin", "private-path", SECRET, ROUTING_KEY, "-token")


def test_a_filter_does_not_widen_a_token(guarded):
    assert guarded.get("/v1/alerts?model=secret-model", headers=bearer("team")).json()["items"] == []


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"host": "localhost:9000"}, 200),
        ({"host": "[::1]:8470"}, 200),
        ({"origin": "http://127.0.0.1:8470", "sec-fetch-site": "same-origin"}, 200),
        ({"host": "rebound.example:8470", "sec-fetch-site": "same-origin"}, 403),
        ({"host": "localhost.rebound.example"}, 403),
        ({"host": "[broken"}, 403),
        ({"origin": "https://other.example"}, 403),
        ({"origin": "null"}, 403),
        ({"origin": "http://127.0.0.1:3000"}, 403),
        ({"sec-fetch-site": "same-site"}, 403),
        ({"sec-fetch-site": "cross-site", "sec-fetch-mode": "no-cors"}, 403),
    ],
)
def test_other_sites_can_neither_read_nor_write(api, headers, status):
    for response in (api.get("/v1/alerts", headers=headers), api.post("/v1/evaluate", headers=headers)):
        assert response.status_code == status
        assert "access-control-allow-origin" not in response.headers


def test_a_link_from_another_site_opens_but_its_form_does_not_post(api):
    headers = {"sec-fetch-site": "cross-site", "sec-fetch-mode": "navigate"}
    assert api.get("/v1/alerts", headers=headers).status_code == 200
    assert api.post("/v1/evaluate", headers=headers).status_code == 403


def test_the_external_url_is_ours(open_api):
    api = open_api(external_url="https://Driftline.example/monitor")
    assert api.post("/v1/evaluate", headers={"host": "driftline.example"}).status_code == 200
    assert api.post("/v1/evaluate", headers={"origin": "https://driftline.example"}).status_code == 200


def test_a_secret_in_an_exception_does_not_reach_the_log(capsys, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    configure_logs(Config.model_validate(CONFIG))
    try:
        logging.getLogger("library").error(
            "failed", exc_info=RuntimeError(f"{HOOK} {SECRET} admin-token {ROUTING_KEY} {CONFIG['heartbeat']}")
        )
    finally:
        structlog.reset_defaults()
    assert "RuntimeError: [secret] whsec_[secret] [secret] [secret] [secret]" in capsys.readouterr().err
