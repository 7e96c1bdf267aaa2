"""A feature's values shift: the share below each of nine reference quantiles, in each category, or never seen before.

Among many values, one takes over, most vanish, or all are new. Or features stop going together. For embeddings, it is
the share in each region and the share far from all. Blind to a shift spread thinly over many small categories.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from driftline_detectors.auxiliary.embedding_index import EmbeddingIndex
from driftline_detectors.checks import feature_words
from driftline_detectors.checks.base import CHECKS, About, Check
from driftline_detectors.checks.batch import Batch
from driftline_detectors.checks.pair_signals import SUBJECT, describe_pairs, pair_signals, pair_veto
from driftline_detectors.checks.signal_check import SignalCheck, clock_veto, embedding_signal
from driftline_detectors.checks.state import ActiveBreach
from driftline_detectors.checks.topic_test import SignalState, Veto
from driftline_detectors.checks.turnover import ALL_NEW, turnover_veto
from driftline_detectors.features.lists import owner
from driftline_detectors.features.spec import FeatureSpec
from driftline_detectors.features.vocabulary import bucket_columns
from driftline_detectors.stats.signals import Evidence, Reference, Signal
from driftline_detectors.summaries import Column
from driftline_detectors.wording import percent

_MIN_EFFECT = 0.12  # 50% becoming 56%, or 1% becoming 2.5%
_LARGE_EFFECT = 0.18  # For a large one among many codes, ids or texts: 2% vanishing, or 10% becoming 16%.
_GROSS_EFFECT = 0.3  # For the rest of them: one value taking 7.5% of the rows.
# Most values are gone when duplicates are so many times as common as by chance, and so much more.
_FEWER_VALUES = 3, 0.05
_STILL = 0.9  # A number whose neighbouring rows are equal this often, like the temperature, needs a week of reference.
_BROKEN_PIPELINE = 3  # With this many fields broken, no drift is reported: it would be a symptom.
# These faults are neither signs nor symptoms of a broken pipeline, since they lie in a feature's own source.
_LOCAL = {(kind,) for kind in ("spike", "reformatted", "bucket", "familiar", "duplicates", "mismatched")}

_WORDS: dict[str, Callable[[Evidence], str]] = {
    "new": feature_words.new_values,
    "between": feature_words.band_filled,
    "bucket": feature_words.takeover,
    "familiar": feature_words.all_new,
    "duplicates": feature_words.fewer_values,
    "mismatched": describe_pairs,
}
_VETOES = {"familiar": turnover_veto, "mismatched": pair_veto}


@CHECKS.register
class FeatureDrift(SignalCheck[SignalState]):
    name, title, rank, budget = "feature_drift", "Feature drift", 30, 0.17
    subject_headline, plain_headline = "{subject} drifted", "Many features drifted"
    charts, subject_label, auxiliary = ("feature_distance",), "feature", (EmbeddingIndex,)
    needs = "needs features that the reference has too"

    def row_signals(self, reference: Reference) -> list[Signal]:
        watched = reference.schema.watched.items()
        own = [signal for name, spec in watched for signal in _signals(reference, name, spec)]
        return own + pair_signals(reference.schema)

    def auxiliary_signals(self, reference: Reference, model: object) -> list[Signal]:
        if not (isinstance(model, EmbeddingIndex) and model.width):
            return []
        regions = [embedding_signal(("region", str(region)), ("placed",)) for region in range(len(model.regions))]
        return [embedding_signal(("far",), ("placed",), side=1, headline=True), *regions]

    def veto(self, batch: Batch, step: int, signal: Signal) -> Veto | None:
        return _VETOES.get(signal.sum[0], clock_veto)(batch, step, signal)

    def describe(self, seen: Evidence) -> str:
        if (kind := seen.signal.sum[0]) not in ("far", "region"):
            return _WORDS.get(kind, feature_words.share_moved)(seen)
        what = "embeddings unlike those in the reference" if kind == "far" else "one group of similar embeddings"
        change = f"from {percent(seen.expected)} to {percent(seen.observed)} of predictions"
        return f"{what} {seen.verb} {change} {seen.extent()}"

    def headline(self, alert: About) -> str:
        return "Features stopped going together" if alert.subject == SUBJECT else super().headline(alert)

    def is_inhibited(self, breach: ActiveBreach, others: Sequence[tuple[Check[Any], ActiveBreach]]) -> bool:
        """Broken data is not also drift. But a few values out of range say less than the shift they are part of."""
        broken = {other.subject: other.lead[:1] for check, other in others if check.breakage}
        fields = sum(lead not in _LOCAL for lead in broken.values())
        symptom = fields >= _BROKEN_PIPELINE and breach.lead[:1] not in _LOCAL
        return symptom or broken.get(breach.subject, ("outside",)) != ("outside",)


def _signals(reference: Reference, name: str, spec: FeatureSpec) -> Iterator[Signal]:
    """Of a feature, or of one part of a list."""
    subject, labels = owner(name), reference.feature_labels(owner(name))

    def watch(column: Column, among: str = "valid", effect: float = _MIN_EFFECT, **rules: Any) -> Signal:
        return replace(Signal(column, (among, name), effect, subject, labels, (name,)), **rules)

    if reference.young and spec.cuts and reference.total("repeats", name) > _STILL * reference.total("pairs", name):
        return
    yield from (watch(("upto", name, cut)) for cut in spec.cut_names)
    if spec.scores:
        yield watch(("location", name), squares=("location_squares", name), leads=False, sensitive=True)
    yield from (watch(column, effect=_GROSS_EFFECT, side=1) for column in spec.band_columns(name))
    yield from (watch(("is", name, value)) for value in spec.categories)
    if spec.known:
        yield watch(("new", name), side=1, headline=True)
    if not (known := spec.vocabulary):
        return
    if not spec.categories:
        yield from (watch(("is", name, value), effect=_LARGE_EFFECT) for value in known.common)
    for column in bucket_columns(name, known):
        yield watch(column, "weighed", _GROSS_EFFECT, side=1, headline=True)
    if known.familiar:
        least, topic = ALL_NEW * known.familiar, (name, "familiar")
        yield watch(("familiar", name), "weighed", side=-1, beyond=least, topic=topic)
    most = _FEWER_VALUES[0] * known.duplicates + _FEWER_VALUES[1]
    # Where customers come back within a window, duplicates follow the volume.
    if known.block and reference.total("duplicates", name) <= most / 2 * reference.total("compared", name):
        yield watch(("duplicates", name), "compared", _GROSS_EFFECT, side=1, beyond=most)
