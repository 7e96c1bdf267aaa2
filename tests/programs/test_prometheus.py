import contextlib
import json
import socket
import subprocess

import httpx
import pytest

from driftline.times import wall_clock
from serving import Served, eventually, program, raise_alert

MODEL = 'lo"ans\\ é'


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    program("prometheus")
    tokens = [{"name": role, "token": f"{role}-token-for-the-tests", "role": role} for role in ("admin", "read")]
    with Served(tmp_path_factory.mktemp("served"), {"tokens": tokens}) as it:
        it.client.headers["authorization"] = "Bearer admin-token-for-the-tests"
        raise_alert(it.client, wall_clock(), MODEL)
        yield it


def test_promtool_accepts_the_metrics(served):
    text = served.client.get("/metrics").raise_for_status().content
    done = subprocess.run([program("promtool"), "check", "metrics"], input=text, capture_output=True)
    assert done.returncode == 0, done.stderr


def test_prometheus_scrapes_the_firing_alert(served, tmp_path):
    job = {
        "job_name": "driftline",
        "scrape_interval": "1s",
        "authorization": {"credentials": "read-token-for-the-tests"},
        "static_configs": [{"targets": [served.url.removeprefix("http://")]}],
    }
    (tmp_path / "prometheus.yml").write_text(json.dumps({"scrape_configs": [job]}))
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"

    def firing() -> list | None:
        query = {"query": 'driftline_alert_firing{check="novel_class"}'}
        with contextlib.suppress(httpx.HTTPError):
            response = httpx.get(f"http://{address}/api/v1/query", params=query, trust_env=False)
            return response.raise_for_status().json()["data"]["result"]

    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
    with subprocess.Popen([program("prometheus"), *flags], cwd=tmp_path) as prometheus:
        try:
            [found] = eventually(firing)
        finally:
            prometheus.kill()
    assert (found["metric"]["model"], found["metric"]["subject"], found["value"][1]) == (MODEL, "review", "1")
