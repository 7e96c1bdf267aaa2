"""The fast paths for JSON give what the general reader gives."""

import json
from datetime import UTC, datetime

from hypothesis import given, settings
from hypothesis import strategies as st

from driftline.ingest import Dialect, read_body
from driftline.ingest.bodies import read_bodies
from driftline.ingest.formats.json_tables import json_table
from driftline.ingest.tables import interpret
from driftline.ingest.types import Chunk

NOW = datetime(2025, 12, 1, tzinfo=UTC)
QUICKLY = settings(max_examples=120, deadline=None, derandomize=True, database=None)
NUMBERS = st.sampled_from([0, 1, 1.0, 0.25, -0.0, 7, 1e16, 2**53 + 1, 2**64, 1742223600, None])
TEXTS = st.sampled_from(["a", " 1.0", "007", "True", "null", "", "é", "2025-03-17T15:00:00Z", None])
KINDS = st.sampled_from([NUMBERS, NUMBERS, TEXTS, TEXTS, st.booleans(), NUMBERS | TEXTS | st.just([1, 2])])
NAMES = st.sampled_from(["id", "version", "label", "Label", "score", "timestamp", "y", "x", "features.x"])
DIALECTS = st.sampled_from([Dialect(), Dialect(columns={"version": "y"}), Dialect(columns={"label": "features.x"})])


@st.composite
def rows(draw, most: int):
    fields = {name: draw(KINDS) for name in draw(st.lists(NAMES, max_size=4))} | {"prediction": st.integers(0, 1)}
    if draw(st.booleans()):
        fields["features"] = st.fixed_dictionaries({"x": draw(KINDS)})
    return draw(st.lists(st.fixed_dictionaries(fields), min_size=1, max_size=most))


def cells(table) -> list[dict]:
    return [{name: repr(cell) for name, cell in row.items() if cell is not None} for row in table.to_pylist()]


def test_uniform_rows_go_straight_to_the_same_table():
    taken = []

    @QUICKLY
    @given(rows(3), st.sampled_from([1, 40]), st.booleans(), DIALECTS)
    def check(some, copies, lines, dialect):
        body = ("\n".join(map(json.dumps, some * copies)) if lines else json.dumps(some * copies)).encode()
        if chunk := json_table(body, "predictions", dialect):
            plain = Chunk(some * copies, chunk.rows)
            quick, slow = (interpret(each, "predictions", dialect, NOW) for each in (chunk, plain))
            assert (cells(quick.table), quick.refused_fields) == (cells(slow.table), slow.refused_fields)
            taken.append(body)

    check()
    assert len(taken) > 40


@settings(QUICKLY, max_examples=40)
@given(st.lists(rows(2), min_size=2, max_size=4), st.sampled_from([1, 12]), DIALECTS)
def test_a_body_means_the_same_in_a_batch_as_alone(posts, copies, dialect):
    bodies = [json.dumps(post).encode() for post in posts]
    alone = [read_body(body, "application/json", None, "predictions", dialect, NOW) for body in bodies] * copies
    batched = {}
    for table, sizes in read_bodies(bodies * copies, "predictions", dialect, NOW):
        remaining = iter(cells(table))
        batched |= {place: [next(remaining) for _ in range(size)] for place, size in sizes.items()}
    assert batched == {place: cells(batch.table) for place, batch in enumerate(alone) if not batch.rejected}
