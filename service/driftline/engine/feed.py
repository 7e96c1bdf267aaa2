"""A feed makes one kind of source's stored rows into batches for the checks, and stores the series that result."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice

import pyarrow as pa

from driftline.config import SourceConfig
from driftline.domain.episodes import Episode
from driftline.domain.times import MINUTE, SECOND
from driftline.engine.context import Context
from driftline.engine.grid import Grid
from driftline.engine.open_window import OpenWindow
from driftline.engine.progress import Acceptance
from driftline.engine.scope import Scope
from driftline.engine.series_feed import SeriesFeed
from driftline.engine.state import Checkpoint
from driftline.engine.status import SourceStatus
from driftline.engine.watermarks import LookHorizon, Watermarks
from driftline.store.events import Span
from driftline.store.state.series_codec import StoredPoints
from driftline_detectors.checks.batch import Batch
from driftline_detectors.options import CheckOptions, Limit, Options
from driftline_detectors.stats.calendar import Calendar

_MOST_SERIES = 5000  # Whose newest values a status keeps.

Batches = list[tuple[Scope, Batch]]


@dataclass(frozen=True)
class Stretch:
    """A bounded run of windows."""

    end: int
    batches: Batches = field(default_factory=list)
    store: Callable[[], None] = lambda: None
    """Stores its series, once the checks have given them their bands."""
    retiring: list[Scope] = field(default_factory=list)
    """The segments whose version has, by its end, had no traffic for so long that their faults do no harm."""
    learns: bool = False
    """Whether a stage of learning is due at its end."""


class Feed(ABC):
    """Only a model has references to learn, so the methods about those do nothing unless it overrides them."""

    series: SeriesFeed
    """For the source's own series: a KPI's values, or a model's traffic."""
    reference_id: str = ""

    def __init__(self, context: Context, settings: SourceConfig, window: int, windowed: bool = True) -> None:
        """A KPI that is not `windowed` is evaluated a point at a time. Its window is a second, its grid minutes."""
        self.context, self.settings, self.window, self.windowed = context, settings, window, windowed
        self.grid = Grid(window if windowed else MINUTE, settings.zone)
        self.grain = self.grid.grain
        self.watermarks = Watermarks(context, settings, window)
        self.latest: StoredPoints = {}
        checks = {name: CheckOptions(c.enabled, c.min_effect, c.tolerance) for name, c in settings.checks.items()}
        self.options = Options(
            Calendar(settings.zone, settings.calendar),
            window / SECOND,
            settings.false_alarm_budget,
            {name: own for name, own in checks.items() if own != CheckOptions()},
            [Limit(limit.series, limit.subject, limit.min, limit.max) for limit in settings.limits],
        )

    @abstractmethod
    def take_in(self, new: pa.Table) -> list[tuple[int, int]]:
        """Outdates what the new `arrivals` change. Gives the times and the rows of those that are late."""

    def horizon(self) -> tuple[int, int]:
        """How far it may be evaluated now, and when that will next move without new data."""
        last = max(self.context.progress.arrivals.last, self.context.progress.newest_label)
        marks = self.watermarks
        return marks.horizon_of_windows(self.grid, last) if self.windowed else marks.horizon_of_points()

    @cached_property
    def look_horizon(self) -> LookHorizon:
        """The same for looks inside its windows. Ask only once the new arrivals have been noted."""
        return LookHorizon()

    def look(self, checkpoint: Checkpoint, span: Span, window: OpenWindow) -> Batches:
        """For the time after the last closed window. `window` takes in its rows, and the checkpoint does not."""
        return []

    def edge(self, time: int) -> int:
        """The last time, no later than this one, at which evaluation can pause."""
        return self.grid.start(time) if self.windowed else time

    @abstractmethod
    def read(self, checkpoint: Checkpoint, start: int, end: int) -> Stretch:
        """The next stretch, which may stop before `end`. The checkpoint takes in its rows."""

    @abstractmethod
    def finish(self, checkpoint: Checkpoint, position: int, skipped: list[int]) -> Stretch:
        """Brings the series up to date, also at the times of late rows that were not worth going back for.

        Gives the time since the last data, in which only an outage can be found.
        """

    @abstractmethod
    def explain(self, checkpoint: Checkpoint, episode: Episode, judged: int) -> Episode:
        """With its causes brought up to date."""

    @abstractmethod
    def snapshot(self, checkpoint: Checkpoint) -> Batches:
        """A batch with no new window for each kind of scope, from which the checks give their status."""

    def status(self, checkpoint: Checkpoint) -> SourceStatus:
        return SourceStatus()

    def latest_points(self, checkpoint: Checkpoint, before: StoredPoints) -> StoredPoints:
        """A series that the newest window lacks keeps its last value."""
        older = {key: point for key, point in before.items() if key not in self.latest}
        return dict(islice((self.latest | older).items(), _MOST_SERIES))

    def begin(self) -> Checkpoint:
        """For a source that has seen nothing."""
        return Checkpoint()

    def fingerprint(self) -> tuple[object, object]:
        """What findings depend on besides rows and settings: how rows are read, and what they are compared with."""
        return None, None

    def learns_by(self, checkpoint: Checkpoint, time: int) -> bool:
        return False

    def learn(self, checkpoint: Checkpoint, time: int) -> Batches:
        """Runs the stages that are due. Gives the history on which the checks should warm up, if any."""
        return []

    def learned_from(self, checkpoint: Checkpoint, position: int) -> list[Span]:
        """The stored rows that its references are made of, or are about to be."""
        return []

    def accept(self, scope: Scope, acceptance: Acceptance, changed: bool) -> bool:
        """Starts learning a new normal if the scope has `changed`. Says whether its old reference no longer counts."""
        return True
