"""Numbers and times as a business reader would write them."""

import math
import re
from collections.abc import Callable, Sequence
from datetime import datetime, tzinfo

MIN_ROWS_SHOWN = 20
"""A feature's value that fewer rows have might identify someone, and is never quoted."""
_MOST_EXTRA_DIGITS = 9  # Numbers that differ only past this differ by a rounding error.


def number(value: float, digits: int = 3) -> str:
    """So many significant digits, but never fewer than the whole part.

    >>> [number(x) for x in (41234.5, 12.345, 0.012345, 0, 3e20)]
    ['41,234', '12.3', '0.0123', '0', '3e+20']
    """
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 1e15 else f"{value:,.{digits}g}"


def numbers(*values: float) -> list[str]:
    """Numbers that are read side by side, with as many digits as it takes for different ones to look different.

    >>> numbers(0.9986, 0.9990, 0.9994), numbers(61.2, 131.4), numbers(1000.2, 1000.4, 1000.4)
    (['0.9986', '0.999', '0.9994'], ['61.2', '131'], ['1,000.2', '1,000.4', '1,000.4'])
    """
    return _told_apart(values, lambda value, more: number(value, 3 + more))


def percents(*shares: float) -> list[str]:
    """The same for shares.

    >>> percents(0.832, 0.828), percents(0.15, 0.8)
    (['83.2%', '82.8%'], ['15%', '80%'])
    """
    return _told_apart(shares, percent)


def _told_apart(values: Sequence[float], spell: Callable[[float, int], str]) -> list[str]:
    different = len({spell(value, _MOST_EXTRA_DIGITS) for value in values})
    tries = ([spell(value, more) for value in values] for more in range(_MOST_EXTRA_DIGITS + 1))
    return next(texts for texts in tries if len(set(texts)) >= different)


def percent(share: float, more_decimals: int = 0) -> str:
    """A share, which rounds to 0% or 100% only when it is that.

    >>> [percent(x) for x in (0.153, 0.0123, 0.0004, 0.996, 0, 1)]
    ['15%', '1.2%', '0.04%', '99.6%', '0%', '100%']
    """
    edge = 100 * min(abs(share), abs(1 - share))
    decimals = more_decimals + (0 if edge >= 10 or edge < 1e-6 else max(1, -math.floor(math.log10(edge))))
    text = f"{100 * share:.{decimals}f}"
    return (text.rstrip("0").rstrip(".") if decimals else text) + "%"


def counted(count: float, noun: str) -> str:
    """
    >>> counted(1, "row"), counted(1200, "row")
    ('1 row', '1,200 rows')
    """
    return f"{count:,.0f} {noun}" + ("" if round(count) == 1 else "s")


def duration(seconds: float) -> str:
    """
    >>> [duration(x) for x in (45, 300, 3600, 5400, 3 * 86400)]
    ['45 seconds', '5 minutes', '1 hour', '90 minutes', '3 days']
    """
    for size, unit in ((86400, "day"), (3600, "hour"), (60, "minute")):
        if seconds >= 2 * size or seconds == size:
            return counted(seconds / size, unit)
    return counted(seconds, "second")


def moment(time: float, zone: tzinfo) -> str:
    """Unix seconds on the reader's own clock. The date stays in, because alerts are read days later.

    >>> from zoneinfo import ZoneInfo
    >>> moment(1742223600, ZoneInfo("America/New_York"))
    '17 Mar 11:00 EDT'
    """
    local = datetime.fromtimestamp(time, zone)
    return f"{local.day} {local:%b %H:%M %Z}"


def extent(count: float, noun: str, first: float, onset: float, zone: tzinfo) -> str:
    """The rows behind a value, from the time `first`, and the change's `onset` if that was earlier.

    >>> from datetime import UTC
    >>> extent(400, "row", 0, 0, UTC), extent(400, "row", 86400, 0, UTC)
    ('400 rows since 1 Jan 00:00 UTC', 'since 1 Jan 00:00 UTC, measured on the last 400 rows')
    """
    if onset < first:
        return f"since {moment(onset, zone)}, measured on the last {counted(count, noun)}"
    return f"{counted(count, noun)} since {moment(first, zone)}"


def category(name: str) -> str:
    """
    >>> category("137.31889999999999"), category("1.10"), category("east")
    ('137.3189', '1.10', 'east')
    """
    return f"{float(name):.10g}" if re.fullmatch(r"-?\d+\.\d{11,}", name) else name[:80]
