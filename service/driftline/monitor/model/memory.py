"""Everything that a model's walk carries from one window to the next."""

from dataclasses import dataclass, field

from driftline.monitor.model.lane import Lane
from driftline.monitor.pulse import PulseMemory
from driftline.monitor.walk import Memory
from driftline.times import FOREVER
from driftline_detectors.finding import Finding
from driftline_detectors.labels import LabelRecord
from driftline_detectors.pooling import Watch


@dataclass
class ModelMemory(Memory):
    lanes: list[Lane] = field(default_factory=list)
    pulse: PulseMemory = field(default_factory=PulseMemory)
    prime_at: int | None = None
    """When the reference is next to teach the pattern of traffic."""
    primed: bool = False
    labels: LabelRecord = field(default_factory=LabelRecord)
    mature_after: float | None = None
    newest_labelled: int = -FOREVER
    newest_shared: int = -FOREVER
    """The newest window with enough labels to show to any caller."""
    watch: Watch = field(default_factory=Watch)
    """Limits, fairness and the flow of labels, which belong to no one lane."""
    limits: Finding | None = None
    fairness: Finding | None = None

    def stages(self) -> list[int]:
        """The times at which something is next to be learned."""
        return [time for time in (self.prime_at, *(lane.learning.due for lane in self.lanes)) if time is not None]
