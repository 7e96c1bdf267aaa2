"""Checkpoints and summaries as bytes. They hold data only, never code."""

import hashlib
from typing import Any, TypeVar, cast

import msgspec
import numpy as np
import pyarrow as pa

T = TypeVar("T")

FORMAT = 8
"""Raise it when what is packed changes shape or meaning. Everything packed is then rebuilt from the rows."""


def _from_array(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    return value.dtype.str, value.shape, np.ascontiguousarray(value).reshape(-1).view(np.uint8).data


def _to_array(_: type, packed: Any) -> Any:
    dtype, shape, data = packed
    return np.frombuffer(data, dtype).reshape(shape).copy()


def pack(value: object) -> bytes:
    plain = msgspec.msgpack.encode(value, enc_hook=_from_array)
    return len(plain).to_bytes(8) + cast(bytes, pa.compress(plain, "zstd", asbytes=True))


def size(data: bytes) -> int:
    """The bytes of what was packed, before compression."""
    return int.from_bytes(data[:8])


def digest(value: object) -> str:
    """The same for equal values, within one `FORMAT`."""
    return f"{FORMAT}-{hashlib.sha256(msgspec.msgpack.encode(value, enc_hook=_from_array)).hexdigest()[:24]}"


def convert(value: object, kind: type[T]) -> T:
    """Gives a type to a part that was unpacked without one."""
    return value if isinstance(value, kind) else msgspec.convert(value, kind, dec_hook=_to_array)


def unpack(data: bytes, kind: type[T]) -> T:
    plain = pa.decompress(data[8:], size(data), "zstd", asbytes=True)
    return msgspec.msgpack.decode(plain, type=kind, dec_hook=_to_array)
