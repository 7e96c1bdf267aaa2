from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from driftline.domain.sources import Source
from driftline.domain.times import DAY, FOREVER, HOUR, micros
from driftline.engine.model.reader import RowReader
from driftline.engine.model.versions import newest_verdict
from driftline.engine.status import SourceStatus
from driftline_detectors.labels.problems import LabelProblem
from driftline_detectors.tasks import Target
from serving import CSV


@pytest.fixture
def serve(api, now, request):
    """Sends a version's rows for some hours before now, to a model named after the test."""
    model = request.node.originalname[-60:]

    def send(version, hours, accuracy=0.8, ids=None, rows=2000, labels=True):
        random = np.random.default_rng(list((ids or version).encode()))
        truth, luck = random.integers(2, size=rows), random.random(rows)
        times = pd.date_range(now - timedelta(hours=hours[0]), now - timedelta(hours=hours[1]), rows, unit="us")
        table = pd.DataFrame({"id": [f"{ids or version}-{n}" for n in range(rows)], "timestamp": times})
        predictions = table.assign(version=version, prediction=truth ^ (luck > accuracy))
        for kind, sent in [("predictions", predictions), ("labels", table.assign(label=truth))][: 1 + labels]:
            api.post(f"/v1/models/{model}/{kind}", content=sent.to_csv(index=False), headers=CSV).raise_for_status()

    send.model = model
    send.compare = lambda **query: api.get(f"/v1/models/{model}/versions/compare", params=query).json()
    return send


def test_a_shadow_is_judged_on_the_same_ids(serve):
    serve("v1", (24, 0), 0.80, ids="request")
    serve("v2", (24, 0), 0.83, ids="request")
    found = serve.compare()
    assert (found["verdict"], found["design"], found["candidate"]["version"]) == ("better", "shadow", "v2")
    assert found["agreement"]["pairs"] == 2000
    assert found["agreement"]["same_prediction"]["value"] == pytest.approx(0.97, abs=0.01)
    low, high = found["candidate"]["intervals"]["accuracy"]
    assert low < found["baseline"]["intervals"]["accuracy"][1] < high  # Unpaired, they could not be told apart.
    assert serve.compare(baseline="v2")["verdict"] == "worse"


def test_a_canary_is_compared_over_the_time_that_both_served(serve):
    serve("retired", (200, 100), rows=9000)
    serve("v1", (48, 0), 0.85)
    serve("v2", (24, 0), 0.65, rows=500)
    found = serve.compare()
    assert (found["verdict"], found["design"], found["agreement"]) == ("worse", "split", None)
    assert [found[side]["predictions"] for side in ("baseline", "candidate")] == [1000, 500]
    assert found["baseline"]["from"] == found["candidate"]["from"] == "2025-03-18T12:30:00Z"


def test_a_switch_is_compared_over_equal_stretches_despite_a_straggler(serve):
    serve("v1", (60, 12), 0.7, rows=4000)
    serve("v2", (12, 0), 0.9)
    serve("v1", (1, 1), ids="straggler", rows=1)
    found = serve.compare()
    assert (found["verdict"], found["design"]) == ("better", "switch")
    assert "12 hours either side of the switch" in found["reason"]
    assert found["baseline"]["predictions"] == pytest.approx(1000, abs=2)


def test_a_rollout_job_waits_for_rows_and_then_for_labels(serve):
    serve("v1", (24, 0), labels=False)
    assert serve.compare()["verdict"] == serve.compare(candidate="v2")["verdict"] == "too_early"
    serve("v2", (24, 0), labels=False)
    found = serve.compare(candidate="v2")
    assert (found["verdict"], found["candidate"]["metrics"]["accuracy"]) == ("too_early", None)
    assert found["candidate"]["outputs"]["predicted_share"]["1"]["value"] == pytest.approx(0.5, abs=0.05)
    assert serve.compare(baseline="v2", candidate="v2")["status"] == 422


def test_labels_that_are_not_yet_a_fair_sample_decide_nothing(api, serve):
    serve("v1", (24, 0), 0.6)
    serve("v2", (24, 0), 0.9)
    api.put(f"/v1/models/{serve.model}", json={"labels_mature_after": "7d"})
    assert serve.compare()["verdict"] == "too_early"
    assert "before 2025-03-12" in serve.compare()["reason"]


def test_a_bounded_sample_keeps_the_pairs(serve, monkeypatch):
    monkeypatch.setattr("driftline.engine.model.versions.MOST_ROWS", 500)
    serve("v1", (24, 0), 0.7, ids="request")
    serve("v2", (24, 0), 0.9, ids="request")
    found = serve.compare()
    assert (found["verdict"], found["agreement"]["pairs"], found["baseline"]["predictions"]) == ("better", 500, 2000)


def test_regression_rows_without_ids(api, now):
    rows = [
        {"timestamp": (now - timedelta(minutes=n)).isoformat(), "version": v, "prediction": n + miss, "label": n}
        for n in range(300)
        for v, miss in (("1.0", 0.5), ("1.10", 2.5))
    ]
    api.post("/v1/models/prices/predictions", json=rows).raise_for_status()
    found = api.get("/v1/models/prices/versions/compare?baseline=1.0&candidate=1.10").json()
    assert (found["verdict"], found["tests"][0]["metric"]) == ("worse", "mae")
    assert found["candidate"]["metrics"]["prediction_bias"] == 2.5


def test_versions_are_listed_from_the_newest(api, serve):
    for version, hours in (("b", (9, 6)), ("a", (6, 3)), ("c", (3, 0))):
        serve(version, hours, rows=10, labels=False)
    first = api.get(f"/v1/models/{serve.model}/versions?limit=2").json()
    rest = api.get(f"/v1/models/{serve.model}/versions", params={"cursor": first["next"]}).json()
    assert [item["version"] for item in first["items"] + rest["items"]] == ["c", "a", "b"]
    api.put("/v1/models/empty", json={})
    assert api.get("/v1/models/empty/versions").json()["items"] == []
    assert api.get("/v1/models/empty/versions/compare").json()["verdict"] == "too_early"


def test_prometheus_sees_the_verdict_follow_the_labels(api, serve):
    def scraped() -> list[str]:
        api.post("/v1/evaluate")
        lines = api.get("/metrics").text.splitlines()
        return [line for line in lines if line.startswith("driftline_version_verdict") and serve.model in line]

    for labels, verdict in ((False, "too_early"), (True, "better")):
        serve("v1", (24, 0), 0.7, labels=labels)
        serve("v2", (24, 0), 0.9, labels=labels)
        [line] = scraped()
        assert line.endswith(f'{{baseline="v1",candidate="v2",model="{serve.model}",verdict="{verdict}"}} 1.0')


def test_the_standing_verdict_lapses_after_two_weeks(api, serve, now):
    serve("v1", (24, 0), 0.9)
    serve("v2", (12, 0), 0.7)
    core = api.service.core
    reader = RowReader(core.events, serve.model, core.settings(serve.model), Target("binary", "1", "0"))
    assert newest_verdict(reader, micros(now), SourceStatus()).verdict == "worse"
    assert newest_verdict(reader, micros(now) + 15 * DAY, SourceStatus()) is None


def test_the_standing_verdict_is_tested_again_only_when_enough_is_new(api, serve, now):
    serve("v1", (24, 0), 0.9)
    serve("v2", (12, 0), 0.7)
    core = api.service.core

    def verdict(previous, at=now):
        upto = core.events.newest()[Source("model", serve.model)]
        reader = RowReader(core.events, serve.model, core.settings(serve.model), Target("binary", "1", "0"), upto)
        return newest_verdict(reader, micros(at), SourceStatus(), previous)

    first = verdict(None)
    serve("v2", (2, 1), 1, ids="a few", rows=10)
    assert verdict(first) is first
    assert verdict(first, now + timedelta(hours=1)).reason != first.reason
    serve("v2", (2, 1), 1, ids="many", rows=500)
    assert verdict(first).reason != first.reason


def test_a_canary_keeps_its_role_in_a_range_that_starts_after_it_did(api, serve, now):
    serve("v1", (24 * 20, 0), 0.9, rows=3001)
    serve("v2", (24 * 18, 0), 0.6, rows=9001)
    for days in (15, 11, 7, 3):
        start = (now - timedelta(days=days, minutes=7)).isoformat()
        found = serve.compare(**{"from": start})
        assert (found["candidate"]["version"], found["verdict"]) == ("v2", "worse")
        listed = api.get(f"/v1/models/{serve.model}/versions", params={"from": start}).json()["items"]
        assert [(each["version"], each["first_seen"][:10]) for each in listed] == [
            ("v2", "2025-03-01"),
            ("v1", "2025-02-27"),
        ]
    core = api.service.core
    reader = RowReader(core.events, serve.model, core.settings(serve.model), Target("binary", "1", "0"))
    for hours in range(4):  # The status and /metrics look at the last 14 days, in which either may have the first row.
        standing = newest_verdict(reader, micros(now - timedelta(hours=hours)), SourceStatus())
        assert (standing.candidate, standing.verdict) == ("v2", "worse")
    core.events.maintenance.expire(Source("model", serve.model), (0, micros(now) - 9 * DAY - HOUR), FOREVER, FOREVER)
    found = serve.compare()
    assert found["candidate"]["predictions"] < 5000
    assert (found["candidate"]["version"], found["verdict"]) == ("v2", "worse")


@pytest.mark.parametrize(
    ("model", "labelled", "words"),
    [("positives", "label == 1", "seem to go unreported"), ("approved", "decided == 0", "no fair sample")],
)
def test_labels_that_cannot_measure_quality_give_no_verdict(api, now, monkeypatch, model, labelled, words):
    monkeypatch.setattr("driftline.engine.model.versions.MOST_ROWS", 2000)
    random, times = np.random.default_rng(0), pd.date_range(now - timedelta(days=1), now, 4000, unit="us")
    rows = pd.DataFrame({"id": range(4000), "timestamp": times, "label": 1 * (random.random(4000) < 0.2)})
    rows["decided"] = rows.label ^ (random.random(4000) < 0.2)
    eager = rows.decided | (random.random(4000) < 0.5)
    versions = [rows.assign(version="v1", prediction=rows.decided), rows.assign(version="v2", prediction=eager)]
    predictions = pd.concat(versions).drop(columns=["label", "decided"])
    for kind, sent in (("predictions", predictions), ("labels", rows.query(labelled)[["id", "timestamp", "label"]])):
        api.post(f"/v1/models/{model}/{kind}", content=sent.to_csv(index=False), headers=CSV).raise_for_status()
    found = api.get(f"/v1/models/{model}/versions/compare").json()
    assert (found["verdict"], words in found["reason"], found["tests"]) == ("too_early", True, [])
    assert [found[side]["metrics"]["accuracy"] for side in ("baseline", "candidate")] == [None, None]
    api.post("/v1/evaluate")
    assert api.get(f"/v1/models/{model}").json()["versions"]["verdict"] == "too_early"


def test_the_standing_verdict_heeds_what_the_status_knows_of_the_labels(api, serve, now):
    serve("v1", (24, 0), 0.9)
    serve("v2", (12, 0), 0.7)
    core = api.service.core
    reader = RowReader(core.events, serve.model, core.settings(serve.model), Target("binary", "1", "0"))
    found = newest_verdict(reader, micros(now), SourceStatus(label_problem=LabelProblem("ids are reused", 0)))
    assert (found.verdict, found.reason) == ("too_early", "ids are reused")
