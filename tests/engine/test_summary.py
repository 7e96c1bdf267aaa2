"""A summary is added up batch by batch, and is exact all the same."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from driftline.store.events import EventStore, store
from driftline_detectors.metrics import roc_auc
from stories import DAY, HOUR, MONDAY, chats, orders


@pytest.fixture(params=["scores are kept", "scores are read again"])
def small_batches(request, monkeypatch):
    monkeypatch.setattr(store, "_JOINED_AT_ONCE", 300)
    monkeypatch.setattr(store, "_BATCH_CELLS", 4000)
    monkeypatch.setattr("driftline.store.events.labels._BATCH_CELLS", 5000)
    if request.param == "scores are read again":
        monkeypatch.setattr(roc_auc, "MOST_KEPT", 100)
        monkeypatch.setattr(roc_auc, "MOST_SORTED", 200)


def test_a_summary_never_holds_all_labelled_rows(shop, small_batches, monkeypatch):
    rows, sizes, batches = orders(MONDAY - DAY, 10, labels=True), [], EventStore.labelled_batches
    shop.send("predictions", rows)
    monkeypatch.setattr(EventStore, "labelled", None)
    monkeypatch.setattr(EventStore, "labelled_batches", lambda *a: (sizes.append(len(b)) or b for b in batches(*a)))
    assert shop.summary()["labelled"] == len(rows) > 2 * max(sizes)


def test_a_binary_models_figures_equal_scikit_learns(shop, small_batches):
    rows = orders(MONDAY - DAY, 12, labels=True)
    rows["score"] = rows.score.round(2)  # So that there are ties.
    shop.send("predictions", rows.assign(label=rows.label.where(rows.index % 3 == 0)))
    shop.send("labels", rows[rows.index % 3 > 0][["id", "label"]])
    summary = shop.summary()
    assert summary["labelled"] == sum(part["rows"] for part in summary["calibration"]) == len(rows)
    for name, expected in {
        "accuracy": metrics.accuracy_score(rows.label, rows.prediction),
        "f1": metrics.f1_score(rows.label, rows.prediction),
        "roc_auc": metrics.roc_auc_score(rows.label, rows.score),
        "log_loss": metrics.log_loss(rows.label, rows.score),
    }.items():
        assert summary["metrics"][name] == pytest.approx(expected, abs=1e-12), name
    confusion = [[summary["confusion"][label][guess] for guess in "01"] for label in "01"]
    assert confusion == metrics.confusion_matrix(rows.label, rows.prediction).tolist()


def test_roc_auc_over_classes_counts_one_that_only_later_batches_name(shop, small_batches):
    rows = chats(MONDAY - DAY, 20).drop(columns="embedding")
    rows.loc[:500, "proba.intent-5"] = np.nan
    shop.send("predictions", rows)
    classes = sorted(set(rows.label))
    areas = [metrics.roc_auc_score(rows.label == name, rows[f"proba.{name}"].fillna(0)) for name in classes]
    assert shop.summary()["metrics"]["roc_auc"] == pytest.approx(np.mean(areas), abs=1e-12)


def test_an_id_that_is_used_again_counts_once_for_each_prediction(shop, small_batches):
    for night in range(3):
        made = pd.DataFrame(
            {"id": range(400), "timestamp": MONDAY - (3 - night) * DAY, "prediction": np.arange(400.5, 800)}
        )
        shop.send("predictions", made)
        shop.send("labels", made[["id"]].assign(timestamp=made.timestamp + HOUR, label=made.prediction + night))
    summary = shop.summary()
    assert (summary["labelled"], summary["metrics"]["mae"]) == (1200, 1)


def test_the_largest_of_many_groups_are_counted_exactly(shop, small_batches):
    rows = orders(MONDAY - DAY, 24, labels=True)
    rows["country"] = [f"c{number}" for number in np.random.default_rng(0).integers(0, 30, len(rows))]
    shop.configure(protected=["country"])
    shop.send("predictions", rows)
    counted = {name: rates["selection"]["rows"] for name, rates in shop.summary()["fairness"]["country"].items()}
    assert counted.items() <= rows.country.value_counts().to_dict().items()
    assert sorted(counted.values(), reverse=True) == rows.country.value_counts().tolist()[:20]


def test_labels_of_one_outcome_give_no_figures_and_a_reason(shop):
    rows = orders(MONDAY - DAY, 12, labels=True)
    shop.send("predictions", rows.assign(label=rows.label.where(rows.label == 1)))
    summary = shop.summary()
    assert set(summary["metrics"].values()) == {None}
    assert "seem to go unreported" in summary["unknown"]
