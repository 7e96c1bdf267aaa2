"""Sends the insurer's traffic to a running service, over HTTP like any other sender."""

import textwrap
from datetime import datetime, timedelta
from functools import partial
from typing import Any

import httpx
import pandas as pd
import structlog

from driftline.api.server import Server
from driftline.config import Config
from driftline.demo.insurer import FORECAST, HELD_OUT_DIGIT, PRICING, READER, Insurer, labels_of
from driftline.domain.times import wall_clock

_OWNER = {"owner": "demo (simulated traffic)", "grace": "1m"}
_HEALTH = _OWNER | {"features": {"chronic_conditions": "number"}}  # It has so few values that it passes for a category.
_WATCHED = {"kpis": ["revenue"], "slices": {"brokers": "channel = broker"}, "protected": ["sex"], "favorable_class": 0}
_MODELS = {
    PRICING: _HEALTH | {"task": "binary", "positive_class": 1} | _WATCHED,
    FORECAST: _HEALTH | {"task": "regression"},
    READER: _OWNER | {"task": "multiclass"},
}
_KPIS = {"revenue": _OWNER | {"window": "1h", "aggregate": "sum", "direction": "down"}}
CONFIG = Config.model_validate({"models": _MODELS, "kpis": _KPIS})
_REFERENCE, _HISTORY = timedelta(weeks=2), timedelta(weeks=3)
_SEND_EVERY_SECONDS = 3


class Simulation:
    def __init__(self, server: Server) -> None:
        self._server = server
        self._client = httpx.Client(base_url=server.url, timeout=300, trust_env=False)
        self._labels_due: dict[str, pd.DataFrame] = {}
        self._sent_until = wall_clock()
        self.failure: Exception | None = None

    def run(self) -> None:
        service = self._server.service
        try:
            insurer = Insurer(self._sent_until)
            self._load_history(insurer)
            guide = _guide(insurer, self._server.url, self._call("GET", "/v1/incidents?state=firing")["items"])
            service.loading = False
            print(guide, flush=True)
            while not service.stopping.wait(_SEND_EVERY_SECONDS):
                self._send_traffic(insurer)
        except Exception as error:
            if not service.stopping.is_set():
                structlog.get_logger().exception("the demo failed")
                self.failure, self._server.should_exit = error, True

    def _load_history(self, insurer: Insurer) -> None:
        self._sent_until -= _HISTORY
        reference, sales = insurer.traffic(self._sent_until - _REFERENCE, self._sent_until)
        for model, rows in reference.items():
            self._send("PUT", f"/v1/models/{model}/reference", rows)
        self._send("POST", "/v1/kpis", sales)
        self._call("POST", "/v1/events", json=insurer.deploy())
        self._send_traffic(insurer)
        self._call("POST", "/v1/evaluate")

    def _send_traffic(self, insurer: Insurer) -> None:
        start, self._sent_until = self._sent_until, wall_clock()
        predictions, sales = insurer.traffic(min(start, self._sent_until), self._sent_until)
        for model, rows in predictions.items():
            labels = pd.concat([self._labels_due.get(model), labels_of(rows.drop_duplicates("id"))])
            known = labels["timestamp"] <= self._sent_until
            self._send("POST", f"/v1/models/{model}/predictions", rows.drop(columns="label"))
            self._send("POST", f"/v1/models/{model}/labels", labels[known])
            self._labels_due[model] = labels[~known]
        self._send("POST", "/v1/kpis", sales)

    def _send(self, method: str, route: str, rows: pd.DataFrame) -> None:
        if len(rows):
            headers = {"content-type": "application/vnd.apache.parquet"}
            self._call(method, route, content=rows.to_parquet(index=False), headers=headers)

    def _call(self, method: str, route: str, **request: Any) -> Any:
        return self._client.request(method, route, **request).raise_for_status().json()


def _guide(insurer: Insurer, url: str, incidents: list[dict[str, Any]]) -> str:
    gap, digit, deploy = insurer.gap_at, insurer.new_digit_at, insurer.deployed_at
    stories = "\n\n".join(map(_incident_text, incidents))
    return f"""
Driftline is watching an invented health insurer. The models are real, and were just trained on the RAND Health
Insurance Experiment and on handwritten digits. The traffic, the sales and the faults are simulated.

  {gap:%d %b %H:%M} UTC  An input of {FORECAST} went missing, and came back five hours later.
  {digit:%d %b %H:%M} UTC  {READER} began to meet the digit {HELD_OUT_DIGIT}, which it was never taught.
  {deploy:%d %b %H:%M} UTC  A release of the mobile app began to send one input of {PRICING} ten times too large.
                    Its users are quoted the dear plan, fewer of them buy, and revenue falls.
  The next version of {FORECAST} runs in shadow, on one request in ten.

What Driftline made of it, told only that there was a deploy:

{stories}

Open  {url}/
Try   curl '{url}/v1/incidents?state=firing'
      curl '{url}/v1/alerts/{incidents[0]["lead"] if incidents else "ID"}/examples?format=csv'
      curl '{url}/v1/kpis/revenue/links'
      curl '{url}/v1/models/{FORECAST}/versions/compare'
      curl '{url}/v1/models/{PRICING}/summary?from={deploy:%Y-%m-%dT%H:%M:%SZ}'
      curl -s {url}/metrics | grep driftline_alert_firing

docs/tutorial.md follows the incident step by step.
Live traffic goes on until you press Ctrl+C. Nothing is kept."""


def _incident_text(incident: dict[str, Any]) -> str:
    """An incident, as the API gives it, in a few lines for a terminal."""
    alerts, entries = {alert["id"]: alert for alert in incident["alerts"]}, []
    for entry in incident["timeline"]:
        alert = alerts.get(entry["alert"])
        what = f"{alert['model'] or alert['subject']} {alert['check']}" if alert else "event"
        ended = " resolved" if entry["kind"] == "resolved" else ""
        entries.append((f"{datetime.fromisoformat(entry['time']):%d %b %H:%M}", f"{what}{ended}: {entry['text']}"))
    entries += [(f"Why: {cause['kind']}", f"{cause['name']}: {cause['detail']}") for cause in incident["causes"]]
    title = f"  Incident {incident['id']} ({incident['severity']}): {', '.join(incident['models'] + incident['kpis'])}"
    wrap = partial(textwrap.fill, width=118, subsequent_indent=" " * 18)
    return "\n".join([title, *(wrap(text, initial_indent=f"    {margin:14}") for margin, text in entries)])
