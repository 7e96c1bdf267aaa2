"""Two versions of a model side by side: which two, over what time, and on which rows."""

from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from driftline.config import ModelConfig
from driftline.domain.sources import Source
from driftline.domain.times import DAY, FOREVER, HOUR, SECOND, micros, rfc3339
from driftline.engine.model.reader import RowReader, find_target
from driftline.engine.model.references import References
from driftline.engine.progress import Choice
from driftline.engine.status import SourceStatus, VersionVerdict
from driftline.store.events import EventStore, Span
from driftline_detectors.labels.problems import LabelProblem
from driftline_detectors.metrics.quality import measure_quality
from driftline_detectors.versions.differences import Difference
from driftline_detectors.versions.labels import problem_of_labels
from driftline_detectors.versions.outputs import measure_agreement, measure_outputs
from driftline_detectors.versions.verdict import Design, Served, Verdict, judge_versions, pair
from driftline_detectors.wording import duration

MOST_ROWS = 50_000
_LATELY = 14 * DAY
_AMPLE_OVERLAP = 1000
_NEWS = 0.02
_EVER = (-FOREVER, FOREVER)


class Tenure(NamedTuple):
    version: str
    rows: int
    first: int
    last: int
    appeared: int
    """Its first row in all history. The other figures are of one span."""


@dataclass(frozen=True)
class _Trial:
    """The baseline comes first in each pair."""

    versions: tuple[str, str]
    spans: tuple[Span, Span]
    design: Design


@dataclass(frozen=True)
class _Outcome:
    verdict: Verdict
    reason: str
    tests: list[Difference]
    labelled: tuple[Served, Served]
    paired: bool
    problem: LabelProblem | None = None


class _Standing(NamedTuple):
    question: tuple[Any, ...]
    upto: int
    rows: int
    verdict: VersionVerdict


# A busy model is evaluated every few seconds, and a full sample takes most of one to judge. So within a window a
# verdict stands until enough rows or labels have come to move it.
_standing: WeakKeyDictionary[EventStore, dict[str, _Standing]] = WeakKeyDictionary()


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


def newest_verdict(reader: RowReader, now: int, status: SourceStatus) -> VersionVerdict | None:
    """`status` has what was learned about the model's labels; the settings win over it."""
    mature_after, standing = status.labels_mature_after, _standing.setdefault(reader.events, {})
    question = (now, mature_after, reader.settings, reader.target, status.label_problem)
    last = standing.get(reader.model)
    if last and last.question == question and _arrived_since(reader, last.upto) < _NEWS * last.rows:
        return last.verdict
    span = (now - _LATELY, now)
    if len(_rows(reader, span)) < 2:
        return None
    served = tenures(reader.events, reader.model, span, reader.upto)
    trial = _arrange(reader, _predecessor(reader, served, served[0], span), served[0])
    if reader.settings.labels_mature_after is not None:
        mature_after = micros(reader.settings.labels_mature_after)
    outcome = _judge(reader, trial, status, now, now - (mature_after or 0))
    verdict = VersionVerdict(*trial.versions, outcome.verdict, outcome.reason)
    standing[reader.model] = _Standing(question, reader.upto, sum(tenure.rows for tenure in served), verdict)
    return verdict


def compare_versions(
    events: EventStore,
    model: str,
    settings: ModelConfig,
    choice: Choice,
    status: SourceStatus,
    baseline: str | None,
    candidate: str | None,
    span: Span,
    ripe_before: int = FOREVER,
) -> dict[str, Any]:
    """Labels count only for predictions made before `ripe_before`, since early ones may not be a fair sample."""
    upto = events.newest().get(Source("model", model), 0)
    served = tenures(events, model, span, upto)
    named = {tenure.version: tenure for tenure in served}
    # A rollout job may ask before its version's first row has come, and is to wait rather than fail.
    if absent := [name for name in (candidate, baseline) if name is not None and name not in named]:
        return {"verdict": "too_early", "reason": f"there is no prediction of version {absent[0]!r}"}
    if len(served) < 2:
        return {"verdict": "too_early", "reason": f"needs predictions of two versions, and has {len(served)}"}
    target = find_target(events, model, settings, References.of(events, model, choice).uploaded)
    reader = RowReader(events, model, settings, target, upto)
    new = named[candidate] if candidate else next(tenure for tenure in served if tenure.version != baseline)
    trial = _arrange(reader, named[baseline] if baseline else _predecessor(reader, served, new, span), new)
    outcome = _judge(reader, trial, status, FOREVER, ripe_before)
    outputs = [_sample(reader, *side) for side in zip(trial.versions, trial.spans, strict=True)]
    pairs = pair(*outputs) if trial.design != "switch" else None
    sides = {
        role: _side(reader, trial.versions[at], trial.spans[at], outputs[at], outcome.labelled[at], outcome.problem)
        for at, role in enumerate(("baseline", "candidate"))
    }
    return sides | {
        "verdict": outcome.verdict,
        "reason": outcome.reason,
        "design": "shadow" if pairs or outcome.paired else trial.design,
        "tests": [asdict(test) for test in outcome.tests],
        "agreement": pairs and measure_agreement(pairs[0].rows, pairs[1].rows),
    }


def _arrived_since(reader: RowReader, after: int) -> int:
    predictions = reader.events.arrivals(Source("model", reader.model), after, reader.upto, DAY)
    labels = reader.events.label_arrivals(reader.model, after, reader.upto, DAY)
    return int(sum(predictions["rows"].to_pylist() + labels["rows"].to_pylist()))


def _rows(reader: RowReader, span: Span) -> dict[str, int]:
    if Source("model", reader.model) not in reader.events.newest():
        return {}
    return {row["version"]: row["rows"] for row in reader.events.versions(reader.model, span, reader.upto).to_pylist()}


def _predecessor(reader: RowReader, served: list[Tenure], candidate: Tenure, span: Span) -> Tenure:
    """The busiest other version in the candidate's time and the day before: one retired long ago may have more rows."""
    others = [tenure for tenure in served if tenure != candidate]
    around = (max(span[0], candidate.first - DAY), candidate.last + 1)
    rows = _rows(reader, around) if len(others) > 1 else {}
    return max(others, key=lambda other: (rows.get(other.version, 0), -abs(other.last - candidate.first)))


def _arrange(reader: RowReader, baseline: Tenure, candidate: Tenure) -> _Trial:
    versions = (baseline.version, candidate.version)
    older, newer = sorted((baseline, candidate), key=lambda tenure: tenure.first)
    both = (newer.first, min(older.last, newer.last) + 1)
    rows = _rows(reader, both) if newer.first <= older.last else {}
    # Neither a few stragglers nor the minutes of a rolling restart are a trial.
    enough = min(rows.get(name, 0) for name in versions) >= min(_AMPLE_OVERLAP, min(older.rows, newer.rows) / 20)
    if enough and both[1] - both[0] >= min(HOUR, (newer.last - newer.first) / 10):
        return _Trial(versions, (both, both), "split")
    end = min(older.last + 1, newer.first)
    length = min(end - older.first, newer.last + 1 - newer.first, _LATELY)
    # A batch job's rows may all bear one timestamp; the floor keeps a whole run on each side.
    length = max(length, micros(reader.settings.window))
    before, after = (max(older.first, end - length), end), (newer.first, min(newer.last + 1, newer.first + length))
    return _Trial(versions, (before, after) if older == baseline else (after, before), "switch")


def _sample(reader: RowReader, version: str, span: Span, known_by: int | None = None) -> Served:
    table = reader.events.version_sample(reader.model, version, span, reader.upto, MOST_ROWS, known_by)
    served = Served(reader.rows(table), table["unit"].to_numpy())
    return served if known_by is None else served[np.flatnonzero(served.rows.labelled)]


def _judge(reader: RowReader, trial: _Trial, status: SourceStatus, known_by: int, ripe_before: int) -> _Outcome:
    ripe = [(start, min(end, ripe_before)) for start, end in trial.spans]
    old, new = (_sample(reader, version, span, known_by) for version, span in zip(trial.versions, ripe, strict=True))
    pairs = pair(old, new) if trial.design != "switch" else None
    # The model's status may not know yet: a rollout job can ask before the first evaluation.
    problems = (
        problem_of_labels(_sample(reader, version, span), labelled, reader.target, status.usual_labels)
        for version, span, labelled in zip(trial.versions, ripe, (old, new), strict=True)
        if len(labelled.rows) and reader.target.task != "regression"
    )
    if problem := status.label_problem or next(filter(None, problems), None):
        return _Outcome("too_early", problem.reason, [], (old, new), pairs is not None, problem)
    verdict, reason, tests = judge_versions(*(pairs or (old, new)), "shadow" if pairs else trial.design, reader.target)
    outcome = _Outcome(verdict, reason, tests, (old, new), pairs is not None)
    if not tests and max(end for _, end in trial.spans) > ripe_before + SECOND:
        return replace(outcome, reason=f"{reason}; labels count only for predictions before {rfc3339(ripe_before)}")
    if tests and trial.design == "switch":
        length = duration(max(end - start for start, end in trial.spans) / SECOND)
        return replace(outcome, reason=f"{reason}; over {length} either side of the switch, so traffic may differ too")
    return outcome


def _side(
    reader: RowReader, version: str, span: Span, outputs: Served, labelled: Served, problem: LabelProblem | None
) -> dict[str, Any]:
    quality = measure_quality(labelled.rows, reader.target)
    quality = problem.blank(quality) if problem else quality
    return {
        "version": version,
        "from": rfc3339(span[0]),
        "to": rfc3339(span[1]),
        "predictions": _rows(reader, span).get(version, 0),
        "sampled": len(outputs.rows),
        "labelled": len(labelled.rows),
        "outputs": measure_outputs(outputs.rows),
    } | {part: quality[part] for part in ("metrics", "intervals", "classes")}
