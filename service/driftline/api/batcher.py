"""Small posts to one model wait for the commit before theirs, and are then read and stored as one batch."""

import asyncio
from dataclasses import dataclass
from itertools import accumulate

import structlog

from driftline.api.service import Service
from driftline.domain.rows import Kind
from driftline.domain.times import micros
from driftline.ingest.bodies import read_bodies
from driftline.ingest.limits import MIB
from driftline.store.errors import StoreUnavailable
from driftline.store.events import Receipt, Share, Write

log = structlog.get_logger()

_BATCH_BYTES = MIB  # the most that the bodies of one batch add up to
_PAUSES, _PAUSE_SECONDS = 5, 0.002  # how often, and how long, the next batch waits for more posts


@dataclass(slots=True)
class _Post:
    body: bytes
    key: str | None
    answer: asyncio.Future[Receipt | None]

    def finish(self, outcome: Receipt | Exception | None) -> None:
        if self.answer.done():  # It was answered, or its sender has gone.
            return
        if isinstance(outcome, Exception):
            self.answer.set_exception(outcome)
        else:
            self.answer.set_result(outcome)


class PostBatcher:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._waiting: dict[tuple[Kind, str], tuple[list[_Post], asyncio.Task[None]]] = {}

    def store(self, kind: Kind, model: str, body: bytes, key: str | None) -> asyncio.Future[Receipt | None]:
        """Done once the rows are durable. None means that nothing was stored, and the body must be read alone."""
        if (kind, model) not in self._waiting:
            self._waiting[kind, model] = ([], asyncio.create_task(self._drain(kind, model)))
        self._waiting[kind, model][0].append(post := _Post(body, key, asyncio.Future()))
        return post.answer

    async def _drain(self, kind: Kind, model: str) -> None:
        waiting, _ = self._waiting[kind, model]
        try:
            while waiting:
                count = sum(size <= _BATCH_BYTES for size in accumulate(len(post.body) for post in waiting))
                posts, waiting[:] = waiting[:count], waiting[count:]
                try:
                    await self._store(kind, model, posts)
                except Exception:
                    log.exception("small posts could not be read together")
                for post in posts:
                    post.finish(None)
                await _wait_for_senders(waiting, len(waiting) + len(posts))
        finally:
            del self._waiting[kind, model]

    async def _store(self, kind: Kind, model: str, posts: list[_Post]) -> None:
        core = self._service.core
        tables = read_bodies([post.body for post in posts], kind, core.settings(model).dialect, core.clock())
        commits = []
        # Not in the parsers' threads, where large uploads would hold it up.
        for table, sizes in await asyncio.to_thread(list, tables):
            shares = [Share(rows, posts[index].key) for index, rows in sizes.items()]
            commits.append((sizes, core.events.write(Write(kind, model, table, micros(core.clock()), shares=shares))))
        for sizes, commit in commits:
            try:
                receipt = await asyncio.wrap_future(commit)
            except StoreUnavailable as error:  # Trying each alone would only make them all wait again.
                for index in sizes:
                    posts[index].finish(StoreUnavailable(str(error)))
            except Exception:  # Nothing was stored. Each is tried alone, which shows whose fault it is.
                pass
            else:
                self._service.count(model, kind, accepted=receipt.accepted, duplicate=receipt.duplicates, refused=0)
                for (index, rows), accepted in zip(sizes.items(), receipt.by_share, strict=True):
                    posts[index].finish(Receipt(accepted, rows - accepted))


async def _wait_for_senders(waiting: list[_Post], senders: int) -> None:
    """Senders that were just answered are about to post again. A lone one is never kept waiting."""
    for _ in range(_PAUSES if senders > 1 else 0):
        before = len(waiting)
        await asyncio.sleep(_PAUSE_SECONDS)
        if len(waiting) >= senders or len(waiting) == before:
            return
