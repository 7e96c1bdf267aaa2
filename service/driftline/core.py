"""One Driftline: its stores, its engine, and what owners can ask of it."""

import contextlib
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from driftline.alerting.lifecycle import CONNECTOR, Lifecycle
from driftline.alerting.notifier import Notifier
from driftline.alerting.triage import Triage
from driftline.config import Config, KpiConfig, ModelConfig
from driftline.config.schema import Storage
from driftline.domain.alerts import Action, Alert
from driftline.domain.episodes import Key
from driftline.domain.incidents import Incident, incidents_of
from driftline.domain.series import Series
from driftline.domain.sources import MAX_MODELS, Source
from driftline.domain.times import Clock, micros, wall_clock
from driftline.engine.acceptance import Acceptances
from driftline.engine.model.references import FEWEST_ROWS
from driftline.engine.monitor import Monitor
from driftline.engine.progress import Choice, Progress
from driftline.engine.root_cause.kpi import KpiAttribution
from driftline.engine.series import Selection, read_series
from driftline.engine.settings import SourceSettings
from driftline.engine.status import CheckStatus, SourceStatus
from driftline.engine.visitor import Visitor
from driftline.store.errors import LimitReached, StoreCorrupt, StoreUnavailable
from driftline.store.events import EventStore, Span
from driftline.store.state import Membership, StateStore
from driftline_detectors.checks import ranked_checks
from driftline_detectors.finding import Finding

_DELETED = Finding("ok", "deleted by its owner", resolution="archived")


class Driftline:
    def __init__(
        self,
        config: Config,
        data_dir: Path,
        clock: Clock = wall_clock,
        base_url: str | None = None,
        durable: bool = True,
    ) -> None:
        self.data_dir, self.clock = data_dir, clock
        self._served_at = base_url
        with contextlib.ExitStack() as opened:
            self.events, self.state = _open(config.storage, data_dir, durable, opened)
            self._settings = SourceSettings(config, self.state)
            self.membership = opened.enter_context(contextlib.closing(Membership(self.state)))
            self._opened = opened.pop_all()
        self.notifier = Notifier(self)
        self.triage = Triage(self.state, self.notifier, clock)
        self._lifecycle = Lifecycle(self.notifier)
        visitor = Visitor(self.events, self.state, self._lifecycle, self._settings)
        self.monitor = Monitor(visitor, self.membership, clock())
        self.acceptances = Acceptances(self.monitor, self.state, clock)

    @property
    def config(self) -> Config:
        return self._settings.config

    @property
    def base_url(self) -> str | None:
        return self.config.external_url or self._served_at

    def reconfigure(self, config: Config) -> None:
        self._settings.reconfigure(config)
        self.monitor.touch_all()

    def follow(self) -> None:
        """Learns of settings and marks that were changed through another replica."""
        self._settings.follow()

    def close(self) -> None:
        self.monitor.close()
        with self._opened, contextlib.suppress(StoreUnavailable):
            self.monitor.uptime.record(micros(self.monitor.uptime.when_stores_answer(self.clock)))

    def sources(self) -> list[Source]:
        return sorted({*self.events.newest(), *self._settings.sources()})

    def has_rows(self, source: Source) -> bool:
        return self.events.newest_seq(source) is not None

    def progress(self, source: Source) -> Progress:
        with self.state.read() as state:
            return Progress.of(state.sources.get(source).progress)

    def settings(self, model: str) -> ModelConfig:
        return self._settings.model(model)

    def settings_of(self, source: Source) -> ModelConfig | KpiConfig:
        return self._settings.of(source)

    def configure(self, model: str, block: dict[str, Any]) -> None:
        source = Source("model", model)
        stored = ModelConfig.model_validate(block).model_dump(mode="json", exclude_unset=True)
        with self._changing(source):
            if len({source, *(known for known in self.sources() if known.kind == "model")}) > MAX_MODELS:
                raise LimitReached(f"there are already {MAX_MODELS:,} models, which is the limit; delete one first")
            with self.state.write() as state:
                state.sources.set(source, settings=stored)
                state.sources.revise()

    def status(self, source: Source) -> SourceStatus:
        with self.state.read() as state:
            return _status(source, state.sources.get(source).status)

    def statuses(self) -> dict[Source, SourceStatus]:
        with self.state.read() as state:
            stored = state.sources.statuses()
        return {source: _status(source, stored.get(source)) for source in self.sources()}

    def choice(self, source: Source) -> Choice:
        with self.state.read() as state:
            return Choice.of(state.sources.get(source).choice)

    def series(
        self,
        source: Source,
        span: Span,
        names: str | Collection[str] | None = None,
        subject: str | None = None,
        slice: str | None = None,
    ) -> list[Series]:
        selection = Selection([names] if isinstance(names, str) else names or (), subject, slice)
        with self.state.read() as state:
            return read_series(state, source, span, selection)

    def incidents(
        self,
        *,
        sources: Collection[Source] | None = None,
        firing: bool | None = None,
        before: tuple[int, str] | None = None,
        limit: int | None = None,
    ) -> list[Incident]:
        """Newest first. With `sources`, each holds only their alerts."""
        with self.state.read() as state:
            alerts = state.alerts.of_incidents(state.alerts.incident_ids(sources, firing, before, limit), sources)
        return sorted(incidents_of(alerts), key=lambda incident: (incident.fired_at, incident.id), reverse=True)

    def incident(self, id: str, sources: Collection[Source] | None = None) -> Incident | None:
        with self.state.read() as state:
            # An incident is named after its first alert. If that has joined another, links to the old one follow it.
            first = state.alerts.get("al_" + id.removeprefix("in_"))
            alerts = state.alerts.of_incidents([id], sources)
            if not alerts and first and first.incident and (sources is None or first.source in sources):
                alerts = state.alerts.of_incidents([first.incident], sources)
        return next(iter(incidents_of(alerts)), None)

    def silenced(self, alerts: Iterable[Alert]) -> set[str]:
        """The ids of those that a silence covers at this moment."""
        with self.state.read() as state:
            matchers = [silence.matcher for silence in state.silences.active(micros(self.clock()))]
        return {alert.id for alert in alerts if any(matcher.matches(alert) for matcher in matchers)}

    def mark(self, alert: Alert, action: Action) -> None:
        """Marks an alert as false or expected, or takes the mark away."""
        with self._changing(alert.source), self.state.write() as state:
            state.actions.add(alert.source, alert, action)
            state.sources.revise()

    def report(self, source: Source, check: str, subject: str, connector: str, finding: Finding) -> None:
        """Raises, renews or ends an alert about a fault that a connector sees, such as responses that never come."""
        if finding.status == "breach" and source not in self.sources():
            self.configure(source.name, {})
        key, settings = Key(check, subject, ((CONNECTOR, connector),)), self.settings_of(source)
        with self.state.write() as state:
            self._lifecycle.report(state, source, settings, key, finding, micros(self.clock()))

    def owner_of(self, incident: Incident) -> str | None:
        owners = (self.settings_of(source).owner for source in (incident.lead.source, *incident.sources))
        return next(filter(None, owners), None)

    def links(self, kpi: str) -> list[dict[str, Any]]:
        """The models' series that the KPI has lately moved with, strongest first."""
        source = Source("kpi", kpi)
        until = self.status(source).judged_until or micros(self.clock())
        models = [known.name for known in self.events.newest() if known.kind == "model"]
        with self.state.read() as state:
            blame = KpiAttribution(state, source, self.config.kpi(kpi), models, self.settings)
            return [link.as_json() for link in blame.links(blame.candidates, until, until)]

    def delete(self, source: Source) -> None:
        with self._changing(source, pairing=True):
            with self.state.write() as state:
                self._lifecycle.close_all(state, source, _DELETED, micros(self.clock()))
                state.forget(source)
                state.sources.revise()
            self.events.delete(source)

    def accept(
        self, source: Source, since: int | None = None, by: str | None = None, comment: str | None = None
    ) -> list[Alert]:
        """Makes what the source does now its normal, and gives the alerts that this resolved."""
        return self.acceptances.accept(source, since, by, comment)

    def take_reference(self, model: str, span: Span) -> None:
        source = Source("model", model)
        rows = self.events.count(source, span) if self.has_rows(source) else 0
        if rows < FEWEST_ROWS:
            raise ValueError(f"that range holds {rows} predictions, and a reference needs {FEWEST_ROWS}")
        with self.monitor.one_request, self.monitor.holding(source), self.acceptances.choosing(source) as choice:
            now = micros(self.clock())
            choice.range, choice.range_chosen_at = (span[0], min(span[1], now)), now

    @contextlib.contextmanager
    def _changing(self, source: Source, pairing: bool = False) -> Iterator[None]:
        with self.monitor.holding(source, pairing=pairing):
            self.monitor.touch(source)
            try:
                yield
            finally:
                self._settings.follow()


def _open(
    storage: Storage, data_dir: Path, durable: bool, opened: contextlib.ExitStack
) -> tuple[EventStore, StateStore]:
    if storage.events and storage.state:
        from driftline.store.clickhouse import open_events

        state = opened.enter_context(contextlib.closing(StateStore(storage.state.get_secret_value())))
        return opened.enter_context(contextlib.closing(open_events(storage.events.get_secret_value(), state))), state
    try:
        data_dir.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise StoreUnavailable(f"{data_dir}: {error.strerror}") from None
    # The event store's lock keeps a second process out of both.
    events = opened.enter_context(contextlib.closing(EventStore(data_dir / "events.duckdb")))
    path = data_dir / "state.sqlite"
    # SQLite takes an empty file for a new database, which would silently drop every setting, alert and silence.
    if path.exists() and not path.stat().st_size and events.newest():
        raise StoreCorrupt(str(path), "the file is empty")
    return events, opened.enter_context(contextlib.closing(StateStore(path, durable)))


def _status(source: Source, stored: dict[str, Any] | None) -> SourceStatus:
    checks = [check.name for check in (ranked_checks() if source.kind == "model" else ranked_checks("kpi"))]
    waiting = dict.fromkeys(checks, CheckStatus("unknown", "not evaluated yet"))
    return SourceStatus.of(stored) if stored else SourceStatus(waiting)
