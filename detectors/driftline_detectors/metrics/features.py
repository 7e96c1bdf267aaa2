"""Metrics by feature: how far each is from the reference, how often it is missing, and how its groups are treated."""

from collections.abc import Sequence

import numpy as np

from driftline_detectors.features.distances import bin_count, drifts
from driftline_detectors.finding import Floats, Measure
from driftline_detectors.metrics.base import METRICS, NOT_NEGATIVE, Metric, MetricData, MetricValue
from driftline_detectors.stats.group_rates import compare
from driftline_detectors.stats.signals import ratio
from driftline_detectors.summaries import Column, WindowSummaries
from driftline_detectors.wording import MIN_ROWS_SHOWN

_LEAST_RATIO = 0.1  # A ratio near zero is taken to be as noisy as this one, or it would have no error at all.


@METRICS.register
class Drift(Metric):
    """The Jensen-Shannon distance, over the feature's bins."""

    name, title, phrase = "drift", "Distance from the reference", "the distance of {} from the reference"
    family, basis, subject, direction = "feature_distance", "rows", "feature", -1

    def subjects(self, data: MetricData) -> list[str]:
        return [name for name, spec in data.schema.specs.items() if spec.cuts or bin_count(spec) > 1]

    def compute(self, data: MetricData, subject: str) -> MetricValue:
        spec, rows = data.schema.specs.get(subject), data.sums["valid", subject]
        if spec is None:
            return MetricValue(np.full(len(rows), np.nan), rows)
        # Even with no drift, a sample's distance is about the root of its number of bins over 5.5 times its rows.
        bins = bin_count(spec)
        return MetricValue(self.table(data, [subject])[:, 0], rows, np.full(len(rows), bins**0.5 / 4))

    def table(self, data: MetricData, subjects: Sequence[str | None]) -> Floats:
        specs = {name: data.schema.specs[name] for name in subjects if name is not None}
        found = drifts(data.sums, data.reference, specs)
        return np.reshape([found[name] for name in specs], (len(specs), len(data.sums))).T


@METRICS.register
class MissingShare(Metric):
    """It goes by the rows that have a value, since only the features of the reference have their gaps counted."""

    name, title, phrase = "missing_share", "Missing values", "the share without {}"
    columns = ("missing", "{}"), ("rows",)
    family, basis, subject, unit, direction = "feature_gaps", "rows", "feature", "percent", -1

    def has_measure(self, measure: Measure) -> bool:
        return measure[0][0] == "missing"

    def compute(self, data: MetricData, subject: str) -> MetricValue:
        return MetricValue(self.table(data, [subject])[:, 0], data.sums["rows"], None, self.measure(subject))

    def table(self, data: MetricData, subjects: Sequence[str | None]) -> Floats:
        return 1 - ratio(data.sums.take([("present", name or "") for name in subjects]), data.sums["rows"][:, None])


@METRICS.register
class DisparateImpact(Metric):
    """A group's rate of the favourable class, over that of the group with the highest. A subject is `column=value`."""

    name, title, phrase = "disparate_impact", "Disparate impact", "the disparate impact on {}"
    family, basis, subject, output_kinds, range, direction = "groups", "rows", "group", ("classes",), NOT_NEGATIVE, 1

    def subjects(self, data: MetricData) -> list[str]:
        return list(_groups(data.sums))

    def compute(self, data: MetricData, subject: str) -> MetricValue:
        if subject not in (known := _groups(data.sums)):
            return MetricValue(np.full(len(data.sums), np.nan), np.zeros(len(data.sums)))
        column, name = known[subject]
        found = compare(data.sums, column, fewest=MIN_ROWS_SHOWN)
        value, rows, error = (part[:, found.names.index(name)] for part in (found.standing, found.rows, found.error))
        return MetricValue(value, rows, np.maximum(value, _LEAST_RATIO) * error * np.sqrt(rows))


def _groups(sums: WindowSummaries) -> dict[str, Column]:
    return {"=".join(column[1:]): column[1:] for column in sums.columns if column[0] == "group"}
