"""The model gives nearly the same score to every row. Blind to a model that flips between two scores."""

from driftline_detectors.checks import Check
from driftline_detectors.checks.batch import Batch
from driftline_detectors.checks.state import CheckState
from driftline_detectors.finding import Finding

_FEWEST_ROWS = 20  # A smaller window says nothing.
_LEAST_SPREAD = 0.01  # Scores whose standard deviation is below this are flat.


class FlatScores(Check[CheckState]):
    name, title, rank = "flat_scores", "Flat scores", 45
    critical, charts = True, ("output",)

    def evaluate(self, state: CheckState, batch: Batch) -> None:
        for step in batch.rows.steps:
            state.observe(batch.ends[step], (), _finding(batch, step), subject="score")

    def status(self, state: CheckState, batch: Batch) -> Finding:
        return _finding(batch, -1)


def _finding(batch: Batch, step: int) -> Finding:
    rows, total, squares = (batch.recent(step)["score", part][-1:].sum() for part in ("count", "sum", "squares"))
    if rows < _FEWEST_ROWS:
        return Finding("unknown", f"needs {_FEWEST_ROWS} scores in a window")
    spread = max(squares / rows - (total / rows) ** 2, 0) ** 0.5
    return Finding("breach" if spread < _LEAST_SPREAD else "ok", f"scores vary by {spread:.3f}", float(spread))
