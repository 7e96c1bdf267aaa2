"""Figures over a model's stored predictions, worked out from the rows when someone asks, a batch at a time."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from driftline.analysis.query import ModelQuery
from driftline.config import ModelConfig
from driftline.config.conditions import meets, parse_condition
from driftline.domain.rows import NUMBER, TEXT
from driftline.domain.sources import Source
from driftline.engine.disclosure import ANY_ROWS, shown_summary
from driftline.engine.model.reader import RowReader
from driftline.engine.progress import Choice
from driftline.engine.status import SourceStatus
from driftline.store.events import EventStore, Span
from driftline.store.events.queries import OUTPUTS
from driftline_detectors.features.profile import FeatureProfile, drift_figures
from driftline_detectors.labels.problems import label_problem
from driftline_detectors.metrics.quality import QualitySums
from driftline_detectors.rows import Categorical, Feature, Rows, present
from driftline_detectors.stats.group_rates import MOST_GROUPS, RATES, SELECTION, count_groups, measure_fairness
from driftline_detectors.summaries import Column, Groups, WindowSummaries
from driftline_detectors.summarise import MAX_CLASSES

_COUNTED_GROUPS = 300
"""Values of a protected column that are counted in each batch, so that the counts of the commonest come out exact."""
_BY_LABEL = [part for rate in RATES.values() if rate.gap for part in (rate.hits, rate.among)]


@dataclass(frozen=True)
class Selection:
    """A model's predictions in a span: all of them, or those that meet a slice's condition."""

    reader: RowReader
    span: Span
    condition: str | None = None

    def narrowed(self, table: pa.Table) -> pa.Table:
        return table.filter(meets(table, self.condition)) if self.condition else table

    def predictions(self, every: int = 1) -> Iterator[pa.Table]:
        reader = self.reader
        return map(self.narrowed, reader.events.predictions(reader.model, [self.span], reader.upto, every))

    def labelled(self) -> Iterator[Rows]:
        reader, clauses = self.reader, parse_condition(self.condition) if self.condition else ()
        also = [*reader.protected_columns, *(column for clause in clauses for column in clause.columns)]
        batches = reader.events.labelled_batches(reader.model, self.span, reader.upto, also)
        return (reader.rows(self.narrowed(batch)) for batch in batches)


def summarise(
    events: EventStore,
    model: str,
    settings: ModelConfig,
    choice: Choice,
    status: SourceStatus,
    span: Span,
    slice_name: str | None = None,
    fewest: int = ANY_ROWS,
) -> dict[str, Any]:
    """Only the features' `drift` rests on a sample. A figure that rests on fewer than `fewest` rows is withheld."""
    if Source("model", model) not in events.newest():
        return {"predictions": 0, "labelled": 0, "label_coverage": None, "classes": {}, "metrics": {}, "features": {}}
    query = ModelQuery.at(events, model, settings, choice, status)
    selection = Selection(query.reader, span, settings.slices[slice_name] if slice_name else None)
    total, predicted, features, selected = _of_predictions(selection, query.kinds, fewest)
    known, sums, outcomes = _of_labels(selection)
    quality = sums.figures(selection.labelled)
    unlabelled = {"labelled": 0, "precision": None, "recall": None}
    classes = {
        name: {"predicted": predicted[name]} | quality["classes"].get(name, unlabelled)
        for name in sorted({*predicted, *quality["classes"]})
    }
    kinds = {name: figures["kind"] for name, figures in features.items()}
    for name, figures in drift_of(query, selection, total, kinds, fewest).items():
        features[name]["drift"] = figures
    fairness = measure_fairness(_largest_groups(WindowSummaries.total([selected, outcomes])), settings.protected)
    counts = {"predictions": total, "labelled": known, "label_coverage": known / total if total else None}
    summary = counts | quality | {"fairness": fairness, "classes": classes, "features": features, "unknown": None}
    problem = label_problem(WindowSummaries.total([sums.book, _counts(total, predicted)]), status.usual_labels)
    return shown_summary(problem.blank(summary) if problem else summary, fewest)


def _counts(total: int, predicted: Counter[str]) -> WindowSummaries:
    counts: dict[Column, int] = {("rows",): total, ("classified",): predicted.total()}
    counts |= {("predicted", name): rows for name, rows in predicted.items()}
    return WindowSummaries.of(np.zeros(1), {column: np.array([rows], float) for column, rows in counts.items()})


def _of_predictions(
    selection: Selection, kinds: Mapping[str, str], fewest: int
) -> tuple[int, Counter[str], dict[str, dict[str, Any]], WindowSummaries]:
    """Their number, their number by class, each feature's figures, and the counts of protected groups."""
    reader = selection.reader
    profiles = {name: FeatureProfile() for name in reader.features}
    total, predicted, groups = 0, Counter[str](), WindowSummaries()
    for rows in map(reader.rows, selection.predictions()):
        total += len(rows)
        groups = WindowSummaries.total([groups, _groups(reader, rows)])
        for name, feature in rows.features.items():
            profiles.setdefault(name, FeatureProfile()).add(feature, kinds.get(name) == "category")
        if isinstance(rows.prediction, Categorical):
            for name, count in zip(rows.prediction.names, rows.prediction.counts().tolist(), strict=True):
                if name in predicted or len(predicted) < MAX_CLASSES:
                    predicted[name] += count
    features = {name: profile.figures(total, kinds.get(name), fewest) for name, profile in profiles.items()}
    return total, predicted, features, groups


def _of_labels(selection: Selection) -> tuple[int, QualitySums, WindowSummaries]:
    """Their number, the sums behind the figures of quality, and the counts of protected groups."""
    reader = selection.reader
    known, sums, groups = 0, QualitySums(reader.target), WindowSummaries()
    for rows in selection.labelled():
        known += int(present(rows.label).sum())
        sums.add(rows)
        groups = WindowSummaries.total([groups, _groups(reader, rows).only(_BY_LABEL)])
    return known, sums, groups


def _groups(reader: RowReader, rows: Rows) -> WindowSummaries:
    sums = count_groups(rows, Groups.one(len(rows)), reader.settings.protected, reader.favourable, _COUNTED_GROUPS)
    return WindowSummaries.of(np.zeros(1), sums)


def _largest_groups(book: WindowSummaries) -> WindowSummaries:
    """A column of the book is named by what it counts, the protected column, and the group."""
    kept: set[tuple[str, ...]] = set()
    for protected in {column[1] for column in book.columns}:
        sizes = {name: book[SELECTION.among, protected, name][0] for name in book.named(SELECTION.among, protected)}
        kept.update((protected, name) for name in sorted(sizes, key=sizes.__getitem__, reverse=True)[:MOST_GROUPS])
    columns = [column for column in book.columns if column[1:] in kept]
    return WindowSummaries(book.times, columns, book.take(columns))


def drift_of(
    query: ModelQuery, selection: Selection, rows: int, kinds: Mapping[str, str], fewest: int
) -> dict[str, dict[str, float | None]]:
    """Against the reference in force, on bounded samples of both. `rows` is the size of the selection."""
    reader = query.reader
    if not rows or (reference := query.reference(reader.most_rows)[0]) is None:
        return {}
    if not (batches := list(selection.predictions(every=-(-rows // reader.most_rows)))):
        return {}
    tables, found = (pa.concat_tables(batches), selection.narrowed(reference)), {}
    for name in (name for name, kind in kinds.items() if kind in ("number", "category")):
        seen, usual = (_feature(reader, table, name) for table in tables)  # One at a time, to spare memory.
        if usual is not None:
            found[name] = drift_figures(seen or Feature(np.zeros(0)), usual, kinds[name] == "number", fewest)
    return found


def _feature(reader: RowReader, table: pa.Table, name: str) -> Feature | None:
    """The outputs are left empty, since reading them again for each feature would cost more than the feature does."""
    columns = {column: table[column] for column in (NUMBER + name, TEXT + name) if column in table.column_names}
    outputs = {output: pa.nulls(table.num_rows, table[output].type) for output in OUTPUTS}
    return reader.rows(pa.table(outputs | columns)).features.get(name)
