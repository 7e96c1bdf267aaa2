"""Finds the sources whose times are whole dates, so that the pages show the same date in every time zone."""

from collections.abc import Iterable
from datetime import time as clock_time
from zoneinfo import ZoneInfo

from driftline.config import KpiConfig, SourceConfig
from driftline.core import Driftline
from driftline.domain.sources import Source
from driftline.domain.times import DAY, FOREVER, as_datetime
from driftline.engine.progress import Progress
from driftline.store.state import State

_LOOK_BACK = 3 * DAY
"""How far before its newest row a source must have had nothing but midnights."""


def date_zones(core: Driftline, sources: Iterable[Source]) -> dict[Source, str]:
    """The time zone of each one whose windows are whole days, or whose rows carry a date and no time."""
    settings = {source: core.settings_of(source) for source in sources}
    with core.state.read() as state:
        return {source: zone.key for source, own in settings.items() if (zone := _zone_of(state, source, own))}


def _zone_of(state: State, source: Source, settings: SourceConfig) -> ZoneInfo | None:
    progress = Progress.of(state.sources.get(source).progress)
    if settings.step % DAY == 0:
        return ZoneInfo("UTC") if progress.utc_dates else settings.zone
    last = progress.arrivals.last
    # Exports often write a date as midnight in UTC, whatever zone the business is in.
    zone = next((zone for zone in (settings.zone, ZoneInfo("UTC")) if last > -FOREVER and _is_date(last, zone)), None)
    if zone is None:
        return None
    windowed = not isinstance(settings, KpiConfig) or settings.aggregate  # Then zero is a window without rows.
    lately = state.points.between(source, "pulse", (last - _LOOK_BACK, last))
    times = [time for time, figures in lately if not windowed or any(point[0] for point in figures.values())]
    return zone if all(_is_date(time, zone) for time in times) else None


def _is_date(time: int, zone: ZoneInfo) -> bool:
    return as_datetime(time).astimezone(zone).time() == clock_time()
