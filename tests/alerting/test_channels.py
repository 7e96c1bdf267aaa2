"""Each channel against its service's limits and errors."""

import asyncio
import json
from datetime import datetime, timedelta

import httpx
import pytest
from pydantic import SecretStr
from typer.testing import CliRunner

from driftline.alerting.heartbeat import Heartbeat
from driftline.cli import app
from driftline.domain.sources import Source
from driftline.domain.times import wall_clock
from serving import receiver
from standins import ROUTING_KEY

MARKUP = "<!channel> <@U123> @here *bold* <https://evil.example|click> [a](https://evil.example) &amp;"


def fires_with(night, text: str) -> None:
    causes = [{"kind": "feature", "name": text, "detail": text}]
    night.fires("performance", text, Source("model", text), text, causes)


def test_markup_and_mentions_stay_text_in_slack(night):
    fires_with(night, MARKUP)
    night.passes()
    [[_, summary, facts, _]] = night.slack.shown
    assert summary == MARKUP
    assert MARKUP in facts
    assert [link.partition("|")[2] for link in night.slack.live] == ["Open the incident>", "Runbook>"]


def test_markup_and_mentions_stay_text_through_apprise(night):
    with receiver() as service:
        night.configure(more=[{"type": "apprise", "name": "rest", "url": service.url.replace("http", "json")}])
        service.answers = [(500, {})]
        fires_with(night, MARKUP)
        night.passes(4)
    [message], [delivery] = service.accepted, night.deliveries("rest")
    assert (delivery.state, delivery.attempts, message["type"]) == ("delivered", 2, "failure")
    assert not any(live in message["title"] + message["message"] for live in ("<!", "<@", "@here", "<https", "]("))
    assert message["message"].replace("\u200b", "").startswith(MARKUP)
    assert "\nhttps://dl.example/incidents/in_" in message["message"]


@pytest.mark.parametrize("letter", ["x", "&", "😀"])
def test_long_names_are_cut_to_each_services_limits(night, letter):
    fires_with(night, letter * 200_000)
    night.passes()
    assert len(night.slack.shown) == len(night.pagerduty.pages) == 1


@pytest.mark.parametrize(("kind", "count"), [("slack", 8), ("pagerduty", 125)])
def test_a_storm_stays_within_the_rate_limit(night, kind, count):
    night.configure(**{"slack": None, "pagerduty": None, "webhook": None, kind: {}})
    for number in range(count):
        night.fires("performance", "accuracy", Source("model", f"m{number}"))
    night.delivers(count * 0.5 if kind == "pagerduty" else count, step=0.25)
    assert [(each.state, each.attempts) for each in night.deliveries(kind)] == [("delivered", 1)] * count


@pytest.mark.parametrize(("kind", "headers", "wait"), [("slack", {"retry-after": "20"}, 20), ("pagerduty", {}, 30)])
def test_a_429_is_waited_out(night, kind, headers, wait):
    night.heard[kind].answers = [(429, headers)]
    night.fires("performance", "accuracy")
    night.delivers(wait, step=5)
    assert len(night.heard[kind].requests) == 1
    night.delivers(5, step=5)
    assert [each.state for each in night.deliveries(kind)] == ["delivered"]


@pytest.mark.parametrize(
    ("kind", "status", "outcome"),
    [
        ("pagerduty", 400, ("failed", 1)),
        ("pagerduty", 503, ("delivered", 2)),
        *(("slack", status, ("failed", 1)) for status in (400, 403, 404, 410)),
        ("slack", 500, ("delivered", 2)),
    ],
)
def test_only_passing_errors_are_retried(night, kind, status, outcome):
    night.heard[kind].answers = [(status, {})]
    night.fires("performance", "accuracy")
    night.passes(4)
    assert [(each.state, each.attempts) for each in night.deliveries(kind)] == [outcome]


def test_the_standins_refuse_what_the_services_would(night):
    def status(kind: str, **body) -> int:
        return httpx.post(night.heard[kind].url, json=body, trust_env=False).status_code

    header = {"type": "header", "text": {"type": "plain_text", "text": "x" * 151}}
    assert [status("slack", text="x", blocks=[header]), status("slack", text="x")] == [400, 429]
    event = {"routing_key": ROUTING_KEY, "event_action": "trigger", "payload": {"summary": "x" * 1025}}
    assert [night.pagerduty(json.dumps(event).encode())[0] for _ in range(121)] == [400] * 120 + [429]


def test_alertmanager_is_sent_what_fires_every_minute_and_the_end_under_the_same_labels(night):
    def pushed() -> list[tuple[str, bool]]:
        """Each alert's owner, and whether it is valid for long enough to outlast a restart."""
        alerts = [alert for batch in heard.accepted for alert in batch]
        heard.accepted.clear()
        return [(each["labels"]["owner"], datetime.fromisoformat(each["endsAt"]) > night.now) for each in alerts]

    heard = night.heard["alertmanager"]
    night.configure(alertmanager={})
    night.passes(1)
    night.fires("feature_drift", "age")
    night.passes(130, step=10)
    assert pushed() == [("risk-team", True)] * 3

    night.configure(alertmanager={}, owner="new-team")
    night.passes(1)
    night.recovers("feature_drift", "age")
    night.passes(1)
    assert pushed() == [("risk-team", False), ("new-team", True), ("new-team", False)]


def test_an_ending_is_repeated_to_alertmanager_for_five_minutes_across_a_restart(night):
    heard = night.heard["alertmanager"]
    night.configure(alertmanager={})
    night.fires("feature_drift", "age")
    night.recovers("feature_drift", "age")
    night.passes(1)
    heard.accepted.clear()
    night.restart()
    night.passes(900, step=60)
    assert [[alert["annotations"]["resolution"] for alert in batch] for batch in heard.accepted] == [["it is over"]] * 5


def test_alertmanager_gets_the_destinations_labels_and_a_change_of_them_ends_the_old_alert(night):
    night.configure(alertmanager={"labels": {"namespace": "ml"}})
    night.fires("feature_drift", "age")
    night.configure(alertmanager={"labels": {"namespace": "risk"}})
    night.passes(1)
    first = [batch[0] for batch in night.heard["alertmanager"].accepted[:3]]
    told = [(alert["labels"]["namespace"], "resolution" in alert["annotations"]) for alert in first]
    assert told == [("ml", False), ("ml", True), ("risk", False)]


@pytest.mark.parametrize(("name", "reason"), [("severity", "sets the label"), ("a-b", "not a label name")])
def test_a_label_that_alertmanager_would_refuse_or_that_is_taken_is_refused(night, name, reason):
    with pytest.raises(ValueError, match=reason):
        night.configure(alertmanager={"labels": {name: "x"}})


def test_a_webhook_that_is_gone_is_not_called_again_until_its_url_changes(night):
    gone = night.heard["webhook"]
    gone.status = 410
    night.fires("performance", "accuracy")
    night.passes()
    night.restart()
    night.recovers("performance", "accuracy")
    night.passes(600, step=60)
    assert (len(gone.requests), [each.state for each in night.deliveries("webhook")]) == (1, ["failed", "pending"])

    with receiver() as moved:
        night.configure(webhook={"url": moved.url})
        night.passes()
    assert [each["type"] for each in moved.accepted] == ["alert.resolved"]


def test_messages_for_a_webhook_that_is_gone_are_given_up_after_a_week(night):
    night.heard["webhook"].status = 410
    night.fires("performance", "accuracy", over=True)
    night.passes()
    night.now += timedelta(days=8)
    asyncio.run(night.dispatcher.abandon_orphans())
    assert [each.state for each in night.deliveries("webhook")] == ["failed", "failed"]


def test_alertmanager_may_be_behind_a_password(night):
    heard = night.heard["alertmanager"]
    night.configure(alertmanager={"url": heard.url.replace("//", "//me:pass@")})
    night.fires("feature_drift", "age")
    night.passes(1)
    assert heard.requests[0][0]["Authorization"] == "Basic bWU6cGFzcw=="


def test_the_heartbeat_stands_for_a_new_success():
    with receiver() as heard:
        heartbeat, counts = Heartbeat(), []
        for succeeded_at in (None, 100.0, 100.0, 160.0):
            heartbeat.beat(SecretStr(heard.url), succeeded_at, wall_clock())
            counts.append(len(heard.requests))
    assert counts == [0, 1, 1, 2]


def test_the_command_sends_a_test_alert_and_its_end(night, tmp_path):
    def notify(*words: str):
        night.delivers(1)
        return CliRunner().invoke(app, ["notify", "--config", str(tmp_path / "config.yaml"), *words])

    entries = [{"type": kind, "name": kind, "url": heard.url} for kind, heard in night.heard.items()]
    entries[0]["routing_key"] = ROUTING_KEY
    (tmp_path / "config.yaml").write_text(json.dumps({"notify": entries}))
    assert notify().output.count(": delivered") == 4
    assert night.pagerduty.open
    assert "Nothing is wrong" in night.slack.shown[0][1]

    night.heard["slack"].answers = [(404, {})]
    ended = notify("--resolve", "slack", "pagerduty")
    assert (ended.exit_code, ended.output) == (1, "slack: the receiver answered 404\npagerduty: delivered\n")
    assert night.pagerduty.open == {}
    assert notify("nobody").exit_code == 2
