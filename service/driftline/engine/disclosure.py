"""The 20-row rule: a caller who may not see rows is shown no value, extreme or mean that rests on fewer than 20.

`fewest` is how many rows a number must rest on for its reader. With `ANY_ROWS` nothing is withheld.
Counts of rows and the names of classes are always shown. `analysis.blocks` chooses the rows behind an answer.
"""

from collections.abc import Callable, Mapping
from typing import Any

from driftline.domain.series import Series, SeriesKey, times_of, values_at
from driftline.domain.sources import Source
from driftline.store.state.series_codec import StoredPoints, decode_latest
from driftline_detectors.metrics import METRICS
from driftline_detectors.metrics.quality import class_metrics
from driftline_detectors.summaries import WindowSummaries

ANY_ROWS = 0


def is_always_shown(key: SeriesKey) -> bool:
    """Whether it is a KPI's own points, or says how many rows there are."""
    return key.source.kind == "kpi" or bool((metric := METRICS.get(key.metric)) and metric.is_count)


def shown_series(found: list[Series], read_sizes: Callable[[], WindowSummaries], fewest: int) -> list[Series]:
    """Without the points of windows that have too few rows. The sizes are those of the same range and slice."""
    if fewest == ANY_ROWS or all(is_always_shown(series.key) for series in found):
        return found
    sizes = read_sizes()

    def shown(series: Series) -> Series:
        of_all_rows = series.name in METRICS and METRICS[series.name].basis != "labels"
        rows = values_at(times_of(sizes), sizes["rows" if of_all_rows else "labelled"], series.times)
        return series.where((rows.round() >= fewest) | is_always_shown(series.key))

    return [series for series in map(shown, found) if len(series.times)]


def shown_latest(source: Source, latest: StoredPoints, fewest: int) -> dict[SeriesKey, list[float | None]]:
    """Each series' newest point; under the rule, that of the newest window with enough rows."""
    return {
        key: point
        for text, point in latest.items()
        for key, shared in [decode_latest(source, text)]
        if shared == (fewest != ANY_ROWS and not is_always_shown(key))
    }


def shown_comparison(comparison: dict[str, Any], fewest: int) -> dict[str, Any]:
    """Two versions side by side, without the metrics of a side that has too few rows or labels."""
    shown = dict(comparison)
    for role in ("baseline", "candidate"):
        if side := comparison.get(role):
            shown[role] = side | ({"outputs": {}} if side["sampled"] < fewest else {})
            shown[role] |= _without_quality(side) if side["labelled"] < fewest else {}
    if (comparison.get("agreement") or {}).get("pairs", fewest) < fewest:
        shown["agreement"] = None
    return shown


def shown_summary(summary: dict[str, Any], fewest: int) -> dict[str, Any]:
    """Without what the range's rows, labels or probabilities are too few for. Features see to this themselves."""
    used, scored = summary.get("based_on", summary), sum(part["rows"] for part in summary.get("calibration", ()))
    shown, lacking = dict(summary), None
    if "calibration" in summary:
        shown["calibration"] = [part for part in summary["calibration"] if part["rows"] >= fewest]
    if 0 < scored < fewest:
        lacking = "labelled predictions with a probability"
        for part in ("metrics", "intervals"):
            shown[part] = {name: None if _of_probabilities(name) else value for name, value in summary[part].items()}
    if summary["labelled"] and used["labelled"] < fewest:
        lacking, unknown = "labels", dict.fromkeys(["labelled", *(metric.name for metric in class_metrics())])
        shown |= _without_quality(summary) | {"unknown": None} | ({"confusion": {}} if "confusion" in summary else {})
        shown["classes"] = {
            name: {"predicted": counts["predicted"]} | unknown
            for name, counts in summary["classes"].items()
            if counts["predicted"]
        }
    if summary["predictions"] and used["predictions"] < fewest:
        lacking, shown["classes"] = "predictions", {}
    if "based_on" in summary and lacking:
        lacking += f" in whole blocks of {fewest}"
    reason = f"this range has fewer than {fewest} {lacking}; choose a longer one, or use an operator's token"
    return shown | {"withheld": lacking and reason}


def _without_quality(quality: Mapping[str, Any]) -> dict[str, Any]:
    """What takes the place of the metrics that rest on labels."""
    return {"classes": {}} | {part: dict.fromkeys(quality[part]) for part in ("metrics", "intervals")}


def _of_probabilities(name: str) -> bool:
    return METRICS[name].needs_probabilities or METRICS[name].prefers_probabilities
