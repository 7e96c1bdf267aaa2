"""A real `driftline serve` that pushes to a real Alertmanager, and that follows its config file."""

import contextlib
import json
import re
import signal
import socket
import subprocess
from datetime import timedelta

import httpx
import pytest

from driftline.domain.times import wall_clock
from serving import Served, eventually, program, receiver

KPI = 'orders "<eu>"'


@contextlib.contextmanager
def alertmanager(folder, hook: str):
    route = {"receiver": "hook", "group_by": ["..."], "group_wait": "0s", "group_interval": "1s"}
    config = {"route": route, "receivers": [{"name": "hook", "webhook_configs": [{"url": hook}]}]}
    (folder / "alertmanager.yml").write_text(json.dumps(config))
    flags = ["--config.file=alertmanager.yml", "--storage.path=am", "--cluster.listen-address="]
    words, log = [program("prometheus-alertmanager"), *flags, "--web.listen-address=127.0.0.1:0"], folder / "am.log"
    with log.open("w") as output, subprocess.Popen(words, cwd=folder, stderr=output) as process:
        try:
            yield "http://" + eventually(lambda: re.search(r"address=(127\.0\.0\.1:[1-9]\d*)\s", log.read_text()))[1]
        finally:
            process.kill()


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("served")) as served:
        yield served


def rewrite(served: Served, config: dict | str, event: str = "config reloaded") -> dict:
    def lines() -> list[dict]:
        return [line for line in served.logged() if line["event"] == event]

    before = len(lines())
    (served.folder / "config.yaml").write_text(config if isinstance(config, str) else json.dumps(config))
    return eventually(lambda: lines()[before:])[0]


def test_a_fault_reaches_a_receiver_and_later_resolves_though_one_replica_is_down(served, tmp_path):
    def reports(minutes_ago: int, value: int) -> None:
        time = (wall_clock() - timedelta(minutes=minutes_ago)).isoformat()
        served.client.post("/v1/kpis", json={"name": KPI, "timestamp": time, "value": value}).raise_for_status()
        served.client.post("/v1/evaluate").raise_for_status()

    with receiver() as hook, alertmanager(tmp_path, hook.url) as url, socket.socket() as down:
        down.bind(("127.0.0.1", 0))
        notify = [{"type": "alertmanager", "name": "am", "url": [f"http://127.0.0.1:{down.getsockname()[1]}", url]}]
        rewrite(served, {"kpis": {KPI: {"owner": "shop", "limits": [{"min": 80}]}}, "notify": notify})
        reports(30, 100)
        reports(20, 10)
        [firing] = eventually(lambda: hook.accepted)[0]["alerts"]
        [alert] = served.client.get("/v1/alerts").json()["items"]
        labels = {"alertname": "DriftlineAlert", "check": "limit", "subject": KPI, "severity": "critical"}
        assert (firing["status"], firing["labels"]) == ("firing", labels | {"owner": "shop"})
        assert firing["annotations"] == {"summary": alert["summary"], "runbook_url": f"{served.url}/runbook#limit"}
        assert firing["generatorURL"] == f"{served.url}/incidents/{alert['incident']}"

        for minutes_ago in (15, 10, 5):
            reports(minutes_ago, 100)
        [resolved] = eventually(lambda: hook.accepted[1:])[0]["alerts"]
        assert (resolved["status"], resolved["labels"]) == ("resolved", firing["labels"])
        assert httpx.get(f"{url}/api/v2/alerts", trust_env=False).json() == []
        rewrite(served, {})


def test_a_reload_changes_tokens_and_a_bad_file_changes_nothing(served):
    def status(token: str) -> int:
        return served.client.get("/v1/me", headers={"authorization": f"Bearer {token}"}).status_code

    def admitting(token: str) -> dict:
        return {"tokens": [{"name": "me", "token": token, "role": "admin"}]}

    rewrite(served, admitting("first-token"))
    rewrite(served, admitting("second-token"))
    assert [status("first-token"), status("second-token")] == [401, 200]

    assert "did you mean 'tokens'" in rewrite(served, "tokns: []", "config not reloaded")["reason"]
    assert [status("none"), status("second-token")] == [401, 200]
    rewrite(served, admitting("second-token"))

    lines = len(served.logged())
    served.process.send_signal(signal.SIGHUP)
    eventually(lambda: "config reloaded" in [line["event"] for line in served.logged()[lines:]])
