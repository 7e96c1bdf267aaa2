"""Objects that were stored as JSON text, as those in a CSV cell are, become a feature for each field.

Ingest has done the same to the objects of every other format, so a reference and its live rows may differ in format.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from driftline.ingest.values import BadValue, meaning
from driftline_detectors.features.lists import feature_of, leaves, parsed
from driftline_detectors.rows import Feature

_MOST_FIELDS, _FIELD_SHARE = 200, 0.01  # So many of the commonest fields are read, if this share of rows have them.


def with_fields(name: str, features: dict[str, Feature]) -> dict[str, Feature]:
    """What takes the place of one of these features: its fields, and itself if it has other values than objects.

    >>> from driftline_detectors.rows import Categorical
    >>> found = with_fields("to", {"to": Feature(text=Categorical.of(['{"city": "Ulm", "floor": 2}', None]))})
    >>> list(found), found["to.floor"].finite().tolist()
    (['to.city', 'to.floor'], [2.0])
    """
    feature = features[name]
    if not feature.text or "\n{" not in "\n" + "\n".join(feature.text.names):
        return {name: feature}
    texts, codes = feature.text.names, feature.text.codes
    objects = {at: own for at, text in enumerate(texts) if text[:1] == "{" and isinstance(own := parsed(text), dict)}
    fields: dict[str, dict[int, Any]] = defaultdict(dict)
    rows, counts = Counter[str](), feature.text.counts().tolist()
    for code, own in objects.items():
        for path, value in leaves(own, name):
            fields[field := " ".join(path.split())][code] = value
            rows[field] += counts[code]
    found = {}
    for field in sorted(rows, key=lambda field: (-rows[field], field))[:_MOST_FIELDS]:
        if field.isprintable() and rows[field] >= _FIELD_SHARE * len(codes):
            values = feature_of(_meaning(fields[field].get(code)) for code in range(len(texts) + 1))[codes]
            if values.text or values.numbers is not None:
                found[field] = _joined(values, features[field]) if field in features else replace(values, nested=True)
    rest = feature.text.without({texts[code] for code in objects})
    other = replace(feature, text=rest if rest.names else None)
    return found | ({name: other} if other.text or other.numbers is not None else {})


def enclosing(names: Iterable[str]) -> set[str]:
    """The objects that these features may be fields of.

    >>> sorted(enclosing(["to.town.name", "age"]))
    ['to', 'to.town']
    """
    return {name[:at] for name in names for at, mark in enumerate(name) if mark == "."}


def _meaning(value: Any) -> float | str | None:
    with suppress(BadValue):
        return meaning(value)
    return None


def _joined(*features: Feature) -> Feature:
    """For rows that came in several formats. Each has its value in one of these."""
    values = np.full(len(features[0].keys), None, object)
    for feature in features:
        if feature.numbers is not None:
            rows = slice(None) if feature.not_numbers is None else ~feature.not_numbers
            values[rows] = feature.numbers[rows].tolist()
        if text := feature.text:
            values[text.codes >= 0] = np.array(text.names, object)[text.codes[text.codes >= 0]]
    return feature_of(values.tolist())
