"""Driftline's CPU time to summarise and check one large window. `peers.py` sets it beside the peers'."""

import copy
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from harness import LOCAL, MODEL, ingested, send
from traffic import HOUR

from driftline.core import Driftline
from driftline.domain.times import FOREVER, SECOND, micros
from driftline.engine.artifacts import ArtifactStore
from driftline.engine.context import Context
from driftline.engine.model.feed import ModelWalk
from driftline.engine.model.summaries import Summary
from driftline.engine.progress import Choice, Progress
from driftline_detectors.summaries import Groups, WindowSummaries


def one_window(reference: pd.DataFrame, before: pd.DataFrame, window: pd.DataFrame) -> tuple[float, float]:
    """From a table in memory; and a whole evaluation, which also reads the rows from the store and saves its results.

    The traffic `before` the window fills the pool of recent windows that the checks look back over.
    """
    start = now = window.timestamp.min().floor("h")
    with tempfile.TemporaryDirectory() as folder:
        core = Driftline(LOCAL, Path(folder), lambda: now, durable=False)
        try:
            send(core, "reference", reference, now)
            send(core, "predictions", before, now)
            in_memory = _in_memory(core, window, micros(start))
            core.monitor.evaluate(now + HOUR / 6)
            now += HOUR
            send(core, "predictions", window, now)
            began = time.process_time()
            failed = core.monitor.evaluate(now + HOUR / 6)
            whole = time.process_time() - began
            assert not failed
            assert core.status(MODEL).judged_until == micros(now)
        finally:
            core.close()
    return in_memory, whole


def _in_memory(core: Driftline, window: pd.DataFrame, start: int) -> float:
    upto = core.events.newest()[MODEL]
    stores = core.events, core.state, ArtifactStore(core.state, MODEL)
    context = Context(MODEL, *stores, Progress(), Choice(), upto, start, [], replay_end=FOREVER)
    walk, position = ModelWalk(context, core.settings(MODEL.name)), -FOREVER
    walk.memory = walk.begin()
    while position < start:
        position = walk.advance(position, start)
    table, spent = ingested(window, "predictions", window.timestamp.max()), []
    memories = [copy.deepcopy(walk.memory) for _ in range(9)]
    for memory in memories:
        walk.memory, segment, began = memory, memory.segments[0], time.process_time()
        times, codes = np.unique(walk.grid.starts(table["timestamp"].to_numpy()), return_inverse=True)
        book = WindowSummaries.of(
            times / SECOND, walk.summariser.sums_of(segment, walk.reader.rows(table), Groups(codes, len(times)))
        )
        # The walk's own steps, so that a check added to the engine is timed too.
        walk._step(start, step := [Summary(book)])
        walk._chart((start, start + walk.window), {start: step})
        spent.append(time.process_time() - began)
    assert not context.failures
    assert len(book) == 1
    return statistics.median(spent)
