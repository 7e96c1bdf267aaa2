"""How the values of an id, a time or a text are written: which sorts of character they have, and how many."""

import string
from dataclasses import dataclass

import numpy as np

from driftline_detectors.finding import Flags, Ints
from driftline_detectors.rows import Feature

_COVERED = 0.9  # The usual sorts are the commonest ones, which between them have this share of the rows.
_LENGTHS = [0.01, 0.99]  # A usual length is between these quantiles,
_STRETCH = 2  # or within this factor of them. For numbers it is so many digits, so that milliseconds are not seconds.

_DIGIT, _NOT_ASCII = 1, 32
_SORTS = np.full(256, _NOT_ASCII, np.uint8)
_SORTS[:128] = 16
for _bit, _characters in enumerate([string.digits, string.ascii_lowercase, string.ascii_uppercase, string.whitespace]):
    _SORTS[list(_characters.encode())] = 1 << _bit


@dataclass(frozen=True)
class Format:
    """
    >>> from driftline_detectors.rows import Categorical
    >>> usual, now = (Feature(text=Categorical.of(each)) for each in (["m-17", "m-402"], ["m-1093", "M-17", None]))
    >>> Format.of(usual).departures(now).tolist()
    [False, True, False]
    """

    sorts: list[int]
    """Each usual set of sorts of character, as bits."""
    lengths: tuple[float, float]

    @staticmethod
    def of(feature: Feature) -> "Format":
        sorts, lengths = (values[feature.keys >= 0] for values in _written(feature))
        counts = np.bincount(sorts)
        ranked = np.argsort(-counts, kind="stable")
        usual = ranked[: np.searchsorted(counts[ranked].cumsum(), _COVERED * len(sorts)) + 1].tolist()
        low, high = np.quantile(lengths, _LENGTHS).tolist()
        return Format(usual, (low / _STRETCH, high * _STRETCH) if feature.text else (low - _STRETCH, high + _STRETCH))

    def departures(self, feature: Feature) -> Flags:
        (sorts, lengths), usual = _written(feature), np.zeros(2 * _NOT_ASCII, bool)
        usual[self.sorts] = True
        return np.asarray(
            (feature.keys >= 0) & ~(usual[sorts] & (lengths >= self.lengths[0]) & (lengths <= self.lengths[1]))
        )


def _written(feature: Feature) -> tuple[Ints, Ints]:
    """Each row's sorts of character, and its length."""
    sorts, lengths = np.full(len(feature.keys), _DIGIT), np.zeros(len(feature.keys), np.int64)
    if feature.numbers is not None:
        lengths += np.log10(np.nan_to_num(np.abs(feature.numbers)).clip(1)).astype(np.int64) + 1
    if feature.text and feature.text.names:
        encoded, codes = [name.encode() for name in feature.text.names], feature.text.codes
        sizes = np.fromiter(map(len, encoded), np.int64, len(encoded))
        own = np.bitwise_or.reduceat(
            _SORTS[np.frombuffer(b"".join(encoded) + b"0", np.uint8)], np.r_[0, sizes.cumsum()]
        )
        sorts, lengths = np.where(codes >= 0, own[codes], sorts), np.where(codes >= 0, sizes[codes], lengths)
    return sorts, lengths
