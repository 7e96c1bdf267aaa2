"""What a user does with an earlier release, and can then read back. It uses only the HTTP API.

As a program, it runs with that release's code on its path: `story.py CONFIG FOLDER`.
"""

import asyncio
import io
import json
import os
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
from fastapi.testclient import TestClient

from serving import CSV, loans

END = datetime(2025, 3, 19, 12, tzinfo=UTC)
MODELS = ("loans", "accepted", "silenced")
URL = "http://127.0.0.1:8470"


class Install:
    """A service on a clock that the story moves, and whose outbox is emptied only when the story says so."""

    def __init__(self, config: dict, data_dir: Path) -> None:
        from driftline.api.app import create_app
        from driftline.api.service import Service
        from driftline.config import Config
        from driftline.core import Driftline

        self.now = END + timedelta(minutes=30)
        self.service = Service(Driftline(Config.model_validate(config), data_dir, lambda: self.now, URL))
        self.client = TestClient(create_app(self.service), URL)

    def close(self) -> None:
        self.service.core.close()

    def call(self, method: str, path: str, body=None):
        sent = (
            {"content": body.to_csv(index=False), "headers": CSV} if isinstance(body, pd.DataFrame) else {"json": body}
        )
        reply = self.client.request(method, f"/v1{path}", **sent)
        assert reply.is_success, f"{method} {path}: {reply.text}"
        return reply.json() if "json" in reply.headers.get("content-type", "") else reply.content

    def items(self, path: str) -> list[dict]:
        return self.call("GET", f"{path}{'&' if '?' in path else '?'}limit=10000")["items"]

    def evaluate(self) -> None:
        assert self.call("POST", "/evaluate") == {"failed": []}

    def deliver(self, *destinations: str) -> None:
        for _ in range(10):  # Some channels pause between messages.
            self.now += timedelta(seconds=2)
            for destination in destinations:
                asyncio.run(self.service.dispatcher.deliver(destination))

    def answers(self) -> dict:
        """Everything that users put in or were told, as JSON."""

        def listed(path: str, *fields: str) -> list:
            return sorted(([item[field] for field in fields] for item in self.items(path)), key=str)

        def exported(path: str) -> str:
            return pd.read_parquet(io.BytesIO(self.call("GET", path))).to_csv(index=False)

        summary, alert = self.call("GET", "/models/loans/summary"), ("id", "check", "subject", "state", "fired_at")
        point = "name", "subject", "timestamp", "value"
        return {
            "predictions": [exported(f"/models/{model}/export") for model in MODELS],
            "labels": exported("/models/loans/export?kind=labels"),
            "points": exported("/kpis/orders/export"),
            "summary": [summary[name] for name in ("predictions", "labelled", "confusion")],
            "drift from the reference": {name: each["drift"] for name, each in summary["features"].items()},
            "events": listed("/events", "timestamp", "model", "kind", "text"),
            "settings": [self.call("GET", f"/models/{model}")["settings"]["owner"] for model in MODELS],
            "alerts": listed(
                "/alerts", *alert, "model", "incident", "started_at", "resolved_at", "resolution", "silenced"
            ),
            "incidents": listed("/incidents", "id", "state", "acknowledged"),
            "silences": listed("/silences", "id", "until", "comment"),
            "actions": listed("/actions", "at", "kind", "by", "comment"),
            "reviews": listed("/models/loans/review/labels", "id", "label"),
            "deliveries": listed("/deliveries", "id", "destination", "state"),
            "series": listed("/models/loans/series", *point),
            "KPI series": listed("/kpis/orders", *point),
        }


def labelled(rows: pd.DataFrame) -> pd.Series:
    """The model is right nine times in ten."""
    return rows.prediction.where(np.arange(len(rows)) % 10 > 0, "refer")


def tell(install: Install) -> None:
    """Three models begin to predict a new class. One alert is acknowledged, one accepted, and one silenced."""
    call, reference, rows = (
        install.call,
        loans(END - timedelta(hours=24), 48, seed=1),
        loans(END, 24, new_class_hours=4),
    )
    call("POST", "/silences", {"matcher": {"model": "silenced"}, "duration": "30d", "comment": "retraining"})
    for model in MODELS:
        call("PUT", f"/models/{model}", {"owner": f"team of {model}"})
        call("PUT", f"/models/{model}/reference", reference.assign(label=labelled(reference)))
        call("POST", f"/models/{model}/predictions", rows.assign(version="v1"))
    late = pd.DataFrame({"id": rows.id, "timestamp": rows.timestamp + timedelta(hours=6), "label": labelled(rows)})
    call("POST", "/models/loans/labels", late[late.timestamp < END])
    hours = pd.date_range(end=END, periods=24 * 35, freq="h")
    orders = np.random.default_rng(0).normal(500 + 200 * np.sin(hours.hour * np.pi / 12), 10).round()
    orders[-60:-54] = 50
    call("POST", "/kpis", pd.DataFrame({"timestamp": hours, "orders": orders}))
    call("POST", "/events", {"kind": "deploy", "text": "release 4.2", "timestamp": str(END - timedelta(hours=4))})
    install.evaluate()
    install.deliver("pagerduty", "webhook")

    [incident] = install.items("/incidents?model=loans&state=firing")
    call("POST", f"/incidents/{incident['id']}/acknowledge", {"by": "on-call", "comment": "looking"})
    call("POST", "/models/accepted/accept", {"comment": "a new product"})
    offered = call("GET", "/models/loans/review?limit=5")["items"]
    call("POST", "/models/loans/review", {"items": [{"id": row["id"], "label": "refer"} for row in offered]})
    install.evaluate()
    install.deliver("pagerduty", "webhook")


if __name__ == "__main__":
    import driftline

    config, folder = json.loads(sys.argv[1]), Path(sys.argv[2])
    assert Path.cwd() in Path(driftline.__file__).parents, "this is not the release's code"
    tell(install := Install(config, folder / "data"))
    (folder / "answers.json").write_text(json.dumps(install.answers()))
    if "storage" in config:
        install.close()  # Otherwise its leases would have to run out first.
    else:
        (folder / "backup.tar").write_bytes(install.call("POST", "/backup"))
    os._exit(0)  # As in a crash: the embedded stores' logs are left for the next start to replay.
