"""Takes a model or a KPI through its windows in time order, and runs every check on them.

The findings depend only on the stored rows and the settings, and all state is in the checkpoint. So late data is met by
going back to an earlier checkpoint and evaluating again.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import msgspec

from driftline.config import KpiConfig, ModelConfig
from driftline.domain.episodes import Episode
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, SECOND
from driftline.engine import packing
from driftline.engine.context import Context
from driftline.engine.feed import Batches, Feed, Stretch
from driftline.engine.kpi import KpiFeed
from driftline.engine.model.feed import ModelFeed
from driftline.engine.open_window import OpenWindow
from driftline.engine.progress import Acceptance
from driftline.engine.publisher import Publisher
from driftline.engine.state import Checkpoint
from driftline.engine.status import CheckStatus, SourceStatus
from driftline_detectors.checks import CHECKS, Check, ranked_checks
from driftline_detectors.checks.batch import Batch
from driftline_detectors.checks.state import CheckState
from driftline_detectors.finding import Finding

_ACCEPTED = Finding("ok", "accepted as the new normal", resolution="accepted")
_RETIRED = Finding("ok", "the version that had it no longer gets traffic")
_OFF = Finding("unknown", "switched off")

# Settings that no finding depends on. Of `checks`, the feed's options hold the part that findings do depend on.
_INGEST_SETTINGS = {"columns", "inputs", "outputs", "date_order"}
_NOT_IN_FINDINGS = _INGEST_SETTINGS | {"owner", "grace", "kpis", "archived", "training_error", "checks"}
# Settings that change what alerts, but not how rows are read or what they are compared with.
_THRESHOLDS = {"limits", "false_alarm_budget", "direction", "holidays", "labels_mature_after"}


class Evaluator:
    checkpoint: Checkpoint
    ahead: Checkpoint | None = None
    """A copy of the checkpoint with what the looks at the open window have found."""

    def __init__(self, context: Context, settings_of: Callable[[Source], ModelConfig | KpiConfig]) -> None:
        settings = settings_of(context.source)
        if isinstance(settings, ModelConfig):
            self.feed: Feed = ModelFeed(context, settings)
        else:
            self.feed = KpiFeed(context, settings, settings_of)
        self.context, self.settings = context, self.feed.settings

    def advance(self, start: int, end: int) -> int:
        """Evaluates a bounded stretch of the way, and says how far it came."""
        return self._evaluate(self.feed.read(self.checkpoint, start, end))

    def finish(self, position: int, skipped: list[int]) -> int:
        """Ends an evaluation. `skipped` are the times of late rows that it did not go back for."""
        return self._evaluate(self.feed.finish(self.checkpoint, position, skipped))

    def look(self, position: int) -> str:
        """Looks at the time after `position`, and leaves the checkpoint as it is. Gives a digest of what it finds."""
        context, self.ahead = self.context, None
        if position == -FOREVER or not position < (until := self.feed.look_horizon.until) < FOREVER:
            return ""
        if context.progress.arrivals.last < position - self.feed.window:
            return ""
        with context.guard("looks"):
            batches = self.feed.look(self.checkpoint, (position, until), context.open_window)
            self.ahead = ahead = self.checkpoint.for_a_look()
            copies = dict(zip(self.checkpoint.scopes, ahead.scopes, strict=True))
            self._look(ahead, [(copies[scope], batch) for scope, batch in batches])
            new = [e for key, e in ahead.episodes.open.items() if e is not self.checkpoint.episodes.open.get(key)]
            found = [(e.key, e.fired_at, e.resolved_at, e.finding.summary) for e in (*ahead.episodes.closed, *new)]
            return packing.digest(found) if found else ""
        return ""

    def _look(self, checkpoint: Checkpoint, batches: Batches) -> None:
        publisher = Publisher(checkpoint)
        for check, state, batch in self._enabled(batches):
            with self.context.guard(check.name):
                check.look(state, batch)
        publisher.publish(None)

    def _evaluate(self, stretch: Stretch) -> int:
        if stretch.batches:
            publisher, ends = Publisher(self.checkpoint), stretch.batches[0][1].ends
            for check, state, batch in self._enabled(stretch.batches):
                with self.context.guard(check.name):
                    check.evaluate(state, batch)
            for scope in stretch.retiring:
                for check, topic, _ in scope.breaches():
                    check.dismiss(state := scope.state(check), topic)
                    state.resolve(ends[-1], topic, _RETIRED, stretch.batches[0][1].starts[-1])
            publisher.publish(round(ends[0] * SECOND) if len(ends) else None)
        stretch.store()
        if stretch.learns:
            self._learn(stretch.end)
        return stretch.end

    def _learn(self, time: int) -> None:
        for check, state, history in self._enabled(self.feed.learn(self.checkpoint, time)):
            with self.context.guard(check.name):
                check.warm_up(state, history)

    def _enabled(self, batches: Batches) -> Iterator[tuple[Check[Any], CheckState, Batch]]:
        for scope, batch in batches:
            for check in ranked_checks(batch.scope):
                if batch.options.check(check.name).enabled:
                    yield check, scope.state(check), batch

    def accept(self, acceptance: Acceptance) -> None:
        """Ends the breaches that the owner has accepted. Those of other incidents go on, against their old baseline."""
        if (position := self.feed.edge(acceptance.position)) < acceptance.looked_until:
            batches = self.feed.look(self.checkpoint, (position, acceptance.looked_until), OpenWindow())
            self._look(self.checkpoint, [each for each in batches if each[0] is not self.checkpoint.source])
        before = Publisher(self.checkpoint)
        for scope in self.checkpoint.scopes:
            accepted = [
                (check, topic)
                for check, topic, _ in scope.breaches()
                if check.acceptable and not before.stands_for(acceptance.others, scope, check, topic)
            ]
            changed = acceptance.since < acceptance.position or any(check.uses_reference for check, _ in accepted)
            relearns = self.feed.accept(scope, acceptance, changed)
            for check, topic in accepted:
                if relearns or not check.uses_reference:
                    check.dismiss(scope.state(check), topic)
                    scope.state(check).mute(topic)
            for check in ranked_checks("segment") if relearns and scope is not self.checkpoint.source else ():
                check.relearn(state := scope.state(check))
                if check.uses_reference:
                    state.accepted_at, state.exempt = self.feed.edge(acceptance.position) / SECOND, set(state.breaches)
        Publisher(self.checkpoint).publish(acceptance.given_at, _ACCEPTED)
        self._learn(self.feed.edge(acceptance.position))

    def status(self) -> SourceStatus:
        """A check that has neither fired nor failed says itself how it stands."""
        status, failures = self.feed.status(self.checkpoint), self.context.failures
        newest = self.ahead or self.checkpoint
        scopes = {batch.scope: (scope, batch) for scope, batch in self.feed.snapshot(newest)}
        firing = {episode.check: episode.finding for episode in reversed(newest.episodes.open.values())}
        checks = {}
        for check in ranked_checks():
            for scope, batch in [scopes[kind] for kind in check.scopes if kind in scopes][:1]:
                found = firing.get(check.name) if batch.options.check(check.name).enabled else _OFF
                if not found and check.name not in failures:
                    with self.context.guard(check.name):
                        found = check.status(scope.state(check), batch)
                found = found or Finding("unknown", failures[check.name])
                checks[check.name] = CheckStatus(found.status, found.summary)
        return replace(status, checks=checks)

    def digest(self) -> str:
        """Of everything besides the rows that the findings depend on. When it changes, history is evaluated again."""
        return self._digest(_NOT_IN_FINDINGS, sorted(self.feed.options.checks.items()), self.feed.fingerprint())

    def basis(self) -> str:
        """While this stays the same, a checkpoint can evaluate new windows even if it was made under other settings."""
        return self._digest(_NOT_IN_FINDINGS | _THRESHOLDS, self.feed.fingerprint()[0])

    def _digest(self, without: set[str], *parts: object) -> str:
        settings = self.settings.model_dump(mode="json", exclude=without)
        return packing.digest(msgspec.json.encode([settings, sorted(CHECKS), *parts], order="sorted"))

    def take_closed(self) -> list[Episode]:
        closed, self.checkpoint.episodes.closed = self.checkpoint.episodes.closed, []
        return closed

    def forget_rows(self) -> None:
        """Drops from the checkpoint all that names or holds single rows."""
        firing = self.checkpoint.episodes.open
        for key, episode in firing.items():
            firing[key] = replace(episode, examples=[], finding=replace(episode.finding, examples=()))
        for check, state in (each for scope in self.checkpoint.scopes for each in scope.states()):
            check.forget_rows(state)
            state.changes.clear()
            for topic, breach in state.breaches.items():
                state.breaches[topic] = replace(breach, finding=replace(breach.finding, examples=()))
