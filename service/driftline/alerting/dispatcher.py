"""Delivers the messages in the outbox: in order for each destination, and each destination independently."""

import asyncio
import contextlib
import random
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from functools import partial

import structlog

from driftline.channels.base import AlertMirror, Channel, Message
from driftline.channels.http import LONGEST_RETRY_AFTER, Failure, send_request
from driftline.channels.notification import Notification
from driftline.domain.times import DAY, MINUTE, SECOND, Clock, micros
from driftline.store.errors import StoreUnavailable
from driftline.store.state import Delivery, Membership, State, StateStore
from driftline.store.state.outbox import DeliveryState

log = structlog.get_logger()

FIRST_WAIT = 2 * SECOND
LONGEST_WAIT = 3 * MINUTE
KEEP_TRYING = 7 * DAY
# These statuses reject the message itself. A receiver that is being deployed may send them too, so it is tried again.
REFUSALS = frozenset({400, 410, 413, 422})
FEWEST_ATTEMPTS = 5
# Starting once with the wrong config must not lose anybody's messages.
ORPHANS_KEPT = DAY


def is_disabled(state: State, channel: Channel) -> bool:
    """It asked not to be called again. Its messages wait until it has another URL, or someone retries one."""
    return (channel.destination, channel.address_digest) in state.outbox.disabled()


class Dispatcher:
    def __init__(
        self,
        state: StateStore,
        membership: Membership,
        channels: Callable[[], Sequence[Channel]],
        clock: Clock,
        timeout: float = 20,
    ) -> None:
        self._state, self._membership, self._channels = state, membership, channels
        self._clock, self._timeout = clock, timeout
        self._stopping = asyncio.Event()
        self._sent_at: dict[str, int] = {}
        self._refreshed_at: dict[str, int] = {}
        self.attempts: Counter[tuple[str, DeliveryState]] = Counter()
        """By destination, and by the state in which the attempt left its message."""

    @contextlib.asynccontextmanager
    async def running(self, poll: float = 0.5, drain: float = 3) -> AsyncIterator[None]:
        """On leaving, an attempt under way gets `drain` seconds. One cut short is made again at the next start."""
        workers: dict[str, asyncio.Task[None]] = {}

        async def add_workers() -> None:
            for destination in {channel.destination for channel in self._channels()} - workers.keys():
                workers[destination] = asyncio.create_task(self._repeat(partial(self.deliver, destination), poll))

        jobs = [asyncio.create_task(self._repeat(*job)) for job in ((add_workers, poll), (self.abandon_orphans, 600))]
        try:
            yield
        finally:
            self._stopping.set()
            _, hanging = await asyncio.wait([*jobs, *workers.values()], timeout=drain)
            for task in hanging:
                task.cancel()
            await asyncio.gather(*hanging, return_exceptions=True)

    async def deliver(self, destination: str) -> None:
        """Send one destination's messages, oldest first, until none is left or one has to wait."""
        duty = f"destination:{destination}"
        try:
            if not self._membership.is_mine(duty) or not await self._next(destination):
                return
            lease = await asyncio.to_thread(self._membership.take, duty)
        except StoreUnavailable:  # Evaluation logs it. Nothing was sent, so this may be tried again at once.
            return
        try:
            with self._membership.fenced(lease):
                while lease and self._membership.is_mine(duty) and (step := await self._next(destination)):
                    await step()
        finally:
            await asyncio.to_thread(self._membership.give_back, lease)

    async def abandon_orphans(self) -> None:
        """Give up on old messages for destinations that have left the config, or are disabled."""
        if self._membership.is_mine("orphans"):
            await asyncio.to_thread(self._abandon_orphans, micros(self._clock()))

    async def _next(self, destination: str) -> Callable[[], Awaitable[None]] | None:
        if self._stopping.is_set() or not (channel := self._channel(destination)):
            return None
        head = await asyncio.to_thread(self._head, channel)
        if head is None and isinstance(channel, AlertMirror):
            fresh = self._within(channel.refresh_every, self._refreshed_at.get(destination))
            return None if fresh else partial(self._refresh, channel)
        # No wait is ever longer than this, unless the clock has since been put back.
        if head is None or 0 < head.due_at - micros(self._clock()) <= LONGEST_RETRY_AFTER:
            return None
        paused = self._within(channel.pause, self._sent_at.get(destination))
        return None if paused else partial(self._send, channel, head)

    async def _send(self, channel: Channel, delivery: Delivery) -> None:
        failure = await channel.send(Message(delivery.id, delivery.message), self._clock(), self._timeout)
        self._sent_at[channel.destination] = micros(self._clock())
        await asyncio.to_thread(self._record, channel, delivery, failure)

    async def _refresh(self, channel: AlertMirror) -> None:
        """Only while its outbox is empty, so that this never overtakes a message."""
        self._refreshed_at[channel.destination] = micros(now := self._clock())
        firing, ended = await asyncio.to_thread(self._mirrored, channel, micros(now))
        request = channel.refresh(firing, ended, now) if firing or ended else None
        if request and (failure := await send_request(request, now, self._timeout)):
            self.attempts[channel.destination, "pending"] += 1
            log.warning("firing alerts not sent again", destination=channel.destination, reason=failure.reason)

    async def _repeat(self, job: Callable[[], Awaitable[None]], interval: float) -> None:
        while not self._stopping.is_set():
            pause = interval
            try:
                await job()
            except Exception:
                log.exception("the outbox could not be worked on")
                pause = 30  # A message whose delivery cannot be recorded goes again: do not flood its receiver.
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), pause)

    def _channel(self, destination: str) -> Channel | None:
        return next((channel for channel in self._channels() if channel.destination == destination), None)

    def _within(self, span: int, since: int | None) -> bool:
        return since is not None and 0 <= micros(self._clock()) - since < span

    def _head(self, channel: Channel) -> Delivery | None:
        with self._state.read() as state:
            head = state.outbox.head(channel.destination)
            return None if head and is_disabled(state, channel) else head

    def _mirrored(self, channel: AlertMirror, now: int) -> tuple[list[Notification], list[Notification]]:
        with self._state.read() as state:
            sent = state.notification_log.to(channel.destination)
            recent = state.outbox.resolutions_since(channel.destination, now - channel.repeat_resolved_for)
        # Until a moment ago, the name may have belonged to a destination of another type.
        ended = [each.message["data"] for each in recent if each.message["data"].get("key") == each.alert]
        firing = [Notification(**entry.data) for entry in sent if entry.channel == channel.type]
        return firing, [Notification(**data) for data in ended]

    def _record(self, channel: Channel, delivery: Delivery, failure: Failure | None) -> None:
        now, tries = micros(self._clock()), delivery.attempts + 1
        outcome: DeliveryState = "delivered"
        wait = 0
        hopeless = failure and (failure.status in REFUSALS or now - delivery.created_at > KEEP_TRYING)
        if failure and (failure.final or (hopeless and tries >= FEWEST_ATTEMPTS)):
            outcome = "failed"
        elif failure:
            backoff = min(FIRST_WAIT * 2**delivery.attempts, LONGEST_WAIT) * random.uniform(0.75, 1)
            outcome, wait = "pending", max(int(backoff), failure.retry_after)
        with self._state.write() as state:
            state.outbox.attempted(delivery, outcome, now + wait, failure.reason if failure else None)
            if failure and failure.status in channel.disabling_statuses:
                state.outbox.disable(channel.destination, channel.address_digest)
                log.error("destination disabled", destination=channel.destination, reason=failure.reason)
        self.attempts[delivery.destination, outcome] += 1
        about = log.bind(destination=delivery.destination, alert=delivery.alert, attempt=tries)
        if failure is None:
            about.info("message delivered")
        elif outcome == "failed":
            about.error("message given up", reason=failure.reason)
        else:
            about.warning("message not delivered", reason=failure.reason, retry_in_seconds=round(wait / SECOND))

    def _abandon_orphans(self, now: int) -> None:
        with self._state.write() as state:
            for destination in state.outbox.backlog():
                if (channel := self._channel(destination)) is None:
                    kept, reason = ORPHANS_KEPT, "the destination is no longer configured"
                elif is_disabled(state, channel):
                    kept, reason = KEEP_TRYING, "the destination asked not to be called"
                else:
                    continue
                while (head := state.outbox.head(destination)) and now - head.created_at > kept:
                    state.outbox.attempted(head, "failed", now, reason)
                    log.warning("message given up", destination=destination, alert=head.alert, reason=reason)
