"""The compose file as Compose reads it, and its wiring as local processes. No container engine takes part."""

import json
import re
import secrets
import subprocess
from pathlib import Path, PurePosixPath

import httpx
import pytest
import yaml

from boards import BOARDS
from manual import manual_page
from serving import DRIFTLINE, eventually, program
from ship.shipping import ROOT, free_port, only, running, wait_for

# The manual's command is what makes a user's .env, so these must be all that the file needs.
[_NAMES] = re.findall(r"for name in ([A-Z_ ]+); do", manual_page("deploying.md"))
SECRETS = {name: secrets.token_hex() for name in _NAMES.split()}


def compose(variables: dict[str, str]) -> subprocess.CompletedProcess[str]:
    words = [program("docker-compose"), "--env-file", "/dev/null", "config", "--format", "json"]
    return subprocess.run(words, cwd=ROOT, env=only(**variables), capture_output=True, text=True)


@pytest.fixture(scope="module")
def stack():
    done = compose(SECRETS)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def mounted(service: dict, path: str) -> Path:
    """The file of the checkout that a container sees at this path."""
    inside = PurePosixPath(path)
    [mount] = [each for each in service["volumes"] if each["type"] == "bind" and inside.is_relative_to(each["target"])]
    return Path(mount["source"], inside.relative_to(mount["target"]))


def flag(service: dict, name: str) -> str:
    return dict(word.split("=", 1) for word in service["command"])[name]


def address(stack: dict, name: str) -> str:
    [port] = stack["services"][name]["ports"]
    return f"{name}:{port['target']}"


@pytest.mark.parametrize("name", SECRETS)
def test_no_secret_has_a_default(name):
    done = compose(SECRETS | {name: ""})
    assert done.returncode != 0
    assert name in done.stderr


def test_every_service_is_on_loopback_keeps_its_data_and_mounts_files_that_exist(stack):
    assert stack["services"].keys() == {"driftline", "prometheus", "alertmanager", "grafana"}
    for name, service in stack["services"].items():
        assert [port["host_ip"] for port in service["ports"]] == ["127.0.0.1"]
        assert [each["source"] for each in service["volumes"] if each["type"] == "volume"] == [name]
        for mount in (each for each in service["volumes"] if each["type"] == "bind"):
            assert Path(mount["source"]).exists()
            assert mount["read_only"]


def test_grafana_is_given_the_dashboards_and_prometheus(stack):
    grafana = stack["services"]["grafana"]

    def provisioned(kind: str) -> dict:
        return yaml.safe_load(mounted(grafana, f"/etc/grafana/provisioning/{kind}/driftline.yml").read_text())

    [source], [provider] = provisioned("datasources")["datasources"], provisioned("dashboards")["providers"]
    assert source["url"] == f"http://{address(stack, 'prometheus')}"
    assert {path.stem for path in mounted(grafana, provider["options"]["path"]).glob("*.json")} == BOARDS.keys()


def test_prometheus_scrapes_driftline_with_its_token_and_knows_the_rules_and_alertmanager(stack, tmp_path):
    driftline, prometheus, alertmanager = map(stack["services"].get, ["driftline", "prometheus", "alertmanager"])
    local = {name: f"127.0.0.1:{free_port()}" for name in ("driftline", "prometheus", "alertmanager")}

    text = mounted(prometheus, flag(prometheus, "--config.file")).read_text().replace("30s", "1s")
    for name in local:
        text = text.replace(f'"{address(stack, name)}"', f'"{local[name]}"')
    for secret in prometheus["secrets"]:
        (tmp_path / secret["source"]).write_text(SECRETS[stack["secrets"][secret["source"]]["environment"]])
    config = yaml.safe_load(text.replace("/run/secrets", str(tmp_path)))
    config["rule_files"] = [str(mounted(prometheus, path)) for path in config["rule_files"]]
    targets = [each["targets"] for job in config["scrape_configs"] for each in job["static_configs"]]
    assert targets == [[local["driftline"]]]
    assert config["alerting"] == {"alertmanagers": [{"static_configs": [{"targets": [local["alertmanager"]]}]}]}
    (tmp_path / "prometheus.yml").write_text(json.dumps(config))

    serving = [*DRIFTLINE, "serve", "--port", local["driftline"].split(":")[1]]
    serving += ["--config", str(mounted(driftline, "/etc/driftline/driftline.yaml"))]
    scraping = [program("prometheus"), *prometheus["command"]]
    scraping = [word for word in scraping if not word.startswith(("--config.file", "--storage"))]
    scraping += ["--config.file=prometheus.yml", "--storage.tsdb.path=samples"]
    scraping += [f"--web.listen-address={local['prometheus']}"]
    with (
        running(serving, tmp_path / "driftline.log", **driftline["environment"]) as service,
        running(scraping, tmp_path / "prometheus.log") as scraper,
        httpx.Client(base_url=f"http://{local['prometheus']}", trust_env=False) as client,
    ):
        wait_for(client, f"http://{local['driftline']}/readyz", service, tmp_path / "driftline.log")
        wait_for(client, "/-/ready", scraper, tmp_path / "prometheus.log")
        assert client.get(f"http://{local['driftline']}/metrics").status_code == 401
        recorded = {"query": "job:driftline_scraped:time"}
        [series] = eventually(lambda: client.get("/api/v1/query", params=recorded).json()["data"]["result"])

    assert series["metric"]["url"] == f"http://localhost:{driftline['ports'][0]['published']}"
    assert mounted(alertmanager, flag(alertmanager, "--config.file")).is_file()
