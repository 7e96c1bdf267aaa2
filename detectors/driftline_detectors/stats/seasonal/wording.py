"""Findings about a series, in a business reader's words."""

from collections.abc import Sequence
from datetime import datetime
from statistics import fmean

from driftline_detectors.finding import Finding
from driftline_detectors.stats.seasonal.event import Event, Point
from driftline_detectors.stats.seasonal.history import DAY
from driftline_detectors.stats.seasonal.outlook import Outlook
from driftline_detectors.stats.seasonal.settings import SeasonalSettings
from driftline_detectors.wording import duration, figures, moment

Band = tuple[float, float]


def departure(
    points: Sequence[Point], band: Band, event: Event, outlook: Outlook, settings: SeasonalSettings
) -> Finding:
    observed = fmean(point.value for point in points)
    value, low, high = figures(observed, *band)
    verb = "rose" if observed > band[1] else "fell"
    if len(points) == 1:
        summary = f"{settings.name} {verb} to {value}, where {low} to {high} is usual"
        summary += _occasion(points[0].time, outlook, settings)
    else:
        summary = (
            f"{settings.name} {verb} to an average of {value} over {duration(len(points) * outlook.step)}, "
            f"where {low} to {high} is usual"
        )
    if event.since < points[-1].time:
        summary += f" (since {moment(event.since, settings.zone)})"
    return Finding("breach", summary, observed, band, event.since)


def as_usual(value: float, band: Band, settings: SeasonalSettings) -> Finding:
    shown, low, high = figures(value, *band)
    return Finding("ok", f"{settings.name} at {shown}, where {low} to {high} is usual", value, band)


def recovery(value: float, band: Band, settings: SeasonalSettings) -> Finding:
    shown, low, high = figures(value, *band)
    return Finding("ok", f"{settings.name} recovered to {shown}, where {low} to {high} is usual", value, band)


def new_level(event: Event, settings: SeasonalSettings) -> Finding:
    observed, usual, _ = event.latest().mean(axis=1).tolist()
    now, before = figures(observed, usual)
    summary = (
        f"{settings.name} settled at a new level: about {now} where {before} was usual, "
        f"since {moment(event.since, settings.zone)}"
    )
    return Finding("ok", summary, observed, resolution="new_level")


def _occasion(time: float, outlook: Outlook, settings: SeasonalSettings) -> str:
    local = datetime.fromtimestamp(time, settings.zone)
    hour = f" at {local:%H:%M}" if outlook.step < DAY / 1.5 else ""
    if local.date() in settings.holidays:
        return f" for a holiday{hour}"
    return "" if outlook.pattern == "none" else f" for a {local:%A}{hour}"
