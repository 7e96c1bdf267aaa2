"""A replay as text: each incident with what fired and ended in it, and then what could not be judged."""

from datetime import UTC, tzinfo

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from driftline.cli.console import printable
from driftline.domain.alerts import Alert
from driftline.domain.incidents import Incident, incidents_of
from driftline.domain.times import SECOND, as_datetime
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
    known = result.start is not None and result.end is not None
    say(
        f"Replayed {rows_read(result)}"
        + (f", from {_when(result.start or 0, zone)} to {_when(result.end or 0, zone)}." if known else ".")
    )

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


def rows_read(result: Replayed) -> str:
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
