"""Stored rows as the detectors' arrays, with the model's task and `class_map` applied."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from driftline.config import ModelConfig
from driftline.domain.rows import NUMBER, PROBA, TEXT
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, SECOND, micros
from driftline.store.events import EventStore, Span, StoredReference
from driftline_detectors.auxiliary.inputs import Matrix
from driftline_detectors.finding import Flags, Floats, Ints
from driftline_detectors.rows import Categorical, Feature, Rows
from driftline_detectors.stats.group_rates import count_groups
from driftline_detectors.summaries import Column, Groups
from driftline_detectors.tasks import ObservedOutputs, Target, infer_target

# Past this many rows, more of a reference adds less than a model's natural variation takes away.
_REFERENCE_ROWS = 200_000
_REFERENCE_CELLS = 12_000_000
_BOOLEANS = {"true": "1", "false": "0"}
_NO_LABEL = ("NA", "N/A", "n/a", "<NA>", "#N/A", "None")
_NO_VALUE = pa.array(["na", "n/a", "none", "nil", "<na>", "#n/a", "-", "?"])


def find_target(events: EventStore, model: str, settings: ModelConfig, reference: StoredReference | None) -> Target:
    counts: dict[str, float] = {}
    scores: dict[str, float] = {}
    outputs = events.outputs(model, reference).to_pylist()
    seen = {settings.class_map.get(entry["value"], entry["value"]) for entry in outputs} - {None}
    coded = bool(classes := seen.difference(_NO_LABEL)) and all(
        n in _BOOLEANS or n.lstrip("-").isdigit() for n in classes
    )
    seen = classes if coded else seen
    mixed = seen <= {*_BOOLEANS, *_BOOLEANS.values()} and 0 < len(seen & set(_BOOLEANS)) < len(seen)
    for entry in outputs:
        if settings.class_map.get(entry["value"], entry["value"]) in seen:
            name = _mapped(entry["value"], settings, mixed)
            counts[name] = counts.get(name, 0) + entry["rows"]
            if entry["score"] is not None:
                scores.setdefault(name, entry["score"])
    classes = {_mapped(c.removeprefix(PROBA), settings, mixed) for c in events.columns(model) if c.startswith(PROBA)}
    # A class that has a probability only since the reference was made is news, not a change of task.
    classes = classes & set(counts) or classes if reference else classes
    probabilities = len(classes) or int(any(entry["score"] is not None for entry in outputs))
    closeness = (outputs[0]["closeness"] or 0) if outputs else 0
    positive = settings.positive_class and _mapped(settings.positive_class, settings, mixed)
    observed = ObservedOutputs(dict.fromkeys(classes, 0) | counts, scores, probabilities, closeness)
    target = infer_target(observed, settings.task, positive)
    return replace(target, booleans_as_numbers=mixed, coded=coded)


def _mapped(name: str, settings: ModelConfig, booleans_as_numbers: bool) -> str:
    name = settings.class_map.get(name, name)
    return _BOOLEANS.get(name, name) if booleans_as_numbers else name


@dataclass(frozen=True)
class RowReader:
    events: EventStore
    model: str
    settings: ModelConfig
    target: Target
    upto: int = FOREVER

    @property
    def most_rows(self) -> int:
        return min(_REFERENCE_ROWS, _REFERENCE_CELLS // (len(self.events.columns(self.model)) + 1))

    @property
    def features(self) -> list[str]:
        columns = self.events.columns(self.model)
        return list(dict.fromkeys(column.partition(":")[2] for column in columns if not column.startswith(PROBA)))

    @property
    def favourable(self) -> str | None:
        chosen = self.settings.favorable_class
        return self.target.positive if chosen is None else self.mapped(chosen)

    @property
    def protected_columns(self) -> list[str]:
        return [kind + name for name in self.settings.protected for kind in (NUMBER, TEXT)]

    def count_groups(self, rows: Rows, groups: Groups) -> dict[Column, Floats]:
        return count_groups(rows, groups, self.settings.protected, self.favourable)

    def reference(self, stored: StoredReference, most: int | None = None) -> tuple[pa.Table, int]:
        return self.events.reference(self.model, stored, min(most or FOREVER, self.most_rows))

    def thinning(self, span: Span, most: int) -> int:
        """One row in how many keeps a sample of this span within so many rows."""
        rows = self.events.count(Source("model", self.model), span, self.upto)
        return max(1, -(-rows // min(most, self.most_rows)))

    def sample(self, span: Span, known_by: int | None = FOREVER, every: int | None = None) -> pa.Table | None:
        """An even, bounded sample of the predictions in a span, with the labels that they had at some time, if any."""
        every = every or self.thinning(span, self.most_rows)
        batches = list(self.events.predictions(self.model, [span], self.upto, every))
        if not sum(batch.num_rows for batch in batches):
            return None
        table = pa.concat_tables(batches).sort_by([("timestamp", "ascending"), ("seq", "ascending")])
        if known_by is None:
            return table
        labels = self.events.labelled(self.model, [span], known_by, self.upto, every=every)
        places = pc.index_in(table["seq"], labels["seq"].combine_chunks())
        return table.append_column("label", labels["label"].take(places))

    def embeddings(self, seqs: Ints, reference: bool = False, width: int | None = None) -> Matrix | None:
        """Those of this `width`, or of the commonest, with NaN for a row that has none such."""
        found = self.events.embeddings(self.model, seqs.tolist(), reference)
        if not found.num_rows:
            return None
        lengths = pc.list_value_length(found["embedding"])
        width = width or pc.mode(lengths)[0]["mode"].as_py()
        found, matrix = found.filter(pc.equal(lengths, width)), np.full((len(seqs), width), np.nan, np.float32)
        places = pc.index_in(found["seq"], pa.array(seqs)).to_numpy()
        matrix[places] = pc.list_flatten(found["embedding"]).to_numpy().reshape(len(places), width)
        return matrix

    def rows(self, table: pa.Table, label: str = "label") -> Rows:
        names = table.column_names
        proba: dict[str, Floats] = {}
        for column in (name for name in names if name.startswith(PROBA) and table[name].null_count < table.num_rows):
            name, chance = self.mapped(column.removeprefix(PROBA)), _floats(table[column])
            both = chance + proba.get(name, 0)
            proba[name] = np.where(np.isnan(both), np.fmax(chance, proba.get(name, chance)), both)
        score = _floats(table["score"])
        if self.target.positive in proba:
            score = np.where(np.isnan(score), proba[self.target.positive], score)
        labels = table[label] if label in names else pa.nulls(table.num_rows, pa.string())
        if self.target.coded:
            gaps = pa.array([name for name in _NO_LABEL if name not in self.settings.class_map], pa.string())
            labels = pc.if_else(pc.is_in(labels, gaps), None, labels)
        prediction = self._outcomes(table["prediction"])
        if isinstance(prediction, Categorical) and self.target.positive and (prediction.codes < 0).any():
            prediction = self._from_score(prediction, score)
        features = dict.fromkeys(name.partition(":")[2] for name in names if name.startswith((NUMBER, TEXT)))
        columns = {name: table[name] for name in names if table[name].null_count < table.num_rows}
        return Rows(
            _floats(table["timestamp"]) / SECOND,
            prediction,
            self._outcomes(labels),
            score,
            proba,
            {name: found for name in features if (found := _feature(columns, name))},
            None,
            *self._shared_ids(columns),
        )

    def _shared_ids(self, columns: Mapping[str, pa.ChunkedArray]) -> tuple[Flags, Flags] | tuple[None, None]:
        """`Rows.reused` and `Rows.ambiguous`. A prediction older than `labels_mature_after` awaits no label."""
        if "rival_age" not in columns:
            return None, None
        patience = self.settings.labels_mature_after
        reused = _floats(columns["rival_age"]) <= (np.inf if patience is None else micros(patience))
        return reused, reused & columns["rival_open"].fill_null(False).to_numpy()

    def mapped(self, name: str) -> str:
        return _mapped(name, self.settings, self.target.booleans_as_numbers)

    def _outcomes(self, column: pa.ChunkedArray) -> Categorical | Floats:
        words = _words(column)
        if self.target.task == "regression":
            numbers = pd.to_numeric(pd.Series([*words.names, None], dtype=object), errors="coerce").to_numpy(float)
            values: Floats = np.where(np.isfinite(numbers), numbers, np.nan)[words.codes]
            return values
        mapped = (
            Categorical.of([self.mapped(name) for name in words.names])
            if self.settings.class_map or self.target.booleans_as_numbers
            else None
        )
        return Categorical(np.r_[mapped.codes, -1][words.codes], mapped.names) if mapped else words

    def _from_score(self, prediction: Categorical, score: Floats) -> Categorical:
        positive, negative = self.target.positive or "", self.target.negative or f"not {self.target.positive}"
        names = list(dict.fromkeys([*prediction.names, positive, negative]))
        derived = np.where(np.isnan(score), -1, np.where(score >= 0.5, names.index(positive), names.index(negative)))
        return Categorical(np.where(prediction.codes < 0, derived, prediction.codes), names)


def _floats(column: pa.ChunkedArray) -> Floats:
    return np.asarray(column.to_numpy(), float)


def _words(column: pa.ChunkedArray | pa.Array) -> Categorical:
    encoded = pc.dictionary_encode(column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column)
    return Categorical(encoded.indices.fill_null(-1).to_numpy().astype(np.int64), encoded.dictionary.to_pylist())


def _feature(columns: Mapping[str, pa.ChunkedArray], name: str) -> Feature | None:
    numbers, text = columns.get(NUMBER + name), columns.get(TEXT + name)
    if numbers is None:
        return None if text is None else Feature(words=_words(text))
    if text is not None:  # Among numbers, "NA" is a gap. Among words it may be North America.
        text = pc.if_else(pc.is_in(pc.utf8_lower(text), _NO_VALUE), None, text)
    gaps = numbers.is_null().to_numpy() if numbers.null_count else None
    return Feature(_floats(numbers), gaps, None if text is None else _words(text))
