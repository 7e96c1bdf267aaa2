"""Data that was due has not come. `stats.staleness` decides that by whole windows, and `stats.stops` inside them."""

import math
from dataclasses import dataclass, field

import numpy as np

from driftline_detectors.checks.base import CHECKS, About, Check
from driftline_detectors.checks.batch import Arrivals, Batch
from driftline_detectors.checks.state import CheckState
from driftline_detectors.finding import Finding
from driftline_detectors.stats.staleness import StalenessSettings, StalenessState, evaluate_staleness, staleness_status
from driftline_detectors.stats.stops import Followed, StopSettings, StopState, follow_stops

_CUT = 0.01  # A window that lost more than this share of its time to an outage is not judged for its volume.


@dataclass
class NoDataState(CheckState):
    staleness: StalenessState = field(default_factory=StalenessState)
    stops: StopState = field(default_factory=StopState)


@CHECKS.register
class NoData(Check[NoDataState]):
    name, title, rank, budget = "no_data", "Data arriving", 10, 0.08
    family, charts, critical = "traffic", ("traffic",), True
    scopes, state_type, uses_reference, acceptable, outage = ("model", "kpi"), NoDataState, False, False, True

    def evaluate(self, state: NoDataState, batch: Batch) -> None:
        arrivals, series = batch.arrivals, batch.series
        if arrivals is None or series is None:
            return
        stopped, (state.stops, early, silences) = bool(state.stops.stop), self._follow_stops(state, batch, arrivals)
        places = np.searchsorted(arrivals.times, [time for time, found in early if found.status == "ok"])
        arrived, settings = (arrivals.times, arrivals.rows, arrivals.until), self._settings(batch, arrivals)
        resumed, outages = set(arrivals.times[places].tolist()), []
        late = evaluate_staleness(state.staleness, *arrived, settings, arrivals.unwatched, resumed=resumed)
        changes = [(time, False, found) for time, found in early] + [(time, True, found) for time, found in late]
        # Both find a long outage. It is one alert, which ends when the one that saw the rows stop sees them come back.
        for time, by_windows, found in sorted(changes, key=lambda change: change[:2]):
            stopped = stopped if by_windows else found.status == "breach"
            if found.status == "breach" and not state.breaches:
                state.observe(time, (), found, series.subject)
            elif found.status == "ok" and not stopped:
                # The window in which a model's rows came back is not whole either.
                outages += [(breach.fired, time + bool(arrivals.looks)) for breach in state.breaches.values()]
                state.resolve(time, (), found)
        if series.additive:
            for first, last in outages + [(breach.fired, math.inf) for breach in state.breaches.values()]:
                series.overdue |= (series.known >= first) & (series.known < last)
            for first, last in silences:
                lost = np.minimum(series.known, last) - np.maximum(series.times, first)
                series.overdue |= lost > _CUT * batch.options.window

    def look(self, state: NoDataState, batch: Batch) -> None:
        if batch.arrivals and batch.series:
            for time, found in self._follow_stops(state, batch, batch.arrivals).changes:
                if found.status == "ok" or not state.breaches:
                    state.observe(time, (), found, batch.series.subject)

    def _follow_stops(self, state: NoDataState, batch: Batch, arrivals: Arrivals) -> Followed:
        if not (looks := arrivals.looks):
            return Followed(state.stops, [], [])
        own, options = self._settings(batch, arrivals), batch.options
        lengths = options.window, looks.step
        settings = StopSettings(own.name, options.calendar, *lengths, own.budget, own.tolerance, looks.reference)
        blind = [*arrivals.unwatched, *looks.skipped]
        return follow_stops(state.stops, looks.steps, looks.until, settings, arrivals.times, blind)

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
        found = staleness_status(state.staleness, self._settings(batch, batch.arrivals))
        # Whole windows have not yet shown what a look inside the open one has.
        return Finding("ok", f"{batch.arrivals.noun} are arriving again") if found.status == "breach" else found

    def _settings(self, batch: Batch, arrivals: Arrivals) -> StalenessSettings:
        options, share = batch.options, 1 if batch.scope == "kpi" else self.budget
        window, tolerance = None if arrivals.rows is None else options.window, options.check(self.name).tolerance
        calendar = options.calendar.zone, options.calendar.holidays
        return StalenessSettings(arrivals.noun, *calendar, share * options.budget, window, tolerance)

    def headline(self, alert: About) -> str:
        if "connector" in alert.labels:
            return f"{(alert.subject or '').capitalize()} are not being logged"
        return f"{'Predictions' if alert.of_model else alert.subject} stopped arriving"
