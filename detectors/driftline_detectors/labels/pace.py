"""Holds windows back from counting as mature while their labels are slower than usual, or have stalled."""

import math
from dataclasses import dataclass, field

import numpy as np

from driftline_detectors.finding import Flags, Floats
from driftline_detectors.summaries import Column, WindowSummaries

_DELAY_OFFSET = 3600  # Seconds added to each delay, so that a change of a few minutes is no change of pace.
_MEMORY = 1 / 8  # A kind's recent labels are those of this share of the wait,
_FEWEST_RECENT = 20  # and at least this many.
_LUCK = 1.0  # Their mean log delay is above the usual one by up to this, over the root of their number, by chance.
_FORESIGHT = 1.5  # The slowest labels of a slowed pipeline are not in yet, so the wait grows by this power of the pace.
_STALLED = 15  # A kind has stalled when this many were due and none came. Its labels then get one more wait,
_GIVEN_UP = 2  # until none has come for this many waits.


@dataclass
class LabelPace:
    recent: WindowSummaries = field(default_factory=WindowSummaries)
    """For each kind, four rows: its recent labels, their log delays, when one last came, and those due since."""
    last_label: float = -math.inf
    mature_until: float = -math.inf

    def follow(
        self, starts: Floats, waits: Floats, kinds: list[Column], ages: Floats, new: Floats, usual: Floats, slow: Floats
    ) -> tuple[Floats, Flags]:
        """For each step, the start of the newest window that is mature, and whether a kind of label has stalled.

        `new` counts each step's labels by age and kind, `usual` all labels so far, and `slow` is each kind's own wait.
        """
        until, longest = starts - waits, np.maximum(waits, slow.max(axis=1))
        paced = np.flatnonzero((longest > 0) & (longest < math.inf))
        stalls = np.zeros(len(starts), bool)
        if not len(paced):
            return until, stalls
        logs, counts, totals = (
            np.log(ages + _DELAY_OFFSET),
            np.maximum(new.sum(axis=1), 0),
            np.maximum(usual.sum(axis=1), 1),
        )
        new_logs, usual_logs = logs @ new * (counts > 0), logs @ usual / totals
        state = self.recent.take(kinds) if len(self.recent) else np.zeros((4, len(kinds)))
        labels, delays, seen, missed = state
        for step in paced.tolist():
            now, wait, count = float(starts[step]), float(longest[step]), counts[step]
            if count.any():
                fading = math.exp((self.last_label - now) / (_MEMORY * wait))
                state[:2] *= np.maximum(fading, _FEWEST_RECENT / np.maximum(labels + count, _FEWEST_RECENT))
                state[:2] += count, new_logs[step]
                missed += count.max() * totals[step] / totals[step].max()
                self.last_label, seen[count > 0], missed[count > 0] = now, now, 0
            stalled = (missed >= _STALLED) & (now - seen <= _GIVEN_UP * wait)
            extra, stalls[step] = stalled * np.minimum(now - seen, wait), stalled.any()
            if not waits[step]:  # Labels that were fair at once stop being so when one kind of them stalls.
                until[step] -= (stalled * slow[step] + extra).max()
                continue
            known = np.maximum(labels, 1)
            slowed = np.maximum(delays / known - usual_logs[step] - _LUCK / np.sqrt(known), 0)
            needed = slow[step] * np.exp(_FORESIGHT * slowed) + extra
            reached = min(now - float(needed.max()), self.last_label - wait)
            until[step] = self.mature_until = min(now - wait, max(self.mature_until, reached))
        self.recent = WindowSummaries(np.arange(4.0), kinds, state)
        return until, stalls
