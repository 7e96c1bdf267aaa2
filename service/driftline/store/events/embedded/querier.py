"""Turns scans into DuckDB's queries."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from driftline.store.events.database import Querier
from driftline.store.events.digests import Digests, Numbers, locate
from driftline.store.events.embedded.file import File, Relations, name_of
from driftline.store.events.queries import ALWAYS, Columns, Scan, Span, named, taken

_LOOKUP_CELLS_KEPT = 500_000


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
        found = index.find(hashes, span)
        places = np.unique(found.seqs, return_index=True)[1]  # An index that was read during a commit has rows twice.
        if marks is not None and len(places):
            places = places[np.isin(found.marks[places], marks)]
        if not len(places):
            return None
        # The hashes come from the index. DuckDB cannot compress them, so they are its slowest numbers to read.
        seqs, hashes = found.seqs[places], found.hashes[places]
        rows = self._rows_at(scan, seqs, list(dict.fromkeys(["seq", *(c for c in columns if c != "id_hash")])))
        if len(rows) < len(seqs):  # Some have been removed just now.
            hashes = hashes[seqs.searchsorted(rows["seq"].to_numpy())]
        rows = rows.append_column("id_hash", pa.array(hashes))
        if marks is None and len(rows) * rows.num_columns <= _LOOKUP_CELLS_KEPT:
            cache.last_lookup[scan.table] = key, rows
        return rows.select(columns)

    def _rows_at(self, scan: Scan, seqs: Numbers, columns: list[str]) -> pa.Table:
        """The rows with these sorted numbers, from memory if all of them are there."""
        if (recent := self.file.cache.recent.get(name_of(scan))) and recent.has(columns):
            places, found = locate(recent.numbers("seq"), seqs)
            if found.all():
                return taken(recent.rows.select(columns), places)
        return self.select(scan.among("seq", seqs), columns).sort_by("seq")

    def _query(self, scan: Scan, columns: Columns) -> str:
        return f"SELECT {', '.join(named(columns).values())} FROM {name_of(scan)} WHERE {self.condition(scan)}"
