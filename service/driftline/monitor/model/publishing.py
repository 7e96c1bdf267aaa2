"""Turns the troubles of a model's lanes into its episodes, so that one event is told once."""

from collections.abc import Collection
from dataclasses import replace

from driftline.episodes import THE_REST, Key
from driftline.monitor.model.lane import Lane, whole
from driftline.monitor.model.memory import ModelMemory
from driftline_detectors.finding import Finding, labels_of
from driftline_detectors.pooling import Trouble

_BROKEN_PIPELINE = 3


def publish(memory: ModelMemory, time: int, ending: Finding | None = None) -> None:
    """`ending` is given when whatever has ended did so for one reason."""
    endings: dict[Key, Finding] = {}
    troubles: list[tuple[Lane | None, Trouble]] = []
    for lane, watch in [(None, memory.watch), *((lane, lane.watch) for lane in memory.lanes)]:
        troubles += [(lane, trouble) for trouble in watch.troubles.values()]
        for topic, (trouble, found) in watch.recoveries.items():
            endings[_key(lane, trouble)] = found
            # What barely crossed the bar of a young reference, and passed, is likelier a habit still to be learned.
            if lane and lane.learning.unfinished and not trouble.narrow:
                lane.learning.troubles.setdefault(topic, []).append((trouble.finding.since or 0, watch.floors[topic]))
        watch.recoveries.clear()
    everywhere = [trouble for lane, trouble in troubles if not (lane and lane.slice)]
    breaches: dict[Key, Finding] = {}
    # Topics that share a check, a subject and labels share an alert, which tells of the one that raised it.
    onsets = {(key, episode.finding.since) for key, episode in memory.episodes.open.items()}
    troubles.sort(key=lambda pair: ((_key(*pair), pair[1].finding.since) not in onsets, pair[1].finding.since or 0))
    for lane, trouble in troubles:
        key = _key(lane, trouble)
        if key not in breaches and (key in memory.episodes.open or not _told_otherwise(lane, trouble, everywhere)):
            summary = (f"in {lane.slice_name}, " if lane and lane.slice else "") + trouble.finding.summary
            breaches[key] = replace(trouble.finding, summary=summary, scope=lane.name if lane else None)
    pulse = ("seasonal_anomaly", "no_data")
    pooled = [key for key in memory.episodes.open if key.check not in pulse and key[:2] != ("limit", "volume")]
    memory.episodes.match(time, pooled, breaches, dict.fromkeys(pooled, ending) if ending else endings)


def topics_of(memory: ModelMemory, lane: Lane, alerts: Collection[Key]) -> list[str]:
    """The lane's topics in breach that these alerts stand for, whether they name them or not."""
    named = [t for each in whole(memory.lanes) for t in each.watch.troubles.values() if _key(each, t) in alerts]

    def covered(trouble: Trouble) -> bool:
        if (key := _key(lane, trouble)) in memory.episodes.open:
            return key in alerts
        return Key(trouble.check, THE_REST) in alerts or _told_otherwise(lane, trouble, named)

    return [topic for topic, trouble in lane.watch.troubles.items() if covered(trouble)]


def _key(lane: Lane | None, trouble: Trouble) -> Key:
    if lane is None:
        return Key(trouble.check, trouble.subject, trouble.labels)
    subject = f"{trouble.subject or 'predictions'} in {lane.slice_name}" if lane.slice else trouble.subject
    return Key(trouble.check, subject, labels_of({**dict(trouble.labels), **lane.alert_labels}))


def _told_otherwise(lane: Lane | None, trouble: Trouble, everywhere: list[Trouble]) -> bool:
    """A slice need not repeat what holds for the whole model, and broken data is not also drift."""
    if lane and lane.slice and any((t.check, t.subject) == (trouble.check, trouble.subject) for t in everywhere):
        return True
    if trouble.check != "feature_drift":
        return False
    broken = {t.subject: t.lead[:1] for t in everywhere if t.check == "data_quality"}
    # A few values out of range say less than the shift that they are part of.
    return len(broken) >= _BROKEN_PIPELINE or broken.get(trouble.subject, ("outside",)) != ("outside",)
