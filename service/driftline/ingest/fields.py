"""Works out what each column is for: one of our fields, a class's probability, or a feature."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import chain, repeat
from operator import itemgetter
from typing import Any

import pyarrow as pa

from driftline.domain.rows import PREDICTION, SCHEMAS, Kind
from driftline.ingest import values
from driftline.ingest.columns import Column, Faults, Parser, as_array, as_list, parse_each, read
from driftline.ingest.limits import MAX_DEPTH, check_shape
from driftline.ingest.types import Chunk

Refusals = dict[int, tuple[str, str]]  # position -> field, detail

# A folder's date is new every day, so as a feature it would always be drifting. It is marked by this start of its name.
FOLDER_DATE = "__folder_date__"
# A data frame's index, and the column that an export adds.
_IGNORED = re.compile(r"|unnamed: \d+(\.\d+)?|__index_level_\d+__|review_label")
_TIMES = {"date", "day", "time", "datetime"}


class RawColumns:
    """A chunk's columns by purpose, and the first reason found for refusing each row."""

    def __init__(self, chunk: Chunk, kind: Kind, renamed: Mapping[str, str]) -> None:
        self.size = len(chunk.rows)
        self.fields: dict[str, Column] = {}
        self.proba: dict[str, Column] = {}
        self.others: dict[str, Column] = {}  # features, or a wide table's KPIs
        self.refusals: Refusals = {}

        named = named_columns(chunk)
        found = [(name, column) for name, column in named if not name.startswith(FOLDER_DATE)]
        dates = [(name.removeprefix(FOLDER_DATE), column) for name, column in named if name.startswith(FOLDER_DATE)]
        self.headers = [name for name, _ in (*found, *dates)]
        self._groups = ("proba", "features") if SCHEMAS[kind] is PREDICTION else ()
        keys = {key(name) for name, _ in found}
        if kind in ("kpis", "events") and "timestamp" not in keys and len(keys & _TIMES) == 1:
            renamed = {"timestamp": min(keys & _TIMES)}  # These come from exports, and have no `columns:` setting.
        ours = [*SCHEMAS[kind].names, "model", *self._groups]
        # A team's name for a field replaces ours only where it is used: their labels may still say `id`.
        theirs = {key(renamed[field]): field for field in ours if field in renamed}
        used = {name for name in theirs if any(f"{key(header)}.".startswith(f"{name}.") for header in self.headers)}
        self._roles = {field: field for field in ours if key(renamed.get(field, "")) not in used} | theirs
        self._prefixes = [(f"{name}.", role) for name, role in self._roles.items() if role in self._groups]
        for name, column in found + [(name, column) for name, column in dates if key(name) in self._roles]:
            self._place(name.strip(), column)
        if dates and kind != "labels":  # A label's folder may be that of its prediction, and not of when it was known.
            self.fields.setdefault("timestamp", dates[-1][1])

    def read(self, field: str, parser: Parser) -> pa.Array:
        if field not in self.fields:
            return pa.nulls(self.size, parser.type)
        array, faults = read(self.fields[field], parser)
        self.refuse(field, faults)
        return array

    def refuse(self, field: str, faults: Faults) -> None:
        for position, fault in faults.items():
            self.refusals.setdefault(position, (field, f"{field} {fault}"))

    def _place(self, name: str, column: Column) -> None:
        lower = key(name)
        role = self._roles.get(lower, "")
        if role in self._groups:
            self._open(name, role, column)
        elif role:
            self._add(self.fields, role, role, column)
        elif not _IGNORED.fullmatch(lower):
            prefix, group = next((pair for pair in self._prefixes if lower.startswith(pair[0])), ("", None))
            self._add_named(name[len(prefix) :], group == "proba", column)

    def _open(self, name: str, group: str, column: Column) -> None:
        """Objects were flattened already, so this column holds them as JSON text, or holds something else."""
        cells = [values.parsed(cell) for cell in as_list(column)]
        for inner, inner_column in flatten([cell if isinstance(cell, dict) else {} for cell in cells], f"{name}."):
            self._place(inner, inner_column)
        rest = [None if isinstance(cell, dict) or cell != cell else cell for cell in cells]
        example = '{"cat": 0.8, "dog": 0.2}' if group == "proba" else '{"age": 41}'
        for position, cell in enumerate(rest):
            if cell is not None and (group == "proba" or str(cell).startswith("{")):
                self.refuse(group, {position: f"must be a JSON object such as {example}"})
        if group == "features":
            self._add(self.others, name, name, rest)

    def _add_named(self, written: str, is_class: bool, column: Column) -> None:
        try:
            name = values.target(written) if is_class else values.name(" ".join(written.split()))
        except values.BadValue as error:
            having = [position for position, cell in enumerate(as_list(column)) if not values.is_missing(cell)]
            fault = f"has a name, {values.shown(written)}, that {error}"
            self.refuse("proba" if is_class else "features", dict.fromkeys(having, fault))
        else:
            name = name or written.strip() or "unnamed"
            self._add(self.proba if is_class else self.others, name, f"proba.{name}" if is_class else name, column)

    def _add(self, columns: dict[str, Column], name: str, field: str, column: Column) -> None:
        if name in columns:
            column, faults = merge(columns[name], column)
            self.refuse(field, faults)
        columns[name] = column


def key(name: str) -> str:
    return name.strip().lower()


def named_columns(chunk: Chunk) -> list[tuple[str, Column]]:
    if isinstance(chunk.data, list):
        return within_limits(flatten(chunk.data), len(chunk.rows))
    return list(zip(chunk.data.column_names, (each.chunk(0) for each in chunk.data.combine_chunks()), strict=True))


def within_limits(columns: Iterable[tuple[str, Column]], rows: int) -> list[tuple[str, Column]]:
    kept = []
    for column in columns:
        kept.append(column)
        check_shape(rows, len(kept))
    return kept


def flatten(objects: list[dict[str, Any]], prefix: str = "", depth: int = 1) -> Iterator[tuple[str, Column]]:
    """
    >>> dict(flatten([{"a": {"b": 1}}, {"a": 2}]))
    {'a.b': [1, None], 'a': [None, 2]}
    """
    for name, column in _transposed(objects):
        types = set(map(type, column))
        if dict in types and depth < MAX_DEPTH:
            yield from flatten([cell if type(cell) is dict else {} for cell in column], f"{prefix}{name}.", depth + 1)
            if types <= {dict, type(None)}:
                continue
            column = [None if type(cell) is dict else cell for cell in column]
        yield prefix + name, as_array(column, types - {dict} if depth < MAX_DEPTH else types)


def _transposed(objects: list[dict[str, Any]]) -> Iterable[tuple[str, list[Any]]]:
    if len(objects) > 1 and len(names := objects[0]) > 1 and set(map(len, objects)) == {len(names)}:
        with suppress(KeyError):  # Nearly always, all rows have the same keys.
            cells = list(chain.from_iterable(map(itemgetter(*names), objects)))  # Slicing it is quicker than `zip`.
            return ((name, cells[at :: len(names)]) for at, name in enumerate(names))
    keys = dict.fromkeys(chain.from_iterable(objects))
    check_shape(len(objects), len(keys))
    return ((name, list(map(dict.get, objects, repeat(name)))) for name in keys)


def merge(first: Column, second: Column) -> tuple[list[Any], Faults]:
    """One column from two that name the same thing, such as `Label` in some rows and `label` in others."""
    return parse_each(list(zip(as_list(first), as_list(second), strict=True)), _either)


def _either(pair: tuple[Any, Any]) -> Any:
    first, second = map(values.canonical, pair)
    if first and second and first != second:
        raise values.BadValue("is given twice, with different values; rename or remove one of the two")
    return pair[0] if first else pair[1]
