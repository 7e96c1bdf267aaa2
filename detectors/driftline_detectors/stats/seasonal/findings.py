"""Findings about a series, in a business reader's words."""

from collections.abc import Sequence
from datetime import datetime
from statistics import fmean

from driftline_detectors.finding import Finding
from driftline_detectors.stats.seasonal.anomaly import Anomaly, Observation
from driftline_detectors.stats.seasonal.forecast import Forecast
from driftline_detectors.stats.seasonal.settings import SeasonalSettings
from driftline_detectors.stats.seasonal.tuning import DAY
from driftline_detectors.wording import duration, figures, moment

Band = tuple[float, float]


def breach(
    points: Sequence[Observation], band: Band, anomaly: Anomaly, forecast: Forecast, settings: SeasonalSettings
) -> Finding:
    observed = fmean(point.value for point in points)
    value, low, high = figures(observed, *band)
    verb = "rose" if observed > band[1] else "fell"
    if len(points) == 1:
        summary = f"{settings.name} {verb} to {value}, where {low} to {high} is usual"
        summary += _occasion(points[0].time, forecast, settings)
    else:
        summary = (
            f"{settings.name} {verb} to an average of {value} over {duration(len(points) * forecast.step)}, "
            f"where {low} to {high} is usual"
        )
    if anomaly.since < points[-1].time:
        summary += f" (since {moment(anomaly.since, settings.zone)})"
    return Finding("breach", summary, observed, band, anomaly.since)


def in_band(verb: str, value: float, band: Band, settings: SeasonalSettings) -> Finding:
    shown, low, high = figures(value, *band)
    return Finding("ok", f"{settings.name} {verb} {shown}, where {low} to {high} is usual", value, band)


def new_level(anomaly: Anomaly, settings: SeasonalSettings) -> Finding:
    observed, usual, _ = anomaly.later_half().mean(axis=1).tolist()
    now, before = figures(observed, usual)
    summary = (
        f"{settings.name} settled at a new level: about {now} where {before} was usual, "
        f"since {moment(anomaly.since, settings.zone)}"
    )
    return Finding("ok", summary, observed, resolution="new_level")


def _occasion(time: float, forecast: Forecast, settings: SeasonalSettings) -> str:
    local = datetime.fromtimestamp(time, settings.zone)
    hour = f" at {local:%H:%M}" if forecast.step < DAY / 1.5 else ""
    if local.date() in settings.holidays:
        return f" for a holiday{hour}"
    return f" for a {local:%A}{hour}" if forecast.seasonal else ""
