"""Reads bounded samples of a model's rows from before an alert's onset and since."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from driftline.domain.times import DAY
from driftline.engine.model.learner import Learner
from driftline.engine.model.reader import RowReader
from driftline.engine.model.segment import Segment
from driftline.store.events import Span

SAMPLE_ROWS = 20_000
_FALLBACK_TIME, _FALLBACK_WINDOWS = 14 * DAY, 30  # Where the reference will not do, the longer of these is the past.
_SAMPLES_KEPT = 16

Sample = tuple[pa.Table | None, int]
"""Rows, and one in how many they are."""


@dataclass(frozen=True)
class Samples:
    """Alerts that began together read their rows once. New rows are not seen, so it lasts for one evaluation."""

    reader: RowReader
    learner: Learner
    window: int
    _kept: dict[Any, Sample] = field(default_factory=dict)

    def during(self, span: Span, labels_known_by: int | None = None) -> Sample:
        if (key := (span, labels_known_by)) not in self._kept:
            if len(self._kept) > _SAMPLES_KEPT:
                self._kept.clear()
            every = self.reader.thinning(span, SAMPLE_ROWS)
            self._kept[key] = (self.reader.sample(span, labels_known_by, every), every)
        return self._kept[key]

    def same_hours_before(self, span: Span) -> Iterator[Sample]:
        """What to compare a count of rows with, best first: an earlier week, or the day before."""
        start, end = span
        for back in (7 * DAY * -(-(end - start) // (7 * DAY)), DAY):
            if back >= end - start:
                yield self.during((start - back, end - back))

    def baselines(self, onset: int, segment: Segment, labels_known_by: int | None) -> Iterator[Sample]:
        """What to compare any other metric with, best first: the reference, or the rows before the onset."""
        if segment.name not in self._kept:
            self._kept[segment.name] = (self.learner.reference_sample(segment, SAMPLE_ROWS), 1)
        yield self._kept[segment.name]
        start = onset - max(_FALLBACK_TIME, _FALLBACK_WINDOWS * self.window)
        yield segment.sliced(self.during((start, onset), labels_known_by)[0]), 1
