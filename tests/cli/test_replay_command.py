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


@pytest.mark.parametrize(
    ("config", "why"),
    [
        ("models: {model: {limits: [{series: accuracy, min: 0.8}]}}", "a limit of model could not be judged: accuracy"),
        ("models: {model: {limits: [{series: missing_share, subject: agee, max: 0.1}]}}", "agee"),
        ("models: {model: {window: 7d, limits: [{series: volume, min: 5}]}}", "volume has had no whole window"),
        ("models: {loans: {limits: [{series: volume, min: 5}]}}", "the limits of loans could not be judged"),
        ("kpis: {orders: {limits: [{min: 5}]}}", "the limits of orders could not be judged"),
    ],
)
def test_the_gate_fails_on_a_limit_that_could_not_be_judged(driftline, config, why):
    Path("c.yaml").write_text(config)
    result = driftline("replay", *FILES, "--config", "c.yaml", "--fail-on", "critical")
    assert result.exit_code == 1
    assert why in result.stderr


def test_the_gate_passes_limits_that_held_or_are_not_in_force(driftline):
    limits = {"limits": [{"series": "volume", "min": 5}]}
    Path("c.yaml").write_text(json.dumps({"models": {"model": limits, "old": limits | {"archived": True}}}))
    assert driftline("replay", *FILES, "--config", "c.yaml", "--fail-on", "critical").exit_code == 0


def test_the_gate_fails_on_a_check_that_crashed(driftline, monkeypatch):
    monkeypatch.setattr("driftline_detectors.checks.no_data.evaluate_staleness", lambda *_, **__: 1 / 0)
    result = driftline("replay", *FILES, "--fail-on", "critical")
    assert result.exit_code == 1
    assert "no_data failed with ZeroDivisionError" in result.stderr


@pytest.mark.parametrize(("hours", "least", "kept"), [(8, 250, 61), (0.5, 4750, 20 * 48 + 47)])
def test_nothing_is_missing_after_the_newest_row(driftline, hours, least, kept):
    times = [END.replace(month=2, hour=0) + timedelta(hours=hours * n) for n in range(kept)]
    Path("k.csv").write_text("timestamp,sales\n" + "".join(f"{time.isoformat()},100\n" for time in times))
    Path("c.yaml").write_text(
        json.dumps({"kpis": {"sales": {"window": "1d", "aggregate": "sum", "limits": [{"min": least}]}}})
    )
    result = driftline("replay", "--kpis", "k.csv", "--config", "c.yaml", "--fail-on", "critical", "--format", "json")
    assert (result.exit_code, json.loads(result.stdout)["alerts"]) == (0, [])


def test_the_last_day_of_a_daily_total_is_held_to_its_limit(driftline):
    Path("k.csv").write_text("timestamp,sales\n2025-03-01,100\n2025-03-02,100\n2025-03-03,7\n")
    Path("c.yaml").write_text("kpis: {sales: {window: 1d, aggregate: sum, limits: [{min: 50}]}}")
    assert "sales is 7, below its limit" in driftline("replay", "--kpis", "k.csv", "--config", "c.yaml").stdout


@pytest.mark.parametrize("written", ["%Y-%m-%d", "%Y-%m-%dT00:00:00Z"])
@pytest.mark.parametrize("kpi", [{}, {"window": "1d", "aggregate": "sum"}])
def test_a_date_stays_that_date_in_any_time_zone(driftline, written, kpi):
    days = [END - timedelta(days=back) for back in range(70, -1, -1)]
    values = [40 if day.weekday() > 4 else 10 if f"{day:%d %b}" == "17 Mar" else 100 + day.day % 3 for day in days]
    lines = [f"{day:{written}},{value}\n" for day, value in zip(days, values, strict=True)]
    Path("k.csv").write_text("timestamp,sales\n" + "".join(lines))
    Path("c.yaml").write_text(json.dumps({"timezone": "America/Los_Angeles", "kpis": {"sales": kpi}}))
    text = driftline("replay", "--kpis", "k.csv", "--config", "c.yaml").stdout
    assert "is usual for a Monday" in text
    assert "Sun " not in text
    assert "16 Mar" not in text


def test_a_file_that_is_refused_whole_does_not_pass_for_healthy(driftline):
    Path("rows.csv").write_text("score\n83\n")
    result = driftline("replay", *FILES)
    assert result.exit_code == 2
    assert "from 0 to 1" in result.stderr


def test_rows_whose_time_is_under_another_name_are_pointed_out(driftline):
    loans(END, hours=2).rename(columns={"timestamp": "created_at"}).to_csv("rows.csv", index=False)
    assert "rows without a timestamp (80)" in driftline("replay", *FILES).stderr
