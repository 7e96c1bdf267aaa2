"""The typed Arrow tables that ingest makes and the event store keeps.

Times are int64 microseconds since 1970, in UTC; a null `timestamp` means that the sender gave none. Classes,
categories and predicted numbers are text in one spelling: `1`, `1.0` and `"1"` are all `"1"`.
"""

from typing import Literal

import pyarrow as pa

Kind = Literal["predictions", "reference", "labels", "kpis", "events"]

# A prediction or reference table also has a column for each class's probability, and up to two for each feature:
# one for the values that are numbers and one for the rest, so that no guess about a feature's kind loses a value.
PROBA = "proba:"  # float64
NUMBER = "number:"  # float64; NaN and the infinities are kept, and differ from null
TEXT = "text:"  # string

PREDICTION = pa.schema(
    {
        "id": pa.string(),
        "timestamp": pa.int64(),
        "version": pa.string(),
        "prediction": pa.string(),  # null when only a score came: which class that means is decided on reading
        "score": pa.float64(),
        "label": pa.string(),
        "embedding": pa.list_(pa.float32()),
    }
)
LABEL = pa.schema({"id": pa.string(), "timestamp": pa.int64(), "label": pa.string()})
KPI_POINT = pa.schema({"name": pa.string(), "id": pa.string(), "timestamp": pa.int64(), "value": pa.float64()})
EVENT = pa.schema({"model": pa.string(), "timestamp": pa.int64(), "kind": pa.string(), "text": pa.string()})

SCHEMAS: dict[Kind, pa.Schema] = {
    "predictions": PREDICTION,
    "reference": PREDICTION,
    "labels": LABEL,
    "kpis": KPI_POINT,
    "events": EVENT,
}

MAX_FEATURES = 2000
MAX_CLASSES = 2000
MAX_NAME_LENGTH = 200
