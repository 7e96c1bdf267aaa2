"""Inputs break: values go missing, stop being finite or numbers, stick, or leave their range. Or rows are refused, or
labels stop.

Blind to breakage that the reference already had, and to wrong values that look plausible.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import tzinfo

from driftline_detectors.auxiliary.embedding_index import EmbeddingIndex
from driftline_detectors.checks.base import CHECKS
from driftline_detectors.checks.batch import Batch
from driftline_detectors.checks.severity import loses_needed_input
from driftline_detectors.checks.signal_check import SignalCheck, clock_veto, embedding_signal
from driftline_detectors.checks.topic_test import SignalState, Veto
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
_LABELS_STOPPED: Topic = ("labels",)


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
        def watch(name: str, column: Column, among: Column, beyond: float | None = None) -> Signal:
            effect = _MIN_EFFECT * (2 if reference.total(*column) > _ROUTINE * reference.total(*among) else 1)
            topic = (name, "stuck") if beyond else (name,)
            return Signal(column, among, effect, name, reference.feature_labels(name), topic, side=1, beyond=beyond)

        chosen = [watch(field, ("refused", field), ("offered",)) for field in ROW_FIELDS]
        for name, spec in reference.schema.specs.items():
            if spec.watched:
                chosen += [watch(name, ("missing", name), ("rows",)), watch(name, ("non_finite", name), ("rows",))]
                chosen += [watch(name, ("mistyped", name), ("rows",))] if spec.kind == "number" else []
                chosen += [watch(name, ("outside", name), ("valid", name))] if spec.bounds else []
                if reference.total("repeats", name) < _VARYING * reference.total("pairs", name):
                    chosen.append(watch(name, ("repeats", name), ("pairs", name), _STUCK))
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
        return clock_veto(batch, step, signal) if signal.sum[0] == "repeats" else None

    def describe(self, seen: Evidence) -> str:
        kind, name, before, after = seen.signal.sum[0], seen.signal.subject or "", seen.expected, seen.observed
        if kind == "refused":
            return f"{percent(after)} of predictions were refused for their {name} {seen.extent()}"
        if kind == "repeats":
            extent = seen.extent(rows=seen.total("valid", name))
            return f"{name} is stuck: it no longer changes from row to row {extent}"
        if kind == "unplaced":
            change = f"{seen.verb} from {percent(before)} to {percent(after)} of predictions {seen.extent()}"
            return f"embeddings that are missing, zero or of another length {change}"
        if kind == "outside":
            fault = "is far out of range (below {} or above {})".format(*numbers(*seen.schema.specs[name].bounds or ()))
        else:
            fault = {"non_finite": "is NaN or infinite", "mistyped": "is not a number"}.get(kind, "is missing")
        usual = percent(before) if before * seen.reference_rows >= 1 else "none"
        return f"{name} {fault} in {percent(after)} of predictions, up from {usual} {seen.extent()}"

    def unknown_because(self, batch: Batch) -> str | None:
        return next((f"no row has met the condition of the slice {name}" for name in batch.empty_slices), None)

    def dismiss(self, state: DataQualityState, topic: Topic) -> None:
        if topic == _LABELS_STOPPED:
            state.labels.occasions = 0  # Labels are no longer expected, until they have come again.
