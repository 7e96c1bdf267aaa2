"""A protected group gets the favourable class less often than another, or is wronged more.

Selection follows the four-fifths rule (US EEOC Uniform Guidelines, 1978); with labels, true and false positive rates
are compared too (Hardt, Price and Srebro, 2016). The bar is absolute, so a gap that the reference had fires as well.
Blind to groups formed by two columns together, and to labels that are themselves unfair.
"""

from dataclasses import dataclass
from datetime import tzinfo

import numpy as np

from driftline_detectors.finding import Finding, Floats, Ints
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.stats.change_test import POOL, ActiveBreach, CheckState, spans_of
from driftline_detectors.stats.recovery import least_excess, recovered
from driftline_detectors.stats.signals import distance, ratio
from driftline_detectors.summaries import Column, Groups, WindowSummaries, commonest
from driftline_detectors.wording import category, extent, percent

FOUR_FIFTHS = 0.8
FEWEST_ROWS = 50
MOST_GROUPS = 20
_SURE = 4.0  # Standard errors past the bar at which a gap is a breach.
_SURE_OVER_ALL = 3.5  # The longest span is seldom new, so it has fewer chances to get there by luck.
_HARDLY_EVER = 0.1  # Below this ratio, a group has too few favoured rows for the usual standard error.


@dataclass(frozen=True)
class Rate:
    """A rate on which groups are compared."""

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
    rows: Rows, groups: Groups, protected: list[str], favourable: str | None, most: int = MOST_GROUPS
) -> dict[Column, Floats]:
    """For each value of each protected column: its rows and those favoured, in all and by label."""
    sums: dict[Column, Floats] = {}
    if favourable is None or not isinstance(rows.prediction, Categorical) or not isinstance(rows.label, Categorical):
        return sums
    favoured, deserving = rows.prediction.equals(favourable), rows.label.equals(favourable)
    populations = (rows.prediction.codes >= 0, rows.labelled & deserving, rows.labelled & ~deserving)
    for column in (name for name in protected if name in rows.features):
        words = rows.features[column].categories
        names = commonest(words, most)
        for rate, members in zip(RATES.values(), populations, strict=True):
            for kind, which in ((rate.among, members), (rate.hits, members & favoured)) if members.any() else ():
                sums |= groups.words((kind, column), Categorical(np.where(which, words.codes, -1), words.names), names)
    return sums


@dataclass(frozen=True)
class Comparison:
    """Each group against the best-treated one: a line per line of the book, a column per group."""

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
        return (
            -self.kind.gap - self.standing if self.kind.gap else np.log(FOUR_FIFTHS / np.maximum(self.standing, 0.01))
        )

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

    def interval(self, z: float = 1.96) -> tuple[Floats, Floats]:
        low, high = (
            self.standing + s * z * self.error
            if self.kind.gap
            else np.maximum(self.standing, 1e-3) * np.exp(s * z * self.error)
            for s in (-1, 1)
        )
        return np.minimum(low, self.standing), high


def compare(book: WindowSummaries, column: str, kind: Rate = SELECTION, fewest: int = FEWEST_ROWS) -> Comparison:
    """
    >>> sums = {("group", "sex", "f"): 200, ("favoured", "sex", "f"): 40, ("group", "sex", "m"): 200}
    >>> sums["favoured", "sex", "m"] = 80
    >>> book = WindowSummaries.of(np.zeros(1), {k: np.array([v]) for k, v in sums.items()})
    >>> compare(book, "sex").standing.tolist()
    [[0.5, 1.0]]
    """
    names = sorted(book.named(kind.among, column)) or [""]
    rows, hits = (book.take([(part, column, name) for name in names]) for part in (kind.among, kind.hits))
    rate, smoothed = ratio(hits, rows), (hits + 0.5) / (rows + 1)
    variance = smoothed * (1 - smoothed) / (rows + 1)
    enough = rows >= fewest
    # A small group that did well by luck must not set the standard.
    best = np.where(enough, smoothed - 2 * np.sqrt(variance), -np.inf).argmax(axis=1)
    variance = variance if kind.gap else variance / smoothed**2
    top, top_variance = (values[np.arange(len(book)), best][:, None] for values in (rate, variance))
    standing = rate - top if kind.gap else ratio(rate, np.nan_to_num(top) + 0 * rows)
    comparable = enough & (np.sum(enough, axis=1, keepdims=True) > 1)
    return Comparison(
        names, rows, rate, best, np.where(comparable, standing, np.nan), np.sqrt(variance + top_variance), kind
    )


@dataclass(frozen=True)
class Standard:
    favourable: str
    reference: WindowSummaries
    zone: tzinfo
    tolerance: float = 1


def judge_fairness(
    watch: CheckState, book: WindowSummaries, column: str, name: str, standard: Standard
) -> list[str] | None:
    """Updates the watch for one of the `RATES`. Gives the groups too small to judge, or None if none could be."""
    book = book.lines(slice(-POOL, None))
    if not len(book):
        return None
    spans = spans_of(len(book))
    pooled = book.only((RATES[name].among, RATES[name].hits)).pooled(spans)
    found = compare(pooled, column, RATES[name])
    errors, bars = found.excess_error, standard.tolerance * np.where(spans == POOL, _SURE_OVER_ALL, _SURE)
    for at, group in enumerate(found.names):
        topic = f"fairness/{name}/{column}={group}"
        trouble, error = watch.troubles.get(topic), errors[:, at]
        excess = np.where(pooled.times >= watch.floors.get(topic, -np.inf), found.excess[:, at], np.nan)
        # The shortest span that is sure of its side decides. One that lacks the best-treated group shows no recovery.
        worst = trouble.size if trouble else 0
        fair = recovered(excess, error, spans, POOL, worst) & (found.rows[:, found.best[-1]] >= FEWEST_ROWS)
        if not (sure := np.flatnonzero((excess >= bars * error) | fair)).size:
            continue
        line = int(sure[0])
        start = float(pooled.times[line])
        if not fair[line] and excess[line] >= worst / 2:  # Otherwise healthy windows are watering it down.
            onset = (trouble and trouble.finding.since) or float(pooled.times[np.nanargmax(excess / error)])
            finding = _breach(found, line, at, column, standard, start, onset)
            seen, size = (
                trouble.seen if trouble else float(book.times[-1]),
                max(worst, min(least_excess(excess, error), 1)),
            )
            subject = f"{column}={category(group)}"
            watch.troubles[topic] = ActiveBreach(
                "fairness", subject, finding, size=size, seen=seen, labels=(("group", subject),)
            )
        elif fair[line] and trouble and start > trouble.seen:
            watch.end(topic, start, Finding("ok", "the gap is back within what is allowed"))
    small = np.isnan(found.standing[-1])
    return None if small.all() else [group for group, unknown in zip(found.names, small, strict=True) if unknown]


def _breach(
    found: Comparison, line: int, at: int, column: str, standard: Standard, start: float, since: float
) -> Finding:
    kind, group, best = found.kind, found.names[at], int(found.best[line])
    standing, low, high = (float(values[line, at]) for values in (found.standing, *found.interval()))

    def spell(value: float) -> str:
        return f"{100 * value:+.0f} points" if kind.gap else f"{value:.2f}"

    own = kind.words.format(favourable=standard.favourable, rate=percent(found.rate[line, at]))
    other = f"against {percent(found.rate[line, best])} for {category(found.names[best])}"
    size = f"{'a gap' if kind.gap else 'a ratio'} of {spell(standing)} (95% interval {spell(low)} to {spell(high)}"
    rows = extent(found.rows[line, at], "row", start, since, standard.zone)
    summary = f"{column} = {category(group)} {own}, {other}: {size}; {rows})"
    before = compare(standard.reference, column, kind)
    if (
        len(standard.reference)
        and group in before.names
        and np.isfinite(usual := before.standing[0, before.names.index(group)])
    ):
        had = before.excess[0, before.names.index(group)] > 0
        summary += (
            f"; the reference already had this gap, at {spell(usual)}"
            if had
            else f"; it was {spell(usual)} in the reference"
        )
    return Finding("breach", summary, standing, (-kind.gap, 1) if kind.gap else (FOUR_FIFTHS, 1 / FOUR_FIFTHS), since)


def measure_fairness(book: WindowSummaries, protected: list[str]) -> dict[str, dict[str, dict[str, object]]]:
    """By column, group and rate, over a book of one line. Groups too small to judge are left out, names and all."""
    figures: dict[str, dict[str, dict[str, object]]] = {column: {} for column in protected}
    for column, name in ((column, name) for column in protected for name in RATES if len(book)):
        found = compare(book, column, RATES[name])
        low, high = found.interval()
        for at in np.flatnonzero(np.isfinite(found.standing[0])).tolist():
            figures[column].setdefault(found.names[at], {})[name] = {
                "rows": int(found.rows[0, at]),
                "rate": float(found.rate[0, at]),
                "gap" if RATES[name].gap else "ratio": float(found.standing[0, at]),
                "interval": [float(low[0, at]), float(high[0, at])],
            }
    return figures
