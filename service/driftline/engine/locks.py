"""Keeps two threads of this process from working on the same source. Between replicas, leases do that."""

import contextlib
import threading
from collections import Counter
from collections.abc import Iterator


class Locks:
    """A lock for each name. A thread may take one again that it already holds."""

    def __init__(self) -> None:
        self._released = threading.Condition()
        self._holders: dict[str, int] = {}
        self._waiting: Counter[str] = Counter()
        self._changes = 0

    @contextlib.contextmanager
    def holding(self, name: str, wait: bool = True) -> Iterator[bool]:
        """Without `wait`, it gives False if another thread holds the lock or is waiting for it."""
        if self._holders.get(name) == threading.get_ident():
            yield True
        elif not self._acquire(name, wait):
            yield False
        else:
            try:
                yield True
            finally:
                with self._released:
                    del self._holders[name]
                    self._released.notify_all()

    @contextlib.contextmanager
    def changing(self) -> Iterator[None]:
        """Marks a change that spans both stores. Any number may be under way at once."""
        with self._released:
            self._changes += 1
        try:
            yield
        finally:
            with self._released:
                self._changes -= 1
                self._released.notify_all()

    @contextlib.contextmanager
    def between_changes(self) -> Iterator[None]:
        """Waits until no change is under way, which holds nobody up. Then it keeps all locks as they are."""
        with self._released:
            self._released.wait_for(lambda: not self._changes)
            yield

    def wait_until_free(self) -> None:
        with self._released:
            self._released.wait_for(lambda: not self._holders)

    def _acquire(self, name: str, wait: bool) -> bool:
        with self._released:
            if not wait and (name in self._holders or name in self._waiting):
                return False
            self._waiting[name] += 1
            self._released.wait_for(lambda: name not in self._holders)
            self._waiting -= Counter([name])
            self._holders[name] = threading.get_ident()
            return True
