"""A source's trained models. They are too large to save with every checkpoint, which holds only their keys."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar, cast

from driftline.domain.sources import Source
from driftline.engine import packing
from driftline.store.state import StateStore

T = TypeVar("T")


@dataclass(frozen=True)
class ArtifactStore:
    state: StateStore
    source: Source
    opened: dict[str, tuple[object, int]] = field(default_factory=dict)
    """By key: those that were read or trained through this store, each with its bytes."""

    @property
    def bytes(self) -> int:
        return sum(size for _, size in self.opened.values())

    def get(self, kind: type[T], key: str | None) -> T | None:
        if not key or not key.startswith(f"{packing.FORMAT}-"):  # A status may name one that an older release made.
            return None
        if key not in self.opened:
            with self.state.read() as state:
                data = state.artifacts.get(self.source, key)
            if data:
                self.opened[key] = packing.unpack(data, kind), packing.size(data)
        return cast(T, self.opened[key][0]) if key in self.opened else None

    def get_or_train(self, kind: type[T], inputs: object, train: Callable[[], T | None]) -> tuple[str, T] | None:
        """Gives an artifact and its key. `train` runs only if none was stored for the same kind and `inputs`.

        `inputs` is all that training reads, in any form that can be packed. If `train` gives None, so does this.
        """
        key = packing.digest([kind.__name__, inputs])
        if self.get(kind, key) is None:
            if (trained := train()) is None:
                return None
            data = packing.pack(trained)
            with self.state.write() as state:
                state.artifacts.put(self.source, key, data)
            self.opened[key] = packing.unpack(data, kind), packing.size(data)  # Exactly what a restart would find.
        return key, cast(T, self.opened[key][0])
