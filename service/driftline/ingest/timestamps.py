"""Timestamps in the spellings people use, as microseconds since 1970."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser  # type: ignore[import-untyped, unused-ignore]

from driftline.domain.times import DAY, SECOND, micros, rfc3339
from driftline.ingest.columns import Parser, plain_numbers, where
from driftline.ingest.values import BadValue, canonical, meaning, shown

_EARLIEST = -DAY  # the first of January 1970 in any zone
# As Unix time these are a few hours of 1970. As a spreadsheet's count of days from 1900, they are 2009 to 2036.
_SPREADSHEET_DAYS = (40_000, 50_000)
# Unix time is in seconds below the first, in milliseconds below the second, and in microseconds from there on.
_MOST_SECONDS, _MOST_MILLISECONDS = 1e11, 1e14
_ISO = r"^(19[7-9]\d|2[01]\d\d)-\d\d-\d\d"
_CLOCK = r"[T ]\d\d:\d\d(:\d\d(\.\d{1,9})?)?"
_COMPACT = re.compile(r"((?:19|20)\d\d[01]\d[0-3]\d)(\d{4}|\d{6})?")
_YEAR_LAST = re.compile(r"(?<![\d:/.-])(\d\d?)([/.-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?![\d:])")
_YEAR_FIRST = re.compile(r"\d{4}[/.-]\d\d?[/.-]\d")
_SHORT_HOUR = re.compile(r" (?=\d:)")
# dateutil fills in whatever the text leaves out, so two different defaults show whether a date is complete.
_DEFAULTS = datetime.fromisoformat("2000-01-01"), datetime.fromisoformat("2004-03-03")
_MONTH_NAME = re.compile(r"(?i)jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec")
# dateutil reads "GMT+1" the POSIX way, as an hour behind; browsers and people mean ahead. Names after an offset,
# as in "+0100 (Central European Time)" or "+01:00[Europe/Paris]", add nothing.
_NOISE = re.compile(r"(GMT|UTC)(?=[+-]\d)|(?<=\d\d) ?(\([^()]*\)|\[[^\[\]]*\])$|(?<=[+-]\d{4}) [A-Z]{3,5}$")


def timestamps(zone: tzinfo, day_first: bool | None, now: datetime) -> Parser:
    latest = micros(now) + DAY
    return Parser(pa.int64(), partial(_parse_value, zone, day_first, latest), partial(_parse_array, zone, latest))


def _parse_value(zone: tzinfo, day_first: bool | None, latest: int, value: Any) -> int | None:
    parsed = meaning(value)
    if parsed is None or parsed != parsed or parsed == "NaT":
        return None
    try:
        moment = _moment(parsed, day_first)
        # A time that a clock change skips or repeats takes the offset from before the change.
        time = moment if isinstance(moment, int) else micros(moment.replace(tzinfo=moment.tzinfo or zone))
    except BadValue:
        raise
    except (ValueError, ArithmeticError):
        wanted = "a time such as 2025-03-17T15:00:00Z, or Unix seconds or milliseconds"
        raise BadValue(f"must be {wanted}, not {shown(value)}") from None
    if time > latest:
        now = rfc3339((latest - DAY) // SECOND * SECOND)
        raise BadValue(f"{shown(value)} is more than a day ahead of now ({now}); check the sender's clock")
    if time < _EARLIEST:
        raise BadValue(f"{shown(value)} is before 1970")
    return time


def _moment(parsed: float | str, day_first: bool | None) -> int | datetime:
    if isinstance(parsed, float):
        if _SPREADSHEET_DAYS[0] < parsed < _SPREADSHEET_DAYS[1]:
            advice = "format the column as dates and save again"
            raise BadValue(f"{canonical(parsed)} looks like a spreadsheet's day number; {advice}")
        if parsed.is_integer() and (compact := _COMPACT.fullmatch(str(int(parsed)))):
            return datetime.fromisoformat(f"{compact[1]}T{compact[2] or '00'}")
        return round(parsed * (1e6 if parsed < _MOST_SECONDS else 1e3 if parsed < _MOST_MILLISECONDS else 1))
    if parsed.isdigit() and len(parsed) == 19:  # nanoseconds, as pandas counts
        return int(parsed) // 1000
    if len(parsed) > 100 or parsed.isdigit():
        raise ValueError(parsed)
    written = _YEAR_LAST.sub(partial(_year_first, day_first), parsed, count=1)
    with suppress(ValueError):
        return datetime.fromisoformat(_SHORT_HOUR.sub(" 0", written))
    parse = partial(parser.parse, _NOISE.sub("", written), tzinfos=_named_zone)
    moment: datetime = parse(default=_DEFAULTS[0])
    if _YEAR_FIRST.search(written) or (_MONTH_NAME.search(written) and moment == parse(default=_DEFAULTS[1])):
        return moment
    raise ValueError(parsed)


def _year_first(day_first: bool | None, date: re.Match[str]) -> str:
    first, mark, second, year = int(date[1]), date[2], int(date[3]), date[4]
    if day_first is None:
        if (mark != "." and first != second and max(first, second) <= 12) or (mark == "-" and len(year) == 2):
            raise BadValue(
                f"{shown(date[0])} could have its day or its month first; "
                "set `date_order: day_first` or `date_order: month_first` in the config, or write YYYY-MM-DD"
            )
        day_first = mark == "." or first > 12  # Where dates are written with dots, the day comes first.
    day, month = (first, second) if day_first else (second, first)
    if month > 12 >= day:
        order = "day_first" if day_first else "month_first"
        raise BadValue(f"{shown(date[0])} is not a date when `date_order` is {order}")
    century = "" if len(year) == 4 else "20" if year < "70" else "19"
    return f"{century}{year}-{month:02}-{day:02}"


def _named_zone(name: str | None, offset: int | None) -> tzinfo | None:
    if offset is not None:
        return timezone(timedelta(seconds=offset))
    if name:
        raise BadValue(f"has the zone {name}, and such abbreviations are not unique; write an offset such as -05:00")
    return None


def _parse_array(zone: tzinfo, latest: int, array: pa.Array) -> pa.Array:
    times = pa.nulls(len(array), pa.int64())
    if pa.types.is_timestamp(array.type):
        times = _instants(array, zone)
    elif array.type == pa.string():
        for pattern, parsed_zone in ((rf"{_ISO}{_CLOCK}(Z|[+-]\d\d:?\d\d)$", "UTC"), (rf"{_ISO}({_CLOCK})?$", None)):
            if times.null_count > array.null_count:
                with suppress(pa.ArrowInvalid):  # such as the 30th of February
                    matching = where(pc.match_substring_regex(array, pattern), array)
                    times = pc.coalesce(times, _instants(matching.cast(pa.timestamp("ns", parsed_zone)), zone))
    if times.null_count > array.null_count:
        numbers = plain_numbers(array).to_numpy(zero_copy_only=False)
        seconds, milliseconds = (numbers >= 1e8) & (numbers < 1e10), (numbers >= 1e12) & (numbers < 1e13)
        unix = np.rint(np.where(seconds | milliseconds, numbers, 0) * np.where(seconds, 1e6, 1e3))
        times = pc.coalesce(times, pa.array(unix.astype(np.int64), mask=~(seconds | milliseconds)))
    return where(pc.and_(pc.greater_equal(times, 0), pc.less_equal(times, latest)), times)


def _instants(array: pa.Array, zone: tzinfo) -> pa.Array:
    array = array.cast(pa.timestamp("us", array.type.tz), safe=False)
    if array.type.tz is None and zone is not UTC and array.null_count < len(array):
        # pandas takes any tzinfo, and needs no zone files from the operating system.
        array = pa.array(array.to_pandas().dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT"))
    return array.cast(pa.int64())
