"""Corrects the signals of labels that are not all in, and says how far each could be off for a harmless reason.

A signal's rows fall into two parts, such as the labels of one class and the others. The part that comes sooner is
weighted down until both have arrived alike, and a mean is then moved by what is still usual at that age. The pipeline
may have changed since that was learned, so the whole correction is also doubt. Early labels therefore prove a change
only if no speed-up explains it, and never prove a lack of labels that have a delay of their own.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.special import expit, logit

from driftline_detectors.finding import Flags, Floats
from driftline_detectors.labels.arrival import AGES
from driftline_detectors.labels.class_mix import mix_allowance
from driftline_detectors.labels.development import YOUNG, EarlyLabels
from driftline_detectors.labels.history import LabelHistory
from driftline_detectors.options import Options
from driftline_detectors.stats.baseline import LABELS, Baseline, BaselineStats
from driftline_detectors.stats.change_test import ChangeTest
from driftline_detectors.stats.signals import MIN_ROWS, Evidence, ratio
from driftline_detectors.summaries import WindowSummaries

_LEAST_ARRIVED = 0.45  # A window counts for a signal once its slower part has come this far, against the faster one.
_VAGUE = 0.5  # Nor does it count while the standard error of that, in logs, is above this.
_SURE = 2.5  # A correction is made when it is this many standard errors from none.
_REACH = 3  # So many of its standard errors count as harmless.
_OWN_DELAY = 0.2  # Parts whose arrival surely differs by this much at some age, in logs, have delays of their own.
_DEEPER = 0.5  # A slower pipeline deepens the bias of early labels by up to this share, before labels are missed.
_TINY = 1e-9
_EARLY = "early labels"
# The baseline corrects for decisions that get labels at different rates, but not for signals with these counts.
_WITHIN_A_CLASS = ("label", "ranking")


@dataclass(frozen=True)
class _Sums:
    """The last axis is the signal."""

    rows: Floats
    total: Floats
    squares: Floats
    part_rows: Floats
    part_total: Floats
    """A share's part is the rows that it counts. That of a mean about a class is the rows with that label."""

    @staticmethod
    def of(table: WindowSummaries, stats: BaselineStats, shape: tuple[int, ...] = (-1,)) -> "_Sums":
        (total, rows), shares = stats.arrays.read(table), stats.arrays.shares
        about = [(signal.sum[0], signal.sum[2:]) for signal in stats.signals]
        part_rows = np.where(shares, total, table.take([("label", *name) for _, name in about]))
        part_total = np.where(shares, total, table.take([(kind, "own", *name) for kind, name in about]))
        sums = rows, total, stats.arrays.squares(table), np.minimum(part_rows, rows), part_total
        return _Sums(*(values.reshape(*shape, len(shares)) for values in sums))

    @property
    def mean(self) -> Floats:
        return ratio(self.total, self.rows, 0)

    @property
    def variance(self) -> Floats:
        return np.maximum(ratio(self.squares, self.rows, 0) - self.mean**2, 0)

    def evened(self, lead: Floats) -> tuple[Floats, Floats]:
        """The rows and their mean, if the part has come so much sooner than the rest, in logs."""
        part, rest = np.exp(-np.maximum(lead, 0)), np.exp(np.minimum(lead, 0))
        rows = part * self.part_rows + rest * (self.rows - self.part_rows)
        return rows, ratio(part * self.part_total + rest * (self.total - self.part_total), rows, 0)


def label_tests(baseline: Baseline, labels: LabelHistory, options: Options) -> list[ChangeTest]:
    """One of the mature windows and, while labels are still coming, one of the newest."""
    views = [(LABELS, labels.usable, labels.uneven, partial(_as_they_are, baseline.sums))]
    if early := labels.early:
        views.append((_EARLY, early.windows, early.uneven, partial(_corrected, early, baseline.sums)))
    return [
        ChangeTest(name, baseline, windows, options, dict.fromkeys(_WITHIN_A_CLASS, uneven), read)
        for name, windows, uneven, read in views
    ]


def _as_they_are(reference: WindowSummaries, stats: BaselineStats, table: WindowSummaries) -> list[Floats]:
    """For mature windows, by window and signal: rows, sums, squares, and the harmless room below and above."""
    total, rows = stats.arrays.read(table)
    return [rows, total, stats.arrays.squares(table), *(rows * _room(reference, stats, table, reference, rows))]


def _corrected(
    early: EarlyLabels, reference: WindowSummaries, stats: BaselineStats, table: WindowSummaries
) -> list[Floats]:
    """The same for the table of the early view."""
    usual, seen = _Sums.of(early.usual, stats, (-1, len(AGES))), _Sums.of(table, stats)
    labelled = early.usual["labelled"].reshape(-1, len(AGES), 1)
    lead, usable, by_parts, by_shortage = _lead_of_part(usual, labelled[:, -1:], stats)
    offset, by_offset, by_age = (values * ~stats.arrays.shares for values in _offset(usual, lead))
    usable &= usual.rows >= MIN_ROWS
    usable[:, -1] = True

    at = np.divmod(early.places, len(AGES))
    rows, mean = seen.evened(lead[at])
    rows, mean, then = rows * usable[at], mean - offset[at], early.usual.select(early.places)
    due = table["rows"] * ratio(then["labelled"], then["rows"], 0) * (table[YOUNG] > 0)
    missing = np.maximum(ratio(due, table["labelled"], 0) - 1, 0)[:, None]
    room = (by_parts + by_offset)[:, *at] + missing * by_shortage[at[0], 0] + np.minimum(missing, 1) * by_age[:, *at]
    room += _room(reference, stats, table, then, seen.rows)
    return [rows, rows * mean, rows * (mean**2 + seen.variance), *(rows * room)]


def _room(
    reference: WindowSummaries, stats: BaselineStats, table: WindowSummaries, usual: WindowSummaries, rows: Floats
) -> Floats:
    """Below and above, whatever the labels' age: what the class mix explains, and what a metric's own sums doubt."""
    harm = mix_allowance(reference, stats, table, usual)
    harm += ratio(table.take([(signal.sum[0], "doubt") for signal in stats.signals]), rows, 0)
    side = np.array([signal.side for signal in stats.signals])
    return np.array([harm * (side < 0), harm * (side > 0)])


def _lead_of_part(usual: _Sums, labelled: Floats, stats: BaselineStats) -> tuple[Floats, Flags, Floats, Floats]:
    """By age: how much sooner each part has come than the rest, in logs, whether that will do, and the room it leaves.

    Also gives the room for each label that is missing, which may all be of one part.
    """
    parts = np.array([usual.part_rows, usual.rows - usual.part_rows]).clip(0)
    ends, overall = parts[:, :, -1:], ratio(usual.rows, usual.rows[:, -1:], 1)
    arrived = np.clip((parts + overall) / (ends + 1), _TINY, 1)
    lead, error = np.log(arrived[0] / arrived[1]), np.sqrt(((1 - arrived) / (parts + 1)).sum(axis=0))
    whole = ~stats.arrays.shares & (ends[0] == 0)
    usable = whole | ((np.abs(lead) <= -np.log(_LEAST_ARRIVED)) & (error <= _VAGUE))
    ahead = (np.array([lead, -lead]) - _REACH * error > _OWN_DELAY).any(axis=2, keepdims=True) & (overall < 1)
    lead *= np.abs(lead) > _SURE * error
    share = np.where(stats.arrays.shares, stats.level, ratio(ends[0], ends.sum(axis=0), 0)).clip(0, 1)
    means = ratio(np.array([usual.part_total, usual.total - usual.part_total])[:, :, -1:], ends, 0)
    slope = np.where(stats.arrays.shares, 1, means[0] - means[1])

    # A part that is ever the slower one may all have come this time, and one that leads may lead by more.
    leads = np.maximum([lead, -lead], 0)
    down, up = np.hypot(np.where(ahead | (leads > 0), -np.log(arrived[::-1]), _DEEPER * leads[::-1]), _REACH * error)
    less, more = share - expit(logit(share) - down), expit(logit(share) + up) - share
    # A small part that has its own delay may have stalled without the count of all labels showing it.
    stalls = ahead.any(axis=0) & (ends < labelled / 2)
    less, more = np.where(stalls[0], 2 * share, less), np.where(stalls[1], 2 * (1 - share), more)
    room = np.abs(slope) * np.where(slope > 0, [less, more], [more, less])
    return lead, usable, room, np.abs(slope) * np.minimum(share, 1 - share)


def _offset(usual: _Sums, lead: Floats) -> tuple[Floats, Floats, Floats]:
    """By age: how far a mean is from its final value once its parts are even, and the room that this leaves.

    Also gives the room when many labels are missing. The rest may then be as those of any other age usually are.
    """
    rows, mean = usual.evened(lead)
    offset, enough = mean - mean[:, -1:], rows >= MIN_ROWS
    unseen = np.maximum(1 - ratio(usual.rows, usual.rows[:, -1:], 1), 0)
    error = np.sqrt(np.maximum(usual.variance, usual.variance[:, -1:]) * unseen / np.maximum(rows, 1))
    lowest = np.minimum(enough * (offset + _REACH * error), 0).min(axis=1, keepdims=True)
    highest = np.maximum(enough * (offset - _REACH * error), 0).max(axis=1, keepdims=True)
    offset *= np.abs(offset) > _SURE * error
    undone = np.array([offset, -offset])
    room = np.hypot(np.maximum(undone, -_DEEPER * undone), _REACH * error)
    return offset, room, np.maximum([offset - lowest, highest - offset], 0)


def is_early(seen: Evidence) -> bool:
    return seen.total(*YOUNG) > 0


def labels_behind(seen: Evidence, *notes: str) -> str:
    """The end of a sentence: the labelled rows that its figures rest on."""
    extent = seen.extent("labelled row", seen.total(*(("labelled",) if seen.signal.squares else seen.signal.count)))
    return "; ".join([extent[:-1], *notes, *["corrected for the labels still to come"] * is_early(seen)]) + ")"
