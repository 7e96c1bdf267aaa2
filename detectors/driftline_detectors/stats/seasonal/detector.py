"""Evaluates a series a point at a time, and turns each anomaly into one alert."""

import math
from dataclasses import dataclass, field
from datetime import UTC, date, datetime
from itertools import accumulate
from operator import mul
from statistics import fmean

import numpy as np

from driftline_detectors.finding import Finding, Floats
from driftline_detectors.stats.seasonal import tuning
from driftline_detectors.stats.seasonal.forecast import DaylightSaving, Forecast, days_to_learn, forecast_day
from driftline_detectors.stats.seasonal.history import Anomaly, AnomalySpan, Observation, SeriesHistory
from driftline_detectors.stats.seasonal.tuning import DAY, LARGEST_SCORE, SOFT_CLIP, SPANS, SeasonalSettings
from driftline_detectors.wording import counted, duration, moment, numbers

Band = tuple[float, float]

_LARGEST = 1e100  # Values stop here, so that no sum or ratio overflows.
_NO_BAND = (math.nan,) * 4
_RISES = len(SPANS)  # Where the rises begin, in a list with an entry for each threshold.


@dataclass
class SeasonalState:
    history: SeriesHistory = field(default_factory=SeriesHistory)
    seen: int = 0
    day: int | None = None
    """The local day that the forecast is for."""
    forecast: Forecast | None = None
    recent: list[Observation] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    """The score of each recent point, softly clipped for use in means."""
    anomaly: Anomaly | None = None
    accepted: Anomaly | None = None
    moves: list[tuple[float, float]] = field(default_factory=list)
    """An accepted level is still measured for a while. Until then, the band takes in each way of getting to it."""
    latest: tuple[float, float, float] | None = None
    """The last value and its band, if it was evaluated."""
    daylight_saving: DaylightSaving = field(default_factory=DaylightSaving)

    def open(self, rising: bool, span: int, thresholds: list[float]) -> None:
        """The change began where the run of scores up to now is at its most significant."""
        totals = accumulate(score if rising else -score for score in reversed(self.scores[-2 * span :]))
        length = max(enumerate(totals, 1), key=lambda run: run[1] / math.sqrt(run[0]))[0]
        first = self.recent[-length]
        lasted = AnomalySpan(first.clock, first.clock, thresholds, [0.0] * len(thresholds))
        # A series that relapses within a day must stay calm for longer, or it would page again and again.
        relapse = any(first.clock - past.end < DAY for past in self.history.anomalies[-1:])
        calm_needed = tuning.RELAPSE_CALM_POINTS if relapse else tuning.CALM_POINTS
        self.anomaly = Anomaly(rising, first.time, lasted, self.recent[-length:-1], calm_needed)

    def settle(self, anomaly: Anomaly) -> None:
        anomaly.move_level(self.history, self.forecast is not None and self.forecast.seasonal)
        self.accepted, self.moves, self.day = None, [], None
        self.close()

    def close(self) -> None:
        # The points of an anomaly that is over must not raise the next one.
        self.anomaly, self.recent, self.scores = None, [], []


@dataclass(frozen=True)
class SeasonalResult:
    """One value for each point, NaN while learning. The seasonal part is `expected - level`."""

    expected: Floats
    low: Floats
    high: Floats
    level: Floats
    changes: list[tuple[int, Finding]]
    """By index of point: a breach as an anomaly opens or worsens, and an ok as it closes."""


def evaluate_series(
    state: SeasonalState,
    times: Floats,
    values: Floats,
    settings: SeasonalSettings,
    noise: Floats | None = None,
    *,
    learn_only: bool = False,
) -> SeasonalResult:
    """Compares new points with the same time on similar days, and advances the state.

    A seasonal median with a robust spread, after Hochenbaum, Vallis and Kejariwal (2017), "Automatic Anomaly
    Detection in the Cloud Via Statistical Learning". Their test over a whole series is replaced by thresholds learned
    from the series' own daily extremes. Misses slow decay, because the level follows it down, and knows no monthly or
    yearly pattern.

    Times must rise, and values be finite. `noise` is a standard error for each point, which its spread never goes
    under. How the series is split between calls makes no difference.

    >>> hours = np.arange(30 * 24)
    >>> orders = 100 - 40 * np.cos(hours * np.pi / 12) + np.random.default_rng(1).normal(0, 2, len(hours))
    >>> orders[-12] = 61
    >>> result = evaluate_series(SeasonalState(), 3600.0 * hours, orders, SeasonalSettings("orders"))
    >>> [finding.status for _, finding in result.changes]
    ['breach', 'ok']
    >>> result.changes[0][1].summary
    'orders fell to 61, where 131 to 148 is usual for a Friday at 12:00'
    """
    errors = np.zeros(len(times)) if noise is None else np.fmin(np.fmax(noise, 0), _LARGEST)
    points = zip(times.tolist(), np.clip(values, -_LARGEST, _LARGEST).tolist(), errors.tolist(), strict=True)
    detector = _Detector(state, settings, learn_only)
    results = [detector.add(*point) for point in points]
    expected, low, high, level = np.array([band for band, _ in results], float).reshape(-1, 4).T.copy()
    return SeasonalResult(expected, low, high, level, [(at, found) for at, (_, found) in enumerate(results) if found])


def series_status(state: SeasonalState, settings: SeasonalSettings) -> Finding:
    """How the series stands after its last point."""
    if state.anomaly and state.anomaly.finding:
        return state.anomaly.finding
    if state.latest:
        return _in_band("at", state.latest[0], state.latest[1:], settings)
    if not len(clock := state.history.table()[0]):
        return Finding("unknown", f"learning: no {settings.name} data yet; needs 2 days, or 14 of a daily series")
    days = max(days_to_learn(clock), 1)
    return Finding("unknown", f"learning: needs about {counted(days, 'more day')} of {settings.name} data")


def accept_level(state: SeasonalState) -> None:
    """Takes the present level as normal. The open anomaly closes without a finding."""
    if anomaly := state.anomaly:
        state.accepted, state.moves = anomaly, state.moves + anomaly.moves()
        anomaly.count, anomaly.age = 0, 0.0
        state.close()


class _Detector:
    def __init__(self, state: SeasonalState, settings: SeasonalSettings, learn_only: bool) -> None:
        self.state, self.settings, self.learn_only = state, settings, learn_only
        self.scales = [settings.tolerance] * _RISES + [settings.tolerance * settings.rise_threshold] * _RISES

    def add(self, time: float, value: float, error: float) -> tuple[tuple[float, ...], Finding | None]:
        """Gives the point's expected value, band and level, and any finding."""
        state, settings, clocks = self.state, self.settings, self.state.daylight_saving
        clock = self._move_to(time)
        state.history.add(clock, value, error)
        state.seen += 1
        forecast, state.latest = state.forecast, None
        expected, least, most, spread = forecast.at(clock) if forecast else _NO_BAND
        if forecast is None or most == math.inf:
            return _NO_BAND, None
        if clocks.change and time < clocks.until:
            least, most = clocks.try_both(time, value, forecast)
        if settings.quiet_eves and clock % DAY >= tuning.EVE_FROM and _date(clock + DAY) in settings.holidays:
            least *= tuning.HOLIDAY_SHARE
        spread, step = max(spread, error), forecast.step
        elapsed = min(time - state.recent[-1].time, tuning.LONGEST_STEP * step) if state.recent else step
        if state.accepted:
            state.accepted.add(Observation(time, clock, value, expected, spread), elapsed)
            edges = [factor * edge + shift for factor, shift in state.moves for edge in (least, most)]
            least, most = min(least, *edges), max(most, *edges)
            spread *= max(tuning.ACCEPTED_NOISE, *(factor for factor, _ in state.moves))
        slack = settings.tolerance * settings.min_effect * abs(expected)
        thresholds = list(map(mul, self.scales, forecast.thresholds_at(least, spread, error)))
        low, high = least - max(thresholds[0] * spread, slack), most + max(thresholds[_RISES] * spread, slack)
        low = max(low, 0.0) if not forecast.signed and value >= 0 else low
        state.latest = (value, low, high)
        point = Observation(time, clock, value, min(max(value, least), most), spread)
        finding = self._advance(point, expected, elapsed, (low, high), thresholds)
        if state.accepted and state.accepted.settled() and not state.anomaly:
            state.settle(state.accepted)
        return (expected, low, high, forecast.level), finding

    def _move_to(self, time: float) -> float:
        """Makes the forecast for this time's day, and gives the time on the series' local clock."""
        state, zone, forecast = self.state, self.settings.zone, self.state.forecast
        offset = datetime.fromtimestamp(time, zone).utcoffset()
        clock = time + (offset.total_seconds() if offset else 0) + state.daylight_saving.best()
        today = int(clock // DAY)
        if today != state.day and str(zone) == "UTC" and forecast and forecast.seasonal and len(forecast.slots) >= 24:
            state.daylight_saving.begin_day(time)
        if state.seen and (today != state.day or (not forecast and state.seen % tuning.CONSTANT_POINTS_NEEDED == 0)):
            ongoing = state.accepted or state.anomaly
            state.history.compact()
            fresh = forecast_day(state.history, ongoing.span if ongoing else None, today, self.settings)
            state.forecast = fresh or (forecast if ongoing else None)
        state.day = today
        return clock

    def _advance(
        self, point: Observation, likeliest: float, elapsed: float, band: Band, thresholds: list[float]
    ) -> Finding | None:
        """Opens, follows or closes the anomaly."""
        state, settings = self.state, self.settings
        score = min(max((point.value - point.expected) / point.noise, -LARGEST_SCORE), LARGEST_SCORE)
        state.recent.append(point)
        state.scores.append(SOFT_CLIP * math.asinh(score / SOFT_CLIP))
        del state.recent[: -2 * SPANS[-1]], state.scores[: -2 * SPANS[-1]]
        ratios = _threshold_ratios(score, state.scores, thresholds)
        ratio = max(ratios)
        rising = ratios.index(ratio) >= _RISES
        if ratio > 1 and state.anomaly and not state.anomaly.finding and state.anomaly.rising != rising:
            state.history.anomalies.append(state.anomaly.span)
            state.anomaly = None
        if ratio > 1 and not state.anomaly:
            state.open(rising, SPANS[ratios.index(ratio) % _RISES], thresholds)
        if not (anomaly := state.anomaly):
            return None

        anomaly.follow(point, likeliest, score, not ratio > tuning.CALM, elapsed)
        reached = zip(anomaly.span.peaks, ratios, thresholds, strict=True)
        anomaly.span.peaks = [max(peak, each * threshold) if each > 0 else peak for peak, each, threshold in reached]
        if anomaly.recovered() or (anomaly.settled() and anomaly.faded()):
            if not anomaly.looks_over:
                return None
            state.history.anomalies.append(anomaly.span)
            state.close()
            return _in_band("recovered to", point.value, band, settings) if anomaly.finding else None
        if anomaly.settled():
            state.settle(state.accepted or anomaly)
            return anomaly.new_level(settings) if anomaly.finding else None
        unwatched = settings.direction == ("down" if rising else "up")
        if self.learn_only or unwatched or ratio <= max(1, tuning.WORSE * anomaly.worst):
            return None
        if anomaly.finding and rising != anomaly.rising and ratio < tuning.REBOUND * anomaly.worst:
            return None  # A rebound must not replace the description of the fault.
        # The shortest span over its threshold is the easiest to read.
        shortest = next(k for k in range(len(SPANS)) if ratios[_RISES * rising + k] > 1)
        if finding := self._breach(anomaly.since, shortest, band):
            anomaly.worst, anomaly.finding = ratio, finding
        return finding

    def _breach(self, since: float, k: int, band: Band) -> Finding | None:
        """The finding for the points of the span `k`, unless their change is too small to matter."""
        points, forecast, settings = self.state.recent[-SPANS[k] :], self.state.forecast, self.settings
        assert forecast
        observed, usual = fmean(point.value for point in points), fmean(point.expected for point in points)
        if abs(observed - usual) < settings.min_effect * abs(usual):
            return None
        if k:
            # Points differ in noise: this is the one noise that gives their mean the score that it had.
            noise = abs((observed - usual) / fmean(self.state.scores[-SPANS[k] :]))
            low, high = usual - forecast.thresholds[k] * noise, usual + forecast.thresholds[_RISES + k] * noise
            band = (low if forecast.signed or min(point.value for point in points) < 0 else max(low, 0.0)), high
        value, least, most = numbers(observed, *band)
        value = f"an average of {value} over {duration(len(points) * forecast.step)}" if k else value
        verb = "rose" if observed > band[1] else "fell"
        summary = f"{settings.name} {verb} to {value}, where {least} to {most} is usual"
        local = datetime.fromtimestamp(points[0].time, settings.zone)
        holiday = local.date() in settings.holidays
        if not k and (holiday or forecast.seasonal):
            summary += " for a holiday" if holiday else f" for a {local:%A}"
            summary += f" at {local:%H:%M}" if forecast.step < DAY / 1.5 else ""
        summary += f" (since {moment(since, settings.zone)})" if since < points[-1].time else ""
        return Finding("breach", summary, observed, band, since)


def _date(clock: float) -> date:
    return datetime.fromtimestamp(clock, UTC).date()


def _in_band(verb: str, value: float, band: Band, settings: SeasonalSettings) -> Finding:
    shown, low, high = numbers(value, *band)
    return Finding("ok", f"{settings.name} {verb} {shown}, where {low} to {high} is usual", value, band)


def _threshold_ratios(score: float, scores: list[float], thresholds: list[float]) -> list[float]:
    """Each span's mean score over its threshold. The next shorter span must agree, so that the change is still on."""
    ratios, shorter = [0.0] * len(thresholds), score
    for k, span in enumerate(SPANS):
        if len(scores) < span or thresholds[k] == math.inf:
            break
        mean = sum(scores[-span:]) / span if k else score
        if mean * shorter > 0:
            place = k + _RISES * (mean > 0)
            ratios[place] = min(abs(mean), abs(shorter)) / thresholds[place]
        shorter = mean
    return ratios
