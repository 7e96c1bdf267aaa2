"""Judges what the secondary models made of a window, and keeps its estimates for the series."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from driftline.config.watched import ESTIMATED_SERIES
from driftline.domain.times import SECOND
from driftline.engine.model.auxiliary import CHECKS_OF, AuxiliaryModels
from driftline.engine.model.judging import Judge
from driftline.engine.model.segment import Segment
from driftline.engine.model.summaries import Summary
from driftline.store.state.timelines import Points
from driftline_detectors.auxiliary.clusters import judge_clusters
from driftline_detectors.auxiliary.embedding_index import EmbeddingIndex
from driftline_detectors.auxiliary.estimates import calibrate, estimate, trust
from driftline_detectors.auxiliary.estimator import Estimator
from driftline_detectors.auxiliary.surrogate import Surrogate

_INTERVAL = 1.96


@dataclass(frozen=True)
class Foresight:
    auxiliary: AuxiliaryModels
    judge: Judge
    _estimates: dict[int, list[tuple[float, dict[str, tuple[float, float]]]]] = field(
        default_factory=lambda: defaultdict(list)
    )

    def step(self, segment: Segment, start: int, window: Summary, frontier: float) -> None:
        """After the lane has taken in the window's rows and labels."""
        guard, rows = self.auxiliary.context.guard, float(window.rows["rows"].sum())
        if not segment.studies or not rows:
            return
        with guard("estimated_performance"):
            if estimator := self.auxiliary.fit_of(segment, Estimator):
                self._estimate(segment, estimator, start, window, frontier)
        for kind in (Surrogate, EmbeddingIndex):
            if study := segment.studies.get(kind.__name__):
                self.judge.compare(segment, study.half, segment.recent, kind.__name__, checks=CHECKS_OF[kind])
        novelty = self.judge.settings.check("novel_class")
        with guard("novel_class"):
            if novelty.enabled and (atlas := self.auxiliary.fit_of(segment, EmbeddingIndex)) and atlas.classes:
                segment.sightings.outliers = segment.sightings.outliers.joined(window.outliers)
                zone = self.judge.settings.zone
                judge_clusters(segment.watch, segment.sightings, segment.recent, atlas, zone, novelty.tolerance)

    def _estimate(self, segment: Segment, estimator: Estimator, start: int, window: Summary, frontier: float) -> None:
        # A window's own labels are left out, so that its estimate can be held against them.
        ripe = segment.usable_labels(frontier)
        segment.calibration = known = calibrate(ripe.lines(ripe.times < start / SECOND), estimator)
        segment.trust = trust(segment.recent, estimator, known)
        self._estimates[start].append((window.rows["rows"].sum(), estimate(window.rows, estimator, known)))
        worse = known.found < known.foreseen if estimator.classes else known.found > known.foreseen
        if segment.trust.trusted or not worse:  # Otherwise it may not even say that things are better again.
            muted = () if segment.trust.trusted else ("estimated_performance/",)
            half = segment.studies[Estimator.__name__].half
            self.judge.compare(segment, half, segment.recent, Estimator.__name__, muted, CHECKS_OF[Estimator])

    def take_points(self) -> dict[int, Points]:
        """Each window's estimates since the last call, with their intervals. Versions count by their rows."""
        windows: dict[int, Points] = defaultdict(dict)
        for start, segments in self._estimates.items():
            for name in ESTIMATED_SERIES:
                metric = name.removeprefix("estimated_")
                if found := [(rows, *figures[metric]) for rows, figures in segments if metric in figures]:
                    rows, values, errors = np.array(found).T
                    value = float(rows @ values / rows.sum())
                    reach = _INTERVAL * float(np.linalg.norm(rows * errors) / rows.sum())
                    high = value + reach if metric == "mae" else min(value + reach, 1)
                    windows[start][name] = [value, max(value - reach, 0), high]
        self._estimates.clear()
        return windows
