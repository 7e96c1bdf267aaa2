"""Data that was due has not come. `stats.staleness` says how that is decided."""

import math
from dataclasses import dataclass, field

from driftline_detectors.checks.base import CHECKS, About, Check
from driftline_detectors.checks.batch import Arrivals, Batch
from driftline_detectors.checks.state import CheckState
from driftline_detectors.finding import Finding
from driftline_detectors.stats.staleness import StalenessSettings, StalenessState, evaluate_staleness, staleness_status


@dataclass
class NoDataState(CheckState):
    staleness: StalenessState = field(default_factory=StalenessState)


@CHECKS.register
class NoData(Check[NoDataState]):
    name, title, rank, budget = "no_data", "Data arriving", 10, 0.08
    family, charts, critical = "traffic", ("traffic",), True
    scopes, state_type, uses_reference, acceptable, outage = ("model", "kpi"), NoDataState, False, False, True

    def evaluate(self, state: NoDataState, batch: Batch) -> None:
        arrivals, series = batch.arrivals, batch.series
        if arrivals is None or series is None:
            return
        settings, outages = self._settings(batch, arrivals), []
        arrived = arrivals.times, arrivals.rows, arrivals.until
        for time, found in evaluate_staleness(state.staleness, *arrived, settings, arrivals.unwatched):
            if found.status == "ok":
                outages += [(breach.fired, time) for breach in state.breaches.values()]
            state.observe(time, (), found, series.subject)
        if series.additive:
            for first, last in outages + [(breach.fired, math.inf) for breach in state.breaches.values()]:
                series.overdue |= (series.known >= first) & (series.known < last)

    def warm_up(self, state: NoDataState, history: Batch) -> None:
        if arrivals := history.arrivals:
            state.staleness, settings = StalenessState(), self._settings(history, arrivals)
            evaluate_staleness(
                state.staleness, arrivals.times, arrivals.rows, arrivals.until, settings, learn_only=True
            )

    def status(self, state: NoDataState, batch: Batch) -> Finding:
        assert batch.arrivals
        if batch.arrivals.doubt:
            return Finding("unknown", batch.arrivals.doubt)
        return staleness_status(state.staleness, self._settings(batch, batch.arrivals))

    def _settings(self, batch: Batch, arrivals: Arrivals) -> StalenessSettings:
        options, share = batch.options, 1 if batch.scope == "kpi" else self.budget
        window, tolerance = None if arrivals.rows is None else options.window, options.check(self.name).tolerance
        calendar = options.calendar.zone, options.calendar.holidays
        return StalenessSettings(arrivals.noun, *calendar, share * options.budget, window, tolerance)

    def headline(self, alert: About) -> str:
        if "connector" in alert.labels:
            return f"{(alert.subject or '').capitalize()} are not being logged"
        return f"{'Predictions' if alert.of_model else alert.subject} stopped arriving"
