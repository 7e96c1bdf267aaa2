"""How a message reaches each type of destination. Retries, order and the record belong to the outbox."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import httpx

from driftline.alerting.channels import alertmanager, apprise, pagerduty, slack, webhook
from driftline.alerting.exchange import Failure, exchange
from driftline.config import Channel
from driftline.store.state import Delivery
from driftline.times import SECOND


@dataclass(frozen=True)
class Manners:
    call: Callable[[Any, Delivery, datetime], httpx.Request | Callable[[], bool]]
    final: tuple[int, ...] = ()
    """The statuses after which the service asks not to be tried again."""
    pause: int = 0
    """Between messages, to stay within its rate limit."""
    cooling: int = 0
    """After a 429 that does not say how long to wait."""


CHANNELS = {
    "webhook": Manners(webhook.request),
    "alertmanager": Manners(alertmanager.request),
    "pagerduty": Manners(pagerduty.request, final=(400,), pause=SECOND // 2, cooling=30 * SECOND),
    "slack": Manners(slack.request, final=(400, 403, 404, 410), pause=SECOND),
    "apprise": Manners(apprise.sending),
}


async def attempt(channel: Channel, delivery: Delivery, now: datetime, timeout: float) -> Failure | None:
    manners = CHANNELS[channel.type]
    try:
        call = manners.call(channel, delivery, now)
    except Exception as error:  # As when a name was given to a destination of another type while messages waited.
        return Failure(f"the message does not suit a {channel.type} destination ({type(error).__name__})", final=True)
    if not isinstance(call, httpx.Request):
        return None if await asyncio.to_thread(call) else Failure("Apprise could not deliver it")
    failure = await exchange(call, now, timeout)
    if failure and failure.status == 429 and not failure.retry_after:
        return replace(failure, retry_after=manners.cooling)
    return failure and replace(failure, final=failure.status in manners.final)
