"""Settings, progress, summaries, series, alerts and the outbox, in SQL."""

from driftline.store.state.crew import Crew
from driftline.store.state.outbox import Delivery
from driftline.store.state.store import State, StateStore

__all__ = ["Crew", "Delivery", "State", "StateStore"]
