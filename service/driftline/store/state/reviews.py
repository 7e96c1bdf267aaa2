"""Labels given in review. Most are for rows picked on purpose, so they stay apart from those that measure quality."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Literal

from sqlalchemy import ColumnElement, delete, exists, insert, or_, select, tuple_, update

from driftline.domain.sources import Source
from driftline.store.state.tables import holds, reviews
from driftline.store.state.types import Queries

_ORDER = (reviews.c.given_at, reviews.c.id, reviews.c.timestamp)

Key = tuple[str, int]
"""A prediction's id and timestamp."""
Status = Literal["stands", "agrees", "disagrees", "replaced"]
"""One answer `stands` as its row's label. Other people's agree with it or not; a person's older ones are replaced."""
Person = tuple[str | None, str | None]
"""A token's name, and the name that tells apart those who share it."""


@dataclass(frozen=True)
class Review:
    id: str
    timestamp: int
    label: str
    reason: str
    given_by: str | None
    given_at: int
    reviewer: str | None = None
    status: Status = "stands"

    @property
    def key(self) -> Key:
        return self.id, self.timestamp

    @property
    def person(self) -> Person:
        return self.given_by, self.reviewer


def settled(answers: list[Review]) -> list[Review]:
    """One row's answers, oldest first, each with its status. Most people's label wins, and in a tie the newest."""
    latest = {answer.person: answer for answer in answers}
    votes = [answer for answer in answers if latest[answer.person] is answer]
    [(label, _)] = Counter(vote.label for vote in reversed(votes)).most_common(1)
    first = next(vote for vote in votes if vote.label == label)

    def status(answer: Review) -> Status:
        if latest[answer.person] is not answer:
            return "replaced"
        return "stands" if answer is first else "agrees" if answer.label == label else "disagrees"

    return [replace(answer, status=status(answer)) for answer in answers]


def hash_of(id_: str) -> str:
    return hashlib.sha256(id_.encode()).hexdigest()[:16]


class Reviews(Queries):
    def add(self, source: Source, given: Iterable[Review]) -> dict[Key, list[Review]]:
        """Keeps every answer but a repeat of its row's last. Gives all the answers of those rows, oldest first."""
        rows: dict[Key, list[Review]] = {}
        for review in given:
            found = self._run(select(reviews).where(*_row(source, review.key)).order_by("given_at"))
            answers = [Review(*row[1:]) for row in found]
            if not answers:
                answers = [review]
            elif (answers[-1].person, answers[-1].label) != (review.person, review.label):
                # Replicas' clocks differ, and the order of a row's answers must not depend on them.
                answers.append(replace(review, given_at=max(review.given_at, answers[-1].given_at + 1)))
            rows[review.key] = answers = settled(answers)
            self._run(delete(reviews).where(*_row(source, review.key)))
            self._run(insert(reviews), [asdict(each) | {"source": source.key} for each in answers])
        return rows

    def set_reason(self, source: Source, rows: Iterable[Key], reason: str) -> None:
        for key in rows:
            self._run(update(reviews).where(*_row(source, key)).values(reason=reason))

    def given(
        self, source: Source, span: tuple[int, int], after: tuple[int, str, int] | None = None, limit: int | None = None
    ) -> list[Review]:
        """The answer that stands for each row, oldest first."""
        query = select(reviews).where(*_given_in(source, span), reviews.c.status == "stands")
        query = query if after is None else query.where(tuple_(*_ORDER) > after)
        return [Review(*row[1:]) for row in self._run(query.order_by(*_ORDER).limit(limit))]

    def answers(
        self,
        source: Source,
        span: tuple[int, int],
        after: tuple[int, str, int] | None,
        limit: int,
        *,
        newest_first: bool = False,
        disputed: bool | None = None,
    ) -> list[tuple[Review, bool]]:
        """Every answer, and whether people disagree on its row.

        `after` is the `given_at`, id and timestamp of the last one of the previous page.
        """
        other = reviews.alias()
        same_row = (other.c[name] == reviews.c[name] for name in ("source", "id", "timestamp"))
        dissent = exists().where(*same_row, other.c.status == "disagrees")
        query = select(reviews, dissent).where(*_given_in(source, span))
        if disputed is not None:
            query = query.where(dissent if disputed else ~dissent)
        if after is not None:
            query = query.where(tuple_(*_ORDER) < after if newest_first else tuple_(*_ORDER) > after)
        query = query.order_by(*(column.desc() if newest_first else column for column in _ORDER)).limit(limit)
        return [(Review(*row[1:-1]), bool(row[-1])) for row in self._run(query)]

    def held_by_others(self, source: Source, person: Person, now: int) -> set[str]:
        """The hashes of the ids that other people have in their queues."""
        theirs = (holds.c.source == source.key, holds.c.holder != _holder(person), holds.c.until > now)
        return {each for hashes in self._connection.scalars(select(holds.c.hashes).where(*theirs)) for each in hashes}

    def hold(self, source: Source, person: Person, ids: Iterable[str], now: int, until: int) -> None:
        """These take the place of what the person held before."""
        over = or_(holds.c.holder == _holder(person), holds.c.until <= now)
        self._run(delete(holds).where(holds.c.source == source.key, over))
        values = {"source": source.key, "holder": _holder(person), "hashes": [*map(hash_of, ids)], "until": until}
        self._run(insert(holds).values(values))

    def extend_hold(self, source: Source, person: Person, until: int) -> None:
        self._run(update(holds).filter_by(source=source.key, holder=_holder(person)).values(until=until))


def _row(source: Source, key: Key) -> tuple[ColumnElement[bool], ...]:
    return reviews.c.source == source.key, reviews.c.id == key[0], reviews.c.timestamp == key[1]


def _given_in(source: Source, span: tuple[int, int]) -> tuple[ColumnElement[bool], ...]:
    return reviews.c.source == source.key, reviews.c.given_at >= span[0], reviews.c.given_at < span[1]


def _holder(person: Person) -> str:
    return hash_of(repr(person))
