"""Labels given in review. Most are for rows picked on purpose, so they stay apart from those that measure quality."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass

from sqlalchemy import BigInteger, Column, Connection, Index, Table, Text, delete, insert, select, tuple_

from driftline.sources import Source
from driftline.store.state.tables import metadata

reviews = Table(
    "reviews",
    metadata,
    Column("source", Text, primary_key=True),
    Column("id", Text, primary_key=True),
    Column("timestamp", BigInteger, primary_key=True),  # the prediction's
    Column("label", Text, nullable=False),
    Column("reason", Text, nullable=False),
    Column("given_by", Text),
    Column("given_at", BigInteger, nullable=False),
    Index("reviews_in_order", "source", "given_at"),
)


@dataclass(frozen=True)
class Review:
    id: str
    timestamp: int
    label: str
    reason: str
    given_by: str | None
    given_at: int


@dataclass(frozen=True)
class Reviews:
    _connection: Connection

    def add(self, source: Source, given: Iterable[Review]) -> None:
        """A row's newest label replaces its older one."""
        for review in given:
            row = (reviews.c.source == source.key, reviews.c.id == review.id, reviews.c.timestamp == review.timestamp)
            self._connection.execute(delete(reviews).where(*row))
            self._connection.execute(insert(reviews).values(source=source.key, **asdict(review)))

    def given(
        self, source: Source, span: tuple[int, int], after: tuple[int, str, int] | None = None, limit: int | None = None
    ) -> list[Review]:
        """Oldest first. `after` is the `given_at`, id and timestamp of the last one of the previous page."""
        order = (reviews.c.given_at, reviews.c.id, reviews.c.timestamp)
        query = select(reviews).where(reviews.c.source == source.key, order[0] >= span[0], order[0] < span[1])
        query = query if after is None else query.where(tuple_(*order) > after)
        return [Review(*row[1:]) for row in self._connection.execute(query.order_by(*order).limit(limit))]
