"""The 20-row rule: a caller who may not see rows is shown no value, extreme or mean that rests on fewer than 20.

Every function takes `fewest`, the rows that a figure must rest on for its reader. With `ANY_ROWS` nothing is withheld.
Counts of rows and the names of classes are always shown.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from driftline.config.watched import ESTIMATED_SERIES
from driftline.domain.times import FOREVER
from driftline.engine.series import Series, without_counts
from driftline.store.state.timelines import Points
from driftline_detectors.metrics.quality import OF_PROBABILITIES
from driftline_detectors.metrics.values import ROW_SERIES
from driftline_detectors.wording import MIN_ROWS_SHOWN

ANY_ROWS = 0

COUNTING_SERIES = ("volume", "label_coverage", "value")
"""They say how many rows there are, or are a KPI's own points, and are never withheld."""
_OF_ALL_ROWS = (*ROW_SERIES, *ESTIMATED_SERIES)
_SHARED = "shared:"


def rows_behind(name: str, volume: float, label_coverage: float) -> int:
    """How many of a window's rows its point in this series rests on."""
    return round(volume if name in _OF_ALL_ROWS else volume * label_coverage)


def shown_series(found: list[Series], read: Callable[[list[str]], list[Series]], fewest: int) -> list[Series]:
    """Without the points of windows that have too few rows. `read` gives other series of the same range and slice."""
    if fewest == ANY_ROWS or all(series.name in COUNTING_SERIES for series in found):
        return found
    counts = {each.name: {p.time: p.value for p in each.points} for each in read(["volume", "label_coverage"])}
    volume, coverage = counts.get("volume", {}), counts.get("label_coverage", {})

    def shown(name: str, time: int) -> bool:
        return name in COUNTING_SERIES or rows_behind(name, volume.get(time, 0), coverage.get(time, 0)) >= fewest

    kept = (replace(series, points=[p for p in series.points if shown(series.name, p.time)]) for series in found)
    return [series for series in kept if series.points]


def note_shared(
    latest: Points, windows: Mapping[int, Points], volumes: Mapping[int, Points], not_before: int = -FOREVER
) -> int:
    """Adds the newest of these windows that has enough rows to `latest`, for `shown_latest`, and gives its time."""
    for time in sorted((time for time in windows if time >= not_before), reverse=True):
        figures, volume = without_counts(windows[time]), _value(volumes.get(time, {}), "volume")
        coverage = _value(figures, "label_coverage")
        if shared := {
            _SHARED + key: point
            for key, point in figures.items()
            if key not in COUNTING_SERIES and rows_behind(key.partition("/")[0], volume, coverage) >= MIN_ROWS_SHOWN
        }:
            latest.update(shared)
            return time
    return not_before


def shown_latest(latest: Points, fewest: int) -> Points:
    """Each series' newest point; under the rule, that of the newest window with enough rows."""
    if fewest == ANY_ROWS:
        return {key: point for key, point in latest.items() if not key.startswith(_SHARED)}
    shown = (key for key in latest if key in COUNTING_SERIES or key.startswith(_SHARED))
    return {key.removeprefix(_SHARED): latest[key] for key in shown}


def shown_comparison(comparison: dict[str, Any], fewest: int) -> dict[str, Any]:
    """Two versions side by side, without the figures of a side that has too few rows or labels."""
    shown = dict(comparison)
    for role in ("baseline", "candidate"):
        if side := comparison.get(role):
            shown[role] = side | ({"outputs": {}} if side["sampled"] < fewest else {})
            shown[role] |= _without_quality(side) if side["labelled"] < fewest else {}
    if (comparison.get("agreement") or {}).get("pairs", fewest) < fewest:
        shown["agreement"] = None
    return shown


def shown_summary(summary: dict[str, Any], fewest: int) -> dict[str, Any]:
    """Without what the range's rows, labels or probabilities are too few for. Features withhold their own figures."""
    labels, scored = summary["labelled"], sum(part["rows"] for part in summary.get("calibration", ()))
    shown, lacking = dict(summary), None
    if "calibration" in summary:
        shown["calibration"] = [part for part in summary["calibration"] if part["rows"] >= fewest]
    if 0 < scored < fewest:
        lacking = "labelled predictions with a probability"
        for part in ("metrics", "intervals"):
            shown[part] = {name: None if name in OF_PROBABILITIES else value for name, value in summary[part].items()}
    if 0 < labels < fewest:
        lacking, unknown = "labels", dict.fromkeys(("labelled", "precision", "recall"))
        shown |= _without_quality(summary) | {"unknown": None} | ({"confusion": {}} if "confusion" in summary else {})
        shown["classes"] = {
            name: {"predicted": counts["predicted"]} | unknown
            for name, counts in summary["classes"].items()
            if counts["predicted"]
        }
    if 0 < summary["predictions"] < fewest:
        lacking, shown["classes"] = "predictions", {}
    reason = f"this range has fewer than {fewest} {lacking}; choose a longer one, or use an operator's token"
    return shown | {"withheld": lacking and reason}


def _without_quality(figures: Mapping[str, Any]) -> dict[str, Any]:
    """What takes the place of the figures that rest on labels."""
    return {"classes": {}} | {part: dict.fromkeys(figures[part]) for part in ("metrics", "intervals")}


def _value(figures: Points, key: str) -> float:
    return (figures[key][0] or 0) if key in figures else 0
