"""Three real replicas on real stores. Later tests go on from where earlier ones left off."""

import json
import re
import time
from dataclasses import replace
from string import Template

import pytest

from benchmarks.replicas.outages import Trial, faults
from boards import BOARDS, queries
from programs.test_prometheus import ask, prometheus
from servers import PASSWORD
from serving import eventually, program


@pytest.fixture(scope="module")
def trial():
    trial = Trial(2, pause=3)
    with trial.running():
        yield trial


def test_settings_put_through_one_replica_shape_the_next_row_that_another_takes(trial):
    first, second, third = (replica.client for replica in trial.cluster.replicas)
    first.put("/v1/models/mapped", json={"columns": {"prediction": "y"}}).raise_for_status()
    assert second.post("/v1/models/mapped/predictions", json={"y": 1}).json()["accepted"] == 1
    assert third.get("/v1/models/mapped/summary").json()["predictions"] == 1
    third.delete("/v1/models/mapped").raise_for_status()
    assert first.get("/v1/models/mapped").status_code == 404
    assert "mapped" not in second.get("/metrics").text


def test_scraping_every_replica_doubles_no_page_and_no_figure(trial, tmp_path):
    program("prometheus")
    replicas = trial.cluster.replicas
    replicas[0].client.put("/v1/models/few", json={"limits": [{"series": "volume", "min": 1000}]}).raise_for_status()
    for hour, replica in enumerate(replicas, 1):
        rows = [{"prediction": n % 2, "timestamp": time.time() - 7200 - 3600 * hour} for n in range(50)]
        replica.client.post("/v1/models/few/predictions", json=rows).raise_for_status()
    assert replicas[1].client.post("/v1/evaluate").json() == {"failed": []}
    targets = [replica.url.removeprefix("http://") for replica in replicas]
    (tmp_path / "targets.json").write_text(json.dumps([{"targets": targets}]))
    with prometheus(tmp_path, []) as watcher:
        eventually(lambda: len(ask(watcher, "count_over_time(driftline_alert_firing[1m]) >= 3")) == 3)
        [(labels, _)] = ask(watcher, 'ALERTS{alertname!="DriftlineDown"}')
        assert (labels["alertname"], labels["model"], labels["check"]) == ("DriftlineAlert", "few", "limit")
        assert ask(watcher, 'sum(driftline_rows_total{model="few"})') == [({}, 150)]
        setting = {"job": "driftline", "model": "few", "kpi": "gauge-0", "__rate_interval": "1m"}
        asked = {Template(t["expr"]).safe_substitute(setting) for b in BOARDS.values() for _, t in queries(b)}
        at, compared = time.time(), 0
        for query in (query for query in asked if not re.search(r"instance|\bup\{|lag|rate\(", query)):
            alone = ask(watcher, query.replace("{job=", f'{{instance="{targets[0]}", job='), at)
            assert sorted(map(repr, ask(watcher, query, at))) == sorted(map(repr, alone)), query
            compared += bool(alone)
        assert compared > 10


def test_no_row_is_lost_and_no_alert_doubled_while_replicas_and_stores_fail(trial):
    began = time.time()
    outcomes = trial.run(rounds=1)
    assert not +faults(outcomes)
    assert all(len(outcome.alerts) >= outcome.breaches > 0 for outcome in outcomes)
    heard = [message for outcome in outcomes for message in outcome.heard]
    assert len(heard) > len(set(heard)), "the killed replica's message should have gone again"
    assert trial.cluster.sql("SELECT count(*) FROM uptime WHERE start > %s", int(began * 1e6))[0][0] > 1
    assert not [replica for replica in trial.cluster.replicas if PASSWORD in replica.log.read_text()]

    one, (kind, alert, _) = outcomes[0], outcomes[0].heard[0]
    assert +faults([replace(one, heard=[*one.heard, (kind, alert, "msg_2")])]) == {"messages under two ids": 1}


def test_a_replica_that_is_asked_to_stop_leaves_nothing_to_run_out(trial):
    leaving = trial.cluster.replicas[0].process
    leaving.terminate()
    assert leaving.wait() == 0
    assert trial.cluster.sql("SELECT name FROM leases WHERE concat(name, token) LIKE %s", f"%/{leaving.pid}/%") == []
