"""What a window's labels usually add up to at each age, and the view of young windows that this allows.

This is the development triangle of the chain-ladder method (Mack, 1993), with a row for each day of predictions. Only
days whose labels are complete are read, so a fault that has just begun does not teach it.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from driftline_detectors.finding import Flags, Floats, Ints
from driftline_detectors.labels.arrival import AGES, LabelFlow, stage_of
from driftline_detectors.labels.problems import LabelSample, is_ambiguous
from driftline_detectors.stats.calendar import DAY
from driftline_detectors.stats.lookback import LOOKBACK, Lookback
from driftline_detectors.stats.ranking import BINNED
from driftline_detectors.stats.signals import ratio
from driftline_detectors.summaries import Column, WindowSummaries

YOUNG: Column = ("young",)
"""In the early view, the labels of windows that are not mature."""
_UNUSED = ("estimate_cell", "found", "rank")  # Kinds of sum that take much room, and that no signal reads.
_DAYS = 14  # So many complete days are learned from, and as many more as labels take.


@dataclass(frozen=True)
class EarlyLabels:
    """Windows whose labels are still coming, each with the sums that are usual at its age."""

    windows: Lookback
    usual: WindowSummaries
    """A row for each of the `AGES`, and these again for each time that it was learned afresh."""
    places: Ints
    """For each row of the windows' table, its row of `usual`."""
    uneven: Flags
    """For each step, whether one decision has fewer labels than its usual delay explains."""


@dataclass
class Development:
    cells: WindowSummaries = field(default_factory=WindowSummaries)
    """What the labels of each age added. A row's time is the start of the predictions' day plus the age's stage."""
    first_day: float = -math.inf

    def add(self, table: WindowSummaries, rows: Ints, previous: Ints, known_at: Floats) -> None:
        """These `rows` of the table are windows that got labels, and `previous` are their rows before that, or -1."""
        table = _without(table, (*_UNUSED, BINNED))
        added, times = table.values[rows] - table.values[previous] * (previous >= 0)[:, None], table.times[rows]
        cells, which = np.unique(times // DAY * DAY + stage_of(known_at - times), return_inverse=True)
        sums = np.zeros((len(cells), len(table.columns)))
        np.add.at(sums, which, added)
        self.cells = WindowSummaries.total([self.cells, WindowSummaries(cells, table.columns, sums)])

    def view(self, known: Lookback, flow: LabelFlow, wanted: Flags, newest_mature: Floats) -> EarlyLabels | None:
        """For the `wanted` steps. Forgets the days that no later step will need."""
        final = stage_of(flow.starts - flow.settled_until)
        last_day = (flow.starts - AGES[final]) // DAY * DAY - DAY
        first_day = last_day - (_DAYS + AGES[final] // DAY) * DAY
        first_day[~known.changed | np.isinf(flow.mature_after)] = -np.inf
        first_day = np.maximum.accumulate(np.maximum(first_day, self.first_day))
        cells, self.first_day = self.cells, float(first_day[-1])
        self.cells = cells.select(cells.times >= self.first_day).compacted()
        wanted = wanted & (np.searchsorted(cells.times, first_day) < np.searchsorted(cells.times, last_day + DAY))
        if not wanted.any():
            return None
        lessons = np.where(wanted[:, None], np.c_[first_day, last_day, final], 0)
        fits, fit = np.unique(lessons, axis=0, return_inverse=True)
        usual = WindowSummaries.stacked(_by_age(cells, *each) for each in fits.tolist())

        # A window that is held back because labels are slow keeps the doubt of the last stage before the final one.
        done = np.where(flow.mature_after > 0, np.fmax(newest_mature, flow.mature_until), flow.settled_until)[:, None]
        young = known.times > done
        shown = wanted[:, None] & (young | (np.arange(young.shape[1]) < LOOKBACK))
        known = known.where(shown & ~np.append(is_ambiguous(known.table), True)[known.visible])
        if not (visible := known.visible[:, : known.lengths.max()]).size:
            return None
        times = known.times[:, : visible.shape[1]]
        stages = np.minimum(stage_of(flow.starts[:, None] - times), np.maximum(final[:, None] - 1, 0))
        stages[times <= done] = len(AGES) - 1
        keys = visible * len(usual) + fit[:, None] * len(AGES) + stages
        keys, which = np.unique(keys[visible >= 0], return_inverse=True)
        rows, places = np.divmod(keys, len(usual))
        own = np.full(visible.shape, -1)
        own[visible >= 0] = which
        table = _without(known.table, _UNUSED).select(rows)
        waiting = table["labelled"] * (places % len(AGES) < len(AGES) - 1)
        table = WindowSummaries(table.times, [*table.columns, YOUNG], np.c_[table.values, waiting])
        windows = Lookback(table, own, np.array(flow.arrived) & known.changed)
        due = replace(windows, table=_with_due_predictions(table, usual, places))
        uneven = LabelSample(windows).short_of_labels() & LabelSample(due).short_of_labels()
        return EarlyLabels(due, usual, places, np.asarray(uneven.any(axis=(1, 2))))


def _without(table: WindowSummaries, kinds: tuple[str, ...]) -> WindowSummaries:
    return table.only({column[0] for column in table.columns}.difference(kinds))


def _by_age(cells: WindowSummaries, first_day: float, last_day: float, final: float) -> WindowSummaries:
    """The sums of these days at each age. Nothing is added after the `final` stage."""
    stages = (cells.times % DAY).astype(np.int64)
    used = (cells.times >= first_day) & (cells.times < last_day + DAY) & (stages <= final)
    values = np.zeros((len(AGES), len(cells.columns)))
    np.add.at(values, stages[used], cells.values[used])
    return WindowSummaries(AGES, cells.columns, values.cumsum(axis=0))


def _with_due_predictions(table: WindowSummaries, usual: WindowSummaries, places: Ints) -> WindowSummaries:
    """Counts only the share of each decision whose labels are due, so that a slow one does not look passed over."""
    if not (names := table.named("predicted")):
        return table
    labelled, made = (usual.take([(kind, name) for name in names]) for kind in ("guess", "predicted"))
    rates = ratio(labelled, made, 0)
    overall, last = ratio(usual["labelled"], usual["rows"], 0)[:, None], places // len(AGES) * len(AGES) + len(AGES) - 1
    columns: list[Column] = [("predicted", name) for name in names]
    due = table.take(columns) * ratio(rates[places], rates[last], ratio(overall[places], overall[last], 1))
    values = table.values.copy()
    values[:, [table.places[column] for column in (*columns, ("classified",))]] = np.c_[due, due.sum(axis=1)]
    return WindowSummaries(table.times, table.columns, values)
