"""A model as it stands, for questions that are answered from its rows when someone asks."""

from dataclasses import dataclass

import pyarrow as pa

from driftline.config import ModelConfig
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, HOUR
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

    def lately(self, span: Span, rows: int) -> Span:
        """A span with no start begins at the hour from which there are about so many rows."""
        if span[0] > -FOREVER:
            return span
        hours = self.reader.events.activity(self.source, span, self.reader.upto, HOUR)
        within = int((hours["rows"].to_numpy()[::-1].cumsum() <= rows).sum())
        return span if within == hours.num_rows else (hours["first"][-max(within, 1)].as_py(), span[1])
