"""An incident as Opsgenie's Alert API takes it: created, acknowledged and closed under one alias."""

from datetime import datetime
from typing import Any

import httpx
from pydantic import SecretStr

from driftline.channels.base import IncidentChannel, Message, SecretUrl
from driftline.channels.notification import clipped
from driftline.domain.alerts import Severity

_ACTIONS = {"incident.acknowledged": "acknowledge", "incident.resolved": "close"}
_PRIORITIES = {"critical": "P1", "warning": "P3"}
_LONGEST_TITLE = 130
_LONGEST_TEXT = 2000  # Of each part, so that all stay within the 15,000 characters of a description.


class Opsgenie(IncidentChannel):
    on_call = True

    url: SecretUrl = SecretStr("https://api.opsgenie.com")
    api_key: SecretStr
    severity: Severity = "critical"

    @property
    def address(self) -> str:
        return self.api_key.get_secret_value()

    def request(self, message: Message, now: datetime) -> httpx.Request:
        url = self.url.get_secret_value().rstrip("/").removesuffix("/v2/alerts") + "/v2/alerts"
        if action := _ACTIONS.get(message.type):
            url += f"/{message.notification.dedup_key}/{action}?identifierType=alias"
        body = {"source": "Driftline"} | ({} if action else _alert(message))
        return httpx.Request("POST", url, headers={"authorization": f"GenieKey {self.address}"}, json=body)


def _alert(message: Message) -> dict[str, Any]:
    notification = message.notification
    facts = notification.facts(_LONGEST_TEXT) | notification.links
    lines = [clipped(notification.text, _LONGEST_TEXT), *(f"{label}: {text}" for label, text in facts.items())]
    return {
        "alias": notification.dedup_key,
        "message": clipped(notification.title(message.type), _LONGEST_TITLE),
        "description": "\n".join(lines),
        "priority": _PRIORITIES[notification.severity],
    }
