"""Quality has probably fallen, going by inputs and outputs alone. Blind to concept drift, which only labels show."""

import numpy as np

from driftline_detectors.auxiliary.estimator import FEWEST_LABELS, Estimator
from driftline_detectors.checks.base import CHECKS, About
from driftline_detectors.checks.batch import Batch
from driftline_detectors.checks.signal_check import SignalCheck
from driftline_detectors.checks.topic_test import SignalState, Veto
from driftline_detectors.finding import Finding
from driftline_detectors.metrics import METRICS, Metric, main_metric
from driftline_detectors.stats.signals import Evidence, Reference, Signal, ratio
from driftline_detectors.wording import number, percent

_MIN_EFFECT = 0.08  # Cohen's h: 83% of answers right becoming 80%
_MIN_GROWTH = 0.2  # Of the mean absolute error.


@CHECKS.register
class EstimatedPerformance(SignalCheck[SignalState]):
    name, title, rank, budget = "estimated_performance", "Estimated performance", 90, 0.03
    charts, auxiliary = ("estimate",), (Estimator,)

    def auxiliary_signals(self, reference: Reference, model: object) -> list[Signal]:
        assert isinstance(model, Estimator)
        metric, harm = main_metric(reference.target.kind), _MIN_GROWTH * model.usual
        if model.classes:
            harm = model.usual - np.sin(max(np.arcsin(model.usual**0.5) - _MIN_EFFECT / 2, 0)) ** 2
        effect = float(harm) / max(reference.spread("expected"), 1e-3 * model.usual)
        total, count, squares = (("expected", part) for part in ("sum", "count", "squares"))
        return [Signal(total, count, effect, metric.name, squares=squares, side=-metric.direction)]

    def veto(self, batch: Batch, step: int, signal: Signal) -> Veto | None:
        """An estimate that labels have shown to be too hopeful may not even say that things are better again."""
        if batch.estimates is None:
            return Veto(freezes=True)
        return None if batch.estimates.trusted[step] else Veto(freezes=bool(batch.estimates.too_hopeful[step]))

    def describe(self, seen: Evidence) -> str | None:
        """More rows of a hard class bring more errors. That is a worse model only if the other estimates fall too."""
        others = _other_estimates(seen)
        fallen = [(other, old, new) for other, old, new in others if old - new > other.margin(old)]
        if others and not fallen:
            return None
        metric = METRICS[seen.signal.subject or ""]
        name, spell = metric.phrase, percent if metric.unit == "percent" else number
        change = f"{'risen' if seen.observed > seen.expected else 'fallen'} from {spell(seen.expected)}"
        basis = f"going by inputs and outputs alone {seen.extent()}"
        also = "".join(f", and {other.phrase} from {before:.2f} to {after:.2f}" for other, before, after in fallen)
        return f"{name} has probably {change} to {spell(seen.observed)}{also}, {basis}"

    def status(self, state: SignalState, batch: Batch) -> Finding:
        problem, trained = batch.label_problem(), Estimator in batch.auxiliary
        if problem and not problem.comparable and not trained:
            return Finding("unknown", problem.reason)
        if not problem and (mismatch := batch.labels.mismatch(batch.options.target)):
            return Finding("unknown", mismatch)
        if not trained:
            labels = f"{FEWEST_LABELS} labels with errors among them"
            return Finding("unknown", f"needs {labels}: in the reference, or over a week")
        if batch.trust and not batch.trust.trusted:
            return Finding("unknown", f"the estimate is not to be trusted: {batch.trust.reason}")
        return self.auxiliary_status(state, "estimated quality is as in the reference")

    def headline(self, alert: About) -> str:
        title = alert.title or "quality"
        return f"Estimated {title[0].lower() + title[1:] if title[1:2].islower() else title} got worse"


def _other_estimates(seen: Evidence) -> list[tuple[Metric, float, float]]:
    """A classifier's, each with its value in the reference and now."""
    found = []
    for name in seen.reference.named("estimable"):
        before, after = (
            ratio(sums["estimated", name], sums["estimable", name]) for sums in (seen.reference, seen.sums)
        )
        found += [(METRICS[name], float(before[0]), float(after[0]))] if np.isfinite(before + after).all() else []
    return found
