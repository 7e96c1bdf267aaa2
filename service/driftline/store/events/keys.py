"""Remembers the keys of requests for a week, so that a repeated request stores nothing."""

from functools import partial

import numpy as np
import pyarrow as pa

from driftline.store.events import digests
from driftline.store.events.database import ModelTables
from driftline.store.events.index import Entries
from driftline.store.events.inserting import Inserter
from driftline.store.events.writes import Write
from driftline.times import DAY, HOUR

_KEPT = 7 * DAY


class RequestKeys:
    def __init__(self) -> None:
        self._swept_at = 0

    def first_times(self, inserter: Inserter, writes: list[Write], models: dict[str, ModelTables]) -> list[list[bool]]:
        """For each share of each write, whether it has not come before."""
        keys = [[key and f"{write.kind}/{write.model}/{key}" for _, key in write.each_share()] for write in writes]
        given = [key for own in keys for key in own if key]
        if not given:
            return [[True] * len(own) for own in keys]
        db, index, now = (
            inserter.appender.db,
            inserter.database.lookups.index("requests"),
            max(write.arrived for write in writes),
        )
        if now - self._swept_at > HOUR:
            self._swept_at = now
            if db.execute("DELETE FROM requests WHERE arrived < ?", [now - _KEPT]).fetchall() != [(0,)]:
                inserter.once_committed.append(partial(inserter.database.lookups.forget_index, "requests"))
        hashes, seen = digests.of_bytes(key.encode() for key in given), set()
        if len(times := index.find(hashes).seqs):
            query = "SELECT key FROM requests WHERE arrived BETWEEN ? AND ? AND key IN (SELECT unnest(?))"
            found = db.execute(query, [max(int(times.min()), now - _KEPT), int(times.max()), given]).fetchall()
            seen = {key for (key,) in found}
        fresh, remembered = [], []
        for write, own in zip(writes, keys, strict=True):
            tables, firsts = models.get(write.model or ""), []
            for key in own:
                firsts.append(key not in seen)
                if key and key not in seen:
                    seen.add(key)
                    remembered.append({"key": key, "model": tables.id if tables else 0, "arrived": write.arrived})
            fresh.append(firsts)
        if remembered:
            rows = pa.Table.from_pylist(remembered)
            inserter.appender.append("requests", rows)
            hashes = digests.of_texts(rows["key"])
            entries = Entries(hashes, rows["arrived"].to_numpy(), np.zeros_like(hashes))
            inserter.once_committed.append(partial(index.add, entries))
        return fresh
