"""The running service as routes see it: the core, and what this process has done since it started."""

import contextlib
import threading
from collections import Counter
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import datetime
from typing import Annotated, Any

import structlog
from fastapi import Depends, HTTPException, Request

from driftline.alerting.dispatcher import Dispatcher
from driftline.alerting.heartbeat import Heartbeat
from driftline.api.access import Caller
from driftline.api.incident_view import incident_view
from driftline.api.pairing import EVENTS, Pairing
from driftline.config.wording import choices
from driftline.core import Driftline
from driftline.domain.alerts import Alert
from driftline.domain.incidents import Incident
from driftline.domain.sources import Source
from driftline.domain.times import micros
from driftline.engine.scheduler import Background
from driftline.maintenance.retention import upkeep
from driftline.store.errors import StoreUnavailable

log = structlog.get_logger()


class Service:
    def __init__(self, core: Driftline) -> None:
        self.core = core
        self.dispatcher = Dispatcher(core.state, core.membership, lambda: core.config.notify, core.clock)
        self.dialect = core.config.dialect
        self.config_ok = True
        """False while the config file holds something that could not be applied, and the last good one runs."""
        self.parsers = ThreadPoolExecutor(2, "parser")
        """Few, since a body takes many times its size while it is parsed; and apart, so that reads never wait."""
        self.probes = ThreadPoolExecutor(4, "probe")
        self.scrapes = ThreadPoolExecutor(2, "scrape")
        """Each has threads of its own, so that neither waits for a read, nor a probe for a scrape."""
        self.stopping = threading.Event()
        self.loading = False
        """While set, the service works but does not call itself ready."""
        self.started_at = core.clock()
        self.evaluated_at: float | None = None
        """The moment, in Unix seconds, for which the last complete evaluation was made."""
        self.succeeded_at: float | None = None
        """The same, for the last one in which no source failed."""
        self.evaluation_errors = 0
        self._failing = False
        self._turned_away = 0
        self._known: Collection[Source] = ()
        self.rows: Counter[tuple[str | None, str, str]] = Counter()
        """By model, kind and outcome."""
        self._counting = threading.Lock()
        self._heartbeat = Heartbeat()
        self.pairing = Pairing(core, self.count)
        self.background = Background(self._take_turn)

    def evaluate(self, *, scheduled: bool = False) -> list[Source]:
        """Gives the sources that failed. If `scheduled`, it leaves slow work to the background."""
        core = self.core
        try:
            now = core.monitor.uptime.when_stores_answer(core.clock)
            self.pairing.settle(scheduled)
            failed = core.monitor.tick(now, self.background.add) if scheduled else core.monitor.evaluate(now)
            if not scheduled or core.membership.is_mine("catching up"):
                core.triage.catch_up()
        except Exception:
            self.evaluation_errors += 1
            raise
        self.evaluation_errors += len(failed)
        self.evaluated_at = max(now.timestamp(), self.evaluated_at or 0)  # Rounds may overlap.
        # A source that failed rests for a while, and an evaluation that passes it by is no success.
        self._failing = bool(failed) or (self._failing and any(s.error for s in self.core.statuses().values()))
        if not self._failing:
            self.succeeded_at = self.evaluated_at
        return failed

    def tick(self) -> None:
        with _logging_failure():
            self.evaluate(scheduled=True)

    def _take_turn(self, source: Source) -> None:
        succeeded = False
        with _logging_failure():
            succeeded = self.core.monitor.take_turn(source, self.core.clock())
        if not succeeded:
            self.evaluation_errors += 1
            self._failing = True

    def beat(self) -> None:
        core = self.core
        if not core.config.heartbeat or not core.membership.is_mine("heartbeat"):
            return
        with contextlib.suppress(StoreUnavailable):  # This replica speaks for the others' sources too.
            if not (core.state.shared and any(status.error for status in core.statuses().values())):
                self._heartbeat.beat(core.config.heartbeat, self.succeeded_at, core.clock())

    def upkeep(self) -> None:
        if self.core.membership.is_mine("upkeep"):
            upkeep(self.core, self.stopping)

    def watch_stores(self, turned_away: int) -> None:
        """`turned_away` is how many requests with rows have got a 503 so far. A store may answer, yet take nothing."""
        core, before, self._turned_away = self.core, self._turned_away, turned_away
        if turned_away > before:
            core.monitor.uptime.interrupt()
        with contextlib.suppress(StoreUnavailable):
            core.monitor.uptime.record(micros(core.monitor.uptime.when_stores_answer(core.clock)))
            self._known = core.events.newest()

    def stop(self) -> None:
        self.stopping.set()
        self.core.monitor.stop()

    def count(self, model: str | None, kind: str, **outcomes: int) -> None:
        # Names that never became a model are counted together, or any sender could make series without end.
        known = self._known if self.core.state.shared else self.core.events.newest()  # Asks no server.
        stored = kind != EVENTS and outcomes.get("accepted")
        owner = model if model and (stored or Source("model", model) in known) else None
        with self._counting:
            self.rows.update({(owner, kind, outcome): rows for outcome, rows in outcomes.items()})

    def existing(self, source: Source) -> Source:
        if not self.core.has_rows(source) and source not in self.core.sources():
            raise HTTPException(404, f"there is no {'model' if source.kind == 'model' else 'KPI'} {source.name!r}")
        return source

    def watched_slice(self, model: str, name: str | None) -> str | None:
        """The name that a `slice` parameter gives, or None for the whole model."""
        if name and name not in (slices := self.core.settings(model).slices):
            raise HTTPException(404, f"the model has no slice '{name}'; {choices(name, sorted(slices), 'slices')}")
        return name or None

    def alert(self, caller: Caller, id: str) -> Alert:
        with self.core.state.read() as state:
            alert = state.alerts.get(id)
        if alert is None or not caller.sees(alert.model):
            raise HTTPException(404, "there is no such alert")
        return alert

    def incident(self, caller: Caller, id: str) -> Incident:
        if (incident := self.core.incident(id, caller.sources)) is None:
            raise HTTPException(404, "there is no such incident")
        return incident

    def shown_incident(self, caller: Caller, incident: Incident) -> dict[str, Any]:
        seen = replace(incident, alerts=[self.seen_by(caller, alert) for alert in incident.alerts])
        return incident_view(self.core, caller, seen)

    def shown(self, caller: Caller, alert: Alert) -> dict[str, Any]:
        return self.seen_by(caller, alert).as_json(self.core.base_url)

    def seen_by(self, caller: Caller, alert: Alert) -> Alert:
        """Without the causes that the caller could not have read elsewhere, such as an event that names no model."""

        def visible(cause: dict[str, Any]) -> bool:
            if cause["kind"] != "event":
                return cause["kind"] != "model" or caller.sees(cause["name"])
            time = micros(datetime.fromisoformat(cause["time"]))
            events = self.core.events.events((time, time + 1)).to_pylist()
            return any(event["text"] == cause["name"] and caller.sees(event["model"]) for event in events)

        return alert if caller.models is None else replace(alert, causes=list(filter(visible, alert.causes)))

    def delete(self, source: Source) -> None:
        self.core.delete(source)
        for key in [key for key in list(self.rows) if source == ("model", key[0])]:
            del self.rows[key]


@contextlib.contextmanager
def _logging_failure() -> Iterator[None]:
    try:
        yield
    except StoreUnavailable as error:
        log.error("evaluation failed", reason=str(error))
    except Exception:
        log.exception("evaluation failed")


async def _running(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


Running = Annotated[Service, Depends(_running)]
