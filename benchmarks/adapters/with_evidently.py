"""Evidently's `DataDriftPreset`: one report per window. Its verdict needs half of the columns to drift."""

from evidently import DataDefinition, Dataset, Report
from evidently.presets import DataDriftPreset


class Peer:
    def __init__(self, reference, categories, window):
        numbers = [name for name in reference if name not in (*categories, "window")]
        self.definition = DataDefinition(numerical_columns=numbers, categorical_columns=categories)
        self.reference = self._dataset(reference)

    def _dataset(self, rows):
        return Dataset.from_pandas(rows.drop(columns="window").reset_index(drop=True), self.definition)

    def prepare(self, rows):
        return [self._dataset(window) for _, window in rows.groupby("window")]

    def check(self, windows):
        for window in windows:
            tests = Report([DataDriftPreset()], include_tests=True).run(window, self.reference).tests_results
            failed = [test.metric_config.params for test in tests if test.status.value == "FAIL"]
            yield [test["column"] for test in failed if "column" in test], any("column" not in test for test in failed)
