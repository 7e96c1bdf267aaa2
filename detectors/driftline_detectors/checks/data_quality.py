"""Inputs break: values go missing, stop being finite or numbers, stick, take a default, change their format or leave
their range, and lists go empty. Or rows are refused, or labels stop.

Blind to breakage that the reference already had, and to wrong values that look plausible.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import tzinfo

from driftline_detectors.auxiliary.embedding_index import EmbeddingIndex
from driftline_detectors.checks.base import CHECKS
from driftline_detectors.checks.batch import Batch
from driftline_detectors.checks.feature_words import extent, fills_one_bucket, top_value
from driftline_detectors.checks.severity import loses_needed_input
from driftline_detectors.checks.signal_check import SignalCheck, clock_veto, embedding_signal
from driftline_detectors.checks.topic_test import SignalState, Veto
from driftline_detectors.features.lists import LENGTH, owner, part_name, title
from driftline_detectors.features.spec import FeatureSpec
from driftline_detectors.finding import Finding, Floats, Topic
from driftline_detectors.labels.arrival import LabelFlow
from driftline_detectors.stats.calendar import DAY
from driftline_detectors.stats.signals import Evidence, Reference, Signal
from driftline_detectors.summaries import Column
from driftline_detectors.wording import counted, duration, moment, numbers, percent

_FEWEST_OCCASIONS = 3  # Labels are expected once they have come in this many windows.
_FEWEST_DUE = 30  # They have stopped when this many were due, and the gap is longer than all of these:
_LONGEST_GAPS = 2  # this many times the longest gap so far,
_WINDOWS = 3  # this many windows,
_GAP, _EARLY_GAP = DAY, 3 * DAY  # and a day, or three days until a weekend has been seen,
_WEEKEND_SEEN = 10 * DAY  # which takes this long.
ROW_FIELDS = ("id", "timestamp", "prediction", "score", "proba", "label", "version", "embedding", "features")

_MIN_EFFECT = 0.1  # From none to 0.25% of rows.
_ROUTINE = 0.02  # Where the reference has more gaps than this, they follow who arrives, and the least effect doubles.
_VARYING = 0.8  # A feature can get stuck if its neighbouring rows are equal less often than this in the reference.
_STUCK = 0.995  # It is stuck when they are equal this often.
_SPIKE = 0.05  # One value of a number is a default once it has this share of the rows.
_REFORMATTED = 0.15, 0.5  # The same for an unusual format: among values that recur, and among those that move on.
_GROSS = 0.2  # Breakage alerts before its window closes once it is in this share of the rows that are usually sound,
_GROSS_VALUES = 0.9  # or in this share, if one customer's batch could look the same.
_LABELS_STOPPED: Topic = ("labels",)
_ONE_VALUE = "stuck"
_FAULTS = {
    "non_finite": "is NaN or infinite",
    "empty": "is an empty list",
    "reformatted": "has an unusual format (other sorts of character, or another length)",
}


@dataclass
class LabelStaleness:
    occasions: int = 0
    last_label: float = 0
    gap: float = 0
    """Seconds of traffic since the last label. An outage of predictions does not count."""
    gap_rows: float = 0
    longest_gap: float = 0
    stopped: bool = False

    def follow(self, flow: LabelFlow, ends: Floats, zone: tzinfo) -> Iterator[tuple[float, Finding]]:
        """Gives a finding, with its time, while labels are overdue and when they come again."""
        if flow.interrupted:
            self.occasions = 0
        columns = (each.tolist() for each in (flow.starts, ends, flow.rows, flow.per_prediction))
        for start, end, rows, rate, arrived in zip(*columns, flow.arrived, strict=True):
            if arrived:
                if self.stopped:
                    yield end, Finding("ok", "labels are coming again")
                else:
                    self.longest_gap = max(self.longest_gap, self.gap)
                self.occasions += 1
                self.last_label, self.gap, self.gap_rows, self.stopped = end, 0, 0, False
            elif rows and self.occasions:
                self.gap, self.gap_rows = self.gap + end - start, self.gap_rows + rows
                least = _GAP if self.last_label - (flow.first_prediction or 0) >= _WEEKEND_SEEN else _EARLY_GAP
                allowed = max(_LONGEST_GAPS * self.longest_gap, least, _WINDOWS * (end - start), flow.patience)
                due, last = self.gap_rows * rate, self.last_label
                if self.occasions >= _FEWEST_OCCASIONS and self.gap >= allowed and due >= _FEWEST_DUE:
                    self.stopped = True
                    gap = f"no label has come for {duration(end - last)}, since {moment(last, zone)}"
                    yield end, Finding("breach", f"{gap}; about {counted(due, 'label')} were due", 0.0, None, last)


@dataclass
class DataQualityState(SignalState):
    labels: LabelStaleness = field(default_factory=LabelStaleness)


@CHECKS.register
class DataQuality(SignalCheck[DataQualityState]):
    name, title, rank, budget = "data_quality", "Data quality", 20, 0.1
    subject_headline, plain_headline = "Bad values in {subject}", "Bad values in many fields"
    charts, subject_label = ("feature_distance", "feature_gaps"), "feature"
    scopes, auxiliary, state_type = ("segment", "model"), (EmbeddingIndex,), DataQualityState
    breakage = True

    def row_signals(self, reference: Reference) -> list[Signal]:
        chosen = [_signal(reference, ("refused", field), ("offered",)) for field in ROW_FIELDS]
        for name, spec in reference.schema.watched.items():
            chosen += _feature_signals(reference, name, spec)
        return chosen

    def auxiliary_signals(self, reference: Reference, model: object) -> list[Signal]:
        has_embeddings = isinstance(model, EmbeddingIndex) and model.width
        return [embedding_signal(("unplaced",), ("to_place",), side=1)] if has_embeddings else []

    def evaluate(self, state: DataQualityState, batch: Batch) -> None:
        super().evaluate(state, batch)
        if batch.label_flow:
            for time, found in state.labels.follow(batch.label_flow, batch.ends, batch.options.calendar.zone):
                state.observe(time, _LABELS_STOPPED, found, "label")

    def is_critical(self, seen: Evidence, batch: Batch) -> bool:
        return loses_needed_input(seen, batch)

    def veto(self, batch: Batch, step: int, signal: Signal) -> Veto | None:
        return clock_veto(batch, step, signal) if signal.topic[-1] == _ONE_VALUE else None

    def describe(self, seen: Evidence) -> str:
        kind, before, after = seen.signal.sum[0], seen.expected, seen.observed
        if kind == "unplaced":
            change = f"{seen.verb} from {percent(before)} to {percent(after)} of predictions {seen.extent()}"
            return f"embeddings that are missing, zero or of another length {change}"
        name = seen.signal.sum[1]
        if kind == "refused":
            return f"{percent(after)} of predictions were refused for their {name} {seen.extent()}"
        if kind == "repeats":
            return f"{title(name)} is stuck: it no longer changes from row to row {extent(seen)}"
        if kind == "outside":
            low, high = numbers(*seen.schema.watched[name].bounds or ())
            fault = f"is far out of range (below {low} or above {high})"
        elif kind == "spike" or (kind == "reformatted" and fills_one_bucket(seen)):
            fault = f"is exactly {value}" if (value := top_value(seen, after)) else "has one and the same value"
        elif kind == "mistyped":
            fault = f"is not a {seen.schema.watched[name].kind}"
        else:
            fault = _FAULTS.get(kind, "is missing")
        usual = percent(before) if before * seen.reference_rows >= 1 else "none"
        rows = extent(seen) if seen.signal.count[0] == "weighed" else seen.extent()
        # The usual share of odd formats says nothing of one value.
        rise = "" if kind == "reformatted" and fills_one_bucket(seen) else f", up from {usual}"
        return f"{title(name)} {fault} in {percent(after)} of predictions{rise} {rows}"

    def unknown_because(self, batch: Batch) -> str | None:
        return next((f"no row has met the condition of the slice {name}" for name in batch.empty_slices), None)

    def dismiss(self, state: DataQualityState, topic: Topic) -> None:
        if topic == _LABELS_STOPPED:
            state.labels.occasions = 0  # Labels are no longer expected, until they have come again.


def _signal(reference: Reference, column: Column, among: Column, beyond: float | None = None) -> Signal:
    name, routine = column[1], reference.total(*column) > _ROUTINE * reference.total(*among)
    topic = (name, _ONE_VALUE) if column[0] in ("repeats", "spike") else (name,)
    subject, labels, effect = owner(name), reference.feature_labels(owner(name)), _MIN_EFFECT * (1 + routine)
    gross, stuck = (_GROSS_VALUES if among[0] == "weighed" else _GROSS,), column[0] == "repeats"
    return Signal(column, among, effect, subject, labels, topic, side=1, beyond=beyond, headline=stuck, gross=gross)


def _feature_signals(reference: Reference, name: str, spec: FeatureSpec) -> Iterator[Signal]:
    """Of a feature, or of one part of a list. A part can only be missing from a list that is there."""
    whole, known = name == owner(name), spec.vocabulary
    rows: Column = ("rows",) if whole else ("held", name)
    if name != part_name(owner(name), LENGTH):
        yield _signal(reference, ("missing" if whole else "null", name), rows)
        yield _signal(reference, ("non_finite", name), rows)
        if spec.kind in ("number", "list"):
            yield _signal(reference, ("mistyped", name), rows)
    if spec.kind == "list":
        yield _signal(reference, ("empty", name), rows)
    if spec.bounds:
        yield _signal(reference, ("outside", name), ("valid", name))
    varies = reference.total("repeats", name) < _VARYING * reference.total("pairs", name)
    if varies and (spec.binned or (known and known.buckets)):
        yield _signal(reference, ("repeats", name), ("pairs", name), _STUCK)
    if spec.spike:
        yield _signal(reference, ("spike", name), ("weighed", name), _SPIKE)
    if known and known.format:
        yield _signal(reference, ("reformatted", name), ("weighed", name), _REFORMATTED[not known.familiar])
