"""Which replica is at work on what. A lease goes by PostgreSQL's clock, so the replicas' own may differ."""

import time
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import BigInteger, Column, Connection, Table, Text, case, cast, delete, func, select, text, update
from sqlalchemy.dialects.postgresql import insert

from driftline.domain.times import SECOND
from driftline.store.errors import StoreUnavailable
from driftline.store.state.tables import metadata
from driftline.store.state.types import Json, upsert

LEASE_SECONDS = 15
_REPLICA = "replica:"

leases = Table(
    "leases",
    metadata,
    Column("name", Text, primary_key=True),
    Column("token", Text),  # new each time that it is taken, and null once it is given back
    Column("expires", BigInteger, nullable=False),
    Column("note", Json),  # from the last holder to the next
)

_now = cast(func.extract("epoch", func.clock_timestamp()) * SECOND, BigInteger)


class LeaseLost(StoreUnavailable):
    """Another replica has taken the work over. Nothing of this transaction was stored."""


@dataclass(eq=False)
class Lease:
    name: str
    token: str
    note: Any = None
    used_at: float = field(default_factory=time.monotonic)


@dataclass(frozen=True)
class Leases:
    _connection: Connection

    def take(self, name: str, token: str) -> Lease | None:
        """Never waits. A holder that did not give it back may have left work half done, so its note is dropped."""
        run, ours = self._connection.execute, {"token": token, "expires": _now + LEASE_SECONDS * SECOND}
        free = select(leases.c.name).where(leases.c.name == name, leases.c.expires < _now)
        taking = update(leases).where(leases.c.name.in_(free.with_for_update(skip_locked=True)))
        taken = run(
            taking.values(**ours, note=case((leases.c.token.is_(None), leases.c.note))).returning(leases.c.note)
        )
        row = taken.first()
        if row is None and not run(select(leases.c.name).where(leases.c.name == name)).first():
            row = run(
                insert(leases).values(name=name, **ours).on_conflict_do_nothing().returning(leases.c.note)
            ).first()
        return None if row is None else Lease(name, token, row.note)

    def confirm(self, lease: Lease) -> None:
        """Its row stays locked to the end of the transaction, so nobody can take it over between check and commit."""
        if not self._change(lease, expires=_now + LEASE_SECONDS * SECOND):
            raise LeaseLost(f"another replica has taken over {lease.name}")
        lease.used_at = time.monotonic()

    def give_back(self, lease: Lease) -> None:
        if lease.note is None:
            self._connection.execute(delete(leases).filter_by(name=lease.name, token=lease.token))
        else:
            self._change(lease, token=None, expires=0, note=lease.note)

    def renew(self, tokens: Collection[str]) -> None:
        held = select(leases.c.name).where(leases.c.token.in_(tokens)).with_for_update(skip_locked=True)
        renewal = update(leases).where(leases.c.name.in_(held)).values(expires=_now + LEASE_SECONDS * SECOND)
        self._connection.execute(renewal)

    def notes(self) -> dict[str, Any]:
        """Without those of holders that have died."""
        standing = leases.c.token.is_(None) | (leases.c.expires >= _now)
        return dict(self._connection.execute(select(leases.c.name, leases.c.note).where(standing)).all())

    def attend(self, replica: str) -> None:
        present = {"name": _REPLICA + replica, "expires": _now + LEASE_SECONDS * SECOND}
        self._connection.execute(upsert(self._connection, leases).values(present))

    def depart(self, replica: str) -> None:
        self._connection.execute(delete(leases).where(leases.c.name == _REPLICA + replica))

    def replicas(self) -> list[str]:
        """Those that are alive. The others are forgotten."""
        run, all_ = self._connection.execute, select(leases.c.name).where(leases.c.name.startswith(_REPLICA))
        dead = all_.where(leases.c.expires < _now).with_for_update(skip_locked=True)
        run(delete(leases).where(leases.c.name.in_(dead)))
        return [name.removeprefix(_REPLICA) for name in run(all_.where(leases.c.expires >= _now)).scalars()]

    def end_frozen_sessions(self) -> None:
        """PostgreSQL's timeouts miss a client that froze part of the way through a batch of statements."""
        frozen = """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
            WHERE datname = current_database() AND usename = current_user AND application_name = 'driftline'
                AND state = 'active' AND wait_event_type = 'Client' AND backend_xid IS NOT NULL
                AND query_start < clock_timestamp() - make_interval(secs => :seconds)"""
        self._connection.execute(text(frozen), {"seconds": LEASE_SECONDS})

    def _change(self, lease: Lease, **values: Any) -> bool:
        ours = update(leases).filter_by(name=lease.name, token=lease.token)
        return bool(self._connection.execute(ours.values(values)).rowcount)
