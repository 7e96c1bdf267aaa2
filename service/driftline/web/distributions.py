"""How a model's outputs and features are spread in a range of time, beside its reference."""

from collections import Counter
from collections.abc import Collection
from typing import Any

import numpy as np

from driftline.analysis.blocks import shown_predictions
from driftline.analysis.query import ModelQuery
from driftline.analysis.subset import Subset
from driftline.store.events import Span
from driftline_detectors.features.profile import comparable, drift_statistics
from driftline_detectors.finding import Floats
from driftline_detectors.rows import Categorical, Feature
from driftline_detectors.wording import MIN_ROWS_SHOWN

_SAMPLE_ROWS = 20_000
_MOST_BARS = 16
_NOTHING = Feature(np.zeros(0))


def distributions(
    query: ModelQuery | None,
    span: Span,
    only: Collection[str] | None = None,
    fewest: int = 0,
    classes: Collection[str] = (),
) -> dict[str, Any]:
    """From bounded samples. Each number is a pair: the reference's, and then the range's.

    None rests on under `fewest` rows. The `classes` come first, however rare they are.
    """
    if query is None:
        return {"rows": [0, 0], "outputs": {}, "features": {}}
    shown = shown_predictions(Subset(query.reader, span), fewest)
    reader, span = shown.reader, shown.span
    tables = [query.reference(_SAMPLE_ROWS)[0], reader.sample(span, None, reader.thinning(span, _SAMPLE_ROWS))]
    sides = [None if table is None else reader.rows(table) for table in tables]
    sizes = [0 if rows is None else len(rows) for rows in sides]

    outputs = {}
    for name in ("prediction", "score"):
        columns = [_NOTHING if rows is None else _as_feature(getattr(rows, name)) for rows in sides]
        numeric = next((column.text is None for column in columns if column is not _NOTHING), False)
        if spread := _spread(columns, numeric, max(fewest, 1) if numeric else 1, fewest, classes):
            outputs[name] = spread

    features = {}
    sent = {} if sides[1] is None else sides[1].known_features(query.kinds)
    for name, kind in ({name: _kind_of(feature) for name, feature in sent.items()} | query.kinds).items():
        if kind != "ignore" and (only is None or name in only):
            given = [_NOTHING if rows is None else rows.features.get(name, _NOTHING) for rows in sides]
            (usual, numeric), (seen, _) = (comparable(feature, kind) for feature in given)
            # A time moves on, so its distance from the reference would say nothing.
            columns, distances = (
                [usual, seen],
                drift_statistics(_NOTHING if kind == "time" else seen, usual, numeric, fewest),
            )
            spread = _spread(columns, numeric, MIN_ROWS_SHOWN, fewest) or {"bins": [], "shares": [None, None]}
            features[name] = spread | {
                "kind": kind,
                "in_reference": not sizes[0] or usual is not _NOTHING,
                "unusable": [_unusable(*side, numeric, fewest) for side in zip(columns, sizes, strict=True)],
                "drift": distances,
            }
    return {"rows": sizes, "outputs": outputs, "features": features}


def _kind_of(feature: Feature) -> str:
    """For one that the reference lacks, so that no kind was inferred."""
    texts = 0 if feature.text is None else feature.text.counts().sum()
    return "number" if len(feature.finite()) > texts else "category"


def _as_feature(values: Categorical | Floats) -> Feature:
    return Feature(text=values) if isinstance(values, Categorical) else Feature(values)


def _unusable(column: Feature, rows: int, numeric: bool, fewest: int) -> float | None:
    usable = len(column.finite()) if numeric else int(column.categories.counts().sum())
    return 1 - usable / rows if rows >= max(fewest, 1) else None


def _spread(
    columns: list[Feature], numeric: bool, shared_by: int, fewest: int, first: Collection[str] = ()
) -> dict[str, Any] | None:
    bins, sides = _histogram([c.finite() for c in columns], shared_by) if numeric else _tally(columns, shared_by, first)
    shares = [np.divide(side, sum(side)).round(5).tolist() if sum(side) >= max(fewest, 1) else None for side in sides]
    return {"bins": bins, "shares": shares} if bins else None


def _tally(columns: list[Feature], fewest: int, first: Collection[str]) -> tuple[list[str | None], list[list[int]]]:
    """The commonest values, and then None for the rest. A value that few rows share may be personal, and has no bar."""
    sides = [Counter(dict(zip(c.categories.names, c.categories.counts().tolist(), strict=True))) for c in columns]
    named = {name for side in sides for name, rows in side.most_common(_MOST_BARS) if rows >= fewest}
    named |= {name for name in first for side in sides if side[name] >= fewest}
    largest = {name: max(side[name] / max(side.total(), 1) for side in sides) for name in named}
    ranked = sorted(named, key=lambda name: (name not in first, -largest[name], name))[:_MOST_BARS]
    names = sorted(ranked, key=lambda name: (name not in first, len(name) if name.isdecimal() else np.inf, name))
    counts = [[side[name] for name in names] for side in sides]
    rest = [side.total() - sum(named_rows) for side, named_rows in zip(sides, counts, strict=True)]
    if any(rest):
        return [*names, None], [[*named_rows, others] for named_rows, others in zip(counts, rest, strict=True)]
    return [*names], counts


def _histogram(sides: list[Floats], fewest: int) -> tuple[list[list[float | None]], list[list[int]]]:
    """Round, even bins over the bulk of the first side that has values, and an open one at either end for the rest.

    >>> bins, counts = _histogram([np.arange(100.0), np.array([1, 1, 5000.0])], 1)
    >>> bins[0], bins[-1], counts[1]
    ([0.0, 10.0], [100.0, None], [2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1])
    """
    scale = next((values for values in sides if len(values) >= fewest), None)
    if scale is None:
        return [], []
    tail = min(max(0.01, fewest / len(scale)), 0.25)  # An edge that followed one outlier would give its value away.
    low, high = np.quantile(scale.clip(-1e300, 1e300), [tail, 1 - tail])
    rough = max((high - low or abs(high) or 1) / _MOST_BARS, abs(high) * 1e-9, 1e-300)
    width = next(w for w in 10 ** np.floor(np.log10(rough)) * np.array([1, 2, 5, 10, 20]) if w >= rough)
    if (scale == scale.round()).all():
        width = max(width, 1)  # Narrower bins would comb whole numbers with empty ones.
    edges = [float(f"{n * width:.12g}") for n in range(int(np.floor(low / width)), int(np.floor(high / width)) + 2)]
    counts = np.array([np.bincount(np.searchsorted(edges, v, "right"), minlength=len(edges) + 1) for v in sides])
    bins = [[start, end] for start, end in zip([None, *edges], [*edges, None], strict=True)]
    shown = slice(0 if counts[:, 0].any() else 1, None if counts[:, -1].any() else -1)
    return bins[shown], counts[:, shown].tolist()
