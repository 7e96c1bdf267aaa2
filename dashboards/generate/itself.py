"""Driftline's own health: whether it takes rows, judges them and tells people."""

from dashboards.generate import shared
from dashboards.generate.grafana import Json, chart, dashboard, heading, named, stat
from dashboards.generate.queries import or_zero, per_second, select, stored


def board() -> Json:
    rows = [
        _standing(),
        *(heading("Ingest"), _ingest()),
        *(heading("Evaluation"), _evaluation()),
        *(heading("Delivery"), _delivery()),
        *(heading("Resources"), _resources()),
    ]
    return dashboard("itself", "Driftline itself", rows, page="/runbook", since="6h")


def _standing() -> list[Json]:
    answering = 'sum by (job) (up{job="$job"})'
    failing = f"sum({stored('evaluation_failing', by='model, kpi')})"
    return [
        stat("Replicas up", answering, "Those that answered the last scrape.", steps=[(None, "red"), (1, "green")]),
        stat("Version", stored("build_info", by="version"), "More than one during an upgrade.", label="version"),
        stat(
            "Config",
            f"min({select('config_last_reload_successful')})",
            "While a changed file is rejected the old config runs, but a restart would fail.",
            mappings=named({0: ("rejected", "red"), 1: ("loaded", "green")}),
        ),
        shared.evaluation_lag(),
        stat("Failing sources", or_zero(failing), "Models and KPIs whose last evaluation failed.", steps=shared.RED),
        stat(
            "Disk free",
            f"min({select('disk_free_bytes')} / {select('disk_size_bytes')})",
            "Where the data directory is. Empty on scale-out.",
            unit="percentunit",
            decimals=0,
            steps=[(None, "red"), (0.05, "orange"), (0.25, "green")],
        ),
    ]


def _ingest() -> list[Json]:
    rows = 'kind!="kserve"'  # That kind counts a logger's events, whose rows are also counted as predictions.
    accepted = per_second("rows_total", rows, 'outcome="accepted"', 'model!=""', by="model")
    return [
        _rate("Rows", "{{outcome}}", per_second("rows_total", rows, by="outcome"), "A duplicate is a retry."),
        _rate("Rows by model", "{{model}}", f"topk(10, {accepted})", "Accepted, for the ten busiest."),
        _rate(
            "Refused requests",
            "{{status}}",
            per_second("requests_refused_total", by="status"),
            "Whole requests that carried rows, by the status of their answer.",
        ),
    ]


def _evaluation() -> list[Json]:
    lag = stored("evaluation_lag_seconds", by="instance")
    behind = f"topk(10, time() - {stored('judged_until_timestamp_seconds', by='model, kpi')})"
    usual = "Time since the end of the last window judged. One window and its grace is usual."
    return [
        chart("Lag", {"{{instance}}": lag}, "Time since the last complete evaluation began.", unit="s", min=0),
        chart("Sources furthest behind", {"{{model}}{{kpi}}": behind}, usual, unit="s", min=0),
        _rate("Errors", "errors", per_second("evaluation_errors_total"), "The log has their tracebacks."),
    ]


def _delivery() -> list[Json]:
    waiting = stored("outbox_pending", by="destination")
    oldest = f"time() - {stored('outbox_oldest_timestamp_seconds', by='destination')} or 0 * {waiting}"
    attempts = per_second("delivery_attempts_total", by="destination, outcome")
    return [
        chart("Messages waiting", {"{{destination}}": waiting}, "Empty without `notify` in the config.", min=0),
        chart("Longest wait", {"{{destination}}": oldest}, "The age of the oldest waiting message.", unit="s", min=0),
        _rate("Attempts", "{{destination}} {{outcome}}", attempts, "A message that is given up is lost."),
    ]


def _resources() -> list[Json]:
    cpu = per_second("process_cpu_seconds_total", by="instance")
    memory, disk = (stored(name, by="instance") for name in ("process_resident_memory_bytes", "disk_free_bytes"))
    scrape = 'max by (instance) (scrape_duration_seconds{job="$job"})'
    return [
        chart(title, {"{{instance}}": query}, about, unit=unit, min=0)
        for title, query, about, unit in (
            ("CPU", cpu, "100% is one core.", "percentunit"),
            ("Memory", memory, "Resident.", "bytes"),
            ("Disk free", disk, "Where the data directory is. Empty on scale-out.", "bytes"),
            ("Scrape time", scrape, "Prometheus gives up after 10 seconds by default.", "s"),
        )
    ]


def _rate(title: str, legend: str, query: str, about: str) -> Json:
    return chart(f"{title} per second", {legend: query}, about, unit="short", min=0)
