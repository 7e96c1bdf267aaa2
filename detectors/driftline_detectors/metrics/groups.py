"""How a protected group is treated, beside the group that is treated best."""

import numpy as np

from driftline_detectors.metrics.base import METRICS, NOT_NEGATIVE, Metric, MetricData, MetricValue
from driftline_detectors.stats.group_rates import compare
from driftline_detectors.summaries import Column, WindowSummaries
from driftline_detectors.wording import MIN_ROWS_SHOWN

_LEAST_RATIO = 0.1  # A ratio near zero is taken to be as noisy as this one, or it would have no error at all.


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
