"""Tells another model's reference from a retrained model's.

Only the names of features and the kind of output are compared, never the distributions: drift is a reason to upload a
new reference. So two models with the same features and classes cannot be told apart.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa

from driftline.domain.rows import NUMBER, PROBA, TEXT
from driftline.store.errors import WrongReference
from driftline.store.events.database import Querier
from driftline.store.events.queries import ModelTables, Scan
from driftline.store.events.writes import ReferencePart

_SAMPLE_ROWS = 1000
_FEWEST_ROWS = 20
"""Fewer stored rows say nothing of a model. They may be someone's first try with curl."""
_SHARED_FEATURES = 1 / 3
"""A retrained model keeps this share of the old features, or has this share of its own from the old model."""
_MANY_VALUES = 20
"""With so many different predictions, most of them fractions, a model is a regression."""
_NAMES_SHOWN = 5
_BOOLEANS = {"true": "1", "false": "0"}


@dataclass(frozen=True)
class ModelSignature:
    """What some rows show of the model that made them."""

    features: set[str]
    usual_features: set[str]
    """Those that at least half of the rows have."""
    values: set[str]
    """Predicted, labelled, or given a probability."""
    has_probabilities: bool

    @classmethod
    def of(cls, rows: pa.Table, class_map: Mapping[str, str]) -> "ModelSignature":
        filled = Counter[str]()
        values = {value for name in ("prediction", "label") for value in rows[name].drop_null().unique().to_pylist()}
        has_probabilities = rows["score"].null_count < len(rows)
        for name, column in zip(rows.column_names, rows.columns, strict=True):
            if not (count := len(column) - column.null_count):
                continue
            if name.startswith((NUMBER, TEXT)):
                filled[name.partition(":")[2]] += count
            elif name.startswith(PROBA):
                values.add(name.removeprefix(PROBA))
                has_probabilities = True
        mapped = (class_map.get(value, value) for value in values)
        usual = {name for name, count in filled.items() if 2 * count >= len(rows)}
        return cls(set(filled), usual, {_BOOLEANS.get(value, value) for value in mapped}, has_probabilities)

    @property
    def has_named_classes(self) -> bool:
        return len(self.values) > 1 and 2 * len(self._numbers) < len(self.values)

    @property
    def is_regression(self) -> bool:
        fractions = [number for number in self._numbers if not number.is_integer()]
        return len(self.values) >= _MANY_VALUES and 2 * len(fractions) > len(self.values)

    @property
    def is_classifier(self) -> bool:
        """Other whole numbers may be classes or counts, so they are neither this nor a regression."""
        coded = self.has_probabilities or self.values == {"0", "1"}
        return self.has_named_classes or (coded and all(number.is_integer() for number in self._numbers))

    @property
    def outputs(self) -> str:
        if self.values and not self.is_classifier:
            return "numbers"
        return f"the classes {_some(self.values)}" if self.values else "the probability of a class"

    @property
    def _numbers(self) -> list[float]:
        return [number for number in map(_number, self.values) if math.isfinite(number)]


def check_part(db: Querier, tables: ModelTables, part: ReferencePart, rows: pa.Table, uploads: list[Scan]) -> None:
    """Before a part is stored, so that another model's features and classes never become columns of this one.

    A file may be sorted by class, so a part shows all of its classes only if it has their probabilities.
    """
    sample = rows.take(list(range(0, len(rows), len(rows) // _SAMPLE_ROWS + 1)))
    whole = part.number == 1 and part.last
    with_outputs = whole or any(name.startswith(PROBA) for name in rows.column_names)
    _check(ModelSignature.of(sample, part.class_map), _known(db, tables, part, uploads), with_outputs)


def check_upload(db: Querier, tables: ModelTables, part: ReferencePart, rows: Scan, uploads: list[Scan]) -> None:
    """Once all parts are in. `uploads` are the references in force."""
    uploaded = ModelSignature.of(_read(db, tables, _thinned(db, rows)), part.class_map)
    _check(uploaded, _known(db, tables, part, uploads), with_outputs=True)


def _known(db: Querier, tables: ModelTables, part: ReferencePart, uploads: list[Scan]) -> list[ModelSignature]:
    samples = (_read(db, tables, scan) for scan in _samples(db, tables, uploads))
    return [ModelSignature.of(rows, part.class_map) for rows in samples if len(rows) >= _FEWEST_ROWS]


def _samples(db: Querier, tables: ModelTables, uploads: list[Scan]) -> Iterator[Scan]:
    """The newest predictions may be broken, and a reference may be the mistake that is being put right."""
    for order in ("DESC", "ASC"):
        if seqs := db.select(tables.predictions, ["seq"], f"ORDER BY seq {order} LIMIT {_SAMPLE_ROWS}")[0].to_pylist():
            yield tables.predictions.between(min(seqs) - 1, max(seqs))
    yield from (_thinned(db, upload) for upload in uploads)


def _thinned(db: Querier, scan: Scan) -> Scan:
    return scan.where(f"seq % {db.count(scan) // _SAMPLE_ROWS + 1} = 0")


def _read(db: Querier, tables: ModelTables, scan: Scan) -> pa.Table:
    return tables.renamed(db.select(scan, ["prediction", "score", "label", *tables.columns.values()]))


def _check(new: ModelSignature, known: list[ModelSignature], with_outputs: bool) -> None:
    """It is enough to fit one of the known samples."""
    reasons = []
    # A lone feature may be a tag, such as the region, on rows whose real inputs are not logged.
    with_features = [old for old in known if len(old.usual_features) > 1]
    if with_features and all(_features_differ(new, old) for old in with_features):
        old = with_features[0]
        reasons.append(
            f"it lacks the model's features {_some(old.usual_features - new.features)}, "
            f"and has {_some(new.usual_features - old.features)} in their place"
        )
    if with_outputs and known and all(_outputs_differ(new, old) for old in known):
        reasons.append(f"it predicts {new.outputs}, and the model predicts {known[0].outputs}")
    if reasons:
        raise WrongReference(
            f"this looks like another model's reference: {'; '.join(reasons)}. Nothing was replaced. "
            "Check the file and the model's name, or send it with `force=true`"
        )


def _features_differ(one: ModelSignature, other: ModelSignature) -> bool:
    return all(
        len(own.usual_features & rest.features) < _SHARED_FEATURES * len(own.usual_features)
        for own, rest in ((one, other), (other, one))
    )


def _outputs_differ(one: ModelSignature, other: ModelSignature) -> bool:
    return any(
        (own.is_regression and rest.is_classifier)
        or (own.has_named_classes and len(rest.values) > 1 and own.values.isdisjoint(rest.values))
        for own, rest in ((one, other), (other, one))
    )


def _number(value: str) -> float:
    try:
        return float(value)
    except ValueError:
        return math.nan


def _some(names: set[str]) -> str:
    shown = ", ".join(f"'{name}'" for name in sorted(names)[:_NAMES_SHOWN])
    return shown + (f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else "")
