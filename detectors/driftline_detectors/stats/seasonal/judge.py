"""Judge a series a point at a time, and turn its departures into one alert each."""

import math
from dataclasses import dataclass, field
from datetime import datetime
from itertools import accumulate
from statistics import fmean

import numpy as np

from driftline_detectors.finding import Finding, Floats
from driftline_detectors.stats.seasonal import wording
from driftline_detectors.stats.seasonal.event import Event, Point
from driftline_detectors.stats.seasonal.history import DAY, Episode, History
from driftline_detectors.stats.seasonal.outlook import (
    CONSTANT_POINTS_NEEDED,
    WILDEST,
    Outlook,
    days_to_learn,
    look_ahead,
)
from driftline_detectors.stats.seasonal.settings import SeasonalSettings
from driftline_detectors.stats.seasonal.summer_time import SummerTime
from driftline_detectors.stats.seasonal.thresholds import SPANS, TAME
from driftline_detectors.wording import counted

LARGEST = 1e100  # Values stop here, so that no sum or ratio overflows.
CALM = 0.8  # Below this share of every bar, a point counts towards recovery.
WORSE = 1.25  # An alert is described afresh when it has grown by this factor.
ROUGHLY = 1.5  # The band is this much wider around a level that is not yet measured.
UNJUDGED = (math.nan,) * 4


@dataclass
class SeasonalState:
    history: History = field(default_factory=History)
    seen: int = 0
    day: int | None = None
    """The local day that the outlook is for."""
    outlook: Outlook | None = None
    recent: list[Point] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    """For each recent point, its distance from the expected value in units of noise, tamed for use in means."""
    event: Event | None = None
    accepted: Event | None = None
    moves: list[tuple[float, float]] = field(default_factory=list)
    """An accepted level is still measured for a while. Until then, the band takes in each way of getting to it."""
    latest: tuple[float, float, float] | None = None
    """The last value and its band, if it was judged."""
    summer_time: SummerTime = field(default_factory=SummerTime)


@dataclass(frozen=True)
class SeriesVerdict:
    """One figure for each point, NaN while learning. Season is `expected - level`; residual is `value - expected`."""

    expected: Floats
    low: Floats
    high: Floats
    level: Floats
    changes: list[tuple[int, Finding]]
    """By index of point: a breach as an event opens or worsens, and an ok as it closes."""


def judge_series(
    state: SeasonalState,
    times: Floats,
    values: Floats,
    settings: SeasonalSettings,
    noise: Floats | None = None,
    *,
    learn_only: bool = False,
) -> SeriesVerdict:
    """Compare new points with the same time on like days, and advance the state.

    A seasonal median with a robust spread, after Hochenbaum, Vallis and Kejariwal (2017), "Automatic Anomaly
    Detection in the Cloud Via Statistical Learning". Their test over a whole series gives way to bars learned from
    the series' own daily extremes. Misses slow decay, because the level follows it down, and knows no monthly or
    yearly pattern.

    Times must rise, and values be finite. `noise` is a standard error for each point, which its spread never goes
    under. How the series is split between calls makes no difference.

    >>> hours = np.arange(30 * 24)
    >>> orders = 100 - 40 * np.cos(hours * np.pi / 12) + np.random.default_rng(1).normal(0, 2, len(hours))
    >>> orders[-12] = 61
    >>> verdict = judge_series(SeasonalState(), 3600.0 * hours, orders, SeasonalSettings("orders"))
    >>> [finding.status for _, finding in verdict.changes]
    ['breach', 'ok']
    >>> verdict.changes[0][1].summary
    'orders fell to 61, where 131 to 148 is usual for a Friday at 12:00'
    """
    errors = np.zeros(len(times)) if noise is None else np.fmin(np.fmax(noise, 0), LARGEST)
    bands: list[tuple[float, ...]] = []
    changes: list[tuple[int, Finding]] = []
    points = zip(times.tolist(), np.clip(values, -LARGEST, LARGEST).tolist(), errors.tolist(), strict=True)
    summer, in_utc = state.summer_time, str(settings.zone) == "UTC"
    for index, (time, value, error) in enumerate(points):
        offset = datetime.fromtimestamp(time, settings.zone).utcoffset()
        clock = time + (offset.total_seconds() if offset else 0) + summer.best()
        if in_utc and clock // DAY != state.day and _has_hours(state.outlook):
            summer.begin_day(time)
        outlook = _outlook(state, int(clock // DAY), settings)
        state.history.add(clock, value, error)
        state.seen += 1
        expected, least, most, spread = outlook.at(clock) if outlook else UNJUDGED
        if outlook is None or most == math.inf:
            state.latest = None
            bands.append(UNJUDGED)
            continue
        if summer.change and time < summer.until:
            least, most = summer.either(time, value, outlook)
        spread = max(spread, error)
        elapsed = min(time - state.recent[-1].time, 3 * outlook.step) if state.recent else outlook.step
        if state.accepted:
            state.accepted.add(Point(time, clock, value, expected, spread), elapsed)
            edges = [factor * edge + shift for factor, shift in state.moves for edge in (least, most)]
            least, most = min(least, *edges), max(most, *edges)
            spread *= max(ROUGHLY, *(factor for factor, _ in state.moves))
        slack = settings.tolerance * settings.min_effect * abs(expected)
        bars = outlook.bars_at(least, spread, error)
        if settings.rise_threshold != 1 or settings.tolerance != 1:
            bars = [
                settings.tolerance * (settings.rise_threshold if at >= len(SPANS) else 1) * b
                for at, b in enumerate(bars)
            ]
        low = least - max(bars[0] * spread, slack)
        high = most + max(bars[len(SPANS)] * spread, slack)
        if not outlook.signed and value >= 0:
            low = max(low, 0.0)
        state.latest = (value, low, high)
        bands.append((expected, low, high, outlook.level))
        point = Point(time, clock, value, min(max(value, least), most), spread)
        if finding := _advance(state, point, expected, elapsed, (low, high), bars, outlook, settings, learn_only):
            changes.append((index, finding))
        if state.accepted and state.accepted.settled() and not state.event:
            _settle(state, state.accepted)
    centres, lows, highs, levels = np.array(bands, float).reshape(-1, 4).T.copy()
    return SeriesVerdict(centres, lows, highs, levels, changes)


def series_status(state: SeasonalState, settings: SeasonalSettings) -> Finding:
    """How the series stands after its last point."""
    if state.event and state.event.finding:
        return state.event.finding
    if state.latest:
        return wording.as_usual(state.latest[0], state.latest[1:], settings)
    clock = np.concatenate([state.history.points, state.history.fresh])[::3]
    if not len(clock):
        return Finding("unknown", f"learning: no {settings.name} data yet; needs 2 days, or 14 of a daily series")
    days = max(days_to_learn(clock), 1)
    return Finding("unknown", f"learning: needs about {counted(days, 'more day')} of {settings.name} data")


def accept_level(state: SeasonalState) -> None:
    """Take the present level as normal. The open event closes without a finding."""
    if event := state.event:
        state.accepted, state.moves = event, state.moves + event.moves()
        event.count, event.age = 0, 0.0
        _close(state)


def _has_hours(outlook: Outlook | None) -> bool:
    return outlook is not None and outlook.pattern != "none" and len(outlook.slots) >= 24


def _settle(state: SeasonalState, event: Event) -> None:
    event.move_level(state.history, state.outlook is not None and state.outlook.pattern != "none")
    state.accepted, state.moves, state.day = None, [], None
    _close(state)


def _outlook(state: SeasonalState, today: int, settings: SeasonalSettings) -> Outlook | None:
    if today != state.day or (state.outlook is None and state.seen % CONSTANT_POINTS_NEEDED == 0):
        state.day = today
        if state.seen:
            event = state.accepted or state.event
            ongoing = event.episode if event else None
            outlook = look_ahead(state.history, ongoing, today, settings)
            state.outlook = outlook or (state.outlook if ongoing else None)
    return state.outlook


def _advance(
    state: SeasonalState,
    point: Point,
    likeliest: float,
    elapsed: float,
    band: wording.Band,
    bars: list[float],
    outlook: Outlook,
    settings: SeasonalSettings,
    quiet: bool,
) -> Finding | None:
    score = min(max((point.value - point.expected) / point.noise, -WILDEST), WILDEST)
    state.recent.append(point)
    state.scores.append(TAME * math.asinh(score / TAME))
    del state.recent[: -2 * SPANS[-1]], state.scores[: -2 * SPANS[-1]]
    strains = _strains(score, state.scores, bars)
    strain = max(strains)
    event = state.event
    rising = strains.index(strain) >= len(SPANS)
    if strain > 1:
        if event and not event.finding and event.rising != rising:
            state.history.episodes.append(event.episode)
            event = None
        event = state.event = event or _open(state, rising, SPANS[strains.index(strain) % len(SPANS)], bars)
    if event is None:
        return None

    event.follow(point, likeliest, score, strain > CALM, elapsed)
    event.episode.reach = [
        max(reach, each * bar) if each > 0 else reach
        for reach, each, bar in zip(event.episode.reach, strains, bars, strict=True)
    ]
    if event.recovered() or (event.settled() and event.faded()):
        if not event.shown:
            return None
        state.history.episodes.append(event.episode)
        _close(state)
        return wording.recovery(point.value, band, settings) if event.finding else None
    if event.settled():
        _settle(state, state.accepted or event)
        return wording.new_level(event, settings) if event.finding else None
    if quiet or strain <= max(1, WORSE * event.worst) or settings.direction == ("down" if rising else "up"):
        return None
    return _describe(state, event, strains, band, outlook, settings)


def _describe(
    state: SeasonalState,
    event: Event,
    strains: list[float],
    band: wording.Band,
    outlook: Outlook,
    settings: SeasonalSettings,
) -> Finding | None:
    """The finding for a departure that is new or worse, unless it is too small to matter."""
    strain = max(strains)
    rising = strains.index(strain) >= len(SPANS)
    if event.finding and rising != event.rising and strain < 2 * event.worst:
        return None  # A rebound must not replace the description of the fault.
    # The shortest span over its bar is the easiest to read.
    side = len(SPANS) * rising
    k = next(k for k in range(len(SPANS)) if strains[side + k] > 1)
    points = state.recent[-SPANS[k] :]
    usual = fmean(each.expected for each in points)
    if abs(fmean(each.value for each in points) - usual) < settings.min_effect * abs(usual):
        return None
    if k:
        band = _band_of_mean(points, state.scores[-SPANS[k] :], k, outlook)
    event.worst, event.finding = strain, wording.departure(points, band, event, outlook, settings)
    return event.finding


def _strains(score: float, scores: list[float], bars: list[float]) -> list[float]:
    """How much of each bar is used up. A span's latest quarter must agree, so that it speaks of the present."""
    strains = [0.0] * len(bars)
    latest = score
    for k, span in enumerate(SPANS):
        if len(scores) < span or bars[k] == math.inf:
            break
        mean = sum(scores[-span:]) / span if k else score
        if mean * latest > 0:
            place = k + len(SPANS) * (mean > 0)
            strains[place] = min(abs(mean), abs(latest)) / bars[place]
        latest = mean
    return strains


def _open(state: SeasonalState, rising: bool, span: int, bars: list[float]) -> Event:
    """The change began where the run of scores up to now is at its most significant."""
    totals = accumulate(score if rising else -score for score in reversed(state.scores[-2 * span :]))
    length = max(enumerate(totals, 1), key=lambda run: run[1] / math.sqrt(run[0]))[0]
    first = state.recent[-length]
    episode = Episode(first.clock, first.clock, bars, [0.0] * (2 * len(SPANS)))
    # A series that relapses within a day must stay calm for longer, or it would page again and again.
    relapse = any(first.clock - past.end < DAY for past in state.history.episodes[-1:])
    return Event(rising, first.time, episode, state.recent[-length:-1], hold=12 if relapse else 3)


def _close(state: SeasonalState) -> None:
    # The points of an event that is over must not raise the next one.
    state.event, state.recent, state.scores = None, [], []


def _band_of_mean(points: list[Point], scores: list[float], k: int, outlook: Outlook) -> wording.Band:
    usual = fmean(point.expected for point in points)
    # Points differ in noise: this is the one noise that gives their mean the score it had.
    noise = abs((fmean(point.value for point in points) - usual) / fmean(scores))
    low, high = usual - outlook.bars[k] * noise, usual + outlook.bars[len(SPANS) + k] * noise
    return (low if outlook.signed or min(point.value for point in points) < 0 else max(low, 0.0)), high
