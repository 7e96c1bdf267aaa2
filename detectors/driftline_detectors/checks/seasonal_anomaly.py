"""A KPI, a model's traffic or its mean output is not where it usually is at this time of the week.

`stats.seasonal` says how that is decided.
"""

from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

import numpy as np

from driftline_detectors.checks.base import CHECKS, About, Check
from driftline_detectors.checks.batch import Batch, ScopeKind
from driftline_detectors.checks.state import CheckState
from driftline_detectors.finding import Finding, Flags, Topic
from driftline_detectors.metrics import family
from driftline_detectors.stats import seasonal
from driftline_detectors.stats.seasonal.detector import SeasonalResult


class _Defaults(NamedTuple):
    budget: float
    """Its share of the source's false alerts."""
    min_effect: float
    rise_threshold: float = 1
    quiet_eves: bool = False


_DEFAULTS: dict[ScopeKind, _Defaults] = {
    "kpi": _Defaults(1, 0),
    "model": _Defaults(0.15, 0.1, 2, True),  # Its traffic. Mailings and busy Mondays bring more, and harm nobody.
    "segment": _Defaults(0.1, 0.1),  # Its mean output.
}


@dataclass
class SeasonalCheckState(CheckState):
    series: seasonal.SeasonalState = field(default_factory=seasonal.SeasonalState)


@CHECKS.register
class SeasonalAnomaly(Check[SeasonalCheckState]):
    name, title, rank = "seasonal_anomaly", "Seasonal pattern", 130
    budget = _DEFAULTS["model"].budget + _DEFAULTS["segment"].budget
    family, charts = "traffic", ("traffic", "output")
    scopes, state_type, uses_reference, has_impact = ("model", "kpi", "segment"), SeasonalCheckState, False, True

    def evaluate(self, state: SeasonalCheckState, batch: Batch) -> None:
        if (series := batch.series) is None:
            return
        usable = series.complete & series.typical & ~series.overdue  # One outage is one alert.
        if (teaching := usable & (series.times < series.learn_until)).any():
            self._feed(state, batch, teaching, learn_only=True)
        if (evaluated := usable & ~teaching).any():
            result = self._feed(state, batch, evaluated, learn_only=False)
            bands = np.array([result.low, result.high, result.expected, result.level])
            series.bands[:, evaluated], known = bands * series.length[evaluated], series.known[evaluated].tolist()
            for at, found in result.changes:
                state.observe(known[at], (), replace(found, measure=series.measure), series.subject)

    def warm_up(self, state: SeasonalCheckState, history: Batch) -> None:
        if series := history.series:
            state.series = seasonal.SeasonalState()
            self._feed(state, history, series.typical, learn_only=True)

    def _feed(self, state: SeasonalCheckState, batch: Batch, which: Flags, learn_only: bool) -> SeasonalResult:
        series, settings = batch.series, self._settings(batch)
        assert series
        points = series.times[which], (series.values / series.length)[which]
        return seasonal.evaluate_series(state.series, *points, settings, series.noise[which], learn_only=learn_only)

    def _settings(self, batch: Batch) -> seasonal.SeasonalSettings:
        assert batch.series
        options, own, defaults = batch.options, batch.options.check(self.name), _DEFAULTS[batch.scope]
        return seasonal.SeasonalSettings(
            batch.series.title,
            options.calendar.zone,
            options.calendar.holidays,
            options.direction or "both",
            defaults.budget * options.budget,
            defaults.min_effect if own.min_effect is None else own.min_effect,
            own.tolerance,
            defaults.rise_threshold,
            defaults.quiet_eves,
        )

    def status(self, state: SeasonalCheckState, batch: Batch) -> Finding:
        return seasonal.series_status(state.series, self._settings(batch))

    def dismiss(self, state: SeasonalCheckState, topic: Topic) -> None:
        seasonal.accept_level(state.series)

    def relearn(self, state: SeasonalCheckState) -> None:
        """A new normal has a weekly pattern of its own. An alert that was not accepted goes on by the old one."""
        if not state.breaches:
            state.series = seasonal.SeasonalState()

    def severity(self, alert: About) -> Literal["warning", "critical"]:
        """Critical for a KPI whose harmful direction is known, and for a fall in a model's traffic."""
        fell = _is_traffic(alert) and (alert.observed or 0) < sum(alert.expected or ()) / 2
        return "critical" if fell or alert.direction is not None else "warning"

    def headline(self, alert: About) -> str:
        if alert.subject is None:
            return self.title
        low, high = alert.expected or (-np.inf, np.inf)
        how = "below normal" if alert.observed is not None and alert.observed < low else "unusual"
        how = "above normal" if alert.observed is not None and alert.observed > high else how
        return f"{alert.subject.capitalize() if _is_traffic(alert) else alert.title or alert.subject} is {how}"


def _is_traffic(alert: About) -> bool:
    return alert.of_model and any(alert.subject == metric.name for metric in family("traffic"))
