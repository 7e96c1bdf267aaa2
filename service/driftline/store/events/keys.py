"""Remembers the keys of requests for a week, so that a repeated request stores nothing."""

import pyarrow as pa

from driftline.store.events.database import Transaction
from driftline.store.events.writes import Write


def first_times(db: Transaction, writes: list[Write]) -> list[list[bool]]:
    """For each share of each write, whether it has not come before."""
    keys = [[key and f"{write.kind}/{write.model}/{key}" for _, key in write.each_share()] for write in writes]
    given = [key for own in keys for key in own if key]
    seen = db.known_keys(given, max(write.arrived for write in writes)) if given else set()
    fresh, remembered = [], []
    for write, own in zip(writes, keys, strict=True):
        tables, firsts = db.models.get(write.model or ""), []
        for key in own:
            firsts.append(key not in seen)
            if key and key not in seen:
                seen.add(key)
                remembered.append({"key": key, "model": tables.id if tables else 0, "arrived": write.arrived})
        fresh.append(firsts)
    if remembered:
        db.record("requests", pa.Table.from_pylist(remembered))
    return fresh
