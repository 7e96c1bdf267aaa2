"""Which sources need a visit, and which of those fall to this replica."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, MINUTE, SECOND

_PAUSE_PER_SOURCE = SECOND // 10
OVERDUE_AFTER = 2 * MINUTE


class Visit(NamedTuple):
    seq: int
    at: int
    due: int


def is_resting(last: Visit | None, seq: int, now: int, patient: bool, sources: int) -> bool:
    # A visit that left work undone counts for nothing, even if it began after this evaluation did.
    if last is None or max(now, last.at) >= last.due:
        return False
    # The more sources there are, the less often each is looked at between the closings of its windows.
    return seq == last.seq or (patient and now < last.at + _PAUSE_PER_SOURCE * sources)


class Scheduler:
    def __init__(self) -> None:
        self._waiting: dict[Source, tuple[Visit | None, int]] = {}

    def turn(
        self, needy: list[Source], mine: Collection[Source], visits: Mapping[Source, Visit], now: int
    ) -> list[Source]:
        """Its own share, and then what another replica has kept waiting, being stalled or overloaded.

        A KPI asks about models, so it lets the other replicas judge the windows that closed before it needed a visit.
        """
        before, self._waiting = self._waiting, {}
        for source in needy:
            last, since = before.get(source, (None, now))
            self._waiting[source] = (visits.get(source), since if last == visits.get(source) else now)
        theirs = [visits.get(source) for source in needy if source.kind == "model" and source not in mine]
        # One that is working through a backlog is due at once, and is not waited for.
        unjudged = min((v.due if v else -FOREVER for v in theirs if not v or v.at < v.due), default=FOREVER)
        own, overdue = [], []
        for source, (_, since) in self._waiting.items():
            if source in mine and (source.kind == "model" or since < unjudged or now - since > OVERDUE_AFTER / 2):
                own.append(source)
            elif now - since > OVERDUE_AFTER:
                overdue.append(source)
        return own + overdue
