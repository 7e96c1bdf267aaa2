"""Driftline's CPU time to summarise and check one large window. `peers.py` sets it beside the peers'."""

import copy
import statistics
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import pandas as pd
from harness import LOCAL, MODEL, ingested, send
from traffic import HOUR

from driftline.core import Driftline
from driftline.domain.times import FOREVER, micros
from driftline.engine.artifacts import ArtifactStore
from driftline.engine.context import Context
from driftline.engine.evaluator import Evaluator
from driftline.engine.progress import Choice, Progress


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
    evaluator, position = Evaluator(context, core.settings_of), -FOREVER
    evaluator.checkpoint = evaluator.feed.begin()
    while position < start:
        position = evaluator.advance(position, start)
    table, spent = ingested(window, "predictions", window.timestamp.max()), []
    with patch.object(core.events, "predictions", lambda *_: [table]):
        for checkpoint in [copy.deepcopy(evaluator.checkpoint) for _ in range(9)]:
            evaluator.checkpoint, context.progress.summarised_until, began = checkpoint, start, time.process_time()
            evaluator.advance(start, start + evaluator.feed.window)
            spent.append(time.process_time() - began)
    assert not context.failures
    assert checkpoint.model.segments[0].recent["rows"][-1] == len(window)
    return statistics.median(spent)
