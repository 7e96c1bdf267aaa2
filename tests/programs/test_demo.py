"""One demo process serves every test here, because it takes most of a minute to load."""

import os
import re
import subprocess
from types import SimpleNamespace

import httpx
import pytest

from manual import manual_page
from serving import DRIFTLINE, eventually, program


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    output, scratch = tmp_path_factory.mktemp("demo") / "output", tmp_path_factory.mktemp("scratch")
    environment = os.environ | {"TMPDIR": str(scratch)}
    with output.open("w") as file:
        process = subprocess.Popen(
            [*DRIFTLINE, "demo", "--port", "0"], cwd=scratch, env=environment, stdout=file, stderr=file
        )
    try:
        eventually(lambda: "Ctrl+C" in output.read_text() or process.poll() is not None, patience=600)
        text = output.read_text()
        assert process.poll() is None, text
        url = re.search(r"http://[\d.:]+", text)[0]
        with httpx.Client(base_url=url, timeout=120, trust_env=False) as client:
            yield SimpleNamespace(text=text, url=url, client=client, process=process, scratch=scratch)
    finally:
        process.kill()
        process.wait()


def test_the_demo_tells_one_story_from_deploy_to_slice_to_lost_revenue(demo):
    assert "simulated" in demo.text
    assert all(demo.client.get(url).status_code == 200 for url in re.findall(r"http://[^\s']+", demo.text))

    incidents = demo.client.get("/v1/incidents?state=firing").json()["items"]
    stories = sorted((incident["models"], incident["kpis"]) for incident in incidents)
    assert stories == [(["form-reader"], []), (["plan-pricing"], ["revenue"])], demo.text
    alerts = [alert for incident in incidents for alert in incident["alerts"]]
    assert {(a["model"], a["check"], a["subject"]) for a in alerts} >= {
        ("plan-pricing", "class_imbalance", "1"),
        (None, "seasonal_anomaly", "revenue"),
        ("form-reader", "novel_class", "7"),
    }
    [past] = demo.client.get("/v1/incidents?state=resolved&model=visit-forecast").json()["items"]
    assert "poor_health is missing" in past["summary"]
    assert demo.client.get("/v1/models/plan-pricing/summary").json()["fairness"]["sex"].keys() == {"female", "male"}
    assert len(demo.client.get("/v1/models/form-reader/review?strategy=random").json()["items"]) == 100
    assert not [alert for alert in alerts if alert["subject"] == "volume"]
    assert re.search(r"Mobile app 4\.2.*revenue fell.*channel=app", demo.text, re.DOTALL)


def test_the_walkthrough_prints_what_its_page_shows(demo, tmp_path):
    program("curl"), program("jq")
    page = manual_page("tutorial.md").replace("http://127.0.0.1:8470", demo.url)
    assert set(re.findall(r"https?://[^/\s]+", page)) == {demo.url}
    steps = re.findall(r"```sh\n(.*?)```\n\n```text\n(.*?)```", page, re.DOTALL)
    assert len(steps) == page.count("```sh")
    script = "echo ----\n".join(commands for commands, _ in steps)
    run = subprocess.run(
        ["bash", "-euo", "pipefail", "-c", script],
        cwd=tmp_path,
        env=os.environ | {"no_proxy": "127.0.0.1"},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert run.returncode == 0, run.stderr
    for (_, shown), printed in zip(steps, run.stdout.split("----\n"), strict=True):
        lines = iter(printed.splitlines())  # Shared, so that the page's lines must come in its order.
        for line in shown.splitlines():
            pattern = ".*".join(map(re.escape, line.split("…")))
            assert any(re.fullmatch(pattern, each) for each in lines), f"{line!r} is not in:\n{printed}"
    assert len((tmp_path / "examples.csv").read_text().splitlines()) == 21


def test_traffic_goes_on_until_it_is_stopped_and_nothing_is_left_behind(demo):
    def taken() -> list[str]:
        return re.findall(r"^driftline_rows_total.*", demo.client.get("/metrics").text, re.MULTILINE)

    before = taken()
    eventually(lambda: taken() != before, patience=600)
    demo.process.terminate()
    assert demo.process.wait(60) == 0
    assert list(demo.scratch.iterdir()) == []
