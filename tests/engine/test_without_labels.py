"""What can be known before the labels arrive."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from driftline.domain.times import FOREVER
from driftline.engine import packing
from driftline_detectors.auxiliary.diagnosis import diagnose
from stories import DAY, HOUR, MODEL, MONDAY, borderline, chats, orders, scored, when

pytestmark = pytest.mark.slow  # Each test simulates days or weeks of traffic.


def stretch(shop, hours, change=lambda rows: rows, labels=False, per_hour=100):
    rows = change(scored(orders(shop.now, hours, per_hour)))
    shop.uploads_history(rows if labels else rows.drop(columns="label"))
    return rows


@pytest.fixture
def lender(shop):
    shop.send("reference", scored(orders(MONDAY - 14 * DAY, 24 * 14, 50)))
    return shop


def flipped(rows):
    return rows.assign(label=rows.label.mask(rows.index % 3 == 0, 1 - rows.label))


def in_cents(rows):
    return scored(rows.assign(basket=100 * rows.basket)).assign(label=rows.label)


def diagnosis(shop, training=None):
    return diagnose(shop.core.status(MODEL).errors, training).verdict


def test_estimates_follow_harder_cases_and_their_intervals_hold_the_truth(lender):
    rows = pd.concat([stretch(lender, 24), stretch(lender, 24, borderline)])
    measures = {
        "accuracy": lambda hour: (hour.label == hour.prediction).mean(),
        "f1": lambda hour: f1_score(hour.label, hour.prediction),
        "roc_auc": lambda hour: roc_auc_score(hour.label, hour.score),
    }
    for name, measure in measures.items():
        truth = np.array([measure(hour) for _, hour in rows.groupby(rows.timestamp.dt.floor("h"))])
        [series] = lender.core.series(MODEL, (-FOREVER, FOREVER), f"estimated_{name}")
        value, low, high = np.array([(point.value, point.low, point.high) for point in series.points]).T
        assert truth[:24].mean() - truth[24:].mean() > 0.08
        assert value.reshape(2, 24).mean(axis=1) == pytest.approx(truth.reshape(2, 24).mean(axis=1), abs=0.03)
        assert ((low <= truth) & (truth <= high)).mean() > 0.8
        assert (high - low).mean() < 0.3
    assert diagnosis(lender) == "input_shift"
    assert lender.story("model_change") == []


def test_the_estimate_learns_from_inputs_what_the_score_does_not_say(shop):
    def unreliable_in_the_uk(rows):
        return rows.assign(label=rows.label.mask((rows.country == "uk") & (rows.index % 2 == 0), 1 - rows.label))

    shop.send("reference", unreliable_in_the_uk(scored(orders(MONDAY - 14 * DAY, 24 * 14, 50))))
    stretch(shop, 12, lambda rows: rows.assign(country="uk"))
    assert np.mean(list(shop.series("estimated_accuracy").values())) == pytest.approx(0.5, abs=0.05)
    [alert] = shop.alerts("estimated_performance")
    assert (alert.causes[0]["name"], len(alert.examples)) == ("country", 20)


def test_a_regression_model_gets_an_estimate_of_its_error(shop):
    def prices(start, hours, scale=1):
        rows = orders(start, hours, 50).drop(columns="score")
        rows = rows.assign(basket=np.minimum(rows.basket * scale, 60))
        noise = np.random.default_rng(1).normal(0, rows.basket / 10)
        return rows.assign(prediction=2 * rows.basket, label=2 * rows.basket + noise)

    shop.send("reference", prices(MONDAY - 14 * DAY, 24 * 14))
    shop.uploads_history((rows := prices(MONDAY, 24, scale=1.6)).drop(columns="label"))
    truth = (rows.prediction - rows.label).abs().mean()
    assert np.mean(list(shop.series("estimated_mae").values())) == pytest.approx(truth, rel=0.1)
    assert shop.story("estimated_performance") == [("estimated_performance", "mae", "firing")]


def test_labels_that_part_from_the_estimate_correct_it_and_mark_it_untrusted(lender):
    stretch(lender, 24, labels=True)
    assert lender.core.status(MODEL).estimate.trusted
    assert [diagnosis(lender), diagnosis(lender, training=0.24), diagnosis(lender, training=0.02)] == [
        "unchanged",
        "bias",
        "variance",
    ]
    rows = stretch(lender, 24, flipped, labels=True)
    estimates = list(lender.series("estimated_accuracy").values())
    assert estimates[24] > 0.7  # A window's own labels are not used.
    assert np.mean(estimates[-12:]) == pytest.approx((rows.label == rows.prediction).mean(), abs=0.03)
    assert not lender.core.status(MODEL).estimate.trusted
    assert lender.checks()["estimated_performance"].status == "unknown"
    assert diagnosis(lender) == "concept_shift"


def test_an_estimate_clears_no_alert_when_a_unit_bug_makes_the_model_sure_of_itself(lender):
    stretch(lender, 12, lambda rows: flipped(borderline(rows)), labels=False)
    stretch(lender, 12, lambda rows: flipped(borderline(rows)), labels=True)
    stretch(lender, 48, in_cents)
    assert list(lender.series("estimated_accuracy").values())[-1] > list(lender.series("accuracy").values())[-1]
    assert [alert.state for check in ("estimated_performance", "performance") for alert in lender.alerts(check)] == [
        "firing",
        "firing",
    ]
    assert "basket is outside the range" in lender.core.status(MODEL).estimate.reason
    assert diagnosis(lender) == "input_shift"


@pytest.mark.parametrize(
    ("broken", "reason"),
    [
        ({"age": float("nan")}, "age is missing or unusable in 100% of rows"),
        ({"age": 400}, "age is outside the range of the reference in 100% of rows"),
        ({"country": "es"}, "country has a new or rare value in 100% of rows"),
    ],
)
def test_an_untrusted_estimate_says_what_is_wrong_with_the_input(lender, broken, reason):
    stretch(lender, 2, lambda rows: rows.assign(**broken))
    assert lender.core.status(MODEL).estimate.reason == reason


def test_without_a_reference_the_first_labelled_week_trains_it(shop):
    stretch(shop, 24 * 6, labels=True, per_hour=30)
    assert (shop.series("estimated_accuracy"), shop.checks()["model_change"].status) == ({}, "unknown")
    stretch(shop, 24 * 3, labels=True, per_hour=30)
    assert len(shop.series("estimated_accuracy")) == 48
    assert shop.checks()["model_change"].status == shop.checks()["estimated_performance"].status == "ok"


def test_what_was_trained_outlives_a_restart_and_is_no_pickle(lender):
    stretch(lender, 3)
    key = lender.core.status(MODEL).surrogate
    lender.restart()
    stretch(lender, 3)
    assert (len(lender.series("estimated_f1")), lender.core.status(MODEL).surrogate) == (6, key)
    with lender.core.state.read() as state:
        stored = packing.unpack(state.artifacts.get(MODEL, key), dict)
    assert stored["trees"]["model"].startswith(b"{")  # XGBoost's binary JSON


def test_accepted_harder_cases_become_the_new_normal(lender):
    stretch(lender, 12, borderline, per_hour=30)
    assert "estimated_performance" in [alert.check for alert in lender.core.accept(MODEL)]
    stretch(lender, 24 * 8, borderline, per_hour=30)
    assert [alert.resolution for alert in lender.alerts("estimated_performance")] == ["accepted"]
    assert lender.checks()["estimated_performance"].status == "ok"


@pytest.mark.parametrize("times", [1.5, 2.5, 100])
def test_a_shift_in_inputs_is_no_change_of_model(lender, times):
    stretch(lender, 48, lambda rows: scored(rows.assign(basket=times * rows.basket, age=rows.age + 15)))
    assert lender.story("model_change") == []
    alert = lender.alerts("feature_drift")[0]
    own = next(cause for cause in alert.causes if cause["name"] == alert.subject)
    assert "of what drives the model" in own["detail"]


def test_a_swapped_model_shows_even_if_its_scores_look_the_same(lender):
    stretch(lender, 6)
    stretch(lender, 6, lambda rows: scored(rows.assign(age=80 - rows.age)).assign(age=rows.age))
    assert lender.story() == [("model_change", None, "firing")]
    assert lender.alerts()[0].causes == []  # It differs most for the old and the young, but they are not why.


def test_no_slice_is_blamed_for_a_skew_of_every_score(shop):
    def mostly_safe(rows, odds=1):
        rows = scored(rows.assign(basket=0.6 * rows.basket))
        score = odds * rows.score / (1 + (odds - 1) * rows.score)
        return rows.assign(score=score, prediction=(score > 0.5).astype(int))

    shop.send("reference", mostly_safe(orders(MONDAY - 14 * DAY, 24 * 14, 50)))
    stretch(shop, 12, lambda rows: mostly_safe(rows, odds=4))
    assert len(shop.alerts("model_change")) == 1
    assert "slice" not in [cause["kind"] for alert in shop.alerts() for cause in alert.causes]


def test_tolerance_makes_a_check_less_eager(lender):
    lender.configure(checks={"feature_drift": {"tolerance": 3}})
    stretch(lender, 12, lambda rows: rows.assign(country=rows.country.mask(rows.index % 6 == 0, "uk")))
    assert lender.story("feature_drift") == []
    lender.configure()
    lender.evaluate()
    assert lender.story("feature_drift") == [("feature_drift", "country", "firing")]


def test_a_missing_label_as_r_writes_it_is_no_class(shop):
    rows = scored(orders(MONDAY, 2)).head(100)
    shop.uploads_history(rows.assign(label=rows.prediction.astype(str).mask(rows.index % 2 == 0, "NA")))
    summary = shop.summary()
    assert (summary["labelled"], summary["metrics"]["accuracy"], sorted(summary["classes"])) == (50, 1, ["0", "1"])


class TestUnnamedClasses:
    @pytest.fixture(params=["embedding", "proba"])
    def talk(self, shop, request):
        def talk(hours, change=lambda rows: rows, **options):
            rows = change(chats(shop.now, hours, **options))
            shop.uploads_history(rows.drop(columns=["label", *unsent]))
            return rows

        unsent = ["embedding"] if request.param == "proba" else []
        shop.send("reference", chats(MONDAY - 14 * DAY, 24 * 14, per_hour=5).drop(columns=unsent))
        return talk

    def test_one_is_found_with_its_size_and_typical_rows_and_ends_when_it_goes(self, shop, talk):
        talk(24)
        onset, rows = shop.now, talk(24, new=0.06)
        [alert] = shop.alerts("novel_class")
        assert (alert.subject, alert.state) == (None, "firing")
        assert abs(when(alert.started_at) - onset) <= 3 * HOUR
        assert 0.03 < alert.observed < 0.1
        assert "resemble each other and no known class" in alert.summary
        assert (rows.set_index("id").label[alert.examples] == "intent-6").mean() >= 0.8
        talk(24)
        assert shop.story("novel_class") == [("novel_class", None, "resolved")]

    def test_a_known_class_that_grows_is_not_one(self, shop, talk):
        talk(48, shares=[0.75, 0.05, 0.05, 0.05, 0.05, 0.05])
        assert shop.story("novel_class") == []
        assert shop.story("class_imbalance") != []

    def test_nor_is_one_message_sent_again_and_again(self, shop, talk):
        def repeated(rows):
            again = rows.loc[np.where(rows.index % 8 == 0, rows.index[rows.label == "intent-6"][0], rows.index)]
            return again.set_index(rows.index).assign(id=rows.id, timestamp=rows.timestamp)

        talk(24, repeated, new=0.003)
        assert shop.story("novel_class") == []


@pytest.mark.parametrize(
    ("check", "change"),
    [
        ("feature_drift", lambda vector: vector[::-1]),
        ("data_quality", lambda vector: vector[:16]),
        ("data_quality", lambda vector: 0 * vector),
    ],
    ids=["another encoder", "another length", "zeros"],
)
def test_embeddings_that_drift_or_break_are_told_as_that(shop, check, change):
    shop.send("reference", chats(MONDAY - 14 * DAY, 24 * 14, per_hour=5))
    shop.uploads_history(chats(shop.now, 12))
    rows = chats(shop.now, 6)
    shop.uploads_history(rows.assign(embedding=rows.embedding.map(change)))
    assert shop.story() == [(check, "embedding", "firing")]
    assert set(shop.alerts()[0].examples) <= set(rows.id) != set()
    assert len(shop.alerts()[0].examples) == 20
