"""What people's actions on its alerts mean for an incident."""

from datetime import datetime
from typing import Any

from driftline.alerts import Action, ActionKind
from driftline.incidents import Incident
from driftline.times import FOREVER, rfc3339

_WORDS: dict[ActionKind, str] = {
    "acknowledged": "acknowledged",
    "silenced": "silenced",
    "unsilenced": "silence ended",
    "false": "marked as false",
    "expected": "marked as expected",
    "unmarked": "mark removed",
    "accepted": "accepted as the new normal",
}


def acknowledgement(incident: Incident) -> Action | None:
    """It covers alerts that join later, unless they make the incident critical or bring it back after its end."""
    given = [(action, alert) for alert in incident.alerts if (action := alert.last("acknowledged"))]
    if not given:
        return None
    latest = max((action for action, _ in given), key=lambda action: action.at)
    covered = [alert for action, alert in given if action == latest]
    critical = any(alert.severity == "critical" for alert in covered)
    end = max(alert.resolved_at or FOREVER for alert in covered)
    for alert in incident.alerts:
        if alert.fired_at > end or (alert.severity == "critical" and alert.state == "firing" and not critical):
            return None
        end = max(end, alert.resolved_at or FOREVER)
    return latest


def incident_url(base_url: str | None, id_: str) -> str | None:
    return base_url and f"{base_url.rstrip('/')}/incidents/{id_}"


def incident_json(incident: Incident, base_url: str | None, owner: str | None) -> dict[str, Any]:
    shown, acknowledged = incident.as_json(base_url, owner), acknowledgement(incident)
    firing = [alert for alert in incident.alerts if alert.state == "firing"]
    timeline = [*shown["timeline"], *_happenings(incident)]
    return shown | {
        "acknowledged": acknowledged and acknowledged.as_json(),
        "silenced": bool(firing) and all(alert.silenced for alert in firing),
        "url": incident_url(base_url, incident.id),
        "timeline": sorted(timeline, key=lambda entry: datetime.fromisoformat(entry["time"])),
    }


def _happenings(incident: Incident) -> list[dict[str, Any]]:
    """One entry for each action, however many alerts it touched."""
    touched: dict[Action, list[str]] = {}
    for alert in incident.alerts:
        for action in alert.actions:
            touched.setdefault(action, []).append(alert.id)
    return [
        {
            "time": rfc3339(action.at),
            "kind": action.kind,
            "alert": alerts[0] if len(alerts) == 1 else None,
            "text": _WORDS[action.kind]
            + (f" by {action.by}" if action.by else "")
            + (f": {action.comment}" if action.comment else ""),
            "by": action.by,
        }
        for action, alerts in touched.items()
    ]
