"""An incident as a message to a Slack incoming webhook. Users' words go only where Slack reads no markup."""

import html
import re
from datetime import datetime
from typing import Any

import httpx

from driftline.channels.base import IncidentChannel, Message
from driftline.domain.times import SECOND

_SIGNS = {"critical": "🔴", "warning": "🟠", "recovered": "🟢"}


class Slack(IncidentChannel):
    final_statuses = (400, 403, 404, 410)
    pause = SECOND

    def request(self, message: Message, now: datetime) -> httpx.Request:
        notification = message.notification
        sign = _SIGNS.get(notification.resolution or notification.severity, "⚪")
        facts = "\n".join(f"{label}: {text}" for label, text in notification.facts(900).items())
        title = f"{sign} {notification.title(message.type)}"
        blocks: list[dict[str, Any]] = [
            {"type": "header", "text": _plain(title, 150)},
            {"type": "section", "text": _plain(notification.text, 3000)},
            {"type": "section", "text": _plain(facts, 3000)},
        ]
        if notification.url:
            links = " · ".join(f"<{_escaped(url, 1400)}|{text}>" for text, url in notification.links.items())
            blocks.append({"type": "section", "text": {"type": "mrkdwn", "text": links, "verbatim": True}})
        preview = _escaped(f"{title}\n{notification.text}", 3000)
        body = {"text": preview, "mrkdwn": False, "unfurl_links": False, "blocks": blocks}
        return httpx.Request("POST", self.address, json=body)


def _plain(text: str, most: int) -> dict[str, Any]:
    return {"type": "plain_text", "text": _escaped(text, most), "emoji": False}


def _escaped(text: str, most: int) -> str:
    """
    >>> _escaped("<!channel> & co", 100), _escaped("a <b> c", 9)
    ('&lt;!channel&gt; &amp; co', 'a &lt;b…')
    """
    text = html.escape(text, quote=False)
    return text if len(text) <= most else re.sub(r"&\w*$", "", text[: most - 1]) + "…"
