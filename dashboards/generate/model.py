"""One model: its alerts and checks, then traffic, quality, classes and features."""

from typing import Any

from dashboards.generate import shared
from dashboards.generate.grafana import (
    ESTIMATED,
    Json,
    chart,
    dashboard,
    each,
    heading,
    named,
    repeated,
    stat,
    timeline,
    variable,
)
from dashboards.generate.queries import select, stored

_MODEL = 'model="$model"'
_MEASURED = "accuracy|f1|roc_auc|log_loss|mae|rmse"
_ESTIMATED = "estimated_accuracy|estimated_f1|estimated_roc_auc|estimated_mae"


def board() -> Json:
    rows = [
        _standing(),
        [shared.alerts(_MODEL)],
        [_checks()],
        heading("Traffic"),
        _traffic(),
        heading("Quality"),
        [repeated(_quality(), "quality", across=3)],
        [_share("Label coverage", "label_coverage", "The share of a window's predictions that have a label."), _bias()],
        heading("Features"),
        [
            _by_subject("Drift", "drift", "The Jensen-Shannon distance from the reference.", min=0),
            _share("Missing values", "missing_share", "The share of rows that lack the feature."),
        ],
        heading("Classes"),
        [
            _by_subject("Predicted", "predicted_share", "Each class's share.", unit="percentunit", stacked=True),
            _by_subject("Labelled", "label_share", "Each class's share.", unit="percentunit", stacked=True),
        ],
        [
            _share("Precision", "precision", "Of the rows predicted to be of a class, the share that were."),
            _share("Recall", "recall", "Of the rows of a class, the share predicted to be."),
        ],
        heading("Fairness and versions"),
        [_fairness(), shared.versions(_MODEL)],
    ]
    measures = select("series_value", _MODEL, f'series=~"{_MEASURED}|{_ESTIMATED}"')
    variables = [
        variable("model", "Model", select("source_info", 'model!=""'), "model"),
        # A model that has no labels yet still gets a panel for each estimate.
        each("quality", "Quality", measures, "series", hide=2, regex="/^(?:estimated_)?(.+)/"),
    ]
    page, marks = "/models/${model:percentencode}", [shared.alert_marks(_MODEL)]
    return dashboard("model", "Model", rows, page=page, variables=variables, marks=marks)


def _standing() -> list[Json]:
    judged = f"1000 * {stored('judged_until_timestamp_seconds', _MODEL)}"
    return [
        *shared.alert_counts(_MODEL),
        stat("Owner", stored("source_info", _MODEL, 'owner!=""', by="owner"), "From its settings.", label="owner"),
        stat(
            "Estimate",
            stored("estimate_trusted", _MODEL),
            "Whether the quality estimated without labels can be relied on. The model's page says why.",
            mappings=named({0: ("not trusted", "orange"), 1: ("trusted", "green")}),
        ),
        stat("Judged until", judged, "The end of the last window judged.", unit="dateTimeFromNow"),
        shared.evaluation_lag(),
    ]


def _checks() -> Json:
    states = {2: ("breach", "red"), 1: ("unknown", "gray"), 0: ("ok", "green")}
    each_state = {code: stored("check_status", _MODEL, f'status="{s}"', by="check") for code, (s, _) in states.items()}
    query = " or ".join(f"{code} * {found}" for code, found in each_state.items())
    about = "Green is ok and red a breach. Grey cannot tell: it is learning, lacks labels or does not apply."
    return timeline("Checks", query, "{{check}}", about, states)


def _traffic() -> list[Json]:
    def banded(series: str) -> dict[str, str]:
        return shared.banded("series", _MODEL, f'series=~"{series}"')

    band = "The band is what is usual for the hour and weekday."
    return [
        chart("Predictions per window", banded("volume"), band, unit="short", min=0),
        chart("Mean output", banded("mean_score|mean_prediction"), f"The score, or a regression's prediction. {band}"),
    ]


def _quality() -> Json:
    lines = shared.banded("series", _MODEL, 'series=~"$quality"')
    lines[ESTIMATED] = stored("series_value", _MODEL, 'series=~"estimated_$quality"')
    return chart("$quality", lines, "Observed in the newest window that has labels, and estimated without them.")


def _bias() -> Json:
    return _by_subject("Prediction bias", "prediction_bias", "Predicted minus observed, on the same labelled rows.")


def _fairness() -> Json:
    about = "How often a protected group is favoured, against the best-treated one. The bar is 80%."
    return _share("Disparate impact", "disparate_impact", about)


def _share(title: str, series: str, about: str) -> Json:
    return _by_subject(title, series, about, unit="percentunit", min=0)


def _by_subject(title: str, series: str, about: str, **looks: Any) -> Json:
    query = stored("series_value", _MODEL, f'series="{series}"', by="subject")
    # A series without a subject would otherwise be shown with its whole query as its legend.
    return chart(
        title, {"{{subject}}": f'label_replace({query}, "subject", "all rows", "subject", "")'}, about, **looks
    )
