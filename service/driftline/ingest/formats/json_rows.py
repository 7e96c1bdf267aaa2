"""A JSON object, a JSON array or JSON Lines, as chunks of rows."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import chain
from typing import IO, Any

import msgspec
import numpy as np
from pydantic_core import from_json

from driftline.ingest.limits import CHUNK_BYTES, CHUNK_ROWS, check_row_size
from driftline.ingest.types import BadInput, Chunk, RowError

_SCALAR = str | int | float | bool | None
_ARRAY_OF_ROWS = re.compile(rb"\s*\[\s*[{\]]")
_CAUSES = {"EOF": "it ends too early", "recursion": "it is nested too deeply"}
_PLACE = re.compile(r"line (\d+) column (\d+)")
_PUNCTUATION = np.isin(np.arange(256), list(b'"[]{},'))
_DEPTH = np.isin(np.arange(256), list(b"[{")).astype(np.int8) - np.isin(np.arange(256), list(b"]}"))

_shallow: Any = _SCALAR
for _ in range(4):
    _shallow = _SCALAR | list[_shallow] | dict[str, _shallow]
_SHALLOW_DECODER = msgspec.json.Decoder(_shallow)


def json_chunks(stream: IO[bytes], *, lines: bool) -> Iterator[Chunk]:
    """An array and JSON Lines are both read under either name. Without `lines`, a broken start refuses the input."""
    first = 1
    for values in _values(stream, lines):
        for start in range(0, len(values), CHUNK_ROWS):
            some = values[start : start + CHUNK_ROWS]
            yield _chunk(some, range(first, first + len(some)))
            first += len(some)


def _chunk(values: list[Any], rows: range) -> Chunk:
    if set(map(type, values)) == {dict}:
        return Chunk(values, rows)
    kept, errors = {}, []
    for row, value in zip(rows, values, strict=True):
        if type(value) is dict:
            kept[row] = value
        else:
            detail = f"the line is {value}" if isinstance(value, BadInput) else "a row must be a JSON object"
            errors.append(RowError(row, None, detail))
    return Chunk(list(kept.values()), list(kept), errors)


def _values(stream: IO[bytes], lines: bool) -> Iterator[list[Any]]:
    head, second = stream.read(CHUNK_BYTES).removeprefix(BOM_UTF8), stream.read(CHUNK_BYTES)
    whole = None if second else _parse(head)
    if isinstance(whole, dict) or (isinstance(whole, list) and not lines):
        yield whole if isinstance(whole, list) else [whole]
        return
    blocks = chain([head, second], iter(partial(stream.read, CHUNK_BYTES), b""))
    head = head.lstrip()
    if _ARRAY_OF_ROWS.match(head) or (head.startswith(b"[") and not lines):
        yield from _array(blocks)
    elif lines or isinstance(opening := _parse(head.partition(b"\n")[0]), dict):
        yield from _lines(blocks)
    else:
        problem = next((value for value in (whole, opening) if isinstance(value, BadInput)), "a single JSON value")
        raise BadInput(f"the input is {problem}; send an object, an array of objects, or one object on each line")


def _parse(text: bytes) -> Any:
    """The value, or else (returned, not raised) what is wrong with the text."""
    try:  # `suppress` would slow down every line of JSON Lines.
        return _SHALLOW_DECODER.decode(text)
    except (msgspec.DecodeError, UnicodeDecodeError):
        pass
    # This parser is slower, but it takes the bare NaN that Python writes, and it limits the depth of nesting.
    try:
        return from_json(text)
    except ValueError as error:
        try:
            text.decode()
        except UnicodeDecodeError:
            return BadInput("not UTF-8 text, which JSON must be")
        return BadInput(not_json(error))


def not_json(error: ValueError) -> str:
    """What is wrong and where, from the parser's message.

    >>> not_json(ValueError("EOF while parsing a value at line 1 column 10"))
    'not valid JSON (it ends too early, at line 1, column 10)'
    """
    message = str(error)
    cause = next((cause for word, cause in _CAUSES.items() if word in message), "a syntax error")
    place = _PLACE.search(message)
    return f"not valid JSON ({cause}{f', at line {place[1]}, column {place[2]}' if place else ''})"


def _lines(blocks: Iterable[bytes]) -> Iterator[list[Any]]:
    rest = b""
    for block in chain(blocks, [b"\n"]):
        text = rest + block
        end = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
        rest = text[end:]
        check_row_size(len(rest))
        lines = list(filter(bytes.strip, text[:end].splitlines()))
        for start in range(0, len(lines), CHUNK_ROWS):
            yield list(map(_parse, lines[start : start + CHUNK_ROWS]))


def _array(blocks: Iterable[bytes]) -> Iterator[list[Any]]:
    """Parses an array of any length a block at a time, closing it after each block's last whole element."""
    rest, count = b"", 0
    for block in blocks:
        if block and (end := _last_comma(rest)):
            yield (values := _elements(rest[:end] + b"]", count))
            rest, count = b"[" + rest[end + 1 :], count + len(values)
        check_row_size(len(rest) - CHUNK_BYTES)
        rest += block
    yield _elements(rest, count)


def _elements(text: bytes, before: int) -> list[Any]:
    values = _parse(text)
    if not isinstance(values, list):
        raise BadInput(
            f"the array{f', counting from the end of row {before:,},' if before else ''} is {values}; "
            "mend it, or send JSON Lines, where a broken row costs no other"
        )
    return values


def _last_comma(text: bytes) -> int:
    """Where the last comma between the array's own elements is, or 0."""
    codes = np.frombuffer(text.replace(b"\\\\", b"__").replace(b'\\"', b"__"), np.uint8)
    places = np.flatnonzero(_PUNCTUATION[codes])
    marks = codes[places]
    outside = ~np.logical_xor.accumulate(marks == ord('"'))
    depth = np.cumsum(_DEPTH[marks] * outside, dtype=np.int32)
    commas = places[outside & (depth == 1) & (marks == ord(","))]
    return int(commas[-1]) if len(commas) else 0
