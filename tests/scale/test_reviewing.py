"""Two people review one model, each through another replica, on real stores."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
from starlette.testclient import TestClient

import servers
from driftline.api.app import create_app
from driftline.api.service import Service
from driftline.config import Config
from driftline.core import Driftline
from stories import DAY, MONDAY

PEOPLE = ("first", "second")
REVIEW = "/v1/models/loans/review"


@pytest.fixture
def people(tmp_path, postgresql):
    with servers.clickhouse() as cluster, contextlib.ExitStack() as stack:
        storage = {"events": cluster.url(), "state": postgresql.url()}
        tokens = [{"name": name, "token": f"{name}-token", "role": "admin"} for name in PEOPLE]
        config, clients = Config.model_validate({"storage": storage, "tokens": tokens}), []
        for name in PEOPLE:
            core = Driftline(config, tmp_path, (MONDAY + DAY).to_pydatetime)
            app = create_app(Service(stack.enter_context(contextlib.closing(core))))
            clients.append(TestClient(app, "http://localhost", headers={"authorization": f"Bearer {name}-token"}))
        yield clients


def test_they_get_different_rows_and_no_answer_is_lost(people):
    def at_once(act):
        with ThreadPoolExecutor(2) as threads:
            return [reply.raise_for_status().json() for reply in threads.map(act, people, (0, 1))]

    rows = [{"id": f"p-{n}", "timestamp": MONDAY.isoformat(), "prediction": 1, "score": 0.9} for n in range(60)]
    people[0].post("/v1/models/loans/predictions", json=rows).raise_for_status()
    queues = [queue["items"] for queue in at_once(lambda api, _: api.get(f"{REVIEW}?strategy=random&limit=20"))]
    assert len({item["id"] for queue in queues for item in queue}) == 40

    # Each labels their own rows, and both label the same five, differently.
    shared = queues[0][:5]
    batches = [queues[0], shared + queues[1]]
    at_once(lambda api, n: api.post(REVIEW, json={"items": [item | {"label": n} for item in batches[n]]}))

    kept, again = at_once(lambda api, _: api.get(f"{REVIEW}/labels"))
    assert kept == again
    assert sorted((each["given_by"], each["id"], each["label"]) for each in kept["items"]) == sorted(
        (PEOPLE[n], item["id"], str(n)) for n in (0, 1) for item in batches[n]
    )
    disputed = people[1].get(f"{REVIEW}/labels?disputed=true").json()["items"]
    assert sorted((each["id"], each["status"]) for each in disputed) == sorted(
        (item["id"], status) for item in shared for status in ("stands", "disagrees")
    )
    right = sum(each["label"] == "1" for each in kept["items"] if each["status"] == "stands")
    for summary in at_once(lambda api, _: api.get("/v1/models/loans/summary")):
        assert (summary["labelled"], summary["metrics"]["accuracy"]) == (40, pytest.approx(right / 40))
