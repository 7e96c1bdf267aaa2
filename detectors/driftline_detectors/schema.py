"""What a reference fixes about a model's window summaries: its classes, and each feature's bins."""

from dataclasses import dataclass, field

from driftline_detectors.features.spec import FeatureSpec
from driftline_detectors.rows import Categorical
from driftline_detectors.summaries import commonest

MAX_CLASSES = 1000
"""The most classes that are counted. A model whose classes turn into ids must not get a column for each."""
_MOST_NEW_CLASSES = 20  # The same for classes that the reference lacks.


@dataclass(frozen=True)
class Schema:
    classes: list[str] = field(default_factory=list)
    specs: dict[str, FeatureSpec] = field(default_factory=dict)

    def classes_with(self, values: Categorical) -> list[str]:
        """Its own classes, and then the commonest other ones among these values."""
        return self.classes + commonest(values, _MOST_NEW_CLASSES if self.classes else MAX_CLASSES, set(self.classes))
