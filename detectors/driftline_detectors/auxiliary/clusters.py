"""Finds a class that has no name yet: outliers that resemble each other, and nothing in the reference.

The outliers of recent traffic and of the reference are pooled. Around a newcomer, each neighbour is as likely to be
from either as their sizes say, unless something new has come (a scan statistic; Kulldorff, 1997). Blind to a new class
that the model is sure about and that lies among a known one, and to one that is under about 2% of rows.
"""

from dataclasses import dataclass, field
from datetime import tzinfo

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc

from driftline_detectors.auxiliary.embedding_index import EmbeddingIndex
from driftline_detectors.auxiliary.inputs import Matrix
from driftline_detectors.finding import Finding, Floats, Ints
from driftline_detectors.root_cause.change import MOST_EXAMPLES
from driftline_detectors.summaries import WindowSummaries
from driftline_detectors.wording import counted, moment, percent

_KEPT = 400  # The most outliers of recent traffic that are kept.
FEWEST_MEMBERS = 12  # A cluster has at least this many rows,
_MOST_KNOWN = 15  # and at most this many of the reference's outliers among them.
_CENTRES, _NEIGHBOURS = 30, 4  # The most crowded of the newest outliers are tried as centres, with so many neighbours.
_SCANNED = (20, 40, 80, 160)  # A cluster may have begun this many outliers ago, or with the oldest.
_SURELY = 2.5  # Standard errors by which a known class must have grown, for that to raise the odds of every outlier.
_WORTH_ROWS = 800  # Who arrives varies by the day, so a larger reference is no surer than this of how rare a row is.


@dataclass(frozen=True)
class Outliers:
    """Oldest first."""

    times: Floats = field(default_factory=lambda: np.zeros(0))
    ids: list[str | None] = field(default_factory=list)
    guesses: Ints = field(default_factory=lambda: np.zeros(0, np.int64))
    points: NDArray[np.float16] = field(default_factory=lambda: np.zeros((0, 0), np.float16))

    def __getitem__(self, which: Ints) -> "Outliers":
        return Outliers(self.times[which], [self.ids[at] for at in which], self.guesses[which], self.points[which])

    def joined(self, later: "Outliers") -> "Outliers":
        """Keeps the newest windows, whole, that fit."""
        if not self.ids or not later.ids:
            return self if self.ids else later
        both = Outliers(
            np.r_[self.times, later.times],
            self.ids + later.ids,
            np.r_[self.guesses, later.guesses],
            np.vstack([self.points, later.points]),
        )
        too_old = both.times[-_KEPT - 1] if len(both.ids) > _KEPT else -np.inf
        return both[np.flatnonzero((both.times > too_old) | (both.times == both.times[-1]))]


def find_cluster(
    outliers: Outliers, recent: WindowSummaries, index: EmbeddingIndex, chance: float
) -> tuple[Matrix, Outliers] | None:
    """The centre and the members of a cluster that has grown in the newest window, if chance cannot explain it."""
    # One message sent many times is no class.
    firsts = {point.tobytes(): at for at, point in reversed(list(enumerate(outliers.points)))}
    distinct, now = outliers[np.array(sorted(firsts.values()))], recent.times[-1]
    if distinct.times[-1] != now or not (found := _scan(distinct, recent, index, chance)):
        return None
    members = distinct[np.sort(found[1])]
    return (distinct.points[found[0]].astype(np.float32), members) if members.times[-1] == now else None


def _scan(outliers: Outliers, recent: WindowSummaries, index: EmbeddingIndex, chance: float) -> tuple[int, Ints] | None:
    """The centre and the members of the least likely cluster, if it is unlikely enough."""
    points, size = outliers.points.astype(np.float32), len(outliers.ids)
    newest = np.flatnonzero(outliers.times == recent.times[-1])
    similarity = points[newest] @ points.T
    crowded = np.argsort(-np.sort(similarity, axis=1)[:, -FEWEST_MEMBERS:].sum(axis=1), kind="stable")[:_CENTRES]
    centres = np.unique(np.argsort(-similarity[crowded], axis=1, kind="stable")[:, :_NEIGHBOURS])
    order = np.argsort(-points[centres] @ np.vstack([points, index.points[index.outliers]]).T, axis=1, kind="stable")
    times, known = np.r_[outliers.times, np.full(len(index.outliers), -np.inf)][order], order >= size
    known_ordinary = np.bincount(np.delete(index.guesses, index.outliers) + 1, minlength=len(index.classes) + 1)
    worth = min(_WORTH_ROWS / len(index.points), 1)
    best: tuple[int, Ints] | None = None
    for start in np.unique(outliers.times[[-min(count, size) for count in (*_SCANNED, size)]]):
        since, live = recent.lines(recent.times >= start), times >= start
        rows = since["placed"].sum()
        # A known class that has grown brings more outliers, some of which are taken for other classes.
        ordinary = np.r_[0, since.take([("ordinary", name) for name in index.classes]).sum(axis=0)]
        growth = ordinary / (known_ordinary + 1)
        surely = (growth * np.exp(-_SURELY * np.sqrt(1 / (ordinary + 1) + 1 / (known_ordinary + 1)))).max()
        odds = np.maximum(max(rows / len(index.points), surely), growth)[outliers.guesses[centres] + 1]
        members, others = live.cumsum(axis=1), known.cumsum(axis=1)
        row, edge = np.nonzero(live & (members >= FEWEST_MEMBERS) & (others <= _MOST_KNOWN))
        count = members[row, edge]
        chances = betainc(count, worth * others[row, edge] + 1, (odds / (worth + odds))[row])  # a binomial tail
        if len(chances) and chances.min() < chance:
            at, chance = chances.argmin(), chances.min()
            best = int(centres[row[at]]), order[row[at], : edge[at] + 1][live[row[at], : edge[at] + 1]]
    return best


def describe_cluster(
    members: Outliers, recent: WindowSummaries, index: EmbeddingIndex, zone: tzinfo, began: float | None
) -> Finding:
    rows = np.cumsum(recent["placed"][::-1])[::-1][np.searchsorted(recent.times, members.times)]
    left = np.arange(len(rows), 0, -1)
    first = int(np.argmax(left * np.log1p(len(index.points) / rows)))  # An early member may be a chance neighbour.
    members = members[np.flatnonzero(members.times >= members.times[first])]
    since, share = float(members.times[0]), len(members.ids) / float(rows[first])
    points = members.points.astype(np.float32)
    typical = np.argsort((points @ index.points.T).max(axis=1) - (points @ points.T).mean(axis=1), kind="stable")
    since = since if began is None else began
    extent = f"{len(members.ids)} of the last {counted(rows[first], 'row')} looked at"
    summary = f"about {percent(round(share, 2))} of predictions since {moment(since, zone)} resemble each other"
    summary += f" and no known class ({extent})"
    if (guess := int(np.bincount(members.guesses + 1).argmax()) - 1) >= 0:
        summary += f"; the model most often takes them for {index.classes[guess][:80]}"
    # The least typical quarter is left out, since rows that are neighbours by chance lie there.
    examples = [name for at in typical[: len(typical) * 3 // 4 + 1] if (name := members.ids[at])][:MOST_EXAMPLES]
    return Finding("breach", summary, share, (0.0, 0.0), since, examples=tuple(examples))
