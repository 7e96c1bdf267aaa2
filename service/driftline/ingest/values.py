"""What one value means, whatever format carried it.

These functions are the definition. `columns` has fast paths for whole columns, which must agree with them.
Each returns None for a missing value and raises `BadValue` for one that costs its row.
"""

import re
import unicodedata
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from math import isfinite
from typing import Any, TypeVar

import numpy as np
from pydantic_core import from_json, to_json

from driftline.domain.rows import MAX_NAME_LENGTH
from driftline.ingest.limits import MAX_DEPTH, MAX_EMBEDDING, MAX_ID_LENGTH, MAX_TEXT_LENGTH
from driftline.ingest.types import BadInput

T = TypeVar("T")

EXACT_INTEGERS = 2**53
FLOAT32_MAX = float(np.finfo(np.float32).max)

_NUMBER = re.compile(r"[+-]?((0|[1-9][0-9]*)(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
_NON_FINITE = {sign + word for sign in ("", "+", "-") for word in ("nan", "inf", "infinity")}
_WHOLE = re.compile(r"(-?[0-9]+)\.0+")
_SPREADSHEET_ERROR = re.compile(r"#(N/A|DIV/0!|NAME\?|NULL!|NUM!|REF!|VALUE!)")
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
# The typographic minus, and the full-width digits and signs of East Asian keyboards.
_ASCII_DIGITS = {0x2212: ord("-")} | {0xFEE0 + ord(char): ord(char) for char in "0123456789+-."}


class BadValue(BadInput):
    """Its message follows the field's name: "score" "must be a number"."""


def read_named(field: str, parse: Callable[[Any], T], value: Any) -> T:
    """For a lone value, such as a header, whose fault refuses the whole input."""
    try:
        return parse(value)
    except BadValue as error:
        raise BadInput(f"{field} {error}") from None


def shown(value: object) -> str:
    """For a message: text in quotes, and any other value as JSON.

    >>> print(shown("a"), shown(["a", None, True]))
    'a' ["a",null,true]
    """
    written = repr(value) if isinstance(value, str) else _json(value)
    return written if len(written) <= 60 else written[:57] + "..."


def text(value: Any, limit: int = MAX_TEXT_LENGTH) -> str | None:
    """The value as written, without surrounding spaces."""
    if value is None:
        return None
    if isinstance(value, str):
        written = unicodedata.normalize("NFC", value.replace("\0", "").replace("\u00a0", " ").strip())
    elif isinstance(value, bool):
        written = "true" if value else "false"
    elif isinstance(value, list):
        written = _json(value)
    elif isinstance(value, dict):
        raise BadValue(f"is nested past the limit of {MAX_DEPTH} levels")
    elif isinstance(value, datetime):
        written = (value.astimezone(UTC) if value.tzinfo else value).isoformat().replace("+00:00", "Z")
    else:
        written = str(value)
    if len(written) > limit:
        raise BadValue(f"has {len(written):,} characters, and the limit is {limit:,}")
    return None if is_missing(written) else written


def is_missing(value: Any) -> bool:
    r"""MySQL, PostgreSQL, ClickHouse and Hive all export a null as `\N`."""
    if not isinstance(value, str):
        return value is None
    return (bare := value.strip()).lower() in ("", "null") or bare == r"\N"


def meaning(value: Any) -> float | str | None:
    """A number if the value is or spells one, else text. Codes that a float would damage stay text.

    >>> [meaning(v) for v in (" 1.50", "007", 2**60, "True", "null")]
    [1.5, '007', '1152921504606846976', 'true', None]
    """
    if type(value) is float or (type(value) is int and abs(value) <= EXACT_INTEGERS):
        return float(value)
    if (written := text(value)) is None:
        return None
    lower = written.lower() if written.isascii() else written.translate(_ASCII_DIGITS)
    if lower in _NON_FINITE:
        return float(lower)
    if _NUMBER.fullmatch(lower) and isfinite(float(lower)):
        too_long = lower.lstrip("+-").isdigit() and abs(int(lower)) > EXACT_INTEGERS
        return written if too_long else float(lower)
    if written.startswith("["):
        with suppress(ValueError):
            return text(from_json(written))
    return lower if lower in ("true", "false") else written


def canonical(value: object) -> str:
    """A class or category in its one spelling.

    >>> [canonical(v) for v in (1, 1.0, " 1.0", "TRUE", 0.10, "007")]
    ['1', '1', '1', 'true', '0.1', '007']
    """
    meant = meaning(value)
    if isinstance(meant, float):
        return str(int(meant)) if meant.is_integer() and abs(meant) < 1e16 else repr(meant)
    return meant or ""


def target(value: Any) -> str | None:
    """A prediction or label. NaN is missing, as that is what a left join leaves."""
    spelled = canonical(value)
    if spelled.startswith("[") and isinstance(parsed(spelled), list):
        raise BadValue(f"must be one class or number, not the list {shown(value)}")
    if _SPREADSHEET_ERROR.fullmatch(spelled):
        raise BadValue(f"is the spreadsheet error {spelled}; fix the formula, or leave the cell empty")
    return None if spelled == "nan" else text(spelled, MAX_NAME_LENGTH)


def numeric_target(value: Any) -> str | None:
    if target(value) is None:
        return None
    return canonical(_number(value, isfinite, "a finite number, as the model's task is regression"))


def identifier(value: Any) -> str | None:
    """
    >>> [identifier(v) for v in (7, 7.0, "7.0", "007", "12e45")]
    ['7', '7', '7', '007', '12e45']
    """
    written = _short_text(value, MAX_ID_LENGTH)
    return whole[1] if written and (whole := _WHOLE.fullmatch(written)) else written


def name(value: Any) -> str | None:
    """A version, or the name of a model, KPI or feature."""
    written = _short_text(value, MAX_NAME_LENGTH)
    if written and _CONTROL.search(written):
        raise BadValue(f"must have no control characters, unlike {shown(written)}")
    return written


def check_name(name: str, what: str) -> str:
    if not name.strip() or len(name) > MAX_NAME_LENGTH or _CONTROL.search(name):
        raise BadInput(
            f"{what} {shown(name)} is not a usable name: "
            f"give it 1 to {MAX_NAME_LENGTH} characters, none of them control characters"
        )
    return name


def probability(value: Any) -> float | None:
    return _number(value, lambda number: 0 <= number <= 1, "a number from 0 to 1")


def finite(value: Any) -> float | None:
    return _number(value, isfinite, "a finite number, such as 1234.5")


def embedding(value: Any) -> list[float] | None:
    numbers = parsed(value)
    if numbers is None or numbers == [] or numbers != numbers:
        return None
    if not isinstance(numbers, list) or not set(map(type, numbers)) <= {int, float}:
        raise BadValue(f"must be a list of numbers, such as [0.1, 0.2], not {shown(value)}")
    if len(numbers) > MAX_EMBEDDING:
        raise BadValue(f"has {len(numbers):,} numbers, and the limit is {MAX_EMBEDDING:,}")
    with suppress(OverflowError):
        if (np.abs(vector := np.array(numbers, np.float64)) <= FLOAT32_MAX).all():
            return list(vector.tolist())
    raise BadValue("must have only finite numbers that fit a 32-bit float")


def parsed(value: Any) -> Any:
    """What a cell of JSON text holds; any other value as it is."""
    if not isinstance(value, str):
        return value
    try:
        return from_json(value)
    except ValueError:
        return None if is_missing(value) else value.strip()


def _json(value: Any) -> str:
    return to_json(value, inf_nan_mode="constants", bytes_mode="hex", serialize_unknown=True).decode()


def _short_text(value: Any, limit: int) -> str | None:
    if isinstance(value, list):
        raise BadValue(f"must be text or a number, not the list {shown(value)}")
    written = text(value, limit)
    return None if written in ("nan", "NaN") else written


def _number(value: Any, is_allowed: Callable[[float], bool], wanted: str) -> float | None:
    """Where only a number will do, "007" is 7."""
    if (meant := meaning(value)) is None:
        return None
    if (isinstance(meant, float) or re.fullmatch(r"[+-]?[0-9]+(\.[0-9]*)?", meant)) and is_allowed(float(meant)):
        return float(meant)
    raise BadValue(f"must be {wanted}, not {shown(value)}")
