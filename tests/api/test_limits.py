"""Each stated limit: the last that fits is taken, and the first that does not is refused in words that name it."""

import io
import json

import pyarrow.parquet as pq
import pytest

from driftline.api import pairing
from driftline.api.middleware import admission
from driftline.domain import rows, sources
from driftline.ingest import Dialect, TooLarge, limits, read_body
from driftline.ingest.connectors.payloads import input_rows
from driftline.ingest.limits import MIB
from driftline.store.events import column_policy
from manual import manual_page

STATED = {
    "Body, before": f"{limits.MAX_BODY_BYTES // MIB} MiB",
    "Parquet or Arrow body": f"{limits.MAX_DECODED_BYTES // MIB} MiB",
    "Rows in a body": limits.MAX_BODY_ROWS,
    "distinct fields": limits.MAX_CELLS,
    "One row": f"{limits.MAX_ROW_BYTES // MIB} MiB",
    "Rows in one KServe": limits.MAX_CALL_ROWS,
    "Values in one such": limits.MAX_CALL_VALUES,
    "Features of a model": rows.MAX_FEATURES,
    "Classes in a model's": rows.MAX_CLASSES,
    "| Models": sources.MAX_MODELS,
    "| KPIs": sources.MAX_KPIS,
    "text of a feature": limits.MAX_TEXT_LENGTH,
    "in an `id`": limits.MAX_ID_LENGTH,
    "in a class": rows.MAX_NAME_LENGTH,
    "`embedding`": limits.MAX_EMBEDDING,
    "nested objects": limits.MAX_DEPTH,
    "Bodies of rows": f"{admission.MOST_BYTES // MIB} MiB",
    "Features that get": column_policy.FREE_FEATURES,
    "other half": f"{pairing.MAX_WAITING_BYTES // MIB} MiB",
}


def test_the_manual_states_the_limits_that_hold():
    lines = manual_page("limits.md").splitlines()
    for words, limit in STATED.items():
        [line] = [line for line in lines if words in line]
        assert line.split(" | ")[1].strip(" |") == (limit if isinstance(limit, str) else f"{limit:,}")


def nested(levels):
    return json.loads('{"a":' * levels + "1" + "}" * levels)


OF_A_ROW = {
    "text": (limits.MAX_TEXT_LENGTH, lambda size: {"note": "x" * size}),
    "id": (limits.MAX_ID_LENGTH, lambda size: {"id": "x" * size}),
    "class": (rows.MAX_NAME_LENGTH, lambda size: {"prediction": "x" * size}),
    "version": (rows.MAX_NAME_LENGTH, lambda size: {"version": "x" * size}),
    "name": (rows.MAX_NAME_LENGTH, lambda size: {"x" * size: 1}),
    "embedding": (limits.MAX_EMBEDDING, lambda size: {"embedding": [0.5] * size}),
    "nesting": (limits.MAX_DEPTH, nested),
}


@pytest.mark.parametrize(("limit", "make"), OF_A_ROW.values(), ids=list(OF_A_ROW))
def test_a_row_past_a_limit_is_refused_alone(api, limit, make):
    answer = api.post("/v1/models/rows/predictions", json=[{"score": 1} | make(size) for size in (limit, limit + 1)])
    [error] = answer.json()["errors"]
    assert (answer.json()["accepted"], error["row"]) == (1, 2)
    assert f"{limit:,}" in error["detail"]


@pytest.mark.parametrize(("field", "limit"), [("features", rows.MAX_FEATURES), ("proba", rows.MAX_CLASSES)])
def test_a_models_columns_are_limited_across_requests(api, field, limit):
    url = f"/v1/models/wide {field}/predictions"
    assert api.post(url, json={"score": 1, field: {f"c{at}": 0 for at in range(limit)}}).status_code == 200
    refused = api.post(url, json={"score": 1, field: {"one more": 0}})
    assert (refused.status_code, f"{limit:,}" in refused.text) == (413, True)
    assert api.post(url, json={"score": 1, field: {"c0": 0}}).json()["accepted"] == 1


def test_kpis_are_limited(api):
    points = [{"name": f"k{at}", "value": 1} for at in range(sources.MAX_KPIS + 1)]
    assert api.post("/v1/kpis", json=points[:-1]).json()["accepted"] == sources.MAX_KPIS
    refused = api.post("/v1/kpis", json=points[-1])
    assert (refused.status_code, f"{sources.MAX_KPIS:,}" in refused.text) == (413, True)
    assert api.post("/v1/kpis", json=points[0]).status_code == 200


def test_models_are_limited_and_deleting_one_makes_room(open_api, monkeypatch):
    for module in ("driftline.core", "driftline.store.events.database"):
        monkeypatch.setattr(f"{module}.MAX_MODELS", 2)
    api = open_api()

    def post(model):
        return api.post(f"/v1/models/{model}/predictions", json={"score": 1}).status_code

    assert [post(model) for model in "abca"] == [200, 200, 413, 200]
    assert "delete one" in api.put("/v1/models/c", json={}).json()["detail"]
    api.delete("/v1/models/a")
    assert post("c") == 200


def test_no_row_is_refused_for_a_new_class_category_or_version(api):
    many = [{"prediction": f"c{at}", "version": f"v{at}", "city": f"x{at}"} for at in range(3000)]
    assert api.post("/v1/models/many/predictions", json=many).json()["accepted"] == 3000
    assert api.get("/v1/models/many/summary").json()["predictions"] == 3000


@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_an_endless_row_is_refused(form, now):
    body = b'{"score": 1}\n' + b"x" * (limits.MAX_ROW_BYTES + 1)
    with pytest.raises(TooLarge, match="8 MiB"):
        read_body(body, f"application/{form}", None, "predictions", Dialect(), now)


def test_a_bodys_rows_are_limited(now, monkeypatch):
    monkeypatch.setattr("driftline.ingest.bodies.MAX_BODY_ROWS", 2)
    with pytest.raises(TooLarge, match="2 rows"):
        read_body(b"score\n1\n1\n1\n", "text/csv", None, "predictions", Dialect(), now)


def test_a_model_servers_call_is_limited(monkeypatch):
    monkeypatch.setattr("driftline.ingest.connectors.payloads.MAX_CALL_VALUES", 5)
    for instances, limit in (([1] * (limits.MAX_CALL_ROWS + 1), "100,000"), ([[1, 2, 3]] * 2, "5 values")):
        with pytest.raises(TooLarge, match=limit):
            input_rows({"instances": instances}, "call", Dialect())


def test_one_off_feature_names_do_not_fill_a_models_limit_and_are_exported(api):
    url = "/v1/models/one-offs/predictions"
    for start in (0, 1500):
        sent = [{"prediction": 1, "age": 3, f"seen_{n}": n} for n in range(start, start + 1500)]
        assert api.post(url, json=sent).json()["accepted"] == 1500
    assert api.post(url, json=[{"prediction": 1, "age": 3, "income": 7}] * 20).json()["accepted"] == 20
    assert list(api.get("/v1/models/one-offs/summary").json()["features"]) == ["age", "income"]

    export = api.get("/v1/models/one-offs/export").content
    cells = pq.read_table(io.BytesIO(export))["features"].drop_null().to_pylist()
    assert list(map(json.loads, cells)) == [{f"seen_{n}": n} for n in range(3000)]
