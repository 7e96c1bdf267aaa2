"""A segment is the rows that are compared with one baseline: a version with its own, all other versions, or a slice."""

import math
from dataclasses import dataclass, field
from typing import Any, cast

import pyarrow as pa
import pyarrow.compute as pc

from driftline.config.conditions import meets, parse_condition
from driftline.engine.scope import Scope
from driftline.engine.status import ReferenceStatus
from driftline_detectors.auxiliary.estimates import Calibration, Trust
from driftline_detectors.checks import Check
from driftline_detectors.checks.state import Change
from driftline_detectors.finding import Topic
from driftline_detectors.labels.history import LabelledWindows
from driftline_detectors.labels.problems import LabelProblem
from driftline_detectors.schema import Schema
from driftline_detectors.stats.baseline import LABELS, ROWS, Baseline
from driftline_detectors.stats.runs import GrossSignals, Run
from driftline_detectors.summaries import Column, WindowSummaries

RETIRED_AFTER = 24  # Windows in a row in which only other versions had traffic.


@dataclass
class Learning:
    """What a segment still has to take from live traffic."""

    reference: bool = False
    seasonality: bool = False
    labels: bool = False
    origin: int | None = None
    due: int | None = None
    rows: float = 0
    last_rows_at: int = 0
    accepted: bool = False
    """Whether it learns a new normal. The older baseline then stays in use until the new one covers a week."""
    breaches: dict[tuple[str, Topic], list[tuple[float, float]]] = field(default_factory=dict)

    @property
    def unfinished(self) -> bool:
        return self.reference or self.seasonality or self.labels


@dataclass(frozen=True)
class Trained:
    """An auxiliary model, by its key in the artifact store, and the baseline of what it makes of rows."""

    key: str
    baseline: Baseline


@dataclass(eq=False)
class Segment(Scope):
    reference: ReferenceStatus = field(default_factory=lambda: ReferenceStatus(None, "learning", 0))
    learning: Learning = field(default_factory=Learning)
    learned_from: list[tuple[int, int]] = field(default_factory=list)
    schema: Schema = field(default_factory=Schema)
    rows: Baseline | None = None
    labels: Baseline | None = None
    auxiliary: dict[str, Trained] = field(default_factory=dict)
    recent: WindowSummaries = field(default_factory=WindowSummaries)
    labelled: LabelledWindows = field(default_factory=LabelledWindows)
    calibration: Calibration = field(default_factory=Calibration)
    trust: Trust | None = None
    output_since: float = math.inf
    """The first window of its mean output."""
    output_scatter: tuple[float, float] = (0, 0)
    """Of that output within windows: the sum of squared deviations so far, and the rows."""
    idle_windows: int = 0
    longest_runs: dict[tuple[Column, bool], float] = field(default_factory=dict)
    """Of the reference, in seconds, for the kinds of run that have been asked about."""
    brief_runs: list[Run] = field(default_factory=list)
    """The latest of live traffic."""

    @property
    def gross(self) -> GrossSignals:
        """The signals that are looked at inside a window. A slice is left to the window's end."""
        rows, signals = vars(self).get("_gross", (None, GrossSignals([])))
        if self.rows and self.rows is not rows and not self.slice:
            vars(self)["_gross"] = self.rows, (signals := GrossSignals.of(self.rows.stats))
        return cast(GrossSignals, signals)

    @property
    def retired(self) -> bool:
        return self.idle_windows >= RETIRED_AFTER

    @property
    def baselines(self) -> dict[str, Baseline]:
        main = {name: baseline for name, baseline in ((ROWS, self.rows), (LABELS, self.labels)) if baseline}
        return main | {name: trained.baseline for name, trained in self.auxiliary.items()}

    def note_recovery(self, check: Check[Any], change: Change) -> None:
        """A fault must not teach what is normal. But a marginal breach of a young reference is likelier a habit."""
        if self.learning.unfinished and not change.breach.marginal:
            span = change.breach.finding.since or 0, change.floor
            self.learning.breaches.setdefault((check.name, change.topic), []).append(span)

    def restart(self, baseline: Baseline, since: float) -> None:
        """Watches again what an acceptance had muted, and now has this new baseline."""
        for check, state in self.states():
            state.restart(baseline.topics(check.name), since)
            if check.finds_classes:
                state.floors |= dict.fromkeys(state.muted, since)

    def end_learning(self, now: float) -> None:
        self.learning = Learning()
        for _, state in self.states():
            state.floors |= dict.fromkeys(state.muted, now)
            state.accepted_at, state.exempt = -math.inf, set()

    def sliced(self, table: pa.Table | None) -> pa.Table | None:
        return table if table is None or self.slice is None else table.filter(meets(table, self.slice[1]))


def rows_of(table: pa.Table, segment: Segment, segments: list[Segment]) -> pa.Table:
    """The rows that a segment takes. A slice goes by the reference of all other versions, and so takes only theirs."""
    if segment.version is not None:
        return table.filter(pc.equal(table["version"], segment.version))
    if own := [other.version for other in segments if other.version is not None]:
        table = table.filter(pc.invert(pc.is_in(table["version"], pa.array(own))))
    return segment.sliced(table)


def whole(segments: list[Segment]) -> list[Segment]:
    """The segments that share out all rows between them. They come first."""
    return [segment for segment in segments if segment.slice is None]


def label_problem_of(segments: list[Segment]) -> LabelProblem | None:
    """Why the labels cannot measure the whole model, going by the versions that still serve."""
    return next(filter(None, (segment.labelled.problem for segment in whole(segments) if not segment.retired)), None)


def slice_columns(segments: list[Segment]) -> list[str]:
    clauses = (clause for segment in segments if segment.slice for clause in parse_condition(segment.slice[1]))
    return [name for clause in clauses for name in clause.columns]
