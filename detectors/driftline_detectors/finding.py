"""What every check answers."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

Status = Literal["ok", "breach", "unknown"]
Resolution = Literal["recovered", "new_level", "accepted", "superseded", "withdrawn", "archived"]

Measure = tuple[tuple[str, ...], tuple[str, ...]]
"""The column of a summary that was added up, and the one that it was divided by."""

Labels = tuple[tuple[str, str], ...]
"""Names and values, sorted by name, that say which part of a model or KPI is meant. Empty for the whole."""

Topic = tuple[str, ...]
"""What a check follows separately, such as one feature."""

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]


@dataclass(frozen=True)
class Finding:
    """What moved, how far, and compared with what. `unknown` is its own answer, and never means recovery."""

    status: Status
    summary: str
    observed: float | None = None
    expected: tuple[float, float] | None = None
    since: float | None = None
    """For a breach, when the change began, in Unix seconds."""
    resolution: Resolution = "recovered"
    """For an `ok` that ends a breach, how it ended."""
    measure: Measure | None = None
    """What was measured, from which the change can be traced back to rows."""
    measured_from: float | None = None
    """The start of the rows behind `observed`. It is later than `since` for a fault that has grown, or lasted long."""
    scope: str | None = None
    """The version or slice whose rows it is about, if not all of them."""
    examples: tuple[str, ...] = ()
    """The ids of rows that show it, where the check itself has found them."""
    critical: bool = False
    """Whether it does so much harm that it pages, though its check's other findings may not."""


def labels_of(labels: Mapping[str, str | None]) -> Labels:
    """
    >>> labels_of({"version": None, "slice": "east", "class": "1"})
    (('class', '1'), ('slice', 'east'))
    """
    return tuple(sorted((name, value) for name, value in labels.items() if value is not None))
