"""Reads what the checks need to look inside a model's windows: when rows came, and runs of grossly wrong ones.

Looks are made at fixed steps of event time, so a closed window gives the findings that it gave while it was open.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pyarrow as pa

from driftline.domain.rows import NUMBER, TEXT
from driftline.domain.series import times_of
from driftline.domain.times import SECOND
from driftline.engine.context import Context
from driftline.engine.grid import Grid
from driftline.engine.model.learner import Learner
from driftline.engine.model.objects import enclosing
from driftline.engine.model.refusals import refusal_sums
from driftline.engine.model.segment import Segment, rows_of, whole
from driftline.engine.open_window import OpenWindow
from driftline.engine.status import ReferenceStatus
from driftline.store.events import Span
from driftline_detectors.checks.batch import Looks
from driftline_detectors.finding import Ints
from driftline_detectors.stats.pauses import PauseRecord, Steps
from driftline_detectors.stats.runs import GrossSignals, Run, brief_runs
from driftline_detectors.summaries import Groups, WindowSummaries
from driftline_detectors.summarise import summarise_windows

_CELLS_AT_ONCE = 100_000  # Steps times features. It bounds the memory that a wide model takes.


@dataclass(frozen=True)
class LookReader:
    context: Context
    learner: Learner
    grid: Grid
    _references: dict[tuple[Segment, ReferenceStatus], pa.Table | None] = field(default_factory=dict)

    def steps(self, span: Span) -> Steps:
        context = self.context
        found = context.events.activity(context.source, span, context.upto, self.grid.step)
        first, last, rows = (found[name].to_numpy() for name in ("first", "last", "rows"))
        order = np.argsort(first)
        return Steps(first[order] / SECOND, last[order] / SECOND, rows[order].astype(float))

    def reference_pauses(self, segment: Segment) -> PauseRecord:
        data = self.learner.fixed_data(segment) if self.grid.step else None
        return PauseRecord.of_reference(data.rows.times) if data else PauseRecord()

    def runs(self, windows: WindowSummaries, segment: Segment, segments: list[Segment]) -> Iterator[tuple[int, Run]]:
        """Those in a segment's closed windows, each with its window. Rows are read only where the sums allow one."""
        if not (len(windows) and (signals := self._gross(segment)).each):
            return
        if (suspects := signals.suspects(windows)).any():
            signals = GrossSignals([signals.each[at] for at in np.flatnonzero(suspects.any(axis=0))])
            spans = self.grid.spans(times_of(windows)[suspects.any(axis=1)].tolist())
            yield from self._runs(self._step_sums(self._tables(spans), signals, segment, segments), signals)

    def refusal_runs(self, refusals: pa.Table, steps: Steps, segment: Segment) -> list[tuple[int, Run]]:
        """Refused rows belong to no version, and count in the first segment, in the windows that have other rows."""
        if not (refusals.num_rows and (signals := self._gross(segment)).each):
            return []
        step = self.grid.step
        starts = steps.first // (step / SECOND) * (step / SECOND)
        taken = WindowSummaries.of(starts, {("rows",): steps.rows, ("offered",): steps.rows})
        refused = refusal_sums(refusals, lambda times: times // step * step, taken)
        sums = WindowSummaries.total(
            [taken.only(["offered"]), refused]
        )  # Other signals have no rows here, and so no runs.
        windows = set(self.grid.starts(times_of(taken)).tolist())
        return [(start, run) for start, run in self._runs(sums, signals) if start in windows]

    def extend(self, window: OpenWindow, until: int, segments: list[Segment]) -> list[list[Run]]:
        """Reads only the rows that the open `window` lacks. Gives all its runs, for each segment that is no slice."""
        context, shared = self.context, whole(segments)
        window.sums = window.sums or [WindowSummaries() for _ in shared]
        if window.until < until:
            window.steps, window.until = window.steps.then(self.steps((window.until, until))), until
        unread = window.steps.rows[window.steps.first >= window.summed_until / SECOND]
        if not all(self._gross(each).can_wait(window.sums[at], unread) for at, each in enumerate(shared)):
            for table in self._tables([(window.summed_until, until)]):
                for at, segment in enumerate(shared):
                    added = self._step_sums([table], self._gross(segment), segment, segments)
                    window.sums[at] = WindowSummaries.total([window.sums[at], added.trimmed()])
            window.summed_until = until
        runs = [
            [run for _, run in self._runs(sums, self._gross(segment))]
            for sums, segment in zip(window.sums, shared, strict=True)
        ]
        refusals = context.events.refusals(context.source.name, (window.start, until))
        runs[0] += [run for _, run in self.refusal_runs(refusals, window.steps, shared[0])]
        return runs

    def looks(self, runs: Sequence[Run], segment: Segment, segments: list[Segment]) -> Looks | None:
        sums, longest = partial(self._run_sums, segment, segments), partial(self._longest_in_reference, segment)
        brief = segment.brief_runs + brief_runs(runs)
        return Looks(sorted(runs, key=lambda run: run.end), sums, longest, brief) if runs else None

    def _gross(self, segment: Segment) -> GrossSignals:
        return segment.gross if self.grid.step else GrossSignals([])

    def _runs(self, steps: WindowSummaries, signals: GrossSignals) -> Iterator[tuple[int, Run]]:
        starts, first = np.unique(self.grid.starts(times_of(steps)), return_index=True)
        for start, at, after in zip(starts.tolist(), first, [*first[1:], None], strict=False):
            yield from ((start, run) for run in signals.runs(steps.select(slice(at, after)), self.grid.step / SECOND))

    def _tables(self, spans: list[Span]) -> Iterator[pa.Table]:
        return self.context.events.predictions(self.context.source.name, spans, self.context.upto)

    def _step_sums(
        self, tables: Iterable[pa.Table], signals: GrossSignals, segment: Segment, segments: list[Segment]
    ) -> WindowSummaries:
        """What these signals need, for each step that has rows. Features that they do not name are not read."""
        named = {name for own in signals.each for name in (own.signal.subject, *own.signal.sum, *own.signal.count)}
        specs = {name: spec for name, spec in segment.schema.specs.items() if name in named}
        schema = replace(segment.schema, specs=specs, pairs=[])
        # A field of an object, such as `address.city`, is read from the object's column.
        named |= enclosing(specs)
        options, step, parts = replace(self.learner.options, protected=()), self.grid.step, []
        for table in (rows_of(each, segment, segments) for each in tables if signals.each):
            unused = (
                c for c in table.column_names if c.startswith((NUMBER, TEXT)) and c.partition(":")[2] not in named
            )
            table, starts = _in_order(table.drop_columns(list(unused)), step)
            edges = np.searchsorted(starts, np.unique(starts)[:: _CELLS_AT_ONCE // (len(schema.specs) + 1) + 1])
            for at, after in zip(edges.tolist(), [*edges[1:].tolist(), len(starts)], strict=False):
                times, groups = Groups.by(starts[at:after])
                sums = summarise_windows(self.learner.reader.rows(table[at:after]), groups, schema, options)
                parts.append(WindowSummaries.of(times / SECOND, {c: sums[c] for c in signals.columns if c in sums}))
        return WindowSummaries.total(parts)

    def _run_sums(self, segment: Segment, segments: list[Segment], run: Run) -> WindowSummaries:
        context, reader, span = self.context, self.learner.reader, (round(run.start * SECOND), round(run.end * SECOND))
        parts = [WindowSummaries.of(time := np.array([run.start]), {("rows",): np.zeros(1)})]
        for table in (rows_of(each, segment, segments) for each in self._tables([span])):
            if table.num_rows:
                rows = reader.rows(_in_order(table, self.grid.step)[0])
                sums = summarise_windows(rows, Groups.one(len(rows)), segment.schema, self.learner.options)
                parts.append(WindowSummaries.of(time, sums))
        taken = WindowSummaries.total(parts)
        if segment is not segments[0] or not (refusals := context.events.refusals(context.source.name, span)):
            return taken
        return WindowSummaries.total([taken, refusal_sums(refusals, lambda times: 0 * times + span[0], taken)])

    def _longest_in_reference(self, segment: Segment, run: Run) -> float:
        """Few models ever have a run, so this is worked out when one does."""
        if (key := (run.column, run.rising)) not in segment.longest_runs:
            gross, longest = self._gross(segment).behind(run), 0.0
            if (which := (segment, segment.reference)) not in self._references:
                self._references[which] = self.learner.reference_sample(segment, self.learner.reader.most_rows)
            if gross and (table := self._references[which]) is not None:
                alone, dated = Segment(schema=segment.schema), table.filter(table["timestamp"].is_valid())
                steps = self._step_sums([dated], GrossSignals([gross]), alone, [])
                longest = gross.longest(steps, self.grid.step / SECOND)
            segment.longest_runs[key] = longest
        return segment.longest_runs[key]


def _in_order(table: pa.Table, step: int) -> tuple[pa.Table, Ints]:
    """By step, and within each as they came; and each row's step."""
    starts = table["timestamp"].to_numpy() // step * step
    if (np.diff(starts) >= 0).all():
        return table, starts
    order = np.argsort(starts, kind="stable")
    return table.take(order), starts[order]
