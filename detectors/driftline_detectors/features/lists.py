"""A list, which is stored as JSON text, as a few plain features: its length, and one of its elements.

The element is drawn at random. Those of one list go together, so all of them would be more rows than there is evidence.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from pydantic_core import from_json

from driftline_detectors.finding import Flags, Floats
from driftline_detectors.rows import Categorical, Feature, mixed

LENGTH, ELEMENT = "length", "[]"
_MARK = "\t"  # Between a list's name and its part's. No feature has it in its name.
_SAMPLE = 2000  # Lists that decide which parts there are.
_MOST_PARTS = 16  # Lists of up to so many numbers are watched by position, and objects in lists by so many fields.
_NEARLY_ALL = 0.99  # They are watched by position if this share have the same length.
_FIELD_SHARE = 0.05  # A field is watched if this share of the elements have it.


def part_name(name: str, part: str) -> str:
    return name + _MARK + part


def owner(name: str) -> str:
    """The feature that this is, or is a part of."""
    return name.partition(_MARK)[0]


def title(name: str) -> str:
    """
    >>> [title(part_name("cart", part)) for part in (LENGTH, ELEMENT, "[2]", "[].price")], title("age")
    (['the length of cart', 'an element of cart', 'cart[2]', 'cart[].price'], 'age')
    """
    name, _, part = name.partition(_MARK)
    return {LENGTH: f"the length of {name}", ELEMENT: f"an element of {name}"}.get(part, name + part)


def parsed(text: str) -> Any:
    """What JSON text holds, or None. It may have the single quotes that pandas writes into a CSV file."""
    with suppress(ValueError):
        return from_json(text)
    with suppress(ValueError):
        return from_json(text.replace("'", '"'))
    return None


def as_list(text: str) -> list[Any] | None:
    return found if text.startswith("[") and isinstance(found := parsed(text), list) else None


def leaves(value: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """
    >>> dict(leaves({"a": {"b": 1}, "c": [2]}))
    {'.a.b': 1, '.c': [2]}
    """
    for key, inner in value.items():
        yield from leaves(inner, f"{prefix}.{key}") if isinstance(inner, dict) else [(f"{prefix}.{key}", inner)]


def parts_in(feature: Feature) -> list[str]:
    """Which parts the lists of a reference are watched by."""
    codes = feature.text.codes[feature.text.codes >= 0] if feature.text else np.zeros(0, np.int64)
    names = feature.text.names if feature.text else []
    lists = [own for code in codes[:: len(codes) // _SAMPLE + 1].tolist() if (own := as_list(names[code]))]
    if not lists:
        return [LENGTH]
    firsts, [(length, rows)] = [_drawn(own, 0) for own in lists], Counter(map(len, lists)).most_common(1)
    if fields := Counter(path for first in firsts if isinstance(first, dict) for path, _ in leaves(first)):
        ranked = sorted(fields, key=lambda path: (-fields[path], path))[:_MOST_PARTS]
        return [LENGTH, *(ELEMENT + path for path in ranked if fields[path] >= _FIELD_SHARE * len(lists))]
    numeric = not any(isinstance(value, str | list) for own in lists for value in own[:_MOST_PARTS])
    if numeric and 1 < length <= _MOST_PARTS and rows >= _NEARLY_ALL * len(lists):
        return [LENGTH, *(f"[{place}]" for place in range(length))]
    return [LENGTH, ELEMENT]


def split(feature: Feature, parts: Collection[str], times: Floats) -> dict[str, tuple[Feature, Flags]]:
    """Each part as a feature, with the rows that should have a value for it.

    >>> found = split(Feature(text=Categorical.of(['["a","a"]', "[]", None])), [LENGTH, ELEMENT], np.zeros(3))
    >>> found[LENGTH][0].finite().tolist(), found[ELEMENT][0].text.names, found[ELEMENT][1].tolist()
    ([2.0, 0.0], ['a'], [True, False, False])
    """
    text, size = feature.text or Categorical(np.full(len(times), -1), []), len(times)
    # The draw goes by a row's time, so that it is the same however rows fall into batches.
    moments = np.nan_to_num(times)
    draws = mixed(moments + pd.Series(moments).groupby(moments).cumcount().to_numpy() / 1024).tolist()
    values: dict[str, list[Any]] = {part: [None] * size for part in parts if part != LENGTH}
    places = {part: int(part[1:-1]) for part in values if not part.startswith(ELEMENT)}
    lengths, codes = np.full(size, np.nan), text.codes.tolist()
    for row in np.flatnonzero(text.codes >= 0).tolist():
        if (own := as_list(text.names[codes[row]])) is None:
            continue
        lengths[row], element = len(own), _drawn(own, draws[row])
        found = dict(leaves(element, ELEMENT)) if isinstance(element, dict) else {ELEMENT: element}
        found |= {part: own[place] for part, place in places.items() if place < len(own)}
        for part in found.keys() & values.keys():
            values[part][row] = _drawn(found[part], draws[row])
    elements = {part: (feature_of(own), lengths > places.get(part, 0)) for part, own in values.items()}
    return {LENGTH: (Feature(lengths, np.isnan(lengths)), ~np.isnan(lengths))} | elements


def _drawn(value: Any, draw: int) -> Any:
    """One element, from however deep in lists."""
    while isinstance(value, list):
        draw, place = divmod(draw, len(value) or 1)
        value = value[place] if value else None
    return value


def feature_of(values: Iterable[Any]) -> Feature:
    """From values as JSON has them."""
    plain = [plain_value(value) for value in values]
    others = np.array([type(value) is not float for value in plain], bool)
    numbers = np.array([value if type(value) is float else np.nan for value in plain])
    text = Categorical.of([value if type(value) is str else None for value in plain])
    written = text if text.names else None
    return Feature(text=written) if others.all() else Feature(numbers, others, written)


def plain_value(value: Any) -> float | str | None:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float) or (isinstance(value, int) and abs(value) <= 2**53):
        return float(value)
    return (str(value).strip() or None) if isinstance(value, str | int) else None
