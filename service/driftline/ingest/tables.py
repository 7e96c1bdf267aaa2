"""The rules for each kind of row: a chunk in, a batch out."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from heapq import nsmallest
from operator import attrgetter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from driftline.domain.rows import MAX_CLASSES, MAX_FEATURES, NUMBER, PROBA, SCHEMAS, TEXT, Kind
from driftline.ingest import columns
from driftline.ingest.columns import Mask, not_null
from driftline.ingest.connectors.sagemaker import unwrap
from driftline.ingest.fields import RawColumns, Refusals
from driftline.ingest.formats.csv_numbers import standard_numbers
from driftline.ingest.limits import MAX_ERRORS, check_shape
from driftline.ingest.timestamps import timestamps
from driftline.ingest.types import Chunk, Dialect, ParsedRows, RowError, TooLarge
from driftline.ingest.values import is_missing, shown

Arrays = dict[str, pa.Array]


def interpret(chunk: Chunk, kind: Kind, dialect: Dialect, now: datetime) -> ParsedRows:
    chunk, dialect = unwrap(chunk, kind, dialect)
    if not len(chunk.rows):
        return _batch(SCHEMAS[kind].empty_table(), (), chunk.errors)
    raw, rows = RawColumns(standard_numbers(chunk, dialect.columns), kind, dialect.columns), chunk.rows
    if kind == "kpis":
        arrays, positions, refusals = _kpi_points(raw, dialect, now)
        rows = [rows[position] for position in positions]
    else:
        arrays = {"labels": _labels, "events": _events}.get(kind, _predictions)(raw, dialect)
        arrays["timestamp"] = raw.read("timestamp", timestamps(dialect.zone, dialect.day_first, now))
        refusals = raw.refusals
    if refusals:
        keep = pa.array(~np.isin(np.arange(len(rows)), list(refusals)))
        arrays = {name: array.filter(keep) for name, array in arrays.items()}
    names = _ordered([name for name, array in arrays.items() if array.null_count < len(array)], kind)
    errors = [RowError(rows[position], field, detail) for position, (field, detail) in sorted(refusals.items())]
    kept = [row for position, row in enumerate(rows) if position not in refusals] if refusals else rows
    return _batch(pa.Table.from_arrays([arrays[name] for name in names], names), kept, chunk.errors + errors)


def combine(batches: Sequence[ParsedRows], kind: Kind) -> ParsedRows:
    if len(batches) == 1:
        return batches[0]
    tables = [batch.table for batch in batches] or [SCHEMAS[kind].empty_table()]
    names = _ordered([name for table in tables for name in table.column_names], kind)
    check_shape(sum(map(len, tables)), len(names))
    return ParsedRows(
        pa.concat_tables(tables, promote_options="default").select(names),
        sum(batch.rejected for batch in batches),
        [error for batch in batches for error in batch.errors][:MAX_ERRORS],
        dict(sum((Counter(batch.refused_fields) for batch in batches), Counter[str]())),
        [row for batch in batches for row in batch.rows],
    )


def _batch(table: pa.Table, rows: Sequence[int], errors: list[RowError]) -> ParsedRows:
    by_field = dict(Counter(error.field or "" for error in errors))
    return ParsedRows(table, len(errors), nsmallest(MAX_ERRORS, errors, key=attrgetter("row")), by_field, rows)


def _ordered(names: list[str], kind: Kind) -> list[str]:
    fixed = SCHEMAS[kind].names
    extra = sorted(set(names).difference(fixed), key=lambda name: (not name.startswith(PROBA), name))
    classes = sum(name.startswith(PROBA) for name in extra)
    features = len({name.partition(":")[2] for name in extra[classes:]})
    for count, limit, what in ((classes, MAX_CLASSES, "classes in proba"), (features, MAX_FEATURES, "features")):
        if count > limit:
            raise TooLarge(f"the rows have {count:,} {what}, and the limit is {limit:,}; send those that matter most")
    return [*fixed, *extra]


def _require(raw: RawColumns, field: str, present: Mask, alternative: str = "") -> None:
    if present.all():
        return
    fault = f"is required{alternative}"
    if field not in raw.fields:
        fault += f"; the fields are {shown(', '.join(raw.headers))}, and `columns:` in the config maps other names"
    raw.refuse(field, dict.fromkeys(np.flatnonzero(~present).tolist(), fault))


def _labels(raw: RawColumns, dialect: Dialect) -> Arrays:
    target = columns.NUMERIC_TARGET if dialect.numeric_target else columns.TARGET
    arrays = {"id": raw.read("id", columns.ID), "label": raw.read("label", target)}
    for field, array in arrays.items():
        _require(raw, field, not_null(array))
    return arrays


def _events(raw: RawColumns, dialect: Dialect) -> Arrays:
    text = raw.read("text", columns.PROSE)
    _require(raw, "text", not_null(text))
    return {"text": text, "kind": raw.read("kind", columns.NAME), "model": raw.read("model", columns.NAME)}


def _predictions(raw: RawColumns, dialect: Dialect) -> Arrays:
    target = columns.NUMERIC_TARGET if dialect.numeric_target else columns.TARGET
    arrays = {
        "id": raw.read("id", columns.ID),
        "version": raw.read("version", columns.NAME),
        "prediction": raw.read("prediction", target),
        "score": raw.read("score", columns.PROBABILITY),
        "label": raw.read("label", target),
        "embedding": raw.read("embedding", columns.EMBEDDING),
    }
    classes = sorted(raw.proba)
    for name in classes:
        arrays[PROBA + name], faults = columns.read(raw.proba[name], columns.PROBABILITY)
        raw.refuse(f"proba.{name}", faults)

    if dialect.numeric_target:
        _require(raw, "prediction", not_null(arrays["prediction"]))
    elif arrays["prediction"].null_count:
        if classes:
            matrix = np.stack([arrays[PROBA + name].fill_null(-1).to_numpy() for name in classes])
            known = ((matrix >= 0).sum(axis=0) > 1) | (matrix.max(axis=0) >= 0.5)  # A lone 0.1 predicts no class.
            likeliest = pa.array(classes).take(pa.array(matrix.argmax(axis=0), mask=~known))
            arrays["prediction"] = pc.coalesce(arrays["prediction"], likeliest)
        present = not_null(arrays["prediction"]) | not_null(arrays["score"])
        _require(raw, "prediction", present, ", or else a score, or a proba that shows the likeliest class")

    for name in sorted(raw.others):
        numbers, texts, faults = columns.read_feature(raw.others[name])
        raw.refuse(name, faults)
        arrays |= {side + name: array for side, array in ((NUMBER, numbers), (TEXT, texts)) if array is not None}
    return arrays


def _kpi_points(raw: RawColumns, dialect: Dialect, now: datetime) -> tuple[Arrays, list[int], Refusals]:
    """The points, the position of the row that each came from, and the refusals by point.

    A row with a time but neither name nor value is wide, and gives a point for each of its other cells.
    """
    names, numbers = raw.read("name", columns.NAME), raw.read("value", columns.FINITE)
    ids, times = raw.read("id", columns.ID), raw.fields.get("timestamp", [None] * raw.size)
    wide = ~(not_null(names) | not_null(numbers)) & bool(raw.others)
    if wide.any():
        wide &= [not is_missing(time) for time in columns.as_list(times)]
    wide[list(raw.refusals)] = False
    _require(raw, "name", wide | not_null(names), ", or else a timestamp and one column per KPI")
    _require(raw, "value", wide | not_null(numbers))

    long = np.flatnonzero(~wide)
    pieces = [(long, names.take(long), numbers.take(long), list(map(raw.refusals.get, long.tolist())))]
    for name in sorted(raw.others) if wide.any() else ():
        numbers, faults = columns.read(raw.others[name], columns.FINITE)
        rows = np.flatnonzero(wide & (not_null(numbers) | np.isin(np.arange(raw.size), list(faults))))
        refused = [(name, f"{name} {faults[row]}") if row in faults else None for row in rows.tolist()]
        pieces.append((rows, pa.repeat(name, len(rows)), numbers.take(rows), refused))

    positions, refused = np.concatenate([piece[0] for piece in pieces]), [why for piece in pieces for why in piece[3]]
    order = np.argsort(positions, kind="stable")
    positions = positions[order]
    names, numbers = (pa.concat_arrays([piece[i] for piece in pieces]).take(order) for i in (1, 2))
    refusals = {point: why for point, at in enumerate(order.tolist()) if (why := refused[at])}

    stamps, stamped = np.zeros(len(order), np.int64), np.zeros(len(order), bool)
    zones = {name: dialect.zones.get(name, dialect.zone) for name in names.unique().to_pylist()}
    for zone in set(zones.values()):
        at = np.flatnonzero(pc.is_in(names, pa.array([name for name in zones if zones[name] == zone], pa.string())))
        found, faults = columns.read(columns.take(times, positions[at]), timestamps(zone, dialect.day_first, now))
        stamps[at], stamped[at] = found.fill_null(0), not_null(found)
        for point, fault in faults.items():
            refusals.setdefault(int(at[point]), ("timestamp", f"timestamp {fault}"))
    arrays = {"name": names, "id": ids.take(positions), "timestamp": pa.array(stamps, mask=~stamped), "value": numbers}
    return arrays, positions.tolist(), refusals
