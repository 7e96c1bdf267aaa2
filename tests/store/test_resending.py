"""A body that comes again under its key, after a change of settings has made more of its rows usable."""

import pyarrow as pa

from driftline.domain.rows import PREDICTION
from driftline.store.events import Write
from writes import ALWAYS, NOW


def sends(store, usable, of=4):
    """Rows without ids, of which only those with these numbers could be read. Gives accepted and duplicates."""
    table = pa.Table.from_pylist([{"timestamp": 5, "prediction": str(number)} for number in usable], PREDICTION)
    refused = {"timestamp": of - len(usable)} if len(usable) < of else {}
    receipt = store.write(Write("predictions", "m", table, NOW, "key", refused, row_numbers=usable)).result()
    return receipt.accepted, receipt.duplicates


def test_refused_rows_get_in_and_the_others_count_once(place):
    store = place.open()
    assert [sends(store, usable) for usable in ([], [2], [2], [2, 4])] == [(0, 0), (1, 0), (0, 1), (1, 1)]
    store = place.reopen()
    assert [sends(store, usable) for usable in ([1, 2], [1, 2, 3, 4], [1, 2, 3, 4])] == [(1, 1), (1, 3), (0, 4)]
    stored = [row for table in store.predictions("m", ALWAYS) for row in table["prediction"].to_pylist()]
    assert sorted(stored) == ["1", "2", "3", "4"]


def test_a_retry_counts_its_refusals_once(place):
    store = place.open()
    sends(store, [2])
    sends(store, [2])
    refusals = store.refusals("m", (NOW, NOW + 1)).to_pylist()
    assert [row["rows"] for row in refusals if row["field"] == "timestamp"] == [3]
