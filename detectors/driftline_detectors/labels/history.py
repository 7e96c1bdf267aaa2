"""Adds late labels to the windows of their predictions, and keeps track of which windows may be evaluated."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from driftline_detectors.finding import Flags, Floats, Ints
from driftline_detectors.labels.arrival import LabelFlow
from driftline_detectors.labels.development import Development, EarlyLabels
from driftline_detectors.labels.problems import LabelProblem, LabelSample, UsualLabels
from driftline_detectors.metrics import with_window_sums
from driftline_detectors.stats.lookback import LOOKBACK, Lookback
from driftline_detectors.stats.signals import MIN_ROWS
from driftline_detectors.summaries import WindowSummaries
from driftline_detectors.tasks import Target

ROW_COUNTS = ("rows", "classified", "predicted", "estimate_cell")
"""The kinds of sum over a window's predictions that are kept beside its labels."""
_MOST_WINDOWS = 5000  # That may wait for their labels to mature.
_MOST_EARLY_CLASSES = 50  # With more classes, correcting early labels takes too much memory.


@dataclass(frozen=True)
class LabelHistory:
    """A segment's labels as of each step of a batch."""

    known: Lookback
    usable: Lookback
    """The newest windows whose labels are a fair sample."""
    problems: Sequence[LabelProblem | None] = (None,)
    uneven: Flags = field(default_factory=lambda: np.zeros(1, bool))
    """For each step, whether one decision has fewer labels than the others in the `usable` windows."""
    early: EarlyLabels | None = None
    mature_at_once: bool = False

    @staticmethod
    def of(windows: WindowSummaries) -> "LabelHistory":
        return LabelHistory(known := Lookback.of(windows), known)

    def mismatch(self, target: Target) -> str | None:
        """Metrics that are all zero because of how classes are written must not pass for healthy ones."""
        sums = self.known.at(-1)
        labels, guesses = ({name for name in sums.named(kind) if sums[kind, name].any()} for kind in ("label", "guess"))
        absent = target.positive and len(labels) > 1 and target.positive not in labels | guesses
        enough = sums["labelled"].sum() >= MIN_ROWS
        return f"the positive_class {target.positive} occurs in no prediction or label" if absent and enough else None


@dataclass
class LabelledWindows:
    """What a segment keeps of its labels between batches."""

    sums: WindowSummaries = field(default_factory=WindowSummaries)
    """By the window of the prediction."""
    usual: UsualLabels = field(default_factory=UsualLabels)
    problem: LabelProblem | None = None
    unusable_until: float = -math.inf
    """The labels of windows up to this one could not measure quality, and are never evaluated."""
    oldest: float = -math.inf
    """No check will look back beyond this time."""
    development: Development = field(default_factory=Development)

    def add(self, labels: Sequence[WindowSummaries], row_counts: WindowSummaries, flow: LabelFlow) -> LabelHistory:
        """Each step's `labels` are those that became known in it. `row_counts` are of the windows that are new here."""
        known, mature = self._merge(labels, row_counts, flow)
        # Until it is known when labels mature, all of them are looked at, so that the first metrics are not wrong.
        early = np.isinf(flow.mature_after) | (mature.lengths == 0)
        rows = [(known if all_count else mature).rows_at(step)[::-1] for step, all_count in enumerate(early.tolist())]
        looked_at = Lookback.listed(known.table, rows, known.changed)
        sample = LabelSample(looked_at, flow.share_arrived(looked_at.times))
        problems, unusable = [], []
        for step, changed in enumerate(known.changed.tolist()):
            if changed:
                self._note_problem(sample, step, mature.times[step, 0])
            problems.append(self.problem)
            unusable.append(self.unusable_until)
        usable, recent = (each.where(each.times > np.array(unusable)[:, None]) for each in (mature, known))
        uneven = np.asarray(LabelSample(usable).short_of_labels().any(axis=(1, 2)))
        # Fair labels need no correction. But if they come over a long time, more windows must add up than are usable.
        many = (known.times > flow.settled_until[:, None]).sum(axis=1) > LOOKBACK
        wanted = ((flow.mature_after > 0) | many) & ~flow.stalled
        wanted &= np.isfinite(flow.mature_after) & [problem is None or problem.comparable for problem in problems]
        wanted &= not flow.configured and len(self.usual.shares) <= _MOST_EARLY_CLASSES
        view = self.development.view(recent, flow, wanted, mature.times[:, 0])
        return LabelHistory(known, usable, problems, uneven, view)

    def _merge(
        self, labels: Sequence[WindowSummaries], row_counts: WindowSummaries, flow: LabelFlow
    ) -> tuple[Lookback, Lookback]:
        """All windows that have labels, and those whose labels are mature."""
        table = WindowSummaries.stacked([self.sums, row_counts, *labels])
        times, slots = np.unique(table.times, return_inverse=True)
        edges = np.cumsum([len(part) for part in (self.sums, row_counts, *labels)]).tolist()
        # For each window: the row of the table that holds its sums so far, and the one that holds its row counts.
        current, counts = np.full(len(times), -1), np.full(len(times), -1)
        current[slots[: edges[0]]], counts[slots[edges[0] : edges[1]]] = np.arange(edges[0]), np.arange(*edges[:2])
        known, mature, changed = [], [], []
        previous, known_at = np.full(len(table), -1), np.full(len(table), np.nan)
        timing = (each.tolist() for each in (flow.starts, flow.mature_until, flow.mature_after, flow.settled_until))
        for step, (now, until, wait, settled) in enumerate(zip(*timing, strict=True)):
            new = np.arange(edges[step + 1], edges[step + 2])
            new = new[table.times[new] >= self.oldest]
            previous[new], known_at[new] = current[slots[new]], now
            before = np.where(previous[new] >= 0, previous[new], counts[slots[new]])
            table.values[new[before >= 0]] += table.values[before[before >= 0]]
            current[slots[new]] = new
            held = current[current >= 0]
            ripe: Ints = held[_mature(table, held, until)][-LOOKBACK:]
            changed.append(len(new) > 0 or (0 < wait < math.inf and len(held) > 0))
            if changed[-1]:
                needed = min(table.times[ripe[0]], settled) if len(ripe) == LOOKBACK else -math.inf
                room = table.times[held[-_MOST_WINDOWS]] if len(held) > _MOST_WINDOWS else -math.inf
                self.oldest = float(max(self.oldest, needed, room))
                current[: np.searchsorted(times, self.oldest)] = -1
            known.append(current[current >= 0])
            mature.append(ripe)
        self.sums, table = table.select(known[-1]).compacted(), with_window_sums(table)
        if len(new := np.flatnonzero(known_at >= -math.inf)):
            self.development.add(table, new, previous[new], known_at[new])
        return Lookback.listed(table, known, np.array(changed)), Lookback.listed(table, mature, np.array(changed))

    def _note_problem(self, sample: LabelSample, step: int, newest_mature: float) -> None:
        problem, before = sample.problem(step, self.usual), self.problem
        if problem and before and problem.comparable == before.comparable:
            problem = replace(problem, since=min(problem.since, before.since))
        self.problem, self.usual = problem, sample.updated(step, self.usual, problem)
        if problem and not problem.comparable and newest_mature > self.unusable_until:
            self.unusable_until = float(newest_mature)


def _mature(sums: WindowSummaries, rows: Ints, until: float) -> Flags:
    """Whether each window's labels are all in: it starts by `until`, or it has a label for every row.

    None may pass an older one that still waits, since those without a rare, slow class would be complete first.
    """
    counts: Floats = sums["labelled"][rows]
    old = sums.times[rows] <= until
    complete = np.logical_and.accumulate(old | (counts >= sums["rows"][rows]))
    return (counts > 0) & (old | (complete & (counts >= MIN_ROWS)))
