"""For each channel, a server that behaves as its service does, and keeps what a person there would notice."""

import contextlib
import json
import re
from datetime import datetime
from http.server import BaseHTTPRequestHandler

import standins
from serving import answering


class Listener:
    acknowledges = False

    def __init__(self, clock) -> None:
        self.clock, self.down = clock, False
        self.alerted: list[str] = []
        """Each piece of bad news that would reach someone, as text."""
        self.open: dict[object, str] = {}
        """What it takes to be firing: `triggered` or `acknowledged`."""
        self.closed_keys: set[object] = set()

    def entry(self, url: str) -> dict:
        """Its entry under `notify`, without the type."""
        return {"url": url}

    def hear(self, path: str, headers, body) -> None:
        raise NotImplementedError

    def _open(self, key, body, repeats: bool = False) -> None:
        if repeats or key not in self.open:
            self.alerted.append(json.dumps(body))
        self.open.setdefault(key, "triggered")

    def _act(self, action: str, key, body) -> None:
        """As an on-call service, which only logs a trigger of an open key."""
        if action == "trigger":
            assert key not in self.closed_keys, "the service might work on the old resolve after this trigger"
            self._open(key, body)
        elif action == "acknowledge" and key in self.open:
            self.open[key] = "acknowledged"
        elif action == "resolve":
            self.open.pop(key, None)
            self.closed_keys.add(key)

    def _chat(self, title: str, body) -> None:
        if re.search("Critical|Warning|Now critical|Still firing", title.partition(":")[0]):
            self._open("the last message", body, repeats=True)
        else:
            self.open.clear()


class Webhook(Listener):
    """It drops repeats by `webhook-id`, as the docs ask."""

    def __init__(self, clock) -> None:
        super().__init__(clock)
        self._ids = set()

    def hear(self, path, headers, body):
        if headers["webhook-id"] not in self._ids:
            self._ids.add(headers["webhook-id"])
            if body["type"] == "alert.firing":
                self._open(body["data"]["id"], body, repeats=True)
            else:
                self.open.pop(body["data"]["id"], None)


class Alertmanager(Listener):
    def hear(self, path, headers, body):
        for alert in body:
            if datetime.fromisoformat(alert["endsAt"]) > self.clock():
                self._open(frozenset(alert["labels"].items()), alert)
            else:
                self.open.pop(frozenset(alert["labels"].items()), None)


class PagerDuty(Listener):
    acknowledges = True

    def entry(self, url):
        return {"url": url, "routing_key": standins.ROUTING_KEY}

    def hear(self, path, headers, body):
        self._act(body["event_action"], body["dedup_key"], body)


class Opsgenie(Listener):
    """https://docs.opsgenie.com/docs/alert-api"""

    acknowledges = True

    def entry(self, url):
        return {"url": url, "api_key": "genie-key"}

    def hear(self, path, headers, body):
        assert headers["authorization"] == "GenieKey genie-key"
        if path == "/v2/alerts":
            assert 0 < len(body["message"]) <= 130
            assert len(body["description"]) <= 15_000
            self._act("trigger", body["alias"], body)
        else:
            alias, action = re.fullmatch(r"/v2/alerts/([\w-]+)/(\w+)\?identifierType=alias", path).groups()
            self._act({"close": "resolve", "acknowledge": "acknowledge"}[action], alias, body)


class Slack(Listener):
    def hear(self, path, headers, body):
        self._chat(body["text"], body)


class AppriseChat(Listener):
    def entry(self, url):
        return {"url": url.replace("http", "json")}

    def hear(self, path, headers, body):
        self._chat(body["title"], body)


class SplunkOnCall(Listener):
    """Behind Apprise, whose plugin the test must point at this server."""

    acknowledges = True

    def entry(self, url):
        return {"url": "splunk://route@key"}

    def hear(self, path, headers, body):
        actions = {"CRITICAL": "trigger", "WARNING": "trigger", "ACKNOWLEDGEMENT": "acknowledge", "RECOVERY": "resolve"}
        self._act(actions[body["message_type"]], body["entity_id"], body)


LISTENERS = {
    "webhook": [Webhook],
    "alertmanager": [Alertmanager],
    "pagerduty": [PagerDuty],
    "opsgenie": [Opsgenie],
    "slack": [Slack],
    "apprise": [AppriseChat, SplunkOnCall],
}


@contextlib.contextmanager
def listening(listener: Listener):
    """Gives its URL. What the listener objects to fails the test."""
    objections = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            try:
                if not listener.down:
                    listener.hear(self.path, self.headers, body)
            except Exception as error:
                objections.append(error)
            self.send_response(503 if listener.down else 200)
            self.send_header("content-length", "0")
            self.end_headers()

        def log_message(self, *_: object) -> None:
            pass

    with answering(Handler) as url:
        yield url
    assert objections == []
