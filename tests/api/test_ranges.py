"""A `read` token cannot learn a row by subtracting the answers about two ranges."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

from serving import CSV

TOKENS = [{"name": role, "token": f"{role}-token", "role": role} for role in ("read", "admin")]
START = pd.Timestamp("2025-03-18T00:00:00Z")
# A busy quarter of an hour, a batch with a single timestamp, and a quiet night.
TIMES = START + pd.to_timedelta([*range(0, 900, 10), *[2000] * 30, *range(4000, 30_000, 500)], "s")


@pytest.fixture(scope="module")
def ask(open_api):
    api = open_api(tokens=TOKENS)
    rows = pd.DataFrame({"timestamp": TIMES, "prediction": np.arange(len(TIMES)) + 0.5, "spend": range(len(TIMES))})
    headers = CSV | {"authorization": "Bearer admin-token"}
    api.post("/v1/models/m/predictions", content=rows.to_csv(index=False), headers=headers).raise_for_status()

    def summary(role, first, end):
        query = {"from": TIMES[first].isoformat(), "to": TIMES[end].isoformat()}
        return api.get("/v1/models/m/summary", params=query, headers={"authorization": f"Bearer {role}-token"}).json()

    return summary


def rows_in(summary):
    """Rows are numbered by their spend, and a range holds a run of them."""
    size, middle = summary["predictions"], summary["features"]["spend"]["mean"]
    first = round(middle - (size - 1) / 2)
    return frozenset(range(first, first + size))


def test_two_ranges_hold_the_same_rows_or_differ_by_twenty(ask):
    asked = [(first, end) for first in (0, 1, 23, 24, 25, 89) for end in (121, 122, 139, 140, 141, len(TIMES) - 1)]
    assert len(rows_in(ask("admin", 0, 122)) - rows_in(ask("admin", 1, 122))) == 1
    answers = {edges: rows_in(ask("read", *edges)) for edges in asked}
    assert all(rows >= set(range(*edges)) for edges, rows in answers.items())
    assert len(set(answers.values())) > 5
    assert min(len(one ^ other) for one, other in combinations(set(answers.values()), 2)) >= 20


def test_a_reader_is_told_when_its_range_was_widened(ask):
    assert ask("read", 25, 72)["widened_to"] == ["2025-03-18T00:04:00Z", "2025-03-18T00:12:00Z"]
    assert "widened_to" not in ask("read", 24, 72) | ask("admin", 25, 72)
