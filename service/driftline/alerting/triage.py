"""What responders do: acknowledge, silence and retry. Each action and its messages are stored in one transaction."""

import uuid
from dataclasses import dataclass

from driftline.alerting.notifier import Notifier
from driftline.domain.alerts import Action, Matcher, Silence
from driftline.domain.incidents import Incident
from driftline.domain.times import Clock, micros
from driftline.store.state import Delivery, State, StateStore


@dataclass(frozen=True)
class Triage:
    _state: StateStore
    _notifier: Notifier
    _clock: Clock

    def acknowledge(self, incident: Incident, by: str | None = None, comment: str | None = None) -> None:
        now = micros(self._clock())
        with self._state.write() as state:
            for alert in incident.current:
                state.actions.add(alert.source, alert, Action("acknowledged", now, by, comment))
            self._notifier.notify(state, incident.current, now)

    def silence(self, matcher: Matcher, until: int, by: str | None = None, comment: str | None = None) -> Silence:
        now = micros(self._clock())
        silence = Silence(f"si_{uuid.uuid4().hex[:20]}", matcher, now, until, by, comment)
        with self._state.write() as state:
            state.silences.add(silence)
            self._notifier.catch_up(state, now)
        return silence

    def end_silence(self, silence: Silence, by: str | None = None) -> None:
        now = micros(self._clock())
        with self._state.write() as state:
            state.silences.end(silence.id, now, by)
            covering = [other.matcher for other in state.silences.active(now)]
            for alert in state.alerts.find(firing=True):
                if alert.silenced and silence.matcher.matches(alert) and not any(m.matches(alert) for m in covering):
                    state.actions.add(alert.source, alert, Action("unsilenced", now, by))
            self._notifier.catch_up(state, now)

    def retry(self, state: State, delivery: Delivery) -> None:
        now = micros(self._clock())
        state.outbox.retry(delivery, now)
        self._notifier.catch_up(state, now)  # A silence holds a retried message like any other.

    def catch_up(self) -> None:
        """Sends what is due although no alert has changed: a silence has expired, or the config has a new route."""
        with self._state.write() as state:
            self._notifier.catch_up(state, micros(self._clock()))
