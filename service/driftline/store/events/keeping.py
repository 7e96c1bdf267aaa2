"""Erases, expires, exports and copies what the event store holds."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa

from driftline.sources import Source
from driftline.store.errors import StoreUnavailable
from driftline.store.events import erasing, expiring
from driftline.store.events.database import Database, Relations
from driftline.store.events.erasing import Chosen, Rows, Selection
from driftline.store.events.labelling import Labelling
from driftline.store.events.queries import OUTPUTS, Span, floor, renamed, within
from driftline.store.events.writing import Writer
from driftline.times import FOREVER, HOUR

_PAGE_CELLS = 4_000_000


class Extent(NamedTuple):
    oldest: int
    last: int
    newest: int
    """Like `last`, but a row from the future counts as of its arrival."""


@dataclass(frozen=True)
class Keeping:
    _database: Database
    _writer: Writer

    def count(self, source: Source, selection: Selection) -> dict[Rows, int]:
        chosen = erasing.choose(self._database, source, selection)
        return {kind: self._ask(part, f"SELECT count(*) FROM {part.going}")[0][0] for kind, part in chosen.items()}

    def runs(self, source: Source, selection: Selection, most: int) -> list[tuple[int, int, int]]:
        """The longest stretches that hold chosen rows and no others: their first and last time, and hours with rows."""
        chosen = erasing.choose(self._database, source, selection)
        if not (part := chosen.get("predictions") or chosen.get("points")):
            return []
        [(first, last)] = self._ask(part, f"SELECT min(timestamp), max(timestamp) FROM {part.going}")
        near = within("timestamp", [] if first is None else [(first, last + 1)])
        return self._ask(
            part,
            f"""SELECT min(timestamp), max(timestamp), count(DISTINCT {floor("timestamp", HOUR)}) FROM (
                SELECT *, count(*) FILTER (NOT going) OVER (ORDER BY timestamp) AS run
                FROM (SELECT timestamp, {part.which} AS going FROM {part.table} WHERE {part.mine} AND {near})
            ) WHERE going GROUP BY run ORDER BY max(timestamp) - min(timestamp) DESC, run DESC LIMIT {most}""",
        )

    def erase(self, source: Source, selection: Selection) -> dict[Rows, int]:
        """All at once. Gives how many rows of each kind went."""
        erased: dict[Rows, int] = self._change(erasing.erase, source, selection)
        return erased

    def extent(self, source: Source, span: Span, upto: int, arrived_by: int = FOREVER) -> Extent | None:
        """Of the timestamps of the predictions or KPI points in a span, if it has any."""
        [part] = erasing.choose(self._database, source, Selection()).values()
        [found] = self._ask(
            part,
            f"""SELECT min(timestamp), max(timestamp), max(least(timestamp, arrived)) FROM {part.table}
            WHERE {part.mine} AND {_among(span, upto, arrived_by)}""",
        )
        return None if found[0] is None else Extent(*found)

    def last_arrived_by(self, source: Source, time: int) -> int:
        """The number of the last prediction or KPI point that had come by then, or 0."""
        [part] = erasing.choose(self._database, source, Selection(span=(-FOREVER, time), by_arrival=True)).values()
        return int(self._ask(part, f"SELECT coalesce(max(seq), 0) FROM {part.going}")[0][0])

    def expire(self, source: Source, span: Span, upto: int, arrived_by: int) -> None:
        """Removes a bounded number of the rows that `extent` covers, and their labels."""
        self._change(expiring.expire, source, _among(span, upto, arrived_by))

    def expire_leftovers(self, model: str, before: int) -> None:
        self._change(expiring.expire_leftovers, model, before)

    def filled_columns(self, model: str, span: Span, upto: int) -> list[str]:
        tables = self._database.models[model]
        with self._database.cursor() as db:
            return erasing.filled_columns(db, tables, f"{tables.predictions} WHERE {_among(span, upto)}")

    def predictions(self, model: str, span: Span, upto: int, columns: list[str]) -> Iterator[pa.Table]:
        """Whole rows in bounded pages, in the order of their arrival, each with its newest label."""
        tables = self._database.models[model]
        wanted = ", ".join(["id", *OUTPUTS, "label", "embedding", *(tables.columns[name] for name in columns)])
        [part] = erasing.choose(self._database, Source("model", model), Selection()).values()
        [(length,)] = self._ask(part, f"SELECT max(len(embedding)) FROM {part.table} WHERE {_among(span, upto)}")
        for page in self._pages(part, _among(span, upto), len(columns) + (length or 0)):
            rows = self._table(f"SELECT seq, id_hash, {wanted} FROM {part.table} WHERE {page} ORDER BY seq")
            rows = Labelling(self._database, tables).relabelled(rows, upto)
            yield renamed(tables, rows.drop_columns(["seq", "id_hash"]))

    def plain_rows(self, source: Source, span: Span, upto: int) -> Iterator[pa.Table]:
        """A model's labels, or a KPI's points, in the same way. An undated label has the time of its arrival."""
        [part] = erasing.choose(self._database, source, Selection(span=span, labels=True)).values()
        wanted = "id, coalesce(timestamp, arrived) AS timestamp, label"
        wanted = "name, id, timestamp, value" if source.kind == "kpi" else wanted
        for page in self._pages(part, f"{part.which} AND seq <= {upto}", 4):
            query = f"SELECT {wanted} FROM {part.table} WHERE {page} ORDER BY seq"
            yield self._table(query, part.needs(query))

    @contextlib.contextmanager
    def snapshot(self, path: Path) -> Iterator[Callable[[], None]]:
        """Gives a function that writes a new file of the store as it is now, however it changes meanwhile."""

        def copy() -> None:
            db.execute("COPY FROM DATABASE driftline TO snapshot")

        try:
            with self._database.cursor() as outer:
                location = str(path).replace("'", "''")
                outer.execute(f"ATTACH '{location}' AS snapshot (ROW_GROUP_SIZE 16384)")
                try:
                    with self._database.transaction() as db:
                        db.execute("SELECT * FROM format").fetchall()  # A transaction's view dates from its first read.
                        yield copy
                    outer.execute("CHECKPOINT snapshot")
                finally:
                    outer.execute("DETACH snapshot")
        except duckdb.Error as error:
            raise StoreUnavailable(f"the event store could not be copied: {error}") from error

    def _pages(self, part: Chosen, wanted: str, width: int) -> Iterator[str]:
        """Conditions that share out the rows. No query stays open while a slow reader takes a page."""
        rows, after = f"{part.mine} AND {wanted}", -1
        while True:
            following = f"SELECT seq FROM {part.table} WHERE {rows} AND seq > {after} ORDER BY seq"
            [(last,)] = self._ask(part, f"SELECT max(seq) FROM ({following} LIMIT {_PAGE_CELLS // (width + 16)})")
            if last is None:
                return
            yield f"{rows} AND seq > {after} AND seq <= {last}"
            after = last

    def _ask(self, part: Chosen, query: str) -> list[Any]:
        with self._database.cursor() as db:
            return part.ask(db, query)

    def _table(self, query: str, values: dict[str, Any] | None = None, relations: Relations | None = None) -> pa.Table:
        with self._database.cursor(relations) as db:
            return db.sql(query, params=values or None).to_arrow_table()

    def _change(self, work: Callable[..., Any], *arguments: Any) -> Any:
        return self._writer.submit(partial(work, self._database, *arguments)).result()


def _among(span: Span, upto: int, arrived_by: int = FOREVER) -> str:
    return f"{within('timestamp', [span])} AND seq <= {upto} AND arrived <= {arrived_by}"
