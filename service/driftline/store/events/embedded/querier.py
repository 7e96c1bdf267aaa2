"""Turns scans into DuckDB's queries."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from driftline.store.events.database import Querier
from driftline.store.events.digests import Digests, Numbers, locate
from driftline.store.events.embedded.file import File, Relations, name_of
from driftline.store.events.queries import ALWAYS, Columns, Scan, Span, named, taken

_LOOKUP_BYTES_KEPT = 4 << 20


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
        found = self.file.cache.index(name_of(scan)).find(hashes, span)
        order = np.unique(found.seqs, return_index=True)[1]  # An index that was read during a commit has rows twice.
        if marks is not None and len(order):
            order = order[np.isin(found.marks[order], marks)]
        if not len(order):
            return None
        # The hashes come from the index. DuckDB cannot compress them, so they are its slowest numbers to read.
        seqs, hashes = found.seqs[order], found.hashes[order]
        rows = self._rows_at(scan, seqs, list(dict.fromkeys(["seq", *(c for c in columns if c != "id_hash")])))
        if len(rows) < len(seqs):  # Some have been removed just now.
            hashes = hashes[seqs.searchsorted(rows["seq"].to_numpy())]
        return rows.append_column("id_hash", pa.array(hashes)).select(columns)

    def _rows_at(self, scan: Scan, seqs: Numbers, columns: list[str]) -> pa.Table:
        """The rows with these sorted numbers, from memory if all of them are there."""
        cache = self.file.cache
        recent, (model, last) = cache.recent.get(name_of(scan)), cache.last_lookup.get(scan.table, (None, None))
        for held in (recent and recent.rows, last if model == scan.model else None):
            if held:
                places, found = locate(held["seq"].to_numpy(), seqs)
                if found.all() and set(columns) <= set(held.column_names):
                    return taken(held.select(columns), places)
        rows = self.select(scan.among("seq", seqs), columns).sort_by("seq")
        if rows.nbytes <= _LOOKUP_BYTES_KEPT:
            cache.last_lookup[scan.table] = scan.model, rows
        return rows

    def _query(self, scan: Scan, columns: Columns) -> str:
        return f"SELECT {', '.join(named(columns).values())} FROM {name_of(scan)} WHERE {self.condition(scan)}"
