"""Each source's settings: the config file's, over those given through the API, eased by its marks."""

import threading
from collections import Counter
from typing import cast

from driftline.alerting.feedback import marks_by_check, tolerant
from driftline.config import Config, KpiConfig, ModelConfig
from driftline.domain.sources import Source
from driftline.store.state import StateStore


class SourceSettings:
    def __init__(self, config: Config, state: StateStore) -> None:
        self.config, self._state = config, state
        self._revision: int | None = None
        self._stored: dict[str, dict[str, object]] = {}
        self._marks: dict[Source, Counter[str]] = {}
        self._merged: dict[Source, ModelConfig | KpiConfig] = {}
        self._following = threading.Lock()
        self.follow()

    def reconfigure(self, config: Config) -> None:
        self.config, self._merged = config, {}

    def follow(self) -> None:
        """Catches up with the store, which costs one small read unless something has changed."""
        with self._following, self._state.read() as state:
            if (revision := state.sources.revision()) != self._revision:
                self._stored, self._marks = state.sources.settings(), marks_by_check(state.actions.marks())
                self._revision, self._merged = revision, {}

    def sources(self) -> list[Source]:
        """Those that have settings of their own."""
        models = [Source("model", name) for name in (*self._stored, *self.config.models)]
        return models + [Source("kpi", name) for name in self.config.kpis]

    def model(self, name: str) -> ModelConfig:
        return cast(ModelConfig, self.of(Source("model", name)))

    def of(self, source: Source) -> ModelConfig | KpiConfig:
        merged = self._merged  # Taken first: a change replaces the cache last, so nothing stale gets into the new one.
        config, marks, (kind, name) = self.config, self._marks.get(source), source
        configured = name in self._stored or name in config.models if kind == "model" else name in config.kpis
        # Sources with no settings of their own share one entry, so that made-up names cannot fill memory.
        key = source if configured or marks else Source(kind, "")
        if key not in merged:
            if kind == "model":
                merged[key] = tolerant(config.model(key.name, self._stored.get(key.name)), marks)
            else:
                merged[key] = tolerant(config.kpi(key.name), marks)
        return merged[key]
