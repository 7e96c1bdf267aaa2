"""The event store's database on ClickHouse, for several processes at once.

ClickHouse holds the rows, and has no transactions. The state store holds a ledger that says which of them count.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import closing
from importlib.util import find_spec
from typing import cast

from driftline.store.errors import StoreUnavailable
from driftline.store.events import EventStore
from driftline.store.events.embedded.database import Embedded
from driftline.store.state import StateStore


def open_events(url: str, state: StateStore) -> EventStore:
    """Close it before the state store."""
    _require_driver()
    from driftline.store.clickhouse.database import ClickHouse

    return EventStore(ClickHouse(url, state))


def move_in(
    events: EventStore, state: StateStore, url: str, target_state: StateStore, progress: Callable[[int, int], None]
) -> Counter[str] | None:
    """Copies an embedded install's two stores. See `Migration.run`."""
    _require_driver()
    from driftline.store.clickhouse.database import ClickHouse
    from driftline.store.clickhouse.migration import Migration

    with closing(ClickHouse(url, target_state, moving_in=True)) as target:
        return Migration(cast(Embedded, events.database), state, target, target_state).run(progress)


def _require_driver() -> None:
    if not find_spec("clickhouse_driver"):
        raise StoreUnavailable("ClickHouse needs an extra: pip install -e '.[clickhouse]' in Driftline's folder")
