"""Reads a whole column at once.

Arrow kernels settle the ordinary values. Whatever they leave goes through the definition in `values`, once for each
distinct value, so an odd cell neither changes nor slows its neighbours.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from driftline.domain.rows import MAX_NAME_LENGTH
from driftline.ingest import values
from driftline.ingest.limits import MAX_EMBEDDING, MAX_TEXT_LENGTH
from driftline.ingest.types import BadInput

Column: TypeAlias = list[Any] | pa.Array
Faults = dict[int, str]  # position -> what is wrong with the value there
Mask = NDArray[np.bool_]

FLOAT32_LIST = pa.list_(pa.float32())
FEW = 32  # Up to this many values, calling kernels costs more than it saves.
_SAMPLE = 128  # If so many values all differ, as ids do, the rest are not worth hashing.
_STRING, _FLOAT = pa.string(), pa.float64()
_ARROW_TYPES = {str: _STRING, float: _FLOAT, int: pa.int64(), bool: pa.bool_()}
_PLAIN_NUMBER = r"^-?(0|[1-9]\d{0,14})(\.\d+)?([eE][+-]?\d\d?)?$"
_TRIMMED_ASCII = r"^[!-Z\\-~]([ -~]*[!-~])?$"  # and no JSON list
_MAY_MEAN_MORE = r"(?i)^([-+.\de]+|[+-]?(nan|inf|infinity)|null|\\N|true|false|#.*)$"


@dataclass(frozen=True)
class Parser:
    type: pa.DataType
    parse_value: Callable[[Any], Any]
    parse_array: Callable[[pa.Array], pa.Array]  # the fast path; null wherever it is not sure
    ints_are_floats: bool = True


def read(column: Column, parser: Parser) -> tuple[pa.Array, Faults]:
    column = _cheapest_form(column, parser.ints_are_floats)
    if isinstance(column, list):
        found, faults = parse_each(column, parser.parse_value)
        return pa.array(found, parser.type), faults
    if repeated := _repeated(column):
        distinct, index = repeated
        done, faults = read(distinct, parser)
        return done.take(index), _spread(faults, index)
    done = parser.parse_array(column)
    if done.null_count == column.null_count:
        return done, {}
    rest, index = _remainder(column, ~not_null(done))
    found, faults = parse_each(rest, parser.parse_value)
    return pc.if_else(done.is_valid(), done, pa.array(found, parser.type).take(index)), _spread(faults, index)


def read_feature(column: Column) -> tuple[pa.Array | None, pa.Array | None, Faults]:
    """A feature's numbers and its other values; None for a side that is certainly empty."""
    column = _cheapest_form(column)
    if isinstance(column, list):
        found, faults = parse_each(column, values.meaning)
        return _only(found, float), _only(found, str), faults
    if column.type == _STRING and len(column[:_SAMPLE].unique()) <= FEW and _need_no_parsing(column.unique()):
        return None, column, {}
    if repeated := _repeated(column):
        distinct, index = repeated
        numbers, texts, faults = read_feature(distinct)
        return numbers and numbers.take(index), texts and texts.take(index), _spread(faults, index)
    numbers = plain_numbers(column)
    if numbers.null_count == column.null_count:
        return numbers, None, {}
    texts = _plain_text(column, MAX_TEXT_LENGTH)
    rest, index = _remainder(column, ~(not_null(numbers) | not_null(texts)))
    found, faults = parse_each(rest, values.meaning)
    numbers = pc.coalesce(numbers, _only(found, float).take(index)) if float in map(type, found) else numbers
    texts = pc.coalesce(texts, _only(found, str).take(index)) if str in map(type, found) else texts
    return numbers, texts, _spread(faults, index)


def _need_no_parsing(distinct: pa.Array) -> bool:
    """Whether parsing would change none of these texts, as is usual for a categorical feature."""
    texts = distinct.to_pylist() if len(distinct) <= _SAMPLE else None
    return texts is not None and parse_each(texts, values.meaning) == (texts, {})


def parse_each(column: list[Any], one: Callable[[Any], Any]) -> tuple[list[Any], Faults]:
    found, faults = [], {}
    for position, value in enumerate(column):
        try:
            found.append(one(value))
        except values.BadValue as error:
            found.append(None)
            faults[position] = str(error)
    return found, faults


def not_null(array: pa.Array) -> Mask:
    if array.null_count in (0, len(array)):
        return np.full(len(array), not array.null_count)
    return np.asarray(array.is_valid())


def as_list(column: Column) -> list[Any]:
    if isinstance(column, list):
        return column
    try:
        if column.type == FLOAT32_LIST:  # by way of the shortest spelling, as a float32 outside a list is read
            column = column.cast(pa.list_(_STRING)).cast(pa.list_(_FLOAT))
        return list(column.to_pylist(maps_as_pydicts="strict"))
    except (OverflowError, ValueError, KeyError):  # such as a list of maps, one of which has a key twice
        raise BadInput(f"a column of type {column.type} holds a value that cannot be read; send it as text") from None


def take(column: Column, positions: NDArray[np.intp]) -> Column:
    return [column[i] for i in positions.tolist()] if isinstance(column, list) else column.take(positions)


def where(keep: Any, array: pa.Array) -> pa.Array:
    return array if not keep.false_count else pc.if_else(keep, array, pa.scalar(None, array.type))


def plain_numbers(array: pa.Array) -> pa.Array:
    if array.type == _FLOAT:
        return array
    if array.type == _STRING:
        return where(pc.match_substring_regex(array, _PLAIN_NUMBER), array).cast(_FLOAT)
    if pa.types.is_integer(array.type):
        return _between(array.cast(_FLOAT, safe=False), 1 - values.EXACT_INTEGERS, values.EXACT_INTEGERS - 1)
    return pa.nulls(len(array), _FLOAT)


def as_array(column: list[Any], types: set[type]) -> Column:
    """An Arrow array if the values are many and of one type. Arrow's own inference would read `true` as 1.0."""
    types = types - {type(None)}
    if len(column) > FEW and len(types) == 1 and (arrow_type := _ARROW_TYPES.get(types.pop())):
        with suppress(OverflowError, pa.ArrowInvalid):  # an integer that the type cannot hold exactly
            return pa.array(column, arrow_type)
    return column


def _cheapest_form(column: Column, ints_are_floats: bool = True) -> Column:
    """A list for few values or mixed types, and otherwise an array."""
    if len(column) <= FEW:
        return as_list(column)
    if not isinstance(column, list):
        return column
    types = set(map(type, column))
    return as_array(column, types - {int} if ints_are_floats and float in types else types)


def _repeated(array: pa.Array) -> tuple[pa.Array, pa.Array] | None:
    """The distinct values and each row's index into them, for text that repeats: hashing is cheaper than matching."""
    if array.type != _STRING or len(array[:_SAMPLE].unique()) == _SAMPLE:
        return None
    encoded = array.dictionary_encode()
    return (encoded.dictionary, encoded.indices) if 2 * len(encoded.dictionary) < len(array) else None


def _remainder(array: pa.Array, unsure: Mask) -> tuple[list[Any], pa.Array]:
    """The distinct values that the fast path left, and each row's index into them."""
    positions = np.flatnonzero(unsure & not_null(array))
    rest, codes = array.take(positions), np.arange(len(positions))
    if not pa.types.is_nested(rest.type):
        encoded = rest.dictionary_encode()
        rest, codes = encoded.dictionary, encoded.indices.to_numpy()
    index = np.full(len(array), -1)
    index[positions] = codes
    return as_list(rest), pa.array(index, mask=index < 0)


def _spread(faults: Faults, index: pa.Array) -> Faults:
    """From the faults of distinct values to those of the rows that hold them."""
    return {row: faults[code] for row, code in enumerate(index.to_pylist()) if code in faults} if faults else {}


def _only(found: list[Any], kind: type) -> pa.Array:
    """None if no value is of this kind."""
    if kind not in map(type, found):
        return None
    return pa.array([value if type(value) is kind else None for value in found], _ARROW_TYPES[kind])


def _plain_text(array: pa.Array, limit: int = MAX_NAME_LENGTH, unless: str = _MAY_MEAN_MORE) -> pa.Array:
    if array.type != _STRING:
        return pa.nulls(len(array), _STRING)
    plain = pc.and_not(pc.match_substring_regex(array, _TRIMMED_ASCII), pc.match_substring_regex(array, unless))
    return where(pc.and_(plain, pc.less_equal(pc.binary_length(array), limit)), array)


def _plain_ids(array: pa.Array) -> pa.Array:
    if array.type == _FLOAT:
        whole = pc.and_(pc.equal(pc.floor(array), array), pc.less(pc.abs(array), float(values.EXACT_INTEGERS)))
        array = where(pc.and_(whole, pc.not_equal(array, 0.0)), array).cast(pa.int64())
    if pa.types.is_integer(array.type):
        return array.cast(_STRING)
    return _plain_text(array, unless=r"(?i)^(null|\\N|nan|-?\d+\.0+)$")


def _spelled_numbers(array: pa.Array) -> pa.Array:
    # Outside this range, Arrow and Python disagree on when to write an exponent.
    return _between(plain_numbers(array), 1e-4, 1e9, by_size=True).cast(_STRING)


def _plain_targets(array: pa.Array) -> pa.Array:
    if pa.types.is_integer(array.type):
        return array.cast(_STRING)
    return pc.coalesce(_spelled_numbers(array), _plain_text(array))


def _between(numbers: pa.Array, low: float, high: float, *, by_size: bool = False) -> pa.Array:
    measure = numbers.to_numpy(zero_copy_only=False)
    measure = np.abs(measure) if by_size else measure
    inside = (measure >= low) & (measure <= high)
    return numbers if np.count_nonzero(inside) + numbers.null_count == len(inside) else where(pa.array(inside), numbers)


def _plain_embeddings(array: pa.Array) -> pa.Array:
    if isinstance(array.type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        numbers, lengths = array.flatten(), pc.min_max(pc.list_value_length(array)).as_py()
        fits = pa.types.is_floating(numbers.type) and 0 < (lengths["min"] or 0) <= lengths["max"] <= MAX_EMBEDDING
        if fits and pc.all(pc.is_finite(numbers.cast(pa.float32())), skip_nulls=False).as_py():
            return array.cast(FLOAT32_LIST)
    return pa.nulls(len(array), FLOAT32_LIST)


ID = Parser(_STRING, values.identifier, _plain_ids)
NAME = Parser(_STRING, values.name, _plain_text, ints_are_floats=False)
PROSE = Parser(_STRING, values.text, _plain_text, ints_are_floats=False)
TARGET = Parser(_STRING, values.target, _plain_targets)
NUMERIC_TARGET = Parser(_STRING, values.numeric_target, _spelled_numbers)
PROBABILITY = Parser(_FLOAT, values.probability, lambda array: _between(plain_numbers(array), 0.0, 1.0))
FINITE = Parser(_FLOAT, values.finite, lambda array: _between(plain_numbers(array), -1e308, 1e308))
EMBEDDING = Parser(FLOAT32_LIST, values.embedding, _plain_embeddings)
