"""Erases rows, and has their source judged again as if they had never come."""

from driftline.core import Driftline
from driftline.monitor.arrivals import Arrivals
from driftline.monitor.gaps import Hole
from driftline.monitor.walk import Progress
from driftline.sources import Source
from driftline.store.events.erasing import Rows, Selection
from driftline.store.state.timelines import ALL_TIME
from driftline.times import FOREVER, MINUTE, micros

_MOST_HOLES = 20


def count(core: Driftline, source: Source, selection: Selection) -> dict[Rows, int]:
    return core.events.keeping.count(source, selection) if source in core.events.newest() else {}


def erase(core: Driftline, source: Source, selection: Selection) -> dict[Rows, int]:
    """Gives how many rows of each kind went.

    No transaction spans the stores, so what was made of the rows goes first. If a crash then spares the rows, it is
    all made again, and the request, which got no answer, can be repeated.
    """
    with core.monitor.lock:
        if selection.ids is not None and source.kind == "model":
            with core.state.write() as state:
                state.keeping.erase(source, selection.ids)
                state.halves.erase(source, selection.ids)
        with core.state.read() as state:
            progress = Progress.of(state.sources.get(source).progress)
        found = count(core, source, selection)
        # A checkpoint may still name, as an example, a row that has expired.
        if not any(found.values()) and not (selection.ids and progress.gaps.expired):
            return found
        _unlearn(core, source, selection, progress)
        noted = core.events.keeping.count(source, selection, progress.cursor)
        erased = core.events.keeping.erase(source, selection)
        _recount(core, source, progress, noted.get("predictions", 0) + noted.get("points", 0))
        _drop_orphaned_reviews(core, source)
        core.monitor.evaluate_one(source, core.clock())
        return erased


def _unlearn(core: Driftline, source: Source, selection: Selection, progress: Progress) -> None:
    now, runs = micros(core.clock()), core.events.keeping.runs(source, selection, _MOST_HOLES)
    progress.gaps.erased += [
        Hole((first, min(last, now) + 1), hours)
        for first, last, hours in runs
        if first <= now and (source.kind == "kpi" or last - first >= MINUTE)
    ]
    progress.fingerprint, progress.target = progress.fingerprint and "erased", None
    if progress.backlog:
        progress.backlog.closed = []
    with core.state.write() as state:
        state.sources.set(source, progress=progress.stored())
        state.checkpoints.clear(source)
        state.summaries.clear(source)
        state.fits.keep_only(source, ())
        state.points.clear(source, (progress.gaps.sealed, FOREVER))


def _drop_orphaned_reviews(core: Driftline, source: Source) -> None:
    with core.state.read() as state:
        reviewed = {(review.id, review.timestamp) for review in state.reviews.given(source, ALL_TIME)}
    if reviewed:
        left = core.events.rows_by_id(source.name, [id_ for id_, _ in reviewed], ALL_TIME)
        with core.state.write() as state:
            for row in reviewed.difference(zip(left["id"].to_pylist(), left["timestamp"].to_pylist(), strict=True)):
                state.keeping.drop_review(source, *row)


def _recount(core: Driftline, source: Source, progress: Progress, erased: int) -> None:
    """The record of arrivals says where the source's history begins and ends."""
    arrivals, keeping = progress.arrivals, core.events.keeping
    if extent := keeping.extent(source, ALL_TIME, progress.cursor):
        history = keeping.extent(source, (-FOREVER, arrivals.history_end + 1), progress.cursor)
        arrivals.oldest, arrivals.last, arrivals.newest = extent
        arrivals.rows, arrivals.history_end = arrivals.rows - erased, history.last if history else -FOREVER
    else:
        progress.arrivals = Arrivals()
    with core.state.write() as state:
        state.sources.set(source, progress=progress.stored())
