"""Counts refused rows. They have no timestamp to trust, so they count at the time of their arrival."""

from collections.abc import Callable
from typing import get_args

import numpy as np
import pyarrow as pa

from driftline.config.sources import RowField
from driftline.domain.series import times_of, values_at
from driftline.domain.times import SECOND
from driftline_detectors.finding import Floats, Ints
from driftline_detectors.summaries import Column, Groups, WindowSummaries

_ROW_FIELDS = get_args(RowField)


def refusal_sums(refusals: pa.Table, starts_of: Callable[[Ints], Ints], taken: WindowSummaries) -> WindowSummaries:
    """What the event store's `refusals` add to the sums of the rows that were `taken`, for each stretch with any."""
    times, groups = Groups.by(starts_of(refusals["arrived"].to_numpy()))
    fields, rows = np.array([_field(name) for name in refusals["field"].to_pylist()]), refusals["rows"].to_numpy()
    sums: dict[Column, Floats] = {("refused", name): groups.sum(rows * (fields == name)) for name in _ROW_FIELDS}
    refused, offered = groups.sum(rows * (fields != "")), groups.sum(rows * (fields == ""))
    # An upload of history is weighed against itself, not against the traffic at the time of its arrival.
    more = np.maximum(refused, offered - values_at(times_of(taken), taken["rows"], times))
    return WindowSummaries.of(times / SECOND, sums | {("offered",): more})


def _field(name: str | None) -> str:
    return "" if name is None else next((field for field in _ROW_FIELDS if name.split(".")[0] == field), "features")
