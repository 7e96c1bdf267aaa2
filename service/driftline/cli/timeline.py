"""A replay as text: what fired and ended, in order, and then what could not be judged."""

from datetime import UTC, tzinfo

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from driftline.alerts import Alert
from driftline.cli.console import printable
from driftline.replay import Replayed
from driftline.times import SECOND, as_datetime
from driftline_detectors.words import counted, duration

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
    read = ", ".join(counted(rows, _NOUNS[kind]) for kind, rows in result.rows.items() if rows)
    known = result.start is not None and result.end is not None
    say(
        f"Replayed {read}"
        + (f", from {_when(result.start or 0, zone)} to {_when(result.end or 0, zone)}." if known else ".")
    )

    changes = [(alert.fired_at, False, alert) for alert in result.alerts]
    changes += [(alert.resolved_at, True, alert) for alert in result.alerts if alert.resolved_at is not None]
    for time, ended, alert in sorted(changes, key=lambda change: change[:2]):
        local = result.zones.get(alert.source, UTC)
        what = (alert.resolution or "resolved").replace("_", " ") if ended else alert.severity.upper()
        say("")
        say(f"{_when(time, local)}  {what}  {_title(alert)}", style=_COLOURS.get(what, "green"))
        for line in _ending(alert, time) if ended else _firing(alert, local):
            say(line, 4)

    firing = sum(alert.state == "firing" for alert in result.alerts)
    say("")
    say(
        f"{counted(len(result.alerts), 'alert')}, {firing} still firing at the end." if result.alerts else "No alerts.",
        style="bold",
    )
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


def _when(time: int, zone: tzinfo) -> str:
    return f"{as_datetime(time).astimezone(zone):%a %Y-%m-%d %H:%M %Z}"


def _title(alert: Alert) -> str:
    subject = "" if alert.subject in (None, alert.source.name) else f" ({alert.subject})"
    return f"{alert.source.name} {alert.check}{subject}"


def _firing(alert: Alert, zone: tzinfo) -> list[str]:
    began = [f"Began {_when(alert.started_at, zone)}."] if alert.started_at < alert.fired_at else []
    return [alert.summary, *began, *(f"Likely cause: {cause['name']}" for cause in alert.causes[:3])]


def _ending(alert: Alert, time: int) -> list[str]:
    return [*filter(None, [alert.resolution_summary]), f"Fired for {duration((time - alert.fired_at) / SECOND)}."]
