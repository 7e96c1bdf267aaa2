"""Many senders at once: each gets its own answer, and too many get 429."""

import asyncio
import json
import threading
from contextlib import contextmanager

import httpx
import pytest

from driftline.domain.rows import MAX_FEATURES

JSON = {"content-type": "application/json"}


def run(api, story):
    async def told():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(api.app), base_url=str(api.base_url)) as client:
            return await story(client)

    return asyncio.run(told())


@contextmanager
def slow_disk(api):
    api.service.core.events._writer.submit((done := threading.Event()).wait)
    try:
        yield
    finally:
        done.set()


def test_posts_that_are_stored_together_get_their_own_answers(api, monkeypatch):
    keyed = ([{"prediction": 1}] * 2, {"idempotency-key": "k"})
    posts = [({"id": number // 2, "prediction": 1}, {}) for number in range(40)]
    posts += [keyed, ([{"id": "good", "score": 0.5}, {"score": 83}], {}), keyed, ({"id": "bad"}, {}), ("text", {})]
    writes, write = [], api.service.core.events.write
    monkeypatch.setattr(api.service.core.events, "write", lambda rows: writes.append(rows) or write(rows))

    async def story(client):
        sent = [client.post("/v1/models/crowd/predictions", json=body, headers=headers) for body, headers in posts]
        return await asyncio.gather(*sent)

    answers = run(api, story)
    found = [(a.status_code, *map(a.json().get, ("accepted", "duplicates", "rejected"))) for a in answers]
    assert found[:40] == [(200, 1, 0, 0), (200, 0, 1, 0)] * 20
    assert found[40:] == [(200, 2, 0, 0), (200, 1, 0, 1), (200, 0, 2, 0), (422, 0, 0, 1), (400, None, None, None)]
    assert [(error["row"], error["field"]) for error in answers[41].json()["errors"]] == [(2, "score")]
    assert api.get("/v1/models/crowd/summary").json()["predictions"] == 23
    assert len(writes) < 6


def test_a_post_past_a_limit_does_not_fail_the_others_in_its_batch(api):
    api.post("/v1/models/wide/predictions", json={"prediction": 1, "age": 3})
    wide = {"prediction": 1} | {f"f{number}": 1 for number in range(MAX_FEATURES)}

    async def story(client):
        sent = [client.post("/v1/models/wide/predictions", json=body) for body in ({"prediction": 1}, wide)]
        return [answer.status_code for answer in await asyncio.gather(*sent)]

    assert run(api, story) == [200, 413]


def test_overload_is_refused_while_probes_scrapes_and_small_posts_go_on(api, monkeypatch):
    monkeypatch.setattr("driftline.api.middleware.admission.MOST_BYTES", 400_000)
    monkeypatch.setattr("driftline.api.middleware.admission.MODEST_BYTES", 0)
    body, route = json.dumps({"prediction": 1, "note": "x" * 99_000}).encode(), "/v1/models/flood/predictions"

    async def unmeasured():
        yield body

    async def story(client):
        with slow_disk(api):
            waiting = [asyncio.create_task(client.post(route, content=body, headers=JSON)) for _ in range(2)]
            await asyncio.sleep(0.05)
            for content in (body, unmeasured()):
                refused = await client.post(route, content=content, headers=JSON)
                assert (refused.json()["status"], refused.headers["retry-after"]) == (429, "1")
            waiting.append(asyncio.create_task(client.post(route, json={"prediction": 1})))
            assert [(await client.get(path)).status_code for path in ("/healthz", "/readyz", "/metrics")] == [200] * 3
        answers = [*await asyncio.gather(*waiting), await client.post(route, content=body, headers=JSON)]
        assert [answer.status_code for answer in answers] == [200] * 4

    run(api, story)
    assert api.get("/v1/models/flood/summary").json()["predictions"] == 4
    assert api.app.state.refused[429] == 2


def test_a_body_that_stalls_gives_up_its_room(api, monkeypatch):
    monkeypatch.setattr("driftline.api.middleware.admission._STALL_SECONDS", 0.01)

    async def stalling():
        yield b"["
        await asyncio.Event().wait()

    answer = run(api, lambda client: client.post("/v1/kpis", content=stalling(), headers=JSON))
    assert answer.status_code == 408


@pytest.fixture(scope="module")
def guarded(open_api):
    roles = {
        "loans": {"role": "ingest", "models": ["loans"]},
        "read": {"role": "read"},
        "operator": {"role": "operator"},
    }
    return open_api(tokens=[{"name": name, "token": name * 10} | rest for name, rest in roles.items()])


@pytest.mark.parametrize(
    ("token", "route", "status"),
    [
        ("loans", "loans/predictions", 200),
        ("loans", "fraud/predictions", 403),
        ("unknown", "loans/predictions", 401),
        ("read", "loans/labels", 403),
        ("operator", "loans/predictions", 403),
        ("operator", "loans/labels", 200),
    ],
)
def test_a_small_post_needs_the_same_token_as_any_other(guarded, token, route, status):
    row, headers = {"id": "a", "prediction": 1, "label": 1}, {"authorization": f"Bearer {token * 10}"}
    assert guarded.post(f"/v1/models/{route}", json=row, headers=headers).status_code == status
