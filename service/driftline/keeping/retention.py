"""Removes what has grown too old."""

from threading import Event

from driftline.core import Driftline
from driftline.times import DAY, micros

MESSAGES_KEPT = 30 * DAY


def upkeep(core: Driftline, stopping: Event) -> None:
    with core.state.write() as state:
        state.keeping.expire_messages(micros(core.clock()) - MESSAGES_KEPT)
