"""A shadow version repeats requests. Its rows are predictions, but no traffic, so its start and end are no anomaly."""

from dataclasses import replace

import pyarrow as pa

from driftline.domain.series import SeriesBatch, times_of, values_at
from driftline.domain.times import SECOND
from driftline.store.events.digests import of_texts
from driftline_detectors.finding import Ints
from driftline_detectors.summaries import Groups, WindowSummaries


def answers_of(batch: pa.Table, starts: Ints) -> pa.Table:
    keys = pa.table({"start": starts, "id": of_texts(batch["id"]), "version": of_texts(batch["version"])})
    return keys.filter(batch["id"].is_valid())


def count_shadows(answers: pa.Table) -> WindowSummaries:
    """For each window, the rows whose id another version answered too."""
    ids = answers.group_by(["start", "id"], use_threads=False).aggregate([("version", "count_distinct")])
    starts, windows = Groups.by(ids["start"].to_numpy())
    repeats = windows.sum(ids["version_count_distinct"].to_numpy() - 1)
    return WindowSummaries.of(starts / SECOND, {("shadowed",): repeats}).select(repeats > 0)


def without_shadows(sums: WindowSummaries) -> WindowSummaries:
    """With `rows` that count each request once."""
    return sums.replaced(("rows",), sums["rows"] - sums["shadowed"])


def with_shadows(traffic: SeriesBatch, sums: WindowSummaries) -> SeriesBatch:
    """The series of traffic counts all rows, so the shadows' are added again to its values and to their bands."""
    shadowed = values_at(times_of(sums), sums["shadowed"], traffic.times)
    return replace(traffic, values=traffic.values + shadowed[:, None, None])
