"""Remembers that a database server hangs, so that requests are refused at once instead of each waiting for it."""

import threading
from collections.abc import Callable


class Watchdog:
    def __init__(self, times_out: Callable[[], bool]) -> None:
        """`times_out` tries a new connection. A refusal is quick, and so no hang."""
        self._times_out, self._hung = times_out, False
        self._probing = threading.Lock()

    def is_hung(self) -> bool:
        """Never waits. While the server hangs, asking starts a probe, and that notices when it is back."""
        if self._hung and not self._probing.locked():
            threading.Thread(target=self.probe, name="store-watchdog", daemon=True).start()
        return self._hung

    def note_hung(self) -> None:
        self._hung = True

    def probe(self) -> None:
        """Does nothing if another thread is probing."""
        if self._probing.acquire(blocking=False):
            try:
                self._hung = self._times_out()
            finally:
                self._probing.release()
