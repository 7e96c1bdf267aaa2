"""What release 0.1.0 stored opens whole. That release's own code, taken from git, writes the stores."""

import contextlib
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

import pytest

import servers
from driftline.maintenance.backup import restore
from serving import Receiver, loans, program, receiver
from standins import ROUTING_KEY
from upgrade import story

RELEASE = "2961a9d"
TESTS = Path(__file__).parents[1]


@dataclass
class Written:
    folder: Path
    storage: dict
    answers: dict
    heard: dict[str, Receiver]


@pytest.fixture(scope="module")
def release(tmp_path_factory) -> Path:
    words = [program("git"), "archive", RELEASE, "service", "detectors"]
    archive = subprocess.run(words, cwd=TESTS.parent, capture_output=True)
    if archive.returncode:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"the git history does not reach commit {RELEASE}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder := tmp_path_factory.mktemp("release").resolve(), filter="data")
    return folder


@contextlib.contextmanager
def destinations():
    """Their config, and what each has heard. The release never gets to deliver to the one that is `behind`."""
    with receiver() as pagerduty, receiver() as webhook, receiver() as behind:
        on_call = {"type": "pagerduty", "routing_key": ROUTING_KEY, "severity": "warning"}
        heard = {"pagerduty": pagerduty, "webhook": webhook, "behind": behind}
        kinds = {name: on_call if name == "pagerduty" else {"type": "webhook"} for name in heard}
        yield {"notify": [kinds[name] | {"name": name, "url": each.url} for name, each in heard.items()]}, heard


def write(release: Path, folder: Path, storage: dict) -> Written:
    path = os.pathsep.join(map(str, (release / "service", release / "detectors", TESTS)))
    with destinations() as (config, heard):
        words = [sys.executable, story.__file__, json.dumps(config | storage), folder]
        done = subprocess.run(words, cwd=release, env=os.environ | {"PYTHONPATH": path}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return Written(folder, storage, json.loads((folder / "answers.json").read_text()), heard)


@pytest.fixture(scope="module")
def embedded(release, tmp_path_factory) -> Written:
    return write(release, tmp_path_factory.mktemp("embedded"), {})


def test_a_data_directory(embedded, tmp_path):
    carries_on(embedded, shutil.copytree(embedded.folder / "data", tmp_path / "data"))


def test_a_backup(embedded, tmp_path):
    assert restore(embedded.folder / "backup.tar", tmp_path / "data").waiting == len(embedded.heard["webhook"].accepted)
    carries_on(embedded, tmp_path / "data")


def test_clickhouse_with_postgresql(release, tmp_path):
    with servers.postgresql() as postgresql, servers.clickhouse() as clickhouse:
        storage = {"storage": {"events": clickhouse.url(), "state": postgresql.url()}}
        carries_on(write(release, tmp_path, storage), tmp_path / "data")


def carries_on(before: Written, data_dir: Path) -> None:
    assert all(before.answers.values())
    with destinations() as (config, heard), contextlib.closing(story.Install(config | before.storage, data_dir)) as now:
        assert now.answers() == before.answers

        now.evaluate()
        assert now.answers() == before.answers

        now.deliver(*heard)
        assert heard["pagerduty"].accepted == heard["webhook"].accepted == []
        assert alerts_in(heard["behind"]) == alerts_in(before.heard["webhook"]) != []

        [alert] = now.items("/alerts?model=loans&state=firing")
        keys = [
            event["dedup_key"] for event in before.heard["pagerduty"].accepted if event["event_action"] == "acknowledge"
        ]
        for hours in range(2, 48, 2):
            now.now = story.END + timedelta(hours=hours, minutes=30)
            now.call("POST", "/models/loans/predictions", loans(story.END + timedelta(hours=hours), 2, seed=hours))
            now.evaluate()
            if now.call("GET", f"/alerts/{alert['id']}")["state"] == "resolved":
                break
        now.deliver(*heard)
        assert alerts_in(heard["webhook"]) == [("alert.resolved", alert["id"])]
        assert [(event["event_action"], event["dedup_key"]) for event in heard["pagerduty"].accepted] == [
            ("resolve", *keys)
        ]


def alerts_in(webhook: Receiver) -> list[tuple[str, str]]:
    return [(message["type"], message["data"]["id"]) for message in webhook.accepted]
