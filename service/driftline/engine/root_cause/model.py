"""Explains a model's alert from a bounded sample of its rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import tzinfo
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from driftline.domain.episodes import Episode
from driftline.domain.times import DAY, SECOND
from driftline.engine.model.auxiliary import KINDS
from driftline.engine.model.learner import Learner
from driftline.engine.model.reader import RowReader
from driftline.engine.model.segment import Segment, rows_of
from driftline.engine.root_cause.events import Cause, event_cause, events_before, lead_time
from driftline.store.events import Span
from driftline_detectors.auxiliary.base import AuxiliaryModel
from driftline_detectors.auxiliary.embedding_index import SAMPLE, EmbeddingIndex
from driftline_detectors.auxiliary.surrogate import FAITHFUL, MATTERS, Surrogate
from driftline_detectors.checks import CHECKS
from driftline_detectors.features.spec import spec_of
from driftline_detectors.finding import Flags, Floats, Measure
from driftline_detectors.metrics import family
from driftline_detectors.root_cause.change import MOST_EXAMPLES, BinnedFeature, MetricChange, mix_effect
from driftline_detectors.root_cause.parts import features_of, name_of, needs_labels, parts_of, value_of
from driftline_detectors.root_cause.slices import find_slice, find_version, is_skew
from driftline_detectors.rows import Categorical, Rows
from driftline_detectors.stats.lookback import LOOKBACK
from driftline_detectors.wording import moment, percent

_SAMPLE_ROWS, _SAMPLES_KEPT = 20_000, 16
_FALLBACK_TIME, _FALLBACK_WINDOWS = 14 * DAY, 30  # Where the reference will not do, the longer of these is the past.
_FEWEST_BEFORE, _FEWEST_AFTER = 50, 3  # Rows that it takes to look for a cause.
_WORTH_NAMING = 0.2  # A feature is named if its mix explains this share of the change,
_WORTH_NAMING_BESIDE = 0.5  # or this share, if the alert is about another feature.
_MOST_FEATURES = 3
_ROLLED_OUT = 0.7  # A new version with this share of the rows has taken over.
_LEADS_BEFORE = 4  # How many lead times of rows show what was usual well before an onset: a day, by default.
_AS_COMMON = 0.8  # New values did not come with a change if they already had this much of their present share.

Sample = tuple[pa.Table | None, int]
"""Rows, and one in how many they are."""


@dataclass(frozen=True)
class _Compared:
    change: MetricChange
    features: list[BinnedFeature]
    versions: BinnedFeature
    ids: pa.ChunkedArray
    rows: Rows
    """All that were read, also those that have no part in the metric."""
    since: Flags


class Explainer:
    """Make one for each evaluation: it keeps the rows that it has read, for other alerts that began with the first."""

    def __init__(self, reader: RowReader, learner: Learner, window: int) -> None:
        self.reader, self.learner, self.window = reader, learner, window
        self._samples: dict[object, Sample] = {}

    def explain(self, episode: Episode, segments: list[Segment], until: int) -> tuple[list[Cause], list[str]]:
        """The causes, likeliest first, and the ids of example rows."""
        reader, zone = self.reader, self.reader.settings.zone
        segment = next((segment for segment in segments if segment.name == episode.finding.scope), segments[0])
        events = events_before(reader.events, episode, reader.model, self.window)
        deploy = event_cause(events, episode, zone, [reader.model])
        if (measure := episode.finding.measure) and measure[0][0] in EmbeddingIndex.measures:
            return deploy, self._embedded_examples(episode, measure, segment, segments, until)
        if not (case := self._compare(episode, segment, segments, until)):
            return deploy, list(episode.finding.examples)
        change, own, auxiliary = case.change, features_of(measure), self._auxiliary(segment, measure)
        others = [f for f in case.features if f.name not in own and (not auxiliary or auxiliary.can_blame(f.name))]
        counted = change.kind == "count"  # Neither a version nor a mix explains how many rows there are.
        version = None if counted else find_version(change, case.versions)
        suspects = [] if counted else [f for f in others if not self._was_new_already(f, change, episode, segment)]
        mixes = _mix_causes(change, suspects, _WORTH_NAMING_BESIDE if own else _WORTH_NAMING)
        # Any range of a feature whose own mix has moved would seem to hold the change.
        unmoved = [feature for feature in others if all(feature.name != cause["name"] for cause in mixes)]
        place = version or (find_slice(change, unmoved) if not auxiliary or auxiliary.sliceable else None)
        if place and not version and measure and case.rows.features.keys().isdisjoint(own):
            parts = partial(self._parts, measure=measure, segment=segment, since=case.since)
            place = None if is_skew(place, change, case.rows, case.since, measure[0][-1], parts) else place
        causes: list[Cause] = []
        if place:
            inside = f"in this {percent(place.share)} of rows, {name_of(measure)} {change.describe(*place.inside)}"
            rest = f"in the rest it {change.describe(*place.outside)} (as of {moment(until / SECOND, zone)})"
            causes = [{"kind": "version" if version else "slice", "name": place.name, "detail": f"{inside}; {rest}"}]
        causes += [] if version else _rollout(case, events, segment, zone)
        if own and measure:
            value = value_of(case.rows, measure, case.since)
            what = f"how {' and '.join(own)} are combined" if len(own) > 1 else "these values themselves"
            what += f" (the commonest is now {value})" * bool(value)
            detail = f"the change is in {what}" + ("" if place else ", and no one slice of the rows holds it")
            named = [{"kind": "feature", "name": n, "detail": detail + self._importance(segment, n)} for n in own]
            causes += [*deploy, *named, *mixes]
        else:
            causes += [*mixes, *deploy]
        among = case.ids.is_valid().to_numpy() & (place.members if place else True)
        return causes, list(dict.fromkeys(case.ids.take(change.examples(case.features, among)).to_pylist()))

    def _was_new_already(self, binned: BinnedFeature, change: MetricChange, episode: Episode, segment: Segment) -> bool:
        """Values that the reference lacks get the blame for any change, which is wrong if they came long before it."""
        new = change.new_bins(binned)
        if (share := new[binned.codes[change.after]].mean()) < _WORTH_NAMING:
            return False
        lead = lead_time(self.window)
        span = (episode.started_at - (1 + _LEADS_BEFORE) * lead, episode.started_at - lead)
        table = segment.sliced(self._sample(span)[0])
        if table is None or table.num_rows < _FEWEST_BEFORE:
            return False
        columns = [name for name in table.column_names if name.partition(":")[2] in ("", binned.name)]
        feature = self.reader.rows(table.select(columns)).features.get(binned.name)
        return bool(new[binned.bins_of(feature, table.num_rows)].mean() >= _AS_COMMON * share)

    def _importance(self, segment: Segment, feature: str) -> str:
        surrogate = self.learner.auxiliary.fit_of(segment, Surrogate)
        if not surrogate or surrogate.fidelity < FAITHFUL or feature not in surrogate.importance:
            return ""
        share = round(surrogate.importance[feature], 2)
        return "; the model hardly uses it" if share < MATTERS else f"; it is {percent(share)} of what drives the model"

    def _embedded_examples(
        self, episode: Episode, measure: Measure, segment: Segment, segments: list[Segment], until: int
    ) -> list[str]:
        span, index = (episode.started_at, until), self.learner.auxiliary.fit_of(segment, EmbeddingIndex)
        table = self.reader.sample(span, None, self.reader.thinning(span, SAMPLE))
        if table is None or index is None or (episode.finding.observed or 0) < (episode.finding.expected or (0,))[0]:
            return []
        table = rows_of(table, segment, segments)
        rows = self.reader.rows(table).embedded(self.reader.embeddings(table["seq"].to_numpy(), width=index.width))
        order = np.argsort(-np.nan_to_num(index.place(rows).distance), kind="stable")
        showing = index.parts(rows, measure[0]) > 0
        return [name for name in table["id"].take(order[showing[order]]).to_pylist() if name][:MOST_EXAMPLES]

    def _auxiliary(self, segment: Segment, measure: Measure | None) -> AuxiliaryModel | None:
        """The auxiliary model whose sums were measured, if any."""
        kind = next((kind for kind in KINDS if measure and measure[0][0] in kind.measures), None)
        return self.learner.auxiliary.fit_of(segment, kind) if kind else None

    def _parts(self, rows: Rows, measure: Measure, segment: Segment, since: Flags) -> tuple[Floats, Flags]:
        if auxiliary := self._auxiliary(segment, measure):
            return (values := auxiliary.parts(rows, measure[0])), ~np.isnan(values)
        return parts_of(rows, measure, self.reader.target, segment.schema, since)

    def _compare(self, episode: Episode, segment: Segment, segments: list[Segment], until: int) -> _Compared | None:
        # The values in a cause must agree with the alert's own, and so rest on the same rows.
        measure, first = episode.finding.measure, episode.finding.measured_from
        span = (episode.started_at if first is None else round(first * SECOND), until)
        check, of_traffic = CHECKS[episode.check], any(episode.subject == metric.name for metric in family("traffic"))
        counted = of_traffic and (check.configured or check.family == "traffic") and not check.outage
        if measure is None and not counted:
            return None
        known_by = until if measure and needs_labels(measure) else None
        after, thinned = self._sample(span, known_by)
        if after is None:
            return None
        # Traffic, and checks whose thresholds the owner sets, are measured on the rows of all versions.
        own = after if counted or check.configured else rows_of(after, segment, segments)
        baselines = self._same_hours_before(span) if counted else self._baselines(span[0], segment, known_by)
        for before, thinned_before in baselines:
            if before is None:
                continue
            table = pa.concat_tables([before, own], promote_options="default")
            rows, since = self.reader.rows(table), np.arange(table.num_rows) >= before.num_rows
            if measure is None:
                change = MetricChange(since, np.zeros(len(rows)), "count", thinned / thinned_before)
                usable = np.ones(len(rows), bool)
            else:
                values, usable = self._parts(rows, measure, segment, since)
                # A long alert quotes its newest windows, and the values in its causes must agree with it.
                windows = rows.times // (self.window / SECOND)
                oldest = np.unique(windows[since & usable])[-LOOKBACK:].min(initial=np.inf)
                usable = usable & ~(since & (windows < oldest))
                change = MetricChange.of(since, values, usable)
            if (~change.after).sum() >= _FEWEST_BEFORE and change.after.sum() >= _FEWEST_AFTER:
                table = table.select(["id", "version"]).filter(usable)
                names = table["version"].combine_chunks().dictionary_encode()
                versions = Categorical(names.indices.fill_null(-1).to_numpy(), names.dictionary.to_pylist())
                features = self._binned(rows if usable.all() else rows[np.flatnonzero(usable)], segment, change)
                return _Compared(
                    change, features, BinnedFeature.of_categories("version", versions), table["id"], rows, since
                )
        return None

    def _sample(self, span: Span, labels_known_by: int | None = None) -> Sample:
        if (key := (span, labels_known_by)) not in self._samples:
            if len(self._samples) > _SAMPLES_KEPT:
                self._samples.clear()
            every = self.reader.thinning(span, _SAMPLE_ROWS)
            self._samples[key] = self.reader.sample(span, labels_known_by, every), every
        return self._samples[key]

    def _same_hours_before(self, span: Span) -> Iterator[Sample]:
        """What to compare a count of rows with, best first: an earlier week, or the day before."""
        start, end = span
        for back in (7 * DAY * -(-(end - start) // (7 * DAY)), DAY):
            if back >= end - start:
                yield self._sample((start - back, end - back))

    def _baselines(self, onset: int, segment: Segment, labels_known_by: int | None) -> Iterator[Sample]:
        """What to compare any other metric with, best first: the reference, or the rows before the onset."""
        if segment.name not in self._samples:
            self._samples[segment.name] = self.learner.reference_sample(segment, _SAMPLE_ROWS), 1
        yield self._samples[segment.name]
        start = onset - max(_FALLBACK_TIME, _FALLBACK_WINDOWS * self.window)
        yield segment.sliced(self._sample((start, onset), labels_known_by)[0]), 1

    def _binned(self, rows: Rows, segment: Segment, change: MetricChange) -> list[BinnedFeature]:
        settings, binned = self.reader.settings, []
        for name, feature in rows.features.items():
            kind = settings.features[name].kind if name in settings.features else None
            spec = segment.schema.specs.get(name) or spec_of(feature, rows.times, settings.zone, kind)
            # Rows since a change are all from a few hours, so a feature that tells the time would explain anything.
            if spec.binned and not spec.clocks:
                binned.append(BinnedFeature.of(name, feature, bool(spec.bounds), ~change.after))
        return binned


def _rollout(case: _Compared, events: list[dict[str, Any]], segment: Segment, zone: tzinfo) -> list[Cause]:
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


def _mix_causes(change: MetricChange, features: list[BinnedFeature], least: float) -> list[Cause]:
    effects = sorted(((*mix_effect(change, f), f.name) for f in features), key=lambda effect: -effect[0])
    return [
        {"kind": "feature", "name": name, "detail": detail, "share": round(share, 2)}
        for share, detail, name in effects[:_MOST_FEATURES]
        if share >= least
    ]
