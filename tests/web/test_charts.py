"""What the pages are given to draw, and the files that they are made of."""

import re
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from driftline.domain.series import Series, SeriesKey
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, HOUR
from driftline.engine.series import Selection, read_series
from driftline.store.errors import LimitReached
from driftline.web.pooling import _pooled
from driftline_detectors.metrics import METRICS, MetricData
from driftline_detectors.summaries import WindowSummaries
from driftline_detectors.tasks import Target
from serving import CSV, loans, raise_alert

TOKENS = [
    {"name": "admin", "token": "admin-token", "role": "admin"},
    {"name": "team", "token": "team-token", "role": "read", "models": ["other"]},
    {"name": "reader", "token": "read-token", "role": "read"},
]


@pytest.fixture(scope="module")
def site(open_site):
    client = open_site(tokens=TOKENS)
    client.headers["authorization"] = "Bearer admin-token"
    return client


def send(site, route, rows, method="POST"):
    site.request(method, f"/v1/{route}", content=rows.to_csv(index=False), headers=CSV).raise_for_status()
    assert site.post("/v1/evaluate").json() == {"failed": []}


def test_an_old_history_is_shown_whole_and_thinned_without_losing_its_dip_or_its_gap(site):
    times = pd.date_range("2024-01-01", periods=1200, freq="h", tz="UTC")
    values = 100 + 50 * np.sin(np.arange(1200) * np.pi / 12) + np.random.default_rng(0).normal(0, 1, 1200)
    values[1014] = 90  # At the day's peak, so that it is neither the least nor the greatest of its day.
    send(site, "kpis", pd.DataFrame({"name": "a/b", "timestamp": times, "value": values}).drop(range(300, 400)))

    chart = site.get("/v1/charts/kpis/a/b?points=100").json()
    assert (chart["from"], chart["to"][:13]) == ("2024-01-01T00:00:00Z", "2024-02-19T23")
    [series] = chart["series"]
    assert len(series["time"]) <= 101
    assert series["time"][series["value"].index(90)] == times[1014].timestamp() * 1000
    assert series["value"].count(None) == 1
    assert series["time"][series["value"].index(None) + 1] >= times[400].timestamp() * 1000

    assert site.get("/v1/charts/kpis/a/b?last=7d").json()["from"][:13] == "2024-02-12T23"
    for unusable in ("last=soon", "to=9999-12-31T23:59:59-10:00"):
        assert site.get(f"/v1/charts/kpis/a/b?{unusable}").status_code == 422


def test_an_incident_is_drawn_by_the_series_that_moved_and_only_for_those_who_may_see_it(site, now):
    alert = raise_alert(site, now)
    route = f"/v1/charts/incidents/{alert['incident']}"
    series = site.get(route).json()["charts"][alert["id"]]["series"]
    assert (series["name"], series["subject"]) == ("predicted_share", "review")
    assert min(series["value"][-4:]) > 0.15
    assert site.get(route, headers={"authorization": "Bearer team-token"}).status_code == 404


def test_distributions_count_what_is_out_of_range_or_missing_and_name_no_rare_value(site, now):
    reference, rows = loans(now - timedelta(hours=5), hours=24, seed=1), loans(now, hours=5)
    send(site, "models/spread/reference", reference.assign(town="Leeds"), "PUT")
    ages = np.r_[np.full(50, 1e9), np.full(100, np.nan), np.full(50, 30)]
    send(site, "models/spread/predictions", rows.assign(age=ages, town=["Ann's farm"] * 19 + ["Leeds"] * 181))

    answer = site.get("/v1/charts/models/spread/distributions")
    age, town = (answer.json()["features"][name] for name in ("age", "town"))
    assert (age["bins"][-1], age["shares"][0][-1], age["shares"][1][-1]) == ([80, None], 0, 0.5)
    assert age["unusable"] == [0, 0.5]
    assert (town["bins"], town["shares"]) == (["Leeds", None], [[1, 0], [0.905, 0.095]])
    assert "Ann" not in answer.text


@pytest.fixture(scope="module")
def thin(site, now):
    """Two models with five rows an hour for a week. Of their last day, one row an hour is labelled."""
    random, size = np.random.default_rng(0), 5 * 168
    times = pd.date_range(end=now.replace(minute=0), periods=size + 1, freq="12min")[:-1]
    sex, known = random.choice(["f", "m"], size), (np.arange(size) < size - 120) | (np.arange(size) % 5 == 0)
    score = random.random(size) * np.where(sex == "f", 0.75, 1)
    rows = pd.DataFrame({"id": range(size), "timestamp": times, "sex": sex, "age": random.normal(40, 9, size)})
    label = pd.Series(1 * (random.random(size) < score), dtype="Int64").where(known)
    tables = {
        "binary": rows.assign(prediction=1 * (score > 0.5), score=score, label=label),
        "regression": rows.assign(prediction=score, label=np.where(known, random.normal(score, 1), np.nan)),
    }
    for task, table in tables.items():
        site.put(f"/v1/models/{task}", json={"task": task, "protected": ["sex"]}).raise_for_status()
        send(site, f"models/{task}/predictions", table)
    return tables


def lines(site, model, **query):
    return site.get(f"/v1/charts/models/{model}", params=query).raise_for_status().json()["series"]


@pytest.mark.parametrize("task", ["binary", "regression"])
def test_no_point_of_any_share_or_mean_rests_on_a_handful_of_rows(site, thin, task):
    found = [line for line in lines(site, task) if line["name"] != "volume"]
    assert len({line["name"] for line in found} & set(METRICS)) >= {"binary": 13, "regression": 7}[task]
    for line in found:
        pools = [pool for pool, value in zip(line["pooled"], line["value"], strict=True) if value is not None]
        assert min(rows for _, _, rows in pools) >= 20, line["name"]


@pytest.mark.parametrize(
    ("task", "name", "subject", "measure"),
    [
        ("binary", "accuracy", None, metrics.accuracy_score),
        ("binary", "f1", None, metrics.f1_score),
        ("binary", "precision", "1", metrics.precision_score),
        ("binary", "recall", "1", metrics.recall_score),
        ("binary", "label_share", "1", lambda label, _: label.mean()),
        ("regression", "mae", None, metrics.mean_absolute_error),
        ("regression", "rmse", None, metrics.root_mean_squared_error),
    ],
)
def test_a_pooled_point_is_the_figure_of_its_rows(site, thin, task, name, subject, measure):
    [line] = [line for line in lines(site, task, name=name) if line["subject"] == subject]
    rows = thin[task].dropna().astype({"label": float})
    starts = rows["timestamp"].dt.floor("h").map(pd.Timestamp.timestamp) * 1000
    assert len(line["value"]) >= 5
    assert (0, 1) not in zip(line["low"], line["high"], strict=True)
    for value, (first, last, _) in zip(line["value"], line["pooled"], strict=True):
        own = rows[starts.between(first, last)]
        assert value == pytest.approx(measure(own["label"], own["prediction"]))


def test_a_pooled_estimate_keeps_its_interval():
    key = SeriesKey(Source("model", "loans"), "estimated_accuracy")
    series = Series(key, HOUR * np.arange(4), np.tile([0.8, 0.7, 0.9, np.nan, np.nan], (4, 1)))
    counts = MetricData(WindowSummaries.of(3600.0 * np.arange(4), {("rows",): np.full(4, 15)}), Target())
    pooled = _pooled(series, METRICS[key.metric], counts)
    assert [(point.low, point.high) for point in pooled.points] == [pytest.approx((0.7, 0.9))] * 2


def test_the_chart_of_disparate_impact_covers_its_range_and_agrees_with_the_table(site, thin):
    table = site.get("/v1/models/binary/summary").json()["fairness"]["sex"]
    women, men = lines(site, "binary", name="disparate_impact")
    assert (women["subject"], set(men["value"])) == ("sex=f", {1})
    assert women["pooled"][-1][1] - women["pooled"][0][0] > 140 * 3_600_000
    # A mean of ratios is near the ratio of the totals, but is not it.
    assert min(women["value"]) < table["f"]["selection"]["ratio"] < max(women["value"])
    assert np.mean(women["value"]) == pytest.approx(table["f"]["selection"]["ratio"], abs=0.05)


def test_a_reader_gets_a_quiet_models_chart_but_no_figure_of_a_few_rows(site, thin):
    reader, hour = (
        {"authorization": "Bearer read-token"},
        {"from": "2025-03-15T00:00:00Z", "to": "2025-03-15T01:00:00Z"},
    )
    whole = site.get("/v1/charts/models/regression?name=mae", headers=reader).json()
    assert len(whole["series"][0]["value"]) > 20
    chart = site.get("/v1/charts/models/regression", params=hour, headers=reader).json()
    assert [line["name"] for line in chart["series"]] == ["volume"]
    assert "mae" in chart["too_few_rows"]
    spread = site.get("/v1/charts/models/regression/distributions", params=hour, headers=reader).json()
    assert [each["shares"][1] for part in ("outputs", "features") for each in spread[part].values()] == [None] * 3


@pytest.mark.parametrize(
    ("query", "status"), [("slice=east", 404), ("name=acuracy", 422), ("last=7d&to=2025-03-15", 422)]
)
def test_a_chart_ignores_no_parameter(site, thin, query, status):
    assert site.get(f"/v1/charts/models/binary?{query}").status_code == status


def test_a_chart_of_too_many_points_is_refused_with_what_to_ask_for(site, thin):
    with site.core.state.read() as state, pytest.raises(LimitReached, match="over 500 points; give a `name`"):
        read_series(state, Source("model", "binary"), (-FOREVER, FOREVER), Selection(most_points=500))


def test_sources_that_count_in_days_are_told_from_those_whose_last_hour_is_midnight(open_site, now):
    site = open_site(timezone="Asia/Tokyo", models={"weekly": {"window": "7d"}})
    days, hours = pd.date_range("2025-03-01", "2025-03-18"), pd.date_range("2025-03-17", "2025-03-18", freq="h")
    for name, times in {"dates": days.date, "exported": days.tz_localize("UTC"), "hourly": hours}.items():
        send(site, "kpis", pd.DataFrame({"name": name, "timestamp": times, "value": 0}))
    send(site, "models/nightly/predictions", pd.DataFrame({"timestamp": days.date[-4:], "prediction": 1}))
    send(site, "models/hourly/predictions", pd.DataFrame({"timestamp": hours, "prediction": 1}))
    assert site.get("/v1/charts/dates").json() == {
        "models": {"nightly": "Asia/Tokyo", "weekly": "Asia/Tokyo"},
        "kpis": {"dates": "Asia/Tokyo", "exported": "UTC"},
    }


def test_pages_need_no_token_run_no_inline_script_and_their_files_are_kept_for_good(site):
    anonymous = {"authorization": ""}
    answer = site.get("/models/loans", headers=anonymous)
    assert "script-src 'self';" in answer.headers["content-security-policy"]
    folder = re.search(r'src="\.\.(/static/\w+)/app\.js"', answer.text)[1]
    library = site.get(f"{folder}/plotly.min.js", headers=anonymous)
    assert library.num_bytes_downloaded < len(library.content) / 2
    assert "immutable" in library.headers["cache-control"]
    assert site.get(f"{folder}/..%2Fassets.py").status_code == site.get("/static/old/app.js").status_code == 404
