import re
from types import SimpleNamespace

import pytest
from prometheus_client.parser import text_string_to_metric_families

from driftline.domain.sources import Source
from driftline.engine.status import SourceStatus
from driftline.store.errors import StoreUnavailable
from manual import manual_page
from serving import raise_alert


@pytest.fixture(scope="module")
def api(open_api):
    hooks = [{"type": "webhook", "name": "chat", "url": "http://127.0.0.1:1/"}]  # The outbox does not run here.
    return open_api(notify=hooks, kpis={name: {"limits": [{"max": 10}]} for name in ("queue", "backlog")})


def scraped(api, name: str, **labels: str) -> list:
    families = text_string_to_metric_families(api.get("/metrics").raise_for_status().text)
    samples = [sample for family in families for sample in family.samples]
    assert len({(sample.name, *sample.labels.items()) for sample in samples}) == len(samples)
    return [s for s in samples if s.name == f"driftline_{name}" and labels.items() <= s.labels.items()]


def value(api, name: str, **labels: str) -> float:
    [sample] = scraped(api, name, **labels)
    return sample.value


def test_an_alert_is_one_while_it_fires_and_then_absent(api, now):
    raise_alert(api, now)
    assert value(api, "alert_firing", model="loans", check="novel_class", subject="review", severity="warning") == 1
    assert value(api, "check_status", model="loans", check="novel_class", status="breach") == 1
    assert value(api, "series_value", model="loans", series="volume") == 40
    assert value(api, "rows_total", model="loans", kind="predictions", outcome="accepted") == 480
    assert value(api, "outbox_pending", destination="chat") >= 1
    assert value(api, "evaluation_last_success_timestamp_seconds") == now.timestamp()
    api.post("/v1/models/loans/accept")
    assert scraped(api, "alert_firing", model="loans") == []


def test_an_alert_carries_its_owner_its_words_and_its_silence(api, now):
    owner = 'a"b\\n\n} 1\ndriftline_forged{x="<b>'
    api.put("/v1/models/owned", json={"owner": owner}).raise_for_status()
    alert = raise_alert(api, now, "owned")
    told = {"model": "owned", "check": "novel_class", "owner": owner, "summary": alert["summary"], "url": alert["url"]}
    assert value(api, "alert_info", **told, silenced="false") == 1
    assert scraped(api, "forged") == []

    api.post("/v1/silences", json={"matcher": {"model": "owned"}, "duration": "1h"}).raise_for_status()
    assert [each.labels["silenced"] for each in scraped(api, "alert_info", **told)] == ["true"]
    assert value(api, "alert_firing", model="owned", check="novel_class") == 1


def test_a_scrape_reads_no_rows(api, now, monkeypatch):
    raise_alert(api, now, "unread")
    events = api.service.core.events
    monkeypatch.setattr(api.service.core, "events", SimpleNamespace(newest=events.newest))
    assert value(api, "alert_firing", model="unread", check="novel_class") == 1


def test_two_kpis_past_their_limits_are_two_series(api):
    api.post("/v1/kpis", json=[{"timestamp": f"2025-03-19T0{h}:00:00Z", "queue": 50, "backlog": 60} for h in range(9)])
    api.post("/v1/evaluate")
    assert {each.labels["subject"] for each in scraped(api, "alert_firing", check="limit")} == {"queue", "backlog"}
    assert value(api, "kpi_value", kpi="queue") == 50


def test_two_limits_on_one_figure_are_two_series_that_the_released_labels_still_select(open_api):
    api = open_api(kpis={"queue": {"limits": [{"max": 10}, {"max": 20}]}})
    api.post("/v1/kpis", json=[{"timestamp": f"2025-03-19T0{hour}:00:00Z", "queue": 50} for hour in range(9)])
    api.post("/v1/evaluate")
    for name in ("alert_firing", "alert_info", "alert_fired_timestamp_seconds"):
        found = scraped(api, name, model="", check="limit", subject="queue", severity="critical")
        assert {each.labels["labels"] for each in found} == {'limit="max 10"', 'limit="max 20"'}


def test_cardinality_is_bounded_whatever_is_sent(api, monkeypatch):
    latest = {f"{name}/{'x' * 250}{n}": [n] for name in "abcdefgh" for n in range(500)}
    statuses = {Source("model", "wide"): SourceStatus(latest=latest | {"volume": [7], "mae": [float("nan")]})}
    monkeypatch.setattr(api.service.core, "statuses", lambda: statuses)
    samples = scraped(api, "series_value")
    assert len(samples) == 99
    assert {sample.labels["series"] for sample in samples} == {"volume", *"abcdefgh"}
    assert max(len(sample.labels["subject"]) for sample in samples) == 200
    assert value(api, "series_omitted", model="wide") == 3902


def test_the_features_that_are_exported_are_those_that_drifted_most(api, monkeypatch):
    latest = {f"drift/f{number:02}": [number / 100] for number in range(50)}
    monkeypatch.setattr(api.service.core, "statuses", lambda: {Source("model", "wide"): SourceStatus(latest=latest)})
    assert {each.labels["subject"] for each in scraped(api, "series_value")} == {f"f{n}" for n in range(30, 50)}


def test_counters_are_there_before_the_first_refusal_so_that_it_shows_as_an_increase(api):
    api.put("/v1/models/quiet", json={}).raise_for_status()
    assert value(api, "rows_total", model="quiet", kind="labels", outcome="refused") == 0
    assert value(api, "requests_refused_total", status="415") == 0
    api.post("/v1/models/quiet/labels", content="<labels/>", headers={"content-type": "application/xml"})
    assert value(api, "requests_refused_total", status="415") == 1


def test_a_rejected_config_shows(api, monkeypatch):
    assert value(api, "config_last_reload_successful") == 1
    monkeypatch.setattr(api.service, "config_ok", False)
    assert value(api, "config_last_reload_successful") == 0


def test_refused_rows_for_no_model_do_not_name_it(api):
    for number in range(3):
        api.post(f"/v1/models/typo-{number}/predictions", json={"score": 83})
    assert "typo" not in api.get("/metrics").text
    assert value(api, "rows_total", model="", kind="predictions", outcome="refused") == 3


def test_a_removed_destination_is_no_backlog(api):
    with api.service.core.state.write() as state:
        state.outbox.add(["removed"], "al_1", {}, 0)
    assert scraped(api, "outbox_pending", destination="removed") == []


def test_unreadable_state_fails_the_scrape_and_readiness_but_not_liveness(api, monkeypatch):
    def refuse():
        raise StoreUnavailable("disk I/O error")

    monkeypatch.setattr(api.service.core.state, "read", refuse)
    assert [api.get(route).status_code for route in ("/metrics", "/readyz", "/healthz")] == [503, 503, 200]


def test_a_failed_evaluation_is_counted_and_does_not_stop_the_scheduler(api, monkeypatch):
    monkeypatch.setattr(api.service.core.monitor, "tick", lambda *_, **__: 1 / 0)
    api.service.tick()
    assert value(api, "evaluation_errors_total") == 1


def test_the_manual_lists_exactly_the_metrics_that_exist(api):
    manual = manual_page("metrics.md")
    exported = re.findall(r"^# TYPE (\w+)", api.get("/metrics").text, re.MULTILINE)
    own = re.compile(r"driftline_(?!process_)\w+")  # The library adds the process's figures, on Linux alone.
    assert set(own.findall(manual)) == set(filter(own.match, exported))
