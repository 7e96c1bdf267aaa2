"""A model as it stands, for questions that are answered from its rows when someone asks."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from driftline.config import ModelConfig
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, HOUR, MINUTE
from driftline.engine.model.reader import RowReader, find_target
from driftline.engine.model.references import References
from driftline.engine.progress import Choice
from driftline.engine.status import SourceStatus
from driftline.store.events import EventStore, Span, StoredReference


@dataclass(frozen=True)
class ModelQuery:
    reader: RowReader
    status: SourceStatus
    uploaded: StoredReference | None

    @staticmethod
    def at(events: EventStore, model: str, settings: ModelConfig, choice: Choice, status: SourceStatus) -> "ModelQuery":
        uploaded, upto = References.of(events, model, choice).uploaded, events.newest()[Source("model", model)]
        target = find_target(events, model, settings, uploaded)
        return ModelQuery(RowReader(events, model, settings, target, upto), status, uploaded)

    @property
    def source(self) -> Source:
        return Source("model", self.reader.model)

    @property
    def kinds(self) -> dict[str, str]:
        """Of its features: as the owner has set them, or else as they were inferred."""
        configured = self.reader.settings.features
        return self.status.features | {name: feature.kind for name, feature in configured.items() if feature.kind}

    def reference(self, most: int) -> tuple[pa.Table | None, bool]:
        """A sample of the reference in force, and whether it is an upload."""
        current = self.status.references[0] if self.status.references else None
        if current and current.kind != "uploaded" and current.start is not None and current.end is not None:
            span = (current.start, current.end + 1)
            return self.reader.sample(span, None, self.reader.thinning(span, most)), False
        return (self.reader.reference(self.uploaded, most)[0] if self.uploaded else None), True

    def whole_blocks(self, span: Span, fewest: int) -> Span:
        """Widens the span of a caller who may not see rows, so that subtracting two answers isolates no row.

        A model's history is cut into blocks of whole minutes, each with `fewest` predictions. The cuts depend on the
        data and not on the question. So two spans hold the same predictions, or differ by a block or more. A span with
        fewer predictions stays as it is, because nothing about it is shown. Blind to a block in which only one row has
        a label, is in a slice, or has some feature; and to a caller who asks again after a single row has come or gone.
        """
        events, upto, ever = self.reader.events, self.reader.upto, (-FOREVER, FOREVER)
        if not fewest or span == ever or events.count(self.source, span, upto) < fewest:
            return span
        minutes = events.activity(self.source, ever, upto, MINUTE)
        first, last = minutes["first"].to_numpy(), minutes["last"].to_numpy()
        cuts = np.array(_cuts(minutes["rows"].to_pylist(), fewest))
        inside = np.flatnonzero((last >= span[0]) & (first < span[1]))
        before, after = cuts[cuts <= inside[0]].max(), cuts[cuts > inside[-1]].min()
        return min(span[0], int(first[before])), max(span[1], int(last[after - 1]) + 1)

    def lately(self, span: Span, rows: int) -> Span:
        """A span with no start begins at the hour from which there are about so many rows."""
        if span[0] > -FOREVER:
            return span
        hours = self.reader.events.activity(self.source, span, self.reader.upto, HOUR)
        within = int((hours["rows"].to_numpy()[::-1].cumsum() <= rows).sum())
        return span if within == hours.num_rows else (hours["first"][-max(within, 1)].as_py(), span[1])


def _cuts(rows: list[int], fewest: int) -> list[int]:
    """Where each block starts, and where the last ends. What is left over at the end joins the last block.

    >>> _cuts([5, 15, 30, 1, 19, 3], 20)
    [0, 2, 3, 6]
    """
    cuts, held = [0], 0
    for end, count in enumerate(rows, 1):
        held += count
        if held >= fewest:
            cuts.append(end)
            held = 0
    return [*(cuts[:-1] or [0]), len(rows)]
