"""Keeps a model's secondary models, which are too large to save with every checkpoint."""

import hashlib
from dataclasses import dataclass, field
from typing import TypeVar, cast

from driftline.domain.sources import Source
from driftline.engine import packing
from driftline.store.state import StateStore
from driftline_detectors.auxiliary.embedding_index import EmbeddingIndex
from driftline_detectors.auxiliary.estimator import Estimator
from driftline_detectors.auxiliary.surrogate import Surrogate

Fit = Estimator | Surrogate | EmbeddingIndex
F = TypeVar("F", bound=Fit)


@dataclass(frozen=True)
class ArtifactStore:
    state: StateStore
    source: Source
    _opened: dict[str, Fit] = field(default_factory=dict)

    def put(self, fit: Fit) -> str:
        data = packing.pack(fit)
        key = f"{packing.FORMAT}-{hashlib.sha256(data).hexdigest()[:24]}"
        with self.state.write() as state:
            state.artifacts.put(self.source, key, data)
        self._opened[key] = packing.unpack(data, type(fit))  # So that it is exactly what a restart would find.
        return key

    def get(self, kind: type[F], key: str | None) -> F | None:
        if key and key not in self._opened and key.startswith(f"{packing.FORMAT}-"):
            with self.state.read() as state:
                data = state.artifacts.get(self.source, key)
            if data:
                self._opened[key] = packing.unpack(data, kind)
        return cast(F | None, self._opened.get(key or ""))

    def keep_only_new(self) -> None:
        with self.state.write() as state:
            state.artifacts.keep_only(self.source, list(self._opened))
