"""An uncompressed copy of a few columns of a table, for finding rows that are scattered over a model's history.

DuckDB reads whole blocks of each row group that it takes a row from, so late labels could cost as much as a scan. Only
a table that is read so has a copy. Like the index, it lies in unlinked files and can always be made again.
"""

import threading
from collections.abc import Callable, Iterable
from pathlib import Path

import pyarrow as pa

from driftline.domain.times import FOREVER
from driftline.store.events.digests import Numbers, locate
from driftline.store.events.embedded import memory


class ColumnCopy:
    def __init__(self, columns: list[str], folder: Path) -> None:
        self.columns, self._folder = columns, folder
        self.last = -FOREVER
        """The number of its last row."""
        self._parts: list[tuple[pa.RecordBatch, pa.Buffer]] = []
        self._lock = threading.Lock()

    def extend(self, rows_after: Callable[[int], Iterable[pa.Table]]) -> None:
        with self._lock:
            for rows in rows_after(self.last):
                [batch] = rows.to_batches()
                file = memory.mapped([batch.serialize()], self._folder)
                self._parts.append((pa.ipc.read_record_batch(file, batch.schema), file))
                self.last = batch["seq"][-1].as_py()

    def take(self, seqs: Numbers) -> list[pa.Table]:
        """The rows with these sorted numbers."""
        taken = []
        for batch, file in list(self._parts):
            stored = batch["seq"].to_numpy()
            places, found = locate(stored, seqs[slice(*seqs.searchsorted([stored[0], stored[-1] + 1]))])
            taken.append(pa.Table.from_batches([batch.take(places[found])]))
            memory.release_mapped(file)
        return taken
