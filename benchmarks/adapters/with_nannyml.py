"""NannyML's `UnivariateDriftCalculator`, with a chunk per window. It has no verdict but its columns' alerts."""

from nannyml import UnivariateDriftCalculator


class Peer:
    def __init__(self, reference, categories, window):
        self.calculator = UnivariateDriftCalculator(
            [name for name in reference if name != "window"],
            treat_as_categorical=categories,
            timestamp_column_name="window",
            chunk_period=window,
        ).fit(reference)
        self.fitted = self.calculator.result

    def prepare(self, rows):
        self.calculator.result = self.fitted.filter(period="reference")  # Or each call would add to the last one's.
        return rows

    def check(self, rows):
        results = self.calculator.calculate(rows).data
        alerts = results[results["chunk", "chunk", "period"] == "analysis"].xs("alert", axis=1, level=2)
        for _, alert in alerts.iterrows():
            flagged = [column for (column, _), raised in alert.items() if raised]
            yield flagged, bool(flagged)
