"""An incident as one caller sees it, with what responders did about it and the silences that cover it."""

from collections.abc import Callable
from dataclasses import asdict, replace
from datetime import datetime
from typing import Any

from driftline.api.access import Caller
from driftline.core import Driftline
from driftline.domain.alerts import Action, ActionKind, Silence
from driftline.domain.incidents import Incident, incident_url
from driftline.domain.times import MINUTE, micros, rfc3339

_TEXTS: dict[ActionKind, str] = {
    "unsilenced": "silence ended",
    "false": "marked as false",
    "expected": "marked as expected",
    "unmarked": "mark removed",
    "accepted": "accepted as the new normal",
    "unaccepted": "acceptance undone",
}
# The page silences an incident with one request for each alert. Equal actions this close together show as one.
_ONE_ACTION_WITHIN = MINUTE


def incident_view(core: Driftline, caller: Caller, incident: Incident) -> dict[str, Any]:
    firing, silences = [alert for alert in incident.alerts if alert.state == "firing"], []
    if any(alert.last("silenced") for alert in incident.alerts):
        redact = action_redactor(core, caller)
        alerts = [replace(a, actions=tuple(redact(a.model, each) for each in a.actions)) for a in incident.alerts]
        incident = replace(incident, alerts=alerts)
        with core.state.read() as stored:
            silences = [s for s in stored.silences.active(micros(core.clock())) if any(map(s.matcher.matches, firing))]
    ends = [max((each.until for each in silences if each.matcher.matches(alert)), default=0) for alert in firing]
    shown = incident.as_json(core.base_url, core.owner_of(incident))
    acknowledgements = [each.as_json() for each in incident.acknowledgements]
    acceptances = [action for action in incident.actions if action.kind in ("accepted", "unaccepted")]
    timeline = [*shown["timeline"], *_action_timeline(incident)]
    return shown | {
        "acknowledged": next(iter(acknowledgements), None),
        "acknowledgements": acknowledgements,
        "accepted": acceptances[-1].as_json() if acceptances and acceptances[-1].kind == "accepted" else None,
        "silenced": bool(firing) and all(alert.silenced for alert in firing),
        "silenced_until": min(ends, default=0) or None,
        "silences": [silence_json(each, micros(core.clock())) for each in silences if caller.sees(each.matcher.model)],
        "url": incident_url(core.base_url, incident.id),
        "timeline": sorted(timeline, key=lambda entry: datetime.fromisoformat(entry["time"])),
    }


def action_redactor(core: Driftline, caller: Caller) -> Callable[[str | None, Action], Action]:
    """A silence of all models leaves its author and comment on their alerts. A token for some must not see those."""
    if caller.models is None:
        return lambda _, action: action
    with core.state.read() as stored:
        own = stored.silences.signatures(caller.models)

    def redact(model: str | None, action: Action) -> Action:
        hidden = action.kind in ("silenced", "unsilenced") and (model, action.by, action.comment) not in own
        return replace(action, by=None, comment=None) if hidden else action

    return redact


def silence_json(silence: Silence, now: int) -> dict[str, Any]:
    return asdict(silence) | {"state": "active" if silence.until > now else "ended"}


def _action_timeline(incident: Incident) -> list[dict[str, Any]]:
    """One entry for each action, however many alerts and requests it took."""
    entries: list[tuple[Action, set[str]]] = []
    for action, alerts in incident.actions.items():
        last = entries[-1][0] if entries else None
        if last and replace(action, at=last.at) == last and action.at - last.at < _ONE_ACTION_WITHIN:
            entries[-1][1].update(alert.id for alert in alerts)
        else:
            entries.append((action, {alert.id for alert in alerts}))
    return [_timeline_entry(action, min(ids) if len(ids) == 1 else None) for action, ids in entries]


def _timeline_entry(action: Action, alert: str | None) -> dict[str, Any]:
    by, comment = action.by, action.comment
    text = _TEXTS.get(action.kind, action.kind) + (f" by {by}" if by else "") + (f": {comment}" if comment else "")
    return {"time": rfc3339(action.at), "kind": action.kind, "alert": alert, "text": text, "by": by, "comment": comment}
