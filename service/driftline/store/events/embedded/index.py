"""Finds a table's rows by the hash of their id, at a cost that hardly grows with the table.

A join would read every stored id. DuckDB's own index slows every insert and lives in memory. This one is a few sorted
runs, which merge as they grow. Large runs lie in unlinked files, where the kernel can page them out. Nothing of it is
stored: it is read from the table when first needed, so no crash can make the two disagree.
"""

import contextlib
import threading
from collections.abc import Callable, Iterable
from functools import reduce
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pyarrow as pa

from driftline.store.events.digests import Digests, Numbers, locate, ranges
from driftline.store.events.embedded import memory
from driftline.store.events.queries import ALWAYS, Span, in_parts

LONGEST_RUN = 1 << 21
_PLACE = np.uint64(LONGEST_RUN - 1)
_MOST_IN_MEMORY = 1 << 15
_MANY = 32  # The kernel maps many pages at a touch, so this many scattered rows bring in most of a run.


class Entries(NamedTuple):
    hashes: Digests
    seqs: Numbers
    marks: Digests
    """What tells a prediction from others with its id."""
    span: Span = ALWAYS
    """The first and last of the predictions' timestamps."""

    @classmethod
    def of(cls, rows: pa.Table) -> "Entries":
        """The rows have `id_hash` and `seq`; and if they are predictions, `mark` and `timestamp`."""
        hashes, seqs = rows["id_hash"].to_numpy(), rows["seq"].to_numpy()
        if "mark" not in rows.column_names:
            return cls(hashes, seqs, np.zeros_like(hashes))
        times = rows["timestamp"].to_numpy()
        return cls(hashes, seqs, rows["mark"].to_numpy(), (int(times.min()), int(times.max())))


class _Run(NamedTuple):
    keys: Digests
    """Sorted. Each is the upper bits of a hash, and then its place in `entries`."""
    entries: Digests
    """One row for each: its hash, number and mark."""
    span: Span
    file: pa.Buffer | None = None

    def write(self, file: IO[bytes]) -> None:
        file.writelines([self.keys.data, self.entries.data])


class IdIndex:
    def __init__(self, stored: Callable[[], Iterable[Entries]], folder: Path | None) -> None:
        self._stored, self._folder = stored, folder
        self._runs: list[_Run] | None = None
        self._lock = threading.Lock()
        self.version = object()
        """Replaced whenever rows have been added."""

    def add(self, entries: Entries) -> None:
        """For rows that have been committed."""
        with self._lock:
            if self._runs is not None:
                self._runs = self._grown(self._runs, entries)
            self.version = object()

    def find(self, hashes: Digests, span: Span = ALWAYS) -> tuple[Entries, Numbers]:
        """The rows with these hashes, and their places among all. Those outside the `span` may be left out."""
        hashes, found, places, end = np.sort(hashes), [np.zeros((0, 3), np.uint64)], [np.zeros(0, np.int64)], 0
        wanted = hashes & ~_PLACE
        wanted = np.concatenate([wanted[:1], wanted[1:][wanted[1:] != wanted[:-1]]])
        for run in self._loaded() if len(wanted) else ():
            start, end = end, end + len(run.keys)
            if run.span[0] > span[1] or run.span[1] < span[0]:
                continue
            starts = run.keys.searchsorted(wanted)
            hit = run.keys.take(starts, mode="clip") ^ wanted <= _PLACE
            if hit.any():
                starts = starts[hit]
                counts = run.keys.searchsorted(wanted[hit] | _PLACE, "right") - starts
                at = (run.keys[starts if (counts == 1).all() else ranges(starts, counts)] & _PLACE).view(np.int64)
                found.append(run.entries.take(at, axis=0))
                places.append(start + at)
                if len(at) > _MANY:
                    memory.release_mapped(run.file)
        rows = np.concatenate(found)
        exact = locate(hashes, rows[:, 0])[1]  # A key shows only that two hashes begin alike.
        return Entries(rows[exact, 0], rows[exact, 1].view(np.int64), rows[exact, 2]), np.concatenate(places)[exact]

    def release(self) -> None:
        for run in self._runs or ():
            memory.release_mapped(run.file)

    def _loaded(self) -> list[_Run]:
        with self._lock:
            if self._runs is None:
                self._runs = reduce(self._grown, self._stored(), list[_Run]())
            return self._runs

    def _grown(self, runs: list[_Run], new: Entries) -> list[_Run]:
        runs, rows = list(runs), np.column_stack([new.hashes, new.seqs.view(np.uint64), new.marks])
        for part in in_parts(rows, LONGEST_RUN):
            run = _Run(np.sort(part[:, 0] & ~_PLACE | np.arange(len(part), dtype=np.uint64)), part, new.span)
            while runs and len(runs[-1].keys) < min(3 * len(run.keys), LONGEST_RUN - len(run.keys)):
                run = _merged(runs.pop(), run)
            if self._folder and len(run.keys) > _MOST_IN_MEMORY:
                with contextlib.suppress(OSError):  # On a full disk it stays in memory.
                    file = memory.mapped(run.write, self._folder)
                    keys, entries = np.split(np.frombuffer(file, np.uint64), [len(run.keys)])
                    run = _Run(keys, entries.reshape(-1, 3), run.span, file)
            runs.append(run)
        return runs


def _merged(old: _Run, new: _Run) -> _Run:
    keys = np.concatenate([old.keys, new.keys + np.uint64(len(old.keys))])
    keys.sort(kind="stable")  # which finds the two sorted halves
    span = (min(old.span[0], new.span[0]), max(old.span[1], new.span[1]))
    return _Run(keys, np.concatenate([old.entries, new.entries]), span)
