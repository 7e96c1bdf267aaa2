"""What the engine needs from a model or a KPI, and what it hands them.

A source is judged by a walk through its windows in time order. The walk's findings depend only on the stored rows and
the settings, and its whole memory can be saved. So late data is met by going back to an earlier save and walking again.
"""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import Any, Generic, TypeVar

import msgspec
import pyarrow as pa
import structlog

from driftline.config import SourceConfig
from driftline.episodes import Episode, Episodes, Key
from driftline.monitor.arrivals import Arrivals, least_grace
from driftline.monitor.gaps import Gaps
from driftline.monitor.grid import Grid
from driftline.monitor.status import CheckStatus, SourceStatus
from driftline.sources import Source
from driftline.store.errors import StoreUnavailable
from driftline.store.events import EventStore, Span
from driftline.store.state import StateStore
from driftline.store.state.timelines import Points
from driftline.times import FOREVER, micros
from driftline_detectors.finding import Finding
from driftline_detectors.target import Target

log = structlog.get_logger()

ACCEPTED = Finding("ok", "accepted as the new normal", resolution="accepted")


@dataclass(frozen=True)
class Acceptance:
    since: int
    """From when the new normal runs."""
    position: int
    """How far the source had been walked."""
    given_at: int
    incident: str | None = None
    """The incident that was accepted; None if it was everything that the source does."""
    others: list[Key] = field(default_factory=list)
    """The alerts of other incidents that were firing. They go on."""


@dataclass
class Choice:
    """What the owner has declared normal."""

    range: Span | None = None
    range_chosen_at: int = 0
    accepted: list[Acceptance] = field(default_factory=list)

    @staticmethod
    def of(stored: dict[str, Any] | None) -> "Choice":
        return msgspec.convert(stored or {}, Choice)


@dataclass
class Backlog:
    """A walk that has not caught up yet. Alerts wait for it, since only its end tells which faults are long over."""

    arrived: int
    seen_until: int
    """How far the source had been judged before."""
    rebuilt: bool = False
    keep_past: bool = True
    closed: list[Episode] = field(default_factory=list)


@dataclass
class Progress:
    """The engine's bookmark. It moves in the same transaction as the results, so a crash loses no new row."""

    cursor: int = 0
    fingerprint: str = ""
    position: int = -FOREVER
    """Rows before this time have been walked over."""
    judged_until: int = -FOREVER
    backlog: Backlog | None = None
    arrivals: Arrivals = field(default_factory=Arrivals)
    target: Target | None = None
    target_basis: str = ""
    reference: str = ""
    summarised_until: int = -FOREVER
    newest_label: int = -FOREVER
    label_lateness: dict[int, int] = field(default_factory=dict)
    gaps: Gaps = field(default_factory=Gaps)

    def stored(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self, str_keys=True, enc_hook=float))

    @staticmethod
    def of(stored: dict[str, Any] | None) -> "Progress":
        return msgspec.convert(stored or {}, Progress, str_keys=True)


@dataclass(frozen=True)
class Context:
    source: Source
    events: EventStore
    state: StateStore
    progress: Progress
    choice: Choice
    upto: int
    now: int
    downtime: list[Span]
    replay_end: int | None = None
    """In a replay, the last timestamp in any file. Every source is taken to have been live until then."""
    failures: dict[str, str] = field(default_factory=dict)

    @property
    def blind(self) -> list[Span]:
        """Where a lack of rows is nobody's fault."""
        arrivals = self.progress.arrivals
        if self.replay_end is not None:
            return [(-FOREVER, arrivals.oldest), (self.replay_end, FOREVER)]
        return sorted([*arrivals.unheard(), *self.downtime, *self.progress.gaps.blind])

    @contextlib.contextmanager
    def guard(self, *checks: str) -> Iterator[None]:
        """One check's failure is reported, and the others go on."""
        try:
            yield
        except StoreUnavailable:
            raise
        except Exception as error:
            if set(checks) - set(self.failures):
                log.exception("check failed", source=self.source.key, checks=checks)
            self.failures.update(dict.fromkeys(checks, f"failed with {type(error).__name__}; see the log"))


@dataclass
class Memory:
    episodes: Episodes = field(default_factory=Episodes)
    acceptances: int = 0


M = TypeVar("M", bound=Memory)


class Walk(ABC, Generic[M]):
    context: Context
    settings: SourceConfig
    memory_type: type[M]
    memory: M
    latest: Points
    window: int
    """A second, for a KPI that is judged a point at a time."""
    grain: int
    windowed: bool = True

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
        complete = context.now - grace
        if self.settings.grace is None:
            complete = max(complete, arrivals.overtaken(context.now, self.window))
        if arrivals.live_since is None and grid.end(last) <= complete:
            return grid.end(last), FOREVER
        closing = grid.end(complete)
        overtaken = self.settings.grace is None and arrivals.overtaken(FOREVER, self.window) >= closing
        return grid.start(complete), closing + (least_grace(self.window) if overtaken else grace)

    def newest_figures(self, before: Points) -> Points:
        """A series that the newest window lacks keeps its last value, up to a bound on how many there are."""
        return dict(islice((self.latest | {k: v for k, v in before.items() if k not in self.latest}).items(), 5000))

    def checks(self, quiet: dict[str, Finding]) -> dict[str, CheckStatus]:
        """Each check's status, given what it would be if it had neither fired nor failed."""
        firing = {episode.check: episode.finding for episode in reversed(self.memory.episodes.open.values())}
        failed = {check: Finding("unknown", reason) for check, reason in self.context.failures.items()}
        off = {check: Finding("unknown", "switched off") for check in quiet if not self.settings.check(check).enabled}
        found = quiet | failed | firing | off
        return {check: CheckStatus(found[check].status, found[check].summary) for check in quiet}
