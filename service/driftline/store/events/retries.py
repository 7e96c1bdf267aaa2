"""Which rows of a batch are new, given the stored rows that might be their earlier copies."""

import numpy as np
import pandas as pd
import pyarrow as pa

from driftline.domain.times import DAY
from driftline.store.events.queries import Mask

# A sender that gave no timestamp has its row stamped on arrival, so its retry can only be told by its content.
RETRY_SPAN = DAY

# What tells rows apart that have their own timestamp, and rows that have none.
PREDICTIONS = ["id", "timestamp", "version"], ["id", "content"]
KPI_POINTS = ["name", "id", "timestamp"], ["name", "id", "value"]
EVENTS = ["model", "kind", "text", "timestamp"], ["text"]
LABEL_COLUMNS = ["seq", "arrived", "id", "timestamp", "label"]


def new_rows(batch: pa.Table, stored: pa.Table, identity: tuple[list[str], list[str]], identified: Mask) -> Mask:
    """`stamped` marks the batch's rows that came with their timestamp. Rows that are not `identified` all count."""
    kept, stamped = np.ones(len(batch), bool), batch["stamped"].to_numpy()
    if (dated := identified & stamped).any():
        kept[dated] = _first_copies(stored, batch.filter(dated), identity[0])
    if (undated := identified & ~stamped).any():
        times, since = stored["timestamp"].to_numpy(), batch["arrived"].to_numpy()[undated].min() - RETRY_SPAN
        recent = stored.filter((times == stored["arrived"].to_numpy()) & (times >= since))
        kept[undated] = _first_copies(recent, batch.filter(undated), identity[1])
    return kept


def new_labels(batch: pa.Table, stored: pa.Table) -> Mask:
    """An undated label is a retry only if it repeats the id's latest: 0, 1, 0 is a correction and its undoing."""
    rows = _frame(stored.sort_by("seq"), batch, LABEL_COLUMNS)
    before = rows.groupby("id", sort=False)[["label", "arrived"]].shift()
    repeats = ((before["label"] == rows["label"]) & (before["arrived"] >= rows["arrived"] - RETRY_SPAN)).fillna(False)
    copies = rows.duplicated(["id", "timestamp", "label"])
    return np.asarray(~np.where(rows["timestamp"].isna(), repeats.to_numpy(bool), copies)[len(stored) :])


def _first_copies(stored: pa.Table, batch: pa.Table, columns: list[str]) -> Mask:
    return ~np.asarray(_frame(stored, batch, columns).duplicated())[len(stored) :]


def _frame(stored: pa.Table, batch: pa.Table, columns: list[str]) -> pd.DataFrame:
    # With Arrow's own types, a missing value does not turn 64-bit integers into floats.
    both = pa.concat_tables([stored.select(columns), batch.select(columns)])
    return both.to_pandas(types_mapper=pd.ArrowDtype, use_threads=False)
