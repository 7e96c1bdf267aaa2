"""Says in plain words what is wrong with a setting, a request body or a query parameter."""

import re
from collections.abc import Iterable, Mapping, Sequence
from difflib import get_close_matches
from typing import Any

_MOST_LISTED = 20
_OBJECT = "must be a set of keys and values"
_TIME = "must be a time, such as 2025-03-17T15:00:00Z, a date, or Unix seconds"

# By pydantic's type of error. The names in braces come from the error's context, which never holds the value.
_WORDS = {
    "missing": "is required",
    "extra_forbidden": "is not a known key",
    "too_long": "can have at most {max_length} entries",
    "too_short": "needs {min_length} or more entries",
    "string_too_long": "can have at most {max_length} characters",
    "string_too_short": "needs {min_length} or more characters",
    "string_pattern_mismatch": "must match the pattern {pattern}",
    "greater_than": "must be more than {gt}",
    "greater_than_equal": "must be {ge} or more",
    "less_than": "must be less than {lt}",
    "less_than_equal": "must be {le} or less",
    "finite_number": "must be a finite number",
    "union_tag_invalid": "{discriminator} must be one of {expected_tags}",
    "union_tag_not_found": "needs the key {discriminator}",
    **dict.fromkeys(("literal_error", "enum"), "must be {expected}"),
    **dict.fromkeys(("string_type", "string_unicode", "invalid_key"), "must be text"),
    **dict.fromkeys(("dict_type", "mapping_type", "model_type", "model_attributes_type"), _OBJECT),
    **dict.fromkeys(("list_type", "tuple_type", "set_type", "frozen_set_type"), "must be a list"),
    **dict.fromkeys(("int_type", "int_parsing", "int_parsing_size", "int_from_float"), "must be a whole number"),
    **dict.fromkeys(("float_type", "float_parsing"), "must be a number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "must be true or false"),
    **dict.fromkeys(("datetime_type", "datetime_parsing", "datetime_from_date_parsing"), _TIME),
}
# Where a value may have several types, pydantic reports each one that it tried, under the type's name.
_TYPE_NAME = re.compile(r"str|int|float|bool|[a-z-]+\[.*\]")


def complaints(errors: Iterable[Mapping[str, Any]]) -> list[tuple[str, str]]:
    """Pydantic's errors, each as the path of a key and what is wrong with its value.

    >>> complaints([{"loc": ("ids", 0, "str"), "type": "string_type"}, {"loc": ("ids", 0, "int"), "type": "int_type"}])
    [('ids.0', 'must be text or a whole number')]
    """
    found: dict[str, list[str]] = {}
    for error in errors:
        path, words = list(error["loc"]), _reason(error)
        if path and path[-1] == "[key]":
            path, words = path[:-1], f"this name {words}" if error["type"] in _WORDS else words
        elif len(path) > 1 and _TYPE_NAME.fullmatch(str(path[-1])) and error["type"] in _WORDS:
            path = path[:-1]
        reasons = found.setdefault(".".join(map(str, path)), [])
        reasons.append(words.removeprefix("must be ") if reasons else words)
    return [(path, listed(reasons, "or")) for path, reasons in found.items()]


def _reason(error: Mapping[str, Any]) -> str:
    if error["type"] not in _WORDS:
        return str(error["msg"]).removeprefix("Value error, ")
    context = {name: f"{v:,.15g}" if isinstance(v, int | float) else v for name, v in error.get("ctx", {}).items()}
    return _WORDS[error["type"]].format_map(context).replace(" or ''", " or empty").replace("be ''", "be empty")


def listed(words: Sequence[str], last: str = "and") -> str:
    """
    >>> listed(["a"]), listed(["a", "b", "c"], "or")
    ('a', 'a, b or c')
    """
    if len(words) > _MOST_LISTED:
        words = [*words[:_MOST_LISTED], f"{len(words) - _MOST_LISTED:,} more"]
    return f"{', '.join(words[:-1])} {last} {words[-1]}" if len(words) > 1 else "".join(words)


def choices(mistyped: str, known: Sequence[str], plural: str) -> str:
    """What to write in place of a name that is not known.

    >>> choices("eastt", ["east", "west"], "slices"), choices("mobile", ["east", "west"], "slices")
    ("did you mean 'east'?", "its slices are 'east' and 'west'")
    """
    if nearest := get_close_matches(mistyped, known, n=1):
        return f"did you mean '{nearest[0]}'?"
    return f"its {plural} are " + listed([f"'{name}'" for name in known]) if known else f"it has no {plural}"
