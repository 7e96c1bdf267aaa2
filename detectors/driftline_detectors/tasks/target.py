"""What one model predicts: its task and, if it has one, which class is the positive one."""

from dataclasses import dataclass

from driftline_detectors.tasks.base import TASKS, ObservedOutputs, Task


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
    def kind(self) -> Task:
        return TASKS[self.task]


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
