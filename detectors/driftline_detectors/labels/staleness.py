"""Notices that labels have stopped while predictions go on."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import tzinfo

from driftline_detectors.finding import Finding, Floats
from driftline_detectors.labels.arrival import LabelFlow
from driftline_detectors.stats.calendar import DAY
from driftline_detectors.wording import counted, duration, moment

_FEWEST_OCCASIONS = 3  # Labels are expected once they have come in this many windows.
_FEWEST_DUE = 30  # They have stopped when this many were due, and the gap is longer than all of these:
_LONGEST_GAPS = 2  # this many times the longest gap so far,
_WINDOWS = 3  # this many windows,
_GAP, _EARLY_GAP = DAY, 3 * DAY  # and a day, or three days until a weekend has been seen,
_WEEKEND_SEEN = 10 * DAY  # which takes this long.


@dataclass
class LabelStaleness:
    occasions: int = 0
    last_label: float = 0
    gap: float = 0
    """Seconds of traffic since the last label. An outage of predictions does not count."""
    gap_rows: float = 0
    longest_gap: float = 0
    stopped: bool = False

    def forget(self) -> None:
        """Labels are no longer expected, until they have come again."""
        self.occasions = 0

    def follow(self, flow: LabelFlow, ends: Floats, zone: tzinfo) -> Iterator[tuple[float, Finding]]:
        """Gives a finding, with its time, while labels are overdue and when they come again."""
        if flow.interrupted:
            self.forget()
        steps = zip(
            *(a.tolist() for a in (flow.starts, ends, flow.rows, flow.per_prediction)), flow.arrived, strict=True
        )
        for start, end, rows, rate, arrived in steps:
            if arrived:
                if self.stopped:
                    yield end, Finding("ok", "labels are coming again")
                else:
                    self.longest_gap = max(self.longest_gap, self.gap)
                self.occasions += 1
                self.last_label, self.gap, self.gap_rows, self.stopped = end, 0, 0, False
            elif rows and self.occasions:
                self.gap, self.gap_rows = self.gap + end - start, self.gap_rows + rows
                least = _GAP if self.last_label - (flow.first_prediction or 0) >= _WEEKEND_SEEN else _EARLY_GAP
                allowed = max(_LONGEST_GAPS * self.longest_gap, least, _WINDOWS * (end - start), flow.patience)
                due, last = self.gap_rows * rate, self.last_label
                if self.occasions >= _FEWEST_OCCASIONS and self.gap >= allowed and due >= _FEWEST_DUE:
                    self.stopped, gap = (
                        True,
                        f"no label has come for {duration(end - last)}, since {moment(last, zone)}",
                    )
                    yield end, Finding("breach", f"{gap}; about {counted(due, 'label')} were due", 0.0, None, last)
