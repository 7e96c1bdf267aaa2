"""Two versions of a model side by side: which two, over what time, and with what verdict."""

import hashlib
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from driftline.domain.sources import Source
from driftline.domain.times import DAY, FOREVER, HOUR, SECOND, micros, rfc3339
from driftline.engine.model.reader import RowReader
from driftline.engine.status import SourceStatus, VersionVerdict
from driftline.store.events import EventStore, Span
from driftline_detectors.labels.problems import LabelProblem
from driftline_detectors.versions import Design, Difference, Served, Verdict, pair, problem_of_labels, verdict_on
from driftline_detectors.wording import duration

MOST_ROWS = 50_000
"""Of each version, in a sample."""
_LATELY = 14 * DAY  # The status compares the versions that served within this time.
_NEWS = 0.02  # Within a window, a verdict stands until its rows have grown by this share.
# Neither a few stragglers nor the minutes of a rolling restart are a trial. While both served, each version must have
_AMPLE_OVERLAP = 1000  # this many rows,
_TRIAL_ROWS = 0.05  # or this share of the smaller one's rows;
_TRIAL_TIME = 0.1  # and that must have lasted an hour, or this share of the newer one's time.
_EVER = (-FOREVER, FOREVER)


class Tenure(NamedTuple):
    version: str
    rows: int
    first: int
    last: int
    appeared: int
    """Its first row in all history. The other fields are of one span."""


@dataclass(frozen=True)
class Trial:
    """The baseline comes first in each pair."""

    versions: tuple[str, str]
    spans: tuple[Span, Span]
    design: Design


@dataclass(frozen=True)
class Outcome:
    verdict: Verdict
    reason: str
    tests: list[Difference]
    labelled: tuple[Served, Served]
    paired: bool
    problem: LabelProblem | None = None


def tenures(events: EventStore, model: str, span: Span, upto: int = FOREVER) -> list[Tenure]:
    """The versions that served in a span, from the last to appear in all history."""
    if Source("model", model) not in events.newest() or not (served := events.versions(model, span, upto).to_pylist()):
        return []
    ever = served if span == _EVER else events.versions(model, _EVER, upto).to_pylist()
    appeared = {row["version"]: row["first"] for row in ever}
    order = {name: place for place, name in enumerate(appeared)}
    # The event that marks a version's first row is still there when retention has removed the row.
    for event in events.events(_EVER, model).to_pylist():
        if (event["kind"], event["model"]) == ("version", model):
            appeared[event["text"]] = min(event["timestamp"], appeared.get(event["text"], FOREVER))
    found = [Tenure(**row, appeared=appeared.get(row["version"], row["first"])) for row in served]
    return sorted(found, key=lambda tenure: (-tenure.appeared, order.get(tenure.version, len(order))))


def newest_verdict(
    reader: RowReader, now: int, status: SourceStatus, previous: VersionVerdict | None = None
) -> VersionVerdict | None:
    """`status` has what was learned about the model's labels.

    A busy model is evaluated every few seconds, and a full sample takes most of a second to test. So the `previous`
    verdict is given again unless something has happened that could move it.
    """
    if not reader.events.has_several_versions(reader.model):
        return None
    wait, span = label_wait(reader, status), (now - _LATELY, now)
    given = (now, wait, reader.settings, reader.target, status.label_problem)
    inputs = hashlib.sha256(repr(given).encode()).hexdigest()
    if previous and previous.inputs == inputs and _arrived_since(reader, previous.upto) < _NEWS * previous.rows:
        return previous
    if len(rows_by_version(reader, span)) < 2:
        return None
    served = tenures(reader.events, reader.model, span, reader.upto)
    trial = arrange(reader, predecessor(reader, served, served[0], span), served[0])
    outcome, rows = run_trial(reader, trial, status, now, now - wait), sum(tenure.rows for tenure in served)
    return VersionVerdict(*trial.versions, outcome.verdict, outcome.reason, inputs, reader.upto, rows)


def label_wait(reader: RowReader, status: SourceStatus) -> int:
    """How long labels take to become a fair sample: as configured, or else as learned."""
    configured = reader.settings.labels_mature_after
    return status.labels_mature_after or 0 if configured is None else micros(configured)


def _arrived_since(reader: RowReader, after: int) -> int:
    predictions = reader.events.arrivals(Source("model", reader.model), after, reader.upto, DAY)
    labels = reader.events.label_arrivals(reader.model, after, reader.upto, DAY)
    return int(sum(predictions["rows"].to_pylist() + labels["rows"].to_pylist()))


def rows_by_version(reader: RowReader, span: Span) -> dict[str, int]:
    return {row["version"]: row["rows"] for row in reader.events.versions(reader.model, span, reader.upto).to_pylist()}


def predecessor(reader: RowReader, served: list[Tenure], candidate: Tenure, span: Span) -> Tenure:
    """The busiest other version in the candidate's time and the day before: one retired long ago may have more rows."""
    others = [tenure for tenure in served if tenure != candidate]
    around = (max(span[0], candidate.first - DAY), candidate.last + 1)
    rows = rows_by_version(reader, around) if len(others) > 1 else {}
    return max(others, key=lambda other: (rows.get(other.version, 0), -abs(other.last - candidate.first)))


def arrange(reader: RowReader, baseline: Tenure, candidate: Tenure) -> Trial:
    versions = (baseline.version, candidate.version)
    older, newer = sorted((baseline, candidate), key=lambda tenure: tenure.first)
    both = (newer.first, min(older.last, newer.last) + 1)
    rows = rows_by_version(reader, both) if newer.first <= older.last else {}
    fewest = min(_AMPLE_OVERLAP, min(older.rows, newer.rows) * _TRIAL_ROWS)
    shortest = min(HOUR, (newer.last - newer.first) * _TRIAL_TIME)
    if min(rows.get(name, 0) for name in versions) >= fewest and both[1] - both[0] >= shortest:
        return Trial(versions, (both, both), "split")
    end = min(older.last + 1, newer.first)
    length = min(end - older.first, newer.last + 1 - newer.first, _LATELY)
    # A batch job's rows may all bear one timestamp; the floor keeps a whole run on each side.
    length = max(length, micros(reader.settings.window))
    before, after = (max(older.first, end - length), end), (newer.first, min(newer.last + 1, newer.first + length))
    return Trial(versions, (before, after) if older == baseline else (after, before), "switch")


def sample_of(reader: RowReader, version: str, span: Span, known_by: int | None = None) -> Served:
    table = reader.events.version_sample(reader.model, version, span, reader.upto, MOST_ROWS, known_by)
    served = Served(reader.rows(table), table["unit"].to_numpy())
    return served if known_by is None else served[np.flatnonzero(served.rows.labelled)]


def run_trial(reader: RowReader, trial: Trial, status: SourceStatus, known_by: int, ripe_before: int) -> Outcome:
    """Labels count only for predictions made before `ripe_before`, since early ones may not be a fair sample."""
    ripe = [(start, min(end, ripe_before)) for start, end in trial.spans]
    old, new = (sample_of(reader, version, span, known_by) for version, span in zip(trial.versions, ripe, strict=True))
    pairs = pair(old, new) if trial.design != "switch" else None
    # The model's status may not know yet: a rollout job can ask before the first evaluation.
    problems = (
        problem_of_labels(sample_of(reader, version, span), labelled, reader.target, status.usual_labels)
        for version, span, labelled in zip(trial.versions, ripe, (old, new), strict=True)
        if len(labelled.rows) and reader.target.kind.has_classes
    )
    if problem := status.label_problem or next(filter(None, problems), None):
        return Outcome("too_early", problem.reason, [], (old, new), pairs is not None, problem)
    verdict, reason, tests = verdict_on(*(pairs or (old, new)), "shadow" if pairs else trial.design, reader.target)
    if not tests and max(end for _, end in trial.spans) > ripe_before + SECOND:
        reason += f"; labels count only for predictions before {rfc3339(ripe_before)}"
    if tests and trial.design == "switch":
        length = duration(max(end - start for start, end in trial.spans) / SECOND)
        reason += f"; over {length} either side of the switch, so traffic may differ too"
    return Outcome(verdict, reason, tests, (old, new), pairs is not None)
