"""The review queue: which unlabelled rows are worth a label, and what becomes of the labels that are given."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from driftline.monitor.looking import Look
from driftline.rows import LABEL
from driftline.store.events import Span, Write
from driftline.store.state import StateStore
from driftline.store.state.reviews import Review
from driftline.times import FOREVER
from driftline_detectors.baseline import Choices, layout_of
from driftline_detectors.learned.atlas import MOST_ROWS, points_of
from driftline_detectors.learned.inputs import Matrix, coordinates, inputs_of
from driftline_detectors.learned.picking import Candidates, Pick, Reason
from driftline_detectors.rows import Rows
from driftline_detectors.summaries import probabilities

MOST_CANDIDATES = 20_000
_MOST_PLACED = 4000

Key = tuple[str, int]
"""A prediction's id and timestamp."""


class UnknownRows(LookupError):
    pass


@dataclass(frozen=True)
class Verdict:
    id: str
    timestamp: int | None
    label: str
    reason: str


@dataclass(frozen=True)
class ReviewQueue:
    look: Look
    state: StateStore
    span: Span

    def offer(self, strategy: Reason | Literal["blend"], most: int) -> tuple[pa.Table | None, list[Pick]]:
        """The rows that were picked, and why."""
        reader, table = self.look.reader, self._lottery()
        if table is None:
            return None, []
        reviewed = self._reviewed()
        table = table.filter(
            pc.and_(pc.is_null(table["label"]), pa.array([key not in reviewed for key in _keys(table)], "bool"))
        )
        rows = reader.rows(table)
        chances = probabilities(rows, reader.target)
        if (positive := reader.target.positive) in chances:
            chances[reader.target.negative or f"not {positive}"] = 1 - chances[positive]
        protected = {
            name: rows.features[name].categories for name in reader.settings.protected if name in rows.features
        }
        picks = Candidates(len(rows), chances, protected, partial(self._space, table)).pick(strategy, most)
        return table.take(pa.array([pick.row for pick in picks], "int64")), picks

    def record(self, verdicts: list[Verdict], by: str | None, now: int) -> int:
        """Keeps them all. Those of a fair sample become labels too, and it says how many those were."""
        reader, source = self.look.reader, self.look.source
        made: dict[str, list[int]] = {}
        for name, time in _keys(reader.events.rows_by_id(reader.model, [v.id for v in verdicts], (-FOREVER, FOREVER))):
            made.setdefault(name, []).append(time)
        if unknown := [v.id for v in verdicts if v.id not in made or v.timestamp not in (None, *made[v.id])]:
            raise UnknownRows(f"there is no prediction with the id {unknown[0]!r} at that time; no label was kept")
        before, given = self._reviewed(), {}
        for verdict in verdicts:
            key = (verdict.id, made[verdict.id][-1] if verdict.timestamp is None else verdict.timestamp)
            # Correcting a label does not take its row out of the sample.
            reason = "random" if key in before and before[key].reason == "random" else verdict.reason
            given[key] = Review(*key, verdict.label, reason, by, now)
        given |= self._drawn_too(given, before | given)
        fair = [
            # A label belongs to its id's latest prediction, so it must be dated before any later one.
            {
                "id": name,
                "timestamp": min([max(now, at), *(t - 1 for t in made.get(name, ()) if t > at)]),
                "label": r.label,
            }
            for (name, at), r in given.items()
            if r.reason == "random"
        ]
        if fair:
            reader.events.write(Write("labels", reader.model, pa.Table.from_pylist(fair, LABEL), now)).result()
        with self.state.write() as state:
            state.reviews.add(source, given.values())
        return len(fair)

    def _drawn_too(self, given: dict[Key, Review], known: dict[Key, Review]) -> dict[Key, Review]:
        """The rows that the draw passed over because they had been picked on purpose. Without them it is too easy."""
        drawn = {key for key, review in given.items() if review.reason == "random"}
        picked = {key for key, review in known.items() if review.reason != "random"}
        table = self._lottery() if drawn and picked else None
        passed: list[Key] = []
        found: dict[Key, Review] = {}
        for key, label in zip(_keys(table), table["label"].to_pylist(), strict=True) if table else ():
            if key in drawn:
                found |= {other: replace(known[other], reason="random") for other in passed}
            if label is None or key in drawn:
                passed = [*passed, key] if key in picked else []
        return found

    def _lottery(self) -> pa.Table | None:
        """Each id's newest prediction, in an order that is random and stays the same from one call to the next."""
        reader, span = self.look.reader, self.look.lately(self.span, MOST_CANDIDATES)
        table = reader.sample(span, every=reader.thinning(span, MOST_CANDIDATES))
        if table is None:
            return None
        ids = table["id"].to_pandas()
        rows = np.flatnonzero(ids.notna() & ~ids.duplicated(keep="last"))
        return table.take(rows[np.argsort(pd.util.hash_array(ids.to_numpy(object)[rows]), kind="stable")])

    def _reviewed(self) -> dict[Key, Review]:
        with self.state.read() as state:
            return {(r.id, r.timestamp): r for r in state.reviews.given(self.look.source, (-FOREVER, FOREVER))}

    def _space(self, table: pa.Table) -> tuple[Matrix, Matrix]:
        """Embeddings if there are any, or else features, or else probabilities."""
        reader, table = self.look.reader, table.slice(0, _MOST_PLACED)
        reference, uploaded = self.look.reference(MOST_ROWS)
        tables = (table, table.slice(0, 0) if reference is None else reference)
        rows, known = (reader.rows(each) for each in tables)
        kinds = {name: feature.kind for name, feature in reader.settings.features.items() if feature.kind}
        usual: Rows = known if len(known) else rows
        inputs, width = inputs_of(usual, layout_of(usual, Choices(reader.target, kinds=kinds))), 0
        if (embedding := reader.embeddings(table["seq"].to_numpy())) is not None:
            rows, width = rows.embedded(embedding), embedding.shape[1]
            known = known.embedded(reader.embeddings(tables[1]["seq"].to_numpy(), uploaded, width))
        elif inputs or not rows.proba:
            return coordinates(rows, inputs), coordinates(known, inputs)
        return points_of(rows, width, [*rows.proba], reader.target), points_of(
            known, width, [*rows.proba], reader.target
        )


def _keys(table: pa.Table) -> list[Key]:
    return list(zip(table["id"].to_pylist(), table["timestamp"].to_pylist(), strict=True))
