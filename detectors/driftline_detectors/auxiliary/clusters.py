"""Finds a class that has no name yet: strange rows that resemble each other, and nothing in the reference.

The strangers of recent traffic and of the reference are pooled. Around a newcomer, each neighbour is as likely to be
from either as their sizes say, unless something new has come (a scan statistic; Kulldorff, 1997). Blind to a new class
that the model is sure about and that lies among a known one, and to one that is under about 2% of rows.
"""

from dataclasses import dataclass, field, replace
from datetime import tzinfo

import numpy as np
from numpy.typing import NDArray
from scipy.special import betainc

from driftline_detectors.auxiliary.embedding_index import EmbeddingIndex
from driftline_detectors.auxiliary.inputs import Matrix
from driftline_detectors.finding import Finding, Floats, Ints
from driftline_detectors.root_cause.examples import MOST_EXAMPLES
from driftline_detectors.stats.change_test import ActiveBreach, CheckState
from driftline_detectors.summaries import WindowSummaries
from driftline_detectors.wording import counted, moment, percent

TOPIC = "novel_class/unnamed"
_KEPT = 400
_FEWEST = 12
_MOST_KNOWN = 15
_CENTRES = 30
_CHANCE = 1e-7
_WORTH_ROWS = 800
"""Who arrives varies from day to day, so a larger reference is no surer than this of how rare a kind of row is."""
_MOST_FAR = 0.6  # Beyond this everything has moved, which is drift.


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


@dataclass
class Sightings:
    outliers: Outliers = field(default_factory=Outliers)
    centre: Matrix | None = None
    """Of the cluster under alert, whose members are at least `likeness` like it."""
    likeness: float = 1


def judge_clusters(
    watch: CheckState, seen: Sightings, recent: WindowSummaries, atlas: EmbeddingIndex, zone: tzinfo, tolerance: float
) -> None:
    """`recent` has counted the rows among which the strangers were seen."""
    floor = max(watch.floors.get(TOPIC, -np.inf), recent.times[0])
    outliers = seen.outliers[np.flatnonzero(seen.outliers.times >= floor)]
    old, now = watch.troubles.get(TOPIC), float(recent.times[-1])
    if old and (start := _gone_since(old, seen, outliers, recent)) is not None:
        return watch.end(TOPIC, start, Finding("ok", "the unnamed class has stopped appearing"))
    if len(outliers.ids) < _FEWEST or outliers.times[-1] < now:
        return
    lately = recent.lines(recent.times >= outliers.times[-_FEWEST])
    if lately["far"].sum() > _MOST_FAR * lately["placed"].sum():
        watch.floors[TOPIC] = floor if old else now + 1
        return
    # One message sent many times is no class.
    firsts = {point.tobytes(): at for at, point in reversed(list(enumerate(outliers.points)))}
    distinct = outliers[np.array(sorted(firsts.values()))]
    if distinct.times[-1] == now and (found := _scan(distinct, recent, atlas, _CHANCE**tolerance)):
        centre, members = distinct.points[found[0]].astype(np.float32), distinct[np.sort(found[1])]
        if members.times[-1] == now:
            seen.centre, seen.likeness = centre, float(np.quantile(members.points @ centre, 0.1))
            new = _described(members, recent, atlas, zone, old.finding.since if old else None)
            watch.troubles[TOPIC] = replace(new, seen=old.seen) if old else new


def _scan(outliers: Outliers, recent: WindowSummaries, atlas: EmbeddingIndex, chance: float) -> tuple[int, Ints] | None:
    """The centre and the members of the least likely cluster, if it is unlikely enough."""
    points, size = outliers.points.astype(np.float32), len(outliers.ids)
    newest = np.flatnonzero(outliers.times == recent.times[-1])
    likeness = points[newest] @ points.T
    crowded = np.argsort(-np.sort(likeness, axis=1)[:, -_FEWEST:].sum(axis=1), kind="stable")[:_CENTRES]
    centres = np.unique(np.argsort(-likeness[crowded], axis=1, kind="stable")[:, :4])
    order = np.argsort(-points[centres] @ np.vstack([points, atlas.points[atlas.outliers]]).T, axis=1, kind="stable")
    times, known = np.r_[outliers.times, np.full(len(atlas.outliers), -np.inf)][order], order >= size
    known_ordinary = np.bincount(np.delete(atlas.guesses, atlas.outliers) + 1, minlength=len(atlas.classes) + 1)
    worth = min(_WORTH_ROWS / len(atlas.points), 1)
    best: tuple[int, Ints] | None = None
    for start in np.unique(outliers.times[[-min(count, size) for count in (20, 40, 80, 160, size)]]):
        since, live = recent.lines(recent.times >= start), times >= start
        rows = since["placed"].sum()
        # A known class that has grown brings more strangers, some of which are taken for other classes.
        ordinary = np.r_[0, since.take([("ordinary", name) for name in atlas.classes]).sum(axis=0)]
        growth = ordinary / (known_ordinary + 1)
        surely = (growth * np.exp(-2.5 * np.sqrt(1 / (ordinary + 1) + 1 / (known_ordinary + 1)))).max()
        odds = np.maximum(max(rows / len(atlas.points), surely), growth)[outliers.guesses[centres] + 1]
        members, others = live.cumsum(axis=1), known.cumsum(axis=1)
        row, edge = np.nonzero(live & (members >= _FEWEST) & (others <= _MOST_KNOWN))
        count = members[row, edge]
        chances = betainc(count, worth * others[row, edge] + 1, (odds / (worth + odds))[row])  # a binomial tail
        if len(chances) and chances.min() < chance:
            at, chance = chances.argmin(), chances.min()
            best = int(centres[row[at]]), order[row[at], : edge[at] + 1][live[row[at], : edge[at] + 1]]
    return best


def _described(
    members: Outliers, recent: WindowSummaries, atlas: EmbeddingIndex, zone: tzinfo, began: float | None
) -> ActiveBreach:
    rows = np.cumsum(recent["placed"][::-1])[::-1][np.searchsorted(recent.times, members.times)]
    left = np.arange(len(rows), 0, -1)
    first = int(np.argmax(left * np.log1p(len(atlas.points) / rows)))  # An early member may be a chance neighbour.
    members = members[np.flatnonzero(members.times >= members.times[first])]
    since, share = float(members.times[0]), len(members.ids) / float(rows[first])
    points = members.points.astype(np.float32)
    typical = np.argsort((points @ atlas.points.T).max(axis=1) - (points @ points.T).mean(axis=1), kind="stable")
    since = since if began is None else began
    extent = f"{len(members.ids)} of the last {counted(rows[first], 'row')} looked at"
    summary = f"about {percent(round(share, 2))} of predictions since {moment(since, zone)} resemble each other"
    summary += f" and no known class ({extent})"
    if (guess := int(np.bincount(members.guesses + 1).argmax()) - 1) >= 0:
        summary += f"; the model most often takes them for {atlas.classes[guess][:80]}"
    # Its rim is where chance neighbours lie.
    examples = [name for at in typical[: len(typical) * 3 // 4 + 1] if (name := members.ids[at])][:MOST_EXAMPLES]
    finding = Finding("breach", summary, share, (0.0, 0.0), since, examples=tuple(examples))
    return ActiveBreach("novel_class", None, finding, size=share, seen=float(recent.times[-1]))


def _gone_since(trouble: ActiveBreach, seen: Sightings, outliers: Outliers, recent: WindowSummaries) -> float | None:
    """It is over once rows enough to have held 25 members hold five at most."""
    due = np.cumsum(recent["placed"][::-1]) * trouble.size
    span = max(int(np.searchsorted(due, 25)) + 1, 3)
    if span > len(recent) or (start := float(recent.times[-span])) <= trouble.seen or seen.centre is None:
        return None
    since = outliers.points[outliers.times >= start].astype(np.float32)
    return None if len(since) and (since @ seen.centre >= seen.likeness).sum() > due[span - 1] / 5 else start
