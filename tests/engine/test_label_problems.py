"""Labels that cannot measure quality give no figure and no page, and say what to send."""

import numpy as np
import pandas as pd
import pytest

from driftline.engine.disclosure import ANY_ROWS, shown_latest
from stories import DAY, HOUR, MODEL, MONDAY, orders

QUALITY = ("accuracy", "f1", "roc_auc", "log_loss", "recall", "prediction_bias")


def labels_for(rows, after=HOUR):
    return rows[["id", "label"]].assign(timestamp=rows.timestamp + after)


def scored_nightly(start, nights):
    rows = pd.concat(orders(start + night * DAY, 2, 200, labels=True).head(200) for night in range(nights))
    return rows.assign(id=[f"customer-{n}" for n in range(200)] * nights, timestamp=rows.timestamp.dt.floor("D"))


def uploads(shop, rows, labels):
    shop.now = rows.timestamp.max().ceil("h") + HOUR
    shop.send("predictions", rows.drop(columns="label"))
    shop.send("labels", labels[labels.timestamp < shop.now])
    shop.evaluate()


def only_positives(shop):
    rows = orders(MONDAY, 24 * 4, labels=True)
    uploads(shop, rows, labels_for(rows[(rows.label == 1) & (rows.prediction == 0)]))


def only_approved(shop):
    rows = orders(MONDAY, 24 * 4, labels=True)
    uploads(shop, rows, labels_for(rows[rows.prediction == 0]))


def labels_lag_behind_reused_ids(shop):
    rows = scored_nightly(MONDAY, 12)
    uploads(shop, rows, labels_for(rows, 3 * DAY + HOUR))


@pytest.mark.parametrize("reference", [True, False], ids=["with a reference", "without"])
@pytest.mark.parametrize(
    ("story", "advice"),
    [
        (only_positives, "send a label for those too"),
        (only_approved, "0% of predictions of class 1 have a label"),
        (labels_lag_behind_reused_ids, "give each prediction its own id"),
    ],
)
def test_no_figure_and_no_page_comes_of_them(shop, story, advice, reference):
    limits = [{"series": "recall", "min": 0.3}, {"series": "accuracy", "min": 0.75}]
    shop.configure(limits=limits, protected=["country"], labels_mature_after="2h" if story is only_positives else None)
    if reference:
        shop.has_reference()
    story(shop)

    assert [alert for alert in shop.story() if alert[0] not in ("no_data", "seasonal_anomaly")] == []
    for check in ("performance", "prediction_bias", "limit"):
        assert shop.checks()[check].status == "unknown"
        assert advice in shop.checks()[check].reason
    summary = shop.summary()
    assert advice in summary["unknown"]
    assert summary["labelled"] > 0
    assert [summary["metrics"][name] for name in QUALITY] == [None] * len(QUALITY)
    assert [name for name in QUALITY if shop.series(name)] == []
    assert shop.series("label_coverage")
    assert not {key.metric for key in shown_latest(MODEL, shop.core.status(MODEL).latest, ANY_ROWS)} & {*QUALITY}


def test_a_fall_among_the_approved_still_pages_and_says_among_which(shop):
    shop.has_reference()
    rows = orders(MONDAY, 24 * 4, labels=True)
    rows.loc[(rows.timestamp > MONDAY + 3 * DAY) & (rows.index % 3 == 0), "label"] = 1
    uploads(shop, rows, labels_for(rows[rows.prediction == 0]))
    [alert] = shop.alerts("performance")
    assert alert.summary.startswith("accuracy among the decisions that get labels fell")
    assert shop.summary()["classes"]["0"]["precision"] == pytest.approx(0.8, abs=0.05)


def test_the_job_that_sends_the_negatives_stopping_is_no_fall_in_quality(shop):
    shop.has_reference()
    rows = orders(MONDAY, 24 * 6, labels=True)
    uploads(shop, rows, labels_for(rows[(rows.label == 1) | (rows.timestamp < MONDAY + 4 * DAY)]))
    assert shop.story() == []
    assert shop.checks()["performance"].status == "unknown"
    assert max(shop.series("accuracy")) <= MONDAY + 4 * DAY


@pytest.mark.parametrize("one_in", [1, 4], ids=["all labelled", "a sample labelled"])
def test_outcomes_that_really_all_turn_positive_page(shop, one_in):
    shop.has_reference()
    rows = orders(MONDAY, 24 * 4, labels=True)
    rows.loc[rows.timestamp > MONDAY + 3 * DAY, "label"] = 1
    uploads(shop, rows, labels_for(rows[::one_in]))
    assert shop.story("performance") == [("performance", "accuracy", "firing")]
    assert shop.summary()["unknown"] is None


def test_a_reference_with_only_its_positives_labelled_sets_no_standard(shop):
    reference = orders(MONDAY - 14 * DAY, 24 * 14, labels=True)
    shop.send("reference", reference.assign(label=reference.label.where(reference.label == 1)))
    shop.uploads_history(orders(MONDAY, 24 * 3, labels=True))
    assert shop.story() == []


def test_seven_forecasts_with_one_id_and_one_actual_have_no_error(shop):
    days = pd.DataFrame({"id": [f"day-{n}" for n in range(40)], "label": np.linspace(50.5, 90.5, 40)})
    days["timestamp"] = MONDAY + (7 + days.index) * DAY
    rows = days.merge(pd.DataFrame({"ahead": range(1, 8)}), how="cross")
    rows = rows.assign(prediction=rows.label + rows.ahead, timestamp=rows.timestamp - rows.ahead * DAY)
    uploads(shop, rows, days)
    assert shop.summary()["metrics"]["mae"] is None


@pytest.mark.parametrize(
    ("after", "one_in", "settings"),
    [(HOUR, 1, {}), (0 * HOUR, 3, {}), (HOUR, 3, {"labels_mature_after": "6h"})],
    ids=["each is labelled before the next", "labels have their prediction's time", "labels_mature_after says so"],
)
def test_reused_ids_are_measured_when_it_is_clear_which_use_is_meant(shop, after, one_in, settings):
    shop.configure(**settings)
    rows = scored_nightly(MONDAY, 6)
    uploads(shop, rows, labels_for(chosen := rows[:-200][::one_in], after))
    assert shop.summary()["metrics"]["accuracy"] == pytest.approx((chosen.label == chosen.prediction).mean())
    assert shop.core.status(MODEL).label_problem is None
