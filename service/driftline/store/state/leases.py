"""Which replica is at work on what. A lease goes by PostgreSQL's clock, so the replicas' own may differ."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import BigInteger, case, cast, delete, func, select, text, update
from sqlalchemy.dialects.postgresql import insert

from driftline.domain.times import SECOND
from driftline.store.errors import StoreUnavailable
from driftline.store.state.tables import leases
from driftline.store.state.types import Queries, upsert

LEASE_SECONDS = 15
_REPLICA = "replica:"

_now = cast(func.extract("epoch", func.clock_timestamp()) * SECOND, BigInteger)


class LeaseLost(StoreUnavailable):
    """Another replica has taken the work over. Nothing of this transaction was stored."""


@dataclass(eq=False)
class Lease:
    name: str
    token: str
    note: Any = None
    used_at: float = field(default_factory=time.monotonic)


class Leases(Queries):
    def take(self, name: str, token: str) -> Lease | None:
        """Never waits. A holder that did not give it back may have left work half done, so its note is dropped."""
        ours = {"token": token, "expires": _now + LEASE_SECONDS * SECOND}
        named = select(leases.c.name).where(leases.c.name == name)
        free = named.where(leases.c.expires < _now).with_for_update(skip_locked=True)
        kept_note = case((leases.c.token.is_(None), leases.c.note))
        taking = update(leases).where(leases.c.name.in_(free)).values(**ours, note=kept_note)
        row = self._run(taking.returning(leases.c.note)).first()
        if row is None and not self._run(named).first():
            adding = insert(leases).values(name=name, **ours).on_conflict_do_nothing()
            row = self._run(adding.returning(leases.c.note)).first()
        return None if row is None else Lease(name, token, row.note)

    def confirm(self, lease: Lease) -> None:
        """Its row stays locked to the end of the transaction, so nobody can take it over between check and commit."""
        if not self._change(lease, expires=_now + LEASE_SECONDS * SECOND):
            raise LeaseLost(f"another replica has taken over {lease.name}")
        lease.used_at = time.monotonic()

    def give_back(self, lease: Lease) -> None:
        if lease.note is None:
            self._run(delete(leases).filter_by(name=lease.name, token=lease.token))
        else:
            self._change(lease, token=None, expires=0, note=lease.note)

    def renew(self, tokens: Collection[str]) -> None:
        held = select(leases.c.name).where(leases.c.token.in_(tokens)).with_for_update(skip_locked=True)
        self._run(update(leases).where(leases.c.name.in_(held)).values(expires=_now + LEASE_SECONDS * SECOND))

    def notes(self) -> dict[str, Any]:
        """Without those of holders that have died."""
        standing = leases.c.token.is_(None) | (leases.c.expires >= _now)
        return dict(self._run(select(leases.c.name, leases.c.note).where(standing)).all())

    def attend(self, replica: str) -> None:
        present = {"name": _REPLICA + replica, "expires": _now + LEASE_SECONDS * SECOND}
        self._run(upsert("postgresql", leases).values(present))

    def depart(self, replica: str) -> None:
        self._run(delete(leases).where(leases.c.name == _REPLICA + replica))

    def replicas(self) -> list[str]:
        """Those that are alive. The others are forgotten."""
        all_ = select(leases.c.name).where(leases.c.name.startswith(_REPLICA))
        dead = all_.where(leases.c.expires < _now).with_for_update(skip_locked=True)
        self._run(delete(leases).where(leases.c.name.in_(dead)))
        return [name.removeprefix(_REPLICA) for name in self._run(all_.where(leases.c.expires >= _now)).scalars()]

    def end_frozen_sessions(self) -> None:
        """PostgreSQL's timeouts miss a client that froze part of the way through a batch of statements."""
        frozen = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE datname = current_database() AND usename = current_user AND application_name = 'driftline'
                AND state = 'active' AND wait_event_type = 'Client' AND backend_xid IS NOT NULL
                AND query_start < clock_timestamp() - make_interval(secs => :seconds)"""
        self._run(text(frozen), {"seconds": LEASE_SECONDS})

    def _change(self, lease: Lease, **values: Any) -> bool:
        ours = update(leases).filter_by(name=lease.name, token=lease.token)
        return bool(self._run(ours.values(values)).rowcount)
