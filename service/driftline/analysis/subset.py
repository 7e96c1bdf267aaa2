"""The rows that a question is about."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pyarrow as pa

from driftline.config.conditions import meets, parse_condition
from driftline.engine.model.reader import RowReader
from driftline.store.events import Span
from driftline_detectors.rows import Rows


@dataclass(frozen=True)
class Subset:
    """A model's predictions in a span: all of them, or those that meet a slice's condition."""

    reader: RowReader
    span: Span
    condition: str | None = None

    def upto(self, seq: int) -> "Subset":
        """As it was when the row with this number was the newest."""
        return replace(self, reader=replace(self.reader, upto=seq))

    def narrowed(self, table: pa.Table) -> pa.Table:
        return table.filter(meets(table, self.condition)) if self.condition else table

    def predictions(self, every: int = 1) -> Iterator[pa.Table]:
        reader = self.reader
        return map(self.narrowed, reader.events.predictions(reader.model, [self.span], reader.upto, every))

    def labelled_tables(self) -> Iterator[pa.Table]:
        reader, clauses = self.reader, parse_condition(self.condition) if self.condition else ()
        also = [*reader.protected_columns, *(column for clause in clauses for column in clause.columns)]
        return map(self.narrowed, reader.events.labelled_batches(reader.model, self.span, reader.upto, also))

    def labelled(self) -> Iterator[Rows]:
        return map(self.reader.rows, self.labelled_tables())
