"""Turns scans into DuckDB's queries."""

import contextlib
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from driftline.domain.times import FOREVER
from driftline.store.events.database import Querier
from driftline.store.events.digests import Digests, Numbers, locate
from driftline.store.events.embedded.file import ROW_GROUP, File, Relations, name_of
from driftline.store.events.queries import ALWAYS, Columns, Scan, Span, named, taken

_KNOWN = ("seq", "id_hash")
_LOOKUP_CELLS_KEPT = 500_000
_MANY_ROW_GROUPS = 32
_MOST_COPIED_COLUMNS = 16
_COPIED_AT_ONCE = 1 << 18


def _is_scattered(places: Numbers) -> bool:
    return bool(np.count_nonzero(np.diff(places // ROW_GROUP)) > _MANY_ROW_GROUPS)


def relations_for(scan: Scan) -> Relations:
    return {name: pa.table({"v": values}) for name, values in scan.sets.items()}


class EmbeddedQuerier(Querier):
    file: File

    @abstractmethod
    def _run(self, query: str, relations: Relations) -> pa.Table: ...

    def text(self, value: str) -> str:
        return f"decode(unhex('{value.encode().hex()}'))"

    def quotient(self, number: str, divisor: int) -> str:
        return f"({number}) // {divisor}"

    def digest(self, number: str) -> str:
        return f"md5_number_lower({number}::VARCHAR)"

    def select(self, scan: Scan, columns: Columns, tail: str = "") -> pa.Table:
        return self._run(f"{self._query(scan, columns)} {tail}", relations_for(scan)).rename_columns([*named(columns)])

    def matching(
        self, scan: Scan, columns: Sequence[str], hashes: Digests, span: Span = ALWAYS, marks: Digests | None = None
    ) -> pa.Table | None:
        cache = self.file.cache
        index = cache.index(name_of(scan))
        key = index.version, span, hashes.tobytes()
        last_key, last = cache.last_lookup.get(scan.table, (None, None))
        if last and key == last_key and set(columns) <= set(last.column_names):
            return last.select(columns)
        found, places = index.find(hashes, span)
        at = np.unique(found.seqs, return_index=True)[1]  # An index that was read during a commit has rows twice.
        if marks is not None and len(at):
            at = at[np.isin(found.marks[at], marks)]
        if not len(at):
            return None
        # The hashes come from the index. DuckDB cannot compress them, so they are its slowest numbers to read.
        seqs, hashes, stored = found.seqs[at], found.hashes[at], ["seq", *(c for c in columns if c not in _KNOWN)]
        rows = self._rows_at(scan, seqs, places[at], stored)
        if len(rows) < len(seqs):  # Some have been removed just now.
            hashes = hashes[seqs.searchsorted(rows["seq"].to_numpy())]
        rows = rows.append_column("id_hash", pa.array(hashes))
        if marks is None and len(rows) * rows.num_columns <= _LOOKUP_CELLS_KEPT:
            cache.last_lookup[scan.table] = key, rows
        return rows.select(columns)

    def _rows_at(self, scan: Scan, seqs: Numbers, places: Numbers, columns: list[str]) -> pa.Table:
        """The rows with these sorted numbers, which are at about these places in their table."""
        if (recent := self.file.cache.recent.get(name_of(scan))) and recent.has(columns):
            at, found = locate(recent.numbers("seq"), seqs)
            if found.all():
                return taken(recent.rows.select(columns), at)
        parts = []
        if "id" not in columns and len(columns) <= _MOST_COPIED_COLUMNS and _is_scattered(places):
            with contextlib.suppress(OSError):  # On a full disk, DuckDB answers.
                if copy := self.file.cache.copy(name_of(scan), columns):
                    if _is_scattered(places[seqs > copy.last]):
                        copy.extend(partial(self._rows_after, scan, copy.columns))
                    copied = seqs <= copy.last
                    parts, seqs = [part.select(columns) for part in copy.take(seqs[copied])], seqs[~copied]
        parts += [self.select(scan.among("seq", seqs), columns).sort_by("seq")] if len(seqs) else []
        return pa.concat_tables(parts).combine_chunks()

    def _rows_after(self, scan: Scan, columns: list[str], seq: int) -> Iterator[pa.Table]:
        return self.file.batches(self._query(scan.between(seq, FOREVER), columns), _COPIED_AT_ONCE)

    def _query(self, scan: Scan, columns: Columns) -> str:
        return f"SELECT {', '.join(named(columns).values())} FROM {name_of(scan)} WHERE {self.condition(scan)}"
