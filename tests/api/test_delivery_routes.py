"""The outbox as its routes show it. It runs only when a test says so."""

import asyncio

import pytest

from driftline.domain.alerts import Alert
from driftline.domain.sources import Source
from driftline.domain.times import HOUR, micros
from serving import receiver


@pytest.fixture
def hook():
    with receiver() as heard:
        yield heard


@pytest.fixture
def api(open_api, hook):
    return open_api(notify=[{"type": "webhook", "name": "hook", "url": hook.url}], models={"loans": {}})


def fire(api, *sources: Source) -> None:
    core, now = api.service.core, micros(api.service.core.clock())
    with core.state.write() as state:
        for number, source in enumerate(sources):
            subject = source.name if source.kind == "kpi" else f"f{number}"
            times = now - HOUR, now - HOUR + number, None
            state.alerts.save(
                Alert(f"al_{number}", source, "limit", subject, "critical", *times, "", 0, None, incident="in_0")
            )
        core.notifier.catch_up(state, now)


def deliver(api) -> None:
    asyncio.run(api.service.dispatcher.deliver("hook"))


def listed(api, **query) -> list[dict]:
    page = api.get("/v1/deliveries", params=query).raise_for_status().json()
    return page["items"] + (listed(api, **query | {"cursor": page["next"]}) if page["next"] else [])


def test_failures_come_first_through_every_page_and_each_row_names_its_source(api):
    fire(api, Source("kpi", "orders"), *[Source("model", "loans")] * 241)
    with api.service.core.state.write() as state:
        for delivery in state.outbox.find()[2:]:
            state.outbox.attempted(delivery, "failed" if delivery.number <= 5 else "delivered", 0, None)

    found = listed(api, order="failures_first", limit=7)
    assert [each["state"] for each in found] == ["failed"] * 5 + ["pending"] * 2 + ["delivered"] * 235
    assert len({each["id"] for each in found}) == 242
    assert [(each["model"], each["kpi"]) for each in found[3:5]] == [("loans", None), (None, "orders")]
    assert [each["alert"] for each in listed(api)] == [f"al_{number}" for number in reversed(range(242))]
    assert len(listed(api, model="loans", state="failed", limit=3)) == 4
    assert [each["alert"] for each in listed(api, kpi="orders")] == ["al_0"]


def test_a_retry_of_any_waiting_message_wakes_the_queue_in_order(api, hook):
    hook.answers = [(503, {"retry-after": "600"})]
    fire(api, *[Source("model", "loans")] * 3)
    deliver(api)
    api.post(f"/v1/deliveries/{listed(api)[0]['id']}/retry").raise_for_status()
    deliver(api)
    assert [each["data"]["id"] for each in hook.accepted] == ["al_0", "al_1", "al_2"]


def test_a_webhook_that_is_gone_says_so_and_a_retry_calls_it_again(api, hook):
    hook.answers = [(410, {})]
    fire(api, *[Source("model", "loans")] * 2)
    deliver(api)
    waiting, refused = listed(api)
    assert (refused["state"], waiting["destination_disabled"], waiting["next_attempt_at"]) == ("failed", True, None)
    assert not api.post(f"/v1/deliveries/{refused['id']}/retry").json()["destination_disabled"]
    deliver(api)
    assert [each["data"]["id"] for each in hook.accepted] == ["al_0", "al_1"]


def test_a_retry_does_not_get_past_a_silence(api, hook):
    hook.answers = [(410, {})]
    fire(api, Source("model", "loans"))
    deliver(api)
    silence = api.post("/v1/silences", json={"matcher": {"model": "loans"}, "duration": "1h"}).json()
    route = f"/v1/deliveries/{listed(api)[0]['id']}/retry"
    assert api.post(route).json()["state"] == "held"
    assert "end the silence" in api.post(route).json()["detail"]
    deliver(api)
    assert hook.accepted == []
    api.delete(f"/v1/silences/{silence['id']}")
    deliver(api)
    assert len(hook.accepted) == 1
