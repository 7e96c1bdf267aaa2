"""Panels that several dashboards show, each for its own sources."""

from dashboards.generate.grafana import DATASOURCE, HIGH, LOW, OBSERVED, Json, Steps, column, named, stat, table
from dashboards.generate.queries import count, or_zero, select, stored

ALERT = "model, check, subject, labels, severity"
RED: Steps = [(None, "green"), (1, "red")]
ORANGE: Steps = [(None, "green"), (1, "orange")]
_SEVERITIES = {"critical": ("critical", "red"), "warning": ("warning", "orange")}
_VERDICTS = {
    "better": ("better", "green"),
    "worse": ("worse", "red"),
    "equivalent": ("equivalent", "text"),
    "too_early": ("too early to tell", "text"),
}


def link_to(board: str, label: str) -> str:
    """To another dashboard, for what this row of a table has as `label`."""
    context = "${datasource:queryparam}&${job:queryparam}&${__url_time_range}"
    return f"/d/driftline-{board}?var-{label}=${{__data.fields.{label}:percentencode}}&{context}"


def banded(metric: str, *matchers: str) -> dict[str, str]:
    figures = {OBSERVED: "value", LOW: "expected_low", HIGH: "expected_high"}
    return {legend: stored(f"{metric}_{figure}", *matchers) for legend, figure in figures.items()}


def alert_counts(*matchers: str) -> list[Json]:
    return [
        stat(
            title,
            or_zero(count("alert_firing", *matchers, f'severity="{severity}"', of=ALERT)),
            "Firing now, silenced or not.",
            steps=steps,
        )
        for title, severity, steps in (("Critical alerts", "critical", RED), ("Warnings", "warning", ORANGE))
    ]


def evaluation_lag() -> Json:
    about = "How long ago the last complete evaluation began. If this is old, so is everything here."
    query = f"min({select('evaluation_lag_seconds')})"
    return stat("Last evaluation", query, about, unit="s", decimals=0, steps=[(None, "green"), (900, "red")])


def alerts(*matchers: str) -> Json:
    told = stored("alert_info", *matchers, by=f"{ALERT}, owner, silenced, summary, cause, url")
    labels = {
        "severity": column("Severity", width=100, mappings=named(_SEVERITIES)),
        "model": column("Model", width=150, link=link_to("model", "model")),
        "check": column("Check", width=170),
        "subject": column("Subject", width=150),
        "labels": column("Labels", width=150),
        "summary": column("What happened", link="${__data.fields.url:raw}") | {"custom.inspect": True},
        "cause": column("Likeliest cause") | {"custom.inspect": True},
        "owner": column("Owner", width=120),
        "silenced": column("Silenced", width=100),
        "url": {"custom.hidden": True},
    }
    query = f"topk by ({ALERT}) (1, {told}) * on ({ALERT}) group_left () {_fired_at(*matchers)}"
    fired = column("Fired", query=query, unit="dateTimeFromNow", width=130)
    return table("Firing alerts", "What happened links to its evidence in Driftline.", labels, [fired])


def alert_marks(*matchers: str) -> Json:
    """A line across every chart at the moment that each alert fired."""
    return {
        "name": "Alerts",
        "enable": True,
        "iconColor": "red",
        "datasource": DATASOURCE,
        "expr": _fired_at(*matchers),
        "useValueForTime": True,
        "titleFormat": "{{check}}",
        "tagKeys": "model,subject,severity",
    }


def versions(*matchers: str) -> Json:
    labels = {
        "model": column("Model"),
        "candidate": column("Newest version"),
        "baseline": column("Compared with"),
        "verdict": column("Verdict", mappings=named(_VERDICTS)),
    }
    one = column("Listed", query=stored("version_verdict", *matchers, by=", ".join(labels))) | {"custom.hidden": True}
    return table("Versions", "Listed while two versions have served in the last 14 days.", labels, [one])


def _fired_at(*matchers: str) -> str:
    """In milliseconds, as Grafana takes times."""
    return f"(1000 * {stored('alert_fired_timestamp_seconds', *matchers, by=ALERT)})"
