"""One HTTP request to a destination, and what its answer means."""

import asyncio
from dataclasses import dataclass
from datetime import datetime
from email.utils import parsedate_to_datetime
from functools import cache

import httpx

from driftline.domain.times import HOUR, SECOND, micros

LONGEST_RETRY_AFTER = HOUR

_tls = cache(httpx.create_ssl_context)  # Loading the certificates anew for each attempt would hold up the server.


@dataclass(frozen=True)
class Failure:
    reason: str
    """Our own words: an exception's text or a receiver's answer may quote the URL."""
    status: int | None = None
    retry_after: int = 0
    final: bool = False


async def send_request(request: httpx.Request, now: datetime, timeout: float) -> Failure | None:
    request.headers["user-agent"] = "Driftline"
    try:
        # One deadline for the whole request, and the body is not read, so that a slow receiver cannot block us.
        async with asyncio.timeout(timeout), httpx.AsyncClient(timeout=None, verify=_tls()) as client:
            response = await client.send(request, stream=True, follow_redirects=False)
            await response.aclose()
    except TimeoutError:
        return Failure(f"no answer within {timeout:g} seconds")
    except Exception as error:
        return Failure(f"the request failed ({type(error).__name__})")
    if response.is_success:
        return None
    wait = _retry_after(response.headers.get("retry-after", ""), micros(now))
    return Failure(f"the receiver answered {response.status_code}", response.status_code, wait)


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
