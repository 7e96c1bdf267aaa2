"""The two kinds of thing that are watched."""

from typing import Literal, NamedTuple


class Source(NamedTuple):
    kind: Literal["model", "kpi"]
    name: str

    @property
    def key(self) -> str:
        return f"{self.kind}:{self.name}"

    @staticmethod
    def from_key(key: str) -> "Source":
        kind, _, name = key.partition(":")
        return Source("model" if kind == "model" else "kpi", name)


MAX_MODELS = 1000
MAX_KPIS = 5000
