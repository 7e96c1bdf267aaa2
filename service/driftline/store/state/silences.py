from collections.abc import Collection
from dataclasses import asdict
from typing import Any

from sqlalchemy import Select, insert, select, tuple_, update

from driftline.domain.alerts import Matcher, Silence
from driftline.store.state.tables import silences
from driftline.store.state.types import Queries


class Silences(Queries):
    def get(self, id_: str) -> Silence | None:
        return next(iter(self._read(select(silences).where(silences.c.id == id_))), None)

    def active(self, now: int) -> list[Silence]:
        return self._read(select(silences).where(silences.c.until > now))

    def find(self, before: tuple[int, str] | None, limit: int) -> list[Silence]:
        """Newest first. `before` is the `created_at` and id of the last silence of the previous page."""
        query = select(silences).order_by(silences.c.created_at.desc(), silences.c.id.desc()).limit(limit)
        return self._read(query.where(tuple_(silences.c.created_at, silences.c.id) < before) if before else query)

    def signatures(self, models: Collection[str]) -> set[tuple[str | None, str | None, str | None]]:
        """For the silences of these models: the model, who made or ended each, and the comment."""
        own = [silence for silence in self._read(select(silences)) if silence.matcher.model in models]
        return {(s.matcher.model, *signed) for s in own for signed in ((s.by, s.comment), (s.ended_by, None))}

    def add(self, silence: Silence) -> None:
        self._run(insert(silences), asdict(silence))

    def end(self, id_: str, now: int, by: str | None) -> None:
        unended = update(silences).where(silences.c.id == id_, silences.c.until > now)
        self._run(unended.values(until=now, ended_by=by))

    def _read(self, query: Select[Any]) -> list[Silence]:
        rows = self._run(query).mappings()
        return [Silence(**{**row, "matcher": Matcher(**row["matcher"])}) for row in rows]
