"""The part of a checkpoint that only a model has."""

from dataclasses import dataclass, field

from driftline.domain.times import FOREVER
from driftline.engine.model.segment import Segment, whole
from driftline_detectors.labels.arrival import LabelDelays


@dataclass
class ModelState:
    segments: list[Segment] = field(default_factory=list)
    warm_up_at: int | None = None
    """When the reference is next to teach the pattern of traffic."""
    warmed_up: bool = False
    label_delays: LabelDelays = field(default_factory=LabelDelays)
    labels_interrupted: bool = False
    """Whether the labels that were due next have expired with their predictions."""
    mature_after: float | None = None
    newest_labelled: int = -FOREVER
    newest_shared: int = -FOREVER
    """The newest window with enough labels to show to any caller."""

    @property
    def serving(self) -> Segment:
        """The segment that had traffic last. The model's status is that one's."""
        return min(whole(self.segments), key=lambda segment: segment.idle_windows)

    def stages(self) -> list[int]:
        """The times at which something is next to be learned."""
        return [time for time in (self.warm_up_at, *(each.learning.due for each in self.segments)) if time is not None]
