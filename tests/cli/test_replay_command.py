import json
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from serving import loans

END = datetime(2025, 3, 19, 12, tzinfo=UTC)
FILES = ("--reference", "reference.csv", "--predictions", "rows.csv")


@pytest.fixture(autouse=True)
def files(driftline):
    loans(END - timedelta(hours=12), hours=48, seed=1).to_csv("reference.csv", index=False)
    loans(END, hours=12, new_class_hours=4).replace("review", "[red]review").to_csv("rows.csv", index=False)


def test_json_is_alone_on_standard_output(driftline):
    with Path("rows.csv").open("a") as file:
        file.write("bad,never,approve,40\n")
    result = driftline("replay", *FILES, "--model", "loans", "--window", "2h", "--format", "json")
    output = json.loads(result.stdout)
    assert (result.exit_code, list(output)) == (0, ["alerts", "incidents", "series"])
    assert "novel_class" in {alert["check"] for alert in output["alerts"]}
    assert {alert["incident"] for alert in output["alerts"]} == {incident["id"] for incident in output["incidents"]}
    points = [[f"2025-03-19T{hour:02}:00:00Z", 80] for hour in range(0, 12, 2)]
    assert {"model": "loans", "name": "volume", "subject": None, "points": points} in output["series"]
    assert "rows.csv, row 481: timestamp" in result.stderr


def test_the_timeline_is_in_local_time_and_shows_names_as_they_are(driftline):
    Path("c.yaml").write_text("timezone: America/New_York")
    text = driftline("replay", *FILES, "--config", "c.yaml").stdout
    assert "Wed 2025-03-19 05:00 EDT  WARNING  model novel_class ([red]review)" in text
    assert "Incident 1: model novel_class ([red]review)" in text
    assert "in 1 incident, 1 still firing at the end." in text
    assert "model prediction_bias: " in text.partition("Checks that were unknown at the end:")[2]


def test_terminal_escapes_are_shown_and_not_obeyed(driftline):
    Path("rows.csv").rename("\x1b[2J.txt")
    assert "\x1b" not in driftline("replay", "--predictions", "\x1b[2J.txt", color=True).output


@pytest.mark.parametrize(("severity", "status"), [("warning", 1), ("critical", 0)])
def test_fail_on(driftline, severity, status):
    assert driftline("replay", *FILES, "--fail-on", severity).exit_code == status


def test_a_file_that_is_refused_whole_does_not_pass_for_healthy(driftline):
    Path("rows.csv").write_text("score\n83\n")
    result = driftline("replay", *FILES)
    assert result.exit_code == 2
    assert "from 0 to 1" in result.stderr


def test_rows_whose_time_is_under_another_name_are_pointed_out(driftline):
    loans(END, hours=2).rename(columns={"timestamp": "created_at"}).to_csv("rows.csv", index=False)
    assert "rows without a timestamp (80)" in driftline("replay", *FILES).stderr
