"""Erases rows, and has their source evaluated again as if they had never come."""

from collections.abc import Iterator
from dataclasses import replace

from driftline.alerting.lifecycle import STALE_AFTER
from driftline.core import Driftline
from driftline.domain.sources import Source
from driftline.domain.times import DAY, FOREVER, MINUTE, SECOND, micros
from driftline.engine.arrivals import Arrivals
from driftline.engine.checkpoints import LIVE
from driftline.engine.gaps import Hole
from driftline.engine.grid import Grid
from driftline.engine.progress import Progress
from driftline.store.events.maintenance import RowFilter, RowKind
from driftline.store.state.timelines import ALL_TIME

_EVALUATED_AT_ONCE = 100_000  # rows. A longer history is left to the scheduler, so that other sources can page.
_LAGS_KEPT = 8 * DAY
_MOST_HOLES = 20
_ROWS_MISSED = 10
_WINDOWS_TO_CLOSE = 8


def count(core: Driftline, source: Source, chosen: RowFilter) -> dict[RowKind, int]:
    return core.events.maintenance.count(source, chosen) if core.has_rows(source) else {}


def erase(core: Driftline, source: Source, chosen: RowFilter) -> dict[RowKind, int]:
    """Gives how many rows of each kind went.

    No transaction spans the stores, so the results from the rows go first. If a crash then spares the rows, they are
    worked out again, and the request, which got no answer, can be repeated.
    """
    with core.monitor.holding(source, pairing=True):
        if chosen.ids is not None and source.kind == "model":
            with core.state.write() as state:
                state.maintenance.erase(source, chosen.ids)
                state.kserve_events.erase(source, chosen.ids)
        progress, found = core.progress(source), count(core, source, chosen)
        # A checkpoint may still name, as an example, a row that has expired.
        if not any(found.values()) and not (chosen.ids and progress.gaps.expired):
            return found
        _forget_results(core, source, progress, progress.arrivals.rows - sum(found.values()) > _EVALUATED_AT_ONCE)
        runs = core.events.maintenance.runs(source, chosen, _MOST_HOLES)
        erased = core.events.maintenance.erase(source, chosen)
        progress.arrivals = _arrivals(core, source, progress)
        progress.gaps.erased += _holes(core, source, progress.arrivals, runs)
        with core.state.write() as state:
            state.sources.set(source, progress=progress.stored())
        _drop_orphaned_reviews(core, source)
        core.monitor.touch(source)
        if progress.arrivals.rows <= _EVALUATED_AT_ONCE:
            core.monitor.evaluate_one(source, core.clock())
        return erased


def _forget_results(core: Driftline, source: Source, progress: Progress, keep_live: bool) -> None:
    """A fingerprint that matches no settings has the source evaluated again, without messages about its past."""
    live = core.monitor.checkpoint_without_rows(source, core.clock()) if keep_live else None
    progress.live_position = live[0] if live else None
    progress.fingerprint, progress.target = progress.fingerprint and "erased", None
    if progress.backlog:
        progress.backlog.closed = []
    with core.state.write() as state:
        state.sources.set(source, progress=progress.stored())
        state.checkpoints.clear(source)
        state.checkpoints.put(source, {LIVE: live[1]} if live else {})
        state.summaries.clear(source)
        state.label_totals.clear(source)
        state.artifacts.keep_only(source, ())
        if not core.settings_of(source).archived:  # Nothing would make them again.
            state.points.clear(source, (progress.gaps.sealed, FOREVER))


def _arrivals(core: Driftline, source: Source, progress: Progress) -> Arrivals:
    """The record of arrivals, made again: a bad upload moves where history ends, and how late rows usually are."""
    old, stored, upto = progress.arrivals, core.events.maintenance, progress.cursor
    if not (extent := stored.extent(source, ALL_TIME, upto)):
        return Arrivals()
    # Only the last days say how late rows are, and a year of arrivals would take minutes to go through.
    earlier = stored.last_arrived_by(source, old.last_arrival - _LAGS_KEPT)
    new = replace(old, delay=Arrivals().delay, disorder=Arrivals().disorder, newest=-FOREVER) if earlier else Arrivals()
    settings = core.settings_of(source)
    grain = Grid(settings.step, settings.zone).grain
    slot, grain = (settings.step, grain) if _has_windows(core, source) else (SECOND, MINUTE)
    new.note(core.events.arrivals(source, earlier, upto, grain), slot)
    history = stored.extent(source, (-FOREVER, new.history_end + 1), upto)
    new.oldest, new.last, new.newest = extent
    new.rows, new.history_end = core.events.count(source, ALL_TIME, upto), history.last if history else -FOREVER
    return new


def _holes(core: Driftline, source: Source, arrivals: Arrivals, runs: list[tuple[int, int, int]]) -> Iterator[Hole]:
    """Where the erased rows leave a gap that is recent enough to page someone."""
    now, settings = micros(core.clock()), core.settings_of(source)
    grid, spacing = Grid(settings.step, settings.zone), (arrivals.last - arrivals.oldest) / max(arrivals.rows, 1)
    for first, last, hours in runs:
        if first > now or last < now - max(STALE_AFTER, _WINDOWS_TO_CLOSE * settings.step):
            continue
        windows = (grid.start(first), grid.end(last))
        if _has_windows(core, source) and not core.events.count(source, windows):
            yield Hole((windows[0], min(windows[1], now + 1)), hours)
        elif not _has_windows(core, source) or last - first >= min(_ROWS_MISSED * spacing, settings.step):
            yield Hole((first, min(last, now) + 1), hours)


def _has_windows(core: Driftline, source: Source) -> bool:
    return source.kind == "model" or core.config.kpi(source.name).aggregate is not None


def _drop_orphaned_reviews(core: Driftline, source: Source) -> None:
    with core.state.read() as state:
        reviewed = {(review.id, review.timestamp) for review in state.reviews.given(source, ALL_TIME)}
    if reviewed:
        left = core.events.rows_by_id(source.name, [id_ for id_, _ in reviewed], ALL_TIME)
        with core.state.write() as state:
            for row in reviewed.difference(zip(left["id"].to_pylist(), left["timestamp"].to_pylist(), strict=True)):
                state.maintenance.drop_review(source, *row)
