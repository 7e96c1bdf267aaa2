"""Columns that Hive, Spark and pandas keep in folders' names, as in `region=east/part-0.parquet`."""

import re
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from driftline.ingest.batch import Chunk
from driftline.ingest.columns import Column

Named = list[tuple[str, Column]]

_NULL = "__HIVE_DEFAULT_PARTITION__"
# A folder's date is new every day, so as a feature it would always be drifting. It is marked by this start of its name.
_DATE_PREFIX = "__folder_date__"
_MONTH, _DAY = r"(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_DATE = re.compile(rf"(19|20)\d\d(-{_MONTH}|(-{_MONTH}-{_DAY}|{_MONTH}{_DAY})([ T_-]?[0-2]\d)?)")
_DATE_AND_TIME = re.compile(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d.*")
_UNITS = ("year", "month", "day", "hour", "minute")


def partition_values(path: Path) -> dict[str, str | None]:
    """By column, from the folders in the path as the user gave it.

    >>> partition_values(Path("logs/year=2025/month=3/city=New%20York/part-0.csv"))
    {'city': 'New York', '__folder_date__date': '2025-03-01T00:00'}
    """
    pairs = (folder.partition("=") for folder in path.parent.parts)
    found = {unquote(name): unquote(value) for name, sign, value in pairs if name and sign}
    dates = _take_dates(found)
    columns = {name: None if value == _NULL else value for name, value in found.items()}
    return columns | {_DATE_PREFIX + name: value for name, value in dates.items()}


def with_partitions(chunk: Chunk, partitions: dict[str, str | None]) -> Chunk:
    """A column that the file has too keeps the file's values."""
    if not partitions or not len(chunk.rows):
        return chunk
    table = chunk.data
    own = {name.strip().lower() for name in (set().union(*table) if isinstance(table, list) else table.column_names)}
    added = {name: value for name, value in partitions.items() if name.removeprefix(_DATE_PREFIX).lower() not in own}
    if isinstance(table, list):
        return replace(chunk, data=[row | added for row in table])
    for name, value in added.items():
        table = table.append_column(name, pa.repeat(pa.scalar(value, pa.string()), len(table)))
    return replace(chunk, data=table)


def split_dates(columns: Named) -> tuple[Named, Named]:
    """The ordinary columns, and the folders' dates under their own names, outermost first."""
    dates = [(name.removeprefix(_DATE_PREFIX), column) for name, column in columns if name.startswith(_DATE_PREFIX)]
    return [pair for pair in columns if not pair[0].startswith(_DATE_PREFIX)] if dates else columns, dates


def _take_dates(found: dict[str, str]) -> dict[str, str]:
    """Removes the values that tell a time, and gives them as ISO 8601. `year=`, `month=` and so on make one `date`."""
    dates: dict[str, str] = {}
    parts: dict[str, dict[str, str]] = {}
    for name, value in list(found.items()):
        if name.lower() in ("id", "model", "version"):
            continue
        if _DATE_AND_TIME.fullmatch(value):
            dates[name] = found.pop(name)
        elif _DATE.fullmatch(value):
            parts[name] = dict(zip(_UNITS, re.findall(r"^\d{4}|\d\d", found.pop(name)), strict=False))
    units = {name.lower(): name for name, value in found.items() if name.lower() in _UNITS and value.isdecimal()}
    if not parts and not units.keys() >= {"year", "month"}:
        return dates
    numbers = {unit: found.pop(name) for unit, name in units.items()}
    for name, own in (parts or {"date": {}}).items():
        given = {"day": "1", "hour": "0", "minute": "0"} | numbers | own
        dates[name] = "{year}-{month:0>2}-{day:0>2}T{hour:0>2}:{minute:0>2}".format_map(given)
    return dates
