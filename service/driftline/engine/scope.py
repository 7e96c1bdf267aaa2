"""A scope is what checks are run on: a whole model or KPI, or one segment of a model."""

from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field
from typing import Any, Self

from driftline.domain.episodes import Key
from driftline.engine import packing
from driftline_detectors.checks import CHECKS, Check, ranked_checks
from driftline_detectors.checks.state import ActiveBreach, Change, CheckState
from driftline_detectors.finding import Topic, labels_of


@dataclass(eq=False)
class Scope:
    version: str | None = None
    slice: tuple[str, str] | None = None
    """Its name and its condition."""
    checks: dict[str, Any] = field(default_factory=dict)
    """Each check's state, by its name."""

    def __post_init__(self) -> None:
        """Gives unpacked states their types, which only their checks know."""
        stored = ((CHECKS[name], state) for name, state in self.checks.items() if name in CHECKS)
        self.checks = {check.name: packing.convert(state, check.state_type) for check, state in stored}

    @property
    def slice_name(self) -> str | None:
        return self.slice[0] if self.slice else None

    @property
    def name(self) -> str | None:
        return f"slice {self.slice_name}" if self.slice else self.version and f"version {self.version}"

    def state(self, check: Check[Any]) -> CheckState:
        """Made on first use."""
        if check.name not in self.checks:
            self.checks[check.name] = check.state_type()
        state: CheckState = self.checks[check.name]
        return state

    def for_a_look(self) -> Self:
        """A copy in which breaches can begin and end. It shares all else with this scope."""
        scope = copy(self)
        scope.checks = {name: copy(state) for name, state in self.checks.items()}
        for state in scope.checks.values():
            vars(state).update({name: copy(v) for name, v in vars(state).items() if isinstance(v, dict | list | set)})
        return scope

    def states(self) -> Iterator[tuple[Check[Any], CheckState]]:
        return ((check, self.checks[check.name]) for check in ranked_checks() if check.name in self.checks)

    def breaches(self) -> list[tuple[Check[Any], Topic, ActiveBreach]]:
        return [(check, *each) for check, state in self.states() for each in state.breaches.items()]

    def key(self, check: Check[Any], breach: ActiveBreach) -> Key:
        """Of the breach's alert."""
        subject = f"{breach.subject or 'predictions'} in {self.slice_name}" if self.slice else breach.subject
        labels = dict(breach.labels) | {"version": self.version, "slice": self.slice_name}
        return Key(check.name, subject, labels_of(labels))

    def note_recovery(self, check: Check[Any], change: Change) -> None:
        """Called for each breach that has ended."""
