"""A protected group gets the favourable class less often than another, or is wronged more.

Selection follows the four-fifths rule (US EEOC Uniform Guidelines, 1978); with labels, true and false positive rates
are compared too (Hardt, Price and Srebro, 2016). The standard is fixed, so a gap that the reference had fires as well.
Blind to groups formed by two columns together, and to labels that are themselves unfair.
"""

from dataclasses import dataclass, field

import numpy as np

from driftline_detectors.checks.base import CHECKS, Check
from driftline_detectors.checks.batch import Batch
from driftline_detectors.checks.state import ActiveBreach, CheckState
from driftline_detectors.finding import Finding
from driftline_detectors.stats.group_rates import FEWEST_ROWS, FOUR_FIFTHS, RATES, SELECTION, Comparison, Rate, compare
from driftline_detectors.stats.lookback import LOOKBACK, spans_of
from driftline_detectors.stats.recovery import least_excess, recovered
from driftline_detectors.summaries import WindowSummaries
from driftline_detectors.wording import category, counted, extent, percent

_SURE = 4.0  # Standard errors past what is allowed at which a gap is a breach.
_SURE_OVER_ALL = 3.5  # The longest span is seldom new, so it has fewer chances to get there by luck.
_DILUTED = 0.5  # A span that shows less than this share of the gap holds healthy windows, and does not describe it.


@dataclass
class FairnessState(CheckState):
    small_groups: dict[str, int | None] = field(default_factory=dict)
    """By protected column, how many groups are too small to compare. None if all are."""


@CHECKS.register
class Fairness(Check[FairnessState]):
    name, title, rank = "fairness", "Fairness", 110
    subject_headline, plain_headline = "{subject} is treated worse", "A group is treated worse"
    charts, subject_label = ("groups",), "group"
    scopes, state_type, uses_reference, acceptable = ("model",), FairnessState, False, False

    def evaluate(self, state: FairnessState, batch: Batch) -> None:
        if not batch.options.protected or batch.options.favourable is None:
            return
        for step, now in enumerate(batch.ends.tolist()):
            recent, labelled = batch.recent(step), batch.labelled(step)
            for column in batch.options.protected:
                state.small_groups[column] = self._compare(state, batch, now, recent, column, SELECTION)
                for rate in () if batch.label_problem(step) else (rate for rate in RATES.values() if rate.gap):
                    self._compare(state, batch, now, labelled, column, rate)

    def _compare(
        self, state: CheckState, batch: Batch, now: float, windows: WindowSummaries, column: str, rate: Rate
    ) -> int | None:
        """Gives the number of groups that are too small to compare, or None if all are."""
        if not len(windows := windows.select(slice(-LOOKBACK, None))):
            return None
        spans = spans_of(len(windows))
        pooled = windows.only((rate.among, rate.hits)).pooled(spans)
        found = compare(pooled, column, rate)
        sure = batch.options.check(self.name).tolerance * np.where(spans == LOOKBACK, _SURE_OVER_ALL, _SURE)
        # A span that lacks the best-treated group shows no recovery.
        comparable = found.rows[:, found.best[-1]] >= FEWEST_ROWS
        for at, group in enumerate(found.names):
            old, error = state.breaches.get(topic := (rate.among, column, group)), found.excess_error[:, at]
            excess = np.where(pooled.times >= state.floor(topic), found.excess[:, at], np.nan)
            worst = old.size if old else 0
            fair = recovered(excess, error, spans, LOOKBACK, worst) & comparable
            if not (decisive := np.flatnonzero((excess >= sure * error) | fair)).size:
                continue
            span = int(decisive[0])  # The shortest span that is sure of its side decides.
            start, subject = float(pooled.times[span]), f"{column}={category(group)}"
            if not fair[span] and excess[span] >= _DILUTED * worst:
                onset = (old and old.finding.since) or float(pooled.times[np.nanargmax(excess / error)])
                finding = _describe(found, span, at, column, batch, start, onset)
                size, seen = max(worst, min(least_excess(excess, error), 1)), old.seen if old else windows.times[-1]
                state.report(now, topic, ActiveBreach(finding, subject, (("group", subject),), size=size, seen=seen))
            elif fair[span] and old and start > old.seen:
                state.resolve(now, topic, Finding("ok", "the gap is back within what is allowed"), start)
        small = np.isnan(found.standing[-1])
        return None if small.all() else int(small.sum())

    def status(self, state: FairnessState, batch: Batch) -> Finding:
        if batch.options.protected and batch.options.favourable is None:
            return Finding("unknown", "it is unclear which class is the favourable one; set favorable_class")
        if not state.small_groups:
            return Finding("unknown", "needs rows, and `protected` columns in the settings")
        if columns := [column for column, groups in state.small_groups.items() if groups is None]:
            return Finding("unknown", f"needs two groups of {FEWEST_ROWS} rows in {', '.join(columns)}")
        small = sum(groups or 0 for groups in state.small_groups.values())
        unknown = f"; unknown for {counted(small, 'small group')}" if small else ""
        return Finding("ok", f"no group is surely worse off{unknown}")


def _describe(found: Comparison, span: int, at: int, column: str, batch: Batch, start: float, since: float) -> Finding:
    kind, group, best = found.kind, found.names[at], int(found.best[span])
    standing, low, high = (float(values[span, at]) for values in (found.standing, *found.interval()))

    def spell(value: float) -> str:
        return f"{100 * value:+.0f} points" if kind.gap else f"{value:.2f}"

    own = kind.words.format(favourable=batch.options.favourable, rate=percent(found.rate[span, at]))
    other = f"against {percent(found.rate[span, best])} for {category(found.names[best])}"
    size = f"{'a gap' if kind.gap else 'a ratio'} of {spell(standing)} (95% interval {spell(low)} to {spell(high)}"
    rows = extent(found.rows[span, at], "row", start, since, batch.options.calendar.zone)
    summary = f"{column} = {category(group)} {own}, {other}: {size}; {rows})"
    before = compare(batch.reference, column, kind)
    if group in before.names and len(batch.reference):
        usual, had = (values[0, before.names.index(group)] for values in (before.standing, before.excess))
        if np.isfinite(usual):
            past = "; the reference already had this gap, at {}" if had > 0 else "; it was {} in the reference"
            summary += past.format(spell(usual))
    return Finding("breach", summary, standing, (-kind.gap, 1) if kind.gap else (FOUR_FIFTHS, 1 / FOUR_FIFTHS), since)
