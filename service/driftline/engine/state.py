"""Everything that the evaluation of a source carries from one window to the next."""

from dataclasses import dataclass, field, replace

from driftline.domain.episodes import Episodes
from driftline.domain.times import FOREVER
from driftline.engine.model.segment import Segment, whole
from driftline.engine.scope import Scope
from driftline.engine.series_feed import Activity
from driftline_detectors.labels.arrival import LabelDelays
from driftline_detectors.stats.pauses import PauseRecord


@dataclass
class ModelState:
    """The part that only a model has."""

    segments: list[Segment] = field(default_factory=list)
    warm_up_at: int | None = None
    """When the reference is next to teach the pattern of traffic."""
    warmed_up: bool = False
    reference_pauses: PauseRecord = field(default_factory=PauseRecord)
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


@dataclass
class Checkpoint:
    episodes: Episodes = field(default_factory=Episodes)
    acceptances: int = 0
    """How many of the owner's acceptances have been applied."""
    source: Scope = field(default_factory=Scope)
    activity: Activity = field(default_factory=Activity)
    model: ModelState = field(default_factory=ModelState)

    @property
    def scopes(self) -> list[Scope]:
        return [self.source, *self.model.segments]

    def for_a_look(self) -> "Checkpoint":
        """A copy to find breaches in, which is then thrown away."""
        model = replace(self.model, segments=[segment.for_a_look() for segment in self.model.segments])
        return replace(self, episodes=Episodes(dict(self.episodes.open)), source=self.source.for_a_look(), model=model)
