"""For rows that do not conflict, order, batching, format and retries never change a stored figure."""

import gzip
import io
import itertools
import json

import pandas as pd
import pyarrow as pa
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

_NAMES = (f"m{number}" for number in itertools.count())
_FORMS = st.sampled_from(["json", "x-ndjson", "csv", "parquet", "arrow"])
_FEATURES = {
    "age": st.none() | st.integers(18, 80) | st.sampled_from([0.5, 41.25]),
    "region": st.sampled_from(["east", "west", "007", None]),
}


@st.composite
def traffic(draw) -> list[tuple[str, dict]]:
    """Ids are reused on later days, and a label may be corrected; no two rows claim to be the same one."""
    rows = []
    for number in range(draw(st.integers(3, 12))):
        day, id_ = f"2025-03-{10 + number // 4}", f"c{number % 4}"
        score = draw(st.integers(0, 8)) / 8
        outputs = {"id": id_, "timestamp": f"{day}T08:00:00Z", "prediction": int(score > 0.5), "score": score}
        rows.append(("predictions", outputs | draw(st.fixed_dictionaries(_FEATURES))))
        for hour, label in enumerate(draw(st.lists(st.integers(0, 1), max_size=2)), 10):
            rows.append(("labels", {"id": id_, "timestamp": f"{day}T{hour}:00:00Z", "label": label}))
    return rows


def encoded(rows: list[dict], form: str) -> bytes:
    if form in ("json", "x-ndjson"):
        return (json.dumps(rows) if form == "json" else "\n".join(map(json.dumps, rows))).encode()
    frame = pd.DataFrame(rows)
    if form == "arrow":
        table = pa.Table.from_pandas(frame)
        with pa.ipc.new_stream(sink := io.BytesIO(), table.schema) as stream:
            stream.write_table(table)
        return sink.getvalue()
    return frame.to_csv(index=False).encode() if form == "csv" else frame.to_parquet()


def send(api, model: str, rows: list[tuple[str, dict]], form: str, zipped: bool = False) -> int:
    accepted = 0
    for kind in dict(rows):
        body = encoded([row for its_kind, row in rows if its_kind == kind], form)
        headers = {"content-type": f"application/{form}"} | ({"content-encoding": "gzip"} if zipped else {})
        answer = api.post(
            f"/v1/models/{model}/{kind}", content=gzip.compress(body) if zipped else body, headers=headers
        )
        accepted += answer.raise_for_status().json()["accepted"]
    return accepted


def numbers(api, model: str) -> dict:
    summary = api.get(f"/v1/models/{model}/summary").raise_for_status().json()
    api.delete(f"/v1/models/{model}")
    # Sums in another order differ in their last digits.
    return json.loads(json.dumps(summary), parse_float=lambda text: round(float(text), 9))


@settings(max_examples=15, deadline=None, derandomize=True, database=None, phases=[Phase.generate])
@given(rows=traffic(), data=st.data())
def test_how_rows_are_sent_changes_no_figure(api, rows, data):
    send(api, tidy := next(_NAMES), rows, "json")
    model, accepted = next(_NAMES), 0
    unsent = data.draw(st.permutations(rows + data.draw(st.lists(st.sampled_from(rows), max_size=6))))
    while unsent:
        size = data.draw(st.integers(1, 12))
        batch, unsent = unsent[:size], unsent[size:]
        accepted += send(api, model, batch, data.draw(_FORMS), data.draw(st.booleans()))
    assert accepted == len(rows)
    expected = numbers(api, tidy)
    assert expected["predictions"] == sum(kind == "predictions" for kind, _ in rows)
    assert numbers(api, model) == expected
