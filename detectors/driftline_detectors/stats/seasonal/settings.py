"""What the owner of a series may say about it."""

from collections.abc import Container
from dataclasses import dataclass
from datetime import UTC, date, tzinfo
from typing import Literal


@dataclass(frozen=True)
class SeasonalSettings:
    name: str
    """How summaries call the series: "orders", "volume", "mean score"."""
    zone: tzinfo = UTC
    holidays: Container[date] = frozenset()
    direction: Literal["up", "down", "both"] = "both"
    budget: float = 1.0
    """False alerts allowed in 90 days. A smaller budget raises the bar."""
    min_effect: float = 0.0
    """A departure below this share of the expected value never alerts."""
    tolerance: float = 1.0
    """Multiplies every bar."""
    rise_threshold: float = 1.0
    """How many times higher the bar is for a rise, in a series whose rises are seldom harm."""
