import asyncio
import socket
from datetime import timedelta

import pytest
import standardwebhooks

from driftline.alerting.dispatcher import Dispatcher
from driftline.channels.webhook import Webhook
from driftline.domain.times import micros, wall_clock
from driftline.store.state import Membership, StateStore
from serving import SECRET, eventually, receiver


class Post:
    """An outbox and its dispatcher, on a clock that the test moves."""

    def __init__(self, state: StateStore, timeout: float = 60, **urls: str) -> None:
        self.state, self.now = state, wall_clock()
        self.channels = [Webhook(type="webhook", name=name, url=url, secret=SECRET) for name, url in urls.items()]
        self.dispatcher = Dispatcher(state, Membership(state), lambda: self.channels, lambda: self.now, timeout)

    def queue(self, *texts: str, to: list[str] | None = None) -> None:
        with self.state.write() as state:
            for text in texts:
                destinations = to or [channel.destination for channel in self.channels]
                state.outbox.add(destinations, "al_1", {"type": "alert.firing", "data": text}, micros(self.now))

    def after(self, **passing: float) -> None:
        self.now += timedelta(**passing)
        for channel in self.channels:
            asyncio.run(self.dispatcher.deliver(channel.destination))

    def deliveries(self) -> list:
        with self.state.read() as state:
            return state.outbox.find()[::-1]

    def states(self) -> list[str]:
        return [delivery.state for delivery in self.deliveries()]


@pytest.fixture
def state(tmp_path):
    store = StateStore(tmp_path / "state", durable=False)
    yield store
    store.close()


@pytest.fixture
def hook():
    with receiver() as heard:
        yield heard


@pytest.fixture
def post(state, hook):
    return Post(state, chat=hook.url)


def texts(hook) -> list[str]:
    return [message["data"] for message in hook.accepted]


def test_the_standard_library_verifies_a_webhook(post, hook):
    post.queue("größer")
    post.after()
    [(headers, body)] = hook.requests
    assert standardwebhooks.Webhook(SECRET).verify(body, headers) == {"type": "alert.firing", "data": "größer"}
    assert post.states() == ["delivered"]


def test_a_failure_is_retried_within_seconds_under_the_same_id_and_holds_back_later_messages(post, hook):
    hook.answers = [(503, {})]
    post.queue("firing", "resolved")
    post.after()
    post.after()
    assert (len(hook.requests), post.states()) == (1, ["pending", "pending"])

    post.after(seconds=3)
    first, retry, other = (headers for headers, _ in hook.requests)
    assert texts(hook) == ["firing", "resolved"]
    assert first["webhook-id"] == retry["webhook-id"] != other["webhook-id"]
    assert int(retry["webhook-timestamp"]) == int(first["webhook-timestamp"]) + 3


def test_a_receiver_that_comes_back_after_days_hears_within_minutes(post, hook):
    hook.status = 500
    post.queue("firing")
    for _ in range(12):
        post.after(hours=8)
    hook.status = 200
    post.after(minutes=3)
    assert texts(hook) == ["firing"]


def test_a_message_is_given_up_after_a_week(post, hook):
    hook.status = 500
    post.queue("firing")
    for _ in range(8):
        post.after(days=1)
    assert post.states() == ["failed"]


def test_retry_after_is_respected(post, hook):
    hook.answers = [(429, {"retry-after": "600"})]
    post.queue("firing")
    post.after()
    post.after(seconds=590)
    assert texts(hook) == []
    post.after(seconds=10)
    assert texts(hook) == ["firing"]


def test_a_redirect_is_not_followed(post, hook):
    with receiver() as elsewhere:
        hook.answers = [(307, {"location": elsewhere.url})]
        post.queue("firing")
        post.after()
    assert (elsewhere.requests, post.states()) == ([], ["pending"])


@pytest.mark.parametrize("status", [400, 413, 422])
def test_a_message_that_is_refused_for_good_makes_way(post, hook, status):
    hook.answers = [(status, {})] * 5
    post.queue("unwelcome", "next")
    for _ in range(5):
        post.after(seconds=20)
    assert (texts(hook), post.states()) == (["next"], ["failed", "delivered"])


def test_a_hanging_receiver_holds_up_neither_another_nor_a_stop(state, hook):
    async def run() -> None:
        async with post.dispatcher.running(poll=0.01, drain=0.2):
            await asyncio.to_thread(eventually, lambda: post.states().count("delivered") == 2)

    with socket.create_server(("127.0.0.1", 0)) as mute:
        post = Post(state, timeout=3600, mute=f"http://127.0.0.1:{mute.getsockname()[1]}/", chat=hook.url)
        post.queue("firing", "resolved")
        asyncio.run(run())
    assert texts(hook) == ["firing", "resolved"]
    assert [each.state for each in post.deliveries() if each.destination == "mute"] == ["pending", "pending"]


@pytest.mark.parametrize(("listens", "reason"), [(True, "no answer within"), (False, "ConnectError")])
def test_a_dead_receiver_is_recorded_without_its_url(state, listens, reason):
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if listens:
            dead.listen()
        post = Post(state, 0.2 if listens else 60, dead=f"http://127.0.0.1:{dead.getsockname()[1]}/private-path")
        post.queue("firing")
        post.after()
    [delivery] = post.deliveries()
    assert delivery.state == "pending"
    assert reason in delivery.last_error
    assert "private-path" not in delivery.last_error


def test_a_clock_put_back_does_not_stall_the_outbox(post, hook):
    post.queue("firing")
    post.after(days=-2)
    assert texts(hook) == ["firing"]


def test_messages_for_a_removed_destination_are_kept_for_a_day(post):
    post.queue("firing", to=["removed", "chat"])
    asyncio.run(post.dispatcher.abandon_orphans())
    assert post.states() == ["pending", "pending"]
    post.now += timedelta(hours=25)
    asyncio.run(post.dispatcher.abandon_orphans())
    assert post.states() == ["failed", "pending"]
