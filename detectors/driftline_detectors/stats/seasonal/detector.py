"""Evaluates a series a point at a time, and turns each anomaly into one alert."""

import math
from dataclasses import dataclass, field
from datetime import datetime
from itertools import accumulate
from operator import mul
from statistics import fmean

import numpy as np

from driftline_detectors.finding import Finding, Floats
from driftline_detectors.stats.seasonal import tuning
from driftline_detectors.stats.seasonal.anomaly import Anomaly, Band, Observation
from driftline_detectors.stats.seasonal.daylight_saving import DaylightSaving
from driftline_detectors.stats.seasonal.forecast import LARGEST_SCORE, Forecast, days_to_learn, forecast_day
from driftline_detectors.stats.seasonal.history import AnomalySpan, SeriesHistory
from driftline_detectors.stats.seasonal.settings import SeasonalSettings
from driftline_detectors.stats.seasonal.tuning import DAY, SOFT_CLIP, SPANS
from driftline_detectors.wording import counted, figures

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


@dataclass(frozen=True)
class SeasonalResult:
    """One value for each point, NaN while learning. The seasonal part is `expected - level`."""

    expected: Floats
    low: Floats
    high: Floats
    level: Floats
    changes: list[tuple[int, Finding]]
    """By index of point: a breach as an anomaly opens or worsens, and an ok as it closes."""


def judge_series(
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
    >>> result = judge_series(SeasonalState(), 3600.0 * hours, orders, SeasonalSettings("orders"))
    >>> [finding.status for _, finding in result.changes]
    ['breach', 'ok']
    >>> result.changes[0][1].summary
    'orders fell to 61, where 131 to 148 is usual for a Friday at 12:00'
    """
    errors = np.zeros(len(times)) if noise is None else np.fmin(np.fmax(noise, 0), _LARGEST)
    bands: list[tuple[float, ...]] = []
    changes: list[tuple[int, Finding]] = []
    points = zip(times.tolist(), np.clip(values, -_LARGEST, _LARGEST).tolist(), errors.tolist(), strict=True)
    clocks, in_utc = state.daylight_saving, str(settings.zone) == "UTC"
    scales = [settings.tolerance] * _RISES + [settings.tolerance * settings.rise_threshold] * _RISES
    for index, (time, value, error) in enumerate(points):
        offset = datetime.fromtimestamp(time, settings.zone).utcoffset()
        clock = time + (offset.total_seconds() if offset else 0) + clocks.best()
        hourly = state.forecast and state.forecast.seasonal and len(state.forecast.slots) >= 24
        if in_utc and hourly and clock // DAY != state.day:
            clocks.begin_day(time)
        _update_forecast(state, int(clock // DAY), settings)
        state.history.add(clock, value, error)
        state.seen += 1
        forecast = state.forecast
        expected, least, most, spread = forecast.at(clock) if forecast else _NO_BAND
        if forecast is None or most == math.inf:
            state.latest = None
            bands.append(_NO_BAND)
            continue
        if clocks.change and time < clocks.until:
            least, most = clocks.try_both(time, value, forecast)
        spread, step = max(spread, error), forecast.step
        elapsed = min(time - state.recent[-1].time, tuning.LONGEST_STEP * step) if state.recent else step
        if state.accepted:
            state.accepted.add(Observation(time, clock, value, expected, spread), elapsed)
            edges = [factor * edge + shift for factor, shift in state.moves for edge in (least, most)]
            least, most = min(least, *edges), max(most, *edges)
            spread *= max(tuning.ACCEPTED_NOISE, *(factor for factor, _ in state.moves))
        slack = settings.tolerance * settings.min_effect * abs(expected)
        thresholds = list(map(mul, scales, forecast.thresholds_at(least, spread, error)))
        low, high = least - max(thresholds[0] * spread, slack), most + max(thresholds[_RISES] * spread, slack)
        if not forecast.signed and value >= 0:
            low = max(low, 0.0)
        state.latest = (value, low, high)
        bands.append((expected, low, high, forecast.level))
        point = Observation(time, clock, value, min(max(value, least), most), spread)
        if finding := _advance(state, point, expected, elapsed, (low, high), thresholds, settings, learn_only):
            changes.append((index, finding))
        if state.accepted and state.accepted.settled() and not state.anomaly:
            _settle(state, state.accepted)
    centres, lows, highs, levels = np.array(bands, float).reshape(-1, 4).T.copy()
    return SeasonalResult(centres, lows, highs, levels, changes)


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
        _close(state)


def _update_forecast(state: SeasonalState, today: int, settings: SeasonalSettings) -> None:
    if today != state.day or (state.forecast is None and state.seen % tuning.CONSTANT_POINTS_NEEDED == 0):
        state.day = today
        if state.seen:
            ongoing = state.accepted or state.anomaly
            state.history.compact()
            forecast = forecast_day(state.history, ongoing.span if ongoing else None, today, settings)
            state.forecast = forecast or (state.forecast if ongoing else None)


def _advance(
    state: SeasonalState,
    point: Observation,
    likeliest: float,
    elapsed: float,
    band: Band,
    thresholds: list[float],
    settings: SeasonalSettings,
    learn_only: bool,
) -> Finding | None:
    """Opens, follows or closes the anomaly."""
    score = min(max((point.value - point.expected) / point.noise, -LARGEST_SCORE), LARGEST_SCORE)
    state.recent.append(point)
    state.scores.append(SOFT_CLIP * math.asinh(score / SOFT_CLIP))
    del state.recent[: -2 * SPANS[-1]], state.scores[: -2 * SPANS[-1]]
    ratios = _threshold_ratios(score, state.scores, thresholds)
    ratio, anomaly = max(ratios), state.anomaly
    rising = ratios.index(ratio) >= _RISES
    if ratio > 1:
        if anomaly and not anomaly.finding and anomaly.rising != rising:
            state.history.anomalies.append(anomaly.span)
            anomaly = None
        anomaly = state.anomaly = anomaly or _open(state, rising, SPANS[ratios.index(ratio) % _RISES], thresholds)
    if anomaly is None:
        return None

    anomaly.follow(point, likeliest, score, not ratio > tuning.CALM, elapsed)
    anomaly.span.peaks = [
        max(peak, each * threshold) if each > 0 else peak
        for peak, each, threshold in zip(anomaly.span.peaks, ratios, thresholds, strict=True)
    ]
    if anomaly.recovered() or (anomaly.settled() and anomaly.faded()):
        if not anomaly.looks_over:
            return None
        state.history.anomalies.append(anomaly.span)
        _close(state)
        return _in_band("recovered to", point.value, band, settings) if anomaly.finding else None
    if anomaly.settled():
        _settle(state, state.accepted or anomaly)
        return anomaly.new_level(settings) if anomaly.finding else None
    unwatched = settings.direction == ("down" if rising else "up")
    if learn_only or unwatched or ratio <= max(1, tuning.WORSE * anomaly.worst):
        return None
    if anomaly.finding and rising != anomaly.rising and ratio < tuning.REBOUND * anomaly.worst:
        return None  # A rebound must not replace the description of the fault.
    # The shortest span over its threshold is the easiest to read.
    shortest = next(k for k in range(len(SPANS)) if ratios[_RISES * rising + k] > 1)
    if finding := _describe(state, anomaly, shortest, band, settings):
        anomaly.worst, anomaly.finding = ratio, finding
    return finding


def _describe(state: SeasonalState, anomaly: Anomaly, k: int, band: Band, settings: SeasonalSettings) -> Finding | None:
    """The finding for the points of the span `k`, unless their change is too small to matter."""
    points, forecast = state.recent[-SPANS[k] :], state.forecast
    assert forecast
    usual = fmean(point.expected for point in points)
    change = fmean(point.value for point in points) - usual
    if abs(change) < settings.min_effect * abs(usual):
        return None
    if k:
        # Points differ in noise: this is the one noise that gives their mean the score that it had.
        noise = abs(change / fmean(state.scores[-SPANS[k] :]))
        low, high = usual - forecast.thresholds[k] * noise, usual + forecast.thresholds[_RISES + k] * noise
        band = (low if forecast.signed or min(point.value for point in points) < 0 else max(low, 0.0)), high
    return anomaly.breach(points, band, forecast, settings)


def _in_band(verb: str, value: float, band: Band, settings: SeasonalSettings) -> Finding:
    shown, low, high = figures(value, *band)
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


def _open(state: SeasonalState, rising: bool, span: int, thresholds: list[float]) -> Anomaly:
    """The change began where the run of scores up to now is at its most significant."""
    totals = accumulate(score if rising else -score for score in reversed(state.scores[-2 * span :]))
    length = max(enumerate(totals, 1), key=lambda run: run[1] / math.sqrt(run[0]))[0]
    first = state.recent[-length]
    lasted = AnomalySpan(first.clock, first.clock, thresholds, [0.0] * len(thresholds))
    # A series that relapses within a day must stay calm for longer, or it would page again and again.
    relapse = any(first.clock - past.end < DAY for past in state.history.anomalies[-1:])
    calm_needed = tuning.RELAPSE_CALM_POINTS if relapse else tuning.CALM_POINTS
    return Anomaly(rising, first.time, lasted, state.recent[-length:-1], calm_needed)


def _settle(state: SeasonalState, anomaly: Anomaly) -> None:
    anomaly.move_level(state.history, state.forecast is not None and state.forecast.seasonal)
    state.accepted, state.moves, state.day = None, [], None
    _close(state)


def _close(state: SeasonalState) -> None:
    # The points of an anomaly that is over must not raise the next one.
    state.anomaly, state.recent, state.scores = None, [], []
