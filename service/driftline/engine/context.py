"""What one evaluation of one source works with."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass, field

import structlog

from driftline.domain.sources import Source
from driftline.domain.times import FOREVER
from driftline.engine.artifacts import ArtifactStore
from driftline.engine.open_window import OpenWindow
from driftline.engine.progress import Choice, Progress
from driftline.engine.status import SourceStatus
from driftline.store.errors import StoreUnavailable
from driftline.store.events import EventStore, Span
from driftline.store.state import StateStore

log = structlog.get_logger()


@dataclass(frozen=True)
class Context:
    source: Source
    events: EventStore
    state: StateStore
    artifacts: ArtifactStore
    progress: Progress
    choice: Choice
    upto: int
    now: int
    downtime: list[Span]
    replay_end: int | None = None
    """In a replay, the last timestamp in any file. Every source is taken to have been live until then."""
    refused: list[Span] = field(default_factory=list)
    """When Driftline turned away rows that may have been this source's."""
    previous: SourceStatus = field(default_factory=SourceStatus)
    """The status that the last evaluation left."""
    failures: dict[str, str] = field(default_factory=dict)
    untrained: dict[str, str] = field(default_factory=dict)
    """The failures that last until training is tried again."""
    provisional: bool = False
    """Whether this only evaluates live windows until a slower evaluation takes over. It must then learn nothing."""

    open_window: OpenWindow = field(default_factory=OpenWindow)

    @property
    def blind(self) -> list[Span]:
        """Where a lack of rows is nobody's fault."""
        arrivals = self.progress.arrivals
        if self.replay_end is not None:
            return [(-FOREVER, arrivals.oldest), (self.replay_end, FOREVER)]
        return sorted([*arrivals.unheard(), *self.downtime, *self.progress.gaps.blind])

    @contextlib.contextmanager
    def guard(self, *checks: str, training: bool = False) -> Iterator[None]:
        """One check's failure is reported, and the others go on."""
        try:
            yield
        except StoreUnavailable:
            raise
        except Exception as error:
            if set(checks) - set(self.failures):
                log.exception("check failed", source=self.source.key, checks=checks)
            reason = f"{'training ' * training}failed with {type(error).__name__}; see the log"
            self.failures.update(dict.fromkeys(checks, reason))
            self.untrained.update(dict.fromkeys(checks if training else (), reason))
