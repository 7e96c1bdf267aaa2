"""Stored rows as the detectors' arrays, with the model's task and `class_map` applied."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftline.config import ModelConfig
from driftline.domain.rows import NUMBER, PROBA, TEXT
from driftline.domain.sources import Source
from driftline.domain.times import FOREVER, SECOND, micros
from driftline.engine.model.objects import with_fields
from driftline.store.events import EventStore, Span, StoredReference
from driftline_detectors.auxiliary.inputs import Matrix
from driftline_detectors.finding import Flags, Floats, Ints
from driftline_detectors.rows import Categorical, Feature, Rows
from driftline_detectors.tasks import ObservedOutputs, Target, infer_target

# Past this many rows, more of a reference adds less than a model's natural variation takes away.
_REFERENCE_ROWS = 200_000
_REFERENCE_CELLS = 12_000_000  # Bounds the memory that a wide reference takes.
_BOOLEANS = {"true": "1", "false": "0"}
_NO_LABEL = ("NA", "N/A", "n/a", "<NA>", "#N/A", "None")
_NO_VALUE = {"na", "n/a", "none", "nil", "<na>", "#n/a", "-", "?"}


def find_target(events: EventStore, model: str, settings: ModelConfig, reference: StoredReference | None) -> Target:
    counts: dict[str, float] = {}
    scores: dict[str, float] = {}
    outputs = events.outputs(model, reference).to_pylist()
    seen = {settings.class_map.get(entry["value"], entry["value"]) for entry in outputs} - {None}
    classes = seen.difference(_NO_LABEL)
    coded = bool(classes) and all(name in _BOOLEANS or name.lstrip("-").isdigit() for name in classes)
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
        # Looking up a column by name costs as much as reading a small one, so each is taken once.
        every, size, task = dict(zip(table.column_names, table.columns, strict=True)), table.num_rows, self.target.kind
        columns = {name: column for name, column in every.items() if column.null_count < size}
        score, proba = _floats(every["score"]), self._probabilities(columns)
        if self.target.positive in proba:
            score = np.where(np.isnan(score), proba[self.target.positive], score)
        labels = _categorical(columns[label]) if label in columns else Categorical(np.full(size, -1), [])
        if self.target.coded:
            labels = labels.without(set(_NO_LABEL).difference(self.settings.class_map))
        rename = self.mapped if self.settings.class_map or self.target.booleans_as_numbers else None
        names = dict.fromkeys(name.partition(":")[2] for name in every if name.startswith((NUMBER, TEXT)))
        return Rows(
            _floats(every["timestamp"]) / SECOND,
            task.predictions(task.read(_categorical(every["prediction"]), rename), score, self.target),
            task.read(labels, rename),
            score,
            proba,
            self._with_fields({name: found for name in names if (found := feature_in(columns, name))}),
            None,
            *self._shared_ids(columns),
        )

    def _with_fields(self, features: dict[str, Feature]) -> dict[str, Feature]:
        """An object whose kind the owner has set, or that is protected, stays one value."""
        settings = self.settings
        for name in [name for name, feature in features.items() if feature.text]:
            if not (name in settings.features and settings.features[name].kind) and name not in settings.protected:
                features |= (found := with_fields(name, features))
                if name not in found:
                    del features[name]
        return features

    def _probabilities(self, columns: Mapping[str, pa.ChunkedArray]) -> dict[str, Floats]:
        """Classes that `class_map` merges have theirs added up."""
        proba: dict[str, Floats] = {}
        for column in (name for name in columns if name.startswith(PROBA)):
            name, chance = self.mapped(column.removeprefix(PROBA)), _floats(columns[column])
            if name in proba:
                chance = np.where(np.isnan(both := chance + proba[name]), np.fmax(chance, proba[name]), both)
            proba[name] = chance
        return proba

    def _shared_ids(self, columns: Mapping[str, pa.ChunkedArray]) -> tuple[Flags, Flags] | tuple[None, None]:
        """`Rows.reused` and `Rows.ambiguous`. A prediction older than `labels_mature_after` awaits no label."""
        if "rival_age" not in columns:
            return None, None
        patience = self.settings.labels_mature_after
        reused = _floats(columns["rival_age"]) <= (np.inf if patience is None else micros(patience))
        return reused, reused & columns["rival_open"].fill_null(False).to_numpy()

    def mapped(self, name: str) -> str:
        return _mapped(name, self.settings, self.target.booleans_as_numbers)


def feature_in(columns: Mapping[str, pa.ChunkedArray], name: str) -> Feature | None:
    """`columns` are those of a table that hold any value."""
    numbers, text = columns.get(NUMBER + name), columns.get(TEXT + name)
    values = None if text is None else _categorical(text)
    if numbers is None:
        return None if values is None else Feature(None, None, values)
    if values:  # Among numbers, "NA" is a gap. Among other text it may be North America.
        values = values.without({value for value in values.names if value.lower() in _NO_VALUE})
    return Feature(_floats(numbers), numbers.is_null().to_numpy() if numbers.null_count else None, values)


def _floats(column: pa.ChunkedArray) -> Floats:
    return np.asarray(column.to_numpy(), float)


def _categorical(column: pa.ChunkedArray) -> Categorical:
    encoded = (column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()).dictionary_encode()
    codes = encoded.indices.fill_null(-1) if encoded.null_count else encoded.indices
    return Categorical(codes.to_numpy().astype(np.int64), encoded.dictionary.to_pylist())
