"""Settings, progress, summaries, series, alerts and the outbox, in SQL."""

from driftline.store.state.membership import Membership
from driftline.store.state.outbox import Delivery
from driftline.store.state.store import State, StateStore

__all__ = ["Delivery", "Membership", "State", "StateStore"]
