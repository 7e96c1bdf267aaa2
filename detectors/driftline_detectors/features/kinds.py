"""Tells from a reference's values what kind of thing a feature is."""

import re
from typing import Literal

import numpy as np

from driftline_detectors.features.lists import as_list
from driftline_detectors.finding import Floats, Ints
from driftline_detectors.rows import Feature

Kind = Literal["number", "category", "ignore", "id", "text", "time", "list"]

ROWS_FOR_KIND = 20  # With fewer values, a feature is never taken for an id, a Unix time or free text.
_TEXT_SHARE = 0.1  # A feature is not a number when more than this share of its values are text.
_MOSTLY = 0.9  # Text is a time, or a list, when this share of it looks like one,
_DISTINCT_SHARE = 0.5  # and free text when more than this share of its values are distinct.
_LISTS_TRIED = 200  # So many values that begin like a list are read, to see that most are one.
_EXPECTED_REPEATS = 20  # Whole numbers are ids if none repeats where chance would give so many repeats,
_ID_VALUES, _ID_CORRELATION = 100, 0.95  # or if more than so many distinct ones rise with time as closely as this,
_RISING = 6  # or fill their range evenly and rise by so many standard errors, as the ids of active customers do.
_EVEN = 0.1  # They fill it evenly if no decile is further than this share of the range from its place.
_ROUGH, _FEWEST_TIES = 3, 50  # Codes tie so many times as often as they are next to each other, and at least so often.
_DATE = re.compile(r"\d{4}[-/]\d\d[-/]\d\d|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?:\d\d")
_UNIX_SECONDS = (1e9, 2.2e9)


def kind_of(feature: Feature, times: Floats) -> Kind:
    numbers = feature.finite()
    counts = feature.text.counts() if feature.text else np.zeros(0, np.int64)
    if feature.text and counts.sum() > _TEXT_SHARE * (len(numbers) + counts.sum()):
        return _kind_of_text(feature.text.names, counts)
    if len(numbers) < ROWS_FOR_KIND:
        return "number"
    low, high, distinct = numbers.min(), numbers.max(), np.unique(numbers)
    if any(_UNIX_SECONDS[0] < low / unit and high / unit < _UNIX_SECONDS[1] for unit in (1, 1e3, 1e6, 1e9)):
        return "time"
    if (numbers % 1).any():
        return "number"
    if low >= 19700101 and high <= 21001231 and (numbers % 100 <= 31).all() and (numbers % 10000 <= 1231).all():
        return "time"
    # Measurements this closely packed would repeat; serial numbers do not.
    if len(distinct) == len(numbers) and high - low < len(distinct) ** 2 / (2 * _EXPECTED_REPEATS):
        return "id"
    assert feature.numbers is not None
    when = times[np.isfinite(feature.numbers)]
    if len(distinct) > _ID_VALUES and np.isfinite(when).all() and np.ptp(when) > 0:
        correlation = np.corrcoef(np.searchsorted(distinct, numbers), when.argsort().argsort())[0, 1]
        rising = correlation > _RISING / np.sqrt(len(numbers)) and _is_even(numbers)
        return "id" if rising or correlation > _ID_CORRELATION else "number"
    return "number"


def _kind_of_text(names: list[str], counts: Ints) -> Kind:
    opened = [at for at, name in enumerate(names) if name.startswith("[")]
    if counts[opened].sum() >= _MOSTLY * counts.sum():
        tried = opened[:_LISTS_TRIED]
        if 2 * sum(as_list(names[at]) is not None for at in tried) > len(tried):
            return "list"
    if sum(count for name, count in zip(names, counts, strict=True) if _DATE.match(name)) >= _MOSTLY * counts.sum():
        return "time"
    varied = counts.sum() >= ROWS_FOR_KIND and np.count_nonzero(counts) > _DISTINCT_SHARE * counts.sum()
    return "text" if varied else "category"


def looks_like_codes(distinct: Floats, counts: Ints) -> bool:
    """Whether a number's values may be names, as postcodes are. The counts of a measurement rise and fall smoothly.

    >>> ages = np.arange(200.0)
    >>> counts = (1 + 99 * np.exp(-(((ages - 99) / 30) ** 2))).astype(int)
    >>> looks_like_codes(ages, counts), looks_like_codes(ages**2, counts)
    (False, True)
    """
    if len(distinct) <= _ID_VALUES or (distinct % 1).any() or np.abs(distinct).max() > 2**53:
        return False
    gaps, inner = np.diff(distinct).astype(np.int64), counts[1:-1]  # A floor or a cap makes ties at either end.
    ties, near = (inner * (inner - 1)).sum(), (inner[1:] * inner[:-1])[gaps[1:-1] == np.gcd.reduce(gaps)].sum()
    return bool(ties >= _FEWEST_TIES and (ties > _ROUGH * near or _is_even(np.repeat(distinct, counts))))


def _is_even(numbers: Floats) -> bool:
    places = np.linspace(0, 1, 11)
    deciles = np.quantile(np.clip(numbers, -1e300, 1e300), places)
    return bool(np.abs((deciles - deciles[0]) / (deciles[-1] - deciles[0] or 1) - places).max() < _EVEN)
