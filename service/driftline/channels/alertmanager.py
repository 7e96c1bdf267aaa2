"""Alerts for Alertmanager's API v2, under the labels that the forwarding rules in dashboards/ give them."""

import re
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

import httpx
from pydantic import field_validator

from driftline.channels.base import AlertMirror, Message
from driftline.channels.notice import Notice, labels_text
from driftline.domain.times import MINUTE

# Alertmanager resolves an alert that is not sent again in time. A restart of Driftline must not look like recovery.
_VALID_FOR = timedelta(hours=1)
# Common inhibit rules let a critical alert mute every warning that has the same name.
_NAMES = {"critical": "DriftlineAlert", "warning": "DriftlineWarning"}
_FROM_NOTICE = ("model", "check", "subject", "severity", "owner")


class Alertmanager(AlertMirror):
    refresh_every = MINUTE
    repeat_endings_for = 5 * MINUTE

    @field_validator("labels")
    @classmethod
    def _are_free(cls, labels: dict[str, str]) -> dict[str, str]:
        for name in labels:
            if not re.fullmatch(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*", name):
                raise ValueError(f"'{name}' is not a label name: use letters, digits and underscores")
            if name in ("alertname", "labels", *_FROM_NOTICE):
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
        return self.refresh([message.notice], [], now)

    def refresh(self, firing: list[Notice], ended: list[Notice], now: datetime) -> httpx.Request:
        # An alert that fires again has the labels of its earlier self, whose ending must not be repeated.
        alerts = {frozenset(_labels(notice).items()): _alert(notice, now) for notice in (*ended, *firing)}
        base = httpx.URL(self.address)
        url = base.copy_with(path=base.path.rstrip("/").removesuffix("/api/v2/alerts") + "/api/v2/alerts")
        return httpx.Request("POST", url, json=list(alerts.values()))


def _labels(notice: Notice) -> dict[str, str]:
    own = {"alertname": _NAMES[notice.severity], "labels": labels_text(notice.labels)}
    return _given(notice.added_labels | own | {name: getattr(notice, name) for name in _FROM_NOTICE})


def _alert(notice: Notice, now: datetime) -> dict[str, Any]:
    annotations = {
        "summary": notice.summary,
        "description": notice.cause,
        "runbook_url": notice.runbook_url,
        "resolution": notice.resolution_summary,
    }
    alert = {
        "labels": _labels(notice),
        "annotations": _given(annotations),
        "startsAt": min(datetime.fromisoformat(notice.fired_at), now).isoformat(),
        "endsAt": (now if notice.resolution else now + _VALID_FOR).isoformat(),
        "generatorURL": notice.url and str(httpx.URL(notice.url)),
    }
    return _given(alert)


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
