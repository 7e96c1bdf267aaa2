"""Sends the insurer's traffic to a running service, over HTTP like any other sender."""

import textwrap
from datetime import datetime, timedelta
from typing import Any

import httpx
import pandas as pd
import structlog

from driftline.api.server import Server
from driftline.config import Config
from driftline.demo.insurer import FORECAST, PRICING, READER, Insurer, labels_of
from driftline.demo.models import HELD_OUT_DIGIT
from driftline.domain.times import wall_clock

_OWNER = {"owner": "demo (simulated traffic)", "grace": "1m"}
_HEALTH = _OWNER | {"features": {"chronic_conditions": "number"}}  # It has so few values that it passes for a category.
_WATCHED = {"kpis": ["revenue"], "slices": {"brokers": "channel = broker"}, "protected": ["sex"], "favorable_class": 0}
CONFIG = Config.model_validate(
    {
        "models": {
            PRICING: _HEALTH | {"task": "binary", "positive_class": 1} | _WATCHED,
            FORECAST: _HEALTH | {"task": "regression"},
            READER: _OWNER | {"task": "multiclass"},
        },
        "kpis": {"revenue": _OWNER | {"window": "1h", "aggregate": "sum", "direction": "down"}},
    }
)
_REFERENCE, _HISTORY = timedelta(weeks=2), timedelta(weeks=3)
_SEND_EVERY_SECONDS = 3

_GUIDE = """
Driftline is watching an invented health insurer. The models are real, and were just trained on the RAND Health
Insurance Experiment and on handwritten digits. The traffic, the sales and the faults are simulated.

  {gap_at:%d %b %H:%M} UTC  An input of {forecast} went missing, and came back five hours later.
  {digit_at:%d %b %H:%M} UTC  {reader} began to meet the digit {digit}, which it was never taught.
  {deployed:%d %b %H:%M} UTC  A release of the mobile app began to send one input of {pricing} ten times too large.
                    Its users are quoted the dear plan, fewer of them buy, and revenue falls.
  The next version of {forecast} runs in shadow, on one request in ten.

What Driftline made of it, told only that there was a deploy:

{incidents}

Open  {url}/
Try   curl '{url}/v1/incidents?state=firing'
      curl '{url}/v1/alerts/{lead}/examples?format=csv'
      curl '{url}/v1/kpis/revenue/links'
      curl '{url}/v1/models/{forecast}/versions/compare'
      curl '{url}/v1/models/{pricing}/summary?from={deployed:%Y-%m-%dT%H:%M:%SZ}'
      curl -s {url}/metrics | grep driftline_alert_firing

docs/tutorial.md follows the incident step by step.
Live traffic goes on until you press Ctrl+C. Nothing is kept."""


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
            guide = self._guide(insurer)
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

    def _guide(self, insurer: Insurer) -> str:
        incidents = self._call("GET", "/v1/incidents?state=firing")["items"]
        return _GUIDE.format(
            incidents="\n\n".join(map(_incident_text, incidents)),
            lead=incidents[0]["lead"] if incidents else "ID",
            url=self._server.url,
            deployed=insurer.deployed_at,
            gap_at=insurer.gap_at,
            digit_at=insurer.new_digit_at,
            digit=HELD_OUT_DIGIT,
            pricing=PRICING,
            forecast=FORECAST,
            reader=READER,
        )

    def _send(self, method: str, route: str, rows: pd.DataFrame) -> None:
        if len(rows):
            headers = {"content-type": "application/vnd.apache.parquet"}
            self._call(method, route, content=rows.to_parquet(index=False), headers=headers)

    def _call(self, method: str, route: str, **request: Any) -> Any:
        return self._client.request(method, route, **request).raise_for_status().json()


def _incident_text(incident: dict[str, Any]) -> str:
    """An incident, as the API gives it, in a few lines for a terminal."""
    alerts = {alert["id"]: alert for alert in incident["alerts"]}
    lines = [
        f"  Incident {incident['id']} ({incident['severity']}): {', '.join(incident['models'] + incident['kpis'])}"
    ]
    for entry in incident["timeline"]:
        alert = alerts.get(entry["alert"])
        what = f"{alert['model'] or alert['subject']} {alert['check']}" if alert else "event"
        ended = " resolved" if entry["kind"] == "resolved" else ""
        lines.append(
            _wrapped(f"{datetime.fromisoformat(entry['time']):%d %b %H:%M}", f"{what}{ended}: {entry['text']}")
        )
    lines += [_wrapped(f"Why: {cause['kind']}", f"{cause['name']}: {cause['detail']}") for cause in incident["causes"]]
    return "\n".join(lines)


def _wrapped(margin: str, text: str) -> str:
    return textwrap.fill(text, 118, initial_indent=f"    {margin:14}", subsequent_indent=" " * 18)
