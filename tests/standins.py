"""PagerDuty and Slack as their documentation describes them, limits and errors included."""

import json
import re
from collections.abc import Callable
from datetime import datetime

ROUTING_KEY = "0123456789abcdef" * 2
Answer = tuple[int, dict]


class PagerDuty:
    """https://github.com/PagerDuty/developer-docs/tree/main/docs/events-API-v2"""

    def __init__(self, clock: Callable[[], datetime]) -> None:
        self._clock, self._times = clock, []
        self.open: dict[str, str] = {}
        """By key: `triggered` or `acknowledged`."""
        self.pages: list[dict] = []
        """The triggers that opened an alert, and so woke someone."""

    def __call__(self, body: bytes) -> Answer:
        now, event = self._clock().timestamp(), json.loads(body)
        if sum(now - time < 60 for time in self._times) >= 120:
            return 429, {}
        self._times.append(now)
        if len(body) > 512_000 or not self._valid(event):
            return 400, {}
        key, action = event.get("dedup_key", object()), event["event_action"]
        if event["routing_key"] != ROUTING_KEY:
            return 202, {}
        if action == "trigger" and key not in self.open:
            self.open[key] = "triggered"
            self.pages.append(event)
        elif action == "acknowledge" and key in self.open:
            self.open[key] = "acknowledged"
        elif action == "resolve":
            self.open.pop(key, None)
        return 202, {}

    def _valid(self, event: dict) -> bool:
        if len(event.get("routing_key", "")) != 32 or len(event.get("dedup_key", "")) > 255:
            return False
        if event.get("event_action") != "trigger":
            return event.get("event_action") in ("acknowledge", "resolve") and "dedup_key" in event
        payload = event.get("payload", {})
        return bool(
            0 < len(payload.get("summary", "")) <= 1024
            and payload.get("source")
            and payload.get("severity") in ("critical", "error", "warning", "info")
            and isinstance(payload.get("custom_details", {}), dict)
            and all(link.get("href") for link in event.get("links", ()))
        )


class Slack:
    """https://api.slack.com/messaging/webhooks, with no allowance for bursts."""

    def __init__(self, clock: Callable[[], datetime]) -> None:
        self._clock, self._last = clock, 0.0
        self.shown: list[list[str]] = []
        """For each message, the text of its blocks as a reader sees it."""
        self.live: list[str] = []
        """What Slack would take for a mention or a link."""

    def __call__(self, body: bytes) -> Answer:
        now, message = self._clock().timestamp(), json.loads(body)
        if now - self._last < 1:
            return 429, {"retry-after": "1"}
        self._last, blocks = now, message.get("blocks", [])
        if not 0 < len(message.get("text", "")) <= 4000 or len(blocks) > 50 or not all(map(self._valid, blocks)):
            return 400, {}
        texts = [block["text"] for block in blocks]
        top = {"type": "mrkdwn" if message.get("mrkdwn", True) else "plain_text", "text": message["text"]}
        for text in (top, *texts):
            self.live += re.findall(r"<[^>]*>", text["text"])
            if text["type"] == "mrkdwn":
                rest = re.sub(r"<[^>]*>", "", text["text"])
                self.live += re.findall(r"[*_~`].+?[*_~`]" + ("" if text.get("verbatim") else r"|@\w+"), rest)
        self.shown.append([t["text"].replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&") for t in texts])
        return 200, {}

    def _valid(self, block: dict) -> bool:
        most, kinds = {"header": (150, ["plain_text"]), "section": (3000, ["plain_text", "mrkdwn"])}[block["type"]]
        return 0 < len(block["text"]["text"]) <= most and block["text"]["type"] in kinds
