"""Puts what a change test found into a breach: which signal leads, how far it moved, and the sentence for it."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from driftline_detectors.checks.batch import Batch
from driftline_detectors.checks.severity import is_total
from driftline_detectors.checks.state import ActiveBreach
from driftline_detectors.finding import Finding
from driftline_detectors.stats.calendar import HOUR
from driftline_detectors.stats.change_test import ChangeTest
from driftline_detectors.stats.signals import Evidence

_PLAIN_Z = 3  # A material signal this many standard errors out may lead an alert, though below its threshold.
_RISE_BONUS = 0.05  # "Yes rose" and "no fell" are one change. The rise is easier to read, so it ranks this much higher.


class Describer(Protocol):
    """What a `SignalCheck` says of the evidence."""

    def describe(self, seen: Evidence) -> str | None: ...

    def is_critical(self, seen: Evidence, batch: Batch) -> bool: ...


def breach_of(
    check: Describer,
    batch: Batch,
    test: ChangeTest,
    places: Sequence[int],
    step: int,
    span: int,
    floor: float = -np.inf,
    old: ActiveBreach | None = None,
) -> ActiveBreach | None:
    """As the newest `span` windows show it. `places` are of the topic's signals, and `old` is its breach."""
    stats, times = test.baseline.stats, test.lookback.times[step]
    signals = [stats.signals[place] for place in places]
    found = test.measure_at(step, np.array([span]), list(places), floor)
    z, gap = np.abs(found.z[0]), found.gap[0]
    plain = found.material[0] & (z >= _PLAIN_Z)
    rank = z * (1 + _RISE_BONUS * (gap > 0)) + 1e3 * plain * [1 + signal.headline for signal in signals]
    if old and any(same := [(signal.subject, signal.labels) == (old.subject, old.labels) for signal in signals]):
        rank = np.where(same, rank, -1)
    lead = int(np.where([signal.leads for signal in signals], rank, -2).argmax())
    signal, place, first = signals[lead], places[lead], float(times[span - 1])
    since = old.finding.since if old and old.finding.since is not None else first
    observed, expected, rows = (float(values[0, lead]) for values in (found.observed, found.expected, found.rows))
    evidence = Evidence(
        signal,
        observed,
        expected,
        float(gap[lead]),
        rows,
        first,
        since,
        float(times[0]) + test.options.window,
        test.lookback.table,
        test.lookback.rows_at(step)[:span],
        test.baseline.sums,
        float(stats.rows[place]),
        batch.schema,
        test.options.calendar.zone,
    )
    if not (summary := check.describe(evidence)):
        return None
    # Another signal may have shown the change sooner. The band is then as narrow as that signal made it.
    height = float(found.heights.max())
    widest = abs(gap[lead]) / height if height >= 1 else np.inf
    low, high = (float(edge) for edge in stats.band(found.expected[0, lead], found.error[0, lead], place, widest))
    column = signal.sum
    if column[0] == "upto" and observed < expected:  # It is told as the share above the cut, which rose.
        observed, low, high, column = 1 - observed, 1 - high, 1 - low, ("above", *column[1:])
    critical = bool(old and old.finding.critical) or check.is_critical(evidence, batch)
    tracked = int(np.where(found.heights[0].any(), found.heights[0], z).argmax())
    strengths = dict(old.strengths) if old else {}
    for each, strength in zip(signals, (gap * np.sqrt(span * test.options.window / HOUR)).tolist(), strict=True):
        strengths[each.key] = max(strengths.get(each.key, 0), strength, key=abs)
    finding = Finding("breach", summary, observed, (low, high), since, critical=critical)
    return ActiveBreach(
        replace(finding, measure=(column, signal.count), measured_from=first),
        *((old.subject, old.labels) if old else (signal.subject, signal.labels)),
        size=float(gap[tracked]),
        seen=float(times[0]),
        baseline=test.name,
        lead=signal.sum,
        tracked=signals[tracked].key,
        peak=max(float(np.abs(gap * plain).max()), abs(float(gap[tracked])), old.peak if old else 0),
        duration=evidence.until - since,
        strengths=strengths,
        breached=tuple(each.key for each, own in zip(signals, found.heights[0], strict=True) if own >= 1),
        outage=(critical or bool(old and old.outage) or is_total(evidence)) and not stats.clustered[place],
        variance=float(found.variance[0, tracked]),
    )
