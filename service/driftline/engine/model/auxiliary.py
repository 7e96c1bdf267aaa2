"""Trains a segment's auxiliary models on its reference, and runs them on new rows."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pyarrow as pa

from driftline.engine.context import Context
from driftline.engine.model.reader import RowReader
from driftline.engine.model.segment import Segment, Trained
from driftline_detectors.auxiliary import embedding_index
from driftline_detectors.auxiliary.base import BASELINE_ROWS, AuxiliaryModel, shuffled, thinned
from driftline_detectors.auxiliary.embedding_index import EmbeddingIndex, Outliers, guesses_of
from driftline_detectors.auxiliary.estimates import Calibration
from driftline_detectors.auxiliary.estimator import Estimator
from driftline_detectors.auxiliary.surrogate import Surrogate
from driftline_detectors.checks import ranked_checks
from driftline_detectors.finding import Finding, Floats
from driftline_detectors.options import Options
from driftline_detectors.rows import Rows
from driftline_detectors.schema import Schema
from driftline_detectors.stats.baseline import BaselineFitter
from driftline_detectors.summaries import Column, Groups, WindowSummaries

KINDS: tuple[type[AuxiliaryModel], ...] = (Estimator, Surrogate, EmbeddingIndex)
A = TypeVar("A", bound=AuxiliaryModel)

_EMBEDDINGS_AT_ONCE = 4000
_RETRAINED = Finding("ok", "the reference that it was measured against has changed", resolution="withdrawn")


@dataclass(frozen=True)
class TrainingData:
    table: pa.Table
    rows: Rows
    uploaded: bool = False
    total: int = 0
    """For a fixed reference, how many rows it had before it was thinned."""


@dataclass(frozen=True)
class AuxiliaryModels:
    context: Context
    reader: RowReader
    options: Options

    def fit_of(self, segment: Segment, kind: type[A]) -> A | None:
        trained = segment.auxiliary.get(kind.__name__)
        return self.context.artifacts.get(kind, trained.key if trained else None)

    def guard(self, kind: type, training: bool = False) -> AbstractContextManager[None]:
        """A failure is that of the checks that need this kind of model."""
        return self.context.guard(*_checks_of(kind), training=training)

    def train(self, segment: Segment, kind: type[AuxiliaryModel], data: TrainingData, fitter: BaselineFitter) -> None:
        """Where there is too little to learn from, the segment keeps what it has."""
        if segment.slice or not any(self.options.check(name).enabled for name in _checks_of(kind)):
            return
        with self.guard(kind, training=True):
            inputs = (rows := self._rows_for(kind, data)), segment.schema, self.options.target
            if not (found := self.context.artifacts.get_or_train(kind, inputs, lambda: kind.fit(*inputs))):
                return
            segment.auxiliary[kind.__name__] = new = _with_baseline(*found, rows, fitter)
            for check, topic, breach in segment.breaches():
                if breach.baseline == kind.__name__ and topic not in new.baseline.topics(check.name):
                    floor = segment.recent.times[-1] if len(segment.recent) else 0
                    segment.state(check).resolve(None, topic, _RETRAINED, floor)
            segment.calibration = Calibration() if kind is Estimator else segment.calibration

    def rebase(self, segment: Segment, data: TrainingData, fitter: BaselineFitter) -> Trained | None:
        """Makes these rows' estimate the usual one, until there are labels to train on again."""
        name = Estimator.__name__
        with self.guard(Estimator, training=True):
            if model := self.fit_of(segment, Estimator):
                segment.auxiliary[name] = _with_baseline(segment.auxiliary[name].key, model, data.rows, fitter)
        return segment.auxiliary.get(name)

    def tune(self, segment: Segment, reference: TrainingData, live: TrainingData, fitter: BaselineFitter) -> None:
        """Lets live traffic teach the seasonality that the reference is too short to have."""
        for kind in KINDS:
            trained, model = segment.auxiliary.get(kind.__name__), self.fit_of(segment, kind)
            # An estimator that was trained on live labels has their seasonality already.
            from_live = isinstance(model, Estimator) and reference.rows.labelled.sum() < model.rows
            if trained and model and trained.baseline.stats.signals and not from_live:
                with self.guard(kind, training=True):
                    seen, rows = self._rows_for(kind, live), self._rows_for(kind, reference)
                    windows = fitter.by_window(model.summarise, seen[shuffled(seen, BASELINE_ROWS)])
                    segment.auxiliary[kind.__name__] = _with_baseline(trained.key, model, rows, fitter, windows)

    def _rows_for(self, kind: type[AuxiliaryModel], data: TrainingData) -> Rows:
        if kind is not EmbeddingIndex:
            return data.rows
        chosen = shuffled(data.rows, embedding_index.MOST_ROWS)
        embedding = self.reader.embeddings(data.table["seq"].to_numpy()[chosen], data.uploaded)
        return replace(data.rows, features={})[chosen].embedded(embedding)

    def summarise(self, segment: Segment, rows: Rows, groups: Groups) -> dict[Column, Floats]:
        sums: dict[Column, Floats] = {}
        for kind in (Estimator, Surrogate):
            with self.guard(kind):
                model = self.fit_of(segment, kind)
                sums |= model.summarise(rows, groups) if model else {}
        return sums

    def survey(
        self, segment: Segment, table: pa.Table, rows: Rows, groups: Groups, times: Floats
    ) -> Iterator[tuple[WindowSummaries, Outliers]]:
        """Looks up a sample of each window in the embedding index, a few thousand embeddings at a time."""
        with self.guard(EmbeddingIndex):
            if not (index := self.fit_of(segment, EmbeddingIndex)):
                return
            sample, outputs = thinned(rows, groups, embedding_index.SAMPLE), replace(rows, features={})
            for chosen in np.array_split(sample, len(sample) // _EMBEDDINGS_AT_ONCE + 1):
                some, seqs = outputs[chosen], table["seq"].to_numpy()[chosen]
                some = some.embedded(self.reader.embeddings(seqs, width=index.width)) if index.width else some
                places, codes = index.place(some), groups.codes[chosen]
                at = np.flatnonzero(places.outlier_score > index.threshold)
                at = at[np.lexsort((places.outlier_score[at], some.times[at], codes[at]))]
                ids, guesses = table["id"].take(chosen[at]).to_pylist(), guesses_of(some, index.classes)[at]
                outliers = Outliers(times[codes[at]], ids, guesses, places.points[at].astype(np.float16))
                yield WindowSummaries.of(times, index.count(some, places, Groups(codes, groups.size))), outliers


def _checks_of(kind: type) -> list[str]:
    return [check.name for check in ranked_checks() if kind in check.auxiliary]


def _with_baseline(
    key: str, model: AuxiliaryModel, rows: Rows, fitter: BaselineFitter, live: WindowSummaries | None = None
) -> Trained:
    windows = fitter.by_window(model.summarise_baseline, model.baseline_rows(rows))
    return Trained(key, fitter.fit(model, windows, Schema(), live, {}))
