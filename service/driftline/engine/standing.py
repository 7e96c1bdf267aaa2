"""Keeps the alerts of a source that has stopped, once retention has removed the rows that showed them.

An evaluation from the start cannot find those faults again, and that is no evidence that they are over.
"""

from dataclasses import dataclass, replace

from driftline.domain.alerts import Alert
from driftline.domain.episodes import Episode
from driftline.domain.times import SECOND
from driftline_detectors.finding import Finding

_RESUMED = Finding("ok", "rows are arriving again")
_UNSEEN = Finding("ok", "the rows that showed it have expired, and the new ones do not show it", resolution="withdrawn")


@dataclass(frozen=True)
class Standing:
    """The faults that stand until the source sends rows again."""

    episodes: list[Episode]
    last_row: int
    sealed: int
    """Rows before this time have expired."""

    @staticmethod
    def of(firing: list[Alert], last_row: int, sealed: int) -> "Standing | None":
        """None if the source is still sending, since its new rows then show what is still wrong."""
        outages = [alert for alert in firing if _after(alert, last_row)]
        if last_row >= sealed and not outages:
            return None
        kept = [_episode(alert) for alert in firing if alert.started_at < sealed or alert in outages]
        return Standing(kept, last_row, sealed)

    def instead_of(self, found: list[Episode]) -> list[Episode]:
        """While the source sends nothing, these replace what an evaluation made of the rows that are left."""
        keys = {episode.key for episode in self.episodes}
        others = [e for e in found if e.resolved_at is not None or (e.key not in keys and e.fired_at > self.sealed)]
        return others + self.episodes

    def handed_over(self, found: list[Episode], time: int) -> list[Episode]:
        """Once new rows are evaluated, each fault goes on as the one that they show, or else ends."""
        began = {episode.key: episode.started_at for episode in self.episodes}
        found = [replace(episode, started_at=began.pop(episode.key, episode.started_at)) for episode in found]
        return found + [
            replace(episode, resolved_at=time, ending=_RESUMED if _after(episode, self.last_row) else _UNSEEN)
            for episode in self.episodes
            if episode.key in began
        ]


def _after(fault: Alert | Episode, last_row: int) -> bool:
    """Whether it is about the lack of rows."""
    return fault.started_at >= last_row and fault.fired_at > last_row


def _episode(alert: Alert) -> Episode:
    finding = Finding("breach", alert.summary, alert.observed, alert.expected, alert.started_at / SECOND)
    episode = Episode(alert.check, alert.subject, alert.started_at, alert.fired_at, finding, labels=alert.key.labels)
    return replace(episode, causes=alert.causes, examples=alert.examples)
