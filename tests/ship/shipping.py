"""What the tests of the chart and the compose file share."""

import contextlib
import json
import os
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

import httpx
import yaml

from serving import eventually, program

ROOT = Path(__file__).parents[2]
CHART = str(ROOT / "helm")

SCALE_OUT = {
    "config": {"storage": {"events": "clickhouse://clickhouse/driftline", "state": "${POSTGRESQL_URL}"}},
    "env": [{"name": "POSTGRESQL_URL", "value": "postgresql://driftline@postgresql/driftline"}],
    "replicas": 3,
}
OPTIONS = {
    "image": {"pullSecrets": ["registry"]},
    "ingress": {"enabled": True, "host": "driftline.example", "className": "nginx", "tlsSecret": "certificate"},
    "networkPolicy": {"enabled": True, "egress": [{"ports": [{"port": 53, "protocol": "UDP"}]}]},
    "dashboards": {"enabled": True},
    "envFrom": [{"secretRef": {"name": "more"}}],
    "podLabels": {"team": "risk"},
    "podAnnotations": {"note": "on: call"},
    "nodeSelector": {"pool": "steady"},
    "tolerations": [{"key": "steady", "operator": "Exists"}],
    "volumes": [{"name": "authority", "configMap": {"name": "authority"}}],
    "volumeMounts": [{"name": "authority", "mountPath": "/etc/authority"}],
}
OPERATOR = {"serviceMonitor": {"enabled": True}, "prometheusRule": {"enabled": True}}


def only(**variables: str) -> dict[str, str]:
    """An environment without the developer's own settings, which could name a real cluster or engine."""
    return {"PATH": os.environ["PATH"], "HOME": "/nonexistent", **variables}


def helm(*words: str, values: dict | None = None, **variables: str) -> subprocess.CompletedProcess[str]:
    given = [] if values is None else ["--values", "-"]
    command = [program("helm"), *words, *given]
    return subprocess.run(command, input=json.dumps(values), env=only(**variables), capture_output=True, text=True)


class Rendered:
    def __init__(self, values: dict, release: str = "driftline", chart: str = CHART) -> None:
        done = helm("template", release, chart, "--namespace", "ml", values=values)
        assert done.returncode == 0, done.stderr
        self.objects = [each for each in yaml.load_all(done.stdout, yaml.CSafeLoader) if each]

    def all(self, *kinds: str) -> list[dict]:
        return [each for each in self.objects if each["kind"] in kinds]

    def one(self, kind: str, name: str = "driftline") -> dict:
        [found] = [each for each in self.all(kind) if each["metadata"]["name"] == name]
        return found

    @property
    def pod(self) -> dict:
        [workload] = self.all("StatefulSet", "Deployment")
        return workload["spec"]["template"]

    @property
    def container(self) -> dict:
        [container] = self.pod["spec"]["containers"]
        return container


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextlib.contextmanager
def running(words: list[str], log: Path, **variables: str) -> Iterator[subprocess.Popen]:
    with (
        log.open("w") as file,
        subprocess.Popen(words, cwd=log.parent, env=only(**variables), stdout=file, stderr=file) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def wait_for(client: httpx.Client, path: str, process: subprocess.Popen, log: Path) -> None:
    def answers() -> bool:
        assert process.poll() is None, log.read_text()[-2000:]
        with contextlib.suppress(httpx.TransportError):
            return client.get(path).is_success
        return False

    eventually(answers)
