"""Up to what time a source's rows can be taken to have all arrived."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from driftline.config import SourceConfig
from driftline.domain.times import FOREVER, MINUTE, micros
from driftline.engine.arrivals import LEAST_LOOK_GRACE, least_grace
from driftline.engine.context import Context
from driftline.engine.grid import Grid

_DENSE_ROWS = 0.1  # Rows move the watermark only across a stretch that holds this share of the source's usual rows.
_DENSE_POINTS = 0.75  # One missing point may be an outage, so a KPI's point waits for nearly all before it.
_PARTS = 1000  # That stretch is looked at in so many parts.
_ROWS_A_LOOK = 3  # The open window of a thin source is looked at only as often as it gets so many rows.


class LookHorizon(NamedTuple):
    until: int = -FOREVER
    due: int = FOREVER
    worthwhile: bool = False
    """Whether it has moved far enough since the last look for another."""


@dataclass(frozen=True)
class Watermarks:
    """A horizon is how far the source may be evaluated now, and when that will next move without new data."""

    context: Context
    settings: SourceConfig
    window: int

    def grace(self) -> int:
        configured = self.settings.grace
        return self.context.progress.arrivals.grace(self.window) if configured is None else micros(configured)

    def horizon_of_windows(self, grid: Grid, last: int) -> tuple[int, int]:
        """Unless the source is live, its clock stops with its `last` data."""
        context, arrivals = self.context, self.context.progress.arrivals
        if context.replay_end is not None:
            return grid.end(context.replay_end), FOREVER
        grace, least = self.grace(), least_grace(self.window)
        if arrivals.live_since is None and self.settings.grace is None:
            grace = least
        complete, overtaken = context.now - grace, -FOREVER
        if self.settings.grace is None:
            overtaken = arrivals.overtaken(arrivals.newest, self.window)
            if grace > least and overtaken >= grid.end(max(complete, context.progress.position)):
                overtaken = arrivals.overtaken(self._watermark(complete, _DENSE_ROWS), self.window)
            complete = max(complete, min(overtaken, context.now - least))
        if arrivals.live_since is None and grid.end(last) <= complete:
            return grid.end(last), FOREVER
        closing = grid.end(complete)
        return grid.start(complete), closing + (least if overtaken >= closing else grace)

    def horizon_of_looks(self, step: int) -> LookHorizon:
        """How far the looks inside windows may go. It never moves back, which would withdraw their alerts."""
        context, arrivals, looked = self.context, self.context.progress.arrivals, self.context.progress.looked_until
        if context.replay_end is not None:
            return LookHorizon(FOREVER)
        learned, pace = self.settings.grace is None, arrivals.pace()
        grace = arrivals.look_grace() if learned else self.grace()
        stride = min(math.ceil(_ROWS_A_LOOK / pace / step) * step, self.window) if pace else self.window
        complete, overtaken = context.now - grace, arrivals.overtaken(arrivals.newest, 0) if learned else -FOREVER
        done = max(looked, context.progress.position)
        if grace > LEAST_LOOK_GRACE and overtaken > max(complete, done):
            overtaken = arrivals.overtaken(self._watermark(complete, _DENSE_ROWS), 0)
            complete = max(complete, min(overtaken, context.now - LEAST_LOOK_GRACE))
        until = max(complete // step * step, looked)
        worthwhile = until >= done + stride
        after = (until if worthwhile else done) + stride
        due = after + (min(LEAST_LOOK_GRACE, grace) if overtaken >= after else grace)
        # A silence that is longer than a window is for the windows to judge.
        return LookHorizon(until, due if until <= arrivals.newest + self.window and pace else FOREVER, worthwhile)

    def horizon_of_points(self) -> tuple[int, int]:
        context, arrivals = self.context, self.context.progress.arrivals
        if context.replay_end is not None:
            return arrivals.last + 1, FOREVER
        waiting = arrivals.live_since is not None or arrivals.last > context.now
        last = min(arrivals.last, context.now)
        if arrivals.live_since is not None and self.settings.grace is None:
            complete = context.now - self.grace()
            last = last if last <= complete else min(last, max(complete, self._watermark(complete, _DENSE_POINTS)))
        return last + 1, context.now + MINUTE // 2 if waiting else FOREVER

    def _watermark(self, since: int, density: float) -> int:
        """The newest timestamp, leaving out stray rows that are ahead of the rest.

        Up to it from `since`, there are at least `density` times as many rows as the source usually has.
        """
        context, arrivals = self.context, self.context.progress.arrivals
        least_pace, length = density * arrivals.pace(), arrivals.newest - since
        if least_pace * length < 1:
            return arrivals.newest
        span = (since, arrivals.newest + 1)
        parts = context.events.activity(context.source, span, context.upto, max(length // _PARTS, 1))
        ends, rows = np.append(since, parts["last"].to_numpy()), np.append(0, parts["rows"].to_numpy())
        return int(ends[np.argmax(rows.cumsum() - least_pace * (ends - since))])
