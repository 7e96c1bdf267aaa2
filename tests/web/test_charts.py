"""What the pages are given to draw, and the files that they are made of."""

import re
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

from serving import CSV, loans, raise_alert

TOKENS = [
    {"name": "admin", "token": "admin-token", "role": "admin"},
    {"name": "team", "token": "team-token", "role": "read", "models": ["other"]},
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


def test_pages_need_no_token_run_no_inline_script_and_their_files_are_kept_for_good(site):
    anonymous = {"authorization": ""}
    answer = site.get("/models/loans", headers=anonymous)
    assert "script-src 'self';" in answer.headers["content-security-policy"]
    folder = re.search(r'src="\.\.(/static/\w+)/app\.js"', answer.text)[1]
    library = site.get(f"{folder}/plotly.min.js", headers=anonymous)
    assert library.num_bytes_downloaded < len(library.content) / 2
    assert "immutable" in library.headers["cache-control"]
    assert site.get(f"{folder}/..%2Fassets.py").status_code == site.get("/static/old/app.js").status_code == 404
