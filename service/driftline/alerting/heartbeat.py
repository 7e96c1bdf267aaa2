"""Pings a URL for as long as evaluation succeeds, so that another service can alert when it stops."""

import asyncio
from datetime import datetime

import httpx
import structlog
from pydantic import SecretStr

from driftline.channels.http import send_request

log = structlog.get_logger()

BEAT_EVERY_SECONDS = 60


class Heartbeat:
    def __init__(self) -> None:
        self._reported: float | None = None

    def beat(self, url: SecretStr | None, succeeded_at: float | None, now: datetime) -> None:
        """Each ping stands for an evaluation that has succeeded since the last."""
        if url is None or succeeded_at == self._reported:
            return
        self._reported = succeeded_at
        if failure := asyncio.run(send_request(httpx.Request("GET", url.get_secret_value()), now, timeout=5)):
            log.warning("heartbeat not delivered", reason=failure.reason)
