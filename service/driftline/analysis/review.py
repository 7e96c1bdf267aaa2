"""The review queue: which unlabelled rows are worth a label, and what becomes of the labels that are given."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import Any, Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from driftline.analysis.query import ModelQuery
from driftline.domain.rows import LABEL, NUMBER, TEXT
from driftline.domain.times import FOREVER, MINUTE
from driftline.store.events import Span, Write
from driftline.store.state import StateStore
from driftline.store.state.reviews import Key, Person, Review, hash_of
from driftline_detectors.auxiliary.active_learning import Candidates, Pick, Reason
from driftline_detectors.auxiliary.embedding_index import MOST_ROWS, points_of
from driftline_detectors.auxiliary.inputs import Matrix, coordinates, inputs_of
from driftline_detectors.options import Options
from driftline_detectors.rows import Rows
from driftline_detectors.stats.baseline import schema_of

MOST_CANDIDATES = 20_000
HELD_FOR = 30 * MINUTE
"""How long after a person's last request the rows in their queue are kept from others."""
_MOST_PLACED = 4000  # Distances are measured among so many rows, since their cost grows with the square.
_ROOM = 1000  # Microseconds kept free before an id's next prediction, since a label with an old time is a retry.
_MOST_CLASSES = 1000  # Bounds the answer for a model whose outputs are nearly all different.


class UnknownRows(LookupError):
    pass


@dataclass(frozen=True)
class Answer:
    id: str
    timestamp: int | None
    label: str
    reason: str


@dataclass(frozen=True)
class Offer:
    rows: pa.Table | None
    picks: list[Pick]
    """Why each row was picked."""
    classes: list[str]
    held_by_others: int = 0


@dataclass(frozen=True)
class ReviewQueue:
    """As one person sees it, at one time."""

    query: ModelQuery
    state: StateStore
    span: Span
    person: Person
    now: int

    def offer(self, strategy: Reason | Literal["blend"], most: int) -> Offer:
        """Picks rows, and holds them for this person, so that others are offered different ones."""
        reader, source, table = self.query.reader, self.query.source, self._shuffled()
        reviewed = self._reviewed()
        classes = self._classes(table, reviewed.values())
        if table is None:
            return Offer(None, [], classes)
        unseen = pa.array([key not in reviewed for key in _keys(table)], "bool")
        table = table.filter(pc.and_(pc.is_null(table["label"]), unseen))
        rows, ids = reader.rows(table), table["id"].to_pylist()
        chances = reader.target.kind.probabilities(rows, reader.target)
        if (positive := reader.target.positive) in chances:
            chances[reader.target.negative or f"not {positive}"] = 1 - chances[positive]
        protected = {n: rows.features[n].categories for n in reader.settings.protected if n in rows.features}
        candidates = Candidates(len(rows), chances, protected, partial(self._space, table))
        picks, hashes = candidates.pick(strategy, most), list(map(hash_of, ids))  # The slow part, before the lock.
        with self.state.write() as state:
            held = state.reviews.held_by_others(source, self.person, self.now)
            if skip := {row for row, each in enumerate(hashes) if each in held}:
                picks = candidates.pick(strategy, most, skip)
            state.reviews.hold(source, self.person, (ids[pick.row] for pick in picks), self.now, self.now + HELD_FOR)
        return Offer(table.take(pa.array([pick.row for pick in picks], "int64")), picks, classes, len(skip))

    def reopen(self, id_: str, most: int) -> Offer:
        """An id's newest predictions in the span, labelled or not, for a correction or a second opinion."""
        table = self.query.reader.events.rows_by_id(self.query.reader.model, [id_], self.span)
        table = table.slice(max(table.num_rows - most, 0))
        return Offer(table, [], self._classes(None, self._reviewed().values()))

    def record(self, answers: list[Answer]) -> int:
        """Keeps them all. The rows of a fair sample get ordinary labels too, and it says how many those were."""
        source, made = self.query.source, self._made([answer.id for answer in answers])
        if unknown := [a.id for a in answers if a.id not in made or a.timestamp not in (None, *made[a.id])]:
            raise UnknownRows(f"there is no prediction with the id {unknown[0]!r} at that time; no label was kept")
        given_by, reviewer = self.person
        times = [made[a.id][-1] if a.timestamp is None else a.timestamp for a in answers]
        given = [
            Review(a.id, time, a.label, a.reason, given_by, self.now, reviewer)
            for a, time in zip(answers, times, strict=True)
        ]
        with self.state.write() as state:
            rows = state.reviews.add(source, given)
            # A correction or a second opinion does not take its row out of the sample.
            drawn = {r.key for r in (*given, *chain.from_iterable(rows.values())) if r.reason == "random"}
            state.reviews.set_reason(source, drawn, "random")
            state.reviews.extend_hold(source, self.person, self.now + HELD_FOR)
        fair = [review for key in sorted(drawn) for review in rows[key] if review.status == "stands"]
        passed = self._passed_over()
        self._write_labels(fair + passed, rows)
        if passed:
            with self.state.write() as state:
                state.reviews.set_reason(source, (review.key for review in passed), "random")
        return len(fair) + len(passed)

    def _write_labels(self, fair: list[Review], answers: Mapping[Key, list[Review]]) -> None:
        """A label belongs to its id's latest prediction, so it must be dated before any later one."""
        if not fair:
            return
        reader, made = self.query.reader, self._made([review.id for review in fair])
        labels, last_chance = [], {}
        for review in fair:
            # It goes by the row's last answer, so it does not matter which of two replicas writes its label first.
            given = answers.get(review.key, [])
            time = given[-1].given_at if given else self.now
            if later := [each for each in made.get(review.id, ()) if each > review.timestamp]:
                time = min(time, later[0] - max(_ROOM - len(given), 1))
                last_chance[review.key] = {"id": review.id, "timestamp": later[0] - 1, "label": review.label}
            if any(each < review.timestamp for each in made.get(review.id, ())):
                # Its prediction's own time says which of the id's predictions is meant.
                last_chance.setdefault(review.key, {"id": review.id, "timestamp": time, "label": review.label})
                time = review.timestamp + len(given)
            labels.append({"id": review.id, "timestamp": max(time, review.timestamp), "label": review.label})
        self._write(labels)
        if last_chance:  # A stored label may be dated within that room, and would else outlast its correction.
            stored = reader.events.rows_by_id(reader.model, [id_ for id_, _ in last_chance], (-FOREVER, FOREVER))
            found = dict(zip(_keys(stored), stored["label"].to_pylist(), strict=True))
            self._write([label for key, label in last_chance.items() if found.get(key) != label["label"]])

    def _write(self, labels: list[dict[str, Any]]) -> None:
        if labels:
            table, reader = pa.Table.from_pylist(labels, LABEL), self.query.reader
            reader.events.write(Write("labels", reader.model, table, self.now)).result()

    def _made(self, ids: list[str]) -> dict[str, list[int]]:
        """The times of each id's predictions, oldest first."""
        made: dict[str, list[int]] = {}
        for name, time in _keys(self.query.reader.events.rows_by_id(self.query.reader.model, ids, (-FOREVER, FOREVER))):
            made.setdefault(name, []).append(time)
        return made

    def _passed_over(self) -> list[Review]:
        """The rows that the draw skipped because they were picked on purpose. Without them it is too easy.

        Such a row may get its label after the draw has passed it, if someone else was holding it.
        """
        known = self._reviewed()
        drawn = {key for key, review in known.items() if review.reason == "random"}
        table = self._shuffled() if 0 < len(drawn) < len(known) else None
        passed: list[Review] = []
        found: list[Review] = []
        for key, label in zip(_keys(table), table["label"].to_pylist(), strict=True) if table else ():
            if key in drawn:
                found, passed = found + passed, []
            elif label is None:
                passed = [*passed, known[key]] if key in known else []
        return found

    def _classes(self, table: pa.Table | None, reviewed: Iterable[Review]) -> list[str]:
        """Those that a reviewer may choose from. A new model has no status yet, and may have predicted only one."""
        reader, target = self.query.reader, self.query.reader.target
        if not target.kind.has_classes:
            return []
        names = [target.negative, target.positive, *self.query.status.classes]
        names += [reader.mapped(review.label) for review in reviewed]
        if table is not None:
            rows = reader.rows(table.select([c for c in table.column_names if not c.startswith((NUMBER, TEXT))]))
            names += [*rows.proba, *rows.classes[0].names, *rows.classes[1].names]
        return list(dict.fromkeys(name for name in names if name is not None))[:_MOST_CLASSES]

    def _shuffled(self) -> pa.Table | None:
        """Each id's newest prediction, in an order that is random and stays the same from one call to the next."""
        reader, span = self.query.reader, self.query.lately(self.span, MOST_CANDIDATES)
        table = reader.sample(span, every=reader.thinning(span, MOST_CANDIDATES))
        if table is None:
            return None
        ids = table["id"].to_pandas()
        rows = np.flatnonzero(ids.notna() & ~ids.duplicated(keep="last"))
        return table.take(rows[np.argsort(pd.util.hash_array(ids.to_numpy(object)[rows]), kind="stable")])

    def _reviewed(self) -> dict[Key, Review]:
        with self.state.read() as state:
            return {r.key: r for r in state.reviews.given(self.query.source, (-FOREVER, FOREVER))}

    def _space(self, table: pa.Table) -> tuple[Matrix, Matrix]:
        """Embeddings if there are any, or else features, or else probabilities."""
        reader, table = self.query.reader, table.slice(0, _MOST_PLACED)
        reference, uploaded = self.query.reference(MOST_ROWS)
        tables = (table, table.slice(0, 0) if reference is None else reference)
        rows, known = (reader.rows(each) for each in tables)
        kinds = {name: feature.kind for name, feature in reader.settings.features.items() if feature.kind}
        usual: Rows = known if len(known) else rows
        inputs, width = inputs_of(usual, schema_of(usual, Options(target=reader.target, feature_kinds=kinds))), 0
        if (embedding := reader.embeddings(table["seq"].to_numpy())) is not None:
            rows, width = rows.embedded(embedding), embedding.shape[1]
            known = known.embedded(reader.embeddings(tables[1]["seq"].to_numpy(), uploaded, width))
        elif inputs or not rows.proba:
            return coordinates(rows, inputs), coordinates(known, inputs)
        classes = [*rows.proba]
        return points_of(rows, width, classes, reader.target), points_of(known, width, classes, reader.target)


def _keys(table: pa.Table) -> list[Key]:
    return list(zip(table["id"].to_pylist(), table["timestamp"].to_pylist(), strict=True))
