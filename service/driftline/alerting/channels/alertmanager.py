"""Alerts for Alertmanager's API v2, under the labels that the forwarding rule in dashboards/ gives them."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

import httpx

from driftline.alerting.notice import Notice
from driftline.config.channels import Alertmanager
from driftline.store.state import Delivery
from driftline.times import MINUTE

RESEND_EVERY = MINUTE
# Alertmanager resolves an alert that is not sent again in time. A restart of Driftline must not look like recovery.
_VALID_FOR = timedelta(hours=1)


def request(channel: Alertmanager, delivery: Delivery, now: datetime) -> httpx.Request:
    return push(channel, [delivery.message["data"]], now)


def push(channel: Alertmanager, notices: Iterable[dict[str, Any]], now: datetime) -> httpx.Request:
    base = httpx.URL(channel.url.get_secret_value())
    url = base.copy_with(path=base.path.rstrip("/").removesuffix("/api/v2/alerts") + "/api/v2/alerts")
    return httpx.Request("POST", url, json=[_alert(Notice(**notice), now) for notice in notices])


def _alert(notice: Notice, now: datetime) -> dict[str, Any]:
    labels = {name: getattr(notice, name) for name in ("model", "check", "subject", "severity", "owner")}
    annotations = {
        "summary": notice.summary,
        "description": notice.cause,
        "runbook_url": notice.runbook_url,
        "resolution": notice.resolution_summary,
    }
    alert = {
        "labels": _given({"alertname": "DriftlineAlert"} | labels),
        "annotations": _given(annotations),
        "startsAt": min(datetime.fromisoformat(notice.fired_at), now).isoformat(),
        "endsAt": (now if notice.resolution else now + _VALID_FOR).isoformat(),
        "generatorURL": notice.url and str(httpx.URL(notice.url)),
    }
    return _given(alert)


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
