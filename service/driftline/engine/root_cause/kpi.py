"""Relates a KPI to the models: which ones it moves with, and which changed when it did."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from driftline.config import KpiConfig, ModelConfig
from driftline.domain.alerts import Alert
from driftline.domain.episodes import Episode
from driftline.domain.incidents import Incident
from driftline.domain.series import Series
from driftline.domain.sources import Source
from driftline.domain.times import DAY, HOUR, SECOND
from driftline.engine.root_cause.events import Cause, lead_time
from driftline.engine.series import Selection, read_series
from driftline.store.events import Span
from driftline.store.state import State
from driftline_detectors.finding import Floats
from driftline_detectors.metrics import family
from driftline_detectors.root_cause.links import LaggedCorrelation, find_link, residuals
from driftline_detectors.stats.calendar import Calendar
from driftline_detectors.wording import duration, moment, number

_MOST_SERIES, _MOST_MODELS = 12, 20  # So many series of so many models are searched for links,
_MOST_STEPS, _LONGEST = 28 * 24, 400 * DAY  # over so many steps before the onset, within this time.
_MOST_NAMED = 3  # Models that an alert names.
_OFF_COURSE = 4.0  # Deviations by which a linked series must have left its seasonal pattern.
_UNTIED_WINDOWS = 3  # An unrelated model's alert counts only if it began at most so many windows before the KPI's.


@dataclass(frozen=True)
class ModelLink:
    model: str
    series: Series
    link: LaggedCorrelation
    step: int
    departure: float
    """Its distance from its seasonal pattern since the onset, in the direction that would raise the KPI."""

    @property
    def detail(self) -> str:
        name = self.series.name.replace("_", " ") + (f" of class {self.series.subject}" if self.series.subject else "")
        lag = f", {duration(self.link.lag * self.step / SECOND)} later" if self.link.lag else ""
        way = "with" if self.link.correlation > 0 else "against"
        return f"the KPI usually moves {way} its {name}{lag} (correlation {self.link.correlation:.2f}, seasons aside)"

    def as_json(self) -> dict[str, Any]:
        names = {"model": self.model, "series": self.series.name, "subject": self.series.subject}
        values = {"lag_seconds": self.link.lag * self.step // SECOND, "correlation": self.link.correlation}
        return names | values | {"points": self.link.points, "detail": self.detail}


@dataclass(frozen=True)
class KpiAttribution:
    state: State
    kpi: Source
    settings: KpiConfig
    models: Collection[str]
    settings_of: Callable[[str], ModelConfig]

    @property
    def candidates(self) -> list[str]:
        """The models that claim this KPI or, if none does, all that claim no other."""
        claims = {model: self.settings_of(model).kpis for model in sorted(self.models)}
        own = [model for model, kpis in claims.items() if self.kpi.name in kpis]
        return own or [model for model, kpis in claims.items() if not kpis]

    def causes(self, episode: Episode, until: int) -> list[Cause]:
        """A model is named only if it changed too: by an alert of its own, or in a series that the KPI follows."""
        start, candidates, window = episode.started_at, self.candidates, self.settings.step
        if not candidates:
            return []
        nearby = self.state.alerts.begun_between(start - lead_time(window), min(until, start + lead_time(window)))
        nearby = [a for a in nearby if a.model in candidates and a.fired_at <= until and _fits(a, episode, window)]
        found = self.links(list(dict.fromkeys([*(alert.source.name for alert in nearby), *candidates])), start, until)
        changed: dict[str, list[Alert]] = {}
        for alert in nearby:
            model = alert.source.name
            # With nothing else to tie them, a fault that did the KPI no harm for hours is likelier to be chance.
            tied = self.kpi.name in self.settings_of(model).kpis or any(link.model == model for link in found)
            if tied or start - alert.started_at <= _UNTIED_WINDOWS * max(window, self.settings_of(model).step):
                changed.setdefault(model, []).append(alert)
        links: dict[str, ModelLink] = {}
        fell = (episode.finding.observed or 0) < sum(episode.finding.expected or ()) / 2
        for link in found:
            if link.departure * (-1 if fell else 1) >= _OFF_COURSE:
                links.setdefault(link.model, link)

        def likelihood(model: str) -> float:
            gaps = [abs(alert.started_at - start) / lead_time(window) for alert in changed.get(model, [])]
            return (2 - min(gaps) if gaps else 0) + (2 * abs(links[model].link.correlation) if model in links else 0)

        ranked = sorted(dict.fromkeys([*changed, *links]), key=likelihood, reverse=True)[:_MOST_NAMED]
        return [self._cause(model, changed.get(model, []), links.get(model)) for model in ranked]

    def links(self, models: list[str], onset: int, until: int) -> list[ModelLink]:
        """Strongest first. Only the weeks before the `onset` count: one shared event would link any two series."""
        models, found = models[:_MOST_MODELS], []
        reach = max((_MOST_STEPS * max(self.settings_of(model).step, HOUR) for model in models), default=0)
        own = read_series(self.state, self.kpi, (onset - min(reach, _LONGEST), until + 1), Selection())
        times = [point.time for series in own for point in series.points]
        for model in models if len(times) > 1 else ():
            step = max(self.settings_of(model).step, int(np.median(np.diff(times))), HOUR)
            span = (onset - _MOST_STEPS * step, max(until, onset) + 1)
            hours = Calendar(self.settings.zone).places((np.arange(*span, step) + step // 2) / SECOND)[0]
            hours = hours if step < DAY else hours // 24 * 24
            kpi = residuals(_on_grid(own[0], span, step), hours, _MOST_STEPS)
            every = self._series_of(model, span)
            for series in every:
                left = residuals(_on_grid(series, span, step), hours, _MOST_STEPS)
                if link := find_link(kpi[:_MOST_STEPS], left[:_MOST_STEPS], len(models) * len(every)):
                    since = left[_MOST_STEPS - link.lag :]
                    departure = float(np.nanmedian(since)) if np.isfinite(since).any() else 0.0
                    found.append(ModelLink(model, series, link, step, departure * np.sign(link.correlation)))
        return sorted(found, key=lambda found: -abs(found.link.correlation))

    def _series_of(self, model: str, span: Span) -> list[Series]:
        """Its traffic, its outputs and its main metric of quality."""
        metrics = [m for m in family("traffic", "output", "class_mix", "quality") if m.basis == "rows" or m.is_main]
        found = read_series(self.state, Source("model", model), span, Selection([m.name for m in metrics]))
        chosen = []
        for metric in metrics:
            own = [series for series in found if series.name == metric.name]
            chosen += own[1:] if len(own) == 2 else own  # Of two classes, one mirrors the other.
        return chosen[:_MOST_SERIES]

    def _cause(self, model: str, alerts: list[Alert], link: ModelLink | None) -> Cause:
        evidence, cause = [], {"kind": "model", "name": model}
        if alerts:
            lead = Incident("", alerts).lead
            began = moment(lead.started_at / SECOND, self.settings.zone)
            evidence.append(f"it has had an alert of its own from {began}: {lead.summary}")
            cause["alert"] = lead.id
        if link:
            evidence.append(f"{link.detail}, and that series has left its usual course")
        detail = f"{model} changed at the same time, which is association and not proof; {'; '.join(evidence)}"
        return cause | {"detail": detail}


def impact_of(state: State, kpi: Source, settings: KpiConfig, episode: Episode, end: int) -> tuple[float, str] | None:
    """How far the KPI has been from what was expected: in all if it is a sum or a count, or else on average.

    The points themselves cannot show that they add up: a latency of 200 looks just like 200 orders.
    """
    found = read_series(state, kpi, (episode.started_at, end + 1), Selection())
    points = [point for series in found for point in series.points if point.expected is not None]
    if not points:
        return None
    values, expected, low, high = np.array([(p.value, p.expected, p.low, p.high) for p in points], float).T
    adds_up = settings.aggregate in ("sum", "count")
    # The normal points that prove a recovery would dilute an average.
    lasted = len(points) - int(((values < low) | (values > high))[::-1].argmax())
    gap = float((values - expected).sum() if adds_up else (values - expected)[:lasted].mean())
    side, since = "below" if gap < 0 else "above", f" since {moment(episode.started_at / SECOND, settings.zone)}"
    since = " since then" if since.strip() in episode.finding.summary else since
    amount = f"about {number(float(f'{abs(gap):.2g}'))} {side} normal"
    return (gap, f"{amount} {'in all' if adds_up else 'on average'}{since}") if np.isfinite(gap) else None


def _fits(alert: Alert, episode: Episode, window: int) -> bool:
    """A cause does not begin after its effect, nor end before it."""
    lasted = alert.resolved_at is None or alert.resolved_at >= episode.started_at
    return lasted and alert.started_at <= max(episode.fired_at, episode.started_at + window - 1)


def _on_grid(series: Series, span: Span, step: int) -> Floats:
    times, values = np.array([(point.time, point.value) for point in series.points]).T
    means = pd.Series(values).groupby((times.astype(np.int64) - span[0]) // step).mean()
    return np.asarray(means.reindex(range(len(range(*span, step)))), float)
