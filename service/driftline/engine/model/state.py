"""Everything that a model's walk carries from one window to the next."""

from dataclasses import dataclass, field

from driftline.domain.times import FOREVER
from driftline.engine.evaluator import Checkpoint
from driftline.engine.model.segment import Segment
from driftline.engine.series_feed import PulseMemory
from driftline_detectors.finding import Finding
from driftline_detectors.labels.arrival import LabelRecord
from driftline_detectors.stats.change_test import CheckState


@dataclass
class ModelMemory(Checkpoint):
    segments: list[Segment] = field(default_factory=list)
    pulse: PulseMemory = field(default_factory=PulseMemory)
    prime_at: int | None = None
    """When the reference is next to teach the pattern of traffic."""
    primed: bool = False
    labels: LabelRecord = field(default_factory=LabelRecord)
    mature_after: float | None = None
    newest_labelled: int = -FOREVER
    newest_shared: int = -FOREVER
    """The newest window with enough labels to show to any caller."""
    watch: CheckState = field(default_factory=CheckState)
    """Limits, fairness and the flow of labels, which belong to no one lane."""
    limits: Finding | None = None
    fairness: Finding | None = None

    def stages(self) -> list[int]:
        """The times at which something is next to be learned."""
        return [
            time for time in (self.prime_at, *(segment.learning.due for segment in self.segments)) if time is not None
        ]
