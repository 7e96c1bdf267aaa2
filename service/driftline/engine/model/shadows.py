"""A shadow version repeats requests. Its rows are predictions, but no traffic, so its start and end are no anomaly."""

from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from driftline.domain.series import SeriesBatch, times_of, values_at
from driftline.domain.times import SECOND
from driftline.store.events.digests import of_texts
from driftline_detectors.finding import Ints
from driftline_detectors.summaries import WindowSummaries


@dataclass(frozen=True)
class ShadowCounter:
    """Counts, for each window, the rows whose id another version answered too."""

    _parts: list[pa.Table] = field(default_factory=list)

    def add(self, batch: pa.Table, starts: Ints) -> None:
        keys = pa.table({"start": starts, "id": of_texts(batch["id"]), "version": of_texts(batch["version"])})
        self._parts.append(keys.filter(batch["id"].is_valid()))

    def counts(self) -> WindowSummaries:
        if not self._parts:
            return WindowSummaries()
        ids = pa.concat_tables(self._parts).group_by(["start", "id"], use_threads=False)
        answers = ids.aggregate([("version", "count_distinct")])
        starts, window = np.unique(answers["start"].to_numpy(), return_inverse=True)
        repeats = np.bincount(window, answers["version_count_distinct"].to_numpy() - 1, len(starts))
        return WindowSummaries.of(starts / SECOND, {("shadowed",): np.asarray(repeats, float)}).lines(repeats > 0)


def without_shadows(sums: WindowSummaries) -> WindowSummaries:
    """With `rows` that count each request once."""
    return sums.replaced(("rows",), sums["rows"] - sums["shadowed"])


def with_shadows(traffic: SeriesBatch, sums: WindowSummaries) -> SeriesBatch:
    """The series of traffic counts all rows, so the shadows' are added again to its values and to their bands."""
    shadowed = values_at(times_of(sums), sums["shadowed"], traffic.times)
    return replace(traffic, values=traffic.values + shadowed[:, None, None])
