"""What the event store needs of a database. Every rule and statistic is written once, on top of this.

The large tables are read through a `Scan`. The small ones are read and changed with plain SQL, by `ask`:
`model_columns`, `reference_parts`, `active_references`, `events`, `refusals` and `requests`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from operator import add
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar

import pyarrow as pa

from driftline.domain.rows import MAX_CLASSES, MAX_FEATURES, PROBA
from driftline.domain.sources import MAX_MODELS, Source
from driftline.domain.times import DAY, FOREVER
from driftline.store.errors import LimitReached, StoreUnavailable
from driftline.store.events.digests import Digests, Numbers
from driftline.store.events.queries import ALWAYS, Aggregates, Columns, Grains, ModelTables, Scan, Span, within
from driftline.store.events.rare_features import RARE

T = TypeVar("T")

Fact = Literal["label", "version", "refusals", "labels"]
"""That some prediction came with a label, named a version, or was refused; or that labels came by themselves."""
Needs = Mapping[str, Sequence[str] | None]
"""Models, each with the columns that it must have; or with None, if it is not to be created."""

KEYS_KEPT = 7 * DAY
_PARTS_OF_A_SPLIT = 256
_JOINS: list[Callable[[int, int], int]] = [add, min, max, min, max]  # How the aggregates of two parts combine.


class Dialect(NamedTuple):
    """All that differs in the databases' SQL, as format strings."""

    unhex: str
    quotient: str
    digest: str  # What `digests.of_keys` gives for a number's digits.


class Querier(ABC):
    """Reads, inside a transaction or outside any."""

    dialect: Dialect

    @abstractmethod
    def select(self, scan: Scan, columns: Columns, tail: str = "") -> pa.Table:
        """`tail` groups, orders and limits. It cannot use the columns' names, and a minimum of no rows may be 0."""

    @abstractmethod
    def matching(
        self, scan: Scan, columns: Sequence[str], hashes: Digests, span: Span = ALWAYS, marks: Digests | None = None
    ) -> pa.Table | None:
        """The predictions or labels with these id hashes, if there are any, by way of an index and in their order.

        Rows outside the `span`, and predictions whose identity is none of the `marks`, may be left out.
        """

    @abstractmethod
    def ask(self, statement: str, *values: Any) -> list[Any]:
        """Each `?` takes a value."""

    def text(self, value: str) -> str:
        """An expression for this text, in which none of its characters appears."""
        return self.dialect.unhex.format(value.encode().hex())

    def condition(self, scan: Scan) -> str:
        parts = [f"name = {self.text(scan.kpi)}"] if scan.kpi is not None else []
        parts += [within("seq", [scan.seqs])] if scan.seqs != ALWAYS else []
        parts += [within(scan.time, spans) for spans in scan.times]
        parts += [f"{scan.not_null} IS NOT NULL"] if scan.not_null else []
        return " AND ".join([*parts, *scan.conditions]) or "1 = 1"

    def one(self, scan: Scan, *aggregates: str) -> list[Any]:
        found = self.select(scan, {str(place): aggregate for place, aggregate in enumerate(aggregates)})
        return [column[0].as_py() for column in found.columns]

    def count(self, scan: Scan) -> int:
        return int(self.one(scan, "count(*)")[0])

    def aggregate(self, scan: Scan, aggregates: Aggregates, by: Grains) -> pa.Table:
        """What `queries.aggregate` gives for the scan's rows."""
        columns = {name: f"{how}({column})" for name, (how, column) in aggregates.items()}
        # SQL rounds towards zero, which would be wrong for times before 1970.
        cells = (
            self.dialect.quotient.format(f"{name} + {FOREVER // grain * grain}", grain) for name, grain in by.items()
        )
        return self.select(scan, columns, f"GROUP BY {', '.join(cells)} ORDER BY {', '.join(columns.values())}")


class Transaction(Querier):
    """Sees its own changes, except through `matching`. Others see all of them or none."""

    database: "Database"
    """Shows what has been committed."""
    models: dict[str, ModelTables]
    last: int
    """No row of these models has a higher number. Whoever numbers rows moves it on."""
    newest: dict[Source, int]
    """What is put here becomes these sources' newest number."""
    urgent = False
    """Whether what it removes should leave the disk soon, if the database would put that off."""

    @abstractmethod
    def append(self, scan: Scan, rows: pa.Table) -> None:
        """Predictions come with one more column, their `mark`."""

    @abstractmethod
    def record(self, table: str, rows: pa.Table) -> None:
        """Adds to a small table."""

    @abstractmethod
    def remove(self, scan: Scan) -> None:
        """The condition must be true or false of every row, never null."""

    @abstractmethod
    def known_keys(self, keys: list[str], now: int) -> list[tuple[str, str | None]]:
        """Those of them that `requests` has held since `KEYS_KEPT` ago: each record's `key` and `taken`."""

    @abstractmethod
    def note(self, model: int, facts: Sequence[Fact] = ()) -> None:
        """These are true from now on; and without any, what was `remembered` of the model no longer holds."""

    def forget_columns(self, model: str, names: set[str]) -> None:
        """The physical columns stay, so that a query under way still finds them."""
        unname = f"UPDATE model_columns SET name = NULL WHERE model = ? AND name IN ({', '.join('?' * len(names))})"
        self.ask(unname, self.models[model].id, *names)

    @abstractmethod
    def drop(self, source: Source) -> None:
        """A model's rows in the large tables, and the name of a model or KPI."""


class Database(Querier):
    writers = 1
    """How many transactions of one process may be under way at once."""
    removes_by_rule = False
    """Whether removing all rows that meet a condition takes no longer than removing one."""

    @abstractmethod
    def tables(self, model: str) -> ModelTables:
        """A KeyError if there is no such model."""

    @abstractmethod
    def newest(self, wanted: Source | None = None) -> dict[Source, int]:
        """With `wanted`, other sources may be left out."""

    @abstractmethod
    def has(self, tables: ModelTables, fact: Fact) -> bool:
        """It spares queries, and may stay true after the rows have gone."""

    @abstractmethod
    def batches(self, scan: Scan, columns: Columns, rows: int) -> Iterator[pa.Table]:
        """At most so many rows at a time. Except for labels, they come in the order of their numbers."""

    @abstractmethod
    def find(self, scan: Scan, hashes: Digests, span: Span = ALWAYS) -> tuple[Digests, Numbers]:
        """The id hash and the number of each row that `matching` would give."""

    @abstractmethod
    def writing(self, needs: Needs, kpis: bool) -> AbstractContextManager[Transaction]:
        """Keeps other writers out of these models, and with `kpis` out of KPIs and events."""

    def snapshot(self, path: Path) -> AbstractContextManager[Callable[[], object]]:
        """Gives a function that writes a new file of the store as it is now, however it changes meanwhile."""
        raise StoreUnavailable("ClickHouse is backed up with its own tools")

    @abstractmethod
    def ping(self) -> None: ...

    @abstractmethod
    def close(self) -> None: ...

    def remembered(self, model: int, name: str, read: Callable[[], T]) -> T:
        """Only a database that sees every write can remember anything."""
        return read()

    def housekeep(self, idle: bool) -> None:
        """Called by each writer after a commit, and every few seconds while it is `idle`."""

    def stream(self, source: Source) -> Scan:
        """A model's predictions, or a KPI's points."""
        return Scan("kpis", kpi=source.name) if source.kind == "kpi" else self.tables(source.name).predictions

    def pages(self, scan: Scan, most: int) -> Iterator[Scan]:
        """Cuts a scan into scans of 1 to `most` rows, in the order of their numbers.

        So no query stays open while a slow reader takes a page, and none sorts more than a page.
        """
        aggregates = ["count(*)", "min(seq)", "max(seq)", f"min({scan.time})", f"max({scan.time})"]

        def split(rows: int, first: int, last: int, earliest: int, latest: int) -> Iterator[Scan]:
            # The times choose no rows that the numbers do not, but they let the database skip others.
            whole = scan.between(first - 1, last).during((earliest, latest + 1))
            if rows <= most:
                yield whole
                return
            place = self.dialect.quotient.format(f"seq - {first}", (last - first) // _PARTS_OF_A_SPLIT + 1)
            parts: list[list[int]] = []
            for row in self.select(whole, aggregates, f"GROUP BY {place} ORDER BY min(seq)").to_pylist():
                part = list(row.values())
                if parts and parts[-1][0] + part[0] <= most:
                    part = [join(old, new) for join, old, new in zip(_JOINS, parts.pop(), part, strict=True)]
                parts.append(part)
            for part in parts:
                yield from split(*part)

        if (everything := self.one(scan, *aggregates))[0]:
            yield from split(*everything)


def check_room(models: int) -> None:
    if models >= MAX_MODELS:
        raise LimitReached(f"there are already {MAX_MODELS:,} models, which is the limit; delete one first")


def check_width(columns: list[str]) -> None:
    classes = sum(column.startswith(PROBA) for column in columns)
    features = len({column.partition(":")[2] for column in columns if not column.startswith(PROBA) and column != RARE})
    for count, limit, what in ((features, MAX_FEATURES, "features"), (classes, MAX_CLASSES, "classes in proba")):
        if count > limit:
            raise LimitReached(f"these rows would give the model {count:,} {what}; the limit is {limit:,}")
