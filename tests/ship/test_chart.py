import base64
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest
import yaml

from boards import FOLDER, loaded
from driftline.config import load_config
from serving import DRIFTLINE, program
from ship.shipping import CHART, OPERATOR, OPTIONS, ROOT, SCALE_OUT, Rendered, helm, only

MODES = pytest.mark.parametrize("mode", [{}, SCALE_OUT], ids=["embedded", "scale-out"])
AUTOSCALING = {"autoscaling": {"enabled": True}}


def as_in_the_pod(chart: Rendered, folder: Path) -> tuple[Path, dict[str, str]]:
    """The file that the image reads, and the container's environment."""
    [path] = map(Path, re.findall(r"DRIFTLINE_CONFIG=(\S+)", (ROOT / "Dockerfile").read_text()))
    [mount] = [each for each in chart.container["volumeMounts"] if each["mountPath"] == str(path.parent)]
    [volume] = [each for each in chart.pod["spec"]["volumes"] if each["name"] == mount["name"]]
    (folder / path.name).write_text(chart.one("Secret", volume["secret"]["secretName"])["stringData"][path.name])

    def value(entry: dict) -> str:
        if "value" in entry:
            return entry["value"]
        source = entry["valueFrom"]["secretKeyRef"]
        return base64.b64decode(chart.one("Secret", source["name"])["data"][source["key"]]).decode()

    return folder / path.name, {entry["name"]: value(entry) for entry in chart.container["env"]}


@pytest.fixture
def config_of(tmp_path, monkeypatch):
    def load(chart: Rendered):
        file, variables = as_in_the_pod(chart, tmp_path)
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return load_config(file)

    return load


@MODES
@pytest.mark.parametrize("options", [{}, OPTIONS | OPERATOR], ids=["plain", "everything"])
def test_it_lints(mode, options):
    done = helm("lint", "--strict", CHART, values=mode | options)
    assert done.returncode == 0, done.stdout


def test_it_runs_this_version_of_driftline():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert Rendered({}).container["image"] == f"driftline:{version}"


def test_by_default_it_is_one_pod_on_a_volume():
    chart = Rendered({})
    assert {each["kind"] for each in chart.objects} == {"StatefulSet", "Service", "Secret"}
    workload = chart.one("StatefulSet")["spec"]
    [claim] = workload["volumeClaimTemplates"]
    assert workload["replicas"] == 1
    assert {"name": claim["metadata"]["name"], "mountPath": "/data"} in chart.container["volumeMounts"]
    assert chart.container["securityContext"]["readOnlyRootFilesystem"]


def test_two_urls_make_it_replicas_without_a_volume():
    chart = Rendered(SCALE_OUT)
    assert {each["kind"] for each in chart.objects} == {"Deployment", "PodDisruptionBudget", "Service", "Secret"}
    assert chart.one("Deployment")["spec"]["replicas"] == 3
    assert {"name": "data", "emptyDir": {}} in chart.pod["spec"]["volumes"]


def test_an_upgrade_leaves_the_autoscaler_its_number_of_replicas():
    chart = Rendered(SCALE_OUT | AUTOSCALING)
    assert "replicas" not in chart.one("Deployment")["spec"]
    assert chart.one("HorizontalPodAutoscaler")["spec"]["scaleTargetRef"]["name"] == "driftline"


@MODES
def test_a_store_that_is_down_takes_traffic_away_but_restarts_nothing(mode):
    paths = {key: probe["httpGet"]["path"] for key, probe in Rendered(mode).container.items() if key.endswith("Probe")}
    assert paths == {"startupProbe": "/healthz", "livenessProbe": "/healthz", "readinessProbe": "/readyz"}


def test_maintenance_keeps_the_pod_alive_without_the_service():
    container = Rendered({"maintenance": True}).container
    assert container["command"] == ["sleep", "infinity"]
    assert [key for key in container if key.endswith("Probe")] == ["readinessProbe"]


@pytest.mark.parametrize(
    ("values", "reason"),
    [
        ({"replicas": 2}, "the embedded store serves one replica"),
        (AUTOSCALING, "the embedded store serves one replica"),
        ({"config": {"storage": {"state": "postgresql://postgresql/driftline"}}, "replicas": 2}, "events"),
        ({"config": {"storage": {"events": "", "state": ""}}, "replicas": 2}, "events"),
        (SCALE_OUT | {"maintenance": True}, "set replicas to 0"),
        ({"replicaCount": 2}, "replicaCount"),
        ({"persistence": {"size": "20GB"}}, "size"),
        ({"tokens": {"admin": None, "ingest": None, "prometheus": None}}, "tokens"),
        ({"tokens": {"Risk Team": {"role": "read"}}}, "Risk Team"),
        ({"tokens": {"admin": {"role": "root"}}}, "role"),
        ({"config": {"tokens": []}}, "not under `config`"),
        ({"ingress": {"enabled": True}}, "needs ingress.host"),
        ({"networkPolicy": {"enabled": True, "from": []}}, "from"),
        ({"serviceMonitor": {"enabled": True, "token": "ingest"}}, "that may read"),
        ({"serviceMonitor": {"enabled": True, "token": "nobody"}}, "that may read"),
    ],
)
def test_it_refuses(values, reason):
    done = helm("template", CHART, values=values)
    assert done.returncode != 0
    assert reason in done.stderr.partition("Error:")[2]


def test_the_default_config_passes_check_config_without_a_warning(tmp_path):
    file, variables = as_in_the_pod(Rendered({}), tmp_path)
    done = subprocess.run([*DRIFTLINE, "check-config", file], env=only(**variables), capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "3 tokens" in done.stdout


def test_the_scale_out_config_is_valid(config_of):
    assert config_of(Rendered(SCALE_OUT)).storage.state.get_secret_value() == SCALE_OUT["env"][0]["value"]


def test_the_owners_config_arrives_as_written(config_of):
    loans = {
        "owner": "{{ .Release.Name }}: a\nb",
        "checks": {"class_imbalance": False},  # What Helm makes of `off`.
        "limits": [{"series": "volume", "max": 25_000_000}],
    }
    tokens = {"ingest": None, "loan-desk": {"role": "ingest", "models": ["loans"]}}
    config = config_of(Rendered({"config": {"holidays": "NO", "models": {"loans": loans}}, "tokens": tokens}))
    assert config.models["loans"] == type(config.models["loans"]).model_validate(
        loans | {"checks": {"class_imbalance": "off"}}
    )
    assert list(config.holidays) == ["NO"]
    assert [(each.name, each.role, each.models) for each in config.tokens] == [
        ("admin", "admin", None),
        ("loan-desk", "ingest", ["loans"]),
        ("prometheus", "read", None),
    ]


@pytest.mark.parametrize(
    ("values", "url"),
    [
        ({}, "http://localhost:8470"),
        (OPTIONS, "https://driftline.example"),
        (OPTIONS | {"config": {"external_url": "https://pager.example"}}, "https://pager.example"),
    ],
)
def test_links_lead_where_people_reach_it(config_of, values, url):
    assert config_of(Rendered(values)).external_url.rstrip("/") == url


def test_a_change_of_storage_replaces_the_pods_and_other_config_does_not():
    config = SCALE_OUT["config"]
    moved = {"storage": config["storage"] | {"events": "clickhouse://other/driftline"}}
    pod = Rendered(SCALE_OUT).pod
    assert Rendered(SCALE_OUT | {"config": config | {"timezone": "Europe/Oslo"}}).pod == pod
    assert Rendered(SCALE_OUT | {"config": moved}).pod != pod


def test_a_password_in_the_config_is_only_in_a_secret():
    storage = {"events": "clickhouse://me:hunter2@clickhouse/driftline", "state": "postgresql://postgresql/driftline"}
    chart = Rendered(OPTIONS | OPERATOR | {"config": {"storage": storage}})
    assert [each["kind"] for each in chart.objects if "hunter2" in str(each)] == ["Secret"]


def test_no_two_installs_share_a_token():
    tokens = [token for _ in range(2) for token in Rendered({}).one("Secret", "driftline-tokens")["data"].values()]
    assert len(set(tokens)) == 6


def test_with_the_owners_secret_every_render_is_the_same():
    values = OPERATOR | {"existingSecret": "mine"}
    chart = Rendered(values)
    assert chart.objects == Rendered(values).objects
    assert {entry["valueFrom"]["secretKeyRef"]["name"] for entry in chart.container["env"]} == {"mine"}
    assert chart.one("ServiceMonitor")["spec"]["endpoints"][0]["authorization"]["credentials"]["name"] == "mine"


@MODES
def test_every_selector_finds_this_releases_pods_and_no_others(mode):
    values = mode | OPTIONS | OPERATOR | {"podLabels": {"app.kubernetes.io/name": "other"}}
    chart, neighbour = Rendered(values), Rendered(values, "second")
    selectors = [
        chart.one("Service")["spec"]["selector"],
        chart.one("NetworkPolicy")["spec"]["podSelector"]["matchLabels"],
        *(each["spec"]["selector"]["matchLabels"] for each in chart.all("PodDisruptionBudget")),
    ]
    for selector in selectors:
        assert selector.items() <= chart.pod["metadata"]["labels"].items()
        assert not selector.items() <= neighbour.pod["metadata"]["labels"].items()


def test_prometheus_is_led_to_the_service_with_a_token_that_only_reads(config_of):
    chart = Rendered(OPERATOR)
    monitor, service = chart.one("ServiceMonitor")["spec"], chart.one("Service")
    [endpoint], [port] = monitor["endpoints"], service["spec"]["ports"]
    assert monitor["selector"]["matchLabels"].items() <= service["metadata"]["labels"].items()
    assert endpoint["port"] == port["name"]
    assert [rule["replacement"] for rule in endpoint["relabelings"]] == ["ml/driftline"]

    source = endpoint["authorization"]["credentials"]
    token = base64.b64decode(chart.one("Secret", source["name"])["data"][source["key"]]).decode()
    assert [each.role for each in config_of(chart).tokens if each.token.get_secret_value() == token] == ["read"]


def test_the_packaged_chart_carries_the_rules_and_dashboards(tmp_path):
    assert helm("package", CHART, "--destination", str(tmp_path)).returncode == 0
    [package] = tmp_path.glob("*.tgz")
    chart = Rendered(OPTIONS | OPERATOR, chart=str(package))

    boards = {name: text for each in chart.all("ConfigMap") for name, text in each["data"].items()}
    assert boards == {path.name: path.read_text() for path in (FOLDER / "grafana").glob("*.json")}
    assert {each["metadata"]["labels"]["grafana_dashboard"] for each in chart.all("ConfigMap")} == {"1"}

    rules = chart.one("PrometheusRule")["spec"]
    for rule in rules["groups"][0]["rules"]:
        rule.get("labels", {}).pop("namespace", None)
    assert rules == loaded("rules.yml")


def test_every_alert_has_a_namespace_and_the_labels_that_were_asked_for(tmp_path):
    rules = Rendered({"prometheusRule": {"enabled": True, "alertLabels": {"team": "risk"}}}).one("PrometheusRule")
    alerts = [rule for rule in rules["spec"]["groups"][0]["rules"] if "alert" in rule]
    assert {rule["labels"]["team"] for rule in alerts} == {"risk"}

    def down(series: list[dict], **labels: str) -> dict:
        [words] = [rule["annotations"] for rule in alerts if rule["alert"] == "DriftlineDown"]
        expected = {"exp_labels": labels | {"severity": "critical", "team": "risk"}}
        expected["exp_annotations"] = words | {"runbook_url": "/targets"}
        case = {"eval_time": "10m", "alertname": "DriftlineDown", "exp_alerts": [expected]}
        return {"interval": "1m", "input_series": series, "alert_rule_test": [case]}

    elsewhere = {"series": 'driftline_build_info{job="other", namespace="elsewhere"}', "values": "1 stale"}
    tests = [down([], namespace="ml"), down([elsewhere], namespace="elsewhere", job="other")]
    (tmp_path / "rules.yml").write_text(yaml.safe_dump(rules["spec"]))
    (tmp_path / "test.yml").write_text(yaml.safe_dump({"rule_files": ["rules.yml"], "tests": tests}))
    subprocess.run([program("promtool"), "test", "rules", "test.yml"], cwd=tmp_path, check=True)

    taken = {"prometheusRule": {"enabled": True, "alertLabels": {"severity": "page"}}}
    assert "severity" in helm("template", CHART, values=taken).stderr


@pytest.mark.parametrize("part", ["prometheusRule", "dashboards"])
def test_a_clone_without_symbolic_links_is_refused_rather_than_left_without_rules(tmp_path, part):
    shutil.copytree(CHART, tmp_path / "helm", symlinks=True)
    for link in list((tmp_path / "helm" / "files").iterdir()):
        target = link.readlink()
        link.unlink()
        link.write_text(str(target))  # As git does where links are off.
    assert "use a whole clone" in helm("template", str(tmp_path / "helm"), values={part: {"enabled": True}}).stderr
