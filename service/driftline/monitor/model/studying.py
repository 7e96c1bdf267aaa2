"""Trains a lane's secondary models on its reference, and has them look at new rows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from driftline.monitor.model.lane import Lane, Study
from driftline.monitor.model.reading import Reader
from driftline.monitor.model.shelf import Fit, Shelf
from driftline.monitor.walk import Context
from driftline_detectors.baseline import Choices, by_window, fit_learned
from driftline_detectors.book import Book, Column, Groups
from driftline_detectors.finding import Finding, Floats
from driftline_detectors.learned import atlas, estimator, surrogate
from driftline_detectors.learned.atlas import Atlas, guesses_of
from driftline_detectors.learned.clusters import TOPIC, Sightings, Strangers
from driftline_detectors.learned.estimates import Calibration
from driftline_detectors.learned.estimator import Estimator
from driftline_detectors.learned.sampling import shuffled, thinned
from driftline_detectors.learned.surrogate import Surrogate
from driftline_detectors.norm import Troubles
from driftline_detectors.rows import Rows
from driftline_detectors.signals import PooledCheck

F = TypeVar("F", bound=Fit)

CHECKS_OF: dict[type[Fit], dict[str, PooledCheck]] = {
    Estimator: estimator.CHECKS,
    Surrogate: surrogate.CHECKS,
    Atlas: atlas.CHECKS,
}
_SERVES: dict[type[Fit], tuple[str, ...]] = {
    Estimator: ("estimated_performance",),
    Surrogate: ("model_change",),
    Atlas: ("novel_class", "feature_drift"),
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
class Studying:
    context: Context
    reader: Reader
    choices: Choices
    shelf: Shelf

    def fit_of(self, lane: Lane, kind: type[F]) -> F | None:
        study = lane.studies.get(kind.__name__)
        return self.shelf.get(kind, study.key if study else None)

    def train(self, lane: Lane, kind: type[Fit], material: Material, troubles: Troubles | None = None) -> None:
        """Where there is too little to learn from, the lane keeps what it has."""
        if lane.slice or not any(self.reader.settings.check(check).enabled for check in _SERVES[kind]):
            return
        with self.context.guard(*_SERVES[kind], training=True):
            rows = self._for(kind, material)
            if not (fit := kind.fit(rows, lane.layout, self.choices.target)):
                return
            old = lane.studies.get(kind.__name__)
            lane.studies[kind.__name__] = new = self._study(fit, self.shelf.put(fit), rows, None, troubles)
            ended = _topics(old) - _topics(new) | ({TOPIC} if kind is Atlas else set())
            for topic in ended & lane.watch.troubles.keys():
                lane.watch.end(topic, lane.recent.times[-1] if len(lane.recent) else 0, _RETRAINED)
            lane.calibration = Calibration() if kind is Estimator else lane.calibration
            lane.sightings = Sightings() if kind is Atlas else lane.sightings

    def rebase(self, lane: Lane, material: Material, troubles: Troubles) -> Study | None:
        """Makes these rows' estimate the usual one, for until there are labels to train on again."""
        with self.context.guard(*_SERVES[Estimator], training=True):
            if fit := self.fit_of(lane, Estimator):
                key = lane.studies[Estimator.__name__].key
                lane.studies[Estimator.__name__] = self._study(fit, key, material.rows, None, troubles)
        return lane.studies.get(Estimator.__name__)

    def tune(self, lane: Lane, reference: Material, live: Material, troubles: Troubles) -> None:
        """Lets live traffic teach the rhythm that the reference is too short to have."""
        for kind in CHECKS_OF:
            study, fit = lane.studies.get(kind.__name__), self.fit_of(lane, kind)
            # An estimator that was trained on live labels has their rhythm already.
            from_live = isinstance(fit, Estimator) and reference.rows.labelled.sum() < fit.rows
            if study and fit and _topics(study) and not from_live:
                with self.context.guard(*_SERVES[kind], training=True):
                    seen = self._for(kind, live)
                    book = by_window(fit.summarise, seen[shuffled(seen, _BASELINE_ROWS)], self.choices)
                    lane.studies[kind.__name__] = self._study(
                        fit, study.key, self._for(kind, reference), book, troubles
                    )

    def _study(self, fit: Fit, key: str, rows: Rows, live: Book | None, troubles: Troubles | None) -> Study:
        """Its baseline must show how it does on rows that it has not seen."""

        def summarise(some: Rows, groups: Groups) -> dict[Column, Floats]:
            if isinstance(fit, Atlas):
                return fit.count(some, fit.place(some, own=True), groups)
            return fit.summarise(some, groups)

        rows = surrogate.split(rows)[1] if isinstance(fit, Surrogate) else rows[shuffled(rows, _BASELINE_ROWS)]
        return Study(key, fit_learned(summarise, fit.signals, rows, self.choices, live, troubles))

    def _for(self, kind: type[Fit], material: Material) -> Rows:
        if kind is not Atlas:
            return material.rows
        chosen = shuffled(material.rows, atlas.MOST_ROWS)
        embedding = self.reader.embeddings(material.table["seq"].to_numpy()[chosen], material.uploaded)
        return replace(material.rows, features={})[chosen].embedded(embedding)

    def summarise(self, lane: Lane, rows: Rows, groups: Groups) -> dict[Column, Floats]:
        sums: dict[Column, Floats] = {}
        for kind in (Estimator, Surrogate):
            with self.context.guard(*_SERVES[kind]):
                fit: Any = self.fit_of(lane, kind)
                sums |= fit.summarise(rows, groups) if fit else {}
        return sums

    def survey(
        self, lane: Lane, table: pa.Table, rows: Rows, groups: Groups, times: Floats
    ) -> Iterator[tuple[Book, Strangers]]:
        """Places a sample of each window on the atlas, a few thousand embeddings at a time."""
        with self.context.guard(*_SERVES[Atlas]):
            if not (chart := self.fit_of(lane, Atlas)):
                return
            sample, outputs = thinned(rows, groups, atlas.SAMPLE), replace(rows, features={})
            for chosen in np.array_split(sample, len(sample) // _EMBEDDINGS_AT_ONCE + 1):
                some, seqs = outputs[chosen], table["seq"].to_numpy()[chosen]
                some = some.embedded(self.reader.embeddings(seqs, width=chart.width)) if chart.width else some
                places, codes = chart.place(some), groups.codes[chosen]
                at = np.flatnonzero(places.strangeness > chart.bar)
                at = at[np.lexsort((places.strangeness[at], some.times[at], codes[at]))]
                strangers = Strangers(
                    times[codes[at]],
                    table["id"].take(chosen[at]).to_pylist(),
                    guesses_of(some, chart.classes)[at],
                    places.points[at].astype(np.float16),
                )
                yield Book.of(times, chart.count(some, places, Groups(codes, groups.size))), strangers


def _topics(study: Study | None) -> set[str]:
    return study.half.topics if study else set()
