"""What every kind of model says about itself, and which kind one model is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from driftline_detectors.finding import Floats
from driftline_detectors.registry import Registry
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.schema import Schema
from driftline_detectors.summaries import Column, Groups


@dataclass(frozen=True)
class Target:
    task: str = "binary"
    positive: str | None = None
    negative: str | None = None
    booleans_as_numbers: bool = False
    """Whether `true` is the class `1`, as when predictions come from Python and labels from SQL."""
    coded: bool = False
    """Whether classes are numbers or booleans, among which a label `NA` can only be a gap."""

    @staticmethod
    def of_classifier(positive: str | None) -> "Target":
        """For a caller that knows only whether there is a positive class."""
        return Target("binary" if positive else "multiclass", positive)

    @property
    def kind(self) -> "Task":
        return TASKS[self.task]


@dataclass(frozen=True)
class ObservedOutputs:
    """What is known of a model's predictions and labels before its task is."""

    counts: Mapping[str, float]
    """How often each value was predicted or labelled."""
    scores: Mapping[str, float] = field(default_factory=dict)
    """The mean score where each value was predicted."""
    probabilities: int = 0
    """How many classes have one: 1 for a score."""
    closeness: float = 0
    """The correlation of prediction and label among the rows where they differ."""

    @property
    def values(self) -> list[str]:
        """The commonest first."""
        return sorted(self.counts, key=lambda name: (-self.counts[name], name))


class Task(ABC):
    name: str
    """As `task` is written in the config."""
    title: str
    output_kind: str
    """What it predicts, such as "classes" or "numbers". A metric says which kinds it applies to."""
    output_name: str
    """The field of a row whose mean is watched over time."""
    is_numeric = False
    """Whether a prediction or label that is not a number is refused, once this task is configured."""
    has_classes = False
    has_positive_class = False
    """Whether one class is the positive one. `Target.positive` is still None while it is unclear which."""
    has_many_classes = False

    def recognises(self, observed: ObservedOutputs) -> bool:
        """Whether a model with no configured task is of this kind. Tasks that were registered later are asked first."""
        return False

    def positive_and_negative(self, observed: ObservedOutputs, positive: str | None) -> tuple[str | None, str | None]:
        """`positive` is the configured class, if any."""
        return None, None

    @abstractmethod
    def read(self, values: Categorical, rename: Callable[[str], str] | None) -> Categorical | Floats:
        """Predictions or labels, from the text in which they are stored. `rename` applies `class_map`."""

    def predictions(self, read: Categorical | Floats, score: Floats, target: Target) -> Categorical | Floats:
        """Fills in the predictions that were not sent, where they follow from the score."""
        return read

    def probabilities(self, rows: Rows, target: Target) -> dict[str, Floats]:
        """The probability that the model gave each class; for a binary model, only the positive one."""
        return {}

    @abstractmethod
    def errors(self, rows: Rows) -> Floats:
        """How wrong each labelled row is: 1 for a wrong class, or by how much a number missed."""

    @abstractmethod
    def output_sums(self, rows: Rows, groups: Groups, schema: Schema) -> dict[Column, Floats]:
        """What a window summary holds about the predictions."""

    @abstractmethod
    def label_sums(self, rows: Rows, groups: Groups, target: Target, schema: Schema) -> dict[Column, Floats]:
        """What a window summary holds about the labels. Every one of these rows has a label."""

    def watched_classes(self, target: Target, schema: Schema) -> list[str]:
        """The classes that get signals of their own."""
        return []


TASKS: Registry[Task] = Registry()


def infer_target(observed: ObservedOutputs, task: str | None = None, positive: str | None = None) -> Target:
    """`task` and `positive` are from the config, and win over what was observed.

    >>> infer_target(ObservedOutputs({"0": 90, "1": 10})).positive
    '1'
    >>> infer_target(ObservedOutputs({"ham": 90, "spam": 10}, {"ham": 0.1, "spam": 0.8}, 1)).positive
    'spam'
    >>> infer_target(ObservedOutputs({"cat": 90, "dog": 10})).positive is None
    True
    >>> infer_target(ObservedOutputs({"12.5": 1, "7": 1})).task
    'regression'
    """
    task = task or next(name for name in reversed(list(TASKS)) if TASKS[name].recognises(observed))
    return Target(task, *TASKS[task].positive_and_negative(observed, positive))
