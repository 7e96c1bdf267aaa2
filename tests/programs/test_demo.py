import os
import re
import subprocess

import httpx

from serving import DRIFTLINE, eventually


def test_the_demo_tells_its_story_and_leaves_nothing_behind(tmp_path):
    output, scratch = tmp_path / "output", tmp_path / "scratch"
    scratch.mkdir()
    environment = os.environ | {"TMPDIR": str(scratch)}
    with output.open("w") as file:
        demo = subprocess.Popen(
            [*DRIFTLINE, "demo", "--port", "0"], cwd=scratch, env=environment, stdout=file, stderr=file
        )
    try:
        eventually(lambda: "Ctrl+C" in output.read_text() or demo.poll() is not None, patience=600)
        text = output.read_text()
        assert demo.poll() is None, text
        assert "simulated" in text
        with httpx.Client(base_url=re.search(r"http://[\d.:]+", text)[0], timeout=120, trust_env=False) as client:
            assert all(client.get(url).status_code == 200 for url in re.findall(r"http://[^\s']+", text))

            alerts = client.get("/v1/alerts?state=firing").json()["items"]
            assert {(a["model"], a["check"], a["subject"]) for a in alerts} >= {
                ("plan-pricing", "class_imbalance", "1"),
                (None, "seasonal_anomaly", "revenue"),
                ("form-reader", "novel_class", "7"),
            }
            assert [event["kind"] for event in client.get("/v1/events").json()["items"]] == ["deploy"]
            assert not [a for a in alerts if a["model"] == "visit-forecast" or a["subject"] == "volume"]

            def taken() -> list[str]:
                return re.findall(r"^driftline_rows_total.*", client.get("/metrics").text, re.MULTILINE)

            before = taken()
            eventually(lambda: taken() != before, patience=600)
        demo.terminate()
        assert demo.wait(60) == 0
    finally:
        demo.kill()
    assert list(scratch.iterdir()) == []
