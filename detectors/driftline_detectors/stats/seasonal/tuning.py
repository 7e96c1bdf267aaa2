"""The seasonal detector's tuned constants, and what a series' owner can set. After tuning, run `benchmarks/series.py`.

A score is a point's distance from its expected value, in units of noise. A slot is a time of day.
"""

from collections.abc import Container
from dataclasses import dataclass
from datetime import UTC, date, tzinfo
from typing import Literal

HOUR, DAY = 3600.0, 86400.0

# How much history is needed, and how much is kept.
DAYS_NEEDED, POINTS_NEEDED = 2, 48  # A series is evaluated once it has both of these,
SPARSE_DAYS_NEEDED = 14  # or this many days of sparser data,
CONSTANT_POINTS_NEEDED, CONSTANT_SHARE = 100, 0.99  # or this many points, of which this share have one value.
DAYS_KEPT, POINTS_KEPT = 42, 84  # The longer of the two is kept: a daily series needs more than six weeks.
FINEST_SLOT = 300.0  # In seconds.
UNTHINNED = 4096  # Of the points older than the newest so many, one a slot is kept.
LONGEST_STEP = 3  # A gap in the data counts as at most this many steps of an anomaly's age.

# The daily and weekly pattern.
STEP_POINTS, PHASE_POINTS = 200, 48  # The newest points that show how often points come, and when in their slot.
LEVEL_DAYS = 7  # The level is measured over this many days,
FLAT_POINTS = 288  # or, in a series without a pattern, over as few days as hold this many points.
TREND_TAIL, TREND_LIMIT = 0.02, 4  # The trend clips this share of values at each end, and is at most this factor.
POOL_DAYS = 14  # A daily pattern is learned from blocks of this many days.
PATTERN_GAIN = 0.9  # A richer pattern must bring the error down to this share.
WEEKLY_JOB_ERRORS = 10  # One weekday's slot that differs by this many mean errors gets its own expected value.
WEEKLY_DAYS, WORKWEEK_DAYS = 21, 15  # Up to so many days of history, what these patterns expect is always accepted.
REPEATS_LEARNED = 3  # What was an anomaly this often in one slot becomes part of the pattern.
FIRST_WEEKEND_FACTOR = 2  # A first weekend may be anything from closed to this many times as busy.
HOLIDAY_SHARE = 1 / 3  # A holiday may fall to this share of a weekend day.
EVE_FROM = 15 * 3600  # From this local time on its eve, a model's traffic may fall to that share of the usual.
CLOCK_TRIAL = 4 * DAY  # After a clock change, both clocks are tried until a whole working day has passed.
CLOCK_GAIN = 0.7  # The changed clock is kept if it brings the error down to this share.

# The size of the noise.
NOISE_POINTS = 1008  # It is measured on the newest points, because a dense series changes its noise within days.
NOISE_PAD = 0.1  # This share of the mean is added to each expected value, which may be low by chance.
GROWTH_SHARE = 0.1  # To show that noise grows with the level, this share of points must be on each side of the mean,
GROWTH_RATIO = 1.2  # and the high ones must be this many times the low ones.
BURST_SHARE, BURST_QUANTILE = 0.03, 0.98  # Noise is at least this share of this quantile of the errors.
FEWEST_MOVES, FLAT_NOISE = 3, 0.01  # With fewer distinct moves, the least noise is at most this share of the level.

# Thresholds.
SPANS = (1, 4, 16)  # The mean score of so many points has a threshold for falls, and one for rises.
LARGEST_SCORE = 1e6  # Scores stop here, so that one absurd value cannot swamp a running sum.
SOFT_CLIP = 6.0  # In a mean, scores past this count for less and less, so that one spike is not a shift.
BUDGET_SHARE = 0.05  # Of the budget, for each of the six thresholds. The rest is for noise that is not normal.
FEWEST_TESTS = 500  # The budget is spread over at least so many tests: a daily series' errors are poorly known.
LARGEST_CHANCE = 0.01  # Of a false alert in one test, however large the budget.
SLOT_CORRELATION = 0.25  # Between the errors of points that share a slot, and so its median.
RARE_DAY, RARE_MARGIN = 0.95, 1.7  # A threshold is this margin over this quantile of the daily extremes,
POINT_RECORD_MARGIN, MEAN_RECORD_MARGIN = 1.25, 1.15  # but no more than this margin over the record.
STEP_MARGIN, SPARSE_MEAN_MARGIN = 0.15, 0.35  # Added to that for each factor of 12 between the step and FINEST_SLOT.
POINT_CEILING = 8.0  # An hourly point's threshold goes past this only as far as
COMMON_DAY, COMMON_MARGIN = 0.85, 1.2  # this margin over this quantile of the daily extremes.
REPEATED_DAY, REPEATED_MARGIN = 0.8, 1.3  # The same with anomalies at full size, so that frequent ones stop alerting.
CENSORED = 0.9  # Otherwise an anomaly counts as this share of its threshold, so that it does not hide the next one.
NORMAL_RARE, TAIL_GROWTH = 2.3, 1.2  # A rare extreme past so many deviations is a tail. Small budgets reach into it.
COLLAPSE_SHARE, COLLAPSE_DAY = 0.25, 0.1  # A fall to this share of this quantile of the daily lows always alerts,
COLLAPSE_MEAN, COLLAPSE_FLOORS = 0.2, 30  # if this share of the mean, and so many times the least noise, was expected,
COLLAPSE_ERRORS = 4  # and the fall is larger than so many of the point's own standard errors.
SMALLEST_COLLAPSE = 0.002  # A series whose share comes out smaller than this is often near zero, and has no collapse.

# An open anomaly.
WORSE, REBOUND = 1.25, 2  # It is described again when it has grown by this factor; by the second, on the other side.
CALM = 0.8  # Below this share of every threshold, a point counts towards recovery.
PLAIN = 5.0  # So does a point with less than half this score, if the fault would give it more than this.
HEIGHT_POINTS = 4  # The fault's score is a moving average over about this many points.
CLEAR = 2.0  # An expected value of this many units of noise is clearly not zero.
CALM_POINTS, RELAPSE_CALM_POINTS = 3, 12  # Recovery takes so many calm points: more if it began a day after another,
CALM_TIME, LONG_CALM_TIME = 3 * HOUR, 2 * DAY  # and this long. After the longer time, any number of points will do.
RECOVERY_ODDS = 5.0  # It also takes these log odds for "back to normal" over "still faulty".
FAINT = 0.1  # A point in which the fault would have less than this share of its size cannot end the anomaly.
STILL_THERE = 0.75  # Nor can a point that still has this share of the fault.

# An anomaly that lasts becomes the new level.
DENSE_POINTS, DENSE_AGE = 288, DAY  # It does so after this many points and this long,
SPARSE_POINTS, SPARSE_AGE = 7, 3 * DAY  # or after these,
FADED = 0.5  # unless the mean score of its later half is below this.
LARGEST_FACTOR = 100  # The old pattern is scaled up or down by less than this factor.
MISFIT = 3.0  # With a mean score past this, the old pattern does not describe the new level, and is forgotten.
ACCEPTED_NOISE = 1.5  # Around a level that was accepted but is not yet measured, the band is this much wider.


@dataclass(frozen=True)
class SeasonalSettings:
    name: str
    """What summaries call the series: "orders", "mean score"."""
    zone: tzinfo = UTC
    holidays: Container[date] = frozenset()
    direction: Literal["up", "down", "both"] = "both"
    budget: float = 1.0
    """False alerts allowed in 90 days. A smaller budget raises the thresholds."""
    min_effect: float = 0.0
    """A departure below this share of the expected value never alerts."""
    tolerance: float = 1.0
    """Multiplies every threshold."""
    rise_threshold: float = 1.0
    """How many times higher the threshold is for a rise, in a series whose rises are seldom harmful."""
    quiet_eves: bool = False
    """Whether the evening before a holiday may be nearly as quiet as the holiday."""
