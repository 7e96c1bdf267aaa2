"""What the engine hands to a check: a run of new windows, with the history and the reference that go with them."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from driftline_detectors.auxiliary.embedding_index import Outliers
from driftline_detectors.auxiliary.estimates import Estimates, Trust
from driftline_detectors.finding import Flags, Floats, Measure
from driftline_detectors.labels.arrival import LabelFlow
from driftline_detectors.labels.corrections import label_tests
from driftline_detectors.labels.history import LabelHistory
from driftline_detectors.labels.problems import LabelProblem
from driftline_detectors.options import Options
from driftline_detectors.schema import Schema
from driftline_detectors.stats.baseline import LABELS, ROWS, Baseline
from driftline_detectors.stats.change_test import ChangeTest
from driftline_detectors.stats.lookback import LOOKBACK, Lookback
from driftline_detectors.stats.pauses import PauseRecord, Steps
from driftline_detectors.stats.runs import Run
from driftline_detectors.summaries import WindowSummaries

ScopeKind = Literal["kpi", "model", "segment"]


@dataclass(frozen=True)
class TrafficLooks:
    """When a model's rows came within their windows."""

    step: float
    """The seconds from one look to the next."""
    steps: Steps
    until: float
    """No other rows are to be expected up to this time. It may lie before the end of a window that has closed."""
    reference: PauseRecord
    skipped: Sequence[tuple[float, float]] = ()
    """The time that a sender's clock jumped over."""


@dataclass(frozen=True)
class Looks:
    """The runs of a segment's rows that may be worth an alert before their window closes."""

    runs: Sequence[Run]
    sums: Callable[[Run], WindowSummaries]
    """Of a run's rows, as one window."""
    longest_in_reference: Callable[[Run], float]
    """The seconds for which the reference was ever like it."""
    brief: Sequence[Run]
    """The runs that were soon over, in these windows and before."""


@dataclass(frozen=True)
class Arrivals:
    """When a source's data came."""

    noun: str
    """What to call the data: "predictions", or a KPI's name."""
    times: Floats
    """Of each point, or the end of each window that had rows."""
    rows: Floats | None
    """In each of those windows. None for a KPI that is evaluated a point at a time."""
    until: float
    """No other data came up to this time."""
    unwatched: Sequence[tuple[float, float]] = ()
    """When a lack of data was nobody's fault, as while Driftline was down."""
    doubt: str | None = None
    """Why a lack of data would prove nothing just now."""
    looks: TrafficLooks | None = None


@dataclass
class TimeSeries:
    """One value a window: a KPI, a model's traffic, or a segment's mean output. Checks fill in the last two fields."""

    metric: str
    subject: str
    """Of its alerts."""
    title: str
    """What a sentence calls it."""
    times: Floats
    known: Floats
    """When each value could first be evaluated."""
    values: Floats
    whole: Floats
    """What each value would be with the part of its window that went unwatched."""
    complete: Flags
    """Whether enough of each window was watched for its value to count."""
    typical: Flags
    """Whether each value may teach what is usual. The first, partial window may not."""
    noise: Floats
    """The least standard error of each value."""
    length: Floats
    """Of each window as a share of the usual one, for a total. A day of 23 hours is no dip."""
    additive: bool = False
    """Whether missing rows make it smaller."""
    learn_until: float = -np.inf
    """Values before this time only teach."""
    measure: Measure | None = None
    overdue: Flags = field(init=False)
    """Whether each value is low only because of an outage, which has an alert of its own."""
    bands: Floats = field(init=False)
    """For each value, its low and high bound, what was expected, and the level without seasonality."""

    @staticmethod
    def of(metric: str, subject: str, title: str, times: Floats, known: Floats, values: Floats) -> "TimeSeries":
        """Of exact values, all of which count."""
        every, ones = np.ones(len(times), bool), np.ones(len(times))
        return TimeSeries(metric, subject, title, times, known, values, values, every, every, 0 * ones, ones)

    def __post_init__(self) -> None:
        self.overdue, self.bands = np.zeros(len(self.times), bool), np.full((4, len(self.times)), np.nan)


@dataclass(frozen=True)
class Training:
    """How far a segment has come with learning its baselines."""

    under_way: bool = False
    """Whether its reference is still being learned from live traffic."""
    waiting: str = ""
    """Why there is no baseline yet, and when there will be one."""
    relearning_for: float = 0
    """How long until an accepted change has become the new normal."""


@dataclass(frozen=True)
class Batch:
    """Each new window is one step. What a scope does not have, such as a KPI's labels, is left empty."""

    scope: ScopeKind
    options: Options
    starts: Floats = field(default_factory=lambda: np.zeros(0))
    ends: Floats = field(default_factory=lambda: np.zeros(0))
    """Of each step's window. What a step finds is reported at its end."""
    arrivals: Arrivals | None = None
    series: TimeSeries | None = None

    # For a model.
    segments: Sequence["Batch"] = ()
    """The segments that share out its rows. The first is that of all versions without a reference of their own."""
    features: Collection[str] = ()
    label_flow: LabelFlow | None = None

    # For a segment.
    slice: str | None = None
    rows: Lookback = field(default_factory=lambda: Lookback.of(WindowSummaries()))
    labels: LabelHistory = field(default_factory=lambda: LabelHistory.of(WindowSummaries()))
    schema: Schema = field(default_factory=Schema)
    baselines: Mapping[str, Baseline] = field(default_factory=dict)
    auxiliary: Mapping[type, object] = field(default_factory=dict)
    """The trained auxiliary models, by their class."""
    auxiliary_keys: Mapping[type, str] = field(default_factory=dict)
    """A model's key changes when it is trained again."""
    estimates: Estimates | None = None
    trust: Trust | None = None
    """In the estimate for the newest window."""
    outliers: Sequence[Outliers] = ()
    """For each step, its rows whose embeddings are unlike the reference's."""
    training: Training = field(default_factory=Training)
    empty_slices: Sequence[str] = ()
    looks: Looks | None = None
    """None unless there is a run."""

    @property
    def reference(self) -> WindowSummaries:
        """The sums over all rows of the reference, or none."""
        baselines = self.segments[0].baselines if self.segments else self.baselines
        return baselines[ROWS].sums if ROWS in baselines else WindowSummaries()

    def recent(self, step: int = -1) -> WindowSummaries:
        """The newest windows of rows, as of a step."""
        return WindowSummaries.total(each.rows.at(step) for each in self.segments or [self])

    def labelled(self, step: int = -1) -> WindowSummaries:
        """The newest windows whose labels are a fair sample, as of a step."""
        windows = WindowSummaries.total(each.labels.usable.at(step) for each in self.segments or [self])
        return windows.select(slice(-LOOKBACK, None))

    def label_problem(self, step: int = -1) -> LabelProblem | None:
        return next(filter(None, (each.labels.problems[step] for each in self.segments or [self])), None)

    @cached_property
    def tests(self) -> list[ChangeTest]:
        """For each baseline. All checks share them, so that their signals are tested as one array."""
        tests = []
        for name, baseline in self.baselines.items():
            if name == LABELS:
                tests += label_tests(baseline, self.labels, self.options)
            else:
                tests.append(ChangeTest(name, baseline, self.rows, self.options))
        return tests
