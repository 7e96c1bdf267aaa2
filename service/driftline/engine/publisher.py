"""Turns what the checks of a source report into its episodes, so that one event is one alert."""

from collections.abc import Collection
from dataclasses import replace
from itertools import groupby
from typing import Any, NamedTuple

from driftline.domain.episodes import THE_REST, Key
from driftline.domain.times import SECOND
from driftline.engine.scope import Scope
from driftline.engine.state import Checkpoint
from driftline_detectors.checks import Check
from driftline_detectors.checks.state import ActiveBreach
from driftline_detectors.finding import Finding, Topic


class _Entry(NamedTuple):
    scope: Scope
    check: Check[Any]
    breach: ActiveBreach
    key: Key
    finding: Finding
    """As its alert tells it."""

    @staticmethod
    def of(scope: Scope, check: Check[Any], breach: ActiveBreach) -> "_Entry":
        found, prefix = breach.finding, f"in {scope.slice_name}, " if scope.slice else ""
        found = replace(found, summary=prefix + found.summary, scope=scope.name) if scope.name else found
        return _Entry(scope, check, breach, scope.key(check, breach), found)

    def is_inhibited(self, others: list["_Entry"]) -> bool:
        """By the whole model's breaches. A slice need not repeat one of them, and a check may have its own rule."""
        what = self.check, self.breach.subject
        if self.scope.slice and any((other.check, other.breach.subject) == what for other in others):
            return True
        return self.check.is_inhibited(self.breach, [(other.check, other.breach) for other in others])


class Publisher:
    """Make one before the checks run. Each goes through the whole batch, so `publish` puts them back in time order."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._scopes, self._episodes = checkpoint.scopes, checkpoint.episodes
        self._active = {
            (scope, check.name, topic): _Entry.of(scope, check, breach)
            for scope in self._scopes
            for check, topic, breach in scope.breaches()
        }

    def publish(self, first: int | None, ending: Finding | None = None) -> None:
        """Changes that were made between batches count from `first`, and wait if that is None.

        `ending` is given when whatever has ended did so for one reason.
        """
        changes = []
        for scope in self._scopes:
            for check, state in scope.states():
                timed = [(first if c.time is None else round(c.time * SECOND), c) for c in state.changes]
                changes += [(time, scope, check, change) for time, change in timed if time is not None]
                state.changes = [change for time, change in timed if time is None]
        for time, together in groupby(sorted(changes, key=lambda each: each[0]), key=lambda each: each[0]):
            endings: dict[Key, Finding] = {}
            changed = set()
            for _, scope, check, change in together:
                entry, place = _Entry.of(scope, check, change.breach), (scope, check.name, change.topic)
                if place in changed:  # A breach that began and ended in one moment is still an episode.
                    self._match(time, endings, ending)
                changed.add(place)
                if change.ending:
                    self._active.pop(place, None)
                    endings[entry.key] = change.ending
                    scope.note_recovery(check, change)
                else:
                    self._active[place] = entry
            self._match(time, endings, ending)
        if ending and first is not None:
            self._match(first, {}, ending)

    def stands_for(self, alerts: Collection[Key], scope: Scope, check: Check[Any], topic: Topic) -> bool:
        """Whether one of these alerts stands for the topic's breach, whether it names it or not."""
        entry = self._active[scope, check.name, topic]
        if entry.key in self._episodes.open:
            return entry.key in alerts
        named = [other for other in self._active.values() if not other.scope.slice and other.key in alerts]
        return Key(check.name, THE_REST) in alerts or entry.is_inhibited(named)

    def _match(self, time: int, endings: dict[Key, Finding], ending: Finding | None) -> None:
        firing, entries = self._episodes.open, list(self._active.values())
        whole = [entry for entry in entries if not entry.scope.slice]

        def order(entry: _Entry) -> tuple[bool, float, float]:
            """Topics that share a key share an alert, which tells of the one that raised it."""
            raised_it = entry.key in firing and firing[entry.key].finding.since == entry.finding.since
            return not raised_it, entry.finding.since or 0, entry.breach.fired

        breaches: dict[Key, Finding] = {}
        for entry in sorted(entries, key=order):
            # One that was inhibited may be over too, though it takes longer to be sure. It must show again to fire.
            current = not entry.breach.tracked or round(entry.breach.described * SECOND) >= time
            counted = current or Key(entry.check.name, THE_REST) in firing
            if entry.key not in breaches and (entry.key in firing or (counted and not entry.is_inhibited(whole))):
                breaches[entry.key] = entry.finding
        self._episodes.match(time, breaches, dict.fromkeys(firing, ending) if ending else endings)
