"""Finds a table's rows by the hash of their id, at a cost that hardly grows with the table.

DuckDB's own index slows every insert and lives in memory. This one is a few sorted runs, which merge as they grow.
Large runs lie in unlinked files, where the kernel can page them out. Nothing of it is kept: it is read from the table
when first needed, so no crash can leave the two at odds.
"""

import contextlib
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from driftline.domain.times import FOREVER
from driftline.store.events.digests import Digests, Numbers, ranges
from driftline.store.events.embedded import memory

LONGEST_RUN = 1 << 21
_PLACE = np.uint64(LONGEST_RUN - 1)
_MOST_IN_MEMORY = 1 << 15
_MANY = 32  # The kernel maps many pages at a touch, so this many scattered rows bring in most of a run.


class Entries(NamedTuple):
    hashes: Digests
    seqs: Numbers
    marks: Digests
    """What tells a row from others with its id."""
    span: tuple[int, int] = (-FOREVER, FOREVER)
    """The first and last of the rows' timestamps."""

    def only(self, rows: slice) -> "Entries":
        return Entries(self.hashes[rows], self.seqs[rows], self.marks[rows], self.span)


@dataclass(frozen=True)
class _Run:
    keys: Digests
    """Sorted. Each is the upper bits of a hash, and then the row's place in the other two arrays."""
    seqs: Numbers
    marks: Digests
    span: tuple[int, int]
    mapped: bool = False

    def release(self) -> None:
        if self.mapped:
            memory.release_mapped(self.keys.ctypes.data, 3 * self.keys.nbytes)


class IdIndex:
    """May give a few rows too many, whose hashes only begin alike, but never too few."""

    def __init__(self, stored: Callable[[], Iterable[Entries]], folder: Path | None) -> None:
        self._stored, self._folder = stored, folder
        self._runs: list[_Run] | None = None
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return sum(len(run.keys) for run in self._loaded())

    def add(self, entries: Entries) -> None:
        """For rows that have been committed."""
        with self._lock:
            if self._runs is not None:
                self._runs = self._grown(self._runs, entries)

    def find(self, hashes: Digests, span: tuple[int, int] = (-FOREVER, FOREVER)) -> Entries:
        """The rows with these hashes. With a `span`, those whose timestamps lie outside it may be left out."""
        wanted = np.sort(hashes & ~_PLACE)
        wanted = np.concatenate([wanted[:1], wanted[1:][wanted[1:] != wanted[:-1]]])
        found: list[tuple[Any, ...]] = [(wanted[:0], np.zeros(0, np.int64), wanted[:0])]
        for run in self._loaded():
            if run.span[0] > span[1] or run.span[1] < span[0]:
                continue
            starts = run.keys.searchsorted(wanted)
            hit = run.keys.take(starts, mode="clip") ^ wanted <= _PLACE
            if hit.any():
                starts = starts[hit]
                counts = run.keys.searchsorted(wanted[hit] | _PLACE, "right") - starts
                keys = run.keys[ranges(starts, counts)]
                places = (keys & _PLACE).astype(np.intp)
                found.append((keys & ~_PLACE, run.seqs[places], run.marks[places]))
                if len(keys) > _MANY:
                    run.release()
        return Entries(*(np.concatenate(parts) for parts in zip(*found, strict=True)))  # type: ignore[arg-type]

    def release(self) -> None:
        for run in self._runs or ():
            run.release()

    def _loaded(self) -> list[_Run]:
        with self._lock:
            if self._runs is None:
                runs: list[_Run] = []
                for entries in self._stored():
                    runs = self._grown(runs, entries)
                self._runs = runs
            return self._runs

    def _grown(self, runs: list[_Run], entries: Entries) -> list[_Run]:
        runs = list(runs)
        for start in range(0, len(entries.hashes), LONGEST_RUN):
            hashes, seqs, marks = entries.only(slice(start, start + LONGEST_RUN))[:3]
            run = _Run(np.sort(hashes & ~_PLACE | np.arange(len(hashes), dtype=np.uint64)), seqs, marks, entries.span)
            while runs and len(runs[-1].keys) < min(3 * len(run.keys), LONGEST_RUN - len(run.keys)):
                run = _merged(runs.pop(), run)
            if self._folder and len(run.keys) > _MOST_IN_MEMORY:
                with contextlib.suppress(OSError):  # On a full disk it stays in memory.
                    run = _on_disk(run, self._folder)
            runs.append(run)
        return runs


def _merged(old: _Run, new: _Run) -> _Run:
    keys = np.concatenate([old.keys, new.keys + np.uint64(len(old.keys))])
    keys.sort(kind="stable")  # which finds the two sorted halves
    span = (min(old.span[0], new.span[0]), max(old.span[1], new.span[1]))
    return _Run(keys, np.concatenate([old.seqs, new.seqs]), np.concatenate([old.marks, new.marks]), span)


def _on_disk(run: _Run, folder: Path) -> _Run:
    with NamedTemporaryFile(dir=folder) as file:
        file.writelines(array.data for array in (run.keys, run.seqs, run.marks))
        file.flush()
        with pa.memory_map(file.name) as mapped:  # Unlike Python's own maps, Arrow's hold no file descriptor.
            keys, seqs, marks = np.frombuffer(mapped.read_buffer(), np.uint64).reshape(3, -1)
    return replace(run, keys=keys, seqs=seqs.view(np.int64), marks=marks, mapped=True)
