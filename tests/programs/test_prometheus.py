"""Real Prometheus and Alertmanager, with the example configs and the rules as they are committed."""

import contextlib
import itertools
import os
import re
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path
from string import Template

import httpx
import pytest

from boards import BOARDS, PROMETHEUS, loaded, queries, variables
from driftline.channels.notification import labels_text
from driftline.domain.times import wall_clock
from programs.daemons import daemon, point_at, prometheus, running
from serving import CSV, Served, eventually, loans, program, receiver

MODEL = '<b>lo"ans\\n {{ $x }} é'
CLASS = '"} 1\n<script>{{ 7 }}'
OWNER = 'risk\n"team"'
URL = "https://driftline.example"

# The demo as it is, but with a destination, or the panels on delivery would have nothing to show.
_DEMO = """
import sys
from driftline.cli import main
from driftline.config import Config
from driftline.demo import simulation
hook = Config.model_validate({"notify": [{"type": "webhook", "name": "chat", "url": sys.argv.pop()}]})
simulation.CONFIG = simulation.CONFIG.model_copy(update={"notify": hook.notify})
main()
"""


def alertmanager(folder: Path, hook: str):
    config = loaded("alertmanager.yml")
    config["route"] |= {"group_wait": "0s", "group_interval": "1s"}
    for each in config["receivers"]:
        each["webhook_configs"] = [{"url": hook}]
    return daemon("prometheus-alertmanager", folder, config, "--storage.path=alerts", "--cluster.listen-address=")


def ask(client: httpx.Client, query: str, at: float | None = None) -> list[tuple[dict, float]]:
    answer = client.post("/api/v1/query", data={"query": query, "time": at or time.time()}).json()
    assert answer["status"] == "success", (query, answer)
    return [(each["metric"], float(each["value"][1])) for each in answer["data"]["result"]]


@pytest.mark.parametrize(
    "command", ["promtool test rules rules_test.yml", "promtool check config prometheus.yml"], ids=["rules", "config"]
)
def test_promtool_passes(command):
    name, *words = command.split()
    done = subprocess.run([program(name), *words], cwd=PROMETHEUS, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_fault_reaches_a_receiver_once_outlasts_a_restart_honours_a_silence_and_resolves(tmp_path):
    program("prometheus"), program("prometheus-alertmanager")
    tokens = [{"name": role, "token": f"{role}-token-for-the-tests", "role": role} for role in ("admin", "read")]
    config = {"tokens": tokens, "external_url": URL, "models": {MODEL: {"owner": OWNER}}}
    end = wall_clock().replace(minute=0, second=0, microsecond=0) - timedelta(hours=1)

    def call(method: str, route: str, **request) -> httpx.Response:
        headers = {"authorization": "Bearer admin-token-for-the-tests"} | request.pop("headers", {})
        return served.client.request(method, route, headers=headers, **request).raise_for_status()

    def send(method: str, kind: str, hours_ago: int, **traffic: int) -> None:
        rows = loans(end - timedelta(hours=hours_ago), seed=hours_ago, **traffic).replace("review", CLASS)
        call(method, f"/v1/models/{MODEL}/{kind}", content=rows.to_csv(index=False), headers=CSV)
        call("POST", "/v1/evaluate")

    def heard() -> list[dict]:
        alerts = (alert for message in pager.accepted for alert in message["alerts"])
        return [alert for alert in alerts if alert["labels"].get("check") == "novel_class"]

    def hears(*statuses: str) -> None:
        eventually(lambda: len(heard()) >= len(statuses))
        assert tuple(alert["status"] for alert in heard()) == statuses

    with (
        Served(tmp_path, config) as served,
        receiver() as pager,
        alertmanager(tmp_path, pager.url) as manager,
        contextlib.ExitStack() as stack,
    ):
        point_at(tmp_path, served.url)
        token = {"credentials": "read-token-for-the-tests"}
        watcher = stack.enter_context(prometheus(tmp_path, [manager.base_url.netloc.decode()], authorization=token))

        send("PUT", "reference", 36, hours=48)
        send("POST", "predictions", 24, hours=12, new_class_hours=4)
        hears("firing")
        [alert], [page] = call("GET", "/v1/alerts?check=novel_class").json()["items"], heard()
        assert page["labels"] == {
            **{"alertname": "DriftlineWarning", "model": MODEL, "check": "novel_class"},
            "labels": labels_text(alert["labels"]),
            **{"subject": CLASS, "severity": "warning", "owner": OWNER},
        }
        assert page["annotations"]["summary"] == f"{MODEL}: {alert['summary']}"
        assert page["annotations"]["description"].endswith(f"{URL}/alerts/{alert['id']}")
        assert page["annotations"]["runbook_url"] == f"{URL}/runbook#novel_class"
        lint = subprocess.run([program("promtool"), "check", "metrics"], input=call("GET", "/metrics").content)
        assert lint.returncode == 0

        served.kill()
        eventually(lambda: ask(watcher, 'count_over_time(ALERTS{alertname="DriftlineDown"}[1m]) >= 3'))
        served.start()
        point_at(tmp_path, served.url)
        eventually(lambda: not ask(watcher, 'ALERTS{alertname="DriftlineDown"}'))
        hears("firing")

        silence = call("POST", "/v1/silences", json={"matcher": {"check": "novel_class"}, "duration": "1h"}).json()
        hears("firing", "resolved")
        assert heard()[-1]["startsAt"] == page["startsAt"]
        call("DELETE", f"/v1/silences/{silence['id']}")
        hears("firing", "resolved", "firing")

        send("POST", "predictions", 0, hours=24)
        hears("firing", "resolved", "firing", "resolved")
        assert call("GET", f"/v1/alerts/{alert['id']}").json()["resolution"] == "recovered"


@pytest.fixture(scope="module")
def watched_demo(tmp_path_factory):
    program("prometheus")
    folder = tmp_path_factory.mktemp("demo")
    output = folder / "output"
    with contextlib.ExitStack() as stack:
        words = [sys.executable, "-c", _DEMO, "demo", "--port", "0", stack.enter_context(receiver()).url]
        file = stack.enter_context(output.open("w"))
        demo = stack.enter_context(running(words, env=os.environ | {"TMPDIR": str(folder)}, stdout=file, stderr=file))
        eventually(lambda: "Ctrl+C" in output.read_text() or demo.poll() is not None, patience=600)
        assert demo.poll() is None, output.read_text()
        point_at(folder, re.search(r"http://[\d.:]+", output.read_text())[0])
        # A real second replica would count only its own work, and this one does none.
        idle = {"source_labels": ["instance", "__name__"], "regex": "b;.*_total", "action": "drop"}
        watcher = stack.enter_context(prometheus(folder, [], metric_relabel_configs=[idle]))
        eventually(lambda: len(ask(watcher, "count_over_time(driftline_build_info[1m]) >= 3")) == 2)
        yield watcher


def choices(watcher: httpx.Client, board: dict) -> list[dict[str, str]]:
    """Every way of setting the variables, each of which may depend on those before it."""
    settings = [{"__rate_interval": "1m"}]
    for variable in variables(board):
        selector, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
        part = re.compile(variable.get("regex", "/(.+)/").strip("/"))
        settings = [
            setting | {variable["name"]: value}
            for setting in settings
            for value in {part.match(labels[label])[1] for labels, _ in ask(watcher, filled(selector, setting))}
        ]
        assert settings, f"{variable['name']} has no values"
    return settings


def filled(query: str, setting: dict[str, str]) -> str:
    return Template(query).substitute(setting)


def shown_labels(panel: dict, target: dict) -> set[str]:
    """Those in the legend, and a table's columns."""
    names = set(re.findall(r"{{(\w+)}}", target.get("legendFormat", "")))
    if panel.get("type") == "table" and target["refId"] == "A":
        names |= {name for name in panel["transformations"][-1]["options"]["indexByName"] if "Value" not in name}
    return names


@pytest.mark.parametrize("board", BOARDS.values(), ids=list(BOARDS))
def test_every_query_finds_data_in_the_demo(watched_demo, board):
    settings, empty = choices(watched_demo, board), []
    for panel, target in queries(board):
        asked = {filled(target["expr"], setting) for setting in settings}
        found = [labels for query in asked for labels, _ in ask(watched_demo, query)]
        # A KPI's alerts have no model, and the demo's have no labels.
        wanted = shown_labels(panel, target) - ({"model", "labels"} if 'model=""' in target["expr"] else set())
        if not found or wanted - {name for labels in found for name in labels}:
            empty.append(target["expr"])
    assert empty == []


@pytest.mark.parametrize("board", BOARDS.values(), ids=list(BOARDS))
def test_two_replicas_show_no_more_than_one(watched_demo, board):
    targets = [target["expr"] for _, target in queries(board) if not re.search(r"instance|\bup\{", target["expr"])]
    at = time.time() - 1
    for query in {filled(*pair) for pair in itertools.product(targets, choices(watched_demo, board))}:
        a, b = (ask(watched_demo, query.replace("{job=", f'{{instance="{name}", job='), at) for name in "ab")
        both = ask(watched_demo, query, at)
        assert len(both) <= max(len(a), len(b)), query
        # Either's, because the demo moves on between their scrapes.
        assert all(sample in a + b for sample in both), query


def test_the_rules_forward_the_demos_alerts_and_find_nothing_wrong_with_driftline(watched_demo):
    eventually(lambda: not ask(watched_demo, 'ALERTS{alertname="DriftlineDown"}'))
    [(_, forwarded)] = ask(watched_demo, 'count(ALERTS{alertname=~"Driftline(Alert|Warning)", owner!=""})')
    [(_, firing)] = ask(watched_demo, 'count(driftline_alert_firing{instance="a"})')
    assert forwarded == firing
    # The disk is this machine's, and may be as full as it likes.
    assert ask(watched_demo, 'ALERTS{alertname!~"Driftline(Alert|Warning|Disk.*)"}') == []
    [group] = watched_demo.get("/api/v1/rules").json()["data"]["groups"]
    assert {rule["health"] for rule in group["rules"]} == {"ok"}
