"""alibi-detect's `TabularDrift`: KS and chi-squared tests, at 5% with Bonferroni's correction over the columns."""

import numpy as np
from alibi_detect.cd import TabularDrift


class Peer:
    def __init__(self, reference, categories, window):
        self.columns = [name for name in reference if name != "window"]
        self.codes = {name: {} for name in categories}
        self.medians = reference.drop(columns=[*categories, "window"]).median()
        kinds = {self.columns.index(name): None for name in categories}
        self.detector = TabularDrift(self._matrix(reference), categories_per_feature=kinds)

    def _matrix(self, rows):
        """It takes only numbers, and one NaN would blind its test of that column."""
        rows = rows[self.columns].fillna(self.medians)
        for name, codes in self.codes.items():
            rows[name] = [codes.setdefault(value, len(codes)) for value in rows[name].astype(str)]
        return rows.to_numpy(np.float64)

    def prepare(self, rows):
        return [self._matrix(window) for _, window in rows.groupby("window")]

    def check(self, windows):
        for window in windows:
            found = self.detector.predict(window)["data"]
            flagged = [name for name, p in zip(self.columns, found["p_val"], strict=True) if p < found["threshold"]]
            yield flagged, bool(found["is_drift"])
