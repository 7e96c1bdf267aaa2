"""The review queue, and what the surrogate says."""

import numpy as np
import pandas as pd
import pytest

from driftline.store.state.timelines import ALL_TIME
from stories import DAY, arrow_bytes, chats, orders, scored

ARROW = {"content-type": "application/vnd.apache.arrow.stream"}
START = pd.Timestamp("2025-03-18", tz="UTC")


def load(api, model, reference, rows, **settings):
    api.put(f"/v1/models/{model}", json=settings).raise_for_status()
    if reference is not None:
        api.put(f"/v1/models/{model}/reference", content=arrow_bytes(reference), headers=ARROW).raise_for_status()
    body = arrow_bytes(rows.drop(columns="label"))
    api.post(f"/v1/models/{model}/predictions", content=body, headers=ARROW).raise_for_status()
    assert api.post("/v1/evaluate").json() == {"failed": []}
    return rows.set_index("id")


@pytest.fixture(scope="module")
def loans(api):
    rows = scored(orders(START, 24, 40))
    rows.loc[7, "age"] = 400
    return load(api, "loans", scored(orders(START - 14 * DAY, 24 * 14, 20)), rows, protected=["country"])


def queue(api, model="loans", **params):
    return api.get(f"/v1/models/{model}/review", params=params).raise_for_status().json()["items"]


def label(api, model, items, truth):
    given = [item | {"label": str(truth.label[item["id"]])} for item in items]
    return api.post(f"/v1/models/{model}/review", json={"items": given}).raise_for_status().json()


@pytest.mark.parametrize("strategy", ["least_confidence", "margin", "ratio", "entropy"])
def test_uncertainty_puts_the_closest_calls_first(api, loans, strategy):
    items = queue(api, strategy=strategy, limit=1000)
    closeness = [abs(item["score"] - 0.5) for item in items]
    assert closeness == pytest.approx(sorted((loans.score - 0.5).abs())[:1000])
    assert 0.99 < items[0]["priority"] <= 1
    assert 0 <= items[-1]["priority"] < 0.2


def test_the_other_strategies_find_what_they_say(api, loans):
    [outlier] = queue(api, strategy="outlier", limit=1)
    assert (outlier["features"]["age"], outlier["priority"]) == (400, 1)
    countries = [item["features"]["country"] for item in queue(api, strategy="protected", limit=30)]
    assert [countries.count(name) for name in ("de", "fr", "uk")] == [10, 10, 10]
    assert sum(item["priority"] for item in queue(api, strategy="cluster", limit=20)) == pytest.approx(1)


def test_the_blend_has_every_kind_of_reason_and_stays_the_same(api, loans):
    items = queue(api)
    reasons = pd.Series([item["reason"] for item in items]).value_counts()
    assert (len({item["id"] for item in items}), len(reasons)) == (100, 6)
    assert 15 <= reasons["random"] <= 25
    assert all(item["detail"] for item in items)
    assert queue(api) == items


def test_rows_picked_on_purpose_do_not_bias_accuracy_directly_or_by_their_absence(api):
    rows = scored(orders(START, 4, 100)).head(200)
    truth = load(api, "fair", None, rows.assign(label=rows.prediction.mask((rows.score - 0.5).abs() < 0.1, 2)))
    hard = queue(api, "fair", strategy="margin", limit=int((truth.label == 2).sum()))
    assert label(api, "fair", hard, truth) == {"accepted": len(hard), "measured": 0}
    assert api.get("/v1/models/fair/summary").json()["labelled"] == 0
    while items := queue(api, "fair", strategy="random", limit=60):
        assert not {item["id"] for item in items} & {item["id"] for item in hard}
        label(api, "fair", items, truth)
    summary = api.get("/v1/models/fair/summary").json()
    assert summary["metrics"]["accuracy"] == pytest.approx(1 - len(hard) / 200, abs=0.015)
    assert len(hard) > 20
    assert len(api.get("/v1/models/fair/review/labels", params={"limit": 500}).json()["items"]) == 200


def test_a_class_named_in_review_raises_an_alert(open_api):
    api = open_api()
    truth = load(api, "chats", chats(START - 14 * DAY, 24 * 14, 3), chats(START + DAY, 13, new=0.04))
    items = queue(api, "chats", strategy="representative", limit=15)
    assert (truth.label[[item["id"] for item in items]] == "intent-6").mean() > 0.8
    label(api, "chats", items, truth)
    api.service.core.clock = lambda: (START + 2 * DAY).to_pydatetime()
    api.post("/v1/evaluate")
    alerts = api.get("/v1/alerts", params={"check": "novel_class"}).json()["items"]
    assert "of reviewed rows" in next(alert for alert in alerts if alert["subject"] == "intent-6")["summary"]


def test_a_label_goes_to_the_prediction_that_was_reviewed_when_its_id_comes_again(api):
    rows = pd.DataFrame({"id": "customer", "timestamp": [START, START + DAY], "prediction": ["a", "b"], "label": "a"})
    load(api, "monthly", None, rows)
    assert (
        label(api, "monthly", queue(api, "monthly", to="2025-03-18T12:00Z"), rows[:1].set_index("id"))["measured"] == 1
    )
    assert api.get("/v1/models/monthly/summary").json()["metrics"]["accuracy"] == 1


def test_bad_requests_say_why_and_keep_nothing(api, loans):
    good = {"id": loans.index[0], "label": 1}
    for bad, words in [({"id": "nobody", "label": 1}, "no prediction"), (good | {"label": ""}, "item 2")]:
        answer = api.post("/v1/models/loans/review", json={"items": [good, bad]})
        assert (answer.status_code, words in answer.json()["detail"]) == (422, True)
    assert api.get("/v1/models/loans/review/labels").json()["items"] == []
    load(api, "plain", None, pd.DataFrame({"id": ["a", "b"], "prediction": [1.5, 2.5], "label": 0}))
    assert "`score` or `proba`" in api.get("/v1/models/plain/review?strategy=margin").json()["detail"]
    assert [item["reason"] for item in queue(api, "plain")] == ["random", "random"]
    assert "500 rows" in api.get("/v1/models/plain/importance").json()["detail"]
    assert api.get("/v1/models/plain/diagnosis").json()["verdict"] == "unknown"


def test_importance_follows_what_the_model_uses(api, loans):
    answer = api.get("/v1/models/loans/importance").json()
    shares = {item["feature"]: item["importance"] for item in answer["items"]}
    assert answer["fidelity"] > 0.98
    assert shares == pytest.approx({"basket": 0.75, "age": 0.25, "country": 0}, abs=0.05)
    assert answer["items"][-1]["feature"] == "country"


def test_an_explanation_adds_up_to_the_decision_and_a_sample_can_be_asked_for_again(api, loans):
    sample = api.get("/v1/models/loans/explanations", params={"limit": 50}).json()
    assert api.get("/v1/models/loans/explanations", params={"limit": 50}).json() == sample
    scores, imitated = np.array([(item["score"], item["imitated"]) for item in sample["items"]]).T
    assert 1 / (1 + np.exp(-imitated)) == pytest.approx(scores, abs=0.05)
    [item] = api.get("/v1/models/loans/explanations", params={"id": loans.basket.idxmax()}).json()["items"]
    first = item["contributions"][0]
    assert (first["feature"], first["value"], first["contribution"] > 2) == ("basket", loans.basket.max(), True)


def answer(api, model, item, value, reviewer=None):
    query = {"reviewer": reviewer} if reviewer else {}
    sent = api.post(f"/v1/models/{model}/review", params=query, json={"items": [item | {"label": value}]})
    return sent.raise_for_status().json()


def answers(api, model, *fields, **query):
    items = api.get(f"/v1/models/{model}/review/labels", params=query).raise_for_status().json()["items"]
    return [tuple(item[field] for field in fields) for item in items]


def test_people_get_different_rows_until_one_of_them_has_left(open_api, now):
    api = open_api()
    load(api, "shared", None, scored(orders(START, 2, 40)).head(50))

    def ids(reviewer):
        return {item["id"] for item in queue(api, "shared", reviewer=reviewer, limit=20)}

    first, second, third = map(ids, "abc")
    assert ([len(each) for each in (first, second, third)], len(first | second | third)) == ([20, 20, 10], 50)
    assert api.get("/v1/models/shared/review?reviewer=d").json()["held_by_others"] == 50
    assert ids("a") == first
    api.service.core.clock = lambda: now + pd.Timedelta(minutes=20)
    answer(api, "shared", {"id": min(second)}, 1, "b")
    api.service.core.clock = lambda: now + pd.Timedelta(minutes=40)
    assert len(taken_over := ids("d")) == 20
    assert taken_over <= first | third


@pytest.mark.parametrize("scored_again", [False, True])
def test_every_answer_is_kept_and_most_peoples_label_measures_quality(api, scored_again):
    model, times = f"votes-{scored_again}", [START, START + DAY][: 1 + scored_again]
    load(api, model, None, pd.DataFrame({"id": "p", "timestamp": times, "prediction": "cat", "label": ""}))
    row = {"id": "p", "timestamp": START.isoformat(), "reason": "random"}

    def accuracy_after(reviewer, value):
        answer(api, model, row, value, reviewer)
        return api.get(f"/v1/models/{model}/summary").json()["metrics"]["accuracy"]

    votes = [("a", "cat"), ("a", "cat"), ("b", "dog"), ("c", "cat"), ("b", "bird")]
    assert [accuracy_after(*vote) for vote in votes] == [1, 1, 0, 1, 1]
    assert answers(api, model, "reviewer", "label", "status", disputed=True) == [
        ("a", "cat", "stands"),
        ("b", "dog", "replaced"),
        ("c", "cat", "agrees"),
        ("b", "bird", "disagrees"),
    ]
    assert accuracy_after("b", "cat") == 1
    assert answers(api, model, "label", disputed=True) == []
    page = api.get(f"/v1/models/{model}/review/labels?newest_first=true&limit=1").json()
    assert answers(api, model, "label", newest_first=True, cursor=page["next"], limit=2) == [("bird",), ("cat",)]
    assert [item["prediction"] for item in queue(api, model, id="p")] == ["cat"] * len(times)


def test_hard_rows_that_someone_else_held_still_count_in_the_random_draw(api):
    rows = scored(orders(START, 4, 100)).head(200)
    truth = load(api, "held", None, rows.assign(label=rows.prediction.mask((rows.score - 0.5).abs() < 0.1, 2)))
    hard = queue(api, "held", strategy="margin", limit=int((truth.label == 2).sum()), reviewer="slow")
    label(api, "held", queue(api, "held", strategy="random", limit=200), truth)
    label(api, "held", hard, truth)
    accuracy = api.get("/v1/models/held/summary").json()["metrics"]["accuracy"]
    assert accuracy == pytest.approx(1 - len(hard) / 200, abs=0.015)


def test_a_new_binary_model_has_both_classes_before_it_has_predicted_both(api):
    api.post("/v1/models/new/predictions", json=[{"id": "a", "prediction": 0}]).raise_for_status()
    found = api.get("/v1/models/new/review").json()
    assert (found["task"], found["classes"]) == ("binary", ["0", "1"])


def test_a_number_is_kept_as_it_was_sent_or_refused(api):
    load(api, "amounts", None, pd.DataFrame({"id": ["a", "b"], "prediction": [1.5, 2.5], "label": 0}))
    answer(api, "amounts", {"id": "a"}, 1234567.891)
    assert api.post("/v1/models/amounts/review", json={"items": [{"id": "b", "label": "12,5"}]}).status_code == 422
    assert answers(api, "amounts", "label") == [("1234567.891",)]


def test_a_correction_wins_over_a_label_dated_just_before_the_next_prediction(api):
    load(
        api, "tight", None, pd.DataFrame({"id": "p", "timestamp": [START, START + DAY], "prediction": "a", "label": ""})
    )
    old = {"id": "p", "label": "b", "timestamp": (START + DAY - pd.Timedelta(microseconds=1)).isoformat()}
    api.post("/v1/models/tight/labels", json=old).raise_for_status()
    answer(api, "tight", {"id": "p", "timestamp": START.isoformat(), "reason": "random"}, "a")
    assert [item["label"] for item in api.service.core.events.rows_by_id("tight", ["p"], ALL_TIME).to_pylist()] == [
        "a",
        None,
    ]


def test_reviewed_rows_measure_quality_although_their_ids_were_used_before(api):
    nights = [orders(START - night * DAY, 1, 80, labels=True).head(30).assign(id=range(30)) for night in (1, 0)]
    load(api, "nightly", None, pd.concat(nights))
    truth = nights[-1].set_index(nights[-1].id.astype(str))
    label(api, "nightly", queue(api, "nightly", strategy="random", limit=30), truth)
    summary = api.get("/v1/models/nightly/summary").json()
    assert summary["unknown"] is None
    assert summary["metrics"]["accuracy"] == pytest.approx((truth.label == truth.prediction).mean())
