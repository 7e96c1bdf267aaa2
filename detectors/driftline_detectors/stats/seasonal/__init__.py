"""Is a series where it usually is at this hour and weekday? `judge_series` says how that is decided."""

from driftline_detectors.stats.seasonal.judge import (
    SeasonalState,
    SeriesVerdict,
    accept_level,
    judge_series,
    series_status,
)
from driftline_detectors.stats.seasonal.settings import SeasonalSettings

__all__ = ["SeasonalSettings", "SeasonalState", "SeriesVerdict", "accept_level", "judge_series", "series_status"]
