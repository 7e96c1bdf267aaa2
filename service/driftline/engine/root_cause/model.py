"""Explains a model's alert from a bounded sample of its rows."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Any

import numpy as np
import pyarrow as pa

from driftline.domain.episodes import Episode
from driftline.domain.times import DAY, SECOND
from driftline.engine.model.reader import RowReader
from driftline.engine.model.references import Learner
from driftline.engine.model.segment import Segment, rows_of
from driftline.engine.root_cause.events import Cause, event_cause, events_before, lead_time
from driftline.store.events import Span
from driftline_detectors.auxiliary.embedding_index import SAMPLE, EmbeddingIndex
from driftline_detectors.auxiliary.estimator import Estimator
from driftline_detectors.auxiliary.surrogate import FAITHFUL, MATTERS, Surrogate
from driftline_detectors.features.spec import spec_of
from driftline_detectors.finding import Flags, Floats, Measure
from driftline_detectors.root_cause.change import Change, Division, divide, divide_words
from driftline_detectors.root_cause.examples import MOST_EXAMPLES, pick_examples
from driftline_detectors.root_cause.features import contribution, new_bins
from driftline_detectors.root_cause.parts import feature_of, name_of, needs_labels, parts_of
from driftline_detectors.root_cause.skew import evenly_skewed, strengths
from driftline_detectors.root_cause.slices import Slice, find_slice, find_version, holds_change, still_differs
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.stats.change_test import POOL
from driftline_detectors.summaries import Groups
from driftline_detectors.wording import moment, percent

SAMPLE_ROWS = 20_000
_FEWEST_BEFORE = 50
_FEWEST_AFTER = 3
_WORTH_NAMING = 0.2
_ROLLED_OUT = 0.7
_LEADS_BEFORE = 4  # How many lead times of rows show what was usual well before an onset: a day, by default.
_AS_COMMON = 0.8  # New values did not come with a change if they already had this much of their present share.


@dataclass(frozen=True)
class _Case:
    change: Change
    divisions: list[Division]
    versions: Division
    ids: list[str | None]
    rows: Rows
    """All that were read, also those that have no part in the change's figure."""
    since: Flags


@dataclass(frozen=True)
class Explainer:
    reader: RowReader
    learner: Learner
    window: int
    _samples: dict[Any, tuple[pa.Table | None, int]] = field(default_factory=dict)

    def explain(self, episode: Episode, segments: list[Segment], until: int) -> tuple[list[Cause], list[str]]:
        """The causes, likeliest first, and the ids of example rows."""
        reader, zone = self.reader, self.reader.settings.zone
        segment = next((segment for segment in segments if segment.name == episode.finding.scope), segments[0])
        events = events_before(reader.events, episode, reader.model, self.window)
        deploy = event_cause(events, episode, zone, [reader.model])
        if (measure := episode.finding.measure) and measure[0][0] in ("far", "region", "unplaced"):
            return deploy, self._embedded_examples(episode, measure, segment, segments, until)
        if not (case := self._case(episode, segment, segments, until)):
            return deploy, list(episode.finding.examples)
        change, own = case.change, feature_of(episode.finding.measure)
        others = [division for division in case.divisions if division.name != own]
        if surrogate := episode.check == "model_change" and self.learner.auxiliary.fit_of(segment, Surrogate):
            # Any two models differ more in some ranges of their inputs than in others.
            others = [division for division in others if surrogate.importance.get(division.name, 0) < MATTERS]
        counted = change.kind == "count"  # Neither a version nor a mix explains how many rows there are.
        version = None if counted else find_version(change, case.versions)
        suspects = [] if counted else [d for d in others if not self._was_new_already(d, change, episode, segment)]
        features = _features(change, suspects, 0.5 if own else _WORTH_NAMING)
        # Any range of a feature whose own mix has moved would seem to hold the change.
        moved = {cause["name"] for cause in features}
        if episode.check == "estimated_performance":
            others = []  # It is worked out from the inputs, so it always moves more in some range of one.
        place = version or _slice(change, [division for division in others if division.name not in moved])
        if place and not version and self._only_shows_a_skew(place, case, episode.finding.measure, segment):
            place = None
        as_of = moment(until / SECOND, zone)
        causes = [_concentrated("version" if version else "slice", place, change, episode, as_of)] if place else []
        causes += [] if version else _rollout(case, events, segment, zone)
        if own:
            evenly = "" if place else ", and no one slice of the rows holds it"
            detail = f"the change is in these values themselves{evenly}{self._weight(segment, own)}"
            itself = {"kind": "feature", "name": own, "detail": detail}
            causes += [*deploy, itself, *features]
        else:
            causes += [*features, *deploy]
        among: Flags = np.array([name is not None for name in case.ids]) & (place.members if place else True)
        examples = (case.ids[row] or "" for row in pick_examples(change, case.divisions, among).tolist())
        return causes, list(dict.fromkeys(examples))

    def _was_new_already(self, division: Division, change: Change, episode: Episode, segment: Segment) -> bool:
        """Values that the reference lacks get the blame for any change, which is wrong if they came long before it."""
        new = new_bins(change, division)
        if (share := new[division.codes[change.after]].mean()) < _WORTH_NAMING:
            return False
        lead = lead_time(self.window)
        span = (episode.started_at - (1 + _LEADS_BEFORE) * lead, episode.started_at - lead)
        table = segment.sliced(self._sample(span, None)[0])
        if table is None or table.num_rows < _FEWEST_BEFORE:
            return False
        columns = [name for name in table.column_names if name.partition(":")[2] in ("", division.name)]
        feature = self.reader.rows(table.select(columns)).features.get(division.name)
        return bool(new[division.bins_of(feature, table.num_rows)].mean() >= _AS_COMMON * share)

    def _only_shows_a_skew(self, place: Slice, case: _Case, measure: Measure | None, segment: Segment) -> bool:
        """Whether the same change to every row's output would have made this slice stand out as it does."""
        rows, since = case.rows, case.since
        if measure is None or feature_of(measure) in rows.features:
            return False
        strength, members = strengths(rows, measure), place.members_among(rows)
        scored = ~np.isnan(strength)
        if not ((scored & since).any() and (scored & ~since).any()):
            return False
        if holds_change(Change(since[scored], strength[scored], "mean"), members[scored]):
            return False
        values, usable = self._parts(evenly_skewed(rows, since, strength), measure, segment, since)
        if not (usable & ~since).any():
            return False
        return not still_differs(case.change, place, Change.of(since, values, usable), members[usable])

    def _weight(self, segment: Segment, feature: str) -> str:
        surrogate = self.learner.auxiliary.fit_of(segment, Surrogate)
        if not surrogate or surrogate.fidelity < FAITHFUL or feature not in surrogate.importance:
            return ""
        share = round(surrogate.importance[feature], 2)
        return (
            f"; it is {percent(share)} of what drives the model" if share >= MATTERS else "; the model hardly uses it"
        )

    def _embedded_examples(
        self, episode: Episode, measure: Measure, segment: Segment, segments: list[Segment], until: int
    ) -> list[str]:
        span, atlas = (episode.started_at, until), self.learner.auxiliary.fit_of(segment, EmbeddingIndex)
        table = self.reader.sample(span, None, self.reader.thinning(span, SAMPLE))
        if table is None or atlas is None or (episode.finding.observed or 0) < (episode.finding.expected or (0,))[0]:
            return []
        table = rows_of(table, segment, segments)
        rows = self.reader.rows(table).embedded(self.reader.embeddings(table["seq"].to_numpy(), width=atlas.width))
        places = atlas.place(rows)
        showing = atlas.count(rows, places, Groups(np.arange(len(rows)), len(rows)))[measure[0]] > 0
        order = np.argsort(-np.nan_to_num(places.distance), kind="stable")
        return [name for name in table["id"].take(order[showing[order]]).to_pylist() if name][:MOST_EXAMPLES]

    def _parts(self, rows: Rows, measure: Measure, segment: Segment, since: Flags) -> tuple[Floats, Flags]:
        kinds: dict[str, type[Estimator | Surrogate]] = {"expected": Estimator, "departed": Surrogate}
        if fit := measure[0][0] in kinds and self.learner.auxiliary.fit_of(segment, kinds[measure[0][0]]):
            return (values := fit.parts(rows)), ~np.isnan(values)
        return parts_of(rows, measure, self.reader.target, segment.schema, since)

    def _case(self, episode: Episode, segment: Segment, segments: list[Segment], until: int) -> _Case | None:
        measure, span = episode.finding.measure, (episode.started_at, until)
        counted = episode.subject == "volume" and episode.check in ("seasonal_anomaly", "limit")
        if measure is None and not counted:
            return None
        labels = measure is not None and needs_labels(measure)
        after, thinned = self._sample(span, until if labels else None)
        for before, thinned_before in self._baselines(span, segment, counted, labels):
            if after is None or before is None:
                continue
            own = after if counted or episode.check == "limit" else rows_of(after, segment, segments)
            table = pa.concat_tables([before, own], promote_options="default")
            rows, since = self.reader.rows(table), np.arange(table.num_rows) >= before.num_rows
            if measure is None:
                change, usable = Change(since, np.zeros(len(rows)), "count", thinned / thinned_before), since | True
            else:
                values, usable = self._parts(rows, measure, segment, since)
                usable = usable & ~self._left_the_pool(rows, since & usable)
                change = Change.of(since, values, usable)
            if (~change.after).sum() >= _FEWEST_BEFORE and change.after.sum() >= _FEWEST_AFTER:
                table = table.filter(usable)
                versions = divide_words("version", Categorical.of(table["version"].to_pylist()))
                divisions = self._divisions(rows[usable], segment, change)
                return _Case(change, divisions, versions, table["id"].to_pylist(), rows, since)
        return None

    def _left_the_pool(self, rows: Rows, since: Flags) -> Flags:
        """The figures of a long alert are of its newest windows, and those of its causes must agree with them."""
        windows = rows.times // (self.window / SECOND)
        oldest = np.unique(windows[since])[-POOL:].min(initial=np.inf)
        return np.asarray(since & (windows < oldest))

    def _baselines(
        self, span: Span, segment: Segment, counted: bool, labels: bool
    ) -> Iterator[tuple[pa.Table | None, int]]:
        """What to compare with, best first: for volume the same hours of an earlier day, or else the reference."""
        start, end = span
        if counted:
            weeks = -(-(end - start) // (7 * DAY))
            backs = [back for back in (7 * DAY * weeks, DAY) if back >= end - start]
            yield from (self._sample((start - back, end - back), None) for back in backs)
            return
        if segment.name not in self._samples:
            self._samples[segment.name] = (self.learner.reference_sample(segment, SAMPLE_ROWS), 1)
        yield self._samples[segment.name]
        earlier, _ = self._sample((start - max(14 * DAY, 30 * self.window), start), end if labels else None)
        yield segment.sliced(earlier), 1

    def _sample(self, span: Span, known_by: int | None) -> tuple[pa.Table | None, int]:
        """Rows, and one in how many they are. Alerts that began together read theirs once."""
        if (span, known_by) not in self._samples:
            if len(self._samples) > 16:
                self._samples.clear()
            every = self.reader.thinning(span, SAMPLE_ROWS)
            self._samples[span, known_by] = (self.reader.sample(span, known_by, every), every)
        return self._samples[span, known_by]

    def _divisions(self, rows: Rows, segment: Segment, change: Change) -> list[Division]:
        settings, divisions = self.reader.settings, []
        for name, feature in rows.features.items():
            kind = settings.features[name].kind if name in settings.features else None
            shape = segment.schema.specs.get(name) or spec_of(feature, rows.times, settings.zone, kind)
            # Rows since a change are all from a few hours, so a feature that tells the time would explain anything.
            if shape.watched and not shape.clocks:
                divisions.append(divide(name, feature, bool(shape.bounds), ~change.after))
        return divisions


def _slice(change: Change, divisions: list[Division]) -> Slice | None:
    """A range of a broken feature only describes the damage. Where it was done says more, so that is tried first."""
    steady = [division for division in divisions if change.kind == "count" or not division.has_shifted(change.after)]
    return find_slice(change, steady) or (find_slice(change, divisions) if len(steady) < len(divisions) else None)


def _concentrated(kind: str, found: Slice, change: Change, episode: Episode, as_of: str) -> Cause:
    inside = f"in this {percent(found.share)} of rows, {name_of(episode.finding.measure)} {change.went(*found.inside)}"
    detail = f"{inside}; in the rest it {change.went(*found.outside)} (as of {as_of})"
    return {"kind": kind, "name": found.name, "detail": detail}


def _rollout(case: _Case, events: list[dict[str, Any]], segment: Segment, zone: tzinfo) -> list[Cause]:
    """A version that took over at the onset has no other beside it to differ from."""
    if segment.version:
        return [{"kind": "version", "name": segment.version, "detail": "its rows differ from its own reference"}]
    versions, after = case.versions, case.change.after
    for at, name in enumerate(versions.categories or []):
        first = next((e["timestamp"] for e in events if e["kind"] == "version" and e["text"] == name), None)
        share = float((versions.codes[after] == at).mean())
        if first is not None and share >= _ROLLED_OUT and not (versions.codes[~after] == at).any():
            detail = f"first seen at {moment(first / SECOND, zone)}, and has made {percent(share)} of predictions since"
            return [{"kind": "version", "name": name, "detail": detail}]
    return []


def _features(change: Change, divisions: list[Division], least: float) -> list[Cause]:
    found = [part for division in divisions if (part := contribution(change, division)) and part.share >= least]
    causes = []
    for part in sorted(found, key=lambda part: -part.share)[:3]:
        mix = f"{part.condition} went from {percent(part.before)} to {percent(part.after)} of rows"
        rest = f"; the rest is a change in what happens to rows of the same {part.feature}" if part.share < 0.9 else ""
        detail = f"who arrives has changed: {mix}, which accounts for about {percent(round(part.share, 2))} of it{rest}"
        causes.append({"kind": "feature", "name": part.feature, "detail": detail, "share": round(part.share, 2)})
    return causes
