"""What the event store is asked to write, and what it answers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pyarrow as pa

from driftline.domain.rows import Kind


@dataclass(frozen=True)
class ReferencePart:
    upload: str
    number: int = 1
    last: bool = True
    version: str | None = None
    checked: bool = False
    """Whether it is refused if it is plainly another model's."""
    class_map: Mapping[str, str] = field(default_factory=dict)
    """The model's setting, by which that check compares classes."""


class Share(NamedTuple):
    """One sender's run of rows within a write."""

    rows: int
    key: str | None = None


@dataclass(frozen=True)
class Write:
    kind: Kind
    model: str | None
    table: pa.Table
    arrived: int
    key: str | None = None
    """A second write with the same key is a retry."""
    refused: dict[str, int] = field(default_factory=dict)
    part: ReferencePart | None = None
    shares: Sequence[Share] = ()
    """Where the table holds the rows of several senders, one after the other, each with a key of their own."""
    row_numbers: Sequence[int] = ()
    """Each row's number in the body that it came from. By default, 1, 2, 3 and so on in each share."""

    def each_share(self) -> Sequence[Share]:
        key = f"{self.part.upload}/{self.part.number}" if self.part else self.key
        return self.shares or [Share(self.table.num_rows, key)]


@dataclass(frozen=True)
class Receipt:
    accepted: int
    duplicates: int
    by_share: Sequence[int] = field(default=(), compare=False)
    """How many rows of each share were accepted."""
