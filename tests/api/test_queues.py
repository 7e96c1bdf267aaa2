"""Heavy reads take turns, and nothing urgent waits for them."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from fastapi import HTTPException

from driftline.api.queues import CAPACITIES, Capacity, ReadQueue
from driftline.api.routes import models
from driftline.store.events import EventStore
from driftline.store.state.timelines import PointTable
from serving import address, eventually, operations, raise_alert

HEAVY = [
    *((EventStore, name) for name in ("predictions", "labelled", "labelled_batches", "rows_by_id", "version_sample")),
    (PointTable, "between"),
]


@pytest.fixture(scope="module")
def alert(api, now):
    api.post("/v1/kpis", json={"name": "orders", "value": 3, "timestamp": "2025-03-19T10:00:00Z"})
    return raise_alert(api, now)


def test_no_route_reads_rows_or_series_without_a_turn(api, alert, monkeypatch):
    for name in CAPACITIES:
        monkeypatch.setitem(api.app.state.queues, name, ReadQueue(name, Capacity(0, 0)))
    for owner, name in HEAVY:
        monkeypatch.setattr(owner, name, None)
    statuses = {path: api.get(address(path, alert)).status_code for _, path, _ in operations(api, "GET")}
    assert [path for path, status in statuses.items() if status not in (200, 429)] == []
    assert {statuses[f"/v1/models/{{model}}/{end}"] for end in ("summary", "export", "versions/compare")} == {429}
    assert {statuses[path] for path in ("/readyz", "/metrics", "/v1/alerts", "/v1/incidents")} == {200}


def test_summaries_wait_their_turn_while_everything_else_is_answered(api, alert, monkeypatch):
    capacity, release, started, summarise = CAPACITIES["summaries"], threading.Event(), [], models.summarise

    def held_up(*arguments):
        started.append(1)
        release.wait()
        return summarise(*arguments)

    monkeypatch.setattr(models, "summarise", held_up)
    with ThreadPoolExecutor(room := capacity.running + capacity.waiting) as pool:
        try:
            asked = [pool.submit(api.get, "/v1/models/loans/summary") for _ in range(room)]
            eventually(lambda: started and api.app.state.queues["summaries"].waiting == capacity.waiting)
            refused = api.get("/v1/models/loans/summary")
            assert (refused.status_code, refused.headers["retry-after"]) == (429, "5")
            assert api.get("/v1/charts/models/loans").status_code == 200
            assert api.post("/v1/models/other/predictions", json={"prediction": 1}).status_code == 200
            assert len(started) == capacity.running
        finally:
            release.set()
    assert {each.result().json()["predictions"] for each in asked} == {480}


def test_probes_scrapes_and_ingest_need_none_of_the_threads_that_reads_use(api, alert, monkeypatch):
    release, started, threads = threading.Event(), [], 40  # As many as the web framework has.

    def held_up(*_):
        started.append(1)
        release.wait()

    monkeypatch.setattr(api.service, "incident", held_up)
    with ThreadPoolExecutor(threads + 4) as pool:
        try:
            for _ in range(threads):
                pool.submit(api.get, "/v1/incidents/any")
            eventually(lambda: len(started) == threads)
            urgent = [pool.submit(api.get, route) for route in ("/healthz", "/readyz", "/metrics")]
            urgent.append(pool.submit(api.post, "/v1/models/other/labels", json={"id": 1, "label": 1}))
            assert [each.result(120).status_code for each in urgent] == [200] * 4
        finally:
            release.set()


def test_a_request_does_not_wait_for_ever_and_leaves_its_place():
    async def story():
        queue = ReadQueue("exports", Capacity(1, 1, longest_wait=0.01))
        async with queue.turn():
            with pytest.raises(HTTPException, match="behind other exports"):
                await queue.turn().__aenter__()
        async with queue.turn():
            assert queue.waiting == 0

    asyncio.run(story())
