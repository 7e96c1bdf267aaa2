"""The signals of features that stop going together, and what tells a bad join from a change in one feature."""

import numpy as np

from driftline_detectors.checks.batch import Batch
from driftline_detectors.checks.topic_test import Veto
from driftline_detectors.features.distances import histogram
from driftline_detectors.features.pairs import Pair
from driftline_detectors.finding import Floats
from driftline_detectors.schema import Schema
from driftline_detectors.stats.signals import MIN_ROWS, Evidence, Signal, distance, ratio
from driftline_detectors.summaries import WindowSummaries
from driftline_detectors.wording import counted, percents

SUBJECT = "feature pairs"
"""Of every pair, so that a table of many columns that is joined wrongly is one alert."""

_MIN_EFFECT = 0.15
_FEWEST_HIT = 0.05  # A bad join matters once it would have to hit this share of the rows.
_BALANCE = 0.25  # It makes values too high and too low alike: the rarer side has at least this part of the other.
_OWN_CHANGE = 1 / 3  # And neither feature has itself changed by more than this part of the pair's change.
_NAMED = 4  # The most other pairs that a summary names,
_PLAIN_Z = 4  # each so many standard errors out.
# Shares that show a change in one feature, besides those of its bins.
_OWN_SHARES = {"repeats": "pairs", "spike": "weighed", "familiar": "weighed"}


def pair_signals(schema: Schema) -> list[Signal]:
    signals = []
    for pair in schema.pairs:
        sums, among, topic = ("mismatched", *pair.names), ("paired", *pair.names), (SUBJECT, *pair.names)
        signals.append(Signal(sums, among, _MIN_EFFECT, SUBJECT, (), topic, side=1, beyond=_least_share(pair)))
    return signals


def describe_pairs(seen: Evidence) -> str:
    def plainly_broken(pair: Pair) -> bool:
        rows, own = seen.total("paired", *pair.names), seen.total("mismatched", *pair.names)
        share = own / max(rows, 1)
        return share >= _least_share(pair) and float(_gap(share, sum(pair.usual))) * rows**0.5 >= _PLAIN_Z

    lead, (usual, now) = seen.signal.sum[1:], percents(seen.expected, seen.observed)
    usual = usual if seen.expected * seen.reference_rows >= 1 else "none"
    others = [" and ".join(pair.names) for pair in seen.schema.pairs if pair.names != lead and plainly_broken(pair)]
    named = others[:_NAMED] + [counted(len(others) - _NAMED, "more pair")] * (len(others) > _NAMED)
    change = f"unusual combinations of the two rose from {usual} to {now} of predictions {seen.extent()}"
    return f"{' and '.join(lead)} no longer go together: {change}" + f". Nor do {'; '.join(named)}" * bool(named)


def pair_veto(batch: Batch, step: int, signal: Signal) -> Veto | None:
    """A shift, a wrong unit or a default in one feature makes unusual combinations too, and has its own alert."""
    pair = next((pair for pair in batch.schema.pairs if pair.names == signal.sum[1:]), None)
    if pair is None:
        return Veto()
    windows = batch.recent(step)
    sums = windows.select(_worst_stretch(windows[signal.sum], windows[signal.count], sum(pair.usual)))
    sums = sums.pooled(np.array([len(sums)]))
    rows, mismatched, above = (sums[kind, *pair.names][0] for kind in ("paired", "mismatched", "mismatched_above"))
    if rows < MIN_ROWS:
        return Veto()
    usual = np.array(pair.usual)
    hit = ratio(np.array([above, mismatched - above]) / rows - usual, pair.chance - usual)
    if not np.nanmin(hit) >= _BALANCE * np.nanmax(hit) > 0:
        return Veto()
    most = _OWN_CHANGE * _gap(mismatched / rows, usual.sum())
    return Veto() if any(_own_change(sums, batch.reference, batch.schema, n) >= most for n in pair.names) else None


def _least_share(pair: Pair) -> float:
    return sum(pair.usual) + _FEWEST_HIT * (sum(pair.chance) - sum(pair.usual))


def _gap(seen: Floats | float, usual: Floats | float) -> Floats:
    return distance(np.asarray(seen), np.asarray(usual), np.array(True), np.array(1.0), cautious=True)


def _worst_stretch(mismatched: Floats, rows: Floats, usual: float) -> slice:
    """The windows that show it best. Healthy ones beside them would hide what else changed there."""
    own, among = (np.subtract.outer(total, total) for total in (np.r_[0, each.cumsum()] for each in (mismatched, rows)))
    evidence = (np.sqrt(ratio(own, among, usual).clip(0)) - usual**0.5) * np.sqrt(among.clip(0)) * (among >= MIN_ROWS)
    end, start = np.unravel_index(evidence.argmax(), evidence.shape)
    return slice(int(start), int(end)) if end > start else slice(None)


def _own_change(sums: WindowSummaries, reference: WindowSummaries, schema: Schema, name: str) -> float:
    """The most that any share of the feature's own has moved."""
    shares = []
    for each in (sums, reference):
        bins, others = histogram(each, name, schema.specs[name])[0], _OWN_SHARES.items()
        own, among = (each.take([(kind, name) for kind in kinds])[0] for kinds in zip(*others, strict=True))
        shares.append(np.r_[ratio(bins, bins.sum(), 0), ratio(own, np.where(among >= MIN_ROWS / 2, among, 0))])
    return float(np.nanmax(np.abs(_gap(shares[0], shares[1].clip(1e-3, 1 - 1e-3)))))
