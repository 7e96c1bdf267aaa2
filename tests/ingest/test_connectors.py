"""What model servers take and answer, and SageMaker's record of it."""

import base64
import json
from datetime import UTC, datetime

import pytest

from driftline.domain.times import rfc3339
from driftline.ingest import BadInput, Dialect, read_body, read_file
from driftline.ingest.connectors.payloads import input_rows, joined, output_rows
from driftline.ingest.files import file_parts, files_in

NOW = datetime(2025, 12, 1, tzinfo=UTC)
NAMES = {"inputs": ["age", "income"]}
PEOPLE = [{"age": 41, "income": 0.1}, {"age": 29, "income": 2.5}]


def tensor(name, shape, data, datatype="FP64"):
    return {"name": name, "shape": shape, "datatype": datatype, "data": data}


INPUTS = {
    "V1 lists": ({"instances": [[41, 0.1], [29, 2.5]]}, NAMES),
    "V1 under inputs": ({"inputs": [[41, 0.1], [29, 2.5]]}, NAMES),
    "V1 objects": ({"instances": PEOPLE}, {}),
    "V1 objects keep their names": ({"instances": PEOPLE}, {"inputs": ["income", "age"]}),
    "V1 columns": ({"inputs": {"age": [41, 29], "income": [[0.1], [2.5]]}}, {}),
    "V1 frame as lists": ({"inputs": [{"age": [41, 29], "income": [0.1, 2.5]}]}, {}),
    "V1 frame as lists, with names": ({"inputs": [{"age": [41, 29], "income": [0.1, 2.5]}]}, NAMES),
    "V1 frame as records": ({"instances": [PEOPLE]}, {}),
    "V1 frames of one record": ({"instances": [[person] for person in PEOPLE]}, {}),
    "V1 frame with its index": ({"instances": [{"age": {"17": 41, "3": 29}, "income": {"3": 2.5, "17": 0.1}}]}, {}),
    "V2 flat": ({"inputs": [tensor("input-0", [2, 2], [41, 0.1, 29, 2.5])]}, NAMES),
    "V2 nested": ({"inputs": [tensor("input-0", [2, 2], [[41, 0.1], [29, 2.5]])]}, NAMES),
    "V2 32-bit": ({"inputs": [tensor("x", [2, 2], [41, 0.10000000149011612, 29, 2.5], "FP32")]}, NAMES),
    "V2 a tensor each": ({"inputs": [tensor("income", [2, 1], [0.1, 2.5]), tensor("age", [2], [41, 29])]}, NAMES),
    "MLflow": ({"dataframe_split": {"columns": ["age", "income"], "data": [[41, 0.1], [29, 2.5]]}}, {}),
}


@pytest.mark.parametrize(("payload", "settings"), INPUTS.values(), ids=list(INPUTS))
def test_every_form_of_request_gives_the_same_features(payload, settings):
    rows = input_rows(payload, "c", Dialect(**settings))
    assert rows == [{"id": f"c:{at}", "features": person} for at, person in enumerate(PEOPLE)]


@pytest.mark.parametrize(
    ("payload", "features"),
    [
        ({"instances": [[41, "east"]]}, {"x0": 41, "x1": "east"}),
        ({"a": {"17": 5.1}}, {"a": 5.1}),
        ({"instances": [{"address": {"region": "east"}}]}, {"address": {"region": "east"}}),
        ({"instances": ["some text"]}, {"x0": "some text"}),
        ({"inputs": [tensor("a", [1, 2], [1, 2]), tensor("b", [1], [3])]}, {"a.0": 1, "a.1": 2, "b": 3}),
        ({"instances": [{"score": 710, "tags": ["a", "b"]}]}, {"score": 710, "tags": ["a", "b"]}),
        ({"instances": [{"image": {"b64": "AAAA"}, "camera": "front"}]}, {"camera": "front"}),
        ({"inputs": [tensor("image", [1, 64, 64], [0] * 4096)]}, {}),
    ],
)
def test_inputs_need_no_settings(payload, features):
    assert input_rows(payload, "c", Dialect()) == [{"id": "c", "features": features}]


PROBA = {"proba": {"0": 0.2, "1": 0.8}}
ONNX = [tensor("label", [1], [1]), tensor("probabilities", [1, 2], [0.2, 0.8])]
OUTPUTS = {
    "a class": ([1], {}, {"prediction": 1}),
    "an amount": ([[0.8]], {}, {"prediction": 0.8}),
    "a binary model's fraction": ([0.8], {"fraction_is_score": True}, {"score": 0.8}),
    "a named score": ([0.8], {"outputs": ["score"]}, {"score": 0.8}),
    "probabilities": ([[0.2, 0.8]], {}, PROBA),
    "named probabilities": ([[0.2, 0.8]], {"outputs": ["proba.no", "proba.yes"]}, {"proba": {"no": 0.2, "yes": 0.8}}),
    "classes as keys": ([{"no": 0.2, "yes": 0.8}], {}, {"proba": {"no": 0.2, "yes": 0.8}}),
    "ONNX": (ONNX, {}, {"prediction": 1} | PROBA),
    "ONNX, named": (ONNX, {"outputs": ["proba.a", "proba.b"]}, {"prediction": 1, "proba": {"a": 0.2, "b": 0.8}}),
    "any one tensor": ([tensor("output-0", [1], [3])], {}, {"prediction": 3}),
    "a tensor without rows": ([tensor("y", [2], [0.2, 0.8])], {"outputs": ["proba.0", "proba.1"]}, PROBA),
    "linear learner": ([{"score": 0.4, "predicted_label": 0}], {}, {"score": 0.4, "prediction": 0}),
    "linear learner's amount": ([{"score": 30.4}], {"numeric_target": True}, {"prediction": 30.4}),
    "a confidence is no score": ([{"label": "NEGATIVE", "score": 0.98}], {}, {"prediction": "NEGATIVE"}),
    "the team's names": ([{"y": 1, "ms": 7}], {"columns": {"prediction": "y"}}, {"prediction": 1}),
}


@pytest.mark.parametrize(("outputs", "settings", "row"), OUTPUTS.values(), ids=list(OUTPUTS))
def test_outputs_become_our_fields(outputs, settings, row):
    assert output_rows({"outputs": outputs}, "c", Dialect(**settings)) == [{"id": "c"} | row]


@pytest.mark.parametrize(
    ("outputs", "settings", "advice"),
    [
        ([[-1.3, 2.2]], {}, "outputs:"),
        ([[0.2, 0.8]], {"outputs": ["score"]}, "2 values, and `outputs:` has 1"),
        ([{"y": 1, "ms": 7}], {}, "columns:"),
        ([tensor("y", [2, 2], [1, 2, 3])], {}, "shape"),
        ([tensor("y", [10**12], [])], {}, "shape"),
        ([{"name": "y", "datatype": "FP32", "shape": [1]}], {}, "binary"),
        ([], {}, "no rows"),
    ],
)
def test_outputs_that_could_mean_anything_are_refused(outputs, settings, advice):
    with pytest.raises(BadInput, match=advice):
        output_rows({"outputs": outputs}, "c", Dialect(**settings))


@pytest.mark.parametrize(
    ("request_", "response", "id"),
    [
        ({"instances": [[1]]}, {"predictions": [1]}, "call"),
        ({"instances": [[1]]}, {"predictions": [1], "id": "server"}, "server"),
        ({"instances": [[1]], "id": "caller"}, {"predictions": [1], "id": "server"}, "caller"),
        ({"instances": [{"loan": 7, "age": 1}], "id": "caller"}, {"predictions": [1]}, "7"),
    ],
)
def test_the_id_is_the_one_that_the_caller_knows_best(request_, response, id):
    dialect = Dialect(columns={"id": "loan"})
    [row] = joined(input_rows(request_, "call", dialect), output_rows(response, "call", dialect), "call")
    assert row["id"] == id


def side(data, form="text/csv", encoding="CSV"):
    data = base64.b64encode(data.encode()).decode() if encoding == "BASE64" else data
    return {"observedContentType": form, "data": data, "encoding": encoding}


def captured(question, answer, **about):
    about = {"eventId": "e", "inferenceTime": "2025-03-17T15:00:00Z"} | about
    sides = {"endpointInput": question, "endpointOutput": answer}
    return {"captureData": sides, "eventMetadata": about, "eventVersion": "0"}


def read(*lines, kind="predictions"):
    body = "\n".join(map(json.dumps, lines)).encode()
    return read_body(body, "application/x-ndjson", None, kind, Dialect(**NAMES, outputs=["score"]), NOW)


def built_in(*features):
    return side(json.dumps({"instances": [{"data": {"features": each}} for each in features]}), encoding="JSON")


SCORES = side(json.dumps({"scores": [{"score": 0.75}, {"score": 0.25}]}), encoding="JSON")
CAPTURES = {
    "built-in, dense": (built_in({"values": [41, 0.1]}, [29, 2.5]), SCORES),
    "built-in, sparse": (built_in({"keys": [1, 0], "shape": [2], "values": [0.1, 41]}, {"values": [29, 2.5]}), SCORES),
    "an id that the server made up": (
        side("41,0.1\n29,2.5"),
        side(json.dumps({"id": "made-up", "predictions": [0.75, 0.25]}), encoding="JSON"),
    ),
    "CSV": (side("41,0.1\n29,2.5\n"), side("0.75\n0.25\n", "text/csv; charset=utf-8")),
    "scores on one line": (side("41,0.1\r\n29,2.5"), side("0.75,0.25")),
    "base64": (side("41,0.1\n29,2.5", encoding="BASE64"), side("[0.75, 0.25]", "application/json", "BASE64")),
    "JSON": (
        side(json.dumps({"instances": [{"features": [41, 0.1]}, {"features": [29, 2.5]}]}), encoding="JSON"),
        side(json.dumps({"predictions": [{"score": 0.75}, {"score": 0.25}]}), encoding="JSON"),
    ),
    "JSON Lines": (side("\n".join(map(json.dumps, PEOPLE)), encoding="JSON"), side("0.75\n0.25", encoding="JSON")),
}


@pytest.mark.parametrize(("question", "answer"), CAPTURES.values(), ids=list(CAPTURES))
def test_a_capture_gives_what_our_own_rows_would(question, answer):
    time = {"timestamp": "2025-03-17T15:00:00Z"}
    same = [{"id": "mine:0", "score": 0.75} | time | PEOPLE[0], {"id": "mine:1", "score": 0.25} | time | PEOPLE[1]]
    assert read(captured(question, answer, inferenceId="mine")) == read(*same)


def test_an_anomaly_score_of_one_vector_needs_no_settings():
    question, answer = {"data": {"features": {"values": [41, 0.1]}}}, {"scores": [{"score": 2.4}]}
    body = json.dumps(captured(*(side(json.dumps(data), encoding="JSON") for data in (question, answer)))).encode()
    [row] = read_body(body, "application/json", None, "predictions", Dialect(), NOW).table.to_pylist()
    assert (row["prediction"], row["number:x0"], row["number:x1"]) == ("2.4", 41, 0.1)


@pytest.mark.parametrize(
    ("data", "labels"),
    [
        ('{"label": 1}', ["1"]),
        ({"Label": 1, "by": "ann"}, ["1"]),
        ('{"churned": true}', ["true"]),
        ('[{"label": 1}, {"label": 0}]', ["1", "0"]),
        ('{"a": 1, "b": 0}', []),
    ],
)
def test_ground_truth_may_be_json(data, labels):
    batch = read(
        {"groundTruthData": {"data": data, "encoding": "JSON"}, "eventMetadata": {"eventId": "e"}}, kind="labels"
    )
    assert batch.table["label"].to_pylist() == labels
    assert ["columns:" in error.detail for error in batch.errors] == ([] if labels else [True])


def test_a_batch_transforms_manifest_is_refused_by_name(tmp_path):
    (path := tmp_path / "job.json").write_text('[{"prefix": "s3://bucket/loans/"}, "part-0.csv.out"]')
    with pytest.raises(BadInput, match="manifest of a SageMaker batch transform"):
        read_body(path.read_bytes(), "application/json", None, "predictions", Dialect(), NOW)
    with pytest.raises(BadInput, match="manifest of a SageMaker batch transform"):
        list(file_parts(path, "predictions"))


def test_a_capture_that_cannot_be_read_costs_only_its_line():
    batch = read(
        captured(side("41,0.1"), None),
        captured(side("41,0.1,7"), side("0.5")),
        captured(side("41,0.1"), {"data": "not base64", "encoding": "BASE64"}),
        {"score": 0.5},
        captured(None, side("0.1"), eventId="no input"),
        captured(side("....", "image/png", "BASE64"), side("0.2"), eventId="image"),
    )
    assert batch.table["id"].to_pylist() == ["no input", "image"]
    assert [error.row for error in batch.errors] == [1, 2, 3, 4]
    assert "capture responses" in batch.errors[0].detail
    with pytest.raises(BadInput, match="send them as predictions"):
        read(captured(None, side("0.1")), kind="labels")


def test_ground_truth_was_known_by_the_end_of_its_folders_hour(tmp_path):
    (folder := tmp_path / "2025/03/18/09").mkdir(parents=True)
    line = {"groundTruthData": {"data": "1", "encoding": "CSV"}, "eventMetadata": {"eventId": "007"}}
    for name in ("labels.jsonl", ".copy.jsonl", "_SUCCESS", "notes.txt"):
        (folder / name).write_text(json.dumps(line))
    [file] = files_in([tmp_path])
    [(_, batch)] = read_file(file, "labels", lambda _: Dialect(columns={"id": "loan"}), NOW)
    [row] = batch.table.to_pylist()
    assert (row["id"], row["label"], rfc3339(row["timestamp"])) == ("007", "1", "2025-03-18T09:59:59Z")
