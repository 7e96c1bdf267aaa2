"""An incident as PagerDuty's Events API v2 takes it: triggered, acknowledged and resolved under one key."""

from datetime import datetime
from typing import Any

import httpx
from pydantic import SecretStr, field_validator

from driftline.channels.base import IncidentChannel, Message, SecretUrl
from driftline.channels.notification import Notification, clipped
from driftline.domain.alerts import Severity
from driftline.domain.times import SECOND

_ACTIONS = {"incident.acknowledged": "acknowledge", "incident.resolved": "resolve"}
_LONGEST_TEXT = 1024


class PagerDuty(IncidentChannel):
    on_call = True
    final_statuses = (400,)
    pause = SECOND // 2
    pause_after_429 = 30 * SECOND

    url: SecretUrl = SecretStr("https://events.pagerduty.com/v2/enqueue")
    routing_key: SecretStr
    severity: Severity = "critical"

    @field_validator("routing_key")
    @classmethod
    def _is_key(cls, key: SecretStr) -> SecretStr:
        if len(key.get_secret_value()) != 32:
            raise ValueError("must be the 32 characters of an Events API v2 integration key")
        return key

    @property
    def address(self) -> str:
        return self.routing_key.get_secret_value()

    def request(self, message: Message, now: datetime) -> httpx.Request:
        action = _ACTIONS.get(message.type, "trigger")
        event = {"routing_key": self.address, "event_action": action, "dedup_key": message.notification.dedup_key}
        details = _trigger(message.notification) if action == "trigger" else {}
        return httpx.Request("POST", self.url.get_secret_value(), json=event | details)


def _trigger(notification: Notification) -> dict[str, Any]:
    texts = {
        "summary": f"{notification.source}: {notification.summary}",
        "source": notification.source,
        "class": notification.check,
        "component": notification.subject,
        "group": notification.owner,
    }
    payload: dict[str, Any] = {name: clipped(text, _LONGEST_TEXT) for name, text in texts.items() if text}
    payload |= {"severity": notification.severity, "timestamp": notification.fired_at}
    payload["custom_details"] = notification.facts(_LONGEST_TEXT)
    links = [{"href": url, "text": text} for text, url in notification.links.items()]
    linked = {"client_url": notification.url, "links": links} if links else {}
    return {"payload": payload, "client": "Driftline"} | linked
