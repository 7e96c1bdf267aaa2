"""How often each protected group gets the favourable class, beside the best-treated group."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from driftline_detectors.finding import Floats, Ints
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.stats.signals import distance, ratio
from driftline_detectors.summaries import Column, Groups, WindowSummaries, commonest

FOUR_FIFTHS = 0.8  # The least ratio of selection rates that is allowed.
FEWEST_ROWS = 50  # A smaller group is not compared.
MOST_GROUPS = 20  # Only the commonest values of a protected column are.
_LUCK = 2  # The best-treated group is chosen by its rate less this many standard errors, not by luck.
_HARDLY_EVER = 0.1  # Below this ratio, a group has too few favoured rows for the usual standard error.


@dataclass(frozen=True)
class Rate:
    hits: str
    among: str
    words: str
    gap: float = 0
    """By how much it may differ; without one, the four-fifths rule applies."""


SELECTION = Rate("favoured", "group", "gets class {favourable} in {rate} of predictions")
RATES = {
    "selection": SELECTION,
    "true_positive": Rate("deserving_favoured", "deserving", "gets {favourable} in {rate} of cases that merit it", 0.1),
    "false_positive": Rate(
        "others_favoured", "others", "gets {favourable} in {rate} of cases that do not merit it", 0.1
    ),
}


def count_groups(
    rows: Rows, groups: Groups, protected: Sequence[str], favourable: str | None, most: int = MOST_GROUPS
) -> dict[Column, Floats]:
    """For each value of each protected column: its rows and those favoured, in all and by label."""
    sums: dict[Column, Floats] = {}
    if favourable is None or not isinstance(rows.prediction, Categorical) or not isinstance(rows.label, Categorical):
        return sums
    favoured, deserving = rows.prediction.equals(favourable), rows.label.equals(favourable)
    populations = (rows.prediction.codes >= 0, rows.labelled & deserving, rows.labelled & ~deserving)
    for column in (name for name in protected if name in rows.features):
        values = rows.features[column].categories
        names = commonest(values, most)
        for rate, members in zip(RATES.values(), populations, strict=True):
            for kind, which in ((rate.among, members), (rate.hits, members & favoured)) if members.any() else ():
                sums |= groups.count_by((kind, column), replace(values, codes=np.where(which, values.codes, -1)), names)
    return sums


@dataclass(frozen=True)
class Comparison:
    """Each group against the best-treated one: a row for each window, a column for each group."""

    names: list[str]
    rows: Floats
    rate: Floats
    best: Ints
    standing: Floats
    """The ratio of rates, or their difference; NaN where either group is too small."""
    error: Floats
    """Of the difference, or of the ratio's logarithm."""
    kind: Rate

    @property
    def excess(self) -> Floats:
        """How far each group is past what is allowed, on the scale of `error`."""
        gap = self.kind.gap
        return -gap - self.standing if gap else np.log(FOUR_FIFTHS / np.maximum(self.standing, 0.01))

    @property
    def excess_error(self) -> Floats:
        """`error` of a ratio's logarithm stays large for a group that is never favoured, however many rows it has.

        For such a group, the likelihood of the group's rate says how sure that is.
        """
        if self.kind.gap:
            return self.error
        best = np.arange(len(self.best)), self.best
        allowed = FOUR_FIFTHS * self.rate[best][:, None]
        z = -distance(self.rate, allowed, np.array(True), np.ones(1), cautious=True) * np.sqrt(self.rows)
        error = np.hypot(ratio(self.excess, z), self.error[best][:, None] / np.sqrt(2))
        return np.asarray(np.where(self.standing < _HARDLY_EVER, np.fmin(self.error, error), self.error))

    def interval(self) -> tuple[Floats, Floats]:
        """With 95% confidence."""
        reach = np.multiply.outer([-1.96, 1.96], self.error)
        low, high = self.standing + reach if self.kind.gap else np.maximum(self.standing, 1e-3) * np.exp(reach)
        return np.minimum(low, self.standing), high


def compare(windows: WindowSummaries, column: str, kind: Rate = SELECTION, fewest: int = FEWEST_ROWS) -> Comparison:
    """
    >>> sums = {("group", "sex", "f"): 200, ("favoured", "sex", "f"): 40, ("group", "sex", "m"): 200}
    >>> sums["favoured", "sex", "m"] = 80
    >>> windows = WindowSummaries.of(np.zeros(1), {k: np.array([v]) for k, v in sums.items()})
    >>> compare(windows, "sex").standing.tolist()
    [[0.5, 1.0]]
    """
    names = sorted(windows.named(kind.among, column)) or [""]
    rows, hits = (windows.take([(part, column, name) for name in names]) for part in (kind.among, kind.hits))
    rate, smoothed = ratio(hits, rows), (hits + 0.5) / (rows + 1)
    variance = smoothed * (1 - smoothed) / (rows + 1)
    enough = rows >= fewest
    best = np.where(enough, smoothed - _LUCK * np.sqrt(variance), -np.inf).argmax(axis=1)
    variance = variance if kind.gap else variance / smoothed**2
    top, top_variance = (values[np.arange(len(windows)), best][:, None] for values in (rate, variance))
    standing = rate - top if kind.gap else ratio(rate, np.nan_to_num(top) + 0 * rows)
    standing = np.where(enough & (enough.sum(axis=1, keepdims=True) > 1), standing, np.nan)
    return Comparison(names, rows, rate, best, standing, np.sqrt(variance + top_variance), kind)


def measure_fairness(windows: WindowSummaries, protected: Sequence[str]) -> dict[str, dict[str, dict[str, object]]]:
    """By column, group and rate, from the sums of one window. Small groups are left out, names and all."""
    rates: dict[str, dict[str, dict[str, object]]] = {column: {} for column in protected}
    for column, name in product(protected, RATES) if len(windows) else ():
        found = compare(windows, column, RATES[name])
        low, high = found.interval()
        for at in np.flatnonzero(np.isfinite(found.standing[0])).tolist():
            rates[column].setdefault(found.names[at], {})[name] = {
                "rows": int(found.rows[0, at]),
                "rate": float(found.rate[0, at]),
                "gap" if RATES[name].gap else "ratio": float(found.standing[0, at]),
                "interval": [float(low[0, at]), float(high[0, at])],
            }
    return rates
