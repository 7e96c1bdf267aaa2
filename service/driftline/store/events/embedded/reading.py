"""Turns scans into DuckDB's queries."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pyarrow as pa

from driftline.store.events.database import ALWAYS, Reader
from driftline.store.events.digests import Digests
from driftline.store.events.embedded.file import File, Relations, name_of
from driftline.store.events.queries import Columns, Scan, Span, named


def query_for(scan: Scan, columns: Columns) -> str:
    return f"SELECT {', '.join(named(columns).values())} FROM {name_of(scan)} WHERE {scan.condition}"


def relations_for(scan: Scan) -> Relations:
    return {name: pa.table({"v": values}) for name, values in scan.sets.items()}


class Reading(Reader):
    file: File

    @abstractmethod
    def _run(self, query: str, relations: Relations) -> pa.Table: ...

    def select(self, scan: Scan, columns: Columns, tail: str = "") -> pa.Table:
        return self._run(f"{query_for(scan, columns)} {tail}", relations_for(scan)).rename_columns([*named(columns)])

    def matching(
        self, scan: Scan, columns: Columns, hashes: Digests, span: Span = ALWAYS, marks: Digests | None = None
    ) -> pa.Table | None:
        found = self.file.lookups.index(name_of(scan)).find(hashes, span)
        seqs: Any = found.seqs[np.isin(found.marks, marks)] if marks is not None and len(found.seqs) else found.seqs
        return self.select(scan.among("seq", seqs), columns) if len(seqs) else None
