"""Accepting a change as the new normal, and undoing that. The choice is stored, so every evaluation repeats it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace

from driftline.domain.alerts import Action, Alert
from driftline.domain.incidents import Incident
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, Clock, micros
from driftline.engine.monitor import Monitor
from driftline.engine.progress import Acceptance, Choice, Progress
from driftline.store.state import StateStore
from driftline_detectors.metrics import family


class NothingToAccept(Exception):
    """The message says why, and what to do instead."""


@dataclass(frozen=True)
class Acceptances:
    monitor: Monitor
    state: StateStore
    clock: Clock

    def accept(
        self,
        source: Source,
        since: int | None = None,
        by: str | None = None,
        comment: str | None = None,
        incident: str | None = None,
    ) -> list[Alert]:
        """Accepts all that the source does now, or one `incident`'s part of it. Gives the alerts that this resolved."""
        with self.monitor.holding(source):
            self.monitor.evaluate_one(source, self.clock())
            with self.state.read() as state:
                firing = state.alerts.find(sources=[source], firing=True)
                position = (progress := Progress.of(state.sources.get(source).progress)).position
            chosen = [alert for alert in firing if incident in (None, alert.incident)]
            if position == -FOREVER or (incident and not chosen):
                return []
            # The newest onset, so that the new normal holds every change that is being accepted.
            onsets = [a.started_at for a in chosen if a.acceptable and a.subject != family("traffic")[0].name]
            start = min(position, max(onsets, default=position) if since is None else since)
            others = [alert.key for alert in firing if alert not in chosen]
            with self.choosing(source) as choice:
                looked = progress.looked_until if progress.found_early else -FOREVER
                choice.accepted.append(Acceptance(start, position, micros(self.clock()), incident, others, looked))
            action = Action("accepted", micros(self.clock()), by, comment)
            with self.state.write() as state:
                ended = [new for old in chosen if (new := state.alerts.get(old.id)) and new.resolution == "accepted"]
                for alert in ended or (None,):
                    state.actions.add(source, alert, action)
            return ended

    def accept_incident(self, incident: Incident, by: str | None = None, comment: str | None = None) -> None:
        firing = [alert for alert in incident.alerts if alert.state == "firing"]
        if not firing:
            raise NothingToAccept("this incident is over")
        if not (sources := dict.fromkeys(alert.source for alert in firing if alert.acceptable)):
            raise NothingToAccept(
                f"a {firing[0].check} alert cannot become normal; silence it, change its setting, or archive the source"
            )
        for source in sources:
            self.accept(source, None, by, comment, incident.id)

    def undo(self, incident: Incident, by: str | None = None) -> None:
        """History is evaluated again as if it had never been accepted, so what is still wrong fires again."""
        undone = [self._undo(source, incident, by) for source in incident.sources]
        if not any(undone):
            raise NothingToAccept("this incident has not been accepted by itself, so there is nothing to undo")

    def _undo(self, source: Source, incident: Incident, by: str | None) -> bool:
        alerts = [alert for alert in incident.alerts if alert.source == source and alert.resolution == "accepted"]
        with self.monitor.one_request, self.monitor.holding(source):
            with self.state.write() as state:
                stored = state.sources.get(source)
                choice = Choice.of(stored.choice)
                if not any(each.incident == incident.id for each in choice.accepted):
                    return False
                # Other incidents that were accepted since must not take this one's change in.
                choice.accepted = [
                    replace(each, others=each.others + [alert.key for alert in alerts]) if each.incident else each
                    for each in choice.accepted
                    if each.incident != incident.id
                ]
                outdated = replace(Progress.of(stored.progress), fingerprint="an acceptance was undone")
                state.sources.set(source, choice=choice.stored(), progress=outdated.stored())
                for alert in alerts:
                    state.actions.add(source, alert, Action("unaccepted", micros(self.clock()), by))
            self.monitor.evaluate_one(source, self.clock())
        return True

    @contextmanager
    def choosing(self, source: Source) -> Iterator[Choice]:
        """Stores what the caller changes in the choice, and then evaluates by it. The caller holds the source."""
        with self.state.write() as state:
            choice = Choice.of(state.sources.get(source).choice)
            yield choice
            state.sources.set(source, choice=choice.stored())
        self.monitor.evaluate_one(source, self.clock())
