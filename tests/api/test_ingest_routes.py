import gzip
import json

import pytest

from driftline.store.errors import LimitReached, StoreUnavailable
from serving import CSV

JSON = {"content-type": "application/json"}


def counts(response) -> tuple[int, int, int]:
    return tuple(response.json()[key] for key in ("accepted", "duplicates", "rejected"))


def rows(count: int) -> list[dict]:
    return [{"prediction": number % 2} for number in range(count)]


def reference_rows(api, model: str) -> dict:
    events = api.service.core.events
    return {stored.version: events.reference(model, stored, 1000)[1] for stored in events.references(model)}


def test_a_bad_row_is_named_and_costs_no_good_row(api):
    response = api.post("/v1/models/mixed/predictions", json=[{"id": 1, "score": 0.2}, {"id": 2, "score": 83}])
    assert (response.status_code, counts(response)) == (200, (1, 0, 1))
    assert [(error["row"], error["field"]) for error in response.json()["errors"]] == [(2, "score")]
    assert api.get("/v1/models/mixed/summary").json()["predictions"] == 1


def test_no_usable_row_is_a_problem_with_the_same_counts_and_makes_no_model(api):
    response = api.post("/v1/models/hopeless/predictions", json=[{"score": 83}])
    assert (response.status_code, counts(response)) == (422, (0, 0, 1))
    assert response.headers["content-type"] == "application/problem+json"
    assert api.get("/v1/models/hopeless").status_code == 404


def test_an_idempotency_key_counts_a_retry_once_but_never_drops_other_rows(api):
    def send(count: int, compressed_at: int):
        body = gzip.compress(json.dumps(rows(count)).encode(), mtime=compressed_at)
        headers = JSON | {"idempotency-key": "k", "content-encoding": "gzip"}
        return counts(api.post("/v1/models/keyed/predictions", content=body, headers=headers))

    assert [send(2, 1), send(2, 2), send(3, 3)] == [(2, 0, 0), (0, 2, 0), (3, 0, 0)]


@pytest.mark.parametrize(
    ("headers", "body", "status"),
    [
        ({"content-type": "text/plain"}, b'{"prediction": 1}', 415),
        ({}, b'{"prediction": 1}', 415),
        (JSON, b"", 400),
        (JSON | {"content-encoding": "gzip"}, b"not gzip", 400),
        (JSON, b"[]", 422),
    ],
)
def test_an_unreadable_body_is_a_problem(api, headers, body, status):
    response = api.post("/v1/models/unread/predictions", content=body, headers=headers)
    assert response.status_code == response.json()["status"] == status


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_is_bounded_whether_or_not_it_states_its_length(api, monkeypatch, chunked):
    monkeypatch.setattr("driftline.api.intake.MAX_BODY_BYTES", 100)
    body = b"prediction\n" + b"1\n" * 100
    assert (
        api.post("/v1/models/big/predictions", content=iter([body]) if chunked else body, headers=CSV).status_code
        == 413
    )


@pytest.mark.parametrize(("error", "status"), [(StoreUnavailable, 503), (LimitReached, 413), (RuntimeError, 500)])
def test_a_failed_write_is_never_acknowledged(api, monkeypatch, error, status):
    def refuse(_):
        raise error("inner detail")

    monkeypatch.setattr(api.service.core.events, "write", refuse)
    response = api.post("/v1/models/full/predictions", json=rows(1))
    assert response.status_code == response.json()["status"] == status
    assert ("retry-after" in response.headers) == (status == 503)
    assert ("inner detail" in response.text) == (status == 413)


def test_a_reference_in_parts_replaces_the_old_one_only_when_complete(api):
    route = "/v1/models/parts/reference"
    api.put(route, json=rows(4))
    api.put(f"{route}?upload=u1&part=2&last=true", json=rows(5))
    assert reference_rows(api, "parts") == {None: 4}
    api.put(f"{route}?upload=u1&part=1&last=false", json=rows(6))
    assert reference_rows(api, "parts") == {None: 11}

    assert api.put(route, json=[{"score": 83}]).status_code == 422
    assert api.put(f"{route}?part=2", json=rows(1)).status_code == 422
    api.put(f"{route}?version=v2", json=rows(3))
    assert reference_rows(api, "parts") == {None: 11, "v2": 3}


def test_a_part_without_a_usable_row_leaves_no_gap(api):
    api.put("/v1/models/gappy/reference?upload=u1&part=1", json=[{"score": 83}])
    api.put("/v1/models/gappy/reference?upload=u1&part=2&last=true", json=rows(5))
    assert reference_rows(api, "gappy") == {None: 5}


def test_settings_decide_how_rows_are_read(api):
    api.put("/v1/models/mapped", json={"columns": {"prediction": "y_pred"}}).raise_for_status()
    assert counts(api.post("/v1/models/mapped/predictions", json={"y_pred": 1})) == (1, 0, 0)


def test_names_may_hold_spaces_and_unicode_and_a_kpi_slashes(api):
    api.post("/v1/models/Kredit prüfung/predictions", json=rows(1))
    api.post("/v1/kpis", json={"name": "EU/Umsatz €", "value": 3})
    assert api.get("/v1/models/Kredit prüfung").json()["name"] == "Kredit prüfung"
    assert api.get("/v1/kpis/EU/Umsatz €").json()["name"] == api.get("/v1/kpis/EU%2FUmsatz €").json()["name"]
    assert api.post("/v1/kpis/EU/Umsatz €/accept").json() == {"resolved": []}
    assert api.delete("/v1/kpis/EU/Umsatz €").status_code == 204
    assert api.get("/v1/kpis").json()["items"] == []
    assert api.post("/v1/models/a%1Bb/predictions", json=rows(1)).status_code == 400


def test_another_models_reference_gets_409_unless_it_is_forced(api):
    route = "/v1/models/lender/reference"
    assert api.put(route, json=[{"prediction": n % 2, "age": n, "income": n} for n in range(50)]).status_code == 200
    weather = [{"prediction": n + 0.5, "humidity": n} for n in range(50)]
    refused = api.put(route, json=weather)
    assert refused.status_code == 409
    assert all(words in refused.json()["detail"] for words in ("'income'", "'humidity'", "numbers", "force=true"))
    assert api.put(route, json=weather, params={"force": True}).json()["accepted"] == 50
