"""Reads that go through a large table in parts give what one read of it would, in any event store."""

import pytest

from driftline.domain.times import FOREVER, HOUR
from driftline.store.events import store as event_store
from writes import ALWAYS, add


@pytest.fixture
def store(place):
    """Each id is scored twice. Some labels come with their prediction, some later, and some never."""
    store = place.open()
    for time in (0, 2 * HOUR):
        made = [{"id": str(n), "timestamp": time + n, "version": "v1", "prediction": "a"} for n in range(30)]
        add(store, "predictions", [row | ({"label": "own"} if n % 5 == 0 else {}) for n, row in enumerate(made)])
        add(store, "labels", [{"id": str(n), "timestamp": time + HOUR, "label": f"at {time}"} for n in range(0, 30, 3)])
    return store


def test_labelled_batches_hold_each_labelled_prediction_once(store, monkeypatch):
    monkeypatch.setattr(event_store, "_JOINED_AT_ONCE", 25)
    batches = list(store.labelled_batches("m", ALWAYS[0], FOREVER))
    found = sorted((row["seq"], row["label"]) for batch in batches for row in batch.to_pylist())
    assert found == [(row["seq"], row["label"]) for row in store.labelled("m", ALWAYS).to_pylist()]
    assert len(found) == 28 > max(map(len, batches))


def test_a_versions_labelled_sample_is_the_same_however_it_is_cut_up(store, monkeypatch):
    def samples() -> list[list[dict]]:
        return [store.version_sample("m", "v1", ALWAYS[0], FOREVER, most, FOREVER).to_pylist() for most in (15, 99)]

    whole = samples()
    monkeypatch.setattr(event_store, "_JOINED_AT_ONCE", 25)
    assert samples() == whole
    assert list(map(len, whole)) == [15, 28]
