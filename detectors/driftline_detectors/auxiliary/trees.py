"""Gradient-boosted trees. They are kept in XGBoost's model format, which holds no code and outlasts its releases."""

import importlib
import sys
import threading
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any

import numpy as np

from driftline_detectors.auxiliary.inputs import Input, Matrix
from driftline_detectors.finding import Floats

_ONE_THREAD = {"nthread": 1}  # Ingest keeps the other cores, and the same rows always give the same trees.


@dataclass(frozen=True)
class _HiddenScikitLearn:
    thread: int = field(default_factory=threading.get_ident)

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name == "sklearn" and threading.get_ident() == self.thread:
            raise ModuleNotFoundError(name)


@cache
def _xgboost() -> Any:
    """Left to itself it imports scikit-learn for wrappers that go unused here, at a cost of 55 MB and a second."""
    sys.meta_path = [hidden := _HiddenScikitLearn(), *sys.meta_path]
    try:
        return importlib.import_module("xgboost")
    finally:
        sys.meta_path = [finder for finder in sys.meta_path if finder is not hidden]


@dataclass(frozen=True)
class Trees:
    model: bytes
    kinds: list[str]

    @staticmethod
    def grown(
        matrix: Matrix, inputs: list[Input], wanted: Floats, start: Floats | None, rounds: int, **settings: Any
    ) -> "Trees":
        """Columns beyond the `inputs` are numbers. `start` is each row's margin before the first tree."""
        kinds = ["q" if column.categories is None else "c" for column in inputs]
        kinds += ["q"] * (matrix.shape[1] - len(kinds))
        booster = _xgboost().train(
            settings | _ONE_THREAD | {"max_bin": 128}, _data(matrix, kinds, wanted, start), rounds
        )
        return Trees(bytes(booster.save_raw("ubj")), kinds)

    @cached_property
    def _booster(self) -> Any:
        return _xgboost().Booster(_ONE_THREAD, model_file=bytearray(self.model))

    def predict(self, matrix: Matrix, start: Floats | None = None) -> Floats:
        return np.asarray(self._booster.inplace_predict(matrix, base_margin=start), float)

    def shapley_values(self, matrix: Matrix) -> Floats:
        """For each row and output: each column's part, and last the base value (TreeSHAP, Lundberg et al., 2020)."""
        return np.asarray(
            self._booster.predict(_data(matrix, self.kinds), pred_contribs=True, strict_shape=True), float
        )


def _data(matrix: Matrix, kinds: list[str], wanted: Floats | None = None, start: Floats | None = None) -> Any:
    return _xgboost().DMatrix(
        matrix, wanted, base_margin=start, feature_types=kinds, enable_categorical=True, nthread=1
    )
