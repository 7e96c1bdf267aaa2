"""What the engine needs from a model or a KPI, and what it hands them.

A source is judged by a walk through its windows in time order. The walk's findings depend only on the stored rows and
the settings, and its whole memory can be saved. So late data is met by going back to an earlier save and walking again.
"""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np
import pyarrow as pa

from driftline.config import SourceConfig
from driftline.domain.episodes import Episode, Episodes
from driftline.domain.times import FOREVER, micros
from driftline.engine import packing
from driftline.engine.arrivals import least_grace
from driftline.engine.context import Context
from driftline.engine.grid import Grid
from driftline.engine.progress import Acceptance
from driftline.engine.status import CheckStatus, SourceStatus
from driftline.store.events import Span
from driftline.store.state.timelines import Points
from driftline_detectors.finding import Finding

ACCEPTED = Finding("ok", "accepted as the new normal", resolution="accepted")

# Settings that no finding depends on.
_UNJUDGED = {"owner", "grace", "columns", "inputs", "outputs", "date_order", "kpis", "archived", "training_error"}
# Settings that change what alerts, but not how rows are read or what they are compared with.
_THRESHOLDS = {"checks", "limits", "false_alarm_budget", "direction", "holidays", "labels_mature_after"}
# Rows move the watermark only across a stretch that holds this share of the source's usual rows.
_DENSE_ROWS = 0.1
# That stretch is looked at in so many parts.
_PARTS = 1000


@dataclass
class Checkpoint:
    episodes: Episodes = field(default_factory=Episodes)
    acceptances: int = 0


M = TypeVar("M", bound=Checkpoint)


class Evaluator(ABC, Generic[M]):
    context: Context
    settings: SourceConfig
    checkpoint_type: type[M]
    checkpoint: M
    latest: Points
    window: int
    """A second, for a KPI that is judged a point at a time."""
    grain: int
    windowed: bool = True

    @property
    def feed(self) -> "Evaluator[M]":
        return self

    @abstractmethod
    def fingerprint(self) -> list[Any]:
        """Everything besides the rows that the findings depend on."""

    @abstractmethod
    def late(self, new: pa.Table) -> list[tuple[int, int]]:
        """Notes the new `arrivals`. Gives the times, and the rows, of the changes to what was already walked over."""

    @abstractmethod
    def horizon(self) -> tuple[int, int]:
        """How far it may be judged now, and when that will next move without new data."""

    @abstractmethod
    def edge(self, time: int) -> int:
        """The last time, no later than this one, at which the walk can pause."""

    @abstractmethod
    def begin(self) -> M:
        """The memory of a source that has seen nothing."""

    @abstractmethod
    def advance(self, start: int, end: int) -> int:
        """Walks a bounded stretch of the way, and says how far it came."""

    @abstractmethod
    def accept(self, acceptance: Acceptance) -> None: ...

    @abstractmethod
    def finish(self, position: int, unwalked: list[int]) -> int:
        """Brings the series up to date, those of late rows that were not worth a walk too. Gives the time judged to."""

    @abstractmethod
    def explain(self, episode: Episode, judged: int) -> Episode:
        """With its causes brought up to date."""

    @abstractmethod
    def status(self) -> SourceStatus: ...

    def learned_from(self, position: int) -> list[Span]:
        """The stored rows that its references are made of, or are about to be."""
        return []

    def caveat(self, episode: Episode) -> str | None:
        """What the way that rows arrive may have to do with it."""
        return None

    def digest(self, without: Collection[str] = ()) -> str:
        """Of everything besides the rows that the findings depend on. When it changes, history is judged again."""
        settings = self.settings.model_dump(mode="json", exclude={*_UNJUDGED, *without})
        parts = [packing.FORMAT, settings, *self.fingerprint()]
        return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).hexdigest()

    def basis(self) -> str:
        """While this stays the same, a save can judge new windows even if it was made under other settings."""
        return self.digest(without=_THRESHOLDS)

    def take_closed(self) -> list[Episode]:
        closed, self.checkpoint.episodes.closed = self.checkpoint.episodes.closed, []
        return closed

    def grace(self) -> int:
        configured = self.settings.grace
        return self.context.progress.arrivals.grace(self.window) if configured is None else micros(configured)

    def closed_windows(self, grid: Grid, last: int) -> tuple[int, int]:
        """The `horizon` of a source with windows. Unless it is live, its clock stops with its `last` data."""
        context, arrivals = self.context, self.context.progress.arrivals
        if context.replay_end is not None:
            return grid.end(context.replay_end), FOREVER
        grace = self.grace()
        if arrivals.live_since is None and self.settings.grace is None:
            grace = least_grace(self.window)
        complete, overtaken, least = context.now - grace, -FOREVER, least_grace(self.window)
        if self.settings.grace is None:
            overtaken = arrivals.overtaken(arrivals.newest, self.window)
            if grace > least and overtaken >= grid.end(max(complete, context.progress.position)):
                overtaken = arrivals.overtaken(self.watermark(complete, _DENSE_ROWS), self.window)
            complete = max(complete, min(overtaken, context.now - least))
        if arrivals.live_since is None and grid.end(last) <= complete:
            return grid.end(last), FOREVER
        closing = grid.end(complete)
        return grid.start(complete), closing + (least if overtaken >= closing else grace)

    def watermark(self, since: int, density: float) -> int:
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

    def newest_figures(self, before: Points) -> Points:
        """A series that the newest window lacks keeps its last value, up to a bound on how many there are."""
        return dict(islice((self.latest | {k: v for k, v in before.items() if k not in self.latest}).items(), 5000))

    def checks(self, quiet: dict[str, Finding]) -> dict[str, CheckStatus]:
        """Each check's status, given what it would be if it had neither fired nor failed."""
        firing = {episode.check: episode.finding for episode in reversed(self.checkpoint.episodes.open.values())}
        failed = {check: Finding("unknown", reason) for check, reason in self.context.failures.items()}
        off = {check: Finding("unknown", "switched off") for check in quiet if not self.settings.check(check).enabled}
        found = quiet | failed | firing | off
        return {check: CheckStatus(found[check].status, found[check].summary) for check in quiet}
