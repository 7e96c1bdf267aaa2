"""Remembers the idempotency keys of requests for a week, so that a repeated request stores no row twice.

A request that had rows refused is remembered with the numbers of the rows that were taken. When it comes again after
a change of settings, the other rows can get in.
"""

import base64
import zlib
from collections import defaultdict
from typing import Any

import numpy as np
import pyarrow as pa

from driftline.store.events.database import Transaction
from driftline.store.events.digests import Numbers
from driftline.store.events.queries import Mask
from driftline.store.events.writes import Write

_REQUEST = pa.schema({"key": pa.string(), "model": pa.int64(), "arrived": pa.int64(), "taken": pa.string()})


def unseen_rows(tx: Transaction, writes: list[Write]) -> list[Mask | None]:
    """For each write, the rows that no earlier request with the same key stored; None if it only repeats one."""
    keys = [[key and f"{write.kind}/{write.model}/{key}" for _, key in write.each_share()] for write in writes]
    given = [key for own in keys for key in own if key]
    earlier: defaultdict[str, list[str | None]] = defaultdict(list)
    for known, taken in tx.known_keys(given, max(write.arrived for write in writes)) if given else ():
        earlier[known].append(taken)

    unseen: list[Mask | None] = []
    records: list[dict[str, Any]] = []
    for write, own in zip(writes, keys, strict=True):
        tables = tx.models.get(write.model or "")
        fresh, repeats, end = np.ones(write.table.num_rows, bool), 0, 0
        for share, key in zip(write.each_share(), own, strict=True):
            start, end = end, end + share.rows
            if not key:
                continue
            if earlier[key]:
                fresh[start:end] = _not_taken(_numbers(write, share.rows), earlier[key])
                if not fresh[start:end].any():
                    repeats += 1
                    continue
            # A reference is corrected by a new upload, so its parts count as whole.
            partly = write.refused and not write.part
            taken = _packed(_numbers(write, share.rows)[fresh[start:end]]) if partly else None
            earlier[key].append(taken)
            records.append({"key": key, "model": tables.id if tables else 0, "arrived": write.arrived, "taken": taken})
        unseen.append(None if repeats == len(own) else fresh)
    if records:
        tx.record("requests", pa.Table.from_pylist(records, _REQUEST))
    return unseen


def _numbers(write: Write, rows: int) -> Numbers:
    return np.asarray(write.row_numbers or range(1, rows + 1), np.int64)


def _not_taken(numbers: Numbers, records: list[str | None]) -> Mask:
    """A record of None stands for every row."""
    if None in records:
        return np.zeros(len(numbers), bool)
    return ~np.isin(numbers, np.concatenate([_unpacked(taken) for taken in records if taken is not None]))


def _packed(numbers: Numbers) -> str:
    """A compressed bitmap, as text.

    >>> _unpacked(_packed(np.array([1, 9, 9]))).tolist()
    [1, 9]
    """
    return base64.b64encode(zlib.compress(np.packbits(np.bincount(numbers) > 0).tobytes())).decode()


def _unpacked(text: str) -> Numbers:
    return np.flatnonzero(np.unpackbits(np.frombuffer(zlib.decompress(base64.b64decode(text)), np.uint8)))
