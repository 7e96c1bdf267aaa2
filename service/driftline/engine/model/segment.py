"""A lane is the rows that are judged against one baseline: a version with its own, all the others, or a slice."""

import math
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftline.config.conditions import meets, parse_condition
from driftline.engine.status import ReferenceStatus
from driftline_detectors.auxiliary.clusters import Sightings
from driftline_detectors.auxiliary.estimates import Calibration, Trust
from driftline_detectors.finding import Finding
from driftline_detectors.labels.problems import LabelProblem, UsualLabels
from driftline_detectors.stats.baseline import Baseline
from driftline_detectors.stats.baseline_stats import MIN_ROWS
from driftline_detectors.stats.change_test import POOL, CheckState
from driftline_detectors.stats.seasonal import SeasonalState
from driftline_detectors.summaries import WindowSummaries
from driftline_detectors.summarise import Schema

RETIRED = Finding("ok", "the version that had it no longer gets traffic")
_RETIRED_AFTER = 24


@dataclass
class Accepted:
    """A change that the owner has accepted."""

    at: float
    exempt: set[str]
    """The topics that it does not cover: those of other incidents, and those that have their new baseline."""


@dataclass
class Learning:
    """What a lane still has to take from live traffic."""

    reference: bool = False
    rhythm: bool = False
    labels: bool = False
    origin: int | None = None
    due: int | None = None
    rows: float = 0
    last_rows_at: int = 0
    accepted: Accepted | None = None
    """Set when it learns a new normal. The older baseline then stays in use until the new one covers a week."""
    troubles: dict[str, list[tuple[float, float]]] = field(default_factory=dict)

    @property
    def unfinished(self) -> bool:
        return self.reference or self.rhythm or self.labels


@dataclass(frozen=True)
class Study:
    """A secondary model, by its key on the shelf, and the baseline of what it makes of rows."""

    key: str
    half: Baseline


@dataclass
class Segment:
    version: str | None
    slice: tuple[str, str] | None
    """Its name and its condition."""
    reference: ReferenceStatus
    learning: Learning = field(default_factory=Learning)
    schema: Schema = field(default_factory=Schema)
    rows: Baseline | None = None
    labels: Baseline | None = None
    studies: dict[str, Study] = field(default_factory=dict)
    calibration: Calibration = field(default_factory=Calibration)
    trust: Trust | None = None
    sightings: Sightings = field(default_factory=Sightings)
    recent: WindowSummaries = field(default_factory=WindowSummaries)
    labelled: WindowSummaries = field(default_factory=WindowSummaries)
    """Labels by the window of their prediction, as known so far."""
    usual_labels: UsualLabels = field(default_factory=UsualLabels)
    label_problem: LabelProblem | None = None
    unusable_until: float = -math.inf
    """The labels of windows up to this one could not measure quality, and are never judged."""
    watch: CheckState = field(default_factory=CheckState)
    evidence: dict[str, float] = field(default_factory=dict)
    """The most rows that each check could last draw on."""
    output: SeasonalState = field(default_factory=SeasonalState)
    output_since: float = math.inf
    output_noise: tuple[float, float] = (0, 0)
    idle_windows: int = 0
    learned_from: list[tuple[int, int]] = field(default_factory=list)

    @property
    def retired(self) -> bool:
        return self.idle_windows >= _RETIRED_AFTER

    @property
    def slice_name(self) -> str | None:
        return self.slice[0] if self.slice else None

    @property
    def name(self) -> str | None:
        return f"slice {self.slice_name}" if self.slice else self.version and f"version {self.version}"

    @property
    def alert_labels(self) -> dict[str, str | None]:
        return {"version": self.version, "slice": self.slice_name}

    def mature_labels(self, frontier: float) -> WindowSummaries:
        """The newest windows whose labels are all in: those that start by `frontier`, and those that have them all."""
        counts = self.labelled["labelled"]
        complete = (counts >= self.labelled["rows"]) & (counts >= MIN_ROWS)
        mature = (counts > 0) & (complete | (self.labelled.times <= frontier))
        return self.labelled.lines(np.flatnonzero(mature)[-POOL:])

    def usable_labels(self, frontier: float) -> WindowSummaries:
        mature = self.mature_labels(frontier)
        return mature.lines(mature.times > self.unusable_until)

    def sliced(self, table: pa.Table | None) -> pa.Table | None:
        return table if table is None or self.slice is None else table.filter(meets(table, self.slice[1]))


def rows_of(table: pa.Table, segment: Segment, segments: list[Segment]) -> pa.Table:
    """The rows that a lane takes. A slice goes by the reference of all other versions, and so takes only theirs."""
    if segment.version is not None:
        return table.filter(pc.equal(table["version"], segment.version))
    if own := [other.version for other in segments if other.version is not None]:
        table = table.filter(pc.invert(pc.is_in(table["version"], pa.array(own))))
    return segment.sliced(table)


def whole(segments: list[Segment]) -> list[Segment]:
    """The lanes that share out all rows between them. They come first."""
    return [segment for segment in segments if segment.slice is None]


def label_problem_of(segments: list[Segment]) -> LabelProblem | None:
    """Why the labels cannot measure the whole model, going by the versions that still serve."""
    return next(
        (segment.label_problem for segment in whole(segments) if segment.label_problem and not segment.retired), None
    )


def slice_columns(segments: list[Segment]) -> list[str]:
    return [
        name
        for segment in segments
        if segment.slice
        for clause in parse_condition(segment.slice[1])
        for name in clause.columns
    ]
