"""A busy source's stop is seen in minutes, and its ordinary pauses are not."""

from datetime import date, datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from driftline.engine import packing
from driftline_detectors.stats.calendar import Calendar
from driftline_detectors.stats.pauses import PauseRecord, Steps
from driftline_detectors.stats.stops import StopSettings, StopState, follow_stops

MINUTE, HOUR, DAY, STEP = 60.0, 3600.0, 86400.0, 20
BERLIN = ZoneInfo("Europe/Berlin")
MONDAY = datetime(2025, 2, 17, tzinfo=BERLIN).timestamp()
CALENDAR = Calendar(BERLIN, {date(2025, 2, 27)})
HOLIDAY = 10


def traffic(first_day, last_day, rate=0.5, when=lambda day, hour: day == day, seed=0):
    """The times of Poisson arrivals, at so many a second, on those days and hours for which `when` holds."""
    length = (last_day - first_day) * DAY
    times = first_day * DAY + np.sort(np.random.default_rng(seed).uniform(0, length, round(rate * length)))
    return MONDAY + times[when(times // DAY, times % DAY / HOUR)]


def office(day, hour):
    return (day % 7 < 5) & (day != HOLIDAY) & (hour > 8) & (hour < 18.33) & ((hour < 12) | (hour > 12.75))


def nightly(_, hour):
    return (hour > 2) & (hour < 2.7)


def bursts(first_day, last_day, seed=0):
    """Five rows a second for a few minutes at a time. The pauses between have a long tail."""
    random = np.random.default_rng(seed)
    gaps = random.exponential(0.2, round((last_day - first_day) * DAY * 4))
    gaps += (random.random(len(gaps)) < 1 / 600) * 10 * (1 + random.pareto(1.5, len(gaps)))
    times = first_day * DAY + gaps.cumsum()
    return MONDAY + times[times < last_day * DAY]


def without(times, start, length):
    return times[(times < start) | (times >= start + length)]


def steps_of(times):
    _, first, rows = np.unique(times // STEP, return_index=True, return_counts=True)
    return Steps(times[first], times[first + rows - 1], rows.astype(float))


def settings_of(reference=()):
    return StopSettings("rows", CALENDAR, HOUR, STEP, 0.08, reference=PauseRecord.of_reference(np.array(reference)))


def pages(times, reference=(), until=None, blind=()):
    followed = follow_stops(StopState(), steps_of(times), until or times[-1], settings_of(reference), times[:0], blind)
    return [when for when, finding in followed.changes if finding.status == "breach"]


def wait_for_a_page(times, reference=()):
    """After the last of these rows."""
    [page] = pages(times, reference, times[-1] + DAY) or [np.inf]
    return page - times[-1]


@pytest.mark.parametrize("sample", [0, 0.01, 1], ids=["no reference", "a thin sample", "a full reference"])
@pytest.mark.parametrize("when", [lambda day, _: day == day, office, nightly], ids=["steady", "office", "nightly"])
def test_closing_times_lunch_breaks_weekends_and_holidays_page_nobody(when, sample):
    if when is office and not sample:
        when = lambda day, hour: office(day, hour) | office(day, hour + 1)  # noqa: E731
    assert pages(traffic(0, 15, when=when), traffic(-14, 0, 0.5 * sample, when, seed=1)) == []


def test_a_bursty_source_is_not_missed_between_bursts():
    assert pages(bursts(0, 3), traffic(-7, 0, 0.01)) == []


def test_a_burst_in_a_quiet_night_may_end():
    night = traffic(0, 3.1, 0.005)
    assert pages(np.sort(np.append(night, traffic(3, 3.01, 5)))) == []


@pytest.mark.parametrize(
    "reference",
    [traffic(-14, 0, 0.002), traffic(-400, -393, 0.05), traffic(0.4, 0.45, 10), traffic(-7, 0, 1) // 60 * 60],
    ids=["thin", "old", "only the last hour", "in whole minutes"],
)
def test_ten_minutes_of_traffic_are_enough_after_a_reference_that_never_rests(reference):
    assert wait_for_a_page(traffic(0.45, 0.457, 10), reference) <= 70


def test_an_office_is_missed_in_office_hours():
    assert wait_for_a_page(traffic(0, 3.45, when=office)) < 3 * MINUTE


def test_rows_that_are_stamped_when_they_are_flushed_wait_for_two_flushes():
    assert 60 < wait_for_a_page(traffic(0.45, 0.457, 10) // 30 * 30, traffic(-7, 0, 0.01)) <= 90


@pytest.mark.parametrize(
    ("opens", "stops", "pages_"), [(9, 18.33, False), (1, 5, False), (9, 23, True), (14, 22, True)]
)
def test_on_its_first_day_a_busy_source_pages_unless_it_may_be_an_office_or_a_job(opens, stops, pages_):
    assert (wait_for_a_page(traffic(opens / 24, stops / 24, 2)) <= 70) == pages_


def test_a_repeated_outage_still_pages_and_a_new_habit_is_learned():
    times, starts = traffic(0, 19, 1), MONDAY + DAY * np.arange(3, 19) + 10 * HOUR
    for start in starts:
        times = without(times, start, 10 * MINUTE)
    paged = pages(times)
    assert paged[:10] == pytest.approx(starts[:10] + MINUTE, abs=STEP)
    assert paged[-1] < starts[-1]


def test_a_quiet_night_in_a_thin_reference_is_no_rest():
    reference = traffic(-14, 0, 0.03)
    busy = 0.01 + np.sin(np.pi * ((reference - 3 * HOUR) % DAY) / DAY) ** 4
    reference = reference[np.random.default_rng(0).random(len(reference)) < busy]
    assert wait_for_a_page(traffic(0.123, 0.13, 10), reference) <= 70


def test_a_day_on_which_it_was_closed_does_not_deafen_it_on_the_others():
    reference = without(traffic(-14, 0, 0.05), MONDAY - 6 * DAY, DAY)
    assert wait_for_a_page(traffic(0.45, 0.457, 10), reference) <= 70


def test_our_own_downtime_is_no_outage_but_a_silence_that_outlasts_it_is():
    times, down = traffic(0, 2.5, 1), (MONDAY + 2.4 * DAY, MONDAY + 2.4 * DAY + 10 * MINUTE)
    assert pages(without(times, down[0], 11 * MINUTE), blind=[down]) == []
    [page] = pages(without(times, down[0], HOUR), blind=[down])
    assert 2 * MINUTE < page - down[1] < 4 * MINUTE


def test_a_test_row_does_not_end_an_outage():
    times, start = traffic(0, 2.5, 1), MONDAY + 2.4 * DAY
    times = np.sort(np.append(without(times, start, 20 * MINUTE), start + 5 * MINUTE))
    _, (ended, ending) = follow_stops(StopState(), steps_of(times), times[-1], settings_of(), times[:0]).changes
    assert 20 * MINUTE < ended - start < 21 * MINUTE
    assert ending.summary == "rows resumed after 20 minutes"


def test_any_split_of_the_rows_gives_the_same_findings():
    random, times = np.random.default_rng(2), traffic(0, 5, 0.3, lambda _, hour: hour > 3)
    for start in MONDAY + DAY * random.uniform(1, 5, 8):
        times = without(times, start, random.uniform(60, 9000))
    settings, blind = settings_of(traffic(-7, 0, 0.01, lambda _, hour: hour > 3)), [(MONDAY + DAY, MONDAY + 1.1 * DAY)]
    whole = follow_stops(StopState(), steps_of(times), MONDAY + 5 * DAY, settings, times[:0], blind)

    state, pieces = StopState(), []
    for before, until in pairwise(
        [0, *np.sort(MONDAY + DAY * random.uniform(0, 5, 150)) // STEP * STEP, MONDAY + 5 * DAY]
    ):
        new = steps_of(times[(times >= before) & (times < until)])
        state, changes, _ = follow_stops(state, new, until, settings, times[:0], blind)
        state, pieces = packing.unpack(packing.pack(state), StopState), pieces + changes
    assert pieces == whole.changes != []
