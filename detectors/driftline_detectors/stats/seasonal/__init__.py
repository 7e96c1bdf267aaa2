"""Detects when a series leaves its usual range for the hour and weekday. `evaluate_series` describes the method."""

from driftline_detectors.stats.seasonal.detector import SeasonalState, accept_level, evaluate_series, series_status
from driftline_detectors.stats.seasonal.tuning import SeasonalSettings

__all__ = ["SeasonalSettings", "SeasonalState", "accept_level", "evaluate_series", "series_status"]
