"""No route ignores a parameter, and a refusal says in plain words what to change."""

import re

import pytest

from serving import operations, raise_alert

ROW = {"prediction": 1}


@pytest.fixture(scope="module")
def sliced(open_api, now):
    api = open_api(models={"loans": {"slices": {"young": "age < 30", "old": "age >= 60"}}})
    raise_alert(api, now)
    return api


def test_every_route_refuses_a_parameter_that_it_does_not_know(api):
    for method, path, _ in operations(api):
        url = path.format(model="ignored", kpi="ignored", id="ignored")
        response = api.request(method, url, params={"colour": "red"}, json=None if method == "GET" else ROW)
        assert response.status_code == 422, (method, path)
        assert response.json()["detail"].startswith("colour: this route has no such parameter; "), (method, path)
    assert api.get("/v1/models/ignored").status_code == 404


def test_every_route_knows_its_documented_parameters_and_refuses_two_values_for_one(api):
    documented = api.get("/openapi.json").json()["paths"]
    for method, path, names in operations(api):
        schemas = {each["name"]: each["schema"] for each in documented[path][method.lower()].get("parameters", ())}
        for name in names:
            url = path.format(model="none", kpi="none", id="none")
            said = api.request(method, url, params=[(name, "1"), (name, "2")]).text
            assert "no such parameter" not in said, (method, path, name)
            assert ("is given 2 times" in said) != ("array" in str(schemas[name])), (method, path, name)


def test_a_mistyped_parameter_is_told_the_nearest(api):
    assert api.get("/v1/alerts?modle=loans").json()["detail"].endswith("did you mean 'model'?")
    assert api.get("/healthz?verbose=1").json()["detail"].endswith("it takes none")


def test_a_web_page_keeps_its_own_query(api):
    assert api.get("/models/loans?tab=features&utm_source=chat").status_code == 200


def test_a_summary_narrows_to_a_slice(sliced):
    whole, young = (sliced.get("/v1/models/loans/summary", params=query).json() for query in ({}, {"slice": "young"}))
    volume = sliced.get("/v1/models/loans/series?name=volume&slice=young").json()["items"]
    assert 0 < young["predictions"] == sum(point["value"] for point in volume) < whole["predictions"]
    assert young["features"]["age"]["max"] == 29
    assert young["features"]["age"]["drift"]["wasserstein"] < 2  # Against the reference's young, and not all of it.


def test_every_route_that_takes_a_slice_refuses_a_mistyped_one(sliced):
    paths = [path for _, path, names in operations(sliced, "GET") if "slice" in names]
    assert "/v1/models/{model}/summary" in paths
    for path in paths:
        for name, hint in (("yuong", "did you mean 'young'?"), ("east", "its slices are 'old' and 'young'")):
            response = sliced.get(path.format(model="loans"), params={"slice": name})
            assert (response.status_code, response.json()["detail"]) == (
                404,
                f"the model has no slice '{name}'; {hint}",
            )


@pytest.mark.parametrize("query", ["last=1h&from=2025-03-19", "last=1h&to=2025-03-20", "name=acuracy"])
def test_a_chart_refuses_what_it_would_ignore(sliced, query):
    assert sliced.get(f"/v1/charts/models/loans?{query}").status_code == 422


@pytest.mark.parametrize(
    ("request_line", "body", "detail"),
    [
        (
            "PUT /v1/models/m",
            {"slices": {f"s{n}": "age > 1" for n in range(21)}},
            "slices: can have at most 20 entries",
        ),
        ("PUT /v1/models/m", {"protected": "sex"}, "protected: must be a list"),
        ("PUT /v1/models/m", {"task": "ranker"}, "task: must be 'binary', 'multiclass' or 'regression'"),
        ("POST /v1/models/loans/erase", {"ids": [[1]]}, "ids.0: must be text or a whole number"),
        ("POST /v1/models/loans/reference", {"from": "2025-03-19"}, "to: is required"),
        ("GET /v1/alerts?limit=20000", None, "limit: must be 10,000 or less"),
        ("GET /v1/alerts?state=asleep", None, "state: must be 'firing', 'resolved' or empty"),
        ("GET /v1/events?to=soon", None, "to: must be a time, such as 2025-03-17T15:00:00Z, a date, or Unix seconds"),
    ],
)
def test_a_refusal_is_in_plain_words(sliced, request_line, body, detail):
    assert sliced.request(*request_line.split(), json=body).json()["detail"] == detail


def test_no_bad_parameter_is_refused_in_the_words_of_a_library(sliced):
    for method, path, names in operations(sliced, "GET"):
        for name, value in ((name, value) for name in names for value in ("-1", "x" * 5000)):
            response = sliced.request(method, path.format(model="none", kpi="none", id="none"), params={name: value})
            detail = response.json().get("detail", "")
            assert not re.search(r"should|\['|literal\[", detail), (path, name, detail[:200])
