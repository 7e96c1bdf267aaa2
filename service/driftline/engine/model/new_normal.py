"""What a lane stops watching when a change is accepted, until it has learned the new normal."""

import math
from collections.abc import Collection

from driftline.domain.times import DAY, SECOND
from driftline.engine.model.segment import Accepted, Learning, Segment
from driftline.engine.status import ReferenceStatus
from driftline_detectors.stats.baseline import Baseline

_LONGEST_LOOK_BACK = 28 * DAY  # Of an older change, only this much becomes the new normal.


def relearn(segment: Segment, since: int, now: int, kept: Collection[str]) -> None:
    """Learns the reference again from `since`. Meanwhile the old one watches all that the change left alone.

    `kept` are the topics in breach that belong to other incidents. They go on, against their old baseline.
    """
    for topic in [topic for topic in segment.watch.troubles if topic not in kept]:
        _mute(segment, topic)
    accepted = Accepted(now / SECOND, set(kept))
    origin = max(since, now - _LONGEST_LOOK_BACK)
    segment.learning = Learning(reference=True, labels=True, origin=origin, due=now, accepted=accepted)
    segment.reference = ReferenceStatus(segment.version, "learning", 0, origin)


def mute_symptoms(segment: Segment) -> None:
    """Mutes new breaches that may have begun before the change was accepted: they are its late symptoms."""
    if accepted := segment.learning.accepted:
        for topic, trouble in list(segment.watch.troubles.items()):
            if topic not in accepted.exempt and trouble.earliest_onset < accepted.at:
                _mute(segment, topic)


def unmute(segment: Segment, half: Baseline, since: int) -> None:
    """Watches again what now has a new baseline."""
    topics = half.topics
    for topic, floor in segment.watch.floors.items():
        if floor == math.inf and (topic in topics or topic.startswith("novel_class/")):
            segment.watch.floors[topic] = since / SECOND
    if accepted := segment.learning.accepted:  # What came before the new normal is not to be judged by it.
        segment.watch.floors |= {topic: max(segment.watch.floors.get(topic, 0), since / SECOND) for topic in topics}
        accepted.exempt |= topics


def unmute_all(segment: Segment, since: int) -> None:
    segment.watch.floors |= {
        topic: since / SECOND for topic, floor in segment.watch.floors.items() if floor == math.inf
    }


def _mute(segment: Segment, topic: str) -> None:
    segment.watch.floors[topic] = math.inf
    del segment.watch.troubles[topic]
