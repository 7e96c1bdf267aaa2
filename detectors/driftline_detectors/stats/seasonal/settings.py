"""The settings that the owner of a series can change."""

from collections.abc import Container
from dataclasses import dataclass
from datetime import UTC, date, tzinfo
from typing import Literal


@dataclass(frozen=True)
class SeasonalSettings:
    name: str
    """What summaries call the series: "orders", "mean score"."""
    zone: tzinfo = UTC
    holidays: Container[date] = frozenset()
    direction: Literal["up", "down", "both"] = "both"
    budget: float = 1.0
    """False alerts allowed in 90 days. A smaller budget raises the thresholds."""
    min_effect: float = 0.0
    """A departure below this share of the expected value never alerts."""
    tolerance: float = 1.0
    """Multiplies every threshold."""
    rise_threshold: float = 1.0
    """How many times higher the threshold is for a rise, in a series whose rises are seldom harmful."""
