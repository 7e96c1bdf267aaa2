"""A `read` token cannot learn a row or a label by subtracting two answers."""

from datetime import timedelta
from itertools import combinations, count, pairwise

import numpy as np
import pandas as pd
import pytest

from driftline.analysis import blocks
from driftline.analysis.subset import Subset
from driftline.api.routes.insight import look_at
from driftline.domain.times import micros
from serving import CSV

TOKENS = [{"name": role, "token": f"{role}-token", "role": role} for role in ("read", "operator", "admin")]
START = pd.Timestamp("2025-03-01T00:00:00Z")
SETTINGS = {"task": "regression", "slices": {"rare": "tenth < 1"}}


class Model:
    """Row n is made in minute n. Its spend and its error are n, so a mean gives away the sum of the rows' numbers."""

    def __init__(self, api, name):
        self.api, self.path = api, f"/v1/models/{name}"
        api.put(self.path, json=SETTINGS).raise_for_status()

    def predicts(self, numbers, **more):
        n = np.array(numbers)
        rows = {"id": n, "timestamp": START + pd.to_timedelta(n, "min"), "prediction": 0.5, "spend": n, "tenth": n % 10}
        self.post("predictions", rows | more)

    def learns(self, numbers):
        self.post("labels", {"id": numbers, "label": np.array(numbers) + 0.5})

    def get(self, route="summary", role="read", minutes=(), **query):
        query |= {
            key: (START + timedelta(minutes=n)).isoformat() for key, n in zip(("from", "to"), minutes, strict=False)
        }
        path = f"/v1/charts{self.path[3:]}/{route}" if route == "distributions" else f"{self.path}/{route}"
        return self.api.get(path, params=query, headers={"authorization": f"Bearer {role}-token"}).json()

    def post(self, kind, columns):
        content = pd.DataFrame(columns).to_csv(index=False)
        self.api.post(f"{self.path}/{kind}", content=content, headers=CSV).raise_for_status()


@pytest.fixture(scope="module")
def api(open_api, now):
    """Its clock moves, so that each request has its own time of arrival."""
    api, ticks = open_api(tokens=TOKENS), count()
    api.service.core.clock = lambda: now + timedelta(milliseconds=next(ticks))
    api.headers["authorization"] = "Bearer admin-token"
    return api


@pytest.fixture
def model(api, request):
    return Model(api, request.node.name.replace("[", "-").replace("]", ""))


def used(summary, what):
    return summary.get("based_on", summary)[what]


def run_of(size, mean, step):
    """The numbers behind a mean, if they are evenly spaced."""
    first = round(mean - step * (size - 1) / 2)
    return frozenset(range(first, first + step * size, step))


def least_difference(sets):
    assert len(set(sets)) > 3
    return min(len(one ^ other) for one, other in combinations(set(sets), 2))


def test_a_row_that_arrives_between_two_requests_changes_only_the_counts(model):
    model.predicts(range(50), label=np.arange(50) + 0.5, version=["v1", "v2"] * 25)
    routes = ("summary", "distributions", "versions/compare")
    before = [model.get(route) for route in routes]
    model.predicts([50], label=9000.5, version="v1", spend=7000)
    summary, *others = (model.get(route) for route in routes)
    counts = {"predictions": 51, "labelled": 51, "based_on": {"predictions": 50, "labelled": 50}}
    assert [summary, *others] == [before[0] | counts, *before[1:]]
    whole = model.get(role="operator")
    assert (whole["features"]["spend"]["max"], "based_on" in whole) == (7000, False)


def test_a_label_or_a_correction_that_arrives_between_two_requests_changes_no_metric(model):
    model.predicts(range(100), version=["v1", "v2"] * 50)
    model.learns(range(60))
    before, compared = model.get(), model.get("versions/compare")
    assert before["metrics"] == model.get(role="operator")["metrics"]
    assert compared["candidate"]["metrics"]["mae"] == 30
    model.learns([99])
    model.post("labels", {"id": [3], "label": 9000.5})
    assert (model.get()["metrics"], model.get()["labelled"]) == (before["metrics"], 61)
    assert model.get("versions/compare") == compared
    assert model.get(role="operator")["metrics"] != before["metrics"]


@pytest.mark.parametrize("what", ["predictions", "labelled"])
def test_rows_that_trickle_in_are_shown_twenty_or_more_at_a_time(model, what):
    ends, shown = np.cumsum([0, 19, 1, 7, 25, 7, 1, 12, 7, 1, 19, 1]).tolist(), [0]
    if what == "labelled":
        model.predicts(range(ends[-1]))
    for first, end in pairwise(ends):
        (model.learns if what == "labelled" else model.predicts)(range(first, end))
        summary = model.get()
        mean = summary["metrics"]["mae"] if what == "labelled" else summary["features"]["spend"]["mean"]
        shown.append(size := used(summary, what))
        assert (summary[what], mean) == (end, (size - 1) / 2 if size else None)
        assert bool(summary["withheld"]) == (not size)
    assert sorted(set(shown)) == [0, 20, 52, 80, 100]


def test_two_ranges_hold_the_same_labels_or_differ_by_twenty(model):
    model.predicts(range(2000))
    model.learns(range(0, 2000, 20))  # One in each block of predictions.

    def labels(role, minutes):
        summary = model.get(role=role, minutes=minutes)
        return run_of(used(summary, "labelled"), summary["metrics"]["mae"], 20)

    assert labels("operator", (0, 1220)) - labels("operator", (0, 1200)) == {1200}
    asked = [(first, end) for first in (0, 20, 400) for end in (1180, 1200, 1220, 2000)]
    assert least_difference([labels("read", minutes) for minutes in asked]) >= 20


def test_a_range_without_a_whole_block_of_labels_says_so(model):
    model.predicts(range(2000))
    model.learns(range(0, 2000, 20))
    summary = model.get(minutes=(100, 700))
    assert (summary["labelled"], summary["label_coverage"], set(summary["metrics"].values())) == (30, 0.05, {None})
    assert summary["withheld"].startswith("this range has fewer than 20 labels in whole blocks")
    assert summary["features"]["spend"]["mean"] == 399.5


def test_two_comparisons_of_versions_do_not_differ_by_a_blocks_only_label(model):
    model.predicts(range(2000), version=["v1"] * 10 + ["v2", "v1"] * 995)
    model.learns(range(0, 2000, 20))

    def labels(role):
        sides = (model.get("versions/compare", role, (0, end))["candidate"] for end in (1200, 1220))
        return [side["labelled"] for side in sides]

    assert (labels("operator"), labels("read")) == ([59, 60], [59, 59])


def test_two_ranges_hold_the_same_rows_of_a_slice_or_differ_by_twenty(model):
    model.predicts(range(1000))
    answers = (model.get(minutes=(first, end), slice="rare") for first in (0, 20, 200) for end in (600, 620, 1000))
    assert least_difference([run_of(s["predictions"], s["features"]["spend"]["mean"], 10) for s in answers]) >= 20


def test_ordinary_traffic_gives_a_reader_the_operators_summary(model):
    for hour in range(4):
        model.predicts(range(60 * hour, 60 * hour + 60))
        model.learns(range(60 * hour, 60 * hour + 60, 2))
    for minutes in ((), (60, 180)):
        mine, whole = (model.get(role=role, minutes=minutes) for role in ("read", "operator"))
        assert mine | {"features": None} == whole | {"features": None}
        assert mine["features"]["spend"]["mean"] == whole["features"]["spend"]["mean"]


def test_blocks_do_not_depend_on_where_they_are_looked_for(model):
    """Busy hours, quiet days and bursts, and a few rows after the last busy hour."""
    random = np.random.default_rng(0)
    gaps = np.concatenate([random.exponential(mean, 25) for mean in (1, 200, 0.1, 30, 1, 1, 400, 0.5)] + [[300] * 3])
    model.predicts(range(len(gaps)), timestamp=(times := START + pd.to_timedelta(gaps.cumsum().round(), "min")))
    query = look_at(model.api.service, model.path.rpartition("/")[2])
    edges = [micros(time) for time in times]
    starts = {blocks.shown_predictions(Subset(query.reader, (edge, 2**60)), 20).span[0] for edge in edges[:-20:4]}
    sizes = np.diff([*np.searchsorted(edges, sorted(starts)), len(edges)])
    assert len(sizes) > 5
    assert 20 <= sizes.min() <= sizes.max() < 60
