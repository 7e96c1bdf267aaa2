"""What every auxiliary model does."""

from abc import ABC, abstractmethod
from typing import ClassVar, Self

from driftline_detectors.auxiliary.sampling import shuffled
from driftline_detectors.finding import Floats
from driftline_detectors.rows import Rows
from driftline_detectors.schema import Schema
from driftline_detectors.summaries import Column, Groups
from driftline_detectors.tasks import Target

BASELINE_ROWS = 40_000  # The most rows from which a model's usual sums are taken.


class AuxiliaryModel(ABC):
    """A subclass is a frozen dataclass of plain data and arrays, so that it can be stored."""

    measures: ClassVar[tuple[str, ...]]
    """The kinds of its columns that findings can be about."""
    sliceable: ClassVar[bool] = True
    """Whether it means anything that a change in them is concentrated in one slice of the rows."""

    @classmethod
    @abstractmethod
    def fit(cls, reference: Rows, schema: Schema, target: Target) -> Self | None:
        """None if there is too little to learn from."""

    @abstractmethod
    def summarise(self, rows: Rows, groups: Groups) -> dict[Column, Floats]:
        """What it adds to the window summaries."""

    @abstractmethod
    def parts(self, rows: Rows, column: Column) -> Floats:
        """Each row's part in a column of its `measures`; NaN for a row that does not count."""

    def baseline_rows(self, reference: Rows) -> Rows:
        """The rows of the reference that show what its sums usually are."""
        return reference[shuffled(reference, BASELINE_ROWS)]

    def summarise_baseline(self, rows: Rows, groups: Groups) -> dict[Column, Floats]:
        """As `summarise`, for rows that it may have been fitted on."""
        return self.summarise(rows, groups)

    def can_blame(self, feature: str) -> bool:
        """Whether a change in its `measures` may be traced to this feature."""
        return True
