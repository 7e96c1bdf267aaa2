"""Every store refuses another model's reference, and takes a retrained model's."""

import itertools

import pytest

from driftline.store.errors import WrongReference
from driftline.store.events import ReferencePart
from writes import add

uploads = (f"upload-{number}" for number in itertools.count())


def rows(features="abcdef", predictions=("approve", "reject"), shift=0, count=60, **more):
    values = {f"number:{name}": 1.0 + shift for name in features}
    return [{"prediction": predictions[n % len(predictions)]} | values | more for n in range(count)]


def upload(store, reference, **options):
    return add(store, "reference", reference, part=ReferencePart(next(uploads), checked=True, **options))


def in_force(store):
    return [store.reference("m", stored, 1000)[0].to_pylist() for stored in store.references("m")]


PRICES = [str(n + 0.5) for n in range(60)]
WRONG = {
    "lacks the model's features 'a', 'b', 'c', 'd', 'e' and 1 more, and has 'x', 'y'": rows("xy"),
    "features 'b', 'c', 'd', 'e', 'f', and has 'w', 'x', 'y', 'z'": rows("awxyz"),
    "predicts numbers, and the model predicts the classes 'approve', 'reject'": rows(predictions=PRICES),
    "predicts the classes 'cat', 'dog'": rows(predictions=("cat", "dog"), **{"proba:cat": 0.5, "proba:dog": 0.5}),
    "predicts the classes '0', '1'": rows(predictions="01"),
}
RETRAINED = {
    "features added": rows("abcdefghijklmnopqrstuvwxyz"),
    "features dropped": rows("a"),
    "features exchanged": rows("abuvwxyz"),
    "no features": rows(""),
    "a new class": rows(predictions=("approve", "refer", "escalate")),
    "a new version": rows(version="v2"),
    "heavy drift": rows(shift=1e6, predictions=["reject"]),
    "scores alone": rows(predictions=[None], score=0.3),
}


def test_another_models_reference_is_refused_and_changes_nothing(place):
    store = place.open()
    upload(store, rows())
    add(store, "predictions", rows())
    before = in_force(store), store.columns("m"), store.newest()
    for words, reference in WRONG.items():
        for version in (None, "v2"):
            with pytest.raises(WrongReference, match=words):
                upload(store, reference, version=version)
    assert (in_force(store), store.columns("m"), store.newest()) == before


def test_a_retrained_models_reference_is_taken(place):
    store = place.open()
    add(store, "predictions", rows())
    assert {name: upload(store, reference) for name, reference in RETRAINED.items()} == dict.fromkeys(RETRAINED, 60)
    assert upload(store, rows(predictions=("yes", "no")), class_map={"yes": "approve", "no": "reject"}) == 60


def test_an_upload_in_parts_is_judged_as_a_whole(place):
    def send(name, number, reference, checked=True):
        return add(store, "reference", reference, part=ReferencePart(name, number, number == 2, checked=checked))

    store = place.open()
    add(store, "predictions", rows())
    send("sorted", 1, rows(predictions=("abstain", "ask")))
    send("sorted", 2, rows())
    [honest] = in_force(store)
    assert len(honest) == 120

    with pytest.raises(WrongReference, match="features"):
        send("weather", 1, rows("xy"))
    send("prices", 2, rows(predictions=PRICES))
    with pytest.raises(WrongReference, match="predicts numbers"):
        send("prices", 1, rows(predictions=PRICES))
    assert in_force(store) == [honest]
    assert send("prices", 1, rows(predictions=PRICES), checked=False) == 60
    assert [row["prediction"] for row in in_force(store)[0]] == PRICES * 2


@pytest.mark.parametrize("place", ["duckdb"], indirect=True)
@pytest.mark.parametrize(
    ("stored", "reference"),
    [
        ([("predictions", rows("xy", count=3))], rows()),
        ([("reference", rows("xy", PRICES)), ("predictions", rows())], rows()),
        ([("predictions", rows()), ("predictions", rows("xy", ("error", "timeout"), count=1500))], rows()),
        ([("predictions", rows(predictions=("true", "false")))], rows(predictions="01")),
        ([("predictions", rows(predictions="1234"))], rows(predictions=PRICES)),
    ],
    ids=["after a first try", "after a wrong one", "while the input is broken", "booleans", "counts"],
)
def test_the_right_reference_is_taken_whatever_came_before(place, stored, reference):
    store = place.open()
    for kind, earlier in stored:
        add(store, kind, earlier, part=ReferencePart(next(uploads)) if kind == "reference" else None)
    assert upload(store, reference) == 60
