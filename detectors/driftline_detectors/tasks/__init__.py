"""The kinds of model. To add one, write its module and import it here."""

from driftline_detectors.tasks import binary, multiclass, regression
from driftline_detectors.tasks.base import TASKS, ObservedOutputs, Target, Task, infer_target

__all__ = ["TASKS", "ObservedOutputs", "Target", "Task", "binary", "infer_target", "multiclass", "regression"]
