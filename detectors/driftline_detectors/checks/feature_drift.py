"""A feature's values shift: the share below each of nine reference quantiles, in each category, or never seen before.

For embeddings, it is the share in each region and the share far from all. Blind to changes in how features go together,
and to a shift spread thinly over many small categories.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from driftline_detectors.auxiliary.embedding_index import EmbeddingIndex
from driftline_detectors.checks.base import CHECKS, Check
from driftline_detectors.checks.batch import Batch
from driftline_detectors.checks.signal_check import SignalCheck, clock_veto, embedding_signal
from driftline_detectors.checks.state import ActiveBreach
from driftline_detectors.checks.topic_test import SignalState, Veto
from driftline_detectors.stats.signals import Evidence, Reference, Signal
from driftline_detectors.summaries import Column
from driftline_detectors.wording import MIN_ROWS_SHOWN, category, percent, percents

_MIN_EFFECT = 0.12  # 50% becoming 56%, or 1% becoming 2.5%
_STILL = 0.9  # A number whose neighbouring rows are equal this often, like the temperature, needs a week of reference.
_BROKEN_PIPELINE = 3  # With this many fields broken, no drift is reported: it would be a symptom.
_QUOTED = 3  # The most new values that a summary names.


@CHECKS.register
class FeatureDrift(SignalCheck[SignalState]):
    name, title, rank, budget = "feature_drift", "Feature drift", 30, 0.17
    subject_headline, plain_headline = "{subject} drifted", "Many features drifted"
    charts, subject_label, auxiliary = ("feature_distance",), "feature", (EmbeddingIndex,)
    needs = "needs features that are numbers or categories"

    def row_signals(self, reference: Reference) -> list[Signal]:
        def watch(name: str, column: Column) -> Signal:
            labels, new = reference.feature_labels(name), column[0] == "new"
            return Signal(column, ("valid", name), _MIN_EFFECT, name, labels, (name,), side=int(new), headline=new)

        chosen = []
        for name, spec in reference.schema.specs.items():
            still = spec.cuts and reference.total("repeats", name) > _STILL * reference.total("pairs", name)
            if not (reference.young and still):
                chosen += [watch(name, ("upto", name, repr(cut))) for cut in spec.cuts]
                if spec.scores:
                    location = watch(name, ("location", name))
                    chosen.append(replace(location, squares=("location_squares", name), leads=False))
                chosen += [watch(name, ("is", name, value)) for value in spec.categories]
                chosen += [watch(name, ("new", name))] if spec.known else []
        return chosen

    def auxiliary_signals(self, reference: Reference, model: object) -> list[Signal]:
        if not (isinstance(model, EmbeddingIndex) and model.width):
            return []
        regions = [embedding_signal(("region", str(region)), ("placed",)) for region in range(len(model.regions))]
        return [embedding_signal(("far",), ("placed",), side=1, headline=True), *regions]

    def veto(self, batch: Batch, step: int, signal: Signal) -> Veto | None:
        return clock_veto(batch, step, signal)

    def describe(self, seen: Evidence) -> str:
        kind, name, value = seen.signal.sum[0], seen.signal.subject or "", seen.signal.sum[-1]
        before, after = seen.expected, seen.observed
        if kind in ("far", "region"):
            what = "embeddings unlike those in the reference" if kind == "far" else "one group of similar embeddings"
            return f"{what} {seen.verb} from {percent(before)} to {percent(after)} of predictions {seen.extent()}"
        if kind == "new":
            counts = {each: seen.total("new", name, each) for each in seen.table.named("new", name)}
            common = Counter(counts).most_common(_QUOTED)
            quoted = ", ".join(category(each) for each, rows in common if rows >= MIN_ROWS_SHOWN)
            values = "values that the reference lacks" + f" ({quoted})" * bool(quoted)
            return f"{name} has {values} in {percent(after)} of predictions {seen.extent()}"
        if kind == "is":
            shared = max(after * seen.rows, before * seen.reference_rows) >= MIN_ROWS_SHOWN
            what = f"{name} = {category(value)}" if shared else f"one rare value of {name}"
        elif after > before:
            what = f"{name} of at most {float(value):,.10g}"
        else:
            what, before, after = f"{name} above {float(value):,.10g}", 1 - before, 1 - after
        usual, now = percents(before, after)
        return f"{what} {'rose' if after > before else 'fell'} from {usual} to {now} of predictions {seen.extent()}"

    def is_inhibited(self, breach: ActiveBreach, others: Sequence[tuple[Check[Any], ActiveBreach]]) -> bool:
        """Broken data is not also drift. But a few values out of range say less than the shift they are part of."""
        broken = {other.subject: other.lead[:1] for check, other in others if check.breakage}
        return len(broken) >= _BROKEN_PIPELINE or broken.get(breach.subject, ("outside",)) != ("outside",)
