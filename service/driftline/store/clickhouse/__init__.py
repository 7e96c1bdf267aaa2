"""The event store's database on ClickHouse, for several processes at once.

ClickHouse holds the rows, and has no transactions. The state store holds a ledger that says which of them count.
"""

from driftline.store.errors import StoreUnavailable
from driftline.store.events import EventStore
from driftline.store.state import StateStore


def open_events(url: str, state: StateStore, moving_in: bool = False) -> EventStore:
    """Close it before the state store. Only `driftline migrate` may open stores that it has not finished filling."""
    try:
        from driftline.store.clickhouse.database import ClickHouse
    except ImportError:
        raise StoreUnavailable("ClickHouse needs an extra: pip install 'driftline[clickhouse]'") from None
    return EventStore(ClickHouse(url, state, moving_in))
