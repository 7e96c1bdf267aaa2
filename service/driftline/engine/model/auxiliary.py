"""Trains a lane's secondary models on its reference, and has them look at new rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from driftline.engine.context import Context
from driftline.engine.model.artifacts import ArtifactStore, Fit
from driftline.engine.model.reader import RowReader
from driftline.engine.model.segment import Segment, Study
from driftline_detectors.auxiliary import embedding_index, estimator, surrogate
from driftline_detectors.auxiliary.clusters import TOPIC, Outliers, Sightings
from driftline_detectors.auxiliary.embedding_index import EmbeddingIndex, guesses_of
from driftline_detectors.auxiliary.estimates import Calibration
from driftline_detectors.auxiliary.estimator import Estimator
from driftline_detectors.auxiliary.sampling import shuffled, thinned
from driftline_detectors.auxiliary.surrogate import Surrogate
from driftline_detectors.finding import Finding, Floats
from driftline_detectors.rows import Rows
from driftline_detectors.stats.baseline import FitSettings, by_window, fit_learned
from driftline_detectors.stats.baseline_stats import BreachSpans
from driftline_detectors.stats.signals import PooledCheck
from driftline_detectors.summaries import Column, Groups, WindowSummaries

F = TypeVar("F", bound=Fit)

CHECKS_OF: dict[type[Fit], dict[str, PooledCheck]] = {
    Estimator: estimator.CHECKS,
    Surrogate: surrogate.CHECKS,
    EmbeddingIndex: embedding_index.CHECKS,
}
_SERVES: dict[type[Fit], tuple[str, ...]] = {
    Estimator: ("estimated_performance",),
    Surrogate: ("model_change",),
    EmbeddingIndex: ("novel_class", "feature_drift"),
}
_BASELINE_ROWS = 40_000
_EMBEDDINGS_AT_ONCE = 4000
_RETRAINED = Finding("ok", "the reference that it was measured against has changed", resolution="withdrawn")


@dataclass(frozen=True)
class Material:
    """Rows to learn from."""

    table: pa.Table
    rows: Rows
    uploaded: bool = False


@dataclass(frozen=True)
class AuxiliaryModels:
    context: Context
    reader: RowReader
    choices: FitSettings
    artifacts: ArtifactStore

    def fit_of(self, segment: Segment, kind: type[F]) -> F | None:
        study = segment.studies.get(kind.__name__)
        return self.artifacts.get(kind, study.key if study else None)

    def train(self, segment: Segment, kind: type[Fit], material: Material, troubles: BreachSpans | None = None) -> None:
        """Where there is too little to learn from, the lane keeps what it has."""
        if segment.slice or not any(self.reader.settings.check(check).enabled for check in _SERVES[kind]):
            return
        with self.context.guard(*_SERVES[kind], training=True):
            rows = self._for(kind, material)
            if not (fit := kind.fit(rows, segment.schema, self.choices.target)):
                return
            old = segment.studies.get(kind.__name__)
            segment.studies[kind.__name__] = new = self._study(fit, self.artifacts.put(fit), rows, None, troubles)
            ended = _topics(old) - _topics(new) | ({TOPIC} if kind is EmbeddingIndex else set())
            for topic in ended & segment.watch.troubles.keys():
                segment.watch.end(topic, segment.recent.times[-1] if len(segment.recent) else 0, _RETRAINED)
            segment.calibration = Calibration() if kind is Estimator else segment.calibration
            segment.sightings = Sightings() if kind is EmbeddingIndex else segment.sightings

    def rebase(self, segment: Segment, material: Material, troubles: BreachSpans) -> Study | None:
        """Makes these rows' estimate the usual one, for until there are labels to train on again."""
        with self.context.guard(*_SERVES[Estimator], training=True):
            if fit := self.fit_of(segment, Estimator):
                key = segment.studies[Estimator.__name__].key
                segment.studies[Estimator.__name__] = self._study(fit, key, material.rows, None, troubles)
        return segment.studies.get(Estimator.__name__)

    def tune(self, segment: Segment, reference: Material, live: Material, troubles: BreachSpans) -> None:
        """Lets live traffic teach the rhythm that the reference is too short to have."""
        for kind in CHECKS_OF:
            study, fit = segment.studies.get(kind.__name__), self.fit_of(segment, kind)
            # An estimator that was trained on live labels has their rhythm already.
            from_live = isinstance(fit, Estimator) and reference.rows.labelled.sum() < fit.rows
            if study and fit and _topics(study) and not from_live:
                with self.context.guard(*_SERVES[kind], training=True):
                    seen = self._for(kind, live)
                    book = by_window(fit.summarise, seen[shuffled(seen, _BASELINE_ROWS)], self.choices)
                    segment.studies[kind.__name__] = self._study(
                        fit, study.key, self._for(kind, reference), book, troubles
                    )

    def _study(
        self, fit: Fit, key: str, rows: Rows, live: WindowSummaries | None, troubles: BreachSpans | None
    ) -> Study:
        """Its baseline must show how it does on rows that it has not seen."""

        def summarise(some: Rows, groups: Groups) -> dict[Column, Floats]:
            if isinstance(fit, EmbeddingIndex):
                return fit.count(some, fit.place(some, own=True), groups)
            return fit.summarise(some, groups)

        rows = surrogate.split(rows)[1] if isinstance(fit, Surrogate) else rows[shuffled(rows, _BASELINE_ROWS)]
        return Study(key, fit_learned(summarise, fit.signals, rows, self.choices, live, troubles))

    def _for(self, kind: type[Fit], material: Material) -> Rows:
        if kind is not EmbeddingIndex:
            return material.rows
        chosen = shuffled(material.rows, embedding_index.MOST_ROWS)
        embedding = self.reader.embeddings(material.table["seq"].to_numpy()[chosen], material.uploaded)
        return replace(material.rows, features={})[chosen].embedded(embedding)

    def summarise(self, segment: Segment, rows: Rows, groups: Groups) -> dict[Column, Floats]:
        sums: dict[Column, Floats] = {}
        for kind in (Estimator, Surrogate):
            with self.context.guard(*_SERVES[kind]):
                fit: Any = self.fit_of(segment, kind)
                sums |= fit.summarise(rows, groups) if fit else {}
        return sums

    def survey(
        self, segment: Segment, table: pa.Table, rows: Rows, groups: Groups, times: Floats
    ) -> Iterator[tuple[WindowSummaries, Outliers]]:
        """Places a sample of each window on the atlas, a few thousand embeddings at a time."""
        with self.context.guard(*_SERVES[EmbeddingIndex]):
            if not (chart := self.fit_of(segment, EmbeddingIndex)):
                return
            sample, outputs = thinned(rows, groups, embedding_index.SAMPLE), replace(rows, features={})
            for chosen in np.array_split(sample, len(sample) // _EMBEDDINGS_AT_ONCE + 1):
                some, seqs = outputs[chosen], table["seq"].to_numpy()[chosen]
                some = some.embedded(self.reader.embeddings(seqs, width=chart.width)) if chart.width else some
                places, codes = chart.place(some), groups.codes[chosen]
                at = np.flatnonzero(places.outlier_score > chart.bar)
                at = at[np.lexsort((places.outlier_score[at], some.times[at], codes[at]))]
                outliers = Outliers(
                    times[codes[at]],
                    table["id"].take(chosen[at]).to_pylist(),
                    guesses_of(some, chart.classes)[at],
                    places.points[at].astype(np.float16),
                )
                yield WindowSummaries.of(times, chart.count(some, places, Groups(codes, groups.size))), outliers


def _topics(study: Study | None) -> set[str]:
    return study.half.topics if study else set()
