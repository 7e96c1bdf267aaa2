"""A lane is the rows that are judged against one reference: a version that has its own, or all the others."""

from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftline.monitor.status import ReferenceStatus
from driftline_detectors.baseline import Half
from driftline_detectors.book import Book
from driftline_detectors.finding import Flags
from driftline_detectors.pooling import Watch
from driftline_detectors.seasonal import SeasonalState
from driftline_detectors.summaries import Layout


@dataclass
class Learning:
    """What a lane still has to take from live traffic."""

    reference: bool = False
    rhythm: bool = False
    labels: bool = False
    origin: int | None = None
    due: int | None = None
    rows: float = 0
    last_rows_at: int = 0
    replacing: bool = False
    """Whether an older baseline stays in use until the new one covers a week."""
    troubles: dict[str, list[tuple[float, float]]] = field(default_factory=dict)

    @property
    def unfinished(self) -> bool:
        return self.reference or self.rhythm or self.labels


@dataclass
class Lane:
    version: str | None
    reference: ReferenceStatus
    learning: Learning
    layout: Layout = field(default_factory=Layout)
    rows: Half | None = None
    labels: Half | None = None
    recent: Book = field(default_factory=Book)
    labelled: Book = field(default_factory=Book)
    """Labels by the window of their prediction, as known so far."""
    watch: Watch = field(default_factory=Watch)
    evidence: dict[str, float] = field(default_factory=dict)
    """The most rows that each check could last draw on."""
    output: SeasonalState = field(default_factory=SeasonalState)
    output_noise: tuple[float, float] = (0, 0)
    idle_windows: int = 0


def members(table: pa.Table, lanes: list[Lane]) -> list[Flags | None]:
    """Which rows each lane takes; None for all of them. The first lane is the one for all other versions."""
    if len(lanes) == 1:
        return [None]
    places = pc.index_in(table["version"], pa.array([lane.version for lane in lanes[1:]])).fill_null(-1).to_numpy() + 1
    return [np.asarray(places == place) for place in range(len(lanes))]


def rows_of(table: pa.Table, which: Flags | None) -> pa.Table:
    return table if which is None else table.filter(which)
