"""An incident as one caller sees it, with the silences that cover it."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

from driftline.alerting.actions import incident_json
from driftline.api.access import Caller
from driftline.core import Driftline
from driftline.domain.alerts import Action, Silence
from driftline.domain.incidents import Incident
from driftline.domain.times import micros

_SILENCING = ("silenced", "unsilenced")


def incident_view(core: Driftline, caller: Caller, incident: Incident) -> dict[str, Any]:
    if not any(alert.last("silenced") for alert in incident.alerts):
        return incident_json(incident, core.base_url, core.owner_of(incident))
    now, seen = micros(core.clock()), action_viewer(core, caller)
    alerts = [replace(a, actions=tuple(seen(a.model, action) for action in a.actions)) for a in incident.alerts]
    firing = [alert for alert in alerts if alert.state == "firing"]
    with core.state.read() as stored:
        silences = [each for each in stored.silences.active(now) if any(map(each.matcher.matches, firing))]
    ends = [max((each.until for each in silences if each.matcher.matches(alert)), default=0) for alert in firing]
    return incident_json(replace(incident, alerts=alerts), core.base_url, core.owner_of(incident)) | {
        "silenced_until": min(ends, default=0) or None,
        "silences": [silence_json(each, now) for each in silences if caller.sees(each.matcher.model)],
    }


def action_viewer(core: Driftline, caller: Caller) -> Callable[[str | None, Action], Action]:
    """A silence of every model leaves its name and comment on each one's alerts. A token for some must not see them."""
    if caller.models is None:
        return lambda _, action: action
    with core.state.read() as stored:
        own = stored.silences.signatures(caller.models)

    def seen(model: str | None, action: Action) -> Action:
        hidden = action.kind in _SILENCING and (model, action.by, action.comment) not in own
        return replace(action, by=None, comment=None) if hidden else action

    return seen


def silence_json(silence: Silence, now: int) -> dict[str, Any]:
    return asdict(silence) | {"state": "active" if silence.until > now else "ended"}
