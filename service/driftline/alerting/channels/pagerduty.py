"""An incident as PagerDuty's Events API v2 takes it: triggered, acknowledged and resolved under one key."""

from datetime import datetime
from typing import Any

import httpx

from driftline.alerting.notice import Notice, clipped
from driftline.config.channels import PagerDuty
from driftline.store.state import Delivery

_ACTIONS = {"incident.acknowledged": "acknowledge", "incident.resolved": "resolve"}
_LONGEST_TEXT = 1024


def request(channel: PagerDuty, delivery: Delivery, _: datetime) -> httpx.Request:
    type_, notice = delivery.message["type"], Notice(**delivery.message["data"])
    action = _ACTIONS.get(type_, "trigger")
    event = {"routing_key": channel.routing_key.get_secret_value(), "event_action": action, "dedup_key": notice.key}
    details = _trigger(notice) if action == "trigger" else {}
    return httpx.Request("POST", channel.url.get_secret_value(), json=event | details)


def _trigger(notice: Notice) -> dict[str, Any]:
    fields = {"summary": f"{notice.source}: {notice.summary}", "source": notice.source, "class": notice.check}
    payload: dict[str, Any] = {
        name: clipped(text, _LONGEST_TEXT)
        for name, text in (fields | {"component": notice.subject, "group": notice.owner}).items()
        if text
    }
    payload |= {
        "severity": notice.severity,
        "timestamp": notice.fired_at,
        "custom_details": notice.facts(_LONGEST_TEXT),
    }
    links = [{"href": url, "text": text} for text, url in notice.links.items()]
    return {"payload": payload, "client": "Driftline"} | ({"client_url": notice.url, "links": links} if links else {})
