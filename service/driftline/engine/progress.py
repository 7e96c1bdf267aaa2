"""What is stored about a source between evaluations: how far it has come, and what its owner declared normal."""

from dataclasses import dataclass, field
from typing import Any, Self

import msgspec

from driftline.domain.episodes import Episode, Key
from driftline.domain.times import DAY, FOREVER
from driftline.engine.arrivals import Arrivals
from driftline.engine.gaps import Gaps, Standing
from driftline.store.events import Span
from driftline_detectors.tasks import Target

HISTORY_AGE = 2 * DAY
"""Rows that are older than this when they arrive are an upload of history."""


class Stored:
    """A dataclass that the state store keeps as JSON, under the names of its fields."""

    def stored(self) -> dict[str, Any]:
        return dict(msgspec.to_builtins(self, str_keys=True, enc_hook=float))

    @classmethod
    def of(cls, stored: dict[str, Any] | None) -> Self:
        return msgspec.convert(stored or {}, cls, str_keys=True)


@dataclass(frozen=True)
class Acceptance:
    since: int
    """From when the new normal runs."""
    position: int
    """How far the source had been evaluated."""
    given_at: int
    incident: str | None = None
    """The incident that was accepted; None if it was everything that the source does."""
    others: list[Key] = field(default_factory=list)
    """The alerts of other incidents that were firing. They go on."""
    looked_until: int = -FOREVER
    """How far looks had gone into the window that was open."""


@dataclass
class Choice(Stored):
    """What the owner has declared normal."""

    range: Span | None = None
    range_chosen_at: int = 0
    accepted: list[Acceptance] = field(default_factory=list)


@dataclass
class Backlog:
    """An evaluation that has not caught up yet. Alerts wait for it, since only its end tells which faults are over."""

    arrived: int
    """When its rows began to arrive."""
    seen_until: int
    """How far the source had been evaluated before."""
    rebuilt: bool = False
    keep_past: bool = True
    """Whether the faults that it finds in the past are worth keeping as alerts."""
    closed: list[Episode] = field(default_factory=list)
    artifacts: list[str] | None = None
    """If it began before the first row, the keys of those that it has used. The others are removed at its end."""


@dataclass
class Retry:
    """Training that failed, and is to be tried again."""

    position: int
    """A time before the failure, to go back to."""
    at: int = FOREVER
    wait: int = 0
    failures: dict[str, str] = field(default_factory=dict)
    """By check. Empty while it is being tried again."""


@dataclass
class Progress(Stored):
    """The engine's bookmark. It moves in the same transaction as the results, so a crash loses no new row."""

    cursor: int = 0
    """The number of the newest row that has been taken in."""
    fingerprint: str = ""
    """A digest of all that the results depend on, besides the rows."""
    position: int = -FOREVER
    """Rows before this time have been evaluated."""
    judged_until: int = -FOREVER
    """The time that the alerts are up to date with."""
    looked_until: int = -FOREVER
    """How far looks have gone into the window that is open."""
    found_early: str = ""
    """A digest of what they found there, if anything."""
    backlog: Backlog | None = None
    arrivals: Arrivals = field(default_factory=Arrivals)
    target: Target | None = None
    target_basis: str = ""
    reference: str = ""
    summarised_until: int = -FOREVER
    newest_label: int = -FOREVER
    label_lateness: dict[int, int] = field(default_factory=dict)
    gaps: Gaps = field(default_factory=Gaps)
    basis: str = ""
    """A digest of how the last evaluation to catch up read its rows."""
    live_position: int | None = None
    """How far live windows have been evaluated provisionally, ahead of slow work."""
    retry: Retry | None = None
    standing: Standing | None = None
    utc_dates: bool = False
    """Whether its timestamps are dates that were written as midnight in UTC."""

    @property
    def seen_until(self) -> int:
        return max(self.judged_until, self.looked_until)

    def is_current(self, now: int) -> bool:
        """Whether the rows that come after `position` are live traffic, and not more history."""
        return self.arrivals.live_since is not None or self.position > now - HISTORY_AGE
