import io
import math
from datetime import timedelta

import pyarrow.parquet as pq
import pytest

from driftline.domain.sources import Source
from driftline.domain.times import micros
from driftline.store.state.reviews import Review

PARQUET = {"content-type": "application/vnd.apache.parquet"}


def table(answer):
    return pq.read_table(io.BytesIO(answer.raise_for_status().content))


def test_an_export_sent_back_makes_the_same_model(api, now, monkeypatch):
    monkeypatch.setattr("driftline.store.events.maintenance._PAGE_CELLS", 1000)
    odd = [1.5, "007", math.inf, None, "east", 2**60 + 1]
    rows = [
        {
            "id": f"{n % 90:03}" if n % 10 else None,
            "timestamp": (now - timedelta(minutes=100 - n)).isoformat(),
            "version": "1.10",
            "proba": {"cat": n / 100, "dog": 1 - n / 100},
            "label": "cat" if n < 5 else None,
            "embedding": [n, 0.5],
            "features": {
                "mixed": str(odd[n % 6] or ""),
                "Label": n,
                "model": "a",
                "proba.x": 1,
                "late": n > 95 or None,
            },
        }
        for n in range(100)
    ]
    assert api.post("/v1/models/first/predictions", json=rows).json()["accepted"] == 100
    api.post("/v1/models/first/labels", json=[{"id": "001", "label": "dog"}, {"id": "050x", "label": "cat"}])
    with api.service.core.state.write() as state:
        given = Review("002", micros(now - timedelta(minutes=98)), "bird", "novel", None, 0)
        state.reviews.add(Source("model", "first"), [given])

    answer = api.get("/v1/models/first/export")
    exported = table(answer)
    assert pq.read_metadata(io.BytesIO(answer.content)).num_row_groups > 1
    assert exported["id"].to_pylist() == [row["id"] for row in rows]
    assert exported["label"].to_pylist() == ["cat"] * 5 + [None] * 86 + ["dog"] + [None] * 8
    assert exported["review_label"].to_pylist() == [None, None, "bird"] + [None] * 97

    assert api.post("/v1/models/second/predictions", content=answer.content, headers=PARQUET).json()["accepted"] == 100
    first, second = (
        api.get(f"/v1/models/{model}/summary").json(parse_float=lambda text: round(float(text), 12))
        for model in ("first", "second")
    )
    assert second == first
    again = table(api.get("/v1/models/second/export"))
    assert again.drop_columns("review_label") == exported.drop_columns("review_label")
    assert table(api.get("/v1/models/first/export?kind=labels"))["id"].to_pylist() == ["001", "050x"]
    recent = {"from": (now - timedelta(minutes=3)).isoformat()}
    assert len(table(api.get("/v1/models/first/export", params=recent))) == 3


def test_a_kpi_with_a_slash_is_exported_erased_and_sent_back(api):
    points = [{"name": "eu/sales", "timestamp": f"2025-03-0{day}", "value": day} for day in (1, 2, 3)]
    api.post("/v1/kpis", json=[*points, points[1] | {"name": "other"}])
    saved = api.get("/v1/kpis/eu/sales/export?from=2025-03-02&to=2025-03-03")
    day = {"from": "2025-03-02", "to": "2025-03-03"}

    def values(name="eu/sales"):
        return table(api.get(f"/v1/kpis/{name}/export"))["value"].to_pylist()

    assert api.post("/v1/kpis/eu/sales/erase", json=day | {"dry_run": True}).json()["rows"] == {"points": 1}
    assert values() == [1, 2, 3]
    assert api.post("/v1/kpis/eu/sales/erase", json=day).json() == {"rows": {"points": 1}, "dry_run": False}
    assert (values(), values("other")) == ([1, 3], [2])
    api.post("/v1/kpis", content=saved.content, headers=PARQUET)
    assert values() == [1, 3, 2]


def test_a_model_without_rows_has_an_empty_export_and_nothing_to_erase(api):
    api.put("/v1/models/planned", json={})
    assert len(table(api.get("/v1/models/planned/export"))) == 0
    assert api.post("/v1/models/planned/erase", json={"ids": ["a"]}).json()["rows"] == {}
    assert api.post("/v1/models/absent/erase", json={"ids": ["a"]}).status_code == 404


def test_an_id_is_erased_however_it_is_spelled(api):
    api.post("/v1/models/spelled/predictions", json=[{"id": id_, "prediction": 1} for id_ in (7, "8", "007", "x'$ids")])
    answer = api.post("/v1/models/spelled/erase", json={"ids": ["7.0", 8, " x'$ids "]})
    assert answer.json()["rows"]["predictions"] == 3
    assert table(api.get("/v1/models/spelled/export"))["id"].to_pylist() == ["007"]


@pytest.mark.parametrize(
    "body",
    [
        {},
        {"ids": []},
        {"ids": [""]},
        {"ids": "abc"},
        {"ids": [True]},
        {"ids": list(range(10_001))},
        {"ids": ["a"], "from": "2025-01-01", "to": "2026-01-01"},
        {"from": "2025-01-01"},
        {"from": "2026-01-01", "to": "2025-01-01"},
        {"from": "2025-01-01", "to": "2026-01-01", "dryrun": True},
    ],
)
def test_an_unclear_erasure_erases_nothing(api, body):
    api.post("/v1/models/safe/predictions", json={"id": "a", "timestamp": "2025-03-01", "prediction": 1})
    assert api.post("/v1/models/safe/erase", json=body).status_code == 422
    assert api.get("/v1/models/safe/summary").json()["predictions"] == 1


def test_each_route_needs_its_role_and_a_backup_every_model(open_api):
    tokens = [{"name": role, "token": role, "role": role} for role in ("ingest", "read", "operator", "admin")]
    tokens.append({"name": "narrow", "token": "narrow", "role": "admin", "models": ["loans"]})
    api = open_api(tokens=tokens, models={"loans": {}}, kpis={"sales": {}})

    def allowed(method, route, **options):
        def status(name):
            return api.request(method, route, headers={"authorization": f"Bearer {name}"}, **options).status_code

        return [token["name"] for token in tokens if status(token["name"]) == 200]

    assert allowed("GET", "/v1/models/loans/export") == ["operator", "admin", "narrow"]
    assert allowed("GET", "/v1/kpis/sales/export") == ["operator", "admin"]
    assert allowed("POST", "/v1/models/loans/erase", json={"ids": [1]}) == ["admin", "narrow"]
    assert allowed("POST", "/v1/kpis/sales/erase", json={"ids": [1]}) == ["admin"]
    assert allowed("POST", "/v1/backup") == ["admin"]


def test_a_backup_does_not_fill_the_disk(api, monkeypatch):
    monkeypatch.setattr("driftline.maintenance.backup._SPARE_BYTES", 2**60)
    answer = api.post("/v1/backup")
    assert (answer.status_code, "MiB free" in answer.json()["detail"]) == (507, True)
