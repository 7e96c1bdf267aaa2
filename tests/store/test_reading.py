"""Every database gives the same answers, to every question, before and after rows are removed."""

import math
from collections import Counter
from contextlib import closing

import numpy as np
import pyarrow as pa
import pytest

from driftline.domain.rows import MAX_FEATURES
from driftline.domain.sources import Source
from driftline.domain.times import DAY, FOREVER, HOUR, MINUTE
from driftline.store.events import EventStore, LabelView, ReferencePart, RowFilter
from writes import ALWAYS, NOW, add

MODEL, KPI, ODD = Source("model", "m"), Source("kpi", "it's"), "'\\ \0 %s ? é"
START = NOW - 10 * DAY
SPAN = (START + DAY, START + 7 * DAY)


def fill(store):
    random = np.random.default_rng(0)

    def some(*values):
        return values[random.integers(len(values))]

    def prediction(number):
        return {
            "id": some(f"p{number}", f"p{number}", f"p{number % 40}", None),
            "timestamp": some(*[START + number * 20 * MINUTE] * 20, None, -number * HOUR),
            "version": some("v1", ODD, None),
            "prediction": some("0", "1", "7", None),
            "score": some(random.integers(64) / 64, None),
            "label": some("0", "1", "5", None, None),
            "embedding": some([0.1, float(number)], None),
            "proba:a": random.random(),
            "number:x": some(random.normal(), math.nan, -math.inf, -0.0, 5e-324, None),
            "text:x": some(ODD, "", None),
            f"number:late {number // 200}": 1.0,
        }

    for turn in range(3):
        at, numbers = NOW + turn * HOUR, range(200 * turn, 200 * turn + 220)
        add(store, "predictions", [prediction(n) for n in numbers], at=at, refused={ODD: 2}, key=f"{ODD}{turn}")
        times = [some(None, START + int(random.integers(10 * DAY))) for _ in range(150)]
        labels = [{"id": f"p{random.integers(700)}", "timestamp": time, "label": some("0", "1")} for time in times]
        add(store, "labels", labels, at=at + MINUTE)
        add(store, "reference", [prediction(n) for n in numbers], at=at + 2 * MINUTE, part=ReferencePart(f"'{turn}"))
        points = [
            {"name": some(KPI.name, "other"), "id": some(f"k{n}", None), "timestamp": START + n * HOUR} for n in numbers
        ]
        add(store, "kpis", [point | {"value": random.normal()} for point in points], at=at + 3 * MINUTE)
        events = [
            {"model": some("m", "other", None), "timestamp": START + n, "kind": "deploy", "text": ODD} for n in (1, 2)
        ]
        add(store, "events", events, at=at + 4 * MINUTE)
        add(store, "predictions", [prediction(n) for n in range(30)], at=at + 5 * MINUTE, model="other")
        yield store.newest()[MODEL]


def answers(store, earlier):
    maintenance, upto, ids = store.maintenance, store.newest()[MODEL], ["p3", "p250", "p999", ODD]
    [*_, reference] = store.references("m")
    seqs = [seq for batch in store.predictions("m", ALWAYS, every=5) for seq in batch["seq"].to_pylist()]
    yield "catalogue", (store.newest(), store.columns("m"), store.references("m"))
    for source in (MODEL, KPI):
        yield "newest_seq", (store.newest_seq(source), store.newest_seq(Source(source.kind, "unknown")))
        yield "arrivals", store.arrivals(source, earlier, FOREVER, HOUR)
        yield "count", (store.count(source, SPAN), store.count(source, ALWAYS[0], earlier))
        yield "activity", [store.activity(source, ALWAYS[0], FOREVER, grain) for grain in (HOUR, FOREVER)]
        yield "first_arrival", [store.first_arrival(source, after) for after in (earlier, FOREVER)]
        yield "extent", [maintenance.extent(source, span, FOREVER) for span in (SPAN, (5, 6))]
        yield "last_arrived_by", [maintenance.last_arrived_by(source, time) for time in (0, NOW + HOUR)]
        yield "plain_rows", whole(maintenance.plain_rows(source, SPAN, FOREVER))
        for selection in (RowFilter(ids=["p3", "k7"]), RowFilter(span=(NOW, NOW + HOUR), by_arrival=True)):
            yield "chosen", (maintenance.count(source, selection), maintenance.runs(source, selection, 5))
    spans = [(START + n * 4 * HOUR, START + n * 4 * HOUR + HOUR) for n in range(40)]
    yield "predictions", (whole(store.predictions("m", spans)), whole(store.predictions("m", ALWAYS, earlier)), seqs)
    yield "last_stored", [store.last_stored("m", earlier, 60, labels) for labels in (False, True)]
    yield "embeddings", store.embeddings("m", seqs).sort_by("seq")
    yield "rows_by_id", [store.rows_by_id("m", ids, span) for span in (ALWAYS[0], (5, 6))]
    yield "labelled", (store.labelled("m", [SPAN], NOW, earlier, every=2), store.labelled("m", ALWAYS, also=["text:x"]))
    yield "label_changes", whole(store.label_changes("m", [SPAN, (NOW, FOREVER)], upto))
    yield "label_arrivals", whole([store.label_arrivals("m", earlier, upto, DAY)], "timestamp", "known")
    views = LabelView(earlier, SPAN[1], SPAN[1]), LabelView(upto, FOREVER, NOW)
    yield "label_differences", whole(store.label_differences("m", *views), "seq", "known", "label", "sign")
    for source in (MODEL, KPI):
        yield "newest rows", [store.activity(source, (START + n * DAY, FOREVER), upto, HOUR) for n in range(0, 30, 3)]
    yield "several versions", store.has_several_versions("m")
    yield "outputs", (store.outputs("m", None), store.outputs("m", reference))
    yield "refusals", whole([store.refusals("m", ALWAYS[0])], "arrived", "field")
    yield "reference", (store.reference("m", reference, 1000), store.reference("m", reference, 50))
    yield "kpi_points", store.kpi_points(KPI.name, SPAN, FOREVER)
    yield "events", (store.events(ALWAYS[0]), store.events(ALWAYS[0], "m"))
    yield "versions", store.versions("m", SPAN, upto)
    yield "version_sample", [store.version_sample("m", ODD, ALWAYS[0], upto, 60, known) for known in (None, NOW)]
    columns = maintenance.filled_columns("m", SPAN, upto)
    yield "export", (columns, whole(maintenance.predictions("m", SPAN, upto, columns)))


def whole(batches, *order):
    table = pa.concat_tables(batches)
    return table.sort_by([(name, "ascending") for name in order]) if order else table


def spelled(answer):
    """As text, in which NaN equals NaN and 0.0 differs from -0.0."""
    if isinstance(answer, pa.Table):
        return [list(zip(answer.column_names, answer.schema.types, strict=True)), *map(repr, answer.to_pylist())]
    return [spelled(part) for part in answer] if isinstance(answer, (list, tuple)) else answer


def remove(store):
    maintenance, old = store.maintenance, (-FOREVER, START + 2 * DAY)
    for source in (MODEL, KPI):
        yield maintenance.erase(source, RowFilter(ids=["p0", "p1", "p250", "p251", "p252", "k30", "k31", "k32"]))
        yield maintenance.erase(source, RowFilter(span=(START + 3 * DAY, START + 4 * DAY)))
        maintenance.expire(source, old, FOREVER, FOREVER)
        assert maintenance.extent(source, old, FOREVER) is None
    yield maintenance.erase(MODEL, RowFilter(span=(NOW + HOUR, NOW + 2 * HOUR), by_arrival=True, labels=True))
    maintenance.expire_leftovers("m", NOW + HOUR)
    store.delete(Source("model", "other"))
    store.delete(Source("kpi", "other"))


@pytest.mark.parametrize("place", ["cluster", "chdb"], indirect=True)
def test_clickhouse_answers_as_the_embedded_store_does(place):
    def compare():
        for (name, ours), (_, theirs) in zip(answers(store, earlier), answers(embedded, earlier), strict=True):
            assert spelled(ours) == spelled(theirs), name

    with closing(EventStore(None)) as embedded:
        store = place.open()
        store.database.sweeper.stop()
        [earlier, *_] = numbers = list(fill(embedded))
        assert list(fill(store)) == numbers
        compare()
        assert list(remove(store)) == list(remove(embedded))
        compare()
        store = place.reopen()
        store.database.sweeper.sweep(0)
        assert not store.database.ask("SELECT * FROM removals")
        compare()


@pytest.mark.parametrize("held_bytes", [3000, 20_000, 1 << 20])
@pytest.mark.slow
def test_answers_from_the_cache_are_those_from_the_file(tmp_path, monkeypatch, held_bytes):
    def compare():
        on_file.database.file.cache.recent.clear()
        for (name, ours), (_, theirs) in zip(answers(store, earlier), answers(on_file, earlier), strict=True):
            assert spelled(ours) == spelled(theirs), name

    monkeypatch.setattr("driftline.store.events.embedded.transaction._MOST_RECENT_BYTES", held_bytes)
    monkeypatch.setattr("driftline.store.events.embedded.database.ROW_GROUP", 4)
    monkeypatch.setattr("driftline.store.events.embedded.database._COPIED_AT_ONCE", 250)
    with closing(EventStore(tmp_path / "events.duckdb")) as store, closing(EventStore(None)) as on_file:
        [earlier, *_], _ = list(fill(store)), list(fill(on_file))
        compare()
        assert list(remove(store)) == list(remove(on_file))
        compare()


@pytest.mark.parametrize("disk_is_full", [False, True])
def test_scattered_labels_find_predictions_from_before_and_after_earlier_ones(tmp_path, monkeypatch, disk_is_full):
    def no_room(*_):
        raise OSError("no space left on device")

    monkeypatch.setattr("driftline.store.events.embedded.transaction._MOST_RECENT_BYTES", 0)
    monkeypatch.setattr("driftline.store.events.embedded.database.ROW_GROUP", 2)
    if disk_is_full:
        monkeypatch.setattr("driftline.store.events.embedded.memory.mapped", no_room)
    with closing(EventStore(tmp_path / "events.duckdb")) as store:
        for first, end in ((0, 200), (200, 210), (210, 400)):
            add(store, "predictions", [{"id": str(n), "timestamp": n, "score": n / 400} for n in range(first, end)])
            add(store, "labels", [{"id": str(n), "label": str(n)} for n in range(first, end, 2)])
            found = [(row["score"], row["label"]) for row in store.labelled("m", ALWAYS).to_pylist()]
            assert found == [(n / 400, str(n)) for n in range(0, end, 2)]


def test_label_differences_lead_from_each_view_to_the_next(place):
    def steps(table):
        return [(row["seq"], row["known"], row["label"], row["previous"]) for row in table.to_pylist()]

    store, old, total = place.open(), LabelView(), Counter()
    times = [(START + 3 * DAY, START + 2 * DAY), (START + 6 * DAY, START + 6 * DAY), (FOREVER, FOREVER)]
    for upto, (known_by, made_before) in zip(list(fill(store)), times, strict=True):
        for part in store.label_differences("m", old, old := LabelView(upto, known_by, made_before)):
            for step, sign in zip(steps(part), part["sign"].to_pylist(), strict=True):
                total[step] += sign
        known = whole(store.label_changes("m", [(-FOREVER, known_by)], upto))
        assert total == Counter(steps(known.filter(known["timestamp"].to_numpy() < made_before)))


def test_a_large_window_comes_in_bounded_batches_in_the_order_of_arrival(place, monkeypatch):
    monkeypatch.setattr("driftline.store.events.store._BATCH_CELLS", 16 * 400)
    store = place.open()
    for turn, size in enumerate([3, 1500, 1, 40]):
        add(store, "predictions", [{"id": f"{turn}-{n}", "timestamp": -n} for n in range(size)], at=NOW + turn * DAY)
    batches = list(store.predictions("m", ALWAYS))
    assert max(map(len, batches)) <= 400
    seqs = whole(batches)["seq"].to_numpy()
    assert (len(seqs), bool((np.diff(seqs) > 0).all())) == (1544, True)


@pytest.mark.slow
def test_the_widest_model_is_stored_and_read(place):
    wide = {f"{kind}:{n}": float(n) for kind in ("number", "proba") for n in range(MAX_FEATURES)}
    add(store := place.open(), "predictions", [wide | {"text:1999": "x"}, {"number:7": 1.0}])
    [first, second] = whole(store.predictions("m", ALWAYS)).to_pylist()
    assert (wide.items() <= first.items(), first["text:1999"]) == (True, "x")
    assert (second["number:7"], second["number:8"], second["proba:1999"]) == (1, None, None)
    assert store.maintenance.filled_columns("m", ALWAYS[0], second["seq"]) == [*wide, "text:1999"]


def test_a_sample_is_even_whether_ids_are_new_reused_or_missing(place):
    store = place.open()
    for model, name in {"new": str, "reused": lambda n: str(n % 2), "missing": lambda _: None}.items():
        add(store, "predictions", [{"id": name(n), "timestamp": START + n * MINUTE} for n in range(4000)], model=model)
        places = (whole(store.predictions(model, ALWAYS, every=4))["timestamp"].to_numpy() - START) // MINUTE
        for groups in (places % 4, places // 1000):
            assert np.bincount(groups) == pytest.approx([250] * 4, abs=50)
