"""A model server's requests and responses, each until its other half comes."""

from dataclasses import dataclass

from sqlalchemy import Connection


@dataclass(frozen=True)
class Halves:
    _connection: Connection
