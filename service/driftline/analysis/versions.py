"""Two versions of a model side by side, in as much detail as a person or a rollout job may want."""

from dataclasses import asdict, replace
from datetime import UTC
from typing import Any

import numpy as np

from driftline.analysis.blocks import shown_labels, shown_predictions
from driftline.analysis.query import ModelQuery
from driftline.analysis.subset import Subset
from driftline.domain.times import FOREVER, rfc3339
from driftline.engine.disclosure import ANY_ROWS, shown_comparison
from driftline.engine.model import versions
from driftline.engine.model.reader import RowReader
from driftline.store.events import Span
from driftline_detectors.finding import Floats
from driftline_detectors.labels.problems import LabelProblem
from driftline_detectors.metrics import MetricData, MetricValue, metrics_of
from driftline_detectors.metrics.quality import interval_of, measure_quality
from driftline_detectors.rows import Rows, present
from driftline_detectors.schema import Schema
from driftline_detectors.summaries import Groups, WindowSummaries, bounded
from driftline_detectors.summarise import summarise_rows
from driftline_detectors.tasks import Target
from driftline_detectors.versions import Served, pair

_MOST_CLASSES = 100  # Only the commonest so many are shown.


def compare_versions(
    query: ModelQuery | None, baseline: str | None, candidate: str | None, span: Span, now: int, fewest: int = ANY_ROWS
) -> dict[str, Any]:
    """What rests on fewer than `fewest` rows is withheld."""
    served = []
    if query:
        shown = shown_predictions(Subset(query.reader, span), fewest)
        reader, span = shown.reader, shown.span
        served = versions.tenures(reader.events, reader.model, span, reader.upto)
    named = {tenure.version: tenure for tenure in served}
    # A rollout job may ask before its version's first row has come, and is to wait rather than fail.
    if absent := [name for name in (candidate, baseline) if name is not None and name not in named]:
        return {"verdict": "too_early", "reason": f"there is no prediction of version {absent[0]!r}"}
    if query is None or len(served) < 2:
        return {"verdict": "too_early", "reason": f"needs predictions of two versions, and has {len(served)}"}
    labels, wait = shown_labels(Subset(query.reader, span), fewest), versions.label_wait(reader, query.status)
    new = named[candidate] if candidate else next(tenure for tenure in served if tenure.version != baseline)
    old = named[baseline] if baseline else versions.predecessor(reader, served, new, span)
    trial = versions.arrange(reader, old, new)
    before, after = ((max(start, labels.span[0]), min(end, labels.span[1])) for start, end in trial.spans)
    ripe_before = now - wait if wait else FOREVER
    outcome = versions.run_trial(
        labels.reader, replace(trial, spans=(before, after)), query.status, FOREVER, ripe_before
    )
    outputs = [versions.sample_of(reader, *side) for side in zip(trial.versions, trial.spans, strict=True)]
    pairs = pair(*outputs) if trial.design != "switch" else None
    sides = {
        role: _side(reader, trial.versions[at], trial.spans[at], outputs[at], outcome.labelled[at], outcome.problem)
        for at, role in enumerate(("baseline", "candidate"))
    }
    comparison = sides | {
        "verdict": outcome.verdict,
        "reason": outcome.reason,
        "design": "shadow" if pairs or outcome.paired else trial.design,
        "tests": [asdict(test) for test in outcome.tests],
        "agreement": pairs and _agreement(pairs[0].rows, pairs[1].rows, reader.target),
    }
    return shown_comparison(comparison, fewest)


def _side(
    reader: RowReader, version: str, span: Span, outputs: Served, labelled: Served, problem: LabelProblem | None
) -> dict[str, Any]:
    quality = measure_quality(labelled.rows, reader.target)
    quality = problem.blank(quality) if problem else quality
    return {
        "version": version,
        "from": rfc3339(span[0]),
        "to": rfc3339(span[1]),
        "predictions": versions.rows_by_version(reader, span).get(version, 0),
        "sampled": len(outputs.rows),
        "labelled": len(labelled.rows),
        "outputs": _outputs(outputs.rows, reader.target),
    } | {part: quality[part] for part in ("metrics", "intervals", "classes")}


def _outputs(rows: Rows, target: Target) -> dict[str, Any]:
    """The mean output and, for a classifier, the share of each class."""
    total = WindowSummaries.of(np.zeros(1), summarise_rows(rows, Groups.one(len(rows)), Schema(), UTC, target))
    data, found = MetricData(total, target), dict[str, Any]()
    for metric in metrics_of(target.kind, "rows"):
        if metric.family == "class_mix":
            names = sorted(total.named("predicted")[:_MOST_CLASSES])
            found[metric.name] = {name: _shown(data.get(metric.name, name)) for name in names}
        elif metric.squares() == (target.kind.output_name, "squares"):
            found[metric.name] = _shown(data.get(metric.name))
    return found


def _agreement(baseline: Rows, candidate: Rows, target: Target) -> dict[str, Any]:
    """Over the same requests in the same order. A gap is the mean absolute difference."""
    if not target.kind.has_classes:
        gaps = np.asarray(candidate.prediction) - np.asarray(baseline.prediction)
        return {"pairs": len(baseline), "prediction_gap": _mean_size(gaps)}
    old, new = baseline.classes[0], candidate.classes[0]
    same = (new.coded_as(old.names) == old.codes)[present(old) & present(new)]
    share = _shown(MetricValue(np.array([same.mean()]), np.array([len(same)]))) if len(same) else None
    return {"pairs": len(baseline), "same_prediction": share, "score_gap": _mean_size(candidate.score - baseline.score)}


def _mean_size(values: Floats) -> dict[str, Any] | None:
    if not len(sizes := bounded(np.abs(values[np.isfinite(values)]))):
        return None
    return _shown(MetricValue(sizes.mean(keepdims=True), np.array([len(sizes)]), sizes.std(keepdims=True)))


def _shown(found: MetricValue) -> dict[str, Any] | None:
    edges = interval_of(found)
    return {"value": float(found.value[0]), "interval": edges} if edges else None
