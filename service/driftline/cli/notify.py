import asyncio
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from driftline.cli.console import fail, read_config

if TYPE_CHECKING:
    from driftline.channels.base import Channel, Message


def notify(
    config: Annotated[Path, typer.Option(envvar="DRIFTLINE_CONFIG", help="The YAML file that lists them.")],
    destinations: Annotated[list[str] | None, typer.Argument(help="By name; all of them by default.")] = None,
    resolve: Annotated[bool, typer.Option("--resolve", help="Send the end of the test alert.")] = False,
) -> None:
    """Send a test alert to the destinations. It pages whoever a real one would."""
    from driftline.domain.times import wall_clock

    settings = read_config(config)
    channels = {channel.destination: channel for channel in settings.notify}
    if not channels:
        fail(f"{config} has no destinations under `notify`")
    if unknown := [name for name in destinations or () if name not in channels]:
        fail(f"there is no destination {unknown[0]}; there are: {', '.join(channels)}")
    failed = False
    for name in destinations or channels:
        message = _message(channels[name], settings.external_url, resolve)
        failure = asyncio.run(channels[name].send(message, wall_clock(), timeout=20))
        print(f"{name}: {failure.reason if failure else 'delivered'}")
        failed |= failure is not None
    if not resolve:
        print("To end the test alert, run this again with --resolve.")
    raise typer.Exit(int(failed))


def _message(channel: "Channel", base_url: str | None, resolve: bool) -> "Message":
    from dataclasses import replace
    from datetime import UTC

    from driftline.channels.base import AlertFeed, AlertMirror, IncidentChannel, Message
    from driftline.channels.notification import Notification
    from driftline.domain.alerts import Alert
    from driftline.domain.incidents import Incident
    from driftline.domain.sources import Source
    from driftline.domain.times import micros, rfc3339, wall_clock
    from driftline_detectors.checks import ranked_checks

    now, summary = micros(wall_clock()), "This is a test from `driftline notify`. Nothing is wrong."
    source, key = Source("model", "driftline-test"), "in_test"
    check = next(check.name for check in ranked_checks() if check.outage)
    alert = Alert("al_test", source, check, "test", "critical", now, now, None, summary, None, None, incident=key)
    if resolve:
        alert = replace(alert, resolved_at=now, resolution="recovered", resolution_summary="The test is over.")
    notification = Notification.of(key, alert, Incident(key, [alert]), None, UTC, base_url)
    if isinstance(channel, AlertMirror):
        notification = replace(notification, added_labels=channel.labels)
    data = alert.as_json(base_url) if isinstance(channel, AlertFeed) else vars(notification)
    type_ = f"alert.{alert.state}"
    if isinstance(channel, IncidentChannel):
        type_ = "incident.resolved" if resolve else "incident.opened"
    body = {"type": type_, "timestamp": rfc3339(now), "data": data | {"url": base_url}}
    return Message(f"msg_{uuid.uuid4().hex}", body)
