"""Removes from the state store what is too old, or is to be erased."""

from dataclasses import dataclass

from sqlalchemy import Connection


@dataclass(frozen=True)
class Keeping:
    _connection: Connection
