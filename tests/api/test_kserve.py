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
from driftline.domain.rows import MAX_FEATURES
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER
from driftline.store.errors import StoreUnavailable
from driftline.store.state.kserve_events import KServeEvents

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
            return state.kserve_events.size()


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


def test_events_are_paired_in_either_order_and_across_a_restart(kserve):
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
        patch.setattr(KServeEvents, "remove", crash)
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


def test_a_bad_call_costs_no_other_and_is_counted_and_logged(kserve):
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


RANDOM_UUID = "3f2b8c1e-9d4a-4e7b-a1c5-6f0d2e8b9a47"


@pytest.mark.parametrize(
    ("call", "query", "body", "id"),
    [
        ("order-17", "", {}, "order-17"),
        ("order-18", "", {"id": "in-the-body"}, "in-the-body"),
        (RANDOM_UUID, "&id=ce-id", {}, RANDOM_UUID),
        (RANDOM_UUID, "", {}, "made-by-the-server"),
    ],
)
def test_labels_join_a_v2_call_by_the_id_that_its_caller_knows(kserve, call, query, body, id):
    kserve.model, admin = f"v2-{id}", {"authorization": "Bearer admin-token"}
    tensors = [{"name": "x", "shape": [1], "datatype": "INT64", "data": [1]}]
    kserve.logs("request", {"inputs": tensors} | body, call, query=query)
    kserve.logs("response", {"id": "made-by-the-server", "outputs": tensors} | body, call, query=query)
    kserve.api.post(f"/v1/models/{kserve.model}/labels", json={"id": id, "label": 1}, headers=admin)
    assert kserve.rows("id") == [(id,)]
    assert kserve.api.get(f"/v1/models/{kserve.model}/summary", headers=admin).json()["labelled"] == 1


def test_the_response_settles_whether_an_object_of_lists_is_one_row_or_several(kserve):
    for call, answers in (("columns", [1, 0]), ("tensors", [1])):
        kserve.logs("request", {"instances": [{"a": [5.1, 6], "b": [3.5, 3]}]}, call)
        kserve.logs("response", {"predictions": answers}, call)
    assert kserve.rows("id", "number:a", "number:a.1", "number:instance") == [
        ("columns:0", 5.1, None, None),
        ("columns:1", 6, None, None),
        ("tensors", None, 6, None),
    ]


def serves(kserve, minutes, answered):
    """Four calls every two minutes, of which so many have their response logged. Gives the model's alerts."""
    for _ in range(minutes // 2):
        for number in range(4):
            kserve.logs("request", REQUEST, call := f"{kserve.now:%H%M}-{number}")
            if number < answered:
                kserve.logs("response", RESPONSE, call)
        kserve.now += timedelta(minutes=2)
        kserve.service.pairing.settle()
    kserve.service.core.monitor.evaluate_one(Source("model", kserve.model), kserve.now)
    alerts = kserve.api.get(f"/v1/alerts?model={kserve.model}", headers={"authorization": "Bearer admin-token"})
    return [alert for alert in alerts.json()["items"] if alert["subject"] == "responses"]


def test_an_alert_says_that_responses_are_missing_until_they_are_logged(kserve):
    assert serves(kserve, minutes=16, answered=0) == []
    [alert] = serves(kserve, minutes=14, answered=0)
    assert (alert["check"], alert["state"], alert["severity"]) == ("no_data", "firing", "critical")
    assert "responses are missing" in alert["summary"]
    assert "batcher" in alert["summary"]
    kserve.restart(minutes=1)
    assert [each["state"] for each in serves(kserve, minutes=8, answered=4)] == ["firing"]
    assert [(each["id"], each["state"]) for each in serves(kserve, minutes=22, answered=4)] == [
        (alert["id"], "resolved")
    ]


def test_some_failed_calls_and_a_restart_page_nobody(kserve):
    serves(kserve, minutes=14, answered=3)
    serves(kserve, minutes=2, answered=0)
    kserve.restart(minutes=1)
    assert serves(kserve, minutes=20, answered=3) == []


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
    assert kserve.api.post("/v1/models/m/predictions?token=admin-token", json={"score": 1}).is_client_error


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
        assert state.kserve_events.erase(source, ["ann", "nobody"]) == 1
    kserve.logs("response", {"predictions": [1, 0]})
    assert kserve.rows("id", "number:age", "prediction") == [("bob", 29, "0")]
    kserve.logs("request", REQUEST)
    kserve.service.delete(source)
    assert kserve.waiting() == 0
