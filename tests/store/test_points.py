"""Series points, in the spelling in which every release has stored them."""

import numpy as np
import pytest

from driftline.domain.series import Point, SeriesBatch, SeriesKey
from driftline.domain.sources import Source
from driftline.engine.series import Selection, read_series
from driftline.store.state import StateStore
from driftline.store.state.timelines import ALL_TIME

LOANS, OTHER = Source("model", "loans"), Source("model", "other")


@pytest.fixture(params=["sqlite", "postgresql"])
def where(request, tmp_path):
    return tmp_path / "state.sqlite" if request.param == "sqlite" else request.getfixturevalue("postgresql").url()


@pytest.fixture
def state(where):
    store = StateStore(where)
    with store.write() as state:
        yield state
    store.close()


def test_stored_points_are_read_with_their_labels_and_written_back_as_they_were(state):
    stored = {"drift/a/b": [0.5], "predicted_share/1": [0.25, 0.1, 0.3, 0.2, 0.2], "unplugged/x": [1.0]}
    state.points.put(LOANS, "rows", {7: stored | {'#["group", "sex", "f"]': [30.0]}}, "east")
    found = read_series(state, LOANS, ALL_TIME, Selection(slice_name="east"))
    assert [(series.name, dict(series.key.labels), series.points) for series in found] == [
        ("drift", {"feature": "a/b", "slice": "east"}, [Point(7, 0.5)]),
        ("predicted_share", {"class": "1", "slice": "east"}, [Point(7, 0.25, 0.1, 0.3, 0.2, 0.2)]),
        ("unplugged", {"subject": "x", "slice": "east"}, [Point(7, 1.0)]),
    ]
    assert state.points.counts(LOANS, ["rows"], ALL_TIME, "east")["group", "sex", "f"].tolist() == [30]

    state.points.write(OTHER, "rows", SeriesBatch.of(np.array([7]), {each.key: each.values.T for each in found}))
    assert list(state.points.between(OTHER, "rows", ALL_TIME)) == [(7, stored)]


def test_a_span_is_cleared_in_every_part_and_slice_of_one_source(state):
    places = [
        (source, part, name) for source in (LOANS, OTHER) for part in ("pulse", "rows") for name in (None, "east")
    ]
    for source, part, name in places:
        state.points.write(source, part, SeriesBatch.of(np.arange(3), {SeriesKey(source, "volume"): np.ones(3)}), name)
    state.points.clear(LOANS, (1, 2))
    left = [[time for time, _ in state.points.between(source, part, ALL_TIME, name)] for source, part, name in places]
    assert left == [[0, 2]] * 4 + [[0, 1, 2]] * 4
