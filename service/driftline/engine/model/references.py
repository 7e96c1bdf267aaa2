"""Which rows a model is compared with: an upload, a chosen range, or else its own first data."""

from dataclasses import dataclass

from driftline.engine.progress import Choice
from driftline.store.events import EventStore, Span, StoredReference

FULL_DAYS = 14  # A reference that is learned from live traffic is complete after this many days.
FEWEST_ROWS = 100  # Fewer rows make no reference, unless they were uploaded as one.


@dataclass(frozen=True)
class References:
    """The model's references: an upload or a range for all versions, whichever is newer, and versions' own."""

    default: StoredReference | Span | None
    versions: list[StoredReference]
    range_chosen_at: int = 0

    @staticmethod
    def of(events: EventStore, model: str, choice: Choice) -> "References":
        stored = events.references(model)
        default = next((entry for entry in stored if entry.version is None), None)
        own = [entry for entry in stored if entry.version is not None]
        if choice.range and (default is None or default.arrived <= choice.range_chosen_at):
            own = [entry for entry in own if not entry.by_column or entry.arrived > choice.range_chosen_at]
            return References(choice.range, own, choice.range_chosen_at)
        twins = [entry for entry in own if default and entry.upload == default.upload]
        return References(default, [entry for entry in own if twins != [entry]])

    @property
    def uploaded(self) -> StoredReference | None:
        """The reference for all versions, if it is an upload."""
        return self.default if isinstance(self.default, StoredReference) else None

    def of_version(self, version: str | None) -> StoredReference | Span | None:
        return next((entry for entry in self.versions if entry.version == version), self.default)

    def chosen_at(self, version: str | None) -> int:
        source = self.of_version(version)
        return source.arrived if isinstance(source, StoredReference) else self.range_chosen_at
