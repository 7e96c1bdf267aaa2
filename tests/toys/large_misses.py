"""A metric from outside the project, which needs a sum that no other metric does."""

from driftline_detectors.metrics import Metric, Watch


class LargeMisses(Metric):
    name, title, phrase = "large_misses", "Large misses", "the share of misses over 10"
    family, output_kinds, unit, direction = "quality", ("numbers",), "percent", -1
    watch = Watch(min_effect=0.1)

    def sums(self, rows, groups, target):
        return {("missed_by_over_10",): groups.count(target.kind.errors(rows) > 10)}

    def measure(self, subject=""):
        return ("missed_by_over_10",), ("labelled",)
