"""How a model's labels arrive: when they become a fair sample, and whether they have stopped."""

from dataclasses import dataclass, field
from datetime import tzinfo

import numpy as np

from driftline_detectors.finding import Finding, Floats
from driftline_detectors.stats.signals import ratio
from driftline_detectors.summaries import WindowSummaries
from driftline_detectors.wording import counted, duration, moment

_DAY = 86400.0
_STEPS_PER_DOUBLING = 4
_AGES = np.r_[0, 2 ** (np.arange(27 * _STEPS_PER_DOUBLING) / _STEPS_PER_DOUBLING)]


@dataclass
class LabelRecord:
    delays: WindowSummaries = field(default_factory=WindowSummaries)
    """Labels by how many seconds late they were: all of them, the right or under-predicted ones, and each class."""
    first_prediction: float | None = None
    predictions: float = 0
    occasions: int = 0
    last_label: float = 0
    quiet: float = 0
    """Seconds of traffic since the last label. An outage of predictions does not count."""
    quiet_rows: float = 0
    longest_quiet: float = 0
    stopped: bool = False


def note_labels(record: LabelRecord, now: float, labels: WindowSummaries) -> None:
    """`labels` became known in the window that starts `now`; its lines are the windows of their predictions."""
    labels = labels.only(("labelled", "right", "under", "label"))
    ages, which = np.unique(_AGES[np.searchsorted(_AGES[:-1], now - labels.times)], return_inverse=True)
    counts = np.zeros((len(ages), len(labels.columns)))
    np.add.at(counts, which, labels.values)
    record.delays = WindowSummaries.total([record.delays, WindowSummaries(ages, labels.columns, counts)])
    if len(record.delays.columns) > 300:
        kept = np.sort(np.argsort(-record.delays.values.sum(axis=0))[:200]).tolist()
        record.delays = WindowSummaries(
            record.delays.times, [record.delays.columns[c] for c in kept], record.delays.values[:, kept]
        )


def _groups(record: LabelRecord) -> Floats:
    return record.delays.values[:, record.delays.values.sum(axis=0) >= 10]


def usual_delay(record: LabelRecord) -> float:
    """Within how many seconds 95% of the labels of the slowest class come."""
    groups = _groups(record)
    if not groups.size:
        return 0.0
    return float(record.delays.times[np.argmax(groups.cumsum(axis=0) >= 0.95 * groups.sum(axis=0), axis=0)].max())


def share_arrived(record: LabelRecord, ages: Floats) -> Floats:
    """How much of its labels a window usually has at each of these ages."""
    counts = np.r_[0, record.delays["labelled"].cumsum()]
    steps = _AGES[np.searchsorted(_AGES[:-1], ages)]
    return ratio(counts[np.searchsorted(record.delays.times, steps, "right")], np.full(len(ages), counts[-1]), 1)


def maturity(record: LabelRecord, now: float, usual: dict[str, float]) -> float | None:
    """From what age a window's labels are a fair sample of its outcomes, or None while that cannot be told.

    Early labels often are not: good payments are confirmed at once, and chargebacks take a month. `usual` is each
    class's share of the reference's labels. Blind to a slow kind of label that has not yet begun to come and that
    the reference does not know.
    """
    delays, total = record.delays, record.delays["labelled"].sum()
    if total < 20 or record.first_prediction is None:
        return None
    groups, slowest = _groups(record), usual_delay(record)
    unlabelled = max(record.predictions - total, 0)
    # A class that has barely begun to come may be waiting among the rows that have no label yet.
    awaited = any(
        delays["label", name].sum() < 0.2 * share * total and share * total >= 5 and unlabelled >= 0.5 * share * total
        for name, share in usual.items()
    )
    watched = now - record.first_prediction
    if watched < 1.5 * slowest or (awaited and watched < 90 * _DAY):
        return None
    early = delays["labelled"].cumsum()[:, None]
    mix, final = ratio(groups.cumsum(axis=0), early, 0), groups.sum(axis=0) / total
    variance = np.abs(final * (1 - final))
    unfair = np.abs(mix - final) > 0.03 * np.sqrt(variance) + 3 * np.sqrt(variance / np.maximum(early, 1))
    last = np.flatnonzero(unfair.any(axis=1))
    return max(slowest, float(delays.times[min(last[-1] + 1, len(delays) - 1)])) if len(last) else 0.0


def judge_label_flow(
    record: LabelRecord, start: float, end: float, rows: float, labels: float, patience: float, zone: tzinfo
) -> Finding | None:
    """Notes one window's traffic, and gives a finding when labels stop, or start again.

    `patience` is how late uploads of labels usually are.
    """
    record.predictions += rows
    if rows and record.first_prediction is None:
        record.first_prediction = start
    if labels:
        resumed, record.stopped = record.stopped, False
        if not resumed:
            record.longest_quiet = max(record.longest_quiet, record.quiet)
        record.occasions, record.last_label, record.quiet, record.quiet_rows = record.occasions + 1, end, 0, 0
        return Finding("ok", "labels are coming again") if resumed else None
    if not rows or not record.occasions:
        return None
    record.quiet += end - start
    record.quiet_rows += rows
    weekend_seen = record.last_label - (record.first_prediction or 0) >= 10 * _DAY
    allowed = max(2 * record.longest_quiet, _DAY if weekend_seen else 3 * _DAY, 3 * (end - start), patience)
    due = record.quiet_rows * float(record.delays["labelled"].sum()) / record.predictions
    if record.occasions < 3 or record.quiet < allowed or due < 30:
        return None
    record.stopped = True
    silence = f"no label has come for {duration(end - record.last_label)}, since {moment(record.last_label, zone)}"
    return Finding("breach", f"{silence}; about {counted(due, 'label')} were due", 0.0, None, record.last_label)


def shares_of(sums: WindowSummaries) -> dict[str, float]:
    total: Floats = sums["labelled"]
    return {name: float(sums["label", name].sum() / total.sum()) for name in sums.named("label") if total.any()}
