"""Inside the service a time is an integer count of microseconds since 1970, in UTC."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta

Clock = Callable[[], datetime]

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
FOREVER = 2**62

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def wall_clock() -> datetime:
    return datetime.now(UTC)


def micros(value: datetime | timedelta) -> int:
    return (value - _EPOCH if isinstance(value, datetime) else value) // timedelta(microseconds=1)


def as_datetime(time: int) -> datetime:
    return _EPOCH + timedelta(microseconds=int(time))


def rfc3339(time: int) -> str:
    """
    >>> rfc3339(1742223600 * SECOND)
    '2025-03-17T15:00:00Z'
    """
    return as_datetime(time).isoformat().replace("+00:00", "Z")
