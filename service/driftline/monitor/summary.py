"""Figures over a model's stored predictions, worked out from the rows when someone asks."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from driftline.config import ModelConfig
from driftline.monitor.looking import Look
from driftline.monitor.model.reading import Reader
from driftline.monitor.status import SourceStatus
from driftline.monitor.walk import Choice
from driftline.sources import Source
from driftline.store.events import EventStore, Span
from driftline_detectors.book import Book, Groups
from driftline_detectors.fairness import RATES, measure_fairness
from driftline_detectors.profile import FeatureProfile, drift_figures
from driftline_detectors.quality import measure_quality
from driftline_detectors.rows import Feature, Rows, Words, present

_MOST_CLASSES = 1000


def summarise(
    events: EventStore, model: str, settings: ModelConfig, choice: Choice, status: SourceStatus, span: Span
) -> dict[str, Any]:
    if Source("model", model) not in events.newest():
        return {"predictions": 0, "labelled": 0, "label_coverage": None, "classes": {}, "metrics": {}, "features": {}}
    look = Look.at(events, model, settings, choice, status)
    reader, upto = look.reader, look.reader.upto
    kinds = look.kinds
    profiles = {name: FeatureProfile() for name in reader.features}
    predicted: dict[str, int] = {}
    total, by_group = 0, []
    for batch in events.predictions(model, [span], upto):
        rows = reader.rows(batch)
        total += len(rows)
        by_group.append(_groups(reader, rows))
        for name, feature in rows.features.items():
            profiles.setdefault(name, FeatureProfile()).add(feature, kinds.get(name) == "category")
        if isinstance(rows.prediction, Words):
            for name, count in zip(rows.prediction.names, rows.prediction.counts().tolist(), strict=True):
                if name in predicted or len(predicted) < _MOST_CLASSES:
                    predicted[name] = predicted.get(name, 0) + count
    labels = events.labelled(model, [span], upto=upto, also=reader.protected_columns)
    quality = measure_quality(labelled := reader.rows(labels), reader.target)
    outcomes = _groups(reader, labelled).only(
        [part for rate in RATES.values() if rate.gap for part in (rate.hits, rate.among)]
    )
    quality["fairness"] = measure_fairness(Book.total([*by_group, outcomes]), settings.protected)
    unlabelled = {"labelled": 0, "precision": None, "recall": None}
    classes = {
        name: {"predicted": predicted.get(name, 0)} | quality["classes"].get(name, unlabelled)
        for name in sorted({*predicted, *quality["classes"]})
    }
    features = {name: profile.figures(total, kinds.get(name)) for name, profile in profiles.items()}
    for name, figures in drift_of(look, span, {name: figures["kind"] for name, figures in features.items()}).items():
        features[name]["drift"] = figures
    known = int(present(labelled.label).sum())
    coverage = known / total if total else None
    counts = {"predictions": total, "labelled": known, "label_coverage": coverage}
    return counts | quality | {"classes": classes, "features": features}


def _groups(reader: Reader, rows: Rows) -> Book:
    return Book.of(np.zeros(1), reader.count_groups(rows, Groups.one(len(rows))))


def drift_of(look: Look, span: Span, kinds: Mapping[str, str]) -> dict[str, dict[str, float | None]]:
    """Against the reference in force, on bounded samples of both."""
    reader, reference = look.reader, look.reference(look.reader.most_rows)[0]
    if reference is None or (table := reader.sample(span, None)) is None:
        return {}
    live, nothing = reader.rows(table), Feature(np.zeros(0))
    return {
        name: drift_figures(live.features.get(name, nothing), usual, kinds[name] == "number")
        for name, usual in reader.rows(reference).features.items()
        if kinds.get(name) in ("number", "category")
    }
