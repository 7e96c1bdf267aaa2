"""Judges what the secondary models made of a window, and keeps its estimates for the series."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from driftline.config.watched import ESTIMATED_SERIES
from driftline.monitor.model.judging import Judge
from driftline.monitor.model.lane import Lane
from driftline.monitor.model.studying import CHECKS_OF, Studying
from driftline.monitor.model.summarising import Summary
from driftline.store.state.timelines import Points
from driftline.times import SECOND
from driftline_detectors.learned.atlas import Atlas
from driftline_detectors.learned.clusters import judge_clusters
from driftline_detectors.learned.estimates import calibrate, estimate, trust
from driftline_detectors.learned.estimator import Estimator
from driftline_detectors.learned.surrogate import Surrogate

_INTERVAL = 1.96


@dataclass(frozen=True)
class Foresight:
    studying: Studying
    judge: Judge
    _estimates: dict[int, list[tuple[float, dict[str, tuple[float, float]]]]] = field(
        default_factory=lambda: defaultdict(list)
    )

    def step(self, lane: Lane, start: int, window: Summary, frontier: float) -> None:
        """After the lane has taken in the window's rows and labels."""
        guard, rows = self.studying.context.guard, float(window.rows["rows"].sum())
        if not lane.studies or not rows:
            return
        with guard("estimated_performance"):
            if estimator := self.studying.fit_of(lane, Estimator):
                self._estimate(lane, estimator, start, window, frontier)
        for kind in (Surrogate, Atlas):
            if study := lane.studies.get(kind.__name__):
                self.judge.compare(lane, study.half, lane.recent, kind.__name__, checks=CHECKS_OF[kind])
        novelty = self.judge.settings.check("novel_class")
        with guard("novel_class"):
            if novelty.enabled and (atlas := self.studying.fit_of(lane, Atlas)) and atlas.classes:
                lane.sightings.strangers = lane.sightings.strangers.joined(window.strangers)
                zone = self.judge.settings.zone
                judge_clusters(lane.watch, lane.sightings, lane.recent, atlas, zone, novelty.tolerance)

    def _estimate(self, lane: Lane, estimator: Estimator, start: int, window: Summary, frontier: float) -> None:
        # A window's own labels are left out, so that its estimate can be held against them.
        ripe = lane.usable_labels(frontier)
        lane.calibration = known = calibrate(ripe.lines(ripe.times < start / SECOND), estimator)
        lane.trust = trust(lane.recent, estimator, known)
        self._estimates[start].append((window.rows["rows"].sum(), estimate(window.rows, estimator, known)))
        worse = known.found < known.foreseen if estimator.classes else known.found > known.foreseen
        if lane.trust.trusted or not worse:  # Otherwise it may not even say that things are better again.
            muted = () if lane.trust.trusted else ("estimated_performance/",)
            half = lane.studies[Estimator.__name__].half
            self.judge.compare(lane, half, lane.recent, Estimator.__name__, muted, CHECKS_OF[Estimator])

    def take_points(self) -> dict[int, Points]:
        """Each window's estimates since the last call, with their intervals. Versions count by their rows."""
        windows: dict[int, Points] = defaultdict(dict)
        for start, lanes in self._estimates.items():
            for name in ESTIMATED_SERIES:
                metric = name.removeprefix("estimated_")
                if found := [(rows, *figures[metric]) for rows, figures in lanes if metric in figures]:
                    rows, values, errors = np.array(found).T
                    value = float(rows @ values / rows.sum())
                    reach = _INTERVAL * float(np.linalg.norm(rows * errors) / rows.sum())
                    high = value + reach if metric == "mae" else min(value + reach, 1)
                    windows[start][name] = [value, max(value - reach, 0), high]
        self._estimates.clear()
        return windows
