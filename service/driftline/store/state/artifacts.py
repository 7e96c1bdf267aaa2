"""Trained models. Like checkpoints, they can be made again from the event store."""

from collections.abc import Collection
from dataclasses import dataclass

from sqlalchemy import Column, Connection, LargeBinary, Table, Text, delete, insert, select

from driftline.domain.sources import Source
from driftline.store.state.tables import metadata

artifacts = Table(
    "fits",
    metadata,
    Column("source", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("data", LargeBinary, nullable=False),
)


@dataclass(frozen=True)
class Artifacts:
    _connection: Connection

    def get(self, source: Source, key: str) -> bytes | None:
        query = select(artifacts.c.data).where(artifacts.c.source == source.key, artifacts.c.key == key)
        data: bytes | None = self._connection.scalar(query)
        return data

    def put(self, source: Source, key: str, data: bytes) -> None:
        self._connection.execute(delete(artifacts).where(artifacts.c.source == source.key, artifacts.c.key == key))
        self._connection.execute(insert(artifacts).values(source=source.key, key=key, data=data))

    def keep_only(self, source: Source, keys: Collection[str]) -> None:
        self._connection.execute(
            delete(artifacts).where(artifacts.c.source == source.key, artifacts.c.key.not_in(keys))
        )
