"""Small posts to one model wait for the commit before theirs, and are then read and stored as one batch."""

import asyncio
from dataclasses import dataclass

import structlog

from driftline.api.service import Service
from driftline.domain.rows import Kind
from driftline.domain.times import micros
from driftline.ingest.together import read_together
from driftline.store.errors import StoreUnavailable
from driftline.store.events import Receipt, Share, Write

log = structlog.get_logger()

_GROUP_BYTES = 1 << 20
_PAUSES, _PAUSE_SECONDS = 5, 0.002


@dataclass(slots=True)
class _Post:
    body: bytes
    key: str | None
    answer: asyncio.Future[Receipt | None]


class Gatherer:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._waiting: dict[tuple[Kind, str], tuple[list[_Post], asyncio.Task[None]]] = {}

    def store(self, kind: Kind, model: str, body: bytes, key: str | None) -> asyncio.Future[Receipt | None]:
        """Done once the rows are durable. None means that nothing was stored, and the body must be read alone."""
        loop = asyncio.get_running_loop()
        if (kind, model) not in self._waiting:
            posts: list[_Post] = []
            self._waiting[kind, model] = (posts, loop.create_task(self._serve(kind, model, posts)))
        post = _Post(body, key, loop.create_future())
        self._waiting[kind, model][0].append(post)
        return post.answer

    async def _serve(self, kind: Kind, model: str, waiting: list[_Post]) -> None:
        try:
            while waiting:
                posts = _first(waiting)
                try:
                    await self._store(kind, model, posts)
                except Exception:
                    log.exception("small posts could not be read together")
                for post in posts:
                    if not post.answer.done():
                        post.answer.set_result(None)
                await _stragglers(waiting, len(waiting) + len(posts))
        finally:
            del self._waiting[kind, model]

    async def _store(self, kind: Kind, model: str, posts: list[_Post]) -> None:
        core = self._service.core
        bodies, dialect = [post.body for post in posts], core.settings(model).dialect
        # Not in the parsers' threads, where large uploads would hold it up.
        tables = await asyncio.to_thread(read_together, bodies, kind, dialect, core.clock())
        stored = []
        for table, sizes in tables:
            shares = [Share(rows, posts[place].key) for place, rows in sizes.items()]
            stored.append(core.events.write(Write(kind, model, table, micros(core.clock()), shares=shares)))
        for (_, sizes), commit in zip(tables, stored, strict=True):
            try:
                receipt = await asyncio.wrap_future(commit)
            except StoreUnavailable as error:  # Trying each alone would only make them all wait again.
                for place in sizes:
                    if not posts[place].answer.cancelled():
                        posts[place].answer.set_exception(StoreUnavailable(str(error)))
                continue
            except Exception:  # Nothing was stored. Alone, each learns of the fault, and whether it is its own.
                continue
            self._service.count(model, kind, accepted=receipt.accepted, duplicate=receipt.duplicates, refused=0)
            for (place, rows), accepted in zip(sizes.items(), receipt.by_share, strict=True):
                if not posts[place].answer.cancelled():
                    posts[place].answer.set_result(Receipt(accepted, rows - accepted))


def _first(waiting: list[_Post]) -> list[_Post]:
    size = 0
    count = sum((size := size + len(post.body)) <= _GROUP_BYTES for post in waiting)
    posts, waiting[:] = waiting[:count], waiting[count:]
    return posts


async def _stragglers(waiting: list[_Post], senders: int) -> None:
    """Senders that were just answered are about to post again. A lone one is never kept waiting."""
    for _ in range(_PAUSES if senders > 1 else 0):
        before = len(waiting)
        await asyncio.sleep(_PAUSE_SECONDS)
        if len(waiting) >= senders or len(waiting) == before:
            return
