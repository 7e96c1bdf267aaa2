"""How series keys are spelled in the state store. No other code puts these strings together or takes them apart.

Points outlive the rows that they came from, so they cannot be rebuilt, and every release must read this spelling.
"""

import json
from collections.abc import Mapping
from typing import Literal

from driftline.domain.series import SeriesKey
from driftline.domain.sources import Source
from driftline_detectors.summaries import Column

Part = Literal["pulse", "rows", "estimates", "labels"]
"""A window's points are stored in parts, because labels change some of them long after the rest are final.

`pulse` has a KPI's values, or the number of a model's rows.
"""
StoredPoints = dict[str, list[float | None]]
"""One window's points, or a source's newest ones: each a value, and then its band if it has one."""

_COUNT = "#"
_SHARED = "shared:"


def encode_part(part: Part, slice_name: str | None) -> str:
    return part if slice_name is None else f"{part}@{slice_name}"


def encode_key(key: SeriesKey) -> str:
    """Without the source and the slice, which the stored row names.

    >>> key = SeriesKey.of(loans := Source("model", "loans"), "toy", "a/b", "east")
    >>> encode_key(key), decode_key(loans, encode_key(key), "east") == key
    ('toy/a/b', True)
    """
    return key.metric if (subject := key.subject) is None else f"{key.metric}/{subject}"


def decode_key(source: Source, text: str, slice_name: str | None = None) -> SeriesKey | None:
    """None if it is a count."""
    metric, slash, subject = text.partition("/")
    return None if text.startswith(_COUNT) else SeriesKey.of(source, metric, subject if slash else None, slice_name)


def encode_count(column: Column) -> str:
    return _COUNT + json.dumps(column)


def decode_count(text: str) -> Column | None:
    """None if it is a series."""
    return tuple(json.loads(text.removeprefix(_COUNT))) if text.startswith(_COUNT) else None


def encode_latest(points: Mapping[SeriesKey, list[float]], *, shared: bool = False) -> StoredPoints:
    """For `status.latest`. It holds each series' newest point and, as `shared`, the newest that anyone may see."""
    return {_SHARED * shared + encode_key(key): [*point] for key, point in points.items()}


def decode_latest(source: Source, text: str) -> tuple[SeriesKey, bool]:
    """The key, and whether the point is the shared one."""
    key = decode_key(source, text.removeprefix(_SHARED))
    assert key
    return key, text.startswith(_SHARED)
