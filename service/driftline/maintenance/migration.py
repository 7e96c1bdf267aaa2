"""Moves an embedded install to ClickHouse and PostgreSQL. The data directory is only read."""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from driftline.config.schema import Storage
from driftline.maintenance.backup import EVENTS, STATE, opened
from driftline.store.clickhouse import move_in
from driftline.store.errors import CannotMove, StoreInUse, StoreUnavailable
from driftline.store.state import StateStore


def migrate(data_dir: Path, storage: Storage, progress: Callable[[int, int], None]) -> Counter[str] | None:
    """Gives each table's number of rows, or None if it has been moved already. `progress` gets rows done and in all."""
    if not (storage.events and storage.state):
        raise CannotMove("the config names no stores to move to; give it `storage.events` and `storage.state`")
    if not all((data_dir / name).is_file() for name in (EVENTS, STATE)):
        raise CannotMove(f"{data_dir} holds no Driftline data; give --data-dir")
    with ExitStack() as stack:
        try:
            source = stack.enter_context(opened(data_dir))  # Its lock also keeps the service from starting meanwhile.
        except StoreUnavailable as error:
            raise CannotMove(f"{error}; stop the service first" if isinstance(error, StoreInUse) else error) from None
        target = stack.enter_context(closing(StateStore(storage.state.get_secret_value())))
        return move_in(*source, storage.events.get_secret_value(), target, progress)
