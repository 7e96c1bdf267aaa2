"""What every metric says about itself, and how it is worked out."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Protocol

import numpy as np

from driftline_detectors.finding import Flags, Floats, Measure
from driftline_detectors.metrics.influence import Influence, WeightedRows
from driftline_detectors.registry import Registry
from driftline_detectors.rows import Rows
from driftline_detectors.schema import Schema
from driftline_detectors.stats.score_counts import ScoreCounts
from driftline_detectors.stats.signals import ratio
from driftline_detectors.summaries import Column, Groups, WindowSummaries
from driftline_detectors.tasks import Target, Task

Basis = Literal["rows", "labels", "estimate"]


@dataclass(frozen=True)
class MetricValue:
    """Each array has an entry for each window."""

    value: Floats
    """NaN where it is undefined."""
    rows: Floats
    spread: Floats | None = None
    """One row's standard deviation; None for a share, where that follows from the value."""
    measure: Measure | None = None


@dataclass(frozen=True)
class MetricData:
    """What metrics are worked out from. Each entry of `sums` may be one window or the total of many."""

    sums: WindowSummaries
    target: Target
    schema: Schema = field(default_factory=Schema)
    reference: WindowSummaries = field(default_factory=WindowSummaries)
    features: Sequence[str] = ()

    def get(self, name: str, subject: str | None = None) -> MetricValue:
        """Without a subject, a metric of one class is that of the positive class."""
        if not METRICS[name].applies_to(self.target.kind):
            return MetricValue(np.full(len(self.sums), np.nan), np.zeros(len(self.sums)))
        return METRICS[name].compute(self, self.target.positive or "" if subject is None else subject)

    @property
    def labels_by_class(self) -> Floats:
        return self.sums.take([("label", name) for name in self.sums.named("label")])

    def by_class_or_labelled(self, rows: Floats) -> Floats:
        """These rows, or all labelled ones in a window that was stored without its counts by class."""
        return np.where(self.labels_by_class.any(axis=1), rows, self.sums["labelled"])

    def quotient(self, measure: Measure, squares: Column | None = None) -> MetricValue:
        """A share or, with `squares`, a mean."""
        rows = self.sums[measure[1]]
        value = ratio(self.sums[measure[0]], rows)
        spread = np.sqrt(np.maximum(ratio(self.sums[squares], rows) - value**2, 0)) if squares else None
        return MetricValue(value, rows, spread, measure)


@dataclass(frozen=True)
class Watch:
    """How a metric of quality is held against the reference."""

    min_effect: float
    """The smallest change that matters, in standard deviations of one row; for a share, Cohen's h."""
    headline: bool = False
    """Whether it names the alert whenever it plainly moved, because it is the one that people understand."""
    rank: int = 0
    """Among the metrics of one class, or among those of none, the lower rank is tested first."""
    rare_headline: bool = False
    """The same as `headline`, for a classifier in which one class has most of the labels."""
    follows_mix: bool = False
    """Whether it gets worse when a harder class gets commoner, though the model is as good as ever."""
    least_change: float = 0
    """The smallest change that matters on its own scale, if any."""
    sign: str | None = None
    """The `moments` of a mean that moves with it, and shows that on fewer rows. It only raises the metric's alert."""


class Accumulator(Protocol):
    """Works out a metric exactly from batches of labelled rows, in bounded memory."""

    def add(self, rows: Rows) -> None: ...

    def value(self, total: MetricData, read_again: Callable[[], Iterable[Rows]]) -> MetricValue: ...


class Metric:
    """Most metrics are one sum divided by another, and only need to name their `columns`."""

    name: str
    title: str
    family: str
    """Pages and checks ask for a family, so that they name no metric."""
    basis: Basis = "labels"
    columns: Measure | None = None
    """For a quotient, the column that is added up and the one that it is divided by. `{}` stands for the subject."""
    subject: Literal["class", "feature", "group"] | None = None
    """The label that tells its series apart."""
    output_kinds: tuple[str, ...] | None = None
    """The values of `Task.output_kind` that it applies to; None for all."""
    unit: Literal["percent", "number", "difference"] = "number"
    """A difference is in percentage points if it has a class."""
    range: tuple[float, float] = (0, 1)
    direction = 0
    """1 if higher is better, and -1 if lower is."""
    phrase = ""
    """What a sentence calls it. `{}` stands for the subject."""
    short_title: str | None = None
    why_undefined: str | None = None
    """`{}` stands for the subject."""

    is_series = True
    """Whether it is stored for each window, and can have a limit. If not, it is only worked out on request."""
    has_interval = True
    is_count = False
    """It says how many rows there are, so it is never withheld, whatever is wrong with the labels."""
    needs_probabilities = False
    prefers_probabilities = False
    """Whether it rests only on the rows that have a probability, where any do."""
    survives_uneven_labels = False
    """Whether it holds when some decisions are labelled more often than others."""
    zero_when_absent = False
    """Whether a window with no point for a subject had a value of zero."""
    sums_on_demand = False
    """Whether its `sums` are so large that windows only hold them if a limit names it."""
    watch: Watch | None = None
    is_main = False
    """Whether it says how wrong the rows are on average, by `Task.errors`. Each task has one such metric."""
    verdict_role: Literal["rare_classes", "all_classes", "ranking"] | None = None
    """What it stands for when versions of a classifier are compared. With a role, or as the main metric, it defines
    `influence` and `margin`."""
    estimable = False
    """Whether it is also estimated without labels. Unless it is the main metric, it defines the `expected` methods."""
    estimates: "Metric | None" = None
    """For an estimate, the metric that it estimates."""

    def applies_to(self, task: Task) -> bool:
        return self.output_kinds is None or task.output_kind in self.output_kinds

    def sums(self, rows: Rows, groups: Groups, target: Target) -> dict[Column, Floats]:
        """What it needs in window summaries beyond the task's sums. A metric of labels is given the labelled rows."""
        return {}

    def window_sums(self, windows: WindowSummaries) -> dict[Column, Floats]:
        """Sums that follow from all of a window's other sums, and add up across windows though not across rows."""
        return {}

    def parts(self, rows: Rows, target: Target, after: Flags) -> Floats | None:
        """With `window_sums`, each row's value, or NaN. Rows from before a change are kept apart from those `after`."""
        return None

    def confirms(self, windows: WindowSummaries, usual: float) -> bool:
        """Whether it really got worse over these windows, which taken together are far from its `usual` value."""
        return True

    def remarks(self, total: WindowSummaries, reference: WindowSummaries) -> list[str]:
        """What an alert on it should add to its figures."""
        return []

    def measure(self, subject: str = "") -> Measure | None:
        """Its `columns` for this subject."""
        if self.columns is None or self.subject is None:
            return self.columns
        top, bottom = (tuple(subject if part == "{}" else part for part in column) for column in self.columns)
        return top, bottom

    def squares(self, subject: str = "") -> Column | None:
        """For a mean whose sums are from `moments`, the column of its squares."""
        kind, *rest = (self.measure(subject) or [("",)])[0]
        return (kind, "squares", *rest[1:]) if rest == (["sum", subject] if self.subject else ["sum"]) else None

    def has_measure(self, measure: Measure) -> bool:
        return self.measure(measure[0][-1]) == measure

    def subject_of(self, measure: Measure) -> str | None:
        return measure[0][-1] if self.subject else None

    def subjects(self, data: MetricData) -> Sequence[str | None]:
        """Those for which it has a series."""
        if self.subject == "class":
            return data.sums.named("label" if self.basis == "labels" else "predicted")
        return data.features if self.subject == "feature" else [None]

    def compute(self, data: MetricData, subject: str) -> MetricValue:
        measure = self.measure(subject)
        assert measure, f"{self.name} must define `columns` or `compute`"
        return data.quotient(measure, self.squares(subject))

    def table(self, data: MetricData, subjects: Sequence[str | None]) -> Floats:
        """The values alone, by window and then by subject."""
        values = [data.get(self.name, subject).value for subject in subjects]
        return np.reshape(values, (len(subjects), len(data.sums))).T

    def of_scores(self, windows: Sequence[ScoreCounts]) -> Floats | None:
        """Each window's value from its rows counted by score, for a metric that sums can only approximate."""
        return None

    def accumulator(self, target: Target) -> Accumulator | None:
        """The same for more rows than memory holds."""
        return None

    def influence(self, sample: WeightedRows, classes: Sequence[str]) -> Influence:
        """Its value for one version, over these classes if it is a mean over classes."""
        raise NotImplementedError

    def margin(self, baseline: float) -> float:
        """A smaller difference between two versions does not matter."""
        raise NotImplementedError

    def deciding_rows(self, counts: MetricData, subject: str) -> Floats:
        """Each window's weight when a chart joins windows. `counts` has rows, labels, and their counts by class."""
        return counts.sums["labelled" if self.basis == "labels" and not self.is_count else "rows"]

    def pooled(self, values: Floats, weights: Floats, counts: MetricData) -> float:
        """The value of several windows together, from their own values and `counts`."""
        return float(np.average(values, weights=weights))

    def expected(self, rows: Rows, truths: Mapping[str, Floats], groups: Groups, target: Target) -> Floats:
        """Each group's value, if each row were of each class in proportion to its chance in `truths`."""
        raise NotImplementedError

    def expected_in_cells(self, rows: Floats, positives: Floats, predicted: Flags) -> tuple[Floats, Floats]:
        """From a binary model's rows by window and cell of rising score: the values, and one more positive's effect."""
        raise NotImplementedError


UNBOUNDED = (-math.inf, math.inf)
NOT_NEGATIVE = (0, math.inf)
METRICS: Registry[Metric] = Registry()
