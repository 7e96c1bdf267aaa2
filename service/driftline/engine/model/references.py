"""Gives each lane its baseline: from an upload, from a chosen range, or in stages from the first data."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from driftline.domain.times import DAY, FOREVER, SECOND
from driftline.engine.model.artifacts import Fit
from driftline.engine.model.auxiliary import AuxiliaryModels, Material
from driftline.engine.model.new_normal import unmute, unmute_all
from driftline.engine.model.reader import RowReader
from driftline.engine.model.segment import Learning, Segment, rows_of
from driftline.engine.progress import Choice
from driftline.engine.status import ReferenceStatus
from driftline.store.events import EventStore, Span, StoredReference
from driftline_detectors.auxiliary.clusters import TOPIC as UNNAMED_CLASS
from driftline_detectors.auxiliary.embedding_index import EmbeddingIndex
from driftline_detectors.auxiliary.estimator import Estimator
from driftline_detectors.auxiliary.surrogate import Surrogate
from driftline_detectors.labels.problems import label_problem
from driftline_detectors.rows import Rows
from driftline_detectors.stats.baseline import Baseline, FitSettings, fit_labels, fit_rows, schema_of
from driftline_detectors.stats.baseline_stats import MIN_ROWS, BreachSpans
from driftline_detectors.summaries import Groups, WindowSummaries
from driftline_detectors.summarise import Schema, summarise_labels, summarise_rows

FULL_DAYS = 14
FEWEST_ROWS = 100
_ENOUGH_ROWS = 500
_STAGES = [DAY, 2 * DAY, 4 * DAY, 7 * DAY]  # and weekly from then on
_FIRST_WINDOWS = 12
_LONGEST = 56 * DAY


@dataclass(frozen=True)
class References:
    """The model's references: an upload or a range for all versions, whichever is newer, and versions' own."""

    default: StoredReference | Span | None
    versions: list[StoredReference]
    range_chosen_at: int = 0

    @staticmethod
    def of(events: EventStore, model: str, choice: Choice) -> "References":
        stored = events.references(model)
        default = next((entry for entry in stored if entry.version is None), None)
        own = [entry for entry in stored if entry.version is not None]
        if choice.range and (default is None or default.arrived <= choice.range_chosen_at):
            own = [entry for entry in own if not entry.by_column or entry.arrived > choice.range_chosen_at]
            return References(choice.range, own, choice.range_chosen_at)
        twins = [entry for entry in own if default and entry.upload == default.upload]
        return References(default, [entry for entry in own if twins != [entry]])

    @property
    def uploaded(self) -> StoredReference | None:
        """The reference for all versions, if it is an upload."""
        return self.default if isinstance(self.default, StoredReference) else None

    def of_version(self, version: str | None) -> StoredReference | Span | None:
        return next((entry for entry in self.versions if entry.version == version), self.default)

    def chosen_at(self, version: str | None) -> int:
        source = self.of_version(version)
        return source.arrived if isinstance(source, StoredReference) else self.range_chosen_at


@dataclass(frozen=True)
class Learner:
    reader: RowReader
    references: References
    choices: FitSettings
    auxiliary: AuxiliaryModels
    _loaded: dict[str | None, tuple[pa.Table | None, int]] = field(default_factory=dict)

    def segments(self) -> list[Segment]:
        """The lane of all other versions, then those of versions with their own reference, and then the slices."""
        versions = [None, *(entry.version for entry in self.references.versions)]
        segments = [Segment(version, None, ReferenceStatus(version, "learning", 0)) for version in versions]
        segments += [Segment(None, watched, segments[0].reference) for watched in self.reader.settings.slices.items()]
        return [self._with_baseline(segment) for segment in segments]

    def reference_rows(self, segment: Segment) -> tuple[Rows, int] | None:
        """A lane's fixed reference, and how many rows it had before it was thinned."""
        if not (material := self._fixed_material(segment)):
            return None
        return (material.rows, len(material.rows) if segment.slice else self._loaded[segment.version][1])

    def _fixed_material(self, segment: Segment) -> Material | None:
        if segment.version not in self._loaded:
            self._loaded[segment.version] = self._fixed(segment.version, self.reader.most_rows)
        table = segment.sliced(self._loaded[segment.version][0])
        if table is None or table.num_rows < (FEWEST_ROWS if segment.slice else 1):
            return None
        uploaded = isinstance(self.references.of_version(segment.version), StoredReference)
        return Material(table, self.reader.rows(table), uploaded)

    def reference_sample(self, segment: Segment, most: int) -> pa.Table | None:
        """Of the reference now in force, whether it was given or learned."""
        status = segment.reference
        if status.kind in ("uploaded", "range"):
            return segment.sliced(self._fixed(segment.version, most)[0])
        if status.start is None or status.end is None:
            return None
        span = (status.start, status.end + 1)
        return segment.sliced(self.reader.sample(span, span[1], self.reader.thinning(span, most)))

    def _fixed(self, version: str | None, most: int) -> tuple[pa.Table | None, int]:
        source = self.references.of_version(version)
        if isinstance(source, StoredReference):
            return self.reader.reference(source, most)
        table = self.reader.sample(source, every=self.reader.thinning(source, most)) if source else None
        return table, 0 if table is None else table.num_rows

    def _with_baseline(self, segment: Segment) -> Segment:
        if not (material := self._fixed_material(segment)):
            return replace(segment, learning=Learning(reference=True, labels=True))
        material = self._without_unusable_labels(material)
        rows, total = material.rows, len(material.rows) if segment.slice else self._loaded[segment.version][1]
        ranged = segment.version is None and isinstance(self.references.default, tuple)
        status = ReferenceStatus(segment.version, "range" if ranged else "uploaded", total, *_extent(rows))
        schema = schema_of(rows, self.choices)
        inputs = fit_rows(rows, schema, self.choices)
        outcomes = fit_labels(rows, schema, self.choices) if rows.labelled.sum() >= MIN_ROWS else None
        learning = Learning(rhythm=inputs.stats.days < FULL_DAYS - 1, labels=outcomes is None)
        segment = replace(segment, reference=status, learning=learning, schema=schema, rows=inputs, labels=outcomes)
        for kind in (Estimator, Surrogate, EmbeddingIndex):
            self.auxiliary.train(segment, kind, material)
        return segment

    def _without_unusable_labels(self, material: Material) -> Material:
        """A reference in which only one outcome has labels teaches nothing about quality."""
        outputs, everything = replace(material.rows, features={}), Groups.one(len(material.rows))
        sums = summarise_rows(outputs, everything, Schema(), self.choices.calendar.zone)
        sums |= summarise_labels(outputs, everything, self.choices.target, Schema())
        if not (problem := label_problem(WindowSummaries.of(np.zeros(1), sums))) or problem.comparable:
            return material
        return replace(material, rows=self.reader.rows(material.table.drop_columns("label")))

    def note(self, segment: Segment, start: int, rows: float) -> None:
        """Learning starts with the first real traffic: test rows and wrong clocks, far before it, are left out."""
        learning = segment.learning
        stray = learning.rows < FEWEST_ROWS and start - learning.last_rows_at > FULL_DAYS * DAY
        if learning.unfinished and (learning.origin is None or (stray and not learning.accepted)):
            learning.origin, learning.rows = start, 0
            learning.due = start + min(DAY, round(_FIRST_WINDOWS * self.choices.window * SECOND))
        learning.rows, learning.last_rows_at = learning.rows + rows, start

    def learn(self, segment: Segment, segments: list[Segment], now: int, mature: float | None) -> bool:
        """One stage. Says whether the lane's layout or secondary models changed, which outdates its summaries."""
        learning, schema, keys = segment.learning, segment.schema, _keys(segment)
        assert learning.origin is not None
        age = now - learning.origin
        learning.due = learning.origin + next(
            (stage for stage in _STAGES if stage > age), (age // (7 * DAY) + 1) * 7 * DAY
        )
        troubles = {topic: list(spans) for topic, spans in learning.troubles.items()}
        for topic, trouble in segment.watch.troubles.items():
            troubles.setdefault(topic, []).append((trouble.finding.since or 0, math.inf))
        if learning.reference or learning.rhythm:
            live = self._live(segment, segments, (max(learning.origin, now - _LONGEST), now), now)
            if live and len(live.rows) >= FEWEST_ROWS:
                segment.learned_from.append((max(learning.origin, now - _LONGEST), now))
                if learning.rhythm and (fixed := self._fixed_material(segment)):
                    segment.rows = fit_rows(fixed.rows, schema, self.choices, live.rows, troubles)
                    learning.rhythm = segment.rows.stats.days < 2 * FULL_DAYS - 1 and age < _LONGEST
                    if age >= 2 * DAY:
                        self.auxiliary.tune(segment, fixed, live, troubles)
                else:
                    self._learn_reference(segment, live, troubles, now, age)
        if learning.labels and mature is not None and segment.rows and len(segment.labelled):
            end = now - round(mature * SECOND)
            start = round(max(learning.origin, end - _LONGEST, (segment.unusable_until + self.choices.window) * SECOND))
            live = self._live(segment, segments, (start, end), now) if start < end else None
            if live and (rows := live.rows).labelled.sum() >= FEWEST_ROWS:
                segment.learned_from.append((start, now))
                classes = schema_of(replace(rows, features={}), self.choices).classes
                wider = replace(segment.schema, classes=list(dict.fromkeys(segment.schema.classes + classes)))
                half = fit_labels(rows, wider, self.choices, troubles)
                if not (learning.accepted and segment.labels) or _covers(half, 7):
                    segment.labels = _keeping_faults(segment, half, segment.labels)
                    unmute(segment, half, learning.origin)
                    learning.labels = not _complete(half, int(rows.labelled.sum()), age)
                    self._retrain(segment, [Estimator], live, troubles, half, now, final=not learning.labels)
        if not learning.unfinished:
            segment.learning = Learning()
            unmute_all(segment, now)
        return segment.schema is not schema or _keys(segment) != keys

    def _retrain(
        self,
        segment: Segment,
        kinds: list[type[Fit]],
        live: Material,
        troubles: BreachSpans,
        half: Baseline,
        now: int,
        final: bool,
    ) -> None:
        """Not before a week is known, since training costs seconds and a weekend would be strange to it."""
        for kind in kinds if final or _covers(half, 7) else ():
            if not _watches_a_fault(segment, kind):
                self.auxiliary.train(segment, kind, live, troubles)
            if study := segment.studies.get(kind.__name__):
                unmute(segment, study.half, now)

    def _learn_reference(self, segment: Segment, live: Material, troubles: BreachSpans, now: int, age: int) -> None:
        rows = live.rows
        novel = [trouble.subject or "" for trouble in segment.watch.troubles.values() if trouble.check == "novel_class"]
        schema = schema_of(rows, self.choices, novel)
        for trouble in segment.watch.troubles.values():  # A broken feature must not set its own bins.
            if trouble.subject in segment.schema.specs and (segment.learning.accepted or trouble.lead[:1] != ("new",)):
                schema.specs[trouble.subject] = segment.schema.specs[trouble.subject]
        half = fit_rows(rows, schema, self.choices, None, troubles)
        if segment.learning.accepted and segment.rows and not _covers(half, 7) and age < _LONGEST:
            return
        segment.learning.reference = not _complete(half, len(rows), age)
        learned = ReferenceStatus(segment.version, "learned", len(rows), *_extent(rows))
        segment.reference = replace(learned, kind="learning") if segment.learning.reference else learned
        segment.schema, segment.rows, segment.recent = (
            schema,
            _keeping_faults(segment, half, segment.rows),
            WindowSummaries(),
        )
        unmute(segment, half, now)
        rebased = segment.learning.accepted and not _watches_a_fault(segment, Estimator)
        if rebased and (study := self.auxiliary.rebase(segment, live, troubles)):
            unmute(segment, study.half, now)
        self._retrain(
            segment, [Surrogate, EmbeddingIndex], live, troubles, half, now, final=not segment.learning.reference
        )

    def _live(self, segment: Segment, segments: list[Segment], span: Span, now: int) -> Material | None:
        table = self.reader.sample(span, now)
        return None if table is None else Material(own := rows_of(table, segment, segments), self.reader.rows(own))


def still_needed(segment: Segment, now: int) -> list[Span]:
    """The rows that the lane's next stages will read."""
    learning = segment.learning
    under_way = learning.reference or learning.rhythm
    return [(max(learning.origin, now - _LONGEST), FOREVER)] if under_way and learning.origin is not None else []


def settle(segment: Segment) -> None:
    """Ends learning with what it has, if it has anything."""
    learning = segment.learning
    learning.labels &= segment.labels is None or learning.accepted is not None
    if segment.reference.rows:
        learning.reference = learning.rhythm = False
        if segment.reference.kind == "learning":
            segment.reference = replace(segment.reference, kind="learned")


def _keeping_faults(segment: Segment, new: Baseline, old: Baseline | None) -> Baseline:
    """A fault that was not accepted may fill all the rows of the new normal. It keeps the baseline that found it."""
    return new.keeping(old, segment.watch.troubles) if segment.learning.accepted and old else new


def _watches_a_fault(segment: Segment, kind: type[Fit]) -> bool:
    """Whether training this secondary model again would teach it a fault that was not accepted."""
    study = segment.studies.get(kind.__name__)
    topics = study.half.topics if study else set()
    topics |= {UNNAMED_CLASS} if kind is EmbeddingIndex else set()
    return bool(segment.learning.accepted and topics & segment.watch.troubles.keys())


def _keys(segment: Segment) -> list[str]:
    return [study.key for study in segment.studies.values()]


def _covers(half: Baseline, days: int) -> bool:
    """Traffic that keeps office hours covers a week in less than five days."""
    return half.stats.days >= days - 2.7


def _complete(half: Baseline, rows: int, age: int) -> bool:
    return (age >= FULL_DAYS * DAY and _covers(half, FULL_DAYS) and rows >= _ENOUGH_ROWS) or age >= 2 * _LONGEST


def _extent(rows: Rows) -> tuple[int | None, int | None]:
    times = rows.times[np.isfinite(rows.times)]
    return (round(times.min() * SECOND), round(times.max() * SECOND)) if len(times) else (None, None)
