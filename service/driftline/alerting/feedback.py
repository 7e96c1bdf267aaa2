"""Marking an alert false or expected makes its check less eager, for its model or KPI alone."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from typing import TypeVar

from driftline.config import SourceConfig
from driftline.domain.sources import Source
from driftline.store.state.actions import Entry

Settings = TypeVar("Settings", bound=SourceConfig)

_PER_MARK = 1.25
_MOST_BY_MARKS = 3.0  # However annoyed its owner, a check must still notice a gross fault.
_MOST = 10.0


def marks_by_check(marks: Iterable[Entry]) -> dict[Source, Counter[str]]:
    """Ten features that drifted in one incident are one mistake, and count once."""
    counts: dict[Source, Counter[str]] = defaultdict(Counter)
    for source, check, _ in {(mark.source, mark.check, mark.incident) for mark in marks}:
        counts[source][check or ""] += 1
    return dict(counts)


def tolerant(settings: Settings, marks: Mapping[str, int] | None) -> Settings:
    """
    >>> [tolerant(SourceConfig(), {"performance": n}).check("performance").tolerance for n in (0, 1, 2, 20)]
    [1.0, 1.25, 1.56, 3.0]
    """
    if not marks:
        return settings
    eased = {}
    for check, count in marks.items():
        setting, factor = settings.check(check), min(_PER_MARK ** min(count, 100), _MOST_BY_MARKS)
        eased[check] = setting.model_copy(update={"tolerance": min(round(setting.tolerance * factor, 2), _MOST)})
    return settings.model_copy(update={"checks": {**settings.checks, **eased}})
