"""The time around an alert in which causes are looked for, and the reported events, such as deploys, within it."""

from collections.abc import Collection
from datetime import tzinfo
from typing import Any

from driftline.domain.episodes import Episode
from driftline.domain.times import DAY, HOUR, MINUTE, SECOND, rfc3339
from driftline.store.events import EventStore
from driftline_detectors.wording import duration, moment

Cause = dict[str, Any]
"""A `kind`, a `name`, and its evidence in `detail`."""

_CLOSE_BITS = 4  # An alert's age in windows is rounded down to so many binary digits. One more doubles the reading.
_SHORTEST_STEP = 5 * MINUTE  # Shorter windows count as this long in that age.
_LEAD_TIME, _LEAD_WINDOWS = 6 * HOUR, 2  # A cause may come before an onset by the longer of these.


def explain_until(episode: Episode, known_until: int, window: int) -> int:
    """How far its explanation should read. Reading is costly, so this moves less and less often.

    Causes that quote the alert's own value move with each of its first 16 windows, and then each time it has lasted
    about an eighth longer. Others move each time it has lasted twice as long.
    """
    step, lasted = max(window, _SHORTEST_STEP), max(known_until - episode.fired_at, 0)
    rest = lasted % window if episode.finding.measure else 0  # Of its first window, if it fired inside that.
    steps = (lasted - rest) // step + 1
    dropped = max(steps.bit_length() - (_CLOSE_BITS if episode.finding.measure else 1), 0)
    return int(episode.fired_at + rest + ((steps >> dropped << dropped) - 1) * step)


def lead_time(window: int) -> int:
    """How long before an onset something may have happened, and still be "just before" it."""
    return max(_LEAD_TIME, _LEAD_WINDOWS * window)


def events_before(events: EventStore, episode: Episode, model: str | None, window: int) -> list[dict[str, Any]]:
    """Those that might have set it off, nearest first. The onset is an estimate, so a little after it counts too."""
    start = episode.started_at
    span = (start - lead_time(window), min(episode.fired_at + 1, start + max(window, DAY)))
    found = events.events(span, model).to_pylist()
    return sorted(found, key=lambda e: abs(e["timestamp"] - start) * (1 + (e["timestamp"] > start + window)))


def event_cause(found: list[dict[str, Any]], episode: Episode, zone: tzinfo, models: Collection[str]) -> list[Cause]:
    """The nearest event that someone reported, for one of these models or for none."""
    event = next((e for e in found if e["kind"] != "version" and (e["model"] is None or e["model"] in models)), None)
    if event is None:
        return []
    ahead = (episode.started_at - event["timestamp"]) / SECOND
    when = f"{duration(ahead)} before the change began" if ahead >= 60 else "about when the change began"
    detail = f"{event['kind'] or 'reported'} at {moment(event['timestamp'] / SECOND, zone)}, {when}"
    return [{"kind": "event", "name": event["text"], "detail": detail, "time": rfc3339(event["timestamp"])}]
