"""What people's actions on its alerts mean for an incident."""

from dataclasses import replace
from datetime import datetime
from typing import Any

from driftline.domain.alerts import Action, ActionKind, Alert
from driftline.domain.incidents import Incident
from driftline.domain.times import FOREVER, MINUTE, rfc3339

_WORDS: dict[ActionKind, str] = {
    "acknowledged": "acknowledged",
    "silenced": "silenced",
    "unsilenced": "silence ended",
    "false": "marked as false",
    "expected": "marked as expected",
    "unmarked": "mark removed",
    "accepted": "accepted as the new normal",
    "unaccepted": "acceptance undone",
}
# The page silences an incident with one request for each alert. Equal actions this close together show as one.
_ONE_ACTION_WITHIN = MINUTE


def acknowledgements(incident: Incident) -> list[Action]:
    """Those that stand, oldest first."""
    given = [(action, alerts) for action, alerts in _touched(incident).items() if action.kind == "acknowledged"]
    return [action for action, alerts in given if _stands(incident, alerts)]


def _stands(incident: Incident, covered: list[Alert]) -> bool:
    """It covers alerts that join later, unless they make the incident critical or bring it back after its end."""
    critical = any(alert.severity == "critical" for alert in covered)
    end = max(alert.resolved_at or FOREVER for alert in covered)
    for alert in incident.alerts:
        if alert.fired_at > end or (alert.severity == "critical" and alert.state == "firing" and not critical):
            return False
        end = max(end, alert.resolved_at or FOREVER)
    return True


def incident_url(base_url: str | None, id_: str) -> str | None:
    return base_url and f"{base_url.rstrip('/')}/incidents/{id_}"


def incident_json(incident: Incident, base_url: str | None, owner: str | None) -> dict[str, Any]:
    shown, acknowledged = incident.as_json(base_url, owner), [each.as_json() for each in acknowledgements(incident)]
    firing = [alert for alert in incident.alerts if alert.state == "firing"]
    accepting = [action for action in _touched(incident) if action.kind in ("accepted", "unaccepted")]
    timeline = [*shown["timeline"], *_happenings(incident)]
    return shown | {
        "acknowledged": next(iter(acknowledged), None),
        "acknowledgements": acknowledged,
        "accepted": accepting[-1].as_json() if accepting and accepting[-1].kind == "accepted" else None,
        "silenced": bool(firing) and all(alert.silenced for alert in firing),
        "url": incident_url(base_url, incident.id),
        "timeline": sorted(timeline, key=lambda entry: datetime.fromisoformat(entry["time"])),
    }


def _touched(incident: Incident) -> dict[Action, list[Alert]]:
    """Each action and its alerts, oldest first."""
    touched: dict[Action, list[Alert]] = {}
    for alert in incident.alerts:
        for action in alert.actions:
            touched.setdefault(action, []).append(alert)
    return dict(sorted(touched.items(), key=lambda item: item[0].at))


def _happenings(incident: Incident) -> list[dict[str, Any]]:
    """One entry for each action, however many alerts it touched and requests it took."""
    entries: list[tuple[Action, set[str]]] = []
    for action, alerts in _touched(incident).items():
        last = entries[-1][0] if entries else None
        if last and replace(action, at=last.at) == last and action.at - last.at < _ONE_ACTION_WITHIN:
            entries[-1][1].update(alert.id for alert in alerts)
        else:
            entries.append((action, {alert.id for alert in alerts}))
    return [
        {
            "time": rfc3339(action.at),
            "kind": action.kind,
            "alert": min(ids) if len(ids) == 1 else None,
            "text": _WORDS[action.kind]
            + (f" by {action.by}" if action.by else "")
            + (f": {action.comment}" if action.comment else ""),
            "by": action.by,
            "comment": action.comment,
        }
        for action, ids in entries
    ]
