"""Empties the outbox: in order for each destination, and each destination on its own."""

import asyncio
import contextlib
import random
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cache, partial

import httpx
import structlog

from driftline.alerting import webhook
from driftline.config import Webhook
from driftline.store.state import Delivery, StateStore
from driftline.store.state.outbox import DeliveryState
from driftline.times import DAY, HOUR, MINUTE, SECOND, Clock, micros

log = structlog.get_logger()

REQUESTS = {"webhook": webhook.request}

FIRST_WAIT = 2 * SECOND
LONGEST_WAIT = 3 * MINUTE
LONGEST_RETRY_AFTER = HOUR
KEEP_TRYING = 7 * DAY
# These say that this very message is unwelcome. A receiver in mid-deploy says so too, hence a few more tries.
REFUSALS = frozenset({400, 410, 413, 422})
FEWEST_ATTEMPTS = 5
# Starting once with the wrong config must not lose anybody's messages.
ORPHANS_KEPT = DAY

_tls = cache(httpx.create_ssl_context)  # Loading the certificates anew for each attempt would hold up the server.


@dataclass(frozen=True)
class _Failure:
    reason: str
    """Our own words: an exception's text or a receiver's answer may quote the URL."""
    refused: bool = False
    retry_after: int = 0


class Dispatcher:
    def __init__(self, state: StateStore, channels: Sequence[Webhook], clock: Clock, timeout: float = 20) -> None:
        self._state, self._channels, self._clock, self._timeout = state, channels, clock, timeout
        self._stopping = asyncio.Event()
        self.attempts: Counter[tuple[str, DeliveryState]] = Counter()
        """By destination, and by the state in which the attempt left its message."""

    @contextlib.asynccontextmanager
    async def running(self, poll: float = 0.5, drain: float = 3) -> AsyncIterator[None]:
        """On leaving, an attempt under way gets `drain` seconds. One cut short is made again at the next start."""
        tasks = [asyncio.create_task(self._repeat(partial(self.deliver, channel), poll)) for channel in self._channels]
        tasks.append(asyncio.create_task(self._repeat(self.abandon_orphans, 600)))
        try:
            yield
        finally:
            self._stopping.set()
            _, hanging = await asyncio.wait(tasks, timeout=drain)
            for task in hanging:
                task.cancel()
            await asyncio.gather(*hanging, return_exceptions=True)

    async def deliver(self, channel: Webhook) -> None:
        """Send one destination's messages, oldest first, until none is left or one has to wait."""
        while not self._stopping.is_set() and (delivery := await asyncio.to_thread(self._due, channel.destination)):
            failure = await self._attempt(channel, delivery)
            await asyncio.to_thread(self._record, delivery, failure)

    async def abandon_orphans(self) -> None:
        """Give up on old messages for destinations that have left the config."""
        await asyncio.to_thread(self._abandon_orphans, micros(self._clock()))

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

    def _due(self, destination: str) -> Delivery | None:
        with self._state.read() as state:
            head = state.outbox.head(destination)
        # No wait is ever longer than this, unless the clock has since been put back.
        return None if head is None or 0 < head.due_at - micros(self._clock()) <= LONGEST_RETRY_AFTER else head

    async def _attempt(self, channel: Webhook, delivery: Delivery) -> _Failure | None:
        try:
            request = REQUESTS[channel.type](channel, delivery, self._clock())
            # One deadline for the whole exchange, and the body left unread, so that a trickle cannot hold us.
            async with asyncio.timeout(self._timeout), httpx.AsyncClient(timeout=None, verify=_tls()) as client:
                response = await client.send(request, stream=True, follow_redirects=False)
                await response.aclose()
        except TimeoutError:
            return _Failure(f"no answer within {self._timeout:g} seconds")
        except Exception as error:
            return _Failure(f"the request failed ({type(error).__name__})")
        if response.is_success:
            return None
        wait = _retry_after(response.headers.get("retry-after", ""), micros(self._clock()))
        return _Failure(f"the receiver answered {response.status_code}", response.status_code in REFUSALS, wait)

    def _record(self, delivery: Delivery, failure: _Failure | None) -> None:
        now, attempt = micros(self._clock()), delivery.attempts + 1
        outcome: DeliveryState = "delivered"
        wait = 0
        if failure and attempt >= FEWEST_ATTEMPTS and (failure.refused or now - delivery.created_at > KEEP_TRYING):
            outcome = "failed"
        elif failure:
            backoff = min(FIRST_WAIT * 2**delivery.attempts, LONGEST_WAIT) * random.uniform(0.75, 1)
            outcome, wait = "pending", max(int(backoff), failure.retry_after)
        with self._state.write() as state:
            state.outbox.attempted(delivery, outcome, now + wait, failure.reason if failure else None)
        self.attempts[delivery.destination, outcome] += 1
        about = log.bind(destination=delivery.destination, alert=delivery.alert, attempt=attempt)
        if failure is None:
            about.info("message delivered")
        elif outcome == "failed":
            about.error("message given up", reason=failure.reason)
        else:
            about.warning("message not delivered", reason=failure.reason, retry_in_seconds=round(wait / SECOND))

    def _abandon_orphans(self, now: int) -> None:
        with self._state.write() as state:
            for destination in state.outbox.backlog().keys() - {channel.destination for channel in self._channels}:
                while (head := state.outbox.head(destination)) and now - head.created_at > ORPHANS_KEPT:
                    state.outbox.attempted(head, "failed", now, "the destination is no longer configured")
                    log.warning("message given up", destination=destination, alert=head.alert, reason="not configured")


def _retry_after(header: str, now: int) -> int:
    """
    >>> [_retry_after(text, 0) // SECOND for text in ("30", "Thu, 01 Jan 1970 00:02:00 GMT", "soon", "999999")]
    [30, 120, 0, 3600]
    """
    try:
        wait = int(header) * SECOND if header.isdigit() else micros(parsedate_to_datetime(header)) - now
    except (ValueError, TypeError, OverflowError):
        return 0
    return max(0, min(wait, LONGEST_RETRY_AFTER))
