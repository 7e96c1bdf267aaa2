"""Places a number's cuts, and matches its few values, so that a rounding error changes no count."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from driftline_detectors.finding import Floats

# A fault in one slice shows in the tails long before it moves the median.
_QUANTILES = [0.01, 0.05, 0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99]
_BAND = 0.05  # A band around the median or the mean has this share of the rows on each side.
_BULK = [0.001, 0.999]  # A number is out of range when it is farther outside these quantiles than they are apart.
_ROWS_FOR_SIGN = 1000  # After so many numbers and no negative one, a negative one is out of range.
_DIGITS = 6  # Significant digits that survive a float32, and any ordinary sum.
_NOISE = 10.0**-_DIGITS
_LEEWAY = 0.02  # An edge is no further from its cut than this share of the spread, and a constant may move as much.
_COARSE = 0.4  # Rounding to steps of up to this share of the spread, and over a tenth of that, is planned for.
_GAP_SHARE = 0.25  # A number counts as one of a few values only within this share of the way to the next.


def rounded(value: float, spread: float) -> float:
    """Round enough to read well in a sentence, and to be nobody's own value."""
    return float(round(value, 2 - math.floor(math.log10(spread)))) if 0 < spread < math.inf else float(value)


def denoised(numbers: Floats) -> Floats:
    """Fractions without the digits that a float32 would lose.

    >>> denoised(np.array([0.1 + 0.2, np.float32(0.3), 123456789])).tolist()
    [0.3, 0.3, 123456789.0]
    """
    scale = 10 ** (_DIGITS - 1 - np.floor(np.log10(np.clip(np.abs(numbers), 1e-15, 10**_DIGITS - 1))))
    return np.where(numbers % 1 == 0, numbers, np.rint(np.clip(numbers, -1e16, 1e16) * scale) / scale)


def cuts_of(numbers: Floats, distinct: Floats, shares: Sequence[float] = ()) -> tuple[list[float], list[float]]:
    """The cuts as a sentence gives them, and the edges at which values are really divided.

    They are at the usual quantiles, or at these `shares`.
    An edge keeps away from the reference's values, or all the rows that share one could cross it together.

    >>> cuts_of(np.repeat([1.0, 2.0, 51.0], 100), np.array([1.0, 2.0, 51.0]))
    ([1.0, 2.0, 51.0], [1.5, 3.0, 52.0])
    """
    quantiles = np.quantile(numbers, _QUANTILES, method="inverted_cdf").tolist()
    spread = min(quantiles[-3] - quantiles[2] or quantiles[-1] - quantiles[0], 1e300)
    quantiles = np.quantile(numbers, shares, method="inverted_cdf").tolist() if shares else quantiles
    if step := _coarser_step(distinct, spread):  # Halfway between two steps, which rounding takes no value across.
        cuts = sorted({round((math.floor(value / step + _NOISE) + 0.5) * step, _DIGITS + 1) for value in quantiles})
    else:
        cuts = sorted({rounded(value, min(spread, abs(value))) for value in quantiles})
    around, edges = [-math.inf, *np.clip(distinct, -1e300, 1e300).tolist(), math.inf], []
    for cut in cuts:
        leeway = _LEEWAY * spread or _NOISE * max(abs(cut), 1)
        at = int(np.searchsorted(distinct, cut + min(_NOISE * abs(cut), leeway / 10), "right"))
        edges.append(min(max((around[at] + around[at + 1]) / 2, cut - leeway), cut + leeway))
    return cuts, edges


def central_bands(numbers: Floats, distinct: Floats) -> list[tuple[list[float], list[float]]]:
    """The cuts and the edges of narrow ranges around the median and the mean, with which gaps are often filled."""
    mean = float(np.mean(numbers <= np.clip(numbers, -1e300, 1e300).mean()))
    middles = [0.5, mean] if _BAND * 0.8 < abs(mean - 0.5) < 0.5 - _BAND else [0.5]
    bands = (cuts_of(numbers, distinct, (middle - _BAND, middle + _BAND)) for middle in middles)
    return [(cuts, edges) for cuts, edges in bands if edges[0] < edges[-1]]


def _coarser_step(distinct: Floats, spread: float) -> float:
    """What these numbers would be multiples of with one decimal fewer, if that would move many across a cut."""
    step = 10.0 ** math.floor(math.log10(_COARSE * spread)) if spread > 10 * _NOISE else math.inf
    if step > 1 or np.abs(distinct).max() > 1e9:
        return 0
    fine, coarse = (np.abs(distinct / size - np.rint(distinct / size)).max() < 0.01 for size in (step / 10, step))
    return step if fine and not coarse else 0


def bounds_of(numbers: Floats) -> tuple[float, float]:
    low, high = np.quantile(np.clip(numbers, -1e300, 1e300), _BULK).tolist()
    reach = high - low
    lowest = max(low - reach, 0) if numbers.min() >= 0 and len(numbers) >= _ROWS_FOR_SIGN else low - reach
    return rounded(lowest, reach), rounded(high + reach, reach)


def widened(low: float, high: float) -> tuple[float, float]:
    """By a rounding error, so that -1e-17 is not a negative amount."""
    return low - _NOISE * (abs(low) or min(high - low, 1) or 1), high + _NOISE * (abs(high) or min(high - low, 1) or 1)


@dataclass(frozen=True)
class FewValues:
    """All the values of a number that has few, in order.

    >>> FewValues([0.25, 0.5, 3.0]).matched(np.array([0.2, 0.5000001, 2.9999999, 2.9])).tolist()
    [0.25, 0.5, 3.0, 2.9]
    """

    values: list[float]

    def matched(self, numbers: Floats) -> Floats:
        """With each number that is one of the values but for rounding set to that value."""
        values, slack = self._slack
        nearest = np.searchsorted(values[:-1] / 2 + values[1:] / 2, numbers)
        return np.where(np.abs(numbers / 2 - values[nearest] / 2) <= slack[nearest] / 2, values[nearest], numbers)

    @cached_property
    def _slack(self) -> tuple[Floats, Floats]:
        values = np.array(self.values)
        gaps = np.diff(np.clip(values, -1e300, 1e300), prepend=-np.inf, append=np.inf)
        room = _GAP_SHARE * np.minimum(gaps[:-1], gaps[1:]) if len(values) > 1 else _LEEWAY * np.abs(values)
        decimals = np.array([len(f"{value:.12f}".rstrip("0").partition(".")[2]) for value in self.values])
        last_decimal = np.where(decimals, np.maximum(5.01 * 10.0**-decimals, 1e-3 * np.abs(values)), 0)
        noise = _NOISE * np.where(values == 0, 1, np.abs(values))
        return values, np.minimum(np.maximum(last_decimal, noise), np.where(room > 0, room, noise))
