"""Gives each lane its baseline: from an upload, from a chosen range, or in stages from the first data."""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from driftline.monitor.model.lane import Lane, Learning, rows_of
from driftline.monitor.model.new_normal import unmute, unmute_all
from driftline.monitor.model.reading import Reader
from driftline.monitor.model.shelf import Fit
from driftline.monitor.model.studying import Material, Studying
from driftline.monitor.status import ReferenceStatus
from driftline.monitor.walk import Choice
from driftline.store.events import EventStore, Span, StoredReference
from driftline.times import DAY, FOREVER, SECOND
from driftline_detectors.baseline import Choices, Half, fit_labels, fit_rows, layout_of
from driftline_detectors.book import Book, Groups
from driftline_detectors.label_problems import label_problem
from driftline_detectors.learned.atlas import Atlas
from driftline_detectors.learned.clusters import TOPIC as UNNAMED_CLASS
from driftline_detectors.learned.estimator import Estimator
from driftline_detectors.learned.surrogate import Surrogate
from driftline_detectors.norm import MIN_ROWS, Troubles
from driftline_detectors.rows import Rows
from driftline_detectors.summaries import Layout, summarise_labels, summarise_rows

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
    reader: Reader
    references: References
    choices: Choices
    studying: Studying
    _loaded: dict[str | None, tuple[pa.Table | None, int]] = field(default_factory=dict)

    def lanes(self) -> list[Lane]:
        """The lane of all other versions, then those of versions with their own reference, and then the slices."""
        versions = [None, *(entry.version for entry in self.references.versions)]
        lanes = [Lane(version, None, ReferenceStatus(version, "learning", 0)) for version in versions]
        lanes += [Lane(None, watched, lanes[0].reference) for watched in self.reader.settings.slices.items()]
        return [self._with_baseline(lane) for lane in lanes]

    def reference_rows(self, lane: Lane) -> tuple[Rows, int] | None:
        """A lane's fixed reference, and how many rows it had before it was thinned."""
        if not (material := self._fixed_material(lane)):
            return None
        return (material.rows, len(material.rows) if lane.slice else self._loaded[lane.version][1])

    def _fixed_material(self, lane: Lane) -> Material | None:
        if lane.version not in self._loaded:
            self._loaded[lane.version] = self._fixed(lane.version, self.reader.most_rows)
        table = lane.sliced(self._loaded[lane.version][0])
        if table is None or table.num_rows < (FEWEST_ROWS if lane.slice else 1):
            return None
        uploaded = isinstance(self.references.of_version(lane.version), StoredReference)
        return Material(table, self.reader.rows(table), uploaded)

    def reference_sample(self, lane: Lane, most: int) -> pa.Table | None:
        """Of the reference now in force, whether it was given or learned."""
        status = lane.reference
        if status.kind in ("uploaded", "range"):
            return lane.sliced(self._fixed(lane.version, most)[0])
        if status.start is None or status.end is None:
            return None
        span = (status.start, status.end + 1)
        return lane.sliced(self.reader.sample(span, span[1], self.reader.thinning(span, most)))

    def _fixed(self, version: str | None, most: int) -> tuple[pa.Table | None, int]:
        source = self.references.of_version(version)
        if isinstance(source, StoredReference):
            return self.reader.reference(source, most)
        table = self.reader.sample(source, every=self.reader.thinning(source, most)) if source else None
        return table, 0 if table is None else table.num_rows

    def _with_baseline(self, lane: Lane) -> Lane:
        if not (material := self._fixed_material(lane)):
            return replace(lane, learning=Learning(reference=True, labels=True))
        material = self._without_unusable_labels(material)
        rows, total = material.rows, len(material.rows) if lane.slice else self._loaded[lane.version][1]
        ranged = lane.version is None and isinstance(self.references.default, tuple)
        status = ReferenceStatus(lane.version, "range" if ranged else "uploaded", total, *_extent(rows))
        layout = layout_of(rows, self.choices)
        inputs = fit_rows(rows, layout, self.choices)
        outcomes = fit_labels(rows, layout, self.choices) if rows.labelled.sum() >= MIN_ROWS else None
        learning = Learning(rhythm=inputs.norm.days < FULL_DAYS - 1, labels=outcomes is None)
        lane = replace(lane, reference=status, learning=learning, layout=layout, rows=inputs, labels=outcomes)
        for kind in (Estimator, Surrogate, Atlas):
            self.studying.train(lane, kind, material)
        return lane

    def _without_unusable_labels(self, material: Material) -> Material:
        """A reference in which only one outcome has labels teaches nothing about quality."""
        outputs, everything = replace(material.rows, features={}), Groups.one(len(material.rows))
        sums = summarise_rows(outputs, everything, Layout(), self.choices.calendar.zone)
        sums |= summarise_labels(outputs, everything, self.choices.target, Layout())
        if not (problem := label_problem(Book.of(np.zeros(1), sums))) or problem.comparable:
            return material
        return replace(material, rows=self.reader.rows(material.table.drop_columns("label")))

    def note(self, lane: Lane, start: int, rows: float) -> None:
        """Learning starts with the first real traffic: test rows and wrong clocks, far before it, are left out."""
        learning = lane.learning
        stray = learning.rows < FEWEST_ROWS and start - learning.last_rows_at > FULL_DAYS * DAY
        if learning.unfinished and (learning.origin is None or (stray and not learning.accepted)):
            learning.origin, learning.rows = start, 0
            learning.due = start + min(DAY, round(_FIRST_WINDOWS * self.choices.window * SECOND))
        learning.rows, learning.last_rows_at = learning.rows + rows, start

    def learn(self, lane: Lane, lanes: list[Lane], now: int, mature: float | None) -> bool:
        """One stage. Says whether the lane's layout or secondary models changed, which outdates its summaries."""
        learning, layout, keys = lane.learning, lane.layout, _keys(lane)
        assert learning.origin is not None
        age = now - learning.origin
        learning.due = learning.origin + next(
            (stage for stage in _STAGES if stage > age), (age // (7 * DAY) + 1) * 7 * DAY
        )
        troubles = {topic: list(spans) for topic, spans in learning.troubles.items()}
        for topic, trouble in lane.watch.troubles.items():
            troubles.setdefault(topic, []).append((trouble.finding.since or 0, math.inf))
        if learning.reference or learning.rhythm:
            live = self._live(lane, lanes, (max(learning.origin, now - _LONGEST), now), now)
            if live and len(live.rows) >= FEWEST_ROWS:
                lane.learned_from.append((max(learning.origin, now - _LONGEST), now))
                if learning.rhythm and (fixed := self._fixed_material(lane)):
                    lane.rows = fit_rows(fixed.rows, layout, self.choices, live.rows, troubles)
                    learning.rhythm = lane.rows.norm.days < 2 * FULL_DAYS - 1 and age < _LONGEST
                    if age >= 2 * DAY:
                        self.studying.tune(lane, fixed, live, troubles)
                else:
                    self._learn_reference(lane, live, troubles, now, age)
        if learning.labels and mature is not None and lane.rows and len(lane.labelled):
            end = now - round(mature * SECOND)
            start = round(max(learning.origin, end - _LONGEST, (lane.unusable_until + self.choices.window) * SECOND))
            live = self._live(lane, lanes, (start, end), now) if start < end else None
            if live and (rows := live.rows).labelled.sum() >= FEWEST_ROWS:
                lane.learned_from.append((start, now))
                classes = layout_of(replace(rows, features={}), self.choices).classes
                wider = replace(lane.layout, classes=list(dict.fromkeys(lane.layout.classes + classes)))
                half = fit_labels(rows, wider, self.choices, troubles)
                if not (learning.accepted and lane.labels) or _covers(half, 7):
                    lane.labels = _keeping_faults(lane, half, lane.labels)
                    unmute(lane, half, learning.origin)
                    learning.labels = not _complete(half, int(rows.labelled.sum()), age)
                    self._retrain(lane, [Estimator], live, troubles, half, now, final=not learning.labels)
        if not learning.unfinished:
            lane.learning = Learning()
            unmute_all(lane, now)
        return lane.layout is not layout or _keys(lane) != keys

    def _retrain(
        self, lane: Lane, kinds: list[type[Fit]], live: Material, troubles: Troubles, half: Half, now: int, final: bool
    ) -> None:
        """Not before a week is known, since training costs seconds and a weekend would be strange to it."""
        for kind in kinds if final or _covers(half, 7) else ():
            if not _watches_a_fault(lane, kind):
                self.studying.train(lane, kind, live, troubles)
            if study := lane.studies.get(kind.__name__):
                unmute(lane, study.half, now)

    def _learn_reference(self, lane: Lane, live: Material, troubles: Troubles, now: int, age: int) -> None:
        rows = live.rows
        novel = [trouble.subject or "" for trouble in lane.watch.troubles.values() if trouble.check == "novel_class"]
        layout = layout_of(rows, self.choices, novel)
        for trouble in lane.watch.troubles.values():  # A broken feature must not set its own bins.
            if trouble.subject in lane.layout.shapes and (lane.learning.accepted or trouble.lead[:1] != ("new",)):
                layout.shapes[trouble.subject] = lane.layout.shapes[trouble.subject]
        half = fit_rows(rows, layout, self.choices, None, troubles)
        if lane.learning.accepted and lane.rows and not _covers(half, 7) and age < _LONGEST:
            return
        lane.learning.reference = not _complete(half, len(rows), age)
        learned = ReferenceStatus(lane.version, "learned", len(rows), *_extent(rows))
        lane.reference = replace(learned, kind="learning") if lane.learning.reference else learned
        lane.layout, lane.rows, lane.recent = layout, _keeping_faults(lane, half, lane.rows), Book()
        unmute(lane, half, now)
        rebased = lane.learning.accepted and not _watches_a_fault(lane, Estimator)
        if rebased and (study := self.studying.rebase(lane, live, troubles)):
            unmute(lane, study.half, now)
        self._retrain(lane, [Surrogate, Atlas], live, troubles, half, now, final=not lane.learning.reference)

    def _live(self, lane: Lane, lanes: list[Lane], span: Span, now: int) -> Material | None:
        table = self.reader.sample(span, now)
        return None if table is None else Material(own := rows_of(table, lane, lanes), self.reader.rows(own))


def still_needed(lane: Lane, now: int) -> list[Span]:
    """The rows that the lane's next stages will read."""
    learning = lane.learning
    under_way = learning.reference or learning.rhythm
    return [(max(learning.origin, now - _LONGEST), FOREVER)] if under_way and learning.origin is not None else []


def settle(lane: Lane) -> None:
    """Ends learning with what it has, if it has anything."""
    learning = lane.learning
    learning.labels &= lane.labels is None or learning.accepted is not None
    if lane.reference.rows:
        learning.reference = learning.rhythm = False
        if lane.reference.kind == "learning":
            lane.reference = replace(lane.reference, kind="learned")


def _keeping_faults(lane: Lane, new: Half, old: Half | None) -> Half:
    """A fault that was not accepted may fill all the rows of the new normal. It keeps the baseline that found it."""
    return new.keeping(old, lane.watch.troubles) if lane.learning.accepted and old else new


def _watches_a_fault(lane: Lane, kind: type[Fit]) -> bool:
    """Whether training this secondary model again would teach it a fault that was not accepted."""
    study = lane.studies.get(kind.__name__)
    topics = study.half.topics if study else set()
    topics |= {UNNAMED_CLASS} if kind is Atlas else set()
    return bool(lane.learning.accepted and topics & lane.watch.troubles.keys())


def _keys(lane: Lane) -> list[str]:
    return [study.key for study in lane.studies.values()]


def _covers(half: Half, days: int) -> bool:
    """Traffic that keeps office hours covers a week in less than five days."""
    return half.norm.days >= days - 2.7


def _complete(half: Half, rows: int, age: int) -> bool:
    return (age >= FULL_DAYS * DAY and _covers(half, FULL_DAYS) and rows >= _ENOUGH_ROWS) or age >= 2 * _LONGEST


def _extent(rows: Rows) -> tuple[int | None, int | None]:
    times = rows.times[np.isfinite(rows.times)]
    return (round(times.min() * SECOND), round(times.max() * SECOND)) if len(times) else (None, None)
