import io
import json
import socket
from datetime import timedelta
from pathlib import Path

import httpx
import pandas as pd
import pytest

from driftline.domain.times import wall_clock
from serving import Served, loans

TOKEN = "a-token-for-the-tests"


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("served"), {"tokens": [{"name": "me", "token": TOKEN, "role": "admin"}]}) as it:
        it.client.headers["authorization"] = f"Bearer {TOKEN}"
        yield it


@pytest.fixture
def send(driftline, served, monkeypatch):
    monkeypatch.setattr("driftline.cli.uploader.sleep", lambda _: None)
    return lambda *words: driftline("send", *words, env={"DRIFTLINE_URL": served.url, "DRIFTLINE_TOKEN": TOKEN})


def test_sent_files_raise_the_alerts_that_replay_does(driftline, send, served):
    end = wall_clock().replace(minute=0, second=0, microsecond=0) - timedelta(days=3)
    loans(end - timedelta(days=4), hours=14 * 24, seed=1).to_parquet("reference.parquet")
    rows = loans(end, hours=4 * 24, new_class_hours=6)
    outage = rows.timestamp.between(end - timedelta(hours=50), end - timedelta(hours=45))
    rows[~outage].to_csv("rows.csv.gz", index=False)

    assert send("reference", "reference.parquet", "--model", "loans").exit_code == 0
    assert send("predictions", "rows.csv.gz", "--model", "loans").exit_code == 0
    served.client.post("/v1/evaluate").raise_for_status()
    live = served.client.get("/v1/alerts?model=loans").json()["items"]
    files = ("--reference", "reference.parquet", "--predictions", "rows.csv.gz")
    replayed = json.loads(driftline("replay", *files, "--model", "loans", "--format", "json").stdout)["alerts"]

    assert {alert["subject"] for alert in replayed} >= {"volume", "review"}
    assert {a["id"]: a | {"url": None} for a in live} == {a["id"]: a for a in replayed}


def test_refused_rows_are_named_by_their_row_in_the_file(send):
    Path("rows.csv").write_text("model,score\na,0.1\nb,0.2\na,0.3\nb,83\n")
    result = send("predictions", "rows.csv")
    assert (result.exit_code, result.stdout) == (0, "predictions of a, b: 3 accepted, 0 duplicates, 1 rejected\n")
    assert "rows.csv, row 4: score" in result.stderr
    assert "0 accepted, 3 duplicates" in send("predictions", "rows.csv").stdout


def test_a_reference_of_several_files_is_one_reference(send, served):
    for name in ("a", "b"):
        pd.DataFrame({"prediction": [0, 1] * 150}).to_csv(f"{name}.csv", index=False)
    for _ in range(2):
        assert "600 accepted" in send("reference", "a.csv", "b.csv", "--model", "two files").stdout
    served.client.post("/v1/models/two files/predictions", json={"prediction": 1, "timestamp": "2025-03-19T00:00:00Z"})
    assert served.client.post("/v1/evaluate").json() == {"failed": []}
    assert [each["rows"] for each in served.client.get("/v1/models/two files").json()["references"]] == [600]


def test_a_lost_answer_is_retried_and_counts_once(send, monkeypatch):
    real, faults = httpx.Client.send, [httpx.ReadError("lost"), None]

    def unreliable(client, request):
        response = real(client, request)
        if faults and (fault := faults.pop(0)):
            raise fault
        return response

    monkeypatch.setattr(httpx.Client, "send", unreliable)
    Path("kpis.jsonl").write_text('{"name": "sales", "value": 3}\n')
    assert send("kpis", "kpis.jsonl").stdout == "kpis: 0 accepted, 1 duplicates, 0 rejected\n"


def test_failures_say_what_to_do(send):
    Path("rows.csv").write_text("score\n83\n")
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        down = send("predictions", "rows.csv", "--url", f"http://127.0.0.1:{closed.getsockname()[1]}")
    refused, unusable = send("predictions", "rows.csv", "--token", "wrong"), send("predictions", "rows.csv")
    assert down.exit_code == refused.exit_code == unusable.exit_code == 2
    assert "driftline serve" in down.stderr
    assert "DRIFTLINE_TOKEN" in refused.stderr
    assert "no row was usable" in unusable.stderr


def test_a_second_service_cannot_open_the_same_data(driftline, served):
    result = driftline("serve", "--port", "0", "--data-dir", served.folder / "driftline-data")
    [line] = result.stderr.splitlines()
    assert result.exit_code == 2
    assert "in use by another process" in line


def test_a_teams_own_names_work_over_http_and_in_send_and_replay(driftline, send, served):
    settings = {"columns": {"id": "Loan", "timestamp": "created_at", "prediction": "y_pred", "label": "y_true"}}
    rows = "Loans, March\nloan;created_at;y_pred;age\n007;2025-03-17 15:00;1;41,5\n008;2025-03-17 15:10;1;29,5\n"
    Path("rows.csv").write_text(rows)
    Path("labels.jsonl").write_text('{"loan": "007", "y_true": 1}\n{"loan": "008", "y_true": 0}\n')
    Path("config.yaml").write_text(json.dumps({"models": {"model": settings}}))
    for model in ("sent", "posted"):
        served.client.put(f"/v1/models/{model}", json=settings).raise_for_status()
    for kind, name, form in (("predictions", "rows.csv", "text/csv"), ("labels", "labels.jsonl", "application/jsonl")):
        send(kind, name, "--model", "sent")
        served.client.post(f"/v1/models/posted/{kind}", content=Path(name).read_text(), headers={"content-type": form})

    sent, posted = (served.client.get(f"/v1/models/{model}/summary").json() for model in ("sent", "posted"))
    assert sent == posted
    assert (sent["metrics"]["accuracy"], list(sent["features"]), sent["features"]["age"]["mean"]) == (
        0.5,
        ["age"],
        35.5,
    )
    assert replayed_accuracy(driftline, "rows.csv", "labels.jsonl") == [["2025-03-17T15:00:00Z", 0.5]]


def replayed_accuracy(driftline, predictions, labels):
    files = ("--config", "config.yaml", "--predictions", predictions, "--labels", labels)
    series = json.loads(driftline("replay", *files, "--format", "json").stdout)["series"]
    return next(each["points"] for each in series if each["name"] == "accuracy")


def test_sagemakers_folders_are_sent_and_replayed_as_they_are(driftline, send, served):
    for hour, (score, label) in enumerate([(0.9, 1), (0.2, 1)], 15):
        sides = {"endpointInput": "41,east\n", "endpointOutput": str(score)}
        capture = {
            "captureData": {side: {"data": data, "encoding": "CSV"} for side, data in sides.items()},
            "eventMetadata": {"eventId": "made-up", "inferenceId": hour, "inferenceTime": f"2025-03-17T{hour}:05:00Z"},
        }
        truth = {"groundTruthData": {"data": str(label), "encoding": "CSV"}, "eventMetadata": {"eventId": str(hour)}}
        for name, line in (("capture/loans/AllTraffic", capture), ("truth", truth)):
            (folder := Path(name, f"2025/03/17/{hour}")).mkdir(parents=True)
            (folder / "lines.jsonl").write_text(json.dumps(line) + "\n")
    settings = {"task": "binary", "inputs": ["age", "region"]}
    Path("config.yaml").write_text(json.dumps({"models": {"model": settings}}))
    served.client.put("/v1/models/captured", json=settings).raise_for_status()

    assert "2 accepted" in send("predictions", "capture", "--model", "captured").stdout
    assert "2 accepted" in send("labels", "truth", "--model", "captured").stdout
    summary = served.client.get("/v1/models/captured/summary").json()
    assert (summary["metrics"]["accuracy"], summary["features"]["region"]["top"]) == (0.5, {"east": 2})
    assert [value for _, value in replayed_accuracy(driftline, "capture", "truth")] == [1, 0]


@pytest.mark.parametrize(
    ("rows", "outcome"),
    [
        ("timestamp,score\n03/04/2025,0.1\n", "1 accepted, 0 duplicates"),
        ("id,timestamp,score\na,03/04/2025,0.1\nb,23/04/2025,0.2\n", "1 accepted, 1 duplicates"),
        ("timestamp,score\n03/04/2025,0.1\n23/04/2025,0.2\n23/04/2025,0.2\n", "1 accepted, 2 duplicates"),
    ],
)
def test_refused_rows_get_in_once_the_setting_is_mended(send, served, rows, outcome):
    model = f"mended-{len(rows)}"
    Path("rows.csv").write_text(rows)
    assert "date_order" in send("predictions", "rows.csv", "--model", model).stderr
    served.client.put(f"/v1/models/{model}", json={"date_order": "day_first"}).raise_for_status()
    assert outcome in send("predictions", "rows.csv", "--model", model).stdout
    assert " 0 accepted" in send("predictions", "rows.csv", "--model", model).stdout


@pytest.mark.parametrize(
    ("name", "rows"),
    [("rows.csv", "when,score\n2025-03-17,0.1\n"), ("rows.json", '[{"when": "2025-03-17", "score": 0.1}]')],
)
def test_rows_without_a_timestamp_are_warned_of(send, served, name, rows):
    Path(name).write_text(rows)
    assert f"{name}: rows without a timestamp (1)" in send("predictions", name, "--model", "undated").stderr
    served.client.put("/v1/models/dated", json={"columns": {"timestamp": "when"}}).raise_for_status()
    assert send("predictions", name, "--model", "dated").stderr == ""


def test_a_long_number_comes_back_as_it_was_sent(send, served):
    Path("rows.csv").write_text("id,timestamp,prediction\na,2025-03-17,7654321.198\n")
    Path("labels.csv").write_text("id,label\na,1234567.891\n")
    send("predictions", "rows.csv", "--model", "long")
    send("labels", "labels.csv", "--model", "long")
    [row] = pd.read_parquet(io.BytesIO(served.client.get("/v1/models/long/export").content)).itertuples()
    assert (str(row.prediction), str(row.label)) == ("7654321.198", "1234567.891")


@pytest.mark.parametrize("name", ["team%2Floans", "team/loans"])
def test_a_model_name_with_a_slash_is_refused_with_the_reason(send, served, name):
    answer = served.client.post(f"/v1/models/{name}/predictions", json={"score": 0.5})
    assert (answer.status_code, "slash" in answer.json()["detail"]) == (422, True)
    Path("rows.csv").write_text("score\n0.5\n")
    assert "slash" in send("predictions", "rows.csv", "--model", "team/loans").stderr


def test_another_models_reference_needs_force(send):
    rows = loans(wall_clock() - timedelta(days=3), hours=24)
    rows.to_csv("loans.csv", index=False)
    pd.DataFrame({"prediction": [row * 1.7 for row in range(500)], "humidity": range(500)}).to_csv("other.csv")
    for kind in ("reference", "predictions"):
        assert send(kind, "loans.csv", "--model", "forced").exit_code == 0
    assert "--force" in send("reference", "other.csv", "--model", "forced").stderr
    assert "500 accepted" in send("reference", "other.csv", "--model", "forced", "--force").stdout


@pytest.mark.parametrize(("form", "padding"), [("json", 0), ("json", 100_000), ("x-ndjson", 0)])
def test_a_body_posted_again_under_its_key_adds_only_the_rows_that_were_refused(served, form, padding):
    route, headers = (
        f"/v1/models/keyed-{form}-{padding}",
        {"content-type": f"application/{form}", "idempotency-key": "k"},
    )
    body = json.dumps([{"timestamp": f"{day}/04/2025", "score": 0.5} for day in ("23", "03", "24")]) + " " * padding

    def post():
        answer = served.client.post(f"{route}/predictions", content=body, headers=headers).json()
        return answer["accepted"], answer["duplicates"], answer["rejected"]

    assert [post(), post()] == [(2, 0, 1), (0, 2, 1)]
    served.client.put(route, json={"date_order": "day_first"}).raise_for_status()
    assert [post(), post()] == [(1, 2, 0), (0, 3, 0)]
    assert served.client.get(f"{route}/summary").json()["predictions"] == 3
