"""Who hears what, and when. `feature_drift` is a warning; `performance` and a fall in orders are critical."""

import pytest

from driftline.domain.alerts import Action
from driftline.domain.sources import Source
from driftline.engine.progress import Progress

LOANS, CHURN, ORDERS = Source("model", "loans"), Source("model", "churn"), Source("kpi", "orders")
AGE = [{"kind": "feature", "name": "age", "detail": "it moved most"}]


def blaming_loans(night) -> list[dict]:
    [incident] = night.core.incidents(sources=[LOANS])
    return [{"kind": "model", "name": "loans", "detail": "it moves with it", "alert": incident.lead.id}]


def test_people_hear_when_an_incident_opens_worsens_and_ends_and_only_critical_pages(night):
    night.fires("feature_drift", "age", causes=AGE)
    night.fires("feature_drift", "income")
    assert (night.headings(), night.pagerduty.pages) == (["Warning"], [])

    night.fires("performance", "accuracy")
    night.restart()
    night.fires("performance", "f1")
    assert night.headings() == ["Warning", "Now critical"]
    [page], [incident] = night.pagerduty.pages, night.core.incidents()
    assert page["payload"]["summary"] == "loans: performance is wrong"
    assert page["payload"]["custom_details"]["Likeliest cause"] == "feature age: it moved most"
    assert page["payload"]["custom_details"]["Owner"] == "risk-team"
    assert page["links"][0]["href"] == f"https://dl.example/incidents/{incident.id}"

    for alert in incident.alerts:
        night.recovers(alert.check, alert.subject)
    assert (night.headings(), night.pagerduty.open) == (["Warning", "Now critical", "Resolved"], {})
    assert len(night.webhooks()) == 8


def test_a_page_ends_with_the_critical_alert_though_a_warning_stands(night):
    night.fires("feature_drift", "age")
    night.fires("performance", "accuracy")
    night.recovers("performance", "accuracy")
    assert night.headings() == ["Warning", "Now critical"]
    assert (len(night.pagerduty.pages), night.pagerduty.open) == (1, {})


def test_a_fault_that_is_over_when_it_is_found_is_still_told_once(night):
    night.fires("performance", "accuracy", over=True)
    assert night.headings() == ["Critical", "Resolved"]
    assert night.webhooks() == ["performance firing", "performance resolved"]
    assert (len(night.pagerduty.pages), night.pagerduty.open) == (1, {})


def test_a_kpi_that_joins_its_models_incident_does_not_page_again(night):
    night.fires("seasonal_anomaly", "orders", ORDERS)
    [before] = night.core.incidents()
    night.fires("feature_drift", "age")
    night.fires("seasonal_anomaly", "orders", ORDERS, causes=blaming_loans(night))
    assert night.headings()[:3] == ["Critical", "Warning", "Merged"]
    assert (len(night.pagerduty.pages), night.pagerduty.open) == (1, {before.id: "triggered"})
    assert night.core.incident(before.id).sources == [ORDERS, LOANS]

    night.recovers("seasonal_anomaly", "orders", ORDERS)
    night.passes()
    assert night.pagerduty.open == {}


def test_a_new_level_is_not_told_as_a_recovery(night):
    night.fires("feature_drift", "age")
    night.fires("seasonal_anomaly", "volume")
    night.recovers("seasonal_anomaly", "volume", resolution="new_level")
    night.recovers("feature_drift", "age")
    assert night.headings() == ["Warning", "Settled at a new level"]


@pytest.mark.parametrize(("utc_dates", "began"), [(False, "18 Mar 19:00 PDT"), (True, "19 Mar 02:00 UTC")])
def test_a_message_gives_the_onset_in_the_zone_that_the_kpi_is_judged_in(night, utc_dates, began):
    night.core.reconfigure(night.config.model_copy(update={"timezone": "America/Los_Angeles"}))
    with night.core.state.write() as state:
        state.sources.set(ORDERS, progress=Progress(utc_dates=utc_dates).stored())
    night.fires("seasonal_anomaly", "orders", ORDERS)
    night.passes()
    assert f"Began: {began}" in night.slack.shown[0][2]


def test_an_alert_whose_check_was_removed_is_grouped_and_sent_and_then_withdrawn(night):
    night.fires("price_check", "milk")
    night.fires("feature_drift", "age")
    [incident] = night.core.incidents()
    assert (incident.lead.check, incident.alerts[0].headline) == ("feature_drift", "Price check")
    night.core.mark(incident.alerts[0], Action("false", 0))
    assert not night.core.settings_of(LOANS).checks

    night.finds_nothing()
    assert night.headings() == ["Warning", "Withdrawn"]
    assert night.webhooks().count("price_check resolved") == 1


def test_deleting_a_model_ends_its_pages(night):
    night.fires("performance", "accuracy")
    night.core.delete(LOANS)
    assert (night.headings(), night.pagerduty.open) == (["Critical", "Closed"], {})


@pytest.mark.parametrize(
    ("route", "heard"),
    [
        ({}, ["loans", "churn", "orders"]),
        ({"models": ["churn"]}, ["churn"]),
        ({"models": ["churn"], "kpis": ["orders"]}, ["churn", "orders"]),
        ({"owners": ["risk-team"]}, ["loans"]),
        ({"severity": "critical"}, ["churn", "orders"]),
        ({"severity": "critical", "owners": ["risk-team"]}, []),
    ],
)
def test_routes(night, route, heard):
    night.configure(webhook=route, slack=route, pagerduty=None)
    night.fires("feature_drift", "age")
    night.fires("performance", "accuracy", CHURN)
    night.fires("seasonal_anomaly", "orders", ORDERS)
    for destination in ("webhook", "slack"):
        sent = [delivery.message["data"] for delivery in night.deliveries(destination)]
        assert [data["model"] or data["subject"] for data in sent] == heard


def test_a_new_destination_hears_of_what_fires_and_one_that_was_away_hears_of_the_end(night):
    night.configure(slack=None)
    night.fires("performance", "accuracy")
    night.passes()
    night.configure(pagerduty=None, webhook=None)
    assert night.headings() == ["Critical"]
    assert night.pagerduty.open

    night.recovers("performance", "accuracy")
    night.configure()
    assert (night.webhooks(), night.pagerduty.open) == (["performance firing", "performance resolved"], {})


class TestAcknowledging:
    def test_it_reaches_pagerduty_once_and_covers_what_joins_later(self, night):
        night.fires("performance", "accuracy")
        night.acknowledge()
        night.fires("performance", "f1")
        night.recovers("performance", "accuracy")
        assert (night.headings(), list(night.pagerduty.open.values())) == (["Critical"], ["acknowledged"])
        assert len(night.deliveries("pagerduty")) == 2
        assert night.core.incidents()[0].acknowledgements[0].by == "on-call"

    def test_it_does_not_muffle_a_turn_to_critical(self, night):
        night.configure(pagerduty={"severity": "warning"})
        night.fires("feature_drift", "age")
        night.acknowledge()
        night.fires("performance", "accuracy")
        night.passes(5)
        assert night.core.incidents()[0].acknowledgements == []
        assert list(night.pagerduty.open.values()) == ["triggered"]
        assert night.pagerduty.pages[-1]["payload"]["severity"] == "critical"

    def test_it_lapses_when_the_acknowledged_warning_itself_turns_critical(self, night):
        night.configure(pagerduty={"severity": "warning"})
        night.fires("feature_drift", "age")
        night.acknowledge()
        night.configure(pagerduty={"severity": "warning"}, checks={"feature_drift": {"severity": "critical"}})
        night.fires("feature_drift", "age")
        night.passes(5)
        [incident] = night.core.incidents()
        assert (len(incident.alerts), incident.severity, incident.acknowledgements) == (1, "critical", [])
        assert list(night.pagerduty.open.values()) == ["triggered"]

        night.acknowledge("second")
        night.passes()
        assert [each.by for each in night.core.incidents()[0].acknowledgements] == ["second"]
        assert list(night.pagerduty.open.values()) == ["acknowledged"]

    def test_it_lapses_when_the_incident_comes_back(self, night):
        night.fires("performance", "accuracy")
        night.acknowledge()
        night.recovers("performance", "accuracy")
        night.passes(7200, step=3600)
        night.fires("performance", "accuracy")
        night.passes()
        [incident] = night.core.incidents()
        assert (incident.acknowledgements, list(night.pagerduty.open.values())) == ([], ["triggered"])


class TestSilences:
    def test_what_still_fires_at_the_end_is_sent_then_and_what_came_and_went_never_is(self, night):
        night.silence(2, model="loans")
        night.fires("performance", "accuracy")
        night.fires("feature_drift", "age")
        night.recovers("feature_drift", "age")
        night.fires("data_quality", "age", over=True)
        night.restart()
        assert night.headings() == night.webhooks() == night.pagerduty.pages == []
        [incident] = night.core.incidents()
        assert incident.lead.silenced
        assert night.core.silenced([incident.lead]) == {incident.lead.id}

        night.passes(7200, step=3600)
        assert (night.headings(), night.webhooks()) == (["Critical"], ["performance firing"])
        assert len(night.pagerduty.pages) == 1
        assert not night.core.incidents()[0].lead.silenced

    def test_whoever_heard_of_a_firing_hears_of_its_end(self, night):
        night.fires("performance", "accuracy")
        night.passes()
        night.silence(2, check="performance")
        assert night.headings() == ["Critical"]
        night.recovers("performance", "accuracy")
        assert (night.headings(), night.pagerduty.open) == (["Critical", "Resolved"], {})
        assert night.webhooks() == ["performance firing", "performance resolved"]

    def test_people_are_reminded_when_the_last_silence_ends(self, night):
        night.fires("performance", "accuracy")
        night.passes()
        first, second = night.silence(2, model="loans"), night.silence(2, subject="accuracy")
        night.core.triage.end_silence(first)
        assert night.headings() == ["Critical"]
        night.core.triage.end_silence(second)
        assert (night.headings(), night.webhooks()) == (["Critical", "Still firing"], ["performance firing"] * 2)
        assert (len(night.pagerduty.pages), list(night.pagerduty.open.values())) == (2, ["triggered"])

    def test_a_silence_without_labels_covers_every_part_and_one_with_labels_only_its_own(self, night):
        night.silence(2, model="loans", subject="accuracy", labels={"limit": "min 0.8"})
        night.silence(2, model="loans", subject="f1")
        for subject in ("accuracy", "f1"):
            for limit in ("min 0.8", "min 0.6"):
                night.fires("limit", subject, labels={"limit": limit})
        night.passes()
        sent = [each["data"] for each in night.heard["webhook"].accepted]
        assert [(each["subject"], each["labels"]) for each in sent] == [("accuracy", {"limit": "min 0.6"})]

    def test_the_rest_of_an_incident_still_pages(self, night):
        night.silence(2, model="loans", check="feature_drift")
        night.fires("feature_drift", "age")
        night.fires("performance", "accuracy")
        assert (night.headings(), night.webhooks()) == (["Critical"], ["performance firing"])


def test_marks_count_once_an_incident_survive_a_restart_and_go_with_their_source(night):
    def tolerances() -> list[float]:
        asked = (
            (LOANS, "feature_drift"),
            (LOANS, "performance"),
            (CHURN, "feature_drift"),
            (ORDERS, "seasonal_anomaly"),
        )
        return [night.core.settings_of(source).check(check).tolerance for source, check in asked]

    night.fires("feature_drift", "age")
    night.fires("feature_drift", "income")
    night.fires("seasonal_anomaly", "orders", ORDERS)
    for incident in night.core.incidents():
        for alert in incident.alerts:
            night.core.mark(alert, Action("false", 0))
    night.restart()
    assert tolerances() == [1.25, 1, 1, 1.25]
    night.core.delete(LOANS)
    assert tolerances() == [1, 1, 1, 1.25]
