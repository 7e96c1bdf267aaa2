"""The drift figures that owners know. They describe a change; whether it alerts is decided elsewhere."""

import numpy as np
from scipy.special import rel_entr

from driftline_detectors.book import Book
from driftline_detectors.features import Shape
from driftline_detectors.finding import Floats
from driftline_detectors.signals import ratio


def binned(book: Book, name: str, shape: Shape) -> Floats:
    """Each line's count in each of a feature's bins. The last bin holds whatever the others do not."""
    valid = book["valid", name][:, None]
    if shape.categories:
        counts = book.take([("is", name, value) for value in shape.categories])
        return np.hstack([counts, valid - counts.sum(axis=1, keepdims=True)])
    return np.diff(book.take([("upto", name, repr(cut)) for cut in shape.cuts]), axis=1, prepend=0, append=valid)


def _shares(counts: Floats) -> Floats:
    return ratio(counts, counts.sum(axis=-1, keepdims=True), 0)


def jensen_shannon(seen: Floats, usual: Floats) -> Floats:
    """The distance, in base 2: 0 for the same shares, 1 for no overlap.

    >>> float(jensen_shannon(np.array([10.0, 0]), np.array([0, 5.0])))
    1.0
    """
    p, q = _shares(seen), _shares(usual)
    divergence = (rel_entr(p, (p + q) / 2) + rel_entr(q, (p + q) / 2)).sum(axis=-1) / (2 * np.log(2))
    distance: Floats = np.sqrt(np.maximum(divergence, 0))
    return distance


def psi(seen: Floats, usual: Floats) -> float:
    """The population stability index. An empty bin counts as 0.01%, which keeps it finite.

    >>> round(psi(np.array([60.0, 40]), np.array([50.0, 50])), 4)
    0.0405
    """
    p, q = np.maximum(_shares(seen), 1e-4), np.maximum(_shares(usual), 1e-4)
    return float(((p - q) * np.log(p / q)).sum())
