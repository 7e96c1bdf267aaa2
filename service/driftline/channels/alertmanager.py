"""Alerts for Alertmanager's API v2, under the labels that the forwarding rules in dashboards/ give them."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

import httpx
from pydantic import field_validator

from driftline.channels.base import AlertMirror, Message
from driftline.channels.notification import Notification, labels_text
from driftline.domain.times import MINUTE

# Alertmanager resolves an alert that is not sent again in time. A restart of Driftline must not look like recovery.
_VALID_FOR = timedelta(hours=1)
# Common inhibit rules let a critical alert mute every warning that has the same name.
_NAMES = {"critical": "DriftlineAlert", "warning": "DriftlineWarning"}
_FROM_NOTIFICATION = ("model", "check", "subject", "severity", "owner")


class Alertmanager(AlertMirror):
    refresh_every = MINUTE
    repeat_resolved_for = 5 * MINUTE

    @field_validator("labels")
    @classmethod
    def _are_free(cls, labels: dict[str, str]) -> dict[str, str]:
        for name in labels:
            if not re.fullmatch(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*", name):
                raise ValueError(f"'{name}' is not a label name: use letters, digits and underscores")
            if name in ("alertname", "labels", *_FROM_NOTIFICATION):
                raise ValueError(f"Driftline sets the label '{name}' itself")
        return labels

    @classmethod
    def entries(cls, entry: Mapping[str, Any]) -> list[Mapping[str, Any]]:
        """Replicas become a destination each, so that a dead one holds up no other.

        >>> Alertmanager.entries({"name": "am", "url": ["http://a", "http://b"]})[1]
        {'name': 'am-2', 'url': 'http://b'}
        """
        urls, name = entry.get("url"), entry.get("name")
        if not (urls and isinstance(urls, list)):
            return [entry]
        return [{**entry, "name": name and f"{name}-{number}", "url": url} for number, url in enumerate(urls, 1)]

    def request(self, message: Message, now: datetime) -> httpx.Request:
        return self.refresh([message.notification], [], now)

    def refresh(self, firing: list[Notification], ended: list[Notification], now: datetime) -> httpx.Request:
        # An alert that fires again has the same labels as before, so the earlier resolution must not be repeated.
        alerts = {frozenset(_labels(each).items()): _alert(each, now) for each in (*ended, *firing)}
        base = httpx.URL(self.address)
        url = base.copy_with(path=base.path.rstrip("/").removesuffix("/api/v2/alerts") + "/api/v2/alerts")
        return httpx.Request("POST", url, json=list(alerts.values()))


def _labels(notification: Notification) -> dict[str, str]:
    own = {"alertname": _NAMES[notification.severity], "labels": labels_text(notification.labels)}
    return _given(notification.added_labels | own | {name: getattr(notification, name) for name in _FROM_NOTIFICATION})


def _alert(notification: Notification, now: datetime) -> dict[str, Any]:
    annotations = {
        "summary": notification.summary,
        "description": notification.cause,
        "runbook_url": notification.runbook_url,
        "resolution": notification.resolution_summary,
    }
    alert = {
        "labels": _labels(notification),
        "annotations": _given(annotations),
        "startsAt": min(datetime.fromisoformat(notification.fired_at), now).isoformat(),
        "endsAt": (now if notification.resolution else now + _VALID_FOR).isoformat(),
        "generatorURL": notification.url and str(httpx.URL(notification.url)),
    }
    return _given(alert)


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
