"""Every model, worst first."""

from dashboards.generate import shared
from dashboards.generate.grafana import Json, chart, column, dashboard, stat, table, timeline
from dashboards.generate.queries import count, or_zero, stored

_MODELS = 'model!=""'


def board() -> Json:
    silenced = count("alert_info", 'silenced="true"', of=shared.ALERT)
    rows = [
        [
            *shared.alert_counts(),
            stat("Silenced", or_zero(silenced), "Firing alerts that are sent to nobody."),
            stat("Models", or_zero(count("source_info", _MODELS, of="model")), "Archived ones included."),
            stat("KPIs", or_zero(count("source_info", 'kpi!=""', of="kpi")), "Archived ones included."),
            shared.evaluation_lag(),
        ],
        [shared.alerts()],
        [_models()],
        [_history(), _volume()],
        [shared.versions()],
    ]
    return dashboard("fleet", "Fleet", rows, page="/")


def _models() -> Json:
    def newest(series: str) -> str:
        return stored("series_value", f'series="{series}"', by="model")

    def counted(metric: str, matcher: str, of: str) -> str:
        none = stored("source_info", _MODELS, by="model")
        return f"{count(metric, _MODELS, matcher, of=of, by='model')} or 0 * {none}"

    critical, warnings = (
        counted("alert_firing", f'severity="{severity}"', "check, subject, labels")
        for severity in ("critical", "warning")
    )
    judged = stored("judged_until_timestamp_seconds", _MODELS, by="model")
    owned = stored("source_info", _MODELS, by="model, owner")
    labels = {"model": column("Model", link=shared.link_to("model", "model")), "owner": column("Owner")}
    values = [
        column("Critical", query=f"{owned} * on (model) group_left () ({critical})", steps=shared.RED),
        column("Warnings", query=warnings, steps=shared.ORANGE),
        column("Checks unknown", query=counted("check_status", 'status="unknown"', "check")),
        column("Predictions", query=newest("volume"), unit="short"),
        column("Accuracy", query=newest("accuracy"), unit="percentunit", decimals=1),
        column("MAE", query=newest("mae")),
        column("Largest drift", query=newest("drift"), decimals=2),
        column("Judged until", query=f"1000 * {judged}", unit="dateTimeFromNow"),
    ]
    return table("Models", "Figures are of each model's newest window.", labels, values, sort_by=2, height=10)


def _history() -> Json:
    critical = stored("alert_firing", _MODELS, 'severity="critical"', by="model")
    query = f"2 * {critical} or {stored('alert_firing', _MODELS, by='model')}"
    states = {1: ("warning", "orange"), 2: ("critical", "red")}
    return timeline("Models under alert", query, "{{model}}", "By the gravest alert of each.", states)


def _volume() -> Json:
    query = stored("series_value", 'series="volume"', by="model")
    return chart("Predictions per window", {"{{model}}": f"topk(10, {query})"}, "The ten busiest.", unit="short", min=0)
