"""Gradient-boosted trees. They are kept in XGBoost's model format, which holds no code and outlasts its releases.

XGBoost is imported on first use. It brings in scikit-learn, and the two take over a second.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from driftline_detectors.auxiliary.inputs import Input, Matrix
from driftline_detectors.finding import Floats

_ONE_THREAD = {"nthread": 1}  # Ingest keeps the other cores, and the same rows always give the same trees.
_BINS = 128  # A number is split only at this many of its quantiles.


@dataclass(frozen=True)
class Trees:
    model: bytes

    @staticmethod
    def grown(
        matrix: Matrix, inputs: list[Input], wanted: Floats, start: Floats | None, rounds: int, **settings: Any
    ) -> "Trees":
        """Columns beyond the `inputs` are numbers. `start` is each row's margin before the first tree."""
        import xgboost

        kinds = ["q" if column.categories is None else "c" for column in inputs]
        data = _data(matrix, kinds + ["q"] * (matrix.shape[1] - len(kinds)), label=wanted, base_margin=start)
        return Trees(bytes(xgboost.train(settings | _ONE_THREAD | {"max_bin": _BINS}, data, rounds).save_raw("ubj")))

    @cached_property
    def _booster(self) -> Any:
        import xgboost

        return xgboost.Booster(_ONE_THREAD, model_file=bytearray(self.model))

    def predict(self, matrix: Matrix, start: Floats | None = None) -> Floats:
        return np.asarray(self._booster.inplace_predict(matrix, base_margin=start, validate_features=False), float)

    def shapley_values(self, matrix: Matrix) -> Floats:
        """For each row and output: each column's part, and last the base value (TreeSHAP, Lundberg et al., 2020)."""
        data = _data(matrix, self._booster.feature_types)
        return np.asarray(self._booster.predict(data, pred_contribs=True, strict_shape=True), float)


def _data(matrix: Matrix, kinds: list[str], **targets: Any) -> Any:
    import xgboost

    return xgboost.DMatrix(matrix, feature_types=kinds, enable_categorical=True, nthread=1, **targets)
