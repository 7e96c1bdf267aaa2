"""A replay's output: a timeline of its incidents as text, JSON, or the web pages in one file."""

from collections.abc import Callable
from datetime import UTC, tzinfo
from functools import cache
from typing import Any

import msgspec
from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from driftline.cli.console import printable
from driftline.core import Driftline
from driftline.domain.alerts import Alert
from driftline.domain.incidents import Incident, incidents_of
from driftline.domain.times import SECOND, as_datetime, rfc3339
from driftline.replay import Replayed
from driftline_detectors.wording import counted, duration

_NOUNS = {
    "predictions": "prediction",
    "reference": "reference row",
    "labels": "label",
    "kpis": "KPI point",
    "events": "event",
}
_COLOURS = {"CRITICAL": "bold red", "WARNING": "bold yellow"}


def print_timeline(result: Replayed) -> None:
    console = Console(highlight=False)

    def say(text: str, indent: int = 0, style: str = "") -> None:
        line = Text(printable(text), style)  # Text is never read as markup.
        if console.is_terminal:
            console.print(Padding.indent(line, indent))
        else:
            console.print(Text(" " * indent) + line, soft_wrap=True)  # Whole lines, for grep.

    zones = set(result.zones.values())
    zone = zones.pop() if len(zones) == 1 else UTC
    say(f"Replayed {_rows_read(result)}, from {_when(result.start, zone)} to {_when(result.end, zone)}.")

    incidents = incidents_of(result.alerts)
    for number, incident in enumerate(incidents, 1):
        say("")
        say(f"Incident {number}: {_title(incident.most_severe)}, {_extent(incident)}", style="bold")
        for time, ended, alert in _changes(incident):
            local = result.zones.get(alert.source, UTC)
            what = (alert.resolution or "resolved").replace("_", " ") if ended else alert.severity.upper()
            say(f"{_when(time, local)}  {what}  {_title(alert)}", 2, _COLOURS.get(what, "green"))
            for line in _ending(alert, time) if ended else _firing(alert, local):
                say(line, 6)

    firing = sum(incident.state == "firing" for incident in incidents)
    total = f"{counted(len(result.alerts), 'alert')} in {counted(len(incidents), 'incident')}"
    say("")
    say(f"{total}, {firing} still firing at the end." if incidents else "No alerts.", style="bold")
    unknown = [
        f"{source.name} {name}: {check.reason}"
        for source, status in sorted(result.statuses.items())
        for name, check in status.checks.items()
        if check.status == "unknown"
    ]
    if unknown:
        say("")
        say("Checks that were unknown at the end:", style="bold")
        for line in unknown:
            say(line, 4)


def as_json(result: Replayed) -> bytes:
    stamp = cache(rfc3339)  # Every series has the same windows.
    series = []
    for model, each in result.series:
        points = list(zip(map(stamp, each.times.tolist()), each.values[:, 0].tolist(), strict=True))
        series.append({"model": model, "name": each.name, "subject": each.subject, "points": points})
    alerts = [alert.as_json(None) for alert in result.alerts]
    incidents = [incident.as_json(None, result.owners[incident.id]) for incident in incidents_of(result.alerts)]
    return msgspec.json.encode({"alerts": alerts, "incidents": incidents, "series": series}) + b"\n"


def recorder(answers: list[dict[str, Any]]) -> Callable[[Driftline], None]:
    from driftline.api.report_data import record_answers  # Slow to import, and only HTML needs it.

    return lambda core: answers.extend(record_answers(core))


def as_html(result: Replayed, answers: list[dict[str, Any]]) -> bytes:
    from driftline.web.report import report

    end = rfc3339(max([result.end, *(alert.fired_at for alert in result.alerts)]))
    return report({"read": _rows_read(result), "answers": answers, "start": rfc3339(result.start), "end": end}).encode()


def _rows_read(result: Replayed) -> str:
    return ", ".join(counted(rows, _NOUNS[kind]) for kind, rows in result.rows.items() if rows)


def _when(time: int, zone: tzinfo) -> str:
    return f"{as_datetime(time).astimezone(zone):%a %Y-%m-%d %H:%M %Z}"


def _title(alert: Alert) -> str:
    subject = "" if alert.subject in (None, alert.source.name) else f" ({alert.subject})"
    return f"{alert.source.name} {alert.check}{subject}"


def _extent(incident: Incident) -> str:
    end = incident.resolved_at
    state = "still firing" if end is None else f"over after {duration((end - incident.fired_at) / SECOND)}"
    return f"{counted(len(incident.alerts), 'alert')}, {state}"


def _changes(incident: Incident) -> list[tuple[int, bool, Alert]]:
    """When each alert fired, and when it ended. Among those that fired together, the lead comes first."""
    lead = incident.lead
    changes = [(alert.fired_at, False, alert) for alert in incident.alerts]
    changes += [(alert.resolved_at, True, alert) for alert in incident.alerts if alert.resolved_at is not None]
    return sorted(changes, key=lambda change: (*change[:2], change[2] is not lead, change[2].model is None))


def _firing(alert: Alert, zone: tzinfo) -> list[str]:
    began = [f"Began {_when(alert.started_at, zone)}."] if alert.started_at < alert.fired_at else []
    return [alert.summary, *began, *(f"Cause: {c['kind']} {c['name']}: {c['detail']}" for c in alert.causes)]


def _ending(alert: Alert, time: int) -> list[str]:
    return [*filter(None, [alert.resolution_summary]), f"Fired for {duration((time - alert.fired_at) / SECOND)}."]
