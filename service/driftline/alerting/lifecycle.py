"""Keeps the stored alerts in step with the episodes that the checks found, and decides which are sent.

Evaluating the same windows again may find an episode a little earlier, or not at all. People have already been
notified, so an alert is never deleted or sent twice: it is matched to the episode that overlaps it, or withdrawn.
"""

from dataclasses import dataclass, replace
from typing import Protocol

from driftline.alerting.grouping import incident_of, regrouped
from driftline.alerting.notifier import Notifier
from driftline.config import KpiConfig, SourceConfig
from driftline.domain.alerts import Alert, alert_id
from driftline.domain.episodes import Episode, Key
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, HOUR, SECOND
from driftline.store.state import State
from driftline_detectors.finding import Finding

STALE_AFTER = 48 * HOUR
"""Nobody is notified of an alert that resolved this long before its data arrived."""
CONNECTOR = "connector"
"""The label of an alert that a connector raises and ends. Evaluations leave it alone."""
_WITHDRAWN = Finding("ok", "late data or a change of settings took away the evidence", resolution="withdrawn")


class EvaluationRun(Protocol):
    arrived: int
    """When the evaluated data began to arrive."""
    seen_until: int
    """How far earlier runs had evaluated."""
    rebuilt: bool
    """Whether it evaluated the history again. Nobody is notified of what it finds there."""
    keep_past: bool
    """Whether episodes that ended before `seen_until` may become new alerts."""


@dataclass(frozen=True)
class Lifecycle:
    notifier: Notifier

    def reconcile(
        self,
        state: State,
        source: Source,
        settings: SourceConfig,
        episodes: list[Episode],
        run: EvaluationRun,
        now: int,
    ) -> None:
        """`episodes` are those that the run closed, and all that are open."""
        stored = state.alerts.open_since(source, min((episode.started_at for episode in episodes), default=FOREVER))
        stored = [alert for alert in stored if CONNECTOR not in alert.labels]
        episodes = sorted(episodes, key=lambda episode: episode.fired_at)
        changes: list[Alert] = []
        to_send: list[Alert] = []
        # An alert whose labels fit an episode exactly has the first claim on it.
        keys = {episode.key for episode in episodes}
        for alert in sorted((a for a in stored if a.resolved_at is None), key=lambda alert: alert.key not in keys):
            current = _episode_of(alert, episodes, run.seen_until)
            if current:
                episodes.remove(current)
                changed = _updated(alert, current, settings)
                changed = replace(changed, incident=regrouped(state, changed))
            else:
                changed = _resolved(alert, min(run.seen_until, now), _WITHDRAWN)
            if changed != alert:
                state.alerts.save(changed)
            if (changed.state, changed.severity, changed.incident) != (alert.state, alert.severity, alert.incident):
                changes += [alert, changed]
        for episode in episodes:
            earlier = [alert for alert in stored if episode.fired_at <= run.seen_until and _overlap(alert, episode)]
            past = episode.resolved_at is not None and episode.resolved_at <= run.seen_until
            if episode.resolved_at is not None and (earlier or (past and not run.keep_past)):
                continue
            # Late data may show that a resolved fault goes on. A new alert then fires from the old one's end.
            fired_at = max([episode.fired_at, *(alert.resolved_at or 0 for alert in earlier)])
            while state.alerts.get(alert_id(source, episode.key, fired_at)):
                fired_at += SECOND
            stale = episode.resolved_at is not None and episode.resolved_at < run.arrived - STALE_AFTER
            alert = _new(source, episode, fired_at, settings, notified=not stale and not (past and run.rebuilt))
            alert = replace(alert, incident=incident_of(state, alert, settings.step))
            state.alerts.save(alert)
            to_send += [alert] if alert.notified else []
        self.notifier.notify(state, changes, now, to_send)

    def report(self, state: State, source: Source, settings: SourceConfig, key: Key, found: Finding, now: int) -> None:
        """Opens, updates or resolves an alert from a connector, which sees faults that leave no rows to evaluate."""
        old = next((alert for alert in state.alerts.find(sources=[source], firing=True) if alert.key == key), None)
        if settings.archived or not settings.check(key.check).enabled:
            found = _WITHDRAWN
        if found.status == "breach":
            started = now if found.since is None else min(now, round(found.since * SECOND))
            episode = Episode(key.check, key.subject, started, now, found, labels=key.labels)
            new = _updated(old, episode, settings) if old else _new(source, episode, now, settings, notified=True)
            state.alerts.save(new := replace(new, incident=new.incident or incident_of(state, new, settings.step)))
            self.notifier.notify(state, [old, new] if old else [], now, [] if old else [new])
        elif found.status == "ok" and old:
            state.alerts.save(_resolved(old, now, found))
            self.notifier.notify(state, [old], now)

    def close_all(self, state: State, source: Source, ending: Finding, now: int) -> None:
        firing = state.alerts.find(sources=[source], firing=True)
        for alert in firing:
            state.alerts.save(_resolved(alert, now, ending))
        self.notifier.notify(state, firing, now)


def _episode_of(alert: Alert, episodes: list[Episode], seen_until: int) -> Episode | None:
    """The episode that a firing alert now stands for."""
    same = [episode for episode in episodes if _same_fault(alert, episode) and _end(episode) >= alert.fired_at]
    same = [episode for episode in same if episode.key == alert.key] or same
    known = [episode for episode in same if episode.fired_at <= seen_until]
    return known[-1] if known else next((episode for episode in same if episode.started_at <= alert.fired_at), None)


def _same_fault(alert: Alert, episode: Episode) -> bool:
    """A fault stays the same alert when a new setting, such as a version's own reference, adds or removes a label."""
    old, new = set(alert.key.labels), set(episode.labels)
    return (alert.check, alert.subject) == (episode.check, episode.subject) and (old <= new or new <= old)


def _end(event: Alert | Episode) -> int:
    return FOREVER if event.resolved_at is None else event.resolved_at


def _overlap(alert: Alert, episode: Episode) -> bool:
    return _same_fault(alert, episode) and alert.started_at <= _end(episode) and episode.started_at <= _end(alert)


def _new(source: Source, episode: Episode, fired_at: int, settings: SourceConfig, notified: bool) -> Alert:
    identity = (alert_id(source, episode.key, fired_at), source, episode.check, episode.subject)
    alert = Alert(*identity, "warning", episode.started_at, fired_at, None, "", None, None, notified=notified)
    return _updated(alert, episode, settings)


def _updated(alert: Alert, episode: Episode, settings: SourceConfig) -> Alert:
    found = episode.finding
    impact = episode.impact[0] if episode.impact else None
    summary = f"{found.summary}; {episode.impact[1]}" if episode.impact else found.summary
    alert = replace(alert, summary=summary, observed=found.observed, expected=found.expected)
    alert = replace(alert, causes=episode.causes, examples=episode.examples, impact=impact, labels=dict(episode.labels))
    about = alert.about(settings.direction if isinstance(settings, KpiConfig) else None)
    usual = "critical" if found.critical else alert.definition.severity(about)
    alert = replace(alert, severity=settings.check(alert.check).severity or usual)
    return alert if episode.resolved_at is None else _resolved(alert, episode.resolved_at, episode.ending or _WITHDRAWN)


def _resolved(alert: Alert, time: int, ending: Finding) -> Alert:
    resolved_at = max(time, alert.fired_at)
    return replace(alert, resolved_at=resolved_at, resolution=ending.resolution, resolution_summary=ending.summary)
