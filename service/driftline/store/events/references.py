"""A reference arrives in parts, and replaces the old one at once when the last gap is filled.

One that is plainly another model's is refused. Only the names of features and the kind of output are compared, since
drift is a reason to upload a new reference. So two models with the same features and classes cannot be told apart.
"""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

import pyarrow as pa

from driftline.domain.rows import NUMBER, PROBA, TEXT
from driftline.domain.sources import Source
from driftline.domain.times import DAY
from driftline.store.errors import WrongReference
from driftline.store.events.database import Database, Querier, Transaction
from driftline.store.events.queries import ModelTables, Scan
from driftline.store.events.writes import ReferencePart

_DEFAULT = ""
"""The `version` under which the reference for all other versions is stored."""
_ENOUGH_FOR_A_VERSION = 500
_MAX_VERSIONS = 8
_ACTIVE = "version, upload, by_column, arrived"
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
class StoredReference:
    version: str | None
    """None for the reference of every version that has none of its own."""
    upload: str
    by_column: bool
    """Whether it is only those rows of the upload that name this version."""
    arrived: int


def active(db: Querier, tables: ModelTables) -> dict[str, StoredReference]:
    """By version, oldest first."""
    found = db.ask(f"SELECT {_ACTIVE} FROM active_references WHERE model = ? ORDER BY arrived, version", tables.id)
    return {name: StoredReference(name or None, upload, bool(by_column), at) for name, upload, by_column, at in found}


def rows_of(db: Querier, tables: ModelTables, upload: str) -> Scan:
    return tables.reference.where(f"upload = {db.text(upload)}")


def add_part(tx: Transaction, tables: ModelTables, part: ReferencePart, now: int) -> None:
    values = tables.id, part.upload, part.number, part.last, now
    tx.ask("INSERT INTO reference_parts (model, upload, part, is_last, arrived) VALUES (?, ?, ?, ?, ?)", *values)
    parts = tx.ask("SELECT part, is_last FROM reference_parts WHERE model = ? AND upload = ?", *values[:2])
    if len({number for number, _ in parts}) != max((number for number, last in parts if last), default=0):
        return
    rows = rows_of(tx, tables, part.upload)
    if sizes := tx.select(rows, ["version", "count(*)"], "GROUP BY version ORDER BY max(seq)"):
        if part.checked and len(parts) > 1:
            _check(tx, tables, part, _sample(tx, tables, rows), with_outputs=True)
        _activate(tx, tables, part, dict(zip(*sizes.to_pydict().values(), strict=True)), now)


def _activate(tx: Transaction, tables: ModelTables, part: ReferencePart, sizes: dict[str, int], now: int) -> None:
    current, upload = active(tx, tables), part.upload
    if part.version is not None:
        new = {part.version: False}
    else:
        # A version that the rows name gets them as its own, and keeps them when a retrained model's reference comes.
        named = [name for name, rows in sizes.items() if name and (rows >= _ENOUGH_FOR_A_VERSION or len(sizes) == 1)]
        if not named:
            current = {name: entry for name, entry in current.items() if not entry.by_column}
        new = dict.fromkeys(named, True) | {_DEFAULT: False}
    current = {name: entry for name, entry in current.items() if name not in new}
    current |= {name: StoredReference(name or None, upload, by_column, now) for name, by_column in new.items()}
    for retired in [name for name in current if name != _DEFAULT][:-_MAX_VERSIONS]:
        del current[retired]
    tx.ask("DELETE FROM active_references WHERE model = ?", tables.id)
    for name, entry in current.items():
        values = tables.id, name, entry.upload, entry.by_column, entry.arrived
        tx.ask(f"INSERT INTO active_references (model, {_ACTIVE}) VALUES (?, ?, ?, ?, ?)", *values)
    tx.ask("DELETE FROM reference_parts WHERE model = ? AND (upload = ? OR arrived < ?)", tables.id, upload, now - DAY)
    tx.note(tables.id)
    pending = tx.ask("SELECT upload FROM reference_parts WHERE model = ?", tables.id)
    used = {entry.upload for entry in current.values()} | {name for (name,) in pending}
    for unused in set(tx.select(tables.reference, ["upload"], "GROUP BY upload")[0].to_pylist()) - used:
        tx.remove(rows_of(tx, tables, unused))


class ModelSignature:
    """What some rows show of the model that made them."""

    def __init__(self, rows: pa.Table, class_map: Mapping[str, str]) -> None:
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
        self.values = {_BOOLEANS.get(value, value) for value in mapped}
        """Predicted, labelled, or given a probability."""
        self.features = set(filled)
        self.usual_features = {name for name, count in filled.items() if 2 * count >= len(rows)}
        numbers = _finite_numbers(self.values)
        fractions = sum(not number.is_integer() for number in numbers)
        self.has_named_classes = len(self.values) > 1 and 2 * len(numbers) < len(self.values)
        self.is_regression = len(self.values) >= _MANY_VALUES and 2 * fractions > len(self.values)
        # Other whole numbers may be classes or counts, so they are neither a classifier's nor a regression's.
        coded = has_probabilities or self.values == {"0", "1"}
        self.is_classifier = self.has_named_classes or (coded and not fractions)

    @property
    def outputs(self) -> str:
        if self.values and not self.is_classifier:
            return "numbers"
        return f"the classes {_some(self.values)}" if self.values else "the probability of a class"


def _finite_numbers(values: set[str]) -> list[float]:
    numbers = []
    for value in values:
        with suppress(ValueError):
            numbers.append(float(value))
    return list(filter(math.isfinite, numbers))


def check_part(db: Database, model: str, part: ReferencePart, rows: pa.Table) -> None:
    """Before a part is stored, so that another model's features and classes never become columns of this one.

    A file may be sorted by class, so a part shows all of its classes only if it has their probabilities.
    """
    if part.checked and rows and Source("model", model) in db.newest():
        sample = rows.take(list(range(0, len(rows), len(rows) // _SAMPLE_ROWS + 1)))
        with_outputs = (part.number == 1 and part.last) or any(name.startswith(PROBA) for name in rows.column_names)
        _check(db, db.tables(model), part, sample, with_outputs)


def _known_samples(db: Querier, tables: ModelTables) -> Iterator[pa.Table]:
    """The newest predictions may be broken, and a reference may be the mistake that is being put right."""
    for order in ("DESC", "ASC"):
        if seqs := db.select(tables.predictions, ["seq"], f"ORDER BY seq {order} LIMIT {_SAMPLE_ROWS}")[0].to_pylist():
            yield _sample(db, tables, tables.predictions.between(min(seqs) - 1, max(seqs)), thinned=False)
    for upload in dict.fromkeys(entry.upload for entry in reversed(active(db, tables).values())):
        yield _sample(db, tables, rows_of(db, tables, upload))


def _sample(db: Querier, tables: ModelTables, scan: Scan, thinned: bool = True) -> pa.Table:
    scan = scan.where(f"seq % {db.count(scan) // _SAMPLE_ROWS + 1} = 0") if thinned else scan
    return tables.renamed(db.select(scan, ["prediction", "score", "label", *tables.columns.values()]))


def _check(db: Querier, tables: ModelTables, part: ReferencePart, rows: pa.Table, with_outputs: bool) -> None:
    """It is enough for the rows to fit one of the known samples."""
    known = [ModelSignature(old, part.class_map) for old in _known_samples(db, tables) if len(old) >= _FEWEST_ROWS]
    new, reasons = ModelSignature(rows, part.class_map), []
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


def _some(names: set[str]) -> str:
    shown = ", ".join(f"'{name}'" for name in sorted(names)[:_NAMES_SHOWN])
    return shown + (f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else "")
