"""Gives each segment its baselines: at once from a fixed reference, or in stages from live traffic."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from driftline.domain.times import DAY, FOREVER, SECOND
from driftline.engine.model.auxiliary import KINDS, AuxiliaryModels, TrainingData
from driftline.engine.model.reader import RowReader
from driftline.engine.model.references import FEWEST_ROWS, FULL_DAYS, References
from driftline.engine.model.segment import Learning, Segment, rows_of
from driftline.engine.status import ReferenceStatus
from driftline.store.events import Span, StoredReference
from driftline_detectors.auxiliary.base import AuxiliaryModel
from driftline_detectors.auxiliary.estimator import Estimator
from driftline_detectors.checks.signal_check import signals_for
from driftline_detectors.features.pairs import pairs_of
from driftline_detectors.labels.problems import label_problem
from driftline_detectors.options import Options
from driftline_detectors.rows import Rows
from driftline_detectors.schema import Schema
from driftline_detectors.stats.baseline import Baseline, BaselineFitter, schema_of
from driftline_detectors.stats.signals import MIN_ROWS
from driftline_detectors.summaries import Groups, WindowSummaries
from driftline_detectors.summarise import summarise_labels, summarise_rows

_FIRST_WINDOWS = 12  # The first stage of learning comes after this many windows, or a day.
_STAGES = [DAY, 2 * DAY, 4 * DAY, 7 * DAY]  # The next ones come at these ages, and weekly from then on.
_TUNE_AFTER = 2 * DAY  # From this age, live traffic teaches the auxiliary models' baselines too.
_ENOUGH_ROWS = 500  # Learning goes on past `FULL_DAYS` until it has this many rows.
_LONGEST = 56 * DAY  # A stage reads no further back than this, and learning gives up at twice this age.
_LONGEST_ACCEPTED = 28 * DAY  # Of an older change that is accepted, only this much becomes the new normal.
_WEEKEND_DAYS = 2.7  # Traffic that keeps office hours covers a week in so many days fewer.
_SLICES_SHARE = 0.5  # Watched slices share this part of a model's false alerts, and do not add to them.


@dataclass(frozen=True)
class Learner:
    reader: RowReader
    references: References
    options: Options
    auxiliary: AuxiliaryModels
    _loaded: dict[str | None, tuple[pa.Table | None, int]] = field(default_factory=dict)

    def segments(self) -> list[Segment]:
        """That of all other versions, then those of versions with their own reference, and then the slices."""
        versions = [None, *(entry.version for entry in self.references.versions)]
        segments = [Segment(version, reference=ReferenceStatus(version, "learning", 0)) for version in versions]
        segments += [Segment(slice=watched) for watched in self.reader.settings.slices.items()]
        for segment in segments:
            self._fit_fixed_reference(segment)
        return segments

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

    def fixed_data(self, segment: Segment) -> TrainingData | None:
        if segment.version not in self._loaded:
            self._loaded[segment.version] = self._fixed(segment.version, self.reader.most_rows)
        table, total = self._loaded[segment.version]
        if (table := segment.sliced(table)) is None or table.num_rows < (FEWEST_ROWS if segment.slice else 1):
            return None
        uploaded = isinstance(self.references.of_version(segment.version), StoredReference)
        return TrainingData(table, self.reader.rows(table), uploaded, table.num_rows if segment.slice else total)

    def _live_data(self, segment: Segment, segments: list[Segment], span: Span, now: int) -> TrainingData | None:
        table = self.reader.sample(span, now)
        return None if table is None else TrainingData(own := rows_of(table, segment, segments), self.reader.rows(own))

    def _fitter(self, segment: Segment) -> BaselineFitter:
        """With the segment's share of the budget, and blind to the windows in which a topic was in breach."""
        slices = len(self.reader.settings.slices)
        share = _SLICES_SHARE / slices if segment.slice else 1 - _SLICES_SHARE * bool(slices)
        breaches = {topic: list(spans) for topic, spans in segment.learning.breaches.items()}
        for check, topic, breach in segment.breaches():
            breaches.setdefault((check.name, topic), []).append((breach.finding.since or 0, math.inf))
        return BaselineFitter(replace(self.options, budget=self.options.budget * share), signals_for, breaches)

    def _fit_fixed_reference(self, segment: Segment) -> None:
        if not (data := self.fixed_data(segment)):
            segment.learning = Learning(reference=True, labels=True)
            return
        data, fitter = self._without_unusable_labels(data), self._fitter(segment)
        rows, total = data.rows, data.total
        ranged = segment.version is None and isinstance(self.references.default, tuple)
        segment.reference = ReferenceStatus(segment.version, "range" if ranged else "uploaded", total, *_extent(rows))
        schema = schema_of(rows, self.options)
        segment.schema = replace(schema, pairs=pairs_of(rows, schema.specs))
        segment.rows = fitter.of_rows(rows, segment.schema)
        segment.labels = fitter.of_labels(rows, segment.schema) if rows.labelled.sum() >= MIN_ROWS else None
        segment.learning = Learning(seasonality=segment.rows.stats.days < FULL_DAYS - 1, labels=segment.labels is None)
        for kind in KINDS:
            self.auxiliary.train(segment, kind, data, fitter)

    def _without_unusable_labels(self, data: TrainingData) -> TrainingData:
        """A reference in which only one outcome has labels teaches nothing about quality."""
        outputs, everything, target = replace(data.rows, features={}), Groups.one(len(data.rows)), self.options.target
        sums = summarise_rows(outputs, everything, Schema(), self.options.calendar.zone, target)
        sums |= summarise_labels(outputs, everything, target, Schema())
        if not (problem := label_problem(WindowSummaries.of(np.zeros(1), sums))) or problem.comparable:
            return data
        return replace(data, rows=self.reader.rows(data.table.drop_columns("label")))

    def note(self, segment: Segment, start: int, rows: float) -> None:
        """Learning starts with the first real traffic: test rows and wrong clocks, far before it, are left out."""
        learning = segment.learning
        stray = learning.rows < FEWEST_ROWS and start - learning.last_rows_at > FULL_DAYS * DAY
        if learning.unfinished and (learning.origin is None or (stray and not learning.accepted)):
            learning.origin, learning.rows = start, 0
            learning.due = start + min(DAY, round(_FIRST_WINDOWS * self.options.window * SECOND))
        learning.rows, learning.last_rows_at = learning.rows + rows, start

    def learn(self, segment: Segment, segments: list[Segment], now: int, mature_after: float | None) -> bool:
        """One stage. Says whether the schema or the auxiliary models changed, which outdates the window summaries."""
        learning, schema, keys, fitter = segment.learning, segment.schema, _keys(segment), self._fitter(segment)
        assert learning.origin is not None
        age, week = now - learning.origin, 7 * DAY
        learning.due = learning.origin + next((stage for stage in _STAGES if stage > age), (age // week + 1) * week)
        if learning.reference or learning.seasonality:
            live = self._live_data(segment, segments, span := (max(learning.origin, now - _LONGEST), now), now)
            if live and len(live.rows) >= FEWEST_ROWS:
                segment.learned_from.append(span)
                if learning.seasonality and (fixed := self.fixed_data(segment)):
                    segment.rows = fitter.of_rows(fixed.rows, schema, live.rows)
                    learning.seasonality = segment.rows.stats.days < 2 * FULL_DAYS - 1 and age < _LONGEST
                    if age >= _TUNE_AFTER:
                        self.auxiliary.tune(segment, fixed, live, fitter)
                else:
                    self._learn_rows(segment, live, fitter, now, age)
        if learning.labels and mature_after is not None and segment.rows and len(segment.labelled.sums):
            end, usable_from = now - round(mature_after * SECOND), segment.labelled.unusable_until + self.options.window
            start = round(max(learning.origin, end - _LONGEST, usable_from * SECOND))
            live = self._live_data(segment, segments, (start, end), now) if start < end else None
            if live and live.rows.labelled.sum() >= FEWEST_ROWS:
                segment.learned_from.append((start, now))
                self._learn_labels(segment, live, fitter, now, age)
        if not learning.unfinished:
            segment.end_learning(now / SECOND)
        return segment.schema is not schema or _keys(segment) != keys

    def _learn_rows(self, segment: Segment, live: TrainingData, fitter: BaselineFitter, now: int, age: int) -> None:
        rows, learning, breaches = live.rows, segment.learning, segment.breaches()
        new_classes = [breach.subject or "" for check, _, breach in breaches if check.finds_classes]
        schema = schema_of(rows, self.options, new_classes)
        for _, _, breach in breaches:  # A broken feature must not set its own bins.
            if breach.subject in segment.schema.specs and (learning.accepted or breach.lead[:1] != ("new",)):
                schema.specs[breach.subject] = segment.schema.specs[breach.subject]
        # A pair that has stopped going together would not be found again, and its alert could never end.
        broken = [pair for pair in segment.schema.pairs if any(b.lead[1:] == pair.names for _, _, b in breaches)]
        others = [pair for pair in pairs_of(rows, schema.specs) if all({*pair.names} != {*p.names} for p in broken)]
        schema = replace(schema, pairs=broken + others)
        baseline = fitter.of_rows(rows, schema)
        if learning.accepted and segment.rows and not _covers(baseline, 7) and age < _LONGEST:
            return
        learning.reference = not _complete(baseline, len(rows), age)
        learned = ReferenceStatus(segment.version, "learned", len(rows), *_extent(rows))
        segment.reference = replace(learned, kind="learning") if learning.reference else learned
        segment.rows = _keeping_faults(segment, baseline, segment.rows)
        segment.schema, segment.recent = schema, WindowSummaries()
        segment.restart(baseline, now / SECOND)
        rebased = learning.accepted and not _shows_a_fault(segment, Estimator)
        if rebased and (trained := self.auxiliary.rebase(segment, live, fitter)):
            segment.restart(trained.baseline, now / SECOND)
        if not learning.reference or _covers(baseline, 7):
            for kind in (kind for kind in KINDS if kind is not Estimator):
                self._retrain(segment, kind, live, fitter, now)

    def _learn_labels(self, segment: Segment, live: TrainingData, fitter: BaselineFitter, now: int, age: int) -> None:
        learning, classes = segment.learning, schema_of(replace(live.rows, features={}), self.options).classes
        wider = replace(segment.schema, classes=list(dict.fromkeys(segment.schema.classes + classes)))
        baseline = fitter.of_labels(live.rows, wider)
        if not (learning.accepted and segment.labels) or _covers(baseline, 7):
            segment.labels = _keeping_faults(segment, baseline, segment.labels)
            segment.restart(baseline, (now - age) / SECOND)
            learning.labels = not _complete(baseline, int(live.rows.labelled.sum()), age)
            if not learning.labels or _covers(baseline, 7):
                self._retrain(segment, Estimator, live, fitter, now)

    def _retrain(
        self, segment: Segment, kind: type[AuxiliaryModel], live: TrainingData, fitter: BaselineFitter, now: int
    ) -> None:
        """Callers wait until a week is known: training costs seconds, and a weekend would be unfamiliar to it."""
        if not _shows_a_fault(segment, kind):
            self.auxiliary.train(segment, kind, live, fitter)
        if trained := segment.auxiliary.get(kind.__name__):
            segment.restart(trained.baseline, now / SECOND)


def relearn(segment: Segment, since: int, now: int) -> None:
    """Learns the reference again from `since`. Meanwhile the old one watches all that the change left alone."""
    origin = max(since, now - _LONGEST_ACCEPTED)
    segment.learning = Learning(reference=True, labels=True, origin=origin, due=now, accepted=True)
    segment.reference = ReferenceStatus(segment.version, "learning", 0, origin)


def still_needed(segment: Segment, now: int) -> list[Span]:
    """The rows that the segment's next stages will read."""
    learning = segment.learning
    under_way = learning.reference or learning.seasonality
    return [(max(learning.origin, now - _LONGEST), FOREVER)] if under_way and learning.origin is not None else []


def settle(segment: Segment) -> None:
    """Ends learning with what it has, if it has anything."""
    learning = segment.learning
    learning.labels &= segment.labels is None or learning.accepted
    if segment.reference.rows:
        learning.reference = learning.seasonality = False
        if segment.reference.kind == "learning":
            segment.reference = replace(segment.reference, kind="learned")


def _keeping_faults(segment: Segment, new: Baseline, old: Baseline | None) -> Baseline:
    """A fault that was not accepted may fill all the rows of the new normal. It keeps the baseline that found it."""
    faults = {(check.name, topic) for check, topic, _ in segment.breaches()}
    return new.keeping(old, faults) if segment.learning.accepted and old else new


def _shows_a_fault(segment: Segment, kind: type[AuxiliaryModel]) -> bool:
    """Whether training this auxiliary model again would teach it a fault that was not accepted."""
    return segment.learning.accepted and any(breach.baseline == kind.__name__ for _, _, breach in segment.breaches())


def _keys(segment: Segment) -> list[str]:
    return [trained.key for trained in segment.auxiliary.values()]


def _covers(baseline: Baseline, days: int) -> bool:
    return baseline.stats.days >= days - _WEEKEND_DAYS


def _complete(baseline: Baseline, rows: int, age: int) -> bool:
    return (age >= FULL_DAYS * DAY and _covers(baseline, FULL_DAYS) and rows >= _ENOUGH_ROWS) or age >= 2 * _LONGEST


def _extent(rows: Rows) -> tuple[int | None, int | None]:
    times = rows.times[np.isfinite(rows.times)]
    return (round(times.min() * SECOND), round(times.max() * SECOND)) if len(times) else (None, None)
