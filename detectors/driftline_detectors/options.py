"""The owner's settings for one model or KPI, as the detectors need them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from driftline_detectors.features.kinds import Kind
from driftline_detectors.finding import Floats
from driftline_detectors.stats.calendar import Calendar
from driftline_detectors.tasks import Target


class CheckOptions(NamedTuple):
    enabled: bool = True
    min_effect: float | None = None
    tolerance: float = 1
    """Multiplies how far a change must go to alert."""


class Limit(NamedTuple):
    metric: str
    subject: str | None
    low: float | None
    high: float | None


@dataclass(frozen=True)
class Options:
    calendar: Calendar = field(default_factory=Calendar)
    window: float = 3600
    """In seconds, as all times are in this package."""
    budget: float = 1
    """False alerts allowed in 90 days."""
    checks: Mapping[str, CheckOptions] = field(default_factory=dict)
    limits: Sequence[Limit] = ()
    direction: Literal["up", "down", "both"] | None = None
    """The way in which a KPI moves when it does harm. The fields below are for models."""
    target: Target = field(default_factory=Target)
    window_starts: Callable[[Floats], Floats] = lambda times: times // 3600 * 3600
    feature_kinds: Mapping[str, Kind] = field(default_factory=dict)
    feature_effects: Mapping[str, float] = field(default_factory=dict)
    protected: Sequence[str] = ()
    favourable: str | None = None

    def check(self, name: str) -> CheckOptions:
        return self.checks.get(name, CheckOptions())
