"""Which saves of a source's walk are kept, for late data to go back to."""

from driftline.domain.sources import Source
from driftline.domain.times import DAY, FOREVER
from driftline.store.state import State

AGES = (4 * DAY, 16 * DAY, 64 * DAY)
"""Up to each of these ages, four saves are kept."""

LIVE = FOREVER
"""The time under which the live walk is saved while history is judged again. Nothing ever goes back to it."""


def load(state: State, source: Source, time: int) -> bytes | None:
    saved: bytes | None = state.checkpoints.at(source, [time]).get(time)
    return saved


def latest(state: State, source: Source, back: int) -> int:
    """The time of the last save that is no later than `back`."""
    return max((time for time in _times(state, source) if time <= back), default=-FOREVER)


def save(state: State, source: Source, resumed_at: int, saves: dict[int, bytes | None]) -> None:
    """Keeps the last three saves, and ever fewer of the older ones."""
    state.checkpoints.clear(source, (resumed_at + 1, LIVE))
    state.checkpoints.put(source, saves)
    times = _times(state, source)
    kept: dict[tuple[int, int], int] = {}
    for time in times:
        reach = next((age for age in AGES if times[-1] - time <= age), 0)
        if reach:
            kept.setdefault((reach, time // (reach // 4)), time)
    state.checkpoints.remove(source, set(times[:-3]) - set(kept.values()))


def _times(state: State, source: Source) -> list[int]:
    return [time for time in state.checkpoints.times(source) if time != LIVE]
