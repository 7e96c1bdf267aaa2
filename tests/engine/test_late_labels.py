"""A late label updates its window's sums. Whatever happens on the way, the series are those of the stored labels."""

import sys

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from driftline.domain.times import FOREVER
from driftline.maintenance.erasure import erase
from driftline.store.events import EventStore, RowFilter
from stories import DAY, HOUR, MODEL, chats, orders, when

MEASURES = {
    "accuracy": lambda rows: metrics.accuracy_score(rows.label, rows.prediction),
    "roc_auc": lambda rows: metrics.roc_auc_score(rows.label, rows.score),
    "log_loss": lambda rows: metrics.log_loss(rows.label, rows.score),
}


def series(shop, name, subject=None, slice_name=None):
    found = shop.core.series(MODEL, (-FOREVER, FOREVER), name, subject, slice_name)
    return {pd.Timestamp(when(point.time)): point.value for each in found for point in each.points}


def by_window(rows, measure):
    return pytest.approx({time: measure(own) for time, own in rows.groupby(rows.timestamp.dt.floor("h"))}, abs=1e-9)


def assert_series_are_those_of(shop, rows, slice_name=None):
    for name, measure in MEASURES.items():
        assert series(shop, name, slice_name=slice_name) == by_window(rows, measure), name


def labels_come(shop, rows, known=None):
    shop.now += HOUR
    shop.send("labels", rows[["id", "label"]].assign(timestamp=shop.now if known is None else known))
    shop.evaluate()


@pytest.fixture
def rows(shop):
    """Thirty hours of orders, of which a third came with their label."""
    shop.configure(task="binary", slices={"german": "country = de"})
    shop.has_reference(per_hour=20)
    rows = orders(shop.now, 30, per_hour=300, labels=True)
    shop.uploads_history(rows.assign(label=rows.label.astype("Int64").where(rows.index % 3 == 0)))
    return rows


def note_reads(monkeypatch, before):
    """Gives a list, which fills with the reads of windows that are older than this."""
    reads = []

    def noted(original):
        def read(store, model, spans, *rest, **options):
            reads.extend((original.__name__, when(start)) for start, _ in spans if when(start) < before)
            return original(store, model, spans, *rest, **options)

        return read

    for name in ("predictions", "labelled", "label_changes"):
        monkeypatch.setattr(EventStore, name, noted(getattr(EventStore, name)))
    return reads


@pytest.mark.parametrize("backdated", [False, True])
def test_late_labels_and_corrections_change_the_series_without_a_row_being_read(shop, rows, monkeypatch, backdated):
    reads = note_reads(monkeypatch, before=shop.now)
    late, corrected = rows[rows.index % 3 == 1], rows[(rows.index % 30 < 2) & (rows.timestamp < shop.now - 6 * HOUR)]
    corrected = corrected.assign(label=1 - corrected.label)
    labels_come(shop, late, shop.now - 6 * HOUR if backdated else None)
    labels_come(shop, corrected, shop.now - 3 * HOUR if backdated else None)

    assert reads == []
    rows.loc[corrected.index, "label"] = corrected.label
    known = rows[rows.index % 3 < 2]
    assert_series_are_those_of(shop, known)
    assert_series_are_those_of(shop, known[known.country == "de"], "german")


def test_the_checks_see_backdated_labels_as_if_they_had_been_on_time(shop, rows):
    wrong = rows[(rows.index % 3 > 0) & (rows.timestamp >= shop.now - 6 * HOUR)]
    labels_come(shop, wrong.assign(label=1 - wrong.prediction), wrong.timestamp)
    [added] = shop.alerts("performance")[:1]
    shop.configure(task="binary", slices={"german": "country = de"}, class_map={"unused": "0"})
    shop.evaluate()
    [rebuilt] = shop.alerts("performance")[:1]
    assert (added.state, added.summary, added.observed) == ("firing", rebuilt.summary, pytest.approx(rebuilt.observed))


def test_a_label_from_the_future_counts_from_its_own_time(shop, rows):
    labels_come(shop, rows[rows.index % 3 == 1], shop.now + 3 * HOUR)
    assert_series_are_those_of(shop, rows[rows.index % 3 == 0])
    shop.waits(hours=4)
    assert_series_are_those_of(shop, rows[rows.index % 3 < 2])


def test_going_back_for_late_rows_counts_no_label_twice(shop, rows):
    labels_come(shop, rows[rows.index % 3 > 0])
    more = orders(shop.now - 8 * HOUR, 2, seed=1, labels=True)
    shop.send("predictions", more)
    shop.waits(hours=1)
    assert_series_are_those_of(shop, pd.concat([rows, more]))


def test_a_late_prediction_takes_over_the_label_that_was_meant_for_it(shop, rows):
    labels_come(shop, rows[rows.index % 3 > 0])
    moved = rows[rows.index % 3 == 1][:50]
    again = moved.assign(timestamp=moved.timestamp + 5 * HOUR)
    shop.send("predictions", again.drop(columns="label"))
    shop.waits(hours=1)
    assert_series_are_those_of(shop, pd.concat([rows.drop(moved.index), again]))


def test_a_crash_after_the_totals_were_saved_counts_no_label_twice(shop, rows, monkeypatch):
    late = rows[rows.index % 3 > 0]
    with monkeypatch.context() as patch:
        patch.setattr("driftline.engine.evaluator.Evaluator.status", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            labels_come(shop, late, shop.now - 6 * HOUR)
    shop.restart()
    shop.waits(hours=1)
    assert_series_are_those_of(shop, rows)


def test_erased_rows_leave_the_totals(shop, rows):
    labels_come(shop, rows[rows.index % 3 == 1])
    erase(shop.core, MODEL, RowFilter(ids=list(rows.id[:100])))
    labels_come(shop, rows[100:][lambda rest: rest.index % 3 == 2])
    assert_series_are_those_of(shop, rows[100:])


def test_a_huge_label_that_is_corrected_leaves_no_trace(shop):
    shop.configure(task="regression")
    rows = orders(shop.now, 3).drop(columns="score").assign(prediction=lambda r: r.basket, label=lambda r: r.age)
    shop.uploads_history(rows.assign(label=rows.label.mask(rows.index == 5, 1e30)))
    labels_come(shop, rows[5:6])
    assert series(shop, "rmse") == by_window(rows, lambda own: metrics.root_mean_squared_error(own.label, own.basket))


def test_a_class_that_a_few_late_rows_give_no_probability_had_no_chance_in_them(shop):
    rows = chats(shop.now, 2, per_hour=120).drop(columns="embedding")
    chances = rows.filter(like="proba.")
    rows[chances.columns] = chances.where(chances.rank(axis=1, ascending=False) <= 2)
    shop.uploads_history(rows.assign(label=rows.label.where(rows.index > 2)))
    for at in range(3):
        labels_come(shop, rows[at : at + 1])

    def bias(own):
        return (own["proba.intent-0"].fillna(0) - (own.label == "intent-0")).mean()

    def area(own):
        return np.mean([metrics.roc_auc_score(own.label == name[6:], own[name].fillna(0)) for name in chances])

    assert series(shop, "prediction_bias", "intent-0") == by_window(rows, bias)
    assert series(shop, "roc_auc") == by_window(rows, area)


def test_labels_that_turn_into_ids_do_not_get_a_series_each(shop):
    shop.send("reference", chats(shop.now - DAY, 24).drop(columns="embedding"))
    rows = chats(shop.now, 1, per_hour=200).drop(columns="embedding")
    shop.uploads_history(rows.drop(columns="label"))
    for first in range(0, 60, 15):
        labels_come(shop, rows[first : first + 15].assign(label=lambda some: some.id))
    assert list(series(shop, "label_coverage").values()) == [0.3]
    assert len(shop.core.series(MODEL, (-FOREVER, FOREVER), "label_share")) <= 6 + 20
