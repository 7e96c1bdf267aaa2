"""What a lane stops watching when a change is accepted, until it has learned the new normal."""

import math
from collections.abc import Collection

from driftline.monitor.model.lane import Accepted, Lane, Learning
from driftline.monitor.status import ReferenceStatus
from driftline.times import DAY, SECOND
from driftline_detectors.baseline import Half

_LONGEST_LOOK_BACK = 28 * DAY  # Of an older change, only this much becomes the new normal.


def relearn(lane: Lane, since: int, now: int, kept: Collection[str]) -> None:
    """Learns the reference again from `since`. Meanwhile the old one watches all that the change left alone.

    `kept` are the topics in breach that belong to other incidents. They go on, against their old baseline.
    """
    for topic in [topic for topic in lane.watch.troubles if topic not in kept]:
        _mute(lane, topic)
    accepted = Accepted(now / SECOND, set(kept))
    origin = max(since, now - _LONGEST_LOOK_BACK)
    lane.learning = Learning(reference=True, labels=True, origin=origin, due=now, accepted=accepted)
    lane.reference = ReferenceStatus(lane.version, "learning", 0, origin)


def mute_symptoms(lane: Lane) -> None:
    """Mutes new breaches that may have begun before the change was accepted: they are its late symptoms."""
    if accepted := lane.learning.accepted:
        for topic, trouble in list(lane.watch.troubles.items()):
            if topic not in accepted.exempt and trouble.earliest_onset < accepted.at:
                _mute(lane, topic)


def unmute(lane: Lane, half: Half, since: int) -> None:
    """Watches again what now has a new baseline."""
    topics = half.topics
    for topic, floor in lane.watch.floors.items():
        if floor == math.inf and (topic in topics or topic.startswith("novel_class/")):
            lane.watch.floors[topic] = since / SECOND
    if accepted := lane.learning.accepted:  # What came before the new normal is not to be judged by it.
        lane.watch.floors |= {topic: max(lane.watch.floors.get(topic, 0), since / SECOND) for topic in topics}
        accepted.exempt |= topics


def unmute_all(lane: Lane, since: int) -> None:
    lane.watch.floors |= {topic: since / SECOND for topic, floor in lane.watch.floors.items() if floor == math.inf}


def _mute(lane: Lane, topic: str) -> None:
    lane.watch.floors[topic] = math.inf
    del lane.watch.troubles[topic]
