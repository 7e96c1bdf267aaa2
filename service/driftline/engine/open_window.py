"""What has been read of the time after a source's last closed window, so that each look reads only the newest rows."""

from dataclasses import dataclass, field

from driftline.domain.times import FOREVER, SECOND
from driftline_detectors.stats.pauses import Steps
from driftline_detectors.summaries import WindowSummaries


@dataclass
class OpenWindow:
    """It is only ever in memory. Without it, a look reads the window from its start."""

    start: int = -FOREVER
    until: int = -FOREVER
    steps: Steps = field(default_factory=Steps)
    sums: list[WindowSummaries] = field(default_factory=list)
    """For each segment that is no slice, by step."""
    summed_until: int = -FOREVER
    """Sums cost more than steps, so they may lag while no finding can depend on them."""

    @property
    def bytes(self) -> int:
        return sum(own.values.nbytes for own in self.sums)

    def begin_at(self, start: int) -> None:
        if start != self.start:
            self.start = self.until = self.summed_until = start
            self.steps, self.sums = Steps(), []

    def forget_from(self, time: int) -> None:
        """`time` is the start of a step that has new rows."""
        if time < self.start:
            self.begin_at(-FOREVER)
        elif time < self.until:
            self.until, self.summed_until = time, min(time, self.summed_until)
            self.steps = self.steps.before(time / SECOND)
            self.sums = [own.select(own.times < time / SECOND) for own in self.sums]
