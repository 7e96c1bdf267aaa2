"""This replica among the others: which work falls to it, and the leases under which any work is done.

Shares only spread the load. Replicas may disagree about them for a moment, and it is the leases that keep two from
doing the same work. On SQLite there is one process, whose share is everything, and nothing is stored.
"""

import contextlib
import os
import secrets
import socket
import threading
import time
import zlib
from collections.abc import Iterator, Sequence
from typing import TypeVar

import structlog

from driftline.store.errors import StoreUnavailable
from driftline.store.state.leases import Lease
from driftline.store.state.store import StateStore

log = structlog.get_logger()

T = TypeVar("T")

_RENEW_EVERY = 2
_ASK_EVERY = 0.1
_HUNG_AFTER = 1800
"""Seconds without a write, after which a lease is left to run out although its replica lives."""


class Membership:
    def __init__(self, state: StateStore) -> None:
        self._state, self._name = state, f"{socket.gethostname()}/{os.getpid()}/{secrets.token_hex(4)}"
        self._replicas = [self._name]
        self._held: set[Lease] = set()
        self._joined = self._leaving = self._closed = False
        self._wake = threading.Event()
        self._keeper = threading.Thread(target=self._keep, name="leases", daemon=True)
        if state.shared:
            self._keeper.start()

    def join(self) -> None:
        """From now on the others leave this replica its share."""
        self._joined = True
        self.look_around()

    def leave(self) -> None:
        """Hands its share over. Work under way keeps its leases. Safe in a signal handler."""
        self._leaving = True
        self._wake.set()

    def close(self) -> None:
        self._closed = True
        self.leave()
        if self._state.shared:
            self._keeper.join()

    def share(self, of: Sequence[T]) -> Sequence[T]:
        replicas = self._replicas
        return of[replicas.index(self._name) :: len(replicas)]

    def is_mine(self, duty: str) -> bool:
        replicas = self._replicas
        return replicas[zlib.crc32(duty.encode()) % len(replicas)] == self._name

    def holds(self, name: str) -> bool:
        return self._own(name) is not None

    @contextlib.contextmanager
    def holding(self, name: str, wait: bool = True) -> Iterator[Lease | None]:
        """None if it is taken, and is not to be waited for. A lease that the caller holds already is given again."""
        if held := self._own(name):
            yield held
            return
        while (lease := self.take(name)) is None and wait:
            if self._leaving:
                raise StoreUnavailable(f"this replica is stopping, and another is at work on {name}")
            time.sleep(_ASK_EVERY)
        try:
            with self.fenced(lease):
                yield lease
        finally:
            self.give_back(lease)

    def take(self, name: str) -> Lease | None:
        if not self._state.shared:
            return Lease(name, "")
        with self._state.write() as state:
            lease = state.leases.take(name, f"{self._name}/{secrets.token_hex(8)}")
        if lease:
            self._held.add(lease)
        return lease

    @contextlib.contextmanager
    def fenced(self, lease: Lease | None) -> Iterator[None]:
        held = self._state.held
        before = held.set((*held.get(), lease) if lease and self._state.shared else held.get())
        try:
            yield
        finally:
            held.reset(before)

    def give_back(self, lease: Lease | None) -> None:
        if lease and self._state.shared:
            self._held.discard(lease)
            with contextlib.suppress(StoreUnavailable), self._state.write() as state:  # Or else it runs out.
                state.leases.give_back(lease)

    def look_around(self) -> None:
        """Renews this replica's leases, and learns who else is there."""
        busy = [lease.token for lease in self._held.copy() if time.monotonic() - lease.used_at < _HUNG_AFTER]
        if not self._state.shared or not (busy or self._joined):
            return
        with self._state.write() as state:
            state.leases.renew(busy)
            (state.leases.attend if self._joined and not self._leaving else state.leases.depart)(self._name)
            state.leases.end_frozen_sessions()
            replicas = sorted({self._name, *state.leases.replicas()})
        if replicas != self._replicas:
            log.info("work shared out", replicas=len(replicas))
        self._replicas = replicas

    def _own(self, name: str) -> Lease | None:
        return next((lease for lease in self._state.held.get() if lease.name == name), None)

    def _keep(self) -> None:
        last = False
        while not last:
            if self._wake.wait(_RENEW_EVERY):
                self._wake.clear()
            last = self._closed
            try:
                self.look_around()
            except Exception as error:
                log.warning("leases not renewed", reason=str(error))
