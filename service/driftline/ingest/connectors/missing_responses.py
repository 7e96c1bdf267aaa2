"""Notices when KServe logs a model's requests but not its responses, so that its calls never become predictions."""

from collections.abc import Sequence

from driftline.domain.times import MINUTE, SECOND
from driftline.ingest.connectors.kserve import CallCount
from driftline_detectors.finding import Finding
from driftline_detectors.wording import percent

_FEWEST_CALLS = 20  # so that a few failed test calls page nobody
_SHORTEST_SPAN = 10 * MINUTE  # nor does a minute of failures during a rollout
_FIRES_ABOVE = 0.5  # the share of calls without a response
_RESOLVES_BELOW = 0.25  # lower, so that a share near the threshold does not make the alert flap


def newest_calls(minutes: Sequence[CallCount]) -> Sequence[CallCount]:
    """The fewest of the latest minutes, oldest first, that are enough to evaluate; none if all are too few."""
    calls = 0
    for start in reversed(range(len(minutes))):
        calls += minutes[start].answered + minutes[start].unanswered
        if calls >= _FEWEST_CALLS and minutes[-1].minute - minutes[start].minute >= _SHORTEST_SPAN:
            return minutes[start:]
    return []


def evaluate_responses(minutes: Sequence[CallCount]) -> Finding:
    unanswered = sum(count.unanswered for count in minutes)
    calls = unanswered + sum(count.answered for count in minutes)
    share = unanswered / calls
    if share < _RESOLVES_BELOW:
        return Finding("ok", f"responses are logged again, for {percent(1 - share)} of the last {calls:,} requests")
    if share <= _FIRES_ABOVE:
        return Finding("unknown", "responses are missing for some requests")
    summary = (
        f"responses are missing for {unanswered:,} of the last {calls:,} requests that KServe logged, so those are "
        "not monitored; KServe logs none with a batcher, with the logger's mode set to request, or when a call fails"
    )
    since = next(count.minute for count in minutes if count.unanswered)
    return Finding("breach", summary, share, (0, _FIRES_ABOVE), since / SECOND)
