"""Every Arrow type as one of a few plain ones, so that a value means the same whatever its unit, width or encoding."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic_core import to_json

from driftline.ingest import values
from driftline.ingest.columns import FLOAT32_LIST, not_null

LISTS = pa.ListType | pa.LargeListType | pa.FixedSizeListType | pa.ListViewType | pa.LargeListViewType
PLAIN_TYPE_IDS = {pa.string().id, pa.float64().id, pa.int64().id}  # the commonest types, which need no conversion

_STRING, _FLOAT = pa.string(), pa.float64()
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_DAY_SECONDS = 86_400
_MONTH_DAYS = 30  # as PostgreSQL and DuckDB count the seconds of an interval
# Databases write "never" as the largest value of the type, which is far past what Python's datetime holds.
_FIRST_SECOND, _LAST_SECOND = -62 * 10**9, 253 * 10**9
_FIRST_DAY, _LAST_DAY = -719_162, 2_932_896


def to_plain_type(array: pa.Array) -> pa.Array:
    """The same values as booleans, integers, float64, text, microsecond timestamps, or lists of these.

    The contents of a struct or a map are left for the caller, which makes columns of them.
    """
    if array.type.id in PLAIN_TYPE_IDS:
        return array
    array = _decoded(array)
    kind = array.type
    if pa.types.is_boolean(kind) or pa.types.is_integer(kind) or pa.types.is_struct(kind) or pa.types.is_map(kind):
        return array
    if isinstance(kind, LISTS):
        # Lists of float32 are mostly embeddings, which are long, and are stored as float32 anyway.
        embedding = kind.value_type == FLOAT32_LIST.value_type
        return map_leaves(array, (lambda numbers: numbers) if embedding else _element)
    if pa.types.is_float16(kind):  # By way of its shortest spelling, so that 0.1 is the 0.1 of the same table as CSV.
        return pa.array(array.to_numpy(zero_copy_only=False).astype(str).astype(float), mask=~not_null(array))
    if pa.types.is_floating(kind):
        return array if kind == _FLOAT else array.cast(_STRING).cast(_FLOAT)
    if pa.types.is_decimal(kind):  # As text, which keeps every digit of a long id, without the zeros of its scale.
        texts = array.cast(_STRING)
        texts = _each(array, "{:f}".format) if pc.match_substring(texts, "E").true_count else texts
        return pc.replace_substring_regex(texts, r"(\.\d*[1-9])0+$|\.0+$", r"\1")
    if pa.types.is_temporal(kind):
        return _temporal(array)
    return _union(array) if pa.types.is_union(kind) else _text(array)


def map_leaves(array: pa.Array, convert: Callable[[pa.Array], pa.Array]) -> pa.Array:
    """The same lists, maps and structs around converted contents, which are visited in the order of the schema."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType) and pa.types.is_nested(kind.storage_type):
        return map_leaves(array.storage, convert)
    if pa.types.is_struct(kind):
        children = [map_leaves(child, convert) for child in array.flatten()]
        return pa.StructArray.from_arrays(children, kind.names, mask=array.is_null()) if children else array
    if pa.types.is_map(kind):
        keys, items = (map_leaves(part, convert) for part in map_entries(array))
        return pa.MapArray.from_arrays(pc.subtract(array.offsets, array.offsets[0]), keys, items, mask=array.is_null())
    if isinstance(kind, LISTS):
        offsets = np.append(0, pc.list_value_length(array).fill_null(0).to_numpy().cumsum())
        return pa.ListArray.from_arrays(offsets, map_leaves(array.flatten(), convert), mask=array.is_null())
    return convert(array)


def map_entries(array: pa.Array) -> tuple[pa.Array, pa.Array]:
    start, end = array.offsets[0].as_py(), array.offsets[-1].as_py()
    return array.keys[start:end], array.items[start:end]


def interval_seconds(months: int, days: int, nanoseconds: int) -> float:
    return ((months * _MONTH_DAYS + days) * _DAY_SECONDS * 10**9 + nanoseconds) / 10**9


def _decoded(array: pa.Array) -> pa.Array:
    """Without the encodings and extensions around the values."""
    kind = array.type
    if isinstance(kind, pa.BaseExtensionType):
        return _decoded(_EXTENSIONS.get(kind.extension_name, lambda array: array.storage)(array))
    if pa.types.is_dictionary(kind):
        views = kind.value_type in (pa.string_view(), pa.binary_view())  # which `take` does not support
        return _decoded((_text(array.dictionary) if views else array.dictionary).take(array.indices))
    if pa.types.is_run_end_encoded(kind):
        runs = np.searchsorted(array.run_ends.to_numpy(), array.offset + np.arange(len(array)), "right")
        return _decoded(pa.DictionaryArray.from_arrays(runs, array.values))
    return array


def _element(array: pa.Array) -> pa.Array:
    """A list is kept as JSON, in which a decimal must be a number and not text."""
    array = _decoded(array)
    if pa.types.is_decimal(array.type):
        return to_plain_type(array).cast(_FLOAT)
    nested = pa.types.is_nested(array.type) and not pa.types.is_union(array.type)
    return map_leaves(array, _element) if nested and array.type != pa.struct([]) else to_plain_type(array)


def _each(array: pa.Array, convert: Callable[[Any], Any], kind: pa.DataType = _STRING) -> pa.Array:
    return pa.array([None if value is None else convert(value) for value in array.to_pylist()], kind)


def _text(array: pa.Array) -> pa.Array:
    try:
        return array.cast(_STRING)
    except pa.ArrowInvalid:
        return _each(array, _text_or_hex)


def _text_or_hex(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.hex()


def _temporal(array: pa.Array) -> pa.Array:
    kind = array.type
    if pa.types.is_date(kind):
        days = array.cast(pa.date32(), safe=False).cast(pa.int32()).fill_null(0).to_numpy()
        return pa.array(np.clip(days, _FIRST_DAY, _LAST_DAY), pa.date32(), mask=~not_null(array)).cast(_STRING)
    if pa.types.is_time(kind):
        return pc.replace_substring(array.cast(pa.time64("us"), safe=False).cast(_STRING), ".000000", "")
    if pa.types.is_interval(kind):
        return _each(array, lambda interval: interval_seconds(*interval), _FLOAT)
    counts, per_second = array.cast(pa.int64()), _PER_SECOND[kind.unit]
    if pa.types.is_duration(kind):  # In seconds, as the client sends a timedelta.
        return _each(counts, lambda count: count / per_second, _FLOAT)
    counts = counts.fill_null(0).to_numpy()
    if kind.unit == "ns":
        micros = counts // 1000
    else:
        micros = np.clip(counts, _FIRST_SECOND * per_second, _LAST_SECOND * per_second) * (10**6 // per_second)
    return pa.array(micros, pa.timestamp("us", kind.tz and "UTC"), mask=~not_null(array))


def _union(array: pa.Array) -> pa.Array:
    """As text, like a column of CSV that mixes numbers and words."""
    kind, places = array.type, np.arange(len(array))
    children = {code: _element(array.field(at)).to_pylist() for at, code in enumerate(kind.type_codes)}
    # `array.type_codes` and `array.offsets` take no account of a slice.
    buffers, window = array.buffers(), array.offset + places
    codes = np.frombuffer(buffers[1] or b"", np.int8)[window]
    if kind.mode == "dense":
        places = np.frombuffer(buffers[2] or b"", np.int32, array.offset + len(array))[window]
    cells = (children[code][place] for code, place in zip(codes.tolist(), places.tolist(), strict=True))
    texts = [to_json(cell).decode() if isinstance(cell, dict) else values.text(cell) for cell in cells]
    return pa.array(texts, _STRING)


def _json(array: pa.Array) -> pa.Array:
    """A string loses its quotes. Any other value reads as it does in a cell of CSV."""
    return _each(array.storage, lambda text: values.parsed(text) if text.lstrip().startswith('"') else text)


def _period(array: pa.Array) -> pa.Array:
    """Its start: a date, unless the period is shorter than a day."""
    import pandas as pd

    starts = pa.array(pd.PeriodIndex(array.to_pandas()).start_time)
    whole_days = pd.Period("2000-01-01", array.type.freq).end_time.hour == 23
    return starts.cast(pa.date32()) if whole_days else starts


# Any other extension means what its storage does.
_EXTENSIONS: dict[str, Callable[[pa.Array], pa.Array]] = {
    "arrow.uuid": lambda array: _each(array, str),
    "arrow.bool8": lambda array: array.storage.cast(pa.bool_()),
    "arrow.json": _json,
    "pandas.period": _period,
}
