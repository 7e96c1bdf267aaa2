"""A model's rows as plain arrays."""

from collections.abc import Container, Set
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from driftline_detectors.finding import Flags, Floats, Ints

_NEARLY_WHOLE = 1e-6  # A number that is within this share of a whole one differs from it by a rounding error.


@dataclass(frozen=True)
class Categorical:
    """Classes or categories. A code indexes `names`, and is -1 where there is no value."""

    codes: Ints
    names: list[str]

    @staticmethod
    def of(values: list[str | None]) -> "Categorical":
        codes, names = pd.factorize(np.array(values, object))
        return Categorical(codes, list(names))

    def __getitem__(self, which: Ints | Flags) -> "Categorical":
        return Categorical(self.codes[which], self.names)

    def equals(self, name: str | None) -> Flags:
        found: Flags = self.codes == (self.names.index(name) if name in self.names else -2)
        return found

    def coded_as(self, names: list[str]) -> Ints:
        """Each row's place among other names, or -1."""
        places = {name: place for place, name in enumerate(names)}
        return np.array([*(places.get(name, -1) for name in self.names), -1])[self.codes]

    def without(self, gaps: Set[str]) -> "Categorical":
        """With these names taken for no value."""
        if gaps.isdisjoint(self.names):
            return self
        names = [name for name in self.names if name not in gaps]
        return Categorical(self.coded_as(names), names)

    def counts(self) -> Ints:
        return np.bincount(self.codes + 1, minlength=len(self.names) + 1)[1:]


@dataclass(frozen=True)
class Feature:
    """A value is a number, text or missing. Either kind is None when no row has one."""

    numbers: Floats | None = None
    """NaN where the value is not a number."""
    not_numbers: Flags | None = None
    """Tells those rows from a NaN that was sent as such. None when every row is a number."""
    text: Categorical | None = None
    nested: bool = False
    """Whether it is only a field of an object that was stored as text, and has no column of its own."""

    def __getitem__(self, which: Ints | Flags) -> "Feature":
        return Feature(
            None if self.numbers is None else self.numbers[which],
            None if self.not_numbers is None else self.not_numbers[which],
            self.text and self.text[which],
            self.nested,
        )

    def finite(self) -> Floats:
        return np.zeros(0) if self.numbers is None else self.numbers[np.isfinite(self.numbers)]

    def non_finite(self) -> Flags | None:
        if self.numbers is None:
            return None
        broken: Flags = ~np.isfinite(self.numbers)
        return broken if self.not_numbers is None else broken & ~self.not_numbers

    @cached_property
    def categories(self) -> Categorical:
        """Every usable value as a category, numbers included."""
        text = self.text or Categorical(np.zeros(0, np.int64), [])
        if self.numbers is None:
            return text
        codes, values = pd.factorize(np.where(np.isfinite(self.numbers), self.numbers + 0.0, np.nan))
        names = [spelled(value) for value in values.tolist()]
        if self.text:
            codes = np.where(text.codes >= 0, text.codes + len(names), codes)
        return Categorical(codes, names + text.names)

    @cached_property
    def keys(self) -> Ints:
        """A 32-bit hash of each usable value, and -1 for the rest. A nearly whole number has that of the whole one."""
        keys = np.full(len(self.text.codes) if self.text else 0, -1)
        if self.numbers is not None:
            finite = np.isfinite(self.numbers)
            numbers = np.where(finite, self.numbers, 0)
            whole = np.rint(numbers)
            near = np.abs(numbers - whole) <= _NEARLY_WHOLE * np.abs(whole).clip(_NEARLY_WHOLE**0.5, 1000)
            keys = np.where(finite, mixed(np.where(near, whole, numbers)), -1)
        if self.text and self.text.names:
            hashes = pd.util.hash_array(np.array(self.text.names, object), categorize=False) >> np.uint64(32)
            keys = np.where(self.text.codes >= 0, hashes.astype(np.int64)[self.text.codes], keys)
        return keys

    def spell(self, row: int) -> str:
        """A row's usable value, as `categories` names it."""
        if self.text and (code := int(self.text.codes[row])) >= 0:
            return self.text.names[code]
        assert self.numbers is not None
        return spelled(float(self.numbers[row]))


def mixed(numbers: Floats) -> Ints:
    """A 32-bit hash of each number."""
    return np.asarray(pd.util.hash_array(numbers + 0.0) >> np.uint64(32)).astype(np.int64)


def spelled(value: float) -> str:
    return str(int(value)) if value.is_integer() and abs(value) < 2**53 else repr(value)


@dataclass(frozen=True)
class Rows:
    """A classifier's `prediction` and `label` are categorical; a regression model's are numbers, NaN where absent."""

    times: Floats
    """Unix seconds; NaN in a reference without timestamps."""
    prediction: Categorical | Floats
    label: Categorical | Floats
    score: Floats
    proba: dict[str, Floats] = field(default_factory=dict)
    features: dict[str, Feature] = field(default_factory=dict)
    embedding: NDArray[np.float32] | None = None
    """NaN for a row that has none."""
    reused: Flags | None = None
    """Whether its label came when an earlier prediction had the same id."""
    ambiguous: Flags | None = None
    """Whether, besides, one of those has no label, so that this one may be meant for it."""

    def __len__(self) -> int:
        return len(self.times)

    def __getitem__(self, which: Ints | Flags) -> "Rows":
        return Rows(
            self.times[which],
            self.prediction[which],
            self.label[which],
            self.score[which],
            {name: values[which] for name, values in self.proba.items()},
            {name: feature[which] for name, feature in self.features.items()},
            None if self.embedding is None else self.embedding[which],
            None if self.reused is None else self.reused[which],
            None if self.ambiguous is None else self.ambiguous[which],
        )

    def known_features(self, known: Container[str]) -> dict[str, Feature]:
        """The fields of an object may be ids, so of those only the `known` ones are given."""
        return {name: feature for name, feature in self.features.items() if not feature.nested or name in known}

    def embedded(self, embedding: NDArray[np.float32] | None) -> "Rows":
        return replace(self, embedding=embedding)

    @cached_property
    def outputs(self) -> dict[str, Feature]:
        """A classifier's score, or a regression model's prediction, which can break just as a feature can."""
        name = "score" if isinstance(self.prediction, Categorical) else "prediction"
        values: Floats = getattr(self, name)
        absent = np.isnan(values)
        return {} if absent.all() or name in self.features else {name: Feature(values, absent)}

    @property
    def classes(self) -> tuple[Categorical, Categorical]:
        """A classifier's predictions and labels."""
        assert isinstance(self.prediction, Categorical)
        assert isinstance(self.label, Categorical)
        return self.prediction, self.label

    @property
    def labelled(self) -> Flags:
        return present(self.label) & present(self.prediction)


def present(values: Categorical | Floats) -> Flags:
    return values.codes >= 0 if isinstance(values, Categorical) else np.isfinite(values)
