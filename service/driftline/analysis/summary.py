"""Statistics of a model's stored predictions, worked out from the rows when someone asks, a batch at a time."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from driftline.analysis.blocks import count_labels, count_predictions, shown_labels, shown_predictions
from driftline.analysis.query import ModelQuery
from driftline.analysis.subset import Subset
from driftline.domain.times import FOREVER, rfc3339
from driftline.engine.disclosure import ANY_ROWS, shown_summary
from driftline.engine.model.objects import enclosing
from driftline.engine.model.reader import RowReader, feature_in
from driftline.store.events import Span
from driftline_detectors.features.profile import FeatureProfile, comparable, drift_statistics
from driftline_detectors.labels.problems import label_problem, prediction_counts
from driftline_detectors.metrics import family
from driftline_detectors.metrics.quality import QualitySums, class_metrics
from driftline_detectors.rows import Categorical, Feature, Rows, present
from driftline_detectors.schema import MAX_CLASSES
from driftline_detectors.stats.group_rates import MOST_GROUPS, RATES, SELECTION, count_groups, measure_fairness
from driftline_detectors.summaries import Groups, WindowSummaries

_COUNTED_GROUPS = 300
"""Values of a protected column that are counted in each batch, so that the counts of the commonest come out exact."""
_BY_LABEL = [part for rate in RATES.values() if rate.gap for part in (rate.hits, rate.among)]


def summarise(
    query: ModelQuery | None, span: Span, slice_name: str | None = None, fewest: int = ANY_ROWS
) -> dict[str, Any]:
    """Only the features' `drift` rests on a sample. What rests on fewer than `fewest` rows is withheld."""
    if query is None:
        return {"predictions": 0, "labelled": 0, "classes": {}, "metrics": {}, "features": {}}
    settings = query.reader.settings
    asked = Subset(query.reader, span, settings.slices[slice_name] if slice_name else None)
    subset = shown_predictions(asked, fewest)
    labelled = shown_labels(whole := replace(asked, span=subset.span), fewest)
    total, predicted, features, selected = _of_predictions(subset, query.kinds, fewest)
    known, sums, outcomes = _of_labels(labelled)
    quality = sums.report(labelled.labelled)
    unlabelled = {"labelled": 0} | {metric.name: None for metric in class_metrics()}
    classes = {
        name: {"predicted": predicted[name]} | quality["classes"].get(name, unlabelled)
        for name in sorted({*predicted, *quality["classes"]})
    }
    kinds = {name: found["kind"] for name, found in features.items()}
    for name, distances in drift_of(query, subset, total, kinds, fewest).items():
        features[name]["drift"] = distances
    fairness = measure_fairness(_largest_groups(WindowSummaries.total([selected, outcomes])), settings.protected)
    rows = total if subset == whole else count_predictions(whole)
    labels = known if labelled == whole else count_labels(whole)
    counts: dict[str, Any] = {"predictions": rows, "labelled": labels}
    counts |= {metric.name: labels / rows if rows else None for metric in family("coverage")}
    if (total, known) != (rows, labels):
        counts["based_on"] = {"predictions": total, "labelled": known}
    if subset.span != span:
        counts["widened_to"] = [rfc3339(edge) if abs(edge) < FOREVER else None for edge in subset.span]
    summary = counts | quality | {"fairness": fairness, "classes": classes, "features": features, "unknown": None}
    made = WindowSummaries.of(np.zeros(1), prediction_counts(total, predicted))
    problem = label_problem(WindowSummaries.total([sums.total, made]), query.status.usual_labels)
    return shown_summary(problem.blank(summary) if problem else summary, fewest)


def _of_predictions(
    subset: Subset, kinds: Mapping[str, str], fewest: int
) -> tuple[int, Counter[str], dict[str, dict[str, Any]], WindowSummaries]:
    """Their number, their number by class, each feature's statistics, and the counts of protected groups."""
    reader = subset.reader
    profiles = {name: FeatureProfile() for name in reader.features}
    total, predicted, groups = 0, Counter[str](), WindowSummaries()
    for rows in map(reader.rows, subset.predictions()):
        total += len(rows)
        groups = WindowSummaries.total([groups, _groups(reader, rows)])
        for name, feature in rows.known_features(kinds or rows.features).items():
            profiles.setdefault(name, FeatureProfile()).add(feature, kinds.get(name))
        if isinstance(rows.prediction, Categorical):
            for name, count in zip(rows.prediction.names, rows.prediction.counts().tolist(), strict=True):
                if name in predicted or len(predicted) < MAX_CLASSES:
                    predicted[name] += count
    objects = enclosing(profiles)
    shown = {name: own for name, own in profiles.items() if name not in objects or own.texts or own.numbers}
    features = {name: profile.statistics(total, kinds.get(name), fewest) for name, profile in shown.items()}
    return total, predicted, features, groups


def _of_labels(subset: Subset) -> tuple[int, QualitySums, WindowSummaries]:
    """Their number, the sums behind the metrics of quality, and the counts of protected groups."""
    reader = subset.reader
    known, sums, groups = 0, QualitySums(reader.target), WindowSummaries()
    for rows in subset.labelled():
        known += int(present(rows.label).sum())
        sums.add(rows)
        groups = WindowSummaries.total([groups, _groups(reader, rows).only(_BY_LABEL)])
    return known, sums, groups


def _groups(reader: RowReader, rows: Rows) -> WindowSummaries:
    sums = count_groups(rows, Groups.one(len(rows)), reader.settings.protected, reader.favourable, _COUNTED_GROUPS)
    return WindowSummaries.of(np.zeros(1), sums)


def _largest_groups(sums: WindowSummaries) -> WindowSummaries:
    """A column is named by what it counts, the protected column, and the group."""
    kept: set[tuple[str, ...]] = set()
    for protected in {column[1] for column in sums.columns}:
        sizes = {name: sums[SELECTION.among, protected, name][0] for name in sums.named(SELECTION.among, protected)}
        kept.update((protected, name) for name in sorted(sizes, key=sizes.__getitem__, reverse=True)[:MOST_GROUPS])
    columns = [column for column in sums.columns if column[1:] in kept]
    return WindowSummaries(sums.times, columns, sums.take(columns))


def drift_of(
    query: ModelQuery, subset: Subset, rows: int, kinds: Mapping[str, str], fewest: int
) -> dict[str, dict[str, float | None]]:
    """Against the reference in force, on bounded samples of both. `rows` is the size of the subset."""
    reader = query.reader
    if not rows or (reference := query.reference(reader.most_rows)[0]) is None:
        return {}
    if not (batches := list(subset.predictions(every=-(-rows // reader.most_rows)))):
        return {}
    tables, found = (pa.concat_tables(batches), subset.narrowed(reference)), {}
    sides = [
        {name: table[name] for name in table.column_names if table[name].null_count < len(table)} for table in tables
    ]
    # Features are read one at a time, to spare memory. The fields of objects have no column, and are read together.
    has_fields = not enclosing(kinds).isdisjoint(reader.features)
    fields = [reader.rows(table).features if has_fields else {} for table in tables]
    for name, kind in ((name, kind) for name, kind in kinds.items() if kind not in ("ignore", "time")):
        seen, usual = (own.get(name) or feature_in(columns, name) for own, columns in zip(fields, sides, strict=True))
        if usual is not None:
            (seen, _), (usual, numeric) = comparable(seen or Feature(np.zeros(0)), kind), comparable(usual, kind)
            found[name] = drift_statistics(seen, usual, numeric, fewest)
    return found
