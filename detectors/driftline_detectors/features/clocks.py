"""Recognises features that follow the clock rather than the customer, such as the hour or the month."""

import calendar
from datetime import tzinfo
from typing import Literal

import numpy as np
import pandas as pd

from driftline_detectors.finding import Flags, Floats
from driftline_detectors.rows import Feature
from driftline_detectors.summaries import Groups, WindowSummaries

_MATCHING_SHARE = 0.95  # A feature is a copy of the clock where this share of its rows agree with it.
_FEWEST_READINGS, _RANGE_FILLED = 5, 0.7  # Without timestamps: the distinct values, and share of a range, that suffice.
_FEWEST_PAIRS, _REPEATING_SHARE = 5, 0.95  # A feature is still when, of so many neighbouring rows, this share agree.
_DOMINANT_SHARE = 0.93  # A value with this share of the reference repeats anyway, so its repeating says nothing.
_STUCK_WINDOWS, _STUCK_SHARE = 3, 0.25  # It is stuck after so many windows of a value with less of the reference.
_ZONE_STEP = 900  # Seconds. Every time zone is a multiple of this from UTC.

_CLOCKS = {
    "hour": (0, 23),
    "day_of_week": (0, 6),
    "day": (1, 31),
    "month": (1, 12),
    "quarter": (1, 4),
    "day_of_year": (1, 366),
    "week": (1, 53),
    "year": (1970, 2200),
    "weekend": (0, 1),
}
_NAMED = {"false": 0, "true": 1} | {
    name.lower(): place
    for names in (calendar.day_name, calendar.day_abbr, calendar.month_name, calendar.month_abbr)
    for place, name in enumerate(names)
}


def _clock_values(feature: Feature) -> Floats | None:
    if feature.numbers is not None or feature.text is None:
        return feature.numbers
    return np.array([*(_NAMED.get(name.lower(), np.nan) for name in feature.text.names), np.nan])[feature.text.codes]


def clocks_of(feature: Feature, times: Floats, zone: tzinfo) -> list[str]:
    """The parts that a reference's feature may be a copy of."""
    values = _clock_values(feature)
    seen = np.zeros(0) if values is None else np.unique(values[np.isfinite(values)])
    if not len(seen) or (seen % 1).any():
        return []
    possible = [part for part, (low, high) in _CLOCKS.items() if low <= seen[0] and seen[-1] <= high + 1]
    if np.isfinite(times).all():
        whole = Groups.one(len(times))
        return [part for part in possible if matches_clock(feature, [part], times, zone, whole).all()]
    # With no timestamps to try it on, a feature is a candidate if it fills most of a part's range.
    return [part for part in possible if len(seen) >= max(_FEWEST_READINGS, _RANGE_FILLED * np.ptp(_CLOCKS[part]))]


def matches_clock(feature: Feature, parts: list[str], times: Floats, zone: tzinfo, groups: Groups) -> Flags:
    """For each group, whether the feature is one of these parts of the timestamp, locally or in UTC."""
    values, matches = _clock_values(feature), np.zeros(groups.size, bool)
    if values is None or not np.isfinite(times).all():
        return matches
    quarters, which = np.unique(times // _ZONE_STEP, return_inverse=True)
    utc = pd.to_datetime(quarters * _ZONE_STEP, unit="s", utc=True)
    for clock in (utc, utc.tz_convert(zone)):
        for part in parts:
            if part == "day_of_week":  # The week starts on Monday or Sunday, at 0 or 1.
                readings = [(clock.day_of_week + start) % 7 + first for start in (0, 1) for first in (0, 1)]
            elif part == "weekend":
                readings = [clock.day_of_week > 4]
            else:
                readings = [clock.isocalendar().week if part == "week" else getattr(clock, part)]
            for reading in readings:
                matches |= groups.count(values == np.asarray(reading, float)[which]) >= _MATCHING_SHARE * groups.count()
    return matches


def stillness(
    live: WindowSummaries, reference: WindowSummaries, name: str
) -> Literal["varies", "steps", "holds", "stuck"]:
    """How a feature behaves in live traffic, for comparing it with a reference that has no timestamps.

    One that is the same for everyone at a given time (the weather, the sine of the hour) `steps` from window to
    window, and every window of it differs from such a reference. One that `holds` a single value may be of that
    kind too, until the value is a rare one and has lasted a few windows.
    """
    pairs, repeats = live["pairs", name].sum(), live["repeats", name].sum()
    if pairs < _FEWEST_PAIRS or repeats < _REPEATING_SHARE * pairs:
        return "varies"
    values = [("total", name), *(("is", name, value) for value in reference.named("is", name))]
    usual = reference.take(values[1:])[0] / max(reference["valid", name].sum(), 1)
    if usual.max(initial=0) >= _DOMINANT_SHARE:
        return "varies"
    live = live.select(live["valid", name] > 0)
    shares = live.take(values) / live["valid", name][:, None]
    if not np.allclose(shares, shares[0]):
        return "steps"
    return "stuck" if len(live) >= _STUCK_WINDOWS and usual @ shares[0, 1:] < _STUCK_SHARE else "holds"
