"""KServe's inference logger: two events a call, in any order, with no second try."""

import gzip
import json
from datetime import UTC, datetime, timedelta
from urllib.parse import quote

import pytest
from fastapi.testclient import TestClient
from structlog.testing import capture_logs

from driftline.api.app import create_app
from driftline.api.service import Service
from driftline.config import Config
from driftline.core import Driftline
from driftline.rows import MAX_FEATURES
from driftline.sources import Source
from driftline.store.errors import StoreUnavailable
from driftline.store.state.halves import Halves
from driftline.times import FOREVER

TOKENS = {"ingest": "ingest+t\u00f6ken/1", "admin": "admin-token"}
CONFIG = {
    "tokens": [
        *({"name": role, "role": role, "token": token} for role, token in TOKENS.items()),
        {"name": "other", "role": "ingest", "token": "other-token", "models": ["other"]},
    ],
    "models": {"loans": {"inputs": ["id", "age"], "outputs": ["proba.no", "proba.yes"]}},
}
REQUEST, RESPONSE = {"instances": [[41]]}, {"predictions": [1]}


class Cluster:
    def __init__(self, folder):
        self.folder, self.now, self.model = folder, datetime(2025, 3, 19, 12, tzinfo=UTC), None
        self.start()

    def start(self):
        self.service = Service(Driftline(Config.model_validate(CONFIG), self.folder, lambda: self.now, durable=False))
        self.api = TestClient(create_app(self.service), "http://127.0.0.1:8470")

    def restart(self, **down):
        self.service.core.close()
        self.now += timedelta(**down)
        self.start()

    def logs(self, side, body, call="call", token=TOKENS["ingest"], query="", time=None, component="predictor"):
        headers = {
            "ce-specversion": "1.0",
            "ce-type": f"org.kubeflow.serving.inference.{side}",
            "ce-id": call,
            "ce-time": (time or self.now).strftime("%Y-%m-%dT%H:%M:%S.%f000Z"),
            "ce-component": component,
            "content-type": "application/x-www-form-urlencoded",  # KServe passes on what curl sent it.
        }
        url = f"/v1/models/{self.model}/kserve?token={quote(token, safe='')}{query}"
        return self.api.post(url, content=body if isinstance(body, bytes) else json.dumps(body), headers=headers)

    def rows(self, *columns, **after):
        self.now += timedelta(**after)
        self.service.pairing.settle()
        events = self.service.core.events
        tables = (
            events.predictions(self.model, [(0, FOREVER)]) if Source("model", self.model) in events.newest() else []
        )
        rows = [row for table in tables for row in table.to_pylist()]
        return [
            tuple(row.get(name) for name in columns)
            for row in sorted(rows, key=lambda row: (row["id"], row["timestamp"]))
        ]

    def counted(self, outcome, kind="kserve"):
        return sum(count for key, count in self.service.rows.items() if key[1:] == (kind, outcome))

    def waiting(self):
        with self.service.core.state.read() as state:
            return state.halves.weight()


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("data"))
    yield cluster
    cluster.service.core.close()


@pytest.fixture
def kserve(shared, request):
    shared.rows(hours=1)
    shared.model = request.node.originalname
    shared.service.rows.clear()
    return shared


def test_halves_are_paired_in_either_order_and_across_a_restart(kserve):
    kserve.logs("request", REQUEST, "a")
    kserve.logs("response", {"predictions": [0]}, "b")
    kserve.restart(hours=2)
    assert kserve.rows() == []
    kserve.logs("request", {"instances": [[29]]}, "b")
    kserve.logs("response", gzip.compress(json.dumps(RESPONSE).encode()), "a", query="&version=v2")
    assert kserve.rows("id", "number:x0", "prediction", "version") == [("a", 41, "1", "v2"), ("b", 29, "0", None)]
    assert kserve.waiting() == 0


def test_a_v2_call_gives_named_rows_that_take_labels(kserve):
    kserve.model, admin = "loans", {"authorization": "Bearer admin-token"}
    inputs = [{"name": "input-0", "shape": [2, 2], "datatype": "FP32", "data": [7.0, 41, 8.0, 29]}]
    outputs = [{"name": "output-0", "shape": [2, 2], "datatype": "FP32", "data": [[0.2, 0.8], [0.9, 0.1]]}]
    assert kserve.logs("request", {"inputs": inputs}).json() == {"rows": 2}
    kserve.logs("response", {"model_name": "loans", "model_version": "3", "id": "made-up", "outputs": outputs})
    kserve.api.post("/v1/models/loans/labels", json={"id": 7, "label": "yes"}, headers=admin)
    kserve.api.post("/v1/evaluate", headers=admin)
    summary = kserve.api.get("/v1/models/loans/summary", headers=admin).json()
    assert (summary["predictions"], summary["metrics"]["accuracy"], summary["features"]["age"]["mean"]) == (2, 1, 35)
    assert kserve.rows("id", "prediction", "version") == [("7", "yes", "3"), ("8", "no", "3")]


def test_a_lone_response_is_a_prediction_and_a_lone_request_is_counted(kserve):
    kserve.logs("response", RESPONSE, "a")
    kserve.logs("request", REQUEST, "failed")
    kserve.logs("request", REQUEST, "slow")
    assert kserve.rows("id", seconds=30) == []
    assert kserve.rows("id", "number:x0", minutes=9) == [("a", None)]
    kserve.logs("response", RESPONSE, "slow")
    assert kserve.rows("id", "number:x0", minutes=9) == [("a", None), ("slow", 41)]
    assert (kserve.counted("no_request"), kserve.counted("no_response"), kserve.waiting()) == (1, 1, 0)


def test_a_crash_or_a_second_delivery_counts_nothing_twice(kserve, monkeypatch):
    def crash(*_):
        raise StoreUnavailable("between the two stores")

    time = kserve.now
    for side, body in [("request", REQUEST), ("response", RESPONSE)] * 2:
        kserve.logs(side, body)
    with monkeypatch.context() as patch:
        patch.setattr(Halves, "remove", crash)
        assert (kserve.rows("id"), kserve.waiting() > 0) == ([("call",)], True)
    assert kserve.rows("id") == [("call",)]
    kserve.logs("response", RESPONSE, time=time)
    assert (kserve.rows("id", "number:x0", minutes=2), kserve.waiting()) == ([("call", 41)], 0)


def test_a_reused_id_pairs_each_response_with_its_own_request(kserve):
    kserve.logs("request", {"instances": [[1]]})
    kserve.logs("request", {"instances": [[2]]}, component="transformer")
    for age in (3, 4):
        kserve.now += timedelta(seconds=5)
        kserve.logs("request", {"instances": [[age]]})
        kserve.logs("response", {"predictions": [age]})
    assert kserve.rows("number:x0", "prediction") == [(3, "3"), (4, "4")]


def test_a_bad_call_costs_no_other_and_is_counted_and_told(kserve):
    wide = {"instances": [{f"f{number}": 1 for number in range(MAX_FEATURES + 1)}]}
    deep = json.loads('{"a":' * 200 + "1" + "}" * 200)
    calls = {"deep": (deep, RESPONSE)} | {
        "good": (REQUEST, RESPONSE),
        "wide": (wide, RESPONSE),
        "uneven": (REQUEST, {"predictions": [1, 0]}),
    }
    with capture_logs() as logged:
        assert kserve.logs("response", {"predictions": [[-3, 2]]}, "logits").status_code == 400
        assert kserve.logs("request", b'{"inputs": []}\x00\x01', "binary").status_code == 400
        assert kserve.logs("feedback", REQUEST).status_code == 400
        for call, (request, response) in calls.items():
            kserve.logs("request", request, call)
            kserve.logs("response", response, call)
        assert kserve.rows("id") == [("good",)]
    assert (kserve.counted("refused"), kserve.counted("refused", "predictions"), kserve.waiting()) == (3, 4, 0)
    assert ["outputs:" in line["reason"] for line in logged] == [True]


def test_calls_that_predict_nothing_are_ignored(kserve):
    answers = [{"name": "loans", "ready": True}, {"platform": "onnx", "outputs": []}, {"explanations": [1]}]
    assert {kserve.logs("response", body).status_code for body in answers} == {200}
    assert kserve.logs("request", b"").status_code == 200
    assert (kserve.counted("ignored"), kserve.waiting()) == (4, 0)


def test_only_an_ingest_token_is_taken_and_none_is_repeated(kserve):
    tokens = ["", "wrong-token", "admin-token", "other-token", TOKENS["ingest"]]
    with capture_logs() as logged:
        answers = [kserve.logs("request", b"not JSON", token=token) for token in tokens]
    assert [answer.status_code for answer in answers] == [401, 401, 403, 403, 400]
    scrape = kserve.api.get("/metrics", headers={"authorization": "Bearer admin-token"}).text
    assert 'kind="kserve"' in scrape
    assert kserve.counted("refused") == 5
    shown = scrape + str(logged) + "".join(answer.text + str(answer.headers) for answer in answers)
    assert not any(token in shown or quote(token, safe="") in shown for token in tokens[1:])
    assert kserve.api.post("/v1/models/m/predictions?token=admin-token", json={"score": 1}).status_code == 401


def test_past_the_bound_the_oldest_stop_waiting(kserve, monkeypatch):
    monkeypatch.setattr("driftline.api.pairing.MAX_WAITING_BYTES", 5000)
    for number in range(30):
        kserve.now += timedelta(milliseconds=10)
        kserve.logs(*[("response", RESPONSE), ("request", REQUEST)][number % 2], str(number))
        assert kserve.waiting() < 6000
    assert len(kserve.rows("id", hours=1)) == kserve.counted("no_response") == 15


def test_erasing_and_deleting_reach_what_waits(kserve):
    source = Source("model", kserve.model)
    kserve.logs("request", {"instances": [{"id": "ann", "age": 41}, {"id": "bob", "age": 29}]})
    with kserve.service.core.state.write() as state:
        assert state.halves.erase(source, ["ann", "nobody"]) == 1
    kserve.logs("response", {"predictions": [1, 0]})
    assert kserve.rows("id", "number:age", "prediction") == [("bob", 29, "0")]
    kserve.logs("request", REQUEST)
    kserve.service.delete(source)
    assert kserve.waiting() == 0
