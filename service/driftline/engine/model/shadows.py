"""A shadow version repeats requests. Its rows are predictions, but no traffic, so its start and end are no anomaly."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from driftline.domain.times import SECOND
from driftline.engine.series import times_of
from driftline.store.events.digests import of_texts
from driftline.store.state.timelines import Points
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


def without_shadows(book: WindowSummaries) -> WindowSummaries:
    """With `rows` that count each request once."""
    return book.replaced(("rows",), book["rows"] - book["shadowed"])


def with_shadows(volume: dict[int, Points], book: WindowSummaries) -> dict[int, Points]:
    """The volume series counts all rows, so the shadows' are added again to its values and to their bands."""
    for time, rows in zip(times_of(book).tolist(), book["shadowed"].tolist(), strict=True):
        if rows and "volume" in volume.get(time, {}):
            volume[time]["volume"] = [None if figure is None else figure + rows for figure in volume[time]["volume"]]
    return volume
