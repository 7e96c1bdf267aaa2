from datetime import date, datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import msgspec
import numpy as np
import pytest

from driftline_detectors.stats.staleness import StalenessSettings, StalenessState, evaluate_staleness, staleness_status

HOUR, DAY = 3600.0, 86400.0
BERLIN = ZoneInfo("Europe/Berlin")
MONDAY = datetime(2025, 2, 17, tzinfo=BERLIN).timestamp()  # The clocks change six weeks later.
GOOD_FRIDAY = date(2025, 4, 18)
WINDOWS = StalenessSettings("predictions", BERLIN, {GOOD_FRIDAY}, window=HOUR)
POINTS = StalenessSettings("orders", BERLIN, {GOOD_FRIDAY})

ENDS = MONDAY + HOUR * np.arange(1, 70 * 24)
LOCAL = [datetime.fromtimestamp(end - HOUR, BERLIN) for end in ENDS]
HOURS = np.array([local.hour for local in LOCAL])
WORKDAY = np.array([local.weekday() < 5 and local.date() != GOOD_FRIDAY for local in LOCAL])
OFFICE = WORKDAY & (HOURS >= 9) & (HOURS < 17)
NOON = 51 * 24 + 11  # A Wednesday.


def rows(rate, seed=0):
    return np.random.default_rng(seed).poisson(rate, len(ENDS)).astype(float)


def changes_of(counts, blind=(), state=None):
    """The changes that hourly windows with these counts raise."""
    ends = ENDS[: len(counts)]
    return evaluate_staleness(state or StalenessState(), ends[counts > 0], counts[counts > 0], ends[-1], WINDOWS, blind)


def breaches(changes):
    return [when for when, finding in changes if finding.status == "breach"]


@pytest.mark.parametrize(
    "rate",
    [100, 2, 0.1, 80 * OFFICE, 3 * OFFICE, 5000 * (HOURS == 2), 5000 * (np.arange(len(ENDS)) % 168 == 3)],
    ids=["busy", "two an hour", "rare", "office", "thin office", "nightly batch", "weekly batch kept in UTC"],
)
def test_ordinary_pauses_page_nobody_from_the_first_day(rate):
    assert changes_of(rows(rate)) == []


def test_a_bursty_source_is_not_missed_between_bursts():
    bursts = [100 * np.random.default_rng(seed).gamma(0.5, 2, len(ENDS)) for seed in range(5)]
    assert sum(len(breaches(changes_of(rows(rate)))) for rate in bursts) <= 3


@pytest.mark.parametrize("record", [12, 30, NOON])
def test_a_busy_model_is_missed_after_one_window(record):
    counts = rows(100)[: record + 10]
    counts[record : record + 3] = 0
    (raised, breach), (ended, ok) = changes_of(counts)
    assert (raised, breach.since, ended) == (ENDS[record], ENDS[record - 1], ENDS[record + 3])
    assert breach.summary.startswith("no predictions since")
    assert (ok.status, ok.summary) == ("ok", "predictions resumed after 3 hours")


def test_a_stray_row_does_not_end_an_outage_and_a_trickle_does():
    counts = rows(100)[:60]
    counts[30:] = 0
    counts[[35, 50, 51]] = 1
    assert [(when, found.status) for when, found in changes_of(counts[:52])] == [(ENDS[30], "breach"), (ENDS[51], "ok")]


def test_an_office_is_missed_in_office_hours():
    counts = rows(80 * OFFICE)
    counts[NOON:] = 0
    assert breaches(changes_of(counts)) == [ENDS[NOON]]


def test_a_nightly_batch_is_missed_the_same_morning():
    counts = rows(5000 * (HOURS == 2))
    counts[20 * 24 :] = 0
    [raised] = breaches(changes_of(counts))
    assert 2 * HOUR < raised - (MONDAY + 20 * DAY) <= 6 * HOUR


@pytest.mark.parametrize("hours", [6, 60, 400])
def test_earlier_outages_do_not_hide_the_next(hours):
    counts, starts = rows(100), [NOON - 5 * 168, NOON - 168, NOON]
    for start, length in zip(starts, [hours, 6, 1], strict=True):
        counts[start : start + length] = 0
    assert breaches(changes_of(counts)) == ENDS[starts].tolist()


def test_a_source_that_rests_only_at_weekends_is_missed_on_monday_and_not_before():
    assert changes_of(rows(100 * WORKDAY)) == []
    assert evaluate_staleness(StalenessState(), ENDS[WORKDAY] - HOUR, None, ENDS[WORKDAY][-1], POINTS) == []
    [raised] = breaches(changes_of(rows(100) * (np.arange(len(ENDS)) < 5 * 24)))
    assert 7 * DAY < raised - MONDAY <= 7 * DAY + 3 * HOUR


@pytest.mark.parametrize(("opens", "closes"), [(8, 20), (6, 22), (7, 24)])
def test_a_long_first_day_is_missed_the_next_morning_and_not_at_night(opens, closes):
    counts = rows(100 * ((opens <= HOURS) & (closes > HOURS)))
    assert changes_of(counts) == []
    counts[24:] = 0
    [raised] = breaches(changes_of(counts))
    assert opens < (raised - MONDAY - DAY) / HOUR <= opens + 3


@pytest.mark.parametrize("hour", [4 * 24 + 15, 5 * 24 + 9])
def test_an_outage_near_the_first_weekend_is_still_missed_at_once(hour):
    assert breaches(changes_of(rows(100) * (np.arange(len(ENDS)) < hour))) == [ENDS[hour]]


@pytest.mark.parametrize(("opens", "closes"), [(9, 17), (7, 22)])
def test_opening_hours_that_move_in_utc_with_the_clocks_are_no_outage(opens, closes):
    starts = MONDAY + HOUR * np.arange(280 * 24)
    ends = np.array([start + HOUR for start in starts if opens <= datetime.fromtimestamp(start, BERLIN).hour < closes])
    settings = StalenessSettings("predictions", window=HOUR)
    assert evaluate_staleness(StalenessState(), ends, np.full(len(ends), 100.0), ends[-1], settings) == []


def test_a_few_test_rows_establish_nothing():
    for settings, times in ((WINDOWS, ENDS[:3]), (POINTS, MONDAY + np.arange(300.0))):
        state = StalenessState()
        assert evaluate_staleness(state, times, np.full(len(times), 5.0), ENDS[-1], settings) == []
        assert staleness_status(state, settings).summary.startswith("learning")


def test_a_weekday_kpi_rests_at_weekends_and_is_missed_within_a_day():
    times = ENDS[WORKDAY & (HOURS == 8)][:-3]
    [raised] = breaches(evaluate_staleness(StalenessState(), times, None, ENDS[-1], POINTS))
    assert DAY < raised - times[-1] < 2 * DAY


def test_random_gaps_are_learned_and_a_stop_is_still_seen():
    stories = [ENDS[np.random.default_rng(seed).random(len(ENDS)) > 0.1] for seed in range(5)]
    raised = [
        breaches(evaluate_staleness(StalenessState(), times, None, times[-1] + 10 * HOUR, POINTS)) for times in stories
    ]
    assert all(each[-1] > times[-1] for each, times in zip(raised, stories, strict=True))
    assert sum(len(each) - 1 for each in raised) <= 3


def test_a_long_local_day_is_missed_at_its_own_end():
    midnights = np.array([datetime(2025, 10, day, tzinfo=BERLIN).timestamp() for day in range(1, 28)])
    settings, state = StalenessSettings("orders", BERLIN, window=DAY), StalenessState()
    assert evaluate_staleness(state, midnights[:-1], np.ones(26), midnights[-1] - 1, settings) == []
    assert breaches(evaluate_staleness(state, midnights[:0], None, midnights[-1], settings)) == [midnights[-1]]


def test_our_own_downtime_is_no_outage_and_teaches_nothing():
    counts = rows(100)
    counts[500:530] = counts[668] = 0
    assert breaches(changes_of(counts, blind=[(ENDS[499] + 600, ENDS[529] - 600)])) == [ENDS[668]]


def test_a_source_that_stays_stale_after_our_downtime_is_missed():
    counts = rows(100)
    counts[500:] = 0
    assert breaches(changes_of(counts, blind=[(ENDS[499], ENDS[529])])) == [ENDS[530]]


def test_uploaded_history_is_not_missed_and_serves_when_traffic_begins():
    state, years = StalenessState(), 16 * 364 * DAY
    blind = [(ENDS[299] - years, 1e18)]
    assert evaluate_staleness(state, ENDS[:300] - years, rows(100)[:300], MONDAY, WINDOWS, blind) == []
    assert breaches(changes_of(np.array([100.0, 100, 0]), [(blind[0][0], ENDS[0])], state)) == [ENDS[2]]


def test_a_stray_point_from_1970_changes_nothing():
    times = ENDS[:100]
    clean, stray = (
        evaluate_staleness(StalenessState(), t, None, ENDS[200], POINTS) for t in (times, np.append(0, times))
    )
    assert clean == stray != []


def test_learning_raises_nothing():
    times = np.delete(ENDS[:300], slice(200, 220))
    assert evaluate_staleness(StalenessState(), times, None, ENDS[-1], POINTS, learn_only=True) == []


@pytest.mark.parametrize("settings", [WINDOWS, POINTS], ids=["windows", "points"])
@pytest.mark.parametrize("seed", range(4))
def test_any_split_of_the_data_and_the_clock_gives_the_same_findings(settings, seed):
    random = np.random.default_rng(seed)
    counts = rows([100, 3, 80 * OFFICE, 500 * (HOURS == 2)][seed], seed)
    for start in random.integers(100, len(ENDS), 6):
        counts[start : start + random.integers(1, 90)] = 0
    times, counts, blind = ENDS[counts > 0], counts[counts > 0], [(ENDS[700] + 5, ENDS[720] + 5)]
    whole = evaluate_staleness(StalenessState(), times, counts, ENDS[-1], settings, blind)

    state, pieces = StalenessState(), []
    for before, until in pairwise([0, *np.sort(random.uniform(MONDAY, ENDS[-1], 400)), ENDS[-1]]):
        new = (times > before) & (times <= until)
        pieces += evaluate_staleness(state, times[new], counts[new], until, settings, blind)
        state = msgspec.msgpack.decode(msgspec.msgpack.encode(state, enc_hook=float), type=StalenessState)
    assert pieces == whole != []
