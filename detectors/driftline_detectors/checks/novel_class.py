"""A class appears, among predictions, labels or reviewed rows, that the reference lacks.

A new kind of case that the model files under an old class, and nobody labels, is left to `learned.clusters`.
"""

from datetime import tzinfo

import numpy as np

from driftline_detectors.finding import Finding
from driftline_detectors.stats.change_test import ActiveBreach, CheckState
from driftline_detectors.stats.signals import class_labels
from driftline_detectors.summaries import WindowSummaries
from driftline_detectors.wording import extent, percent

_AMONG = {
    "predicted": ("classified", "predictions"),
    "label": ("labelled", "labels"),
    "reviewed": ("reviews", "reviewed rows"),
}
_FEWEST = 3  # One or two rows may be a typing mistake.
_PLENTY = 10
_CHANCE = 1e-3


def judge_novelty(
    watch: CheckState,
    book: WindowSummaries,
    kind: str,
    known: list[str],
    reference: WindowSummaries,
    zone: tzinfo,
    tolerance: float = 1,
) -> None:
    """Breaches at ten rows, or at three if so many so soon could not have been missed by the reference.

    >>> from datetime import UTC
    >>> sums = {("classified",): np.array([200.0]), ("predicted", "review"): np.array([4.0])}
    >>> book = WindowSummaries.of(np.zeros(1), sums)
    >>> reference = WindowSummaries.of(np.zeros(1), {("rows",): np.array([50_000.0])})
    >>> judge_novelty(watch := CheckState(), book, "predicted", ["0", "1"], reference, UTC)
    >>> print(*(trouble.finding.summary for trouble in watch.troubles.values()))
    class review is not in the reference, but is 2% of predictions (4 of 200 rows since 1 Jan 00:00 UTC)
    """
    among, what = _AMONG[kind]
    # A reference that saw some classes only once has missed others (Good, 1953), and their coming is no news.
    singles = sum(reference[column].sum() == 1 for column in reference.columns if column[0] == "predicted")
    chance, plenty = (_CHANCE / (1000 * singles), np.inf) if singles > 2 else (_CHANCE, _PLENTY)
    reference_rows = reference["rows"].sum()
    prefix = f"novel_class/{kind}/"
    open_now = {topic.removeprefix(prefix) for topic in watch.troubles if topic.startswith(prefix)}
    for name in sorted(set(book.named(kind)).difference(known) | open_now):
        topic, trouble = prefix + name, watch.troubles.get(prefix + name)
        lines = book.times >= watch.floors.get(topic, -np.inf)
        times, seen, rows = book.times[lines], book[kind, name][lines], book[among][lines]
        found = np.flatnonzero(seen > 0)
        after = slice(found[-1] + 1 if len(found) else 0, None)
        # Its absence means something once ten would have been expected, and a day has passed.
        if trouble and len(rows[after]) >= 3 and rows[after].sum() * trouble.size >= _PLENTY:
            if times[-1] - trouble.seen >= 86400 or rows[after].sum() * trouble.size >= 5 * _PLENTY:
                watch.end(topic, float(times[after][0]), Finding("ok", f"class {name} has stopped appearing"))
            continue
        if not len(found):
            continue
        count, total = seen[found[0] :].sum(), rows[found[0] : found[-1] + 1].sum()
        unlikely = count >= tolerance * _FEWEST and (total / (total + reference_rows)) ** count <= chance
        if trouble or unlikely or count >= tolerance * plenty:
            first, share = float(times[found[0]]), float(count / total)
            since = (trouble and trouble.finding.since) or first
            rows_seen = extent(total, "row", first, since, zone)
            rows_seen = f"{count:,.0f} of {rows_seen}" if since >= first else rows_seen
            summary = f"class {name[:80]} is not in the reference, but is {percent(share)} of {what} ({rows_seen})"
            measure = None if kind == "reviewed" else ((kind, name), (among,))
            finding = Finding("breach", summary, share, (0.0, 0.0), since, measure=measure)
            watch.troubles[topic] = ActiveBreach(
                "novel_class", name, finding, size=share, seen=float(times[found[-1]]), labels=class_labels(name)
            )
