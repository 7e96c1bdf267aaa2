"""Starts Prometheus and Alertmanager."""

import contextlib
import json
import socket
import subprocess
from collections.abc import Iterator
from pathlib import Path

import httpx

from boards import PROMETHEUS, loaded
from serving import eventually, program


@contextlib.contextmanager
def running(words: list[str], **how) -> Iterator[subprocess.Popen]:
    with subprocess.Popen(words, **how) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def daemon(name: str, folder: Path, config: dict, *flags: str) -> Iterator[httpx.Client]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    (folder / f"{name}.yml").write_text(json.dumps(config))
    words = [program(name), f"--config.file={name}.yml", f"--web.listen-address={address}", *flags]
    with running(words, cwd=folder) as process, httpx.Client(base_url=f"http://{address}", trust_env=False) as client:

        def ready() -> bool:
            assert process.poll() is None, f"{name} has stopped"
            with contextlib.suppress(httpx.TransportError):
                return client.get("/-/ready").is_success
            return False

        eventually(ready)
        yield client


def prometheus(folder: Path, alertmanagers: list[str], **job):
    """Scrapes whatever `point_at` names."""
    config = loaded("prometheus.yml")
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config["rule_files"] = [str(PROMETHEUS / name) for name in config["rule_files"]]
    config["scrape_configs"][0] |= {"static_configs": [], "file_sd_configs": [{"files": ["targets.json"]}], **job}
    config["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": alertmanagers}]
    return daemon("prometheus", folder, config, "--storage.tsdb.path=samples")


def point_at(folder: Path, url: str) -> None:
    """Twice, since replicas that share their state look to Prometheus like one process under two names."""
    replicas = [{"targets": [url.removeprefix("http://")], "labels": {"instance": name}} for name in "ab"]
    (folder / "targets.new").write_text(json.dumps(replicas))
    (folder / "targets.new").replace(folder / "targets.json")
