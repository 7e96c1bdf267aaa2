"""Turns the troubles of a model's lanes into its episodes, so that one event is told once."""

from collections.abc import Collection
from dataclasses import replace

from driftline.domain.episodes import THE_REST, Key
from driftline.engine.model.segment import Segment, whole
from driftline.engine.model.state import ModelMemory
from driftline_detectors.finding import Finding, labels_of
from driftline_detectors.stats.change_test import ActiveBreach

_BROKEN_PIPELINE = 3


def publish(checkpoint: ModelMemory, time: int, ending: Finding | None = None) -> None:
    """`ending` is given when whatever has ended did so for one reason."""
    endings: dict[Key, Finding] = {}
    troubles: list[tuple[Segment | None, ActiveBreach]] = []
    for segment, watch in [(None, checkpoint.watch), *((segment, segment.watch) for segment in checkpoint.segments)]:
        troubles += [(segment, trouble) for trouble in watch.troubles.values()]
        for topic, (trouble, found) in watch.recoveries.items():
            endings[_key(segment, trouble)] = found
            # What barely crossed the bar of a young reference, and passed, is likelier a habit still to be learned.
            if segment and segment.learning.unfinished and not trouble.narrow:
                segment.learning.troubles.setdefault(topic, []).append(
                    (trouble.finding.since or 0, watch.floors[topic])
                )
        watch.recoveries.clear()
    everywhere = [trouble for segment, trouble in troubles if not (segment and segment.slice)]
    breaches: dict[Key, Finding] = {}
    # Topics that share a check, a subject and labels share an alert, which tells of the one that raised it.
    onsets = {(key, episode.finding.since) for key, episode in checkpoint.episodes.open.items()}
    troubles.sort(key=lambda pair: ((_key(*pair), pair[1].finding.since) not in onsets, pair[1].finding.since or 0))
    for segment, trouble in troubles:
        key = _key(segment, trouble)
        if key not in breaches and (
            key in checkpoint.episodes.open or not _told_otherwise(segment, trouble, everywhere)
        ):
            summary = (f"in {segment.slice_name}, " if segment and segment.slice else "") + trouble.finding.summary
            breaches[key] = replace(trouble.finding, summary=summary, scope=segment.name if segment else None)
    pulse = ("seasonal_anomaly", "no_data")
    pooled = [key for key in checkpoint.episodes.open if key.check not in pulse and key[:2] != ("limit", "volume")]
    checkpoint.episodes.match(time, pooled, breaches, dict.fromkeys(pooled, ending) if ending else endings)


def topics_of(checkpoint: ModelMemory, segment: Segment, alerts: Collection[Key]) -> list[str]:
    """The lane's topics in breach that these alerts stand for, whether they name them or not."""
    named = [t for each in whole(checkpoint.segments) for t in each.watch.troubles.values() if _key(each, t) in alerts]

    def covered(trouble: ActiveBreach) -> bool:
        if (key := _key(segment, trouble)) in checkpoint.episodes.open:
            return key in alerts
        return Key(trouble.check, THE_REST) in alerts or _told_otherwise(segment, trouble, named)

    return [topic for topic, trouble in segment.watch.troubles.items() if covered(trouble)]


def _key(segment: Segment | None, trouble: ActiveBreach) -> Key:
    if segment is None:
        return Key(trouble.check, trouble.subject, trouble.labels)
    subject = f"{trouble.subject or 'predictions'} in {segment.slice_name}" if segment.slice else trouble.subject
    return Key(trouble.check, subject, labels_of({**dict(trouble.labels), **segment.alert_labels}))


def _told_otherwise(segment: Segment | None, trouble: ActiveBreach, everywhere: list[ActiveBreach]) -> bool:
    """A slice need not repeat what holds for the whole model, and broken data is not also drift."""
    if segment and segment.slice and any((t.check, t.subject) == (trouble.check, trouble.subject) for t in everywhere):
        return True
    if trouble.check != "feature_drift":
        return False
    broken = {t.subject: t.lead[:1] for t in everywhere if t.check == "data_quality"}
    # A few values out of range say less than the shift that they are part of.
    return len(broken) >= _BROKEN_PIPELINE or broken.get(trouble.subject, ("outside",)) != ("outside",)
