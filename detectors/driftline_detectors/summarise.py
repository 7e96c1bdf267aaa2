"""Reduces rows to sums. Nothing after this step reads a row."""

from collections.abc import Collection
from datetime import tzinfo

from driftline_detectors.features.counts import count_features
from driftline_detectors.features.pairs import count_pairs
from driftline_detectors.finding import Floats
from driftline_detectors.metrics import METRICS
from driftline_detectors.options import Options
from driftline_detectors.rows import Rows
from driftline_detectors.schema import Schema
from driftline_detectors.stats.group_rates import count_groups
from driftline_detectors.summaries import Column, Groups, moments
from driftline_detectors.tasks import Target


def summarise_rows(rows: Rows, groups: Groups, schema: Schema, zone: tzinfo, target: Target) -> dict[Column, Floats]:
    sums: dict[Column, Floats] = {("rows",): groups.count()} | moments("score", rows.score, groups)
    sums |= target.kind.output_sums(rows, groups, schema) | _metric_sums("rows", rows, groups, target)
    outputs = {name: output for name, output in rows.outputs.items() if name in schema.specs}
    features = rows.known_features(schema.specs)
    sums |= count_features(features | outputs, schema.specs, groups, rows.times, zone)
    sums |= count_pairs(schema.pairs, features, schema.specs, groups)
    for name in schema.specs:  # A column that vanished is missing too.
        sums["missing", name] = sums["rows",] - sums.get(("present", name), 0)
    return sums


def summarise_windows(rows: Rows, groups: Groups, schema: Schema, options: Options) -> dict[Column, Floats]:
    """All that live windows and their reference are compared by, short of labels and auxiliary models."""
    sums = summarise_rows(rows, groups, schema, options.calendar.zone, options.target)
    return sums | count_groups(rows, groups, options.protected, options.favourable) | {("offered",): sums["rows",]}


def summarise_labels(
    rows: Rows, groups: Groups, target: Target, schema: Schema, demanded: Collection[str] = ()
) -> dict[Column, Floats]:
    """Sums over the rows that have a label. `demanded` names metrics whose `sums_on_demand` are wanted too."""
    if not (labelled := rows.labelled).all():
        rows, groups = rows[labelled], Groups(groups.codes[labelled], groups.size)
    sums: dict[Column, Floats] = {("labelled",): groups.count()}
    if rows.reused is not None and rows.reused.any():
        sums |= {("reused",): groups.count(rows.reused), ("ambiguous",): groups.count(rows.ambiguous)}
    sums |= target.kind.label_sums(rows, groups, target, schema)
    return sums | _metric_sums("labels", rows, groups, target, demanded)


def _metric_sums(
    basis: str, rows: Rows, groups: Groups, target: Target, demanded: Collection[str] = ()
) -> dict[Column, Floats]:
    sums: dict[Column, Floats] = {}
    for name, metric in METRICS.items():
        if metric.basis == basis and metric.applies_to(target.kind) and (name in demanded or not metric.sums_on_demand):
            sums |= metric.sums(rows, groups, target)
    return sums
