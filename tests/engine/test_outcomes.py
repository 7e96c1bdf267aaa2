"""Checks and figures that rest on labels, and data that breaks in other ways."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from stories import DAY, HOUR, MODEL, MONDAY, orders, when


def with_late_labels(shop, rows, delays):
    """History in which each label became known so long after its prediction."""
    end = rows.timestamp.max().ceil("h")
    labels = rows[["id", "label"]].assign(timestamp=rows.timestamp + delays)
    shop.now = end
    shop.send("labels", labels[labels.timestamp < end])
    shop.uploads_history(rows.drop(columns="label"))


def three_classes(rows, seed=0):
    random = np.random.default_rng(seed)
    chances = random.dirichlet([0.4, 0.4, 0.4], len(rows))
    truth = (random.random((len(rows), 1)) > chances.cumsum(axis=1)).sum(axis=1).clip(max=2)
    columns = {f"proba.{name}": chances[:, at] for at, name in enumerate("abc")}
    return rows.drop(columns=["score", "prediction"]).assign(**columns, label=np.array(list("abc"))[truth])


def amounts(rows, factor=1.0):
    noise = np.random.default_rng(len(rows)).lognormal(0, 0.2, len(rows))
    return rows.drop(columns="score").assign(prediction=rows.basket, label=rows.basket * noise * factor)


def test_binary_figures_agree_with_scikit_learn(shop):
    rows = orders(MONDAY, 1, 800, labels=True)
    shop.uploads_history(rows)
    expected = {
        "accuracy": metrics.accuracy_score(rows.label, rows.prediction),
        "f1": metrics.f1_score(rows.label, rows.prediction),
        "roc_auc": metrics.roc_auc_score(rows.label, rows.score),
        "log_loss": metrics.log_loss(rows.label, rows.score),
        "prediction_bias": rows.score.mean() - rows.label.mean(),
    }
    summary = shop.summary()
    for name, value in expected.items():
        assert summary["metrics"][name] == pytest.approx(value) == shop.series(name)[MONDAY]
        assert summary["intervals"][name][0] < value < summary["intervals"][name][1]
    assert summary["classes"]["1"]["recall"] == pytest.approx(metrics.recall_score(rows.label, rows.prediction))
    assert summary["confusion"]["1"]["0"] == metrics.confusion_matrix(rows.label, rows.prediction)[1, 0]
    assert summary["metrics"]["calibration_error"] < 0.06


def test_multiclass_and_regression_figures_agree_with_scikit_learn(shop):
    rows = three_classes(orders(MONDAY, 1, 800))
    shop.uploads_history(rows)
    chances, found = rows.filter(like="proba."), shop.summary()["metrics"]
    assert found["f1"] == pytest.approx(metrics.f1_score(rows.label, chances.idxmax(axis=1).str[-1], average="macro"))
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(rows.label, chances, multi_class="ovr"))
    assert found["log_loss"] == pytest.approx(metrics.log_loss(rows.label, chances))

    shop.core.delete(MODEL)
    shop.uploads_history(rows := amounts(orders(MONDAY, 1, 800)))
    found = shop.summary()["metrics"]
    assert found["mae"] == pytest.approx(metrics.mean_absolute_error(rows.label, rows.prediction))
    assert found["rmse"] == pytest.approx(metrics.root_mean_squared_error(rows.label, rows.prediction))


def test_a_regression_model_that_under_predicts_is_biased(shop):
    shop.send("reference", amounts(orders(MONDAY - 14 * DAY, 24 * 14)))
    shop.uploads_history(amounts(orders(MONDAY, 24)))
    assert shop.alerts() == []
    shop.uploads_history(amounts(orders(shop.now, 6), 1.2))
    [alert] = shop.alerts("prediction_bias")
    assert (alert.subject, alert.observed < 0) == (None, True)


def test_a_multiclass_shift_is_one_alert_named_for_the_class_that_moved_most(shop):
    shop.send("reference", three_classes(orders(MONDAY - 14 * DAY, 24 * 14)))
    rows = three_classes(orders(MONDAY, 6), 1)
    shop.uploads_history(rows.assign(label=rows.label.mask(rows.index % 2 == 0, "c")))
    assert shop.story("prediction_bias") == [("prediction_bias", "c", "firing")]
    [mix] = shop.alerts("class_imbalance")
    assert (mix.subject, "of labels" in mix.summary) == ("c", True)


def test_an_alert_never_fires_before_its_labels_were_known(shop):
    shop.has_reference()
    rows, onset = orders(MONDAY, 24 * 7, labels=True), MONDAY + 4 * DAY
    with_late_labels(shop, rows.assign(label=rows.label.mask(rows.timestamp >= onset, 1)), 2 * DAY)
    [alert] = shop.alerts("prediction_bias")
    assert (when(alert.started_at), when(alert.fired_at)) == (onset, onset + 2 * DAY + HOUR)


@pytest.mark.parametrize("slow", [0, 1])
def test_labels_that_come_later_for_one_class_are_not_a_shift(shop, slow):
    shop.has_reference(per_hour=40)
    rows = orders(MONDAY, 24 * 12, 40, labels=True)
    days = np.where(rows.label == slow, np.random.default_rng(6).uniform(1, 4, len(rows)), 0.05)
    with_late_labels(shop, rows, pd.to_timedelta(days, "D").round("s"))
    assert (shop.alerts(), shop.checks()["prediction_bias"].status) == ([], "ok")


def test_labelling_only_some_decisions_is_not_a_shift(shop):
    shop.has_reference()
    rows = orders(MONDAY, 48, labels=True)
    shop.uploads_history(rows.assign(label=rows.label.where((rows.prediction == 1) | (rows.index % 10 == 0))))
    assert (shop.alerts(), shop.checks()["performance"].status) == ([], "unknown")
    assert shop.checks()["performance"].reason.endswith("the rows that have labels are as in the reference")


def test_a_reference_without_labels_takes_quality_from_the_first_ones(shop):
    shop.send("reference", orders(MONDAY - 14 * DAY, 24 * 14))
    shop.uploads_history(orders(MONDAY, 24 * 3, labels=True))
    shop.uploads_history((rows := orders(shop.now, 12, labels=True)).assign(label=1 - rows.label))
    assert shop.story("performance") == [("performance", "accuracy", "firing")]


def test_labels_that_stop_coming_are_reported(shop):
    shop.has_reference(per_hour=30)
    rows = orders(MONDAY, 24 * 6, 30, labels=True)
    shop.uploads_history(rows.assign(label=rows.label.where(rows.timestamp < MONDAY + 2 * DAY)))
    assert shop.story() == [("data_quality", "label", "firing")]


@pytest.mark.parametrize(
    ("change", "subject", "words"),
    [
        (lambda rows: rows.drop(columns="age"), "age", "missing in 100%"),
        (lambda rows: rows.assign(age=35.0), "age", "stuck"),
        (lambda rows: rows.assign(age=rows.age.astype(str).mask(rows.index % 5 == 0, "forty")), "age", "not a number"),
        (lambda rows: rows.assign(age=rows.age.mask(rows.index % 20 == 0, -999)), "age", "out of range"),
        (lambda rows: rows.drop(columns="score"), "score", "missing"),
        (lambda rows: rows.assign(score=0.5), "score", "stuck"),
        (lambda rows: rows.assign(score=rows.score.mask(rows.index % 5 == 0, 55)), "score", "refused"),
    ],
)
def test_each_kind_of_broken_data_is_named(shop, change, subject, words):
    shop.has_reference()
    shop.trades(5, change)
    [alert] = shop.alerts("data_quality")
    assert (alert.subject, words in alert.summary) == (subject, True)


def test_a_handful_of_rows_cannot_cross_a_limit(shop):
    shop.configure(limits=[{"series": "accuracy", "min": 0.7}, {"series": "roc_auc", "min": 0.7}])
    wrong = orders(MONDAY, 1, labels=True).head(5).assign(label=lambda rows: 1 - rows.prediction)
    shop.uploads_history(pd.concat([wrong, orders(MONDAY + HOUR, 12, labels=True)]))
    assert shop.alerts() == []
    shop.uploads_history((rows := orders(shop.now, 6, labels=True)).assign(label=1 - rows.label))
    assert sorted(shop.story("limit")) == [("limit", "accuracy", "firing"), ("limit", "roc_auc", "firing")]


def pets(rows):
    names = np.array(["cat", "dog"])
    return rows.assign(prediction=names[rows.prediction], label=names[rows.label])


def test_an_unclear_positive_class_is_asked_for(shop):
    shop.send("reference", pets(orders(MONDAY - 7 * DAY, 168, labels=True)).drop(columns="score"))
    shop.uploads_history(pets(orders(MONDAY, 6, labels=True)).drop(columns="score"))
    status = shop.checks()["prediction_bias"]
    assert (status.status, "positive_class" in status.reason) == ("unknown", True)
    shop.configure(positive_class="dog")
    shop.evaluate()
    assert shop.checks()["prediction_bias"].status == "ok"


@pytest.mark.parametrize(
    ("respell", "positive"),
    [
        (lambda rows: pets(rows).drop(columns="prediction"), "dog"),
        (lambda rows: rows.assign(prediction=rows.prediction == 1), "1"),
    ],
    ids=["scores and named labels", "boolean predictions and numbered labels"],
)
def test_classes_are_matched_as_the_sender_meant(shop, respell, positive):
    rows = orders(MONDAY, 6, labels=True)
    shop.uploads_history(respell(rows))
    assert shop.core.status(MODEL).positive_class == positive
    assert shop.summary()["metrics"]["accuracy"] == pytest.approx((rows.label == rows.prediction).mean(), abs=0.002)


@pytest.mark.parametrize(
    ("block", "change", "check", "words"),
    [
        ({"task": "binary"}, lambda rows: rows.assign(prediction=rows.score + 1e-5), "performance", "never match"),
        ({"positive_class": "dog"}, lambda rows: rows, "performance", "positive_class dog"),
        ({"limits": [{"series": "missing_share", "subject": "agee", "max": 0.1}]}, lambda rows: rows, "limit", "agee"),
        ({"slices": {"east": "regoin = east"}}, lambda rows: rows, "data_quality", "slice east"),
    ],
)
def test_a_setting_that_fits_no_row_is_pointed_out(shop, block, change, check, words):
    shop.configure(**block)
    shop.uploads_history(change(orders(MONDAY, 6, labels=True)))
    status = shop.checks()[check]
    assert (status.status, words in status.reason, shop.alerts()) == ("unknown", True, [])


def test_classes_that_a_small_reference_was_bound_to_miss_are_not_new(shop):
    def many(rows):
        return rows.drop(columns="score").assign(
            prediction=[f"c{n}" for n in np.random.default_rng(len(rows)).integers(0, 300, len(rows))]
        )

    shop.send("reference", many(orders(MONDAY - DAY, 6)).drop(columns="timestamp"))
    shop.uploads_history(many(orders(MONDAY, 48)))
    assert shop.alerts("novel_class") == []
    shop.uploads_history(
        (rows := many(orders(shop.now, 3))).assign(prediction=rows.prediction.mask(rows.index % 8 == 0, "new"))
    )
    assert shop.story("novel_class") == [("novel_class", "new", "firing")]


@pytest.mark.parametrize(
    ("values", "labelled", "task"),
    [
        (lambda random, size: random.normal(20, 5, size).round(), False, "regression"),
        (lambda random, size: random.integers(0, 13, size), True, "regression"),
        (lambda random, size: random.integers(0, 40, size), False, "multiclass"),
        (lambda random, size: random.zipf(1.5, size).clip(max=30), False, "multiclass"),
    ],
)
def test_whole_numbers_are_told_from_classes(shop, values, labelled, task):
    random = np.random.default_rng(8)
    rows = pd.DataFrame({"prediction": values(random, 2000)})
    shop.send("reference", rows.assign(label=rows.prediction + random.integers(-2, 3, 2000)) if labelled else rows)
    shop.evaluate()
    assert shop.core.status(MODEL).task == task


def test_a_regression_model_s_predictions_drift_without_labels(shop):
    shop.send("reference", amounts(orders(MONDAY - 14 * DAY, 24 * 14)).drop(columns="label"))
    rows = amounts(orders(MONDAY, 3)).drop(columns="label")
    shop.uploads_history(rows.assign(prediction=rows.prediction * 1.7))
    assert set(shop.story()) == {("feature_drift", "prediction", "firing"), ("model_change", None, "firing")}
    assert "prediction" not in shop.core.status(MODEL).features


def test_a_class_that_is_absorbed_is_told_from_one_that_is_shared_out(shop):
    shop.send("reference", three_classes(orders(MONDAY - 14 * DAY, 24 * 14)))
    rows = three_classes(orders(MONDAY, 6), 1)
    shop.uploads_history(rows.assign(label=rows.label.mask(rows.label == "c", np.where(rows.index % 2, "a", "b"))))
    assert shop.alerts("class_fusion") == []
    shop.uploads_history(three_classes(orders(shop.now, 12), 2))
    shop.uploads_history((rows := three_classes(orders(shop.now, 6), 3)).assign(label=rows.label.replace("c", "a")))
    [alert] = shop.alerts("class_fusion")
    assert (alert.subject, alert.summary.endswith('class_map: {"c": "a"}')) == ("c", True)


class TestFairness:
    def unfair(self, rows):
        return rows.assign(prediction=rows.prediction.mask((rows.country == "uk") & (rows.index % 3 > 0), 0))

    @pytest.mark.parametrize("already", [True, False])
    def test_a_gap_fires_and_says_whether_the_reference_had_it(self, shop, already):
        shop.configure(protected=["country"])
        reference = orders(MONDAY - 14 * DAY, 24 * 14)
        shop.send("reference", self.unfair(reference) if already else reference)
        shop.uploads_history(rows := self.unfair(orders(MONDAY, 24)))
        [alert] = shop.alerts("fairness")
        assert (alert.subject, "already had this gap" in alert.summary) == ("country=uk", already)
        rates, figures = rows.groupby("country").prediction.mean(), shop.summary()["fairness"]["country"]["uk"]
        low, high = figures["selection"]["interval"]
        assert low < figures["selection"]["ratio"] < high
        assert figures["selection"]["ratio"] == pytest.approx(rates["uk"] / rates.max(), rel=0.1)
        assert np.median(list(shop.series("disparate_impact", "country=uk").values())) < 0.5

    def test_the_favourable_class_can_be_the_negative_one(self, shop):
        shop.configure(protected=["country"], favorable_class=0)
        shop.uploads_history(self.unfair(orders(MONDAY, 24)))
        assert "country=uk" not in [alert.subject for alert in shop.alerts()]

    def test_equal_selection_does_not_hide_unequal_errors(self, shop):
        shop.configure(protected=["country"])
        rows = orders(MONDAY, 24, labels=True)
        by_lot = np.random.default_rng(9).permutation(rows.prediction)
        shop.uploads_history(rows.assign(prediction=rows.prediction.mask(rows.country == "uk", by_lot)))
        assert "merit it" in next(alert.summary for alert in shop.alerts() if alert.subject == "country=uk")

    def test_a_small_group_is_unknown_and_unnamed(self, shop):
        shop.configure(protected=["country"])
        rows = orders(MONDAY, 24)
        few = rows.index % 200 == 0
        shop.uploads_history(rows.assign(country=rows.country.mask(few, "is"), prediction=rows.prediction.mask(few, 0)))
        assert (shop.alerts(), "1 small group" in shop.checks()["fairness"].reason) == ([], True)
        assert "is" not in shop.summary()["fairness"]["country"]
