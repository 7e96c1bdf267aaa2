"""The dashboards, the rules, the runbook and the scrape agree with each other. No other program is needed."""

import json
import re
import sys
from importlib.resources import files

import pytest

from boards import BOARDS, FOLDER, loaded, queries, variables
from dashboards import generate
from driftline_detectors.checks import CHECKS
from driftline_detectors.metrics import series_names

RULES = [rule for group in loaded("rules.yml")["groups"] for rule in group["rules"]]
ALERTS = {rule["alert"]: rule for rule in RULES if "alert" in rule}
QUERIES = [
    *(rule["expr"] for rule in RULES),
    *(target["expr"] for board in BOARDS.values() for _, target in queries(board)),
    *(variable["query"] for board in BOARDS.values() for variable in variables(board)),
]


def test_the_json_is_what_its_source_generates():
    committed = {path: path.read_text() for path in (FOLDER / "grafana").glob("*.json")}
    assert committed == generate.files(), "run: python -m dashboards.generate"


@pytest.mark.skipif(sys.platform != "linux", reason="the process's own metrics exist only on Linux")
def test_queries_name_only_metrics_that_are_exported(api):
    exported = set(re.findall(r"^# TYPE (\w+)", api.get("/metrics").text, re.MULTILINE))
    recorded = {rule["record"] for rule in RULES if "record" in rule}
    assert set(re.findall(r"[\w:]*driftline_[\w:]+", " ".join(QUERIES))) - exported == recorded


def test_queries_name_only_series_that_exist():
    named = {name for names in re.findall(r'series=~?"([\w|]+)"', " ".join(QUERIES)) for name in names.split("|")}
    assert "accuracy" in named
    assert named <= set(series_names())


@pytest.mark.parametrize("board", BOARDS.values(), ids=list(BOARDS))
def test_a_dashboard_is_tied_to_no_data_source_and_keeps_to_one_installation(board):
    assert {panel["datasource"]["uid"] for panel, _ in queries(board)} == {"${datasource}"}
    declared = {variable["name"] for variable in board["templating"]["list"]}
    assert set(re.findall(r"\$\{?([a-z]+)", json.dumps(board))) <= declared
    for _, target in queries(board):
        assert target["expr"].count("{") == target["expr"].count('{job="$job"') > 0


@pytest.mark.parametrize("name", ALERTS)
def test_a_rule_is_tested_both_firing_and_quiet(name):
    cases = [case for test in loaded("rules_test.yml")["tests"] for case in test["alert_rule_test"]]
    assert {bool(case.get("exp_alerts")) for case in cases if case["alertname"] == name} == {True, False}


@pytest.mark.parametrize("name", sorted(set(ALERTS) - {"DriftlineAlert", "DriftlineWarning", "DriftlineDown"}))
def test_a_rule_links_to_its_own_runbook_entry(name):
    """The first two exceptions link to their check's entry, and the third cannot link to Driftline."""
    assert ALERTS[name]["annotations"]["runbook_url"].endswith(f"/runbook#{name}")


def test_the_runbook_has_a_whole_entry_for_each_check_and_rule():
    _, *entries = (files("driftline.web") / "runbook.md").read_text().split("\n## ")
    assert {entry.split("\n")[0] for entry in entries} == {*CHECKS, *ALERTS} - {"DriftlineWarning"}
    for entry in entries:
        assert re.findall(r"^\*\*(.+?)\*\*", entry, re.MULTILINE) == ["Means", "Look at", "Do"], entry
