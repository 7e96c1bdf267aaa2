from datetime import date, datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pytest

from driftline_detectors.stats.seasonal import (
    SeasonalSettings,
    SeasonalState,
    accept_level,
    evaluate_series,
    series_status,
)

HOUR, DAY, WEEK = 3600.0, 86400.0, 168
BERLIN = ZoneInfo("Europe/Berlin")
MONDAY = datetime(2025, 2, 17, tzinfo=BERLIN).timestamp()  # The clocks change six weeks later.
GOOD_FRIDAY = date(2025, 4, 18)

TIMES = MONDAY + HOUR * np.arange(10 * WEEK)
LOCAL = [datetime.fromtimestamp(time, BERLIN) for time in TIMES]
HOURS = np.array([local.hour for local in LOCAL])
WEEKEND = np.array([local.weekday() > 4 for local in LOCAL])
HOLIDAY = np.array([local.date() == GOOD_FRIDAY for local in LOCAL])
OFFICE = ~WEEKEND & (HOURS >= 9) & (HOURS < 17)
SHOP = (60 + 140 * np.exp(-(((HOURS - 13) / 5) ** 2))) * np.where(WEEKEND, 0.6, 1)
NOON = 51 * 24 + 11  # A Wednesday.


def orders(seed=0):
    return SHOP + np.random.default_rng(seed).normal(0, 4, len(TIMES))


def evaluate(values, times=TIMES, noise=None, state=None, learn_only=False, **options):
    settings = SeasonalSettings("orders", BERLIN, **options)
    return evaluate_series(
        state or SeasonalState(), times[: len(values)], values, settings, noise, learn_only=learn_only
    )


def volume(counts):
    return evaluate(counts.astype(float), noise=np.sqrt(counts), budget=0.2)


def opened(result):
    """The points at which an alert opened."""
    statuses = ["ok"] + [finding.status for _, finding in result.changes]
    return [i for (i, now), was in zip(result.changes, statuses, strict=False) if (was, now.status) == ("ok", "breach")]


def endings(result):
    return [finding.resolution for _, finding in result.changes if finding.status == "ok"]


def stored(state):
    return msgspec.msgpack.encode(state, enc_hook=lambda array: array.tobytes())


def restarted(state):
    return msgspec.msgpack.decode(stored(state), type=SeasonalState, dec_hook=lambda _, raw: np.frombuffer(raw))


HEALTHY = {
    "steady": lambda random: SHOP + random.normal(0, 4, len(SHOP)),
    "growing": lambda random: random.normal(SHOP, 4) * 1.04 ** (np.arange(len(SHOP)) / WEEK),
    "skewed": lambda random: SHOP * random.gamma(8, 1 / 8, len(SHOP)),
    "low counts": lambda random: random.poisson(SHOP / 200).astype(float),
    "around zero": lambda random: random.normal(SHOP - 100, 4),
    "09:00 peak across a clock change": lambda random: random.normal(50 + 200 * (HOURS == 9), 2),
}


@pytest.mark.parametrize("kind", HEALTHY)
def test_a_healthy_series_stays_within_the_budget(kind):
    alerts = [opened(evaluate(HEALTHY[kind](np.random.default_rng(seed)))) for seed in range(4)]
    assert sum(map(len, alerts)) <= 3  # 280 days


TRAFFIC = {
    "busy, each day a little different": lambda random: SHOP * np.repeat(random.lognormal(0, 0.04, 70), 24),
    "two an hour": lambda random: SHOP / 50,
    "bursty": lambda random: SHOP * random.gamma(1, 1, len(SHOP)),
    "office hours": lambda random: 80 * OFFICE,
    "nightly batch": lambda random: (HOURS == 2) * random.normal(5000, 300, len(SHOP)),
}


@pytest.mark.parametrize("kind", TRAFFIC)
def test_ordinary_volume_pages_nobody(kind):
    randoms = [np.random.default_rng(seed) for seed in range(3)]
    assert [opened(volume(random.poisson(TRAFFIC[kind](random)))) for random in randoms] == [[], [], []]


@pytest.mark.parametrize("rate", [SHOP, 100 * OFFICE], ids=["round the clock", "office hours"])
def test_half_the_volume_is_one_alert_that_the_night_does_not_resolve(rate):
    result = volume(np.random.default_rng(0).poisson(rate * np.where(np.arange(len(rate)) < NOON, 1, 0.5)))
    [first] = opened(result)
    assert NOON <= first < NOON + 4
    assert endings(result) == ["new_level"]


@pytest.mark.parametrize(("factor", "hours"), [(0, 3), (0, 30), (0.3, 30), (0.3, 200), (3, 3), (3, 30), (3, 200)])
def test_a_closed_night_is_no_recovery(factor, hours):
    rate = 500.0 * OFFICE
    rate[NOON + 2 : NOON + 2 + hours] *= factor
    changes = volume(np.random.default_rng(0).poisson(rate)).changes
    recoveries = [at for at, found in changes if (found.status, found.resolution) == ("ok", "recovered")]
    assert changes
    assert all(OFFICE[at] and at >= NOON + 2 + hours for at in recoveries)


def test_a_fall_is_not_over_because_a_holiday_accepts_it():
    values, thursday = orders(), np.flatnonzero(HOLIDAY)[0] - 12
    values[thursday:] *= 0.4
    result = evaluate(values, holidays={GOOD_FRIDAY})
    assert (opened(result), endings(result)) == ([thursday], ["new_level"])


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York", "UTC"])
def test_a_series_that_is_evaluated_in_utc_follows_its_own_clock_change_and_stays_watched(zone):
    hours = np.array([datetime.fromtimestamp(time, ZoneInfo(zone)).hour for time in TIMES])
    values = np.random.default_rng(2).normal(50 + 400 * np.exp(-(((hours - 13) / 4) ** 2)), 4)
    slope = np.flatnonzero(hours == 10)[51]
    values[slope] -= 50
    assert opened(evaluate_series(SeasonalState(), TIMES, values, SeasonalSettings("orders"))) == [slope]


def test_numbers_have_enough_digits_to_differ():
    values = np.random.default_rng(0).normal(0.9992, 0.00004, 600)
    values[500] = 0.9986
    assert evaluate(values).changes[0][1].summary.startswith("orders fell to 0.9986, where 0.999 to 0.9994 is usual")


def test_given_noise_keeps_a_too_even_series_quiet():
    counts = np.full(600, 100)
    counts[500] = 85
    assert opened(volume(counts)) == []
    assert opened(evaluate(counts.astype(float))) == [500]


def test_a_dip_is_described_and_resolves_three_hours_after_it_ends():
    values = orders()
    values[NOON : NOON + 3] = 120
    (first, breach), *_, (last, ok) = evaluate(values).changes
    low, high = breach.expected
    assert (first, breach.observed, breach.since) == (NOON, 120, TIMES[NOON])
    assert breach.summary == f"orders fell to 120, where {low:.0f} to {high:.0f} is usual for a Wednesday at 12:00"
    assert (last, ok.resolution) == (NOON + 5, "recovered")


def test_an_alert_is_described_afresh_only_when_it_gets_worse():
    values = orders()
    values[NOON : NOON + 3] = 150, 10, 150
    assert [finding.observed for _, finding in evaluate(values).changes if finding.status == "breach"] == [150, 10]


def test_a_small_shift_is_caught_within_a_day():
    values = orders()
    values[NOON:] += 8
    result = evaluate(values)
    [first] = opened(result)
    assert NOON < first < NOON + 24
    assert TIMES[NOON - 4] <= result.changes[0][1].since <= TIMES[first]
    assert endings(result) == ["new_level"]


def test_earlier_outages_do_not_hide_the_next():
    values, starts = orders(), [NOON - 3 * WEEK, NOON - WEEK, NOON]
    values[starts[0] : starts[0] + 30] = values[starts[1] : starts[1] + 6] = 0
    values[NOON] -= 40
    assert opened(evaluate(values)) == starts


def test_a_noisy_series_that_collapses_is_caught_at_once():
    values = SHOP * np.random.default_rng(0).lognormal(0, 0.4, len(SHOP))
    values[NOON] = 1
    assert NOON in opened(evaluate(values))


@pytest.mark.parametrize(("factor", "offset"), [(0.5, 0), (3, 0), (1, 80), (0, 0), (0, 500)])
def test_a_lasting_shift_is_one_alert_closed_as_a_new_level(factor, offset):
    values, start = orders(), NOON - 3 * WEEK
    values[start:] = values[start:] * factor + offset
    result = evaluate(values)
    assert (opened(result), endings(result)) == ([start], ["new_level"])
    assert "settled at a new level" in result.changes[-1][1].summary


@pytest.mark.parametrize("hours", [1, 5, 30])
@pytest.mark.parametrize(("factor", "offset"), [(0.5, 0), (1, 80), (0, 0)])
def test_an_accepted_level_does_not_fire_again(hours, factor, offset):
    values, state, cut = orders(), SeasonalState(), NOON + hours
    values[NOON:] = values[NOON:] * factor + offset
    evaluate(values[:cut], state=state)
    assert series_status(state, SeasonalSettings("orders")).status == "breach"
    accept_level(state)
    assert series_status(state, SeasonalSettings("orders")).status != "breach"
    assert evaluate(values[cut:], TIMES[cut:], state=restarted(state)).changes == []


def test_a_weekly_job_is_learned():
    values = orders()
    values[(HOURS == 3) & np.array([local.weekday() == 1 for local in LOCAL])] += 100
    values[NOON] += 40
    assert opened(evaluate(values)) == [NOON]


@pytest.mark.parametrize("step", [60, HOUR, DAY])
def test_on_a_flat_line_only_the_spike_is_flagged(step):
    assert opened(evaluate(np.array([5.0] * 500 + [50] + [5] * 50), MONDAY + step * np.arange(551))) == [500]


def test_a_holiday_may_dip_but_not_stop():
    values = orders() * np.where(HOLIDAY, 0.4, 1)
    assert opened(evaluate(values)) != []
    assert opened(evaluate(values, holidays={GOOD_FRIDAY})) == []
    noon = int(HOLIDAY.argmax()) + 12
    values[noon] = 0
    assert opened(evaluate(values, holidays={GOOD_FRIDAY})) == [noon]


def test_only_the_watched_side_alerts_even_straight_after_the_other():
    values = orders()
    values[NOON : NOON + 3] = 400, 400, 50
    assert opened(evaluate(values, direction="down")) == [NOON + 2]


def test_a_departure_below_the_minimum_effect_never_alerts():
    values = orders()
    values[NOON - WEEK] *= 0.8
    values[NOON] *= 0.6
    assert opened(evaluate(values, min_effect=0.3)) == [NOON]


def test_a_smaller_budget_widens_the_band():
    assert evaluate(orders(), budget=0.1).high[-1] > evaluate(orders()).high[-1]


def test_learning_says_for_how_long_and_a_reference_ends_it_silently():
    values, state, settings = orders(), SeasonalState(), SeasonalSettings("orders")
    assert series_status(state, settings).status == "unknown"
    assert np.isnan(evaluate(values[:30], state=state).expected).all()
    assert series_status(state, settings).summary == "learning: needs about 1 more day of orders data"
    values[400] = 0
    assert evaluate(values[30:700], TIMES[30:], state=state, learn_only=True).changes == []
    assert series_status(state, settings).status == "ok"


def test_a_daily_series_with_gaps_knows_its_weekends():
    random, days = np.random.default_rng(0), np.arange(120)
    values = random.normal(np.where(days % 7 > 4, 400, 1000), 20)
    values[100] = 400
    days = days[(random.random(120) > 0.1) | (days == 100)]
    assert days[opened(evaluate(values[days], MONDAY + 12 * HOUR + DAY * days))].tolist() == [100]


def test_a_per_minute_series_is_evaluated_in_bounded_space():
    minutes, state = np.arange(45 * 1440), SeasonalState()
    values = np.random.default_rng(0).normal(500 + 200 * np.sin(minutes * 2 * np.pi / 1440), 10)
    values[-100] -= 90
    *false, last = opened(evaluate(values, MONDAY - 30 * DAY + 60 * minutes, state=state))
    assert last == len(values) - 100
    assert len(false) <= 1
    assert len(stored(state)) < 500_000


def test_a_stray_point_from_1970_changes_no_alert():
    values = orders()
    values[NOON] = 100
    assert opened(evaluate(np.append(7, values), np.append(0, TIMES))) == [NOON + 1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(12))
def test_absurd_values_and_times_break_nothing(seed):
    random = np.random.default_rng(seed)
    menu = random.choice([0, 0, 1, -1, 5e-324, 1e-200, 1e200, 1.7e308, -1.7e308], 3)
    values = np.repeat(random.choice(menu, 600), random.choice([1, 1, 40], 600))[:600]
    times = np.cumsum(random.choice([1e-3, HOUR, DAY, 365 * DAY], 600, p=[0.1, 0.8, 0.09, 0.01]))
    result = evaluate(values, times)
    assert np.isfinite([result.low, result.high])[:, ~np.isnan(result.expected)].all()
    assert not any("nan" in finding.summary or "inf" in finding.summary for _, finding in result.changes)


@pytest.mark.parametrize(("seed", "step"), list(enumerate([HOUR, HOUR, 300, DAY / 4])))
def test_any_split_with_restarts_gives_the_same_answers(seed, step):
    random, values = np.random.default_rng(seed), orders(seed)
    for start in random.integers(600, len(values), 5):
        values[start : start + random.choice([1, 8, 200])] *= random.choice([0, 0.5, 2])
    times, noise = MONDAY + step * np.arange(len(values)), np.sqrt(values) / 4
    whole = evaluate(values, times, noise)

    state, changes, bands = SeasonalState(), [], []
    for first, end in pairwise([0, *np.sort(random.integers(0, len(values), 500)), len(values)]):
        part = evaluate(values[first:end], times[first:end], noise[first:end], state)
        changes += [(first + index, finding) for index, finding in part.changes]
        bands.append([part.expected, part.low, part.high, part.level])
        state = restarted(state)
    assert changes == whole.changes != []
    np.testing.assert_array_equal(np.hstack(bands), [whole.expected, whole.low, whole.high, whole.level])
    assert len(stored(state)) < 100_000
