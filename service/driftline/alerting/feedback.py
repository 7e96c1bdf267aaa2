"""Marking an alert false or expected raises the tolerance of its check, for its model or KPI alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeVar

from driftline.config import SourceConfig
from driftline.domain.sources import Source
from driftline.store.state.actions import ActionRecord
from driftline_detectors.checks import CHECKS

Settings = TypeVar("Settings", bound=SourceConfig)

_FACTOR_PER_MARK = 1.25
_MAX_FACTOR = 3.0  # However many marks it has, a check must still find a gross fault.
_MAX_TOLERANCE = 10.0  # The most that the config allows.


def marks_by_check(marks: Iterable[ActionRecord]) -> dict[Source, Counter[str]]:
    """Ten features that drifted in one incident are one mistake, and count once."""
    counts: dict[Source, Counter[str]] = defaultdict(Counter)
    for source, check, _ in {(mark.source, mark.check, mark.incident) for mark in marks}:
        if check and check in CHECKS:
            counts[source][check] += 1
    return dict(counts)


def tolerant(settings: Settings, marks: Mapping[str, int] | None) -> Settings:
    """
    >>> [tolerant(SourceConfig(), {"a_check": n}).check("a_check").tolerance for n in (0, 1, 2, 20)]
    [1.0, 1.25, 1.56, 3.0]
    """
    if not marks:
        return settings
    eased = {}
    for check, count in marks.items():
        setting, factor = settings.check(check), min(_FACTOR_PER_MARK ** min(count, 100), _MAX_FACTOR)
        tolerance = min(round(setting.tolerance * factor, 2), _MAX_TOLERANCE)
        eased[check] = setting.model_copy(update={"tolerance": tolerance})
    return settings.model_copy(update={"checks": {**settings.checks, **eased}})
