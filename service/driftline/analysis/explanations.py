"""What a model's surrogate says of it: which features matter, and why a row got its answer."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from driftline.analysis.blocks import shown_predictions
from driftline.analysis.examples import nested
from driftline.analysis.query import ModelQuery
from driftline.analysis.subset import Subset
from driftline.analysis.summary import drift_of
from driftline.store.events import Span
from driftline_detectors.auxiliary.surrogate import Surrogate

_LATELY = 5000  # A range with no start holds about this many of the newest rows.
_OVERSAMPLING = 10  # An audit sample is drawn from this many times its rows.


def importance(query: ModelQuery, surrogate: Surrogate, span: Span, fewest: int) -> list[dict[str, Any]]:
    """The drift that matters most comes first."""
    subset = shown_predictions(Subset(query.reader, query.lately(span, _LATELY)), fewest)
    rows = query.reader.events.count(query.source, subset.span, subset.reader.upto)
    drift = drift_of(query, subset, rows, query.status.features, fewest)
    items: list[dict[str, Any]] = []
    for name, share in surrogate.importance.items():
        distance = drift.get(name, {}).get("jensen_shannon")
        weighted = None if distance is None else share * distance
        items.append({"feature": name, "importance": share, "drift": distance, "weighted_drift": weighted})
    return sorted(items, key=lambda item: (-(item["weighted_drift"] or 0), -item["importance"], item["feature"]))


def audit_sample(query: ModelQuery, span: Span, most: int) -> pa.Table | None:
    """Rows chosen by a hash of their id and time, so that asking again about the same range gives the same ones."""
    table = query.reader.sample(span, None, query.reader.thinning(span, _OVERSAMPLING * most))
    if table is None:
        return None
    digests = pd.util.hash_pandas_object(table.select(["id", "timestamp"]).to_pandas(), index=False).to_numpy()
    return table.take(np.sort(np.argsort(digests, kind="stable")[:most]))


def explanations(query: ModelQuery, surrogate: Surrogate, table: pa.Table | None) -> list[dict[str, Any]]:
    if table is None or not table.num_rows:
        return []
    bases, values = surrogate.explain(query.reader.rows(table))
    items = []
    for row, base, parts in zip(nested(table), bases.tolist(), values.tolist(), strict=True):
        named = sorted(zip(surrogate.inputs, parts, strict=True), key=lambda pair: -abs(pair[1]))
        shown = [{"feature": c.name, "value": row["features"].get(c.name), "contribution": part} for c, part in named]
        items.append(row | {"base": base, "imitated": base + sum(parts), "contributions": shown})
    return items
