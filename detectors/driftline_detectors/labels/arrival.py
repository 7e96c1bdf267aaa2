"""How late a model's labels come, and from what age they are a fair sample."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.special import pdtr

from driftline_detectors.finding import Flags, Floats, Ints
from driftline_detectors.labels.pace import LabelPace
from driftline_detectors.stats.calendar import DAY
from driftline_detectors.stats.signals import ratio
from driftline_detectors.summaries import WindowSummaries

AGES = np.r_[0, 2 ** (np.arange(108) / 4)]
"""Delays are rounded up to these: quarters of a doubling, up to four years. An age's place here is its stage."""
_KINDS = ("labelled", "right", "under", "label")  # All labels, the right or under-predicted ones, and each class.
_MOST_KINDS = (300, 200)  # Past the first number of them, only the commonest are kept: as many as the second.
_FEWEST_OF_KIND = 10  # A kind of label has a delay of its own once there are this many.
_FEWEST = 20  # Nothing is said of maturity with fewer labels in all.
_USUAL = 0.95  # The usual delay is that within which this share of the slowest kind comes.
_WATCHED = 1.5  # Predictions must have come for this many usual delays.
_BEGUN = 0.2  # A class is still awaited if it has less than this share of its due labels,
_FEWEST_DUE = 5  # at least this many are due,
_TOO_FEW = 1e-3  # (or it has too few for a delay of its own, which chance would bring less often than this)
_ROOM = 0.5  # and this share of them could be among the rows without a label,
_LONGEST_WAIT = 90 * DAY  # but for no longer than this.
_UNFAIR = 0.03  # Early labels are unfair if a kind's share differs from its final one by this many deviations of a row,
_UNFAIR_RARE = 0.25  # or by this part of itself if that is less,
_UNFAIR_Z = 3  # plus this many standard errors and one label.


@dataclass
class LabelDelays:
    counts: WindowSummaries = field(default_factory=WindowSummaries)
    """Each kind of label, by how many seconds late it was."""
    first_prediction: float | None = None
    predictions: float = 0
    mature_after: float | None = None
    pace: LabelPace = field(default_factory=LabelPace)


@dataclass(frozen=True)
class LabelFlow:
    """How labels were arriving, as of each step of a batch."""

    starts: Floats
    rows: Floats
    arrived: list[bool]
    """Whether any label became known."""
    per_prediction: Floats
    """The labels so far, over the predictions so far."""
    first_prediction: float | None
    usual_delay: Floats
    mature_after: Floats
    """From what age a window's labels are a fair sample. Infinite while that cannot be told."""
    mature_until: Floats
    """The start of the newest window whose labels are a fair sample. It waits for labels that are slower than usual."""
    stalled: Flags
    """Whether one kind of label has stopped coming, while others come."""
    ages: Floats
    arrived_by_age: Floats
    """The share of labels that came before each of the `ages`, and last the whole."""
    patience: float = 0
    """How late uploads of labels may be."""
    interrupted: bool = False
    """Whether the labels that were due next have expired with their predictions."""
    configured: bool = False
    """Whether the owner has said when labels are mature. Younger ones are then never evaluated."""

    @property
    def settled_until(self) -> Floats:
        """The start of the newest window that should have nearly all its labels."""
        return self.starts - np.maximum(self.usual_delay, np.where(np.isinf(self.mature_after), 0, self.mature_after))

    def share_arrived(self, times: Floats) -> Floats:
        """For each step, how much of their labels windows that start at its `times` usually have by then."""
        rounded = AGES[stage_of(self.starts[:, None] - times)]
        return np.take_along_axis(self.arrived_by_age, np.searchsorted(self.ages, rounded, "right"), axis=1)


def stage_of(ages: Floats) -> Ints:
    return np.searchsorted(AGES[:-1], ages)


def follow_arrivals(
    delays: LabelDelays, starts: Floats, rows: Floats, labels: Sequence[WindowSummaries], usual: Mapping[str, float]
) -> LabelFlow:
    """Adds a batch to `delays`. Each step's `labels` are those that became known in it, by their prediction's window.

    Early labels are often no fair sample: good payments are confirmed at once, and chargebacks take a month. `usual` is
    each class's share of the reference's labels. Blind to a slow kind of label that has not yet begun to come and that
    the reference does not know.
    """
    table = WindowSummaries.stacked([delays.counts, *labels]).only(_KINDS)
    steps = np.repeat([0, *range(len(labels))], [len(each) for each in (delays.counts, *labels)])
    late = AGES[stage_of(starts[steps] - table.times)]
    ages, which = np.unique(np.r_[0, delays.counts.times, late[len(delays.counts) :]], return_inverse=True)
    added = np.zeros((len(starts) + 1, len(ages), len(table.columns) + 1))  # The last column stands for any absent one.
    np.add.at(added[..., :-1], (steps + (np.arange(len(steps)) >= len(delays.counts)), which[1:]), table.values)
    counts = added.cumsum(axis=0)[1:]
    by_age = counts.cumsum(axis=1)
    early, totals = by_age[..., table.places.get(("labelled",), -1)], by_age[:, -1]
    total, common = early[:, -1], totals >= _FEWEST_OF_KIND
    slow = ages[np.argmax(by_age >= _USUAL * totals[:, None], axis=1)] * common
    slowest = slow.max(axis=1)

    if delays.first_prediction is None and rows.any():
        delays.first_prediction = float(starts[np.flatnonzero(rows)[0]])
    predictions = delays.predictions + rows.cumsum()
    watched = starts - (np.inf if delays.first_prediction is None else delays.first_prediction)
    due = total[:, None] * np.array(list(usual.values()))
    come = totals[:, [table.places.get(("label", name), -1) for name in usual]]
    awaited = ((come < _BEGUN * due) & (due >= _FEWEST_DUE)) | ((come < _FEWEST_OF_KIND) & (pdtr(come, due) < _TOO_FEW))
    awaited &= (predictions - total)[:, None] >= _ROOM * due
    known = (total >= _FEWEST) & (watched >= _WATCHED * slowest) & ~(awaited.any(axis=1) & (watched < _LONGEST_WAIT))

    final = ratio(totals, total[:, None], 0)[:, None]
    variance = np.abs(final * (1 - final))
    each, to_come = 1 / np.maximum(early, 1)[..., None], np.abs(1 - ratio(early, total[:, None], 1))[..., None]
    allowed = np.minimum(_UNFAIR * np.sqrt(variance), _UNFAIR_RARE * variance)
    allowed = allowed + _UNFAIR_Z * np.sqrt(variance * each * to_come) + each
    occurs = counts.any(axis=2)
    unfair = ((np.abs(ratio(by_age, early[..., None], 0) - final) > allowed) & common[:, None]).any(axis=2) & occurs
    last_unfair = np.where(unfair, ages, -1).max(axis=1)
    fair_from = np.where(occurs & (ages > last_unfair[:, None]), ages, (occurs * ages).max(axis=1)[:, None]).min(axis=1)
    mature_after = np.where(known, np.where(last_unfair < 0, 0, np.maximum(slowest, fair_from)), np.inf)
    # What is known changes only when labels come.
    arrived = [len(each) > 0 for each in labels]
    for step in range(len(starts)):
        if not arrived[step] and delays.mature_after is not None:
            mature_after[step] = delays.mature_after
        delays.mature_after = float(mature_after[step]) if mature_after[step] < np.inf else None
    paced = delays.pace.follow(starts, mature_after, [*table.columns, ()], ages, added[1:], counts, slow)

    kept = np.arange(len(table.columns))
    if len(kept) > _MOST_KINDS[0]:
        kept = np.sort(np.argsort(-totals[-1, :-1])[: _MOST_KINDS[1]])
    delays.counts = WindowSummaries(ages, [table.columns[at] for at in kept], counts[-1][:, kept])
    delays.predictions = float(predictions[-1])
    shares = ratio(np.c_[np.zeros(len(starts)), early], total[:, None], 1)
    rate = ratio(total, predictions, 0)
    return LabelFlow(starts, rows, arrived, rate, delays.first_prediction, slowest, mature_after, *paced, ages, shares)


def shares_of(sums: WindowSummaries) -> dict[str, float]:
    total: Floats = sums["labelled"]
    return {name: float(sums["label", name].sum() / total.sum()) for name in sums.named("label") if total.any()}
