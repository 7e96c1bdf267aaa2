"""What holds for every type of destination. A new one fails here until it has a listener."""

from datetime import timedelta

import pytest

from alerting.listeners import LISTENERS, listening
from driftline.channels import CHANNELS
from driftline.domain.sources import Source

LOANS, CHURN = Source("model", "loans"), Source("model", "churn")
CASES = [(type_, listener) for type_ in CHANNELS for listener in LISTENERS[type_]]


@pytest.fixture(params=CASES, ids=[listener.__name__ for _, listener in CASES])
def there(request, night, monkeypatch):
    """The only destination. It hears of warnings too."""
    type_, listener = request.param[0], request.param[1](night.clock)
    with listening(listener) as url:
        monkeypatch.setattr("apprise.plugins.splunk.NotifySplunk.notify_url", url)
        entry = {"type": type_, "name": "there", "severity": "warning"} | listener.entry(url)
        night.configure(pagerduty=None, slack=None, webhook=None, more=[entry])
        yield listener


def heard(night, there) -> tuple[int, list[str]]:
    """A few minutes on: how often it has had bad news, and what is open there."""
    night.passes(240, step=60)
    return len(there.alerted), list(there.open.values())


def test_an_ending_closes_its_own_incident_and_no_other(night, there):
    night.fires("performance", "accuracy")
    night.fires("performance", "accuracy", CHURN)
    assert heard(night, there)[0] == 2
    before = list(there.open)
    night.recovers("performance", "accuracy")
    assert heard(night, there)[0] == 2
    assert list(there.open) == before[1:]


def test_acknowledging_pages_nobody_and_reaches_a_service_that_escalates(night, there):
    night.fires("performance", "accuracy")
    night.acknowledge()
    night.acknowledge("a colleague")
    assert heard(night, there) == (1, ["acknowledged" if there.acknowledges else "triggered"])
    assert len(night.deliveries("there")) == 1 + there.acknowledges
    night.recovers("performance", "accuracy")
    assert heard(night, there) == (1, [])


def test_a_turn_to_critical_gets_past_an_acknowledgement(night, there):
    night.fires("feature_drift", "age")
    night.acknowledge()
    night.fires("performance", "accuracy")
    count, states = heard(night, there)
    assert (count, set(states)) == (2, {"triggered"})
    night.recovers("performance", "accuracy")
    night.recovers("feature_drift", "age")
    assert heard(night, there) == (2, [])


@pytest.mark.parametrize("ended_early", [False, True])
def test_what_outlasts_a_silence_is_sent_again_once(night, there, ended_early):
    night.fires("performance", "accuracy")
    night.acknowledge()
    assert heard(night, there)[0] == 1
    silence = night.silence(2, model="loans")
    assert heard(night, there)[0] == 1
    if ended_early:
        night.core.triage.end_silence(silence)
    else:
        night.now += timedelta(hours=2)
    assert heard(night, there) == (2, ["triggered"])
    night.recovers("performance", "accuracy")
    assert heard(night, there) == (2, [])


def test_a_silenced_critical_alert_is_sent_again_though_a_warning_was_never_silenced(night, there):
    night.fires("feature_drift", "age")
    night.fires("performance", "accuracy")
    assert heard(night, there)[0] == 2
    night.silence(2, check="performance")
    night.now += timedelta(hours=2)
    assert heard(night, there)[0] == 3
    assert "performance" in there.alerted[-1]


def test_what_was_queued_before_a_silence_waits_for_its_end_and_holds_up_nothing_else(night, there):
    there.down = True
    night.fires("performance", "accuracy")
    night.passes(1)
    night.silence(24 * 10, model="loans")
    night.fires("performance", "accuracy", CHURN)
    there.down = False
    assert heard(night, there)[0] == 1
    assert "churn" in there.alerted[0]
    with night.core.state.read() as state:
        assert state.outbox.backlog() == {}

    night.now += timedelta(days=10)
    assert heard(night, there)[0] == 2
    assert "loans" in there.alerted[1]


def test_an_acknowledgement_waits_for_the_page_that_a_silence_holds(night, there):
    night.fires("performance", "accuracy")
    silence = night.silence(2, model="loans")
    night.acknowledge()
    assert heard(night, there) == (0, [])
    night.core.triage.end_silence(silence)
    assert heard(night, there) == (1, ["acknowledged" if there.acknowledges else "triggered"])


def test_what_was_queued_before_a_silence_and_ends_within_it_pages_nobody(night, there):
    night.fires("performance", "accuracy")
    night.silence(2, model="loans")
    night.recovers("performance", "accuracy")
    night.now += timedelta(hours=2)
    assert heard(night, there) == (0, [])


def test_an_ending_is_not_held_by_a_silence(night, there):
    night.fires("performance", "accuracy")
    assert heard(night, there)[0] == 1
    night.core.triage.end_silence(night.silence(2, model="loans"))
    night.silence(2, model="loans")
    night.recovers("performance", "accuracy")
    assert heard(night, there) == (1, [])


def test_an_incident_that_comes_back_pages_again(night, there):
    night.fires("performance", "accuracy")
    night.recovers("performance", "accuracy")
    night.fires("performance", "accuracy")
    assert len(night.core.incidents()) == 1
    assert heard(night, there) == (2, ["triggered"])


def test_a_deleted_model_whose_rows_are_sent_again_pages_again(night, there):
    night.fires("performance", "accuracy")
    [before] = night.core.incidents()
    heard(night, there)
    night.core.delete(LOANS)
    assert heard(night, there) == (1, [])
    night.fires("performance", "accuracy")
    assert night.core.incidents()[0].id == before.id
    assert heard(night, there) == (2, ["triggered"])


def test_a_second_limit_on_one_series_pages_and_ends_by_itself(night, there):
    night.fires("limit", "accuracy", labels={"limit": "min 0.8"})
    night.now += timedelta(days=1)
    night.fires("limit", "accuracy", labels={"limit": "min 0.6"})
    assert heard(night, there)[0] == 2
    assert "min 0.6" in there.alerted[1]
    before = list(there.open)
    night.recovers("limit", "accuracy", labels={"limit": "min 0.6"})
    heard(night, there)
    assert list(there.open) == before[:-1]


def test_an_alert_that_gains_labels_pages_nobody_and_still_ends(night, there):
    night.fires("limit", "accuracy")
    heard(night, there)
    night.gains_labels("limit", "accuracy", {"limit": "min 0.8"})
    assert heard(night, there) == (1, ["triggered"])
    night.recovers("limit", "accuracy", labels={"limit": "min 0.8"})
    assert heard(night, there) == (1, [])


def test_an_outage_after_a_drift_is_told_as_an_outage_that_the_drift_did_not_cause(night, there):
    night.fires("feature_drift", "income", causes=[{"kind": "feature", "name": "income", "detail": "it moved"}])
    night.now += timedelta(hours=2)
    night.fires("no_data", "volume")
    assert len(night.core.incidents()) == 1
    heard(night, there)
    assert "no_data is wrong" in there.alerted[-1]
    assert "income" not in there.alerted[-1]


@pytest.mark.slow
def test_names_of_any_length_get_through(night, there):
    text = "x" * 20_000
    night.fires("performance", text, Source("model", text), text, [{"kind": "feature", "name": text, "detail": text}])
    assert heard(night, there) == (1, ["triggered"])
