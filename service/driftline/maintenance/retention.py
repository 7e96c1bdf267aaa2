"""Removes what has grown too old: rows once they have been evaluated, but never those of a reference."""

from threading import Event

import numpy as np
import structlog

from driftline.config import KpiConfig
from driftline.core import Driftline
from driftline.domain.sources import Source
from driftline.domain.times import DAY, FOREVER, HOUR, micros
from driftline.engine.gaps import joined
from driftline.engine.grid import Grid
from driftline.engine.model.references import References
from driftline.engine.progress import Choice, Progress
from driftline.store.events import Span
from driftline_detectors.stats.seasonal.tuning import DAYS_KEPT, POINTS_KEPT

log = structlog.get_logger()

MESSAGES_KEPT = 30 * DAY
# The parts of an upload of history may come in any order, and nothing older than expired rows is evaluated.
_SETTLED_AFTER = HOUR


def upkeep(core: Driftline, stopping: Event) -> None:
    """To be called every hour or so. What fails is logged, and tried again the next time."""
    now = micros(core.clock())
    try:
        with core.state.write() as state:
            state.maintenance.expire_messages(now - MESSAGES_KEPT)
    except Exception:
        log.exception("old messages could not be removed")
    for source in list(core.events.newest()):
        try:
            if not stopping.is_set():
                _expire(core, source, now, stopping)
        except Exception:
            log.exception("retention failed", source=source.key)


def _expire(core: Driftline, source: Source, now: int, stopping: Event) -> None:
    retention = core.config.retention
    if retention.rows:
        cutoff = (now - micros(retention.rows)) // DAY * DAY  # A day at a time, since a removal has a fixed cost.
        while not stopping.is_set():
            with core.monitor.holding(source):
                if not core.has_rows(source) or not _expire_batch(core, source, cutoff, now):
                    break
    if retention.series:
        with core.monitor.holding(source), core.state.write() as state:
            state.points.clear(source, (-FOREVER, now - micros(retention.series)))


def _expire_batch(core: Driftline, source: Source, cutoff: int, now: int) -> bool:
    """Says whether there may be more."""
    with core.state.read() as state:
        record = state.sources.get(source)
    progress, settings, stored = Progress.of(record.progress), core.settings_of(source), core.events.maintenance
    if progress.backlog or not progress.fingerprint:
        return False  # Only an evaluation that has caught up can tell which rows its references need.
    upto = FOREVER if settings.archived else progress.cursor
    cutoff = cutoff if settings.archived else min(cutoff, progress.position)
    if isinstance(settings, KpiConfig):
        cutoff = min(cutoff, _season_start(core, source, settings))
        references = []
    else:
        chosen = References.of(core.events, source.name, Choice.of(record.choice)).default
        references = progress.gaps.learned_from + ([chosen] if isinstance(chosen, tuple) else [])
    if cutoff == -FOREVER:
        return False
    grid = Grid(settings.step, settings.zone)
    for start, end in _outside(references, grid.start(cutoff)):
        if extent := stored.extent(source, (start, end), upto, now - _SETTLED_AFTER):
            _seal(core, source, progress, (start, min(end, grid.end(extent.last))))
            stored.expire(source, (start, end), upto, now - _SETTLED_AFTER)
            return True
    if source.kind == "model":
        stored.expire_leftovers(source.name, cutoff)
    return False


def _seal(core: Driftline, source: Source, progress: Progress, span: Span) -> None:
    """Comes before the rows go, so that no crash can leave a gap that the engine does not know of."""
    progress.gaps.expired = joined([*progress.gaps.expired, span])
    with core.state.write() as state:
        state.sources.set(source, progress=progress.stored())
        state.maintenance.drop_reviews(source, span)
        state.summaries.clear(source, span)
        state.label_totals.clear(source, span)


def _season_start(core: Driftline, source: Source, settings: KpiConfig) -> int:
    """A KPI's points are its reference: it keeps as many as its detector remembers."""
    days = core.events.activity(source, (-FOREVER, FOREVER), FOREVER, DAY)
    points = days["rows"].to_numpy()[::-1]
    if settings.aggregate:
        points = np.minimum(points, DAY / settings.step)
    needed = max(DAYS_KEPT, int(np.searchsorted(points.cumsum(), POINTS_KEPT)) + 1)
    return int(days["first"][-needed].as_py()) if needed < len(days) else -FOREVER


def _outside(kept: list[Span], cutoff: int) -> list[Span]:
    """
    >>> _outside([(2, 4), (8, 20)], 10)[1:]
    [(4, 8)]
    """
    kept = joined([*kept, (cutoff, FOREVER)])
    return list(zip([-FOREVER, *(end for _, end in kept)], (start for start, _ in kept), strict=False))
