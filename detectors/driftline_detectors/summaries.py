"""Window summaries: named sums, which add up across rows, batches and windows."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, compress

import numpy as np

from driftline_detectors.finding import Flags, Floats, Ints
from driftline_detectors.rows import Categorical

Column = tuple[str, ...]
"""What is summed, such as `("rows",)`, `("predicted", "fraud")` or `("missing", "income")`."""

_SPARE_COLUMNS = 100  # Looking for unused columns takes time, so this many may stay.
_MOST_NEW_VALUES = 20  # Of a feature's values that the reference lacks, only the commonest are ever named.
_HUGE = 1e100  # Larger values would overflow when squared.


@dataclass(frozen=True)
class WindowSummaries:
    """One row per window, oldest first. A column that is not there is all zeros.

    >>> monday = WindowSummaries.of(np.array([0.0]), {("rows",): np.array([5.0])})
    >>> late = WindowSummaries.of(np.array([0.0, 60.0]), {("rows",): np.array([1.0, 2.0])})
    >>> WindowSummaries.total([monday, late])["rows"].tolist()
    [6.0, 2.0]
    """

    times: Floats = field(default_factory=lambda: np.zeros(0))
    columns: list[Column] = field(default_factory=list)
    values: Floats = field(default_factory=lambda: np.zeros((0, 0)))

    @staticmethod
    def of(times: Floats, sums: Mapping[Column, Floats]) -> "WindowSummaries":
        return WindowSummaries(times, list(sums), np.array(list(sums.values()), float).reshape(len(sums), len(times)).T)

    @staticmethod
    def stacked(parts: Iterable["WindowSummaries"]) -> "WindowSummaries":
        """A new table with the windows of each part, one part after the other. Times may repeat."""
        parts = [part for part in parts if len(part)]
        if not parts:
            return WindowSummaries()
        first = parts[0]
        layouts = {id(part.columns): part.columns for part in parts if part.columns != first.columns}
        added = {column: None for columns in layouts.values() for column in columns if column not in first.places}
        columns, times = [*first.columns, *added] if added else first.columns, [part.times for part in parts]
        table = WindowSummaries(np.concatenate(times), columns, np.zeros((sum(map(len, times)), len(columns))))
        if not added:
            table.__dict__["places"] = first.places
        places = {key: np.array([table.places[c] for c in own], np.int64) for key, own in layouts.items()}
        for part, end in zip(parts, accumulate(map(len, parts)), strict=True):
            table.values[end - len(part) : end, places.get(id(part.columns), slice(len(first.columns)))] = part.values
        return table

    @staticmethod
    def total(parts: Iterable["WindowSummaries"]) -> "WindowSummaries":
        parts = [part for part in parts if len(part)]
        if len(parts) <= 1:
            return parts[0] if parts else WindowSummaries()
        table = WindowSummaries.stacked(parts)
        if (np.diff(table.times) > 0).all():
            return table
        table = table.select(np.argsort(table.times, kind="stable"))
        times, firsts = np.unique(table.times, return_index=True)
        return table._with(times, np.add.reduceat(table.values, firsts))

    @cached_property
    def places(self) -> dict[Column, int]:
        return {column: place for place, column in enumerate(self.columns)}

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, column: Column | str) -> Floats:
        place = self.places.get((column,) if isinstance(column, str) else column)
        return np.zeros(len(self)) if place is None else self.values[:, place]

    def take(self, columns: Sequence[Column]) -> Floats:
        places = np.array([self.places.get(column, -1) for column in columns], np.int64)
        if not self.columns:
            return np.zeros((len(self), len(columns)))
        taken: Floats = self.values.take(places, axis=1)
        taken[:, places < 0] = 0
        return taken

    def named(self, *prefix: str) -> list[str]:
        """What follows this prefix in column names: the classes under `predicted`, say."""
        size = len(prefix)
        return [column[size] for column in self.columns if len(column) == size + 1 and column[:size] == prefix]

    def select(self, which: slice | Flags | Ints) -> "WindowSummaries":
        return self._with(self.times[which], self.values[which])

    def _with(self, times: Floats, values: Floats) -> "WindowSummaries":
        """The same columns, without looking them up again."""
        table = WindowSummaries(times, self.columns, values)
        table.__dict__["places"] = self.places
        return table

    def only(self, kinds: Collection[str]) -> "WindowSummaries":
        columns = [column for column in self.columns if column[0] in kinds]
        return WindowSummaries(self.times, columns, self.take(columns))

    def replaced(self, column: Column, values: Floats) -> "WindowSummaries":
        return WindowSummaries.total([self, WindowSummaries.of(self.times, {column: values - self[column]})])

    def trimmed(self) -> "WindowSummaries":
        """Without its empty columns."""
        used = np.flatnonzero(self.values.any(axis=0))
        return WindowSummaries(self.times, [self.columns[place] for place in used.tolist()], self.values[:, used])

    def compacted(self) -> "WindowSummaries":
        """Without columns that have gone out of use, so that names which come and go do not pile up."""
        if not len(self) or len(self.columns) <= 2 * np.count_nonzero(self.values[-1]) + _SPARE_COLUMNS:
            return self
        sizes, siblings = np.abs(self.values).sum(axis=0), Counter[Column]()
        kept = self.values[-1] != 0
        for place in np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)].tolist():
            column = self.columns[place]
            siblings[column[:-1]] += 1
            kept[place] |= (
                column[0] not in ("new", "top") or len(column) < 3 or siblings[column[:-1]] <= _MOST_NEW_VALUES
            )
        return WindowSummaries(self.times, list(compress(self.columns, kept)), self.values[:, kept])

    def pooled(self, spans: Ints) -> "WindowSummaries":
        """One row for each span: the sum of that many of the newest windows, at the time of the oldest of them."""
        parts = np.split(self.values[::-1], spans)[:-1]
        return self._with(self.times[-spans], np.cumsum([part.sum(axis=0) for part in parts], axis=0))


@dataclass(frozen=True)
class Groups:
    """Which window, or other group, each row adds to."""

    codes: Ints
    size: int

    @staticmethod
    def one(rows: int) -> "Groups":
        return Groups(np.zeros(rows, np.int64), 1)

    @staticmethod
    def by(keys: Ints) -> tuple[Ints, "Groups"]:
        """The distinct keys in order, and a group for each."""
        distinct, codes = np.unique(keys, return_inverse=True)
        return distinct, Groups(codes, len(distinct))

    def count(self, which: Flags | None = None) -> Floats:
        return np.bincount(self.codes if which is None else self.codes[which], minlength=self.size).astype(float)

    def sum(self, values: Floats) -> Floats:
        """NaN adds nothing."""
        return np.bincount(self.codes, np.where(np.isnan(values), 0, values), self.size).astype(float)

    def table(self, codes: Ints, width: int) -> Floats:
        """For each code from 0 to `width`, its count in each group. The code -1 is left out."""
        cells = np.bincount(self.codes * (width + 1) + codes + 1, minlength=self.size * (width + 1))
        return cells.reshape(self.size, width + 1)[:, 1:].T.astype(float)

    def count_by(self, prefix: Column, values: Categorical, names: list[str]) -> dict[Column, Floats]:
        table = self.table(values.coded_as(names), len(names))
        return {(*prefix, name): counts for name, counts in zip(names, table, strict=True)}


def commonest(values: Categorical, most: int, besides: Collection[str] = ()) -> list[str]:
    counts = values.counts()
    ranked = np.argsort(-counts, kind="stable")[: most + len(besides)].tolist()
    return [values.names[code] for code in ranked if counts[code] and values.names[code] not in besides][:most]


def bounded(values: Floats) -> Floats:
    return np.minimum(np.maximum(values, -_HUGE), _HUGE)


def moments(name: str, values: Floats, groups: Groups, *subject: str) -> dict[Column, Floats]:
    """The three sums from which a mean and its standard deviation follow. NaN is left out.

    >>> moments("age", np.array([1, 3, np.nan]), Groups.one(3))
    {('age', 'count'): array([2.]), ('age', 'sum'): array([4.]), ('age', 'squares'): array([10.])}
    """
    known = ~np.isnan(values)
    if not known.any():
        return {}
    values = bounded(values)
    return {
        (name, "count", *subject): groups.count(known),
        (name, "sum", *subject): groups.sum(values),
        (name, "squares", *subject): groups.sum(values**2),
    }
