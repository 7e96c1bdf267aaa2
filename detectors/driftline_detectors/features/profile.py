"""Describes a feature's values, for people rather than for alerts."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from driftline_detectors.features.distances import jensen_shannon, psi
from driftline_detectors.features.lists import as_list, plain_value
from driftline_detectors.rows import Categorical, Feature, spelled
from driftline_detectors.summaries import commonest
from driftline_detectors.wording import MIN_ROWS_SHOWN

_TOP = 20  # So many of the commonest values are listed,
_TRACKED = 10_000  # out of so many that are counted.
_COMPARED = 100  # Drift goes by so many categories, and one bin for the rest.
_TAKEN_OVER = 0.01  # A value that the reference lacks gets a bin from this share of the rows.
_SCALE = 2.0**40  # Dividing by it loses nothing, and keeps the largest values from overflowing their sum.


@dataclass
class FeatureProfile:
    numbers: int = 0
    total: float = 0
    low: float = np.inf
    high: float = -np.inf
    at_low: int = 0
    at_high: int = 0
    """How many rows have the lowest value, and the highest."""
    non_finite: int = 0
    texts: int = 0
    top: Counter[str] = field(default_factory=Counter)
    """The rows that have each value; for lists, each element."""
    lengths: Counter[int] = field(default_factory=Counter)

    def add(self, feature: Feature, kind: str | None) -> None:
        finite, broken = feature.finite(), feature.non_finite()
        if len(finite):
            self.numbers += len(finite)
            self.total += float((finite / _SCALE).sum())
            low, high = min(self.low, float(finite.min())), max(self.high, float(finite.max()))
            self.at_low = self.at_low * (low == self.low) + int((finite == low).sum())
            self.at_high = self.at_high * (high == self.high) + int((finite == high).sum())
            self.low, self.high = low, high
        self.non_finite += 0 if broken is None else int(broken.sum())
        self.texts += int(feature.text.counts().sum()) if feature.text else 0
        if feature.text and kind == "list":
            self._add_lists(feature.text)
        elif feature.text or kind in ("category", "id", "time"):
            values = feature.categories
            self.top.update({name: n for name, n in zip(values.names, values.counts().tolist(), strict=True) if n})
        if len(self.top) > 2 * _TRACKED:
            self.top = Counter(dict(self.top.most_common(_TRACKED)))

    def _add_lists(self, lists: Categorical) -> None:
        for text, rows in zip(lists.names, lists.counts().tolist(), strict=True):
            if rows and (own := as_list(text)) is not None:
                self.lengths[len(own)] += rows
                # Fractions are measurements, and a count of each would say nothing.
                values = (plain_value(value) for value in own if type(value) is not float)
                self.top.update({spelled(v) if isinstance(v, float) else v: rows for v in values if v is not None})

    def statistics(self, rows: int, kind: str | None, fewest: int = 0) -> dict[str, Any]:
        """A mean of fewer than `fewest` rows is None, and so is an extreme that fewer share; `top` leaves those out.

        >>> profile = FeatureProfile()
        >>> profile.add(Feature(np.array([2, np.nan, np.nan, np.inf, 4]), np.array([0, 1, 0, 0, 0], bool)), None)
        >>> [profile.statistics(5, None)[name] for name in ("kind", "mean", "missing", "non_finite")]
        ['number', 3.0, 1, 2]
        """
        kind = kind or ("category" if self.texts > self.numbers + self.non_finite else "number")
        common = {"kind": kind, "missing": rows - self.numbers - self.non_finite - self.texts}
        if kind == "number":
            values = {"mean": self.total / max(self.numbers, 1) * _SCALE, "min": self.low, "max": self.high}
            behind = {"mean": self.numbers, "min": self.at_low, "max": self.at_high}
            found = {name: value if behind[name] >= max(fewest, 1) else None for name, value in values.items()}
            return common | {"non_finite": self.non_finite, "wrong_type": self.texts} | found
        if kind == "list":
            lists, elements = self.lengths.total(), sum(length * rows for length, rows in self.lengths.items())
            common |= {"empty": self.lengths[0], "wrong_type": self.numbers + self.texts - lists}
            common |= {"mean_length": elements / lists if lists >= max(fewest, 1) else None}
        shared_by = fewest if kind == "category" else max(fewest, MIN_ROWS_SHOWN)
        top = {value: count for value, count in self.top.most_common(_TOP) if count >= shared_by}
        return common | ({} if kind == "ignore" else {"top": top})


def comparable(feature: Feature, kind: str) -> tuple[Feature, bool]:
    """What of a feature is drawn beside the reference, and whether as numbers. For a list it is the length."""
    if kind != "list" or not feature.text:
        return feature, kind in ("number", "list")
    lengths = [np.nan if (own := as_list(text)) is None else len(own) for text in feature.text.names]
    return Feature(np.array([*lengths, np.nan])[feature.text.codes]), True


def drift_statistics(seen: Feature, usual: Feature, numeric: bool, fewest: int = 0) -> dict[str, float | None]:
    """PSI and the Jensen-Shannon distance, over the reference's deciles or categories; for numbers, two more.

    All are None unless each side has `fewest` values.
    """
    from scipy.stats import ks_2samp, wasserstein_distance  # Slow to import, and no evaluation needs it.

    found: dict[str, float | None] = dict.fromkeys(("psi", "jensen_shannon", "wasserstein", "ks"))
    if numeric:
        a, b = (np.clip(feature.finite(), -1e300, 1e300) for feature in (seen, usual))
        if min(len(a), len(b)) < max(fewest, 1):
            return found
        found["wasserstein"] = float(wasserstein_distance(a, b))
        found["ks"] = float(ks_2samp(a, b, method="asymp").statistic)
        edges = np.unique(np.quantile(b, np.arange(1, 10) / 10, method="inverted_cdf"))
        # A value that fills a decile by itself gets a bin of its own, so that a move to either side of it shows.
        edges = np.union1d(edges, [np.nextafter(edge, -np.inf) for edge in edges if (b == edge).mean() > 0.1])
        counts = [np.bincount(np.searchsorted(edges, values), minlength=len(edges) + 1) for values in (a, b)]
    else:
        valid = [values[values.codes >= 0] for values in (seen.categories, usual.categories)]
        now, before = (dict(zip(values.names, values.counts().tolist(), strict=True)) for values in valid)
        # Among many values, one that few rows have would differ by chance alone.
        names = [n for n in commonest(valid[1], _COMPARED) if len(before) <= _COMPARED or before[n] >= MIN_ROWS_SHOWN]
        large = max(MIN_ROWS_SHOWN, _TAKEN_OVER * len(valid[0].codes))
        names += [name for name in commonest(valid[0], _COMPARED, set(names)) if now[name] >= large]
        counts = [np.bincount(values.coded_as(names) + 1, minlength=len(names) + 1) for values in valid]
    if min(counts[0].sum(), counts[1].sum()) >= max(fewest, 1):
        p, q = (values.astype(float) for values in counts)
        found |= {"psi": psi(p, q), "jensen_shannon": float(jensen_shannon(p, q))}
    return found
