"""Business KPIs against their expected bands."""

from dashboards.generate import shared
from dashboards.generate.grafana import Json, chart, column, dashboard, each, repeated, stat, table
from dashboards.generate.queries import count, or_zero, select, stored

_KPI = 'kpi!="", kpi=~"$kpi"'  # With no KPIs the pattern is empty, and alone it would match the models.
_ALERTS = ('model=""', 'subject=~"$kpi"')


def board() -> Json:
    chosen = stat("KPIs", or_zero(count("source_info", _KPI, of="kpi")), "Those chosen above.")
    values = chart("$kpi", shared.banded("kpi", _KPI), "The band is what is usual for the hour and weekday.")
    rows = [
        [*shared.alert_counts(*_ALERTS), chosen, shared.evaluation_lag()],
        [shared.alerts(*_ALERTS)],
        [_newest()],
        [repeated(values, "kpi", across=2)],
    ]
    variables = [each("kpi", "KPI", select("source_info", 'kpi!=""'), "kpi")]
    return dashboard("kpis", "KPIs", rows, page="/", variables=variables, marks=[shared.alert_marks(*_ALERTS)])


def _newest() -> Json:
    breached = count("check_status", _KPI, 'status="breach"', of="check", by="kpi")
    owned, none = stored("source_info", _KPI, by="kpi, owner"), stored("source_info", _KPI, by="kpi")
    judged = stored("judged_until_timestamp_seconds", _KPI, by="kpi")
    page = "${url:raw}/kpis/${__data.fields.kpi:percentencode}"
    values = [
        column("Breaches", query=f"{owned} * on (kpi) group_left () ({breached} or 0 * {none})", steps=shared.RED),
        column("Newest value", query=stored("kpi_value", _KPI, by="kpi")),
        column("Expected from", query=stored("kpi_expected_low", _KPI, by="kpi")),
        column("Expected up to", query=stored("kpi_expected_high", _KPI, by="kpi")),
        column("Judged until", query=f"1000 * {judged}", unit="dateTimeFromNow"),
    ]
    labels = {"kpi": column("KPI", link=page), "owner": column("Owner")}
    return table("KPIs", "A name links to the KPI's page in Driftline, with the models it moves with.", labels, values)
