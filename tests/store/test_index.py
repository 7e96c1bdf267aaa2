from itertools import pairwise

import numpy as np
import pytest

from driftline.store.events.embedded.index import Entries, IdIndex


@pytest.mark.parametrize("folder", ["", "missing, as if the disk were full"])
def test_every_row_of_an_id_is_found_however_the_runs_have_merged(tmp_path, monkeypatch, folder):
    monkeypatch.setattr("driftline.store.events.embedded.index._MOST_IN_MEMORY", 100)
    random = np.random.default_rng(0)
    ids = random.integers(0, 2**64, 3000, np.uint64)
    ids[:2] = 0, 2**64 - 1
    hashes, seqs = random.choice(ids[:2000], 10_000), np.arange(10_000)
    edges = np.unique([0, *random.integers(1, 10_000, 200), 10_000])
    parts = [Entries(hashes[a:b], seqs[a:b], hashes[a:b], (a, b - 1)) for a, b in pairwise(edges)]
    index = IdIndex(lambda: parts[:50], tmp_path / folder)
    assert len(index.find(ids)[0].seqs) == edges[50]
    for part in parts[50:]:
        index.add(part)

    wanted = np.concatenate([ids[:2], random.choice(ids, 500)])
    expected, (found, places) = seqs[np.isin(hashes, wanted)], index.find(wanted)
    assert (places == found.seqs).all()
    assert not len(index.find(hashes ^ np.uint64(1))[0].seqs)
    assert sorted(found.seqs) == list(expected)
    assert (found.marks == hashes[found.seqs]).all()
    assert set(expected[expected >= 9000]) <= set(index.find(wanted, (9000, 10_000))[0].seqs) < set(expected)
    assert not list(tmp_path.iterdir())
