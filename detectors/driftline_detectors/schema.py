"""What a reference fixes about a model's window summaries: its classes, each feature's bins, and their pairs."""

from dataclasses import dataclass, field
from functools import cached_property

from driftline_detectors.features.pairs import Pair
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
    pairs: list[Pair] = field(default_factory=list)

    @cached_property
    def watched(self) -> dict[str, FeatureSpec]:
        """All features that are not ignored, and the parts of lists."""
        return {n: own for name, spec in self.specs.items() if spec.watched for n, own in spec.with_parts(name).items()}

    def classes_with(self, values: Categorical) -> list[str]:
        """Its own classes, and then the commonest other ones among these values."""
        return self.classes + commonest(values, _MOST_NEW_CLASSES if self.classes else MAX_CLASSES, set(self.classes))
