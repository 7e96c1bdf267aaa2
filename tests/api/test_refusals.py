"""No model can take all the room for rows, and rows that Driftline turns away page nobody."""

import asyncio
import json
from contextlib import contextmanager

import httpx
import pytest
from fastapi.testclient import TestClient

from api.test_load import JSON, run, slow_disk
from driftline.api.app import create_app
from driftline.api.middleware import admission
from driftline.api.service import Service
from driftline.store.errors import StoreUnavailable
from stories import HOUR, Shop, orders

KB = 1000


def body(size):
    return json.dumps([{"prediction": 1, "note": "x" * (KB - 31)}] * (size // KB)).encode()


@pytest.mark.parametrize("size", [KB, 100 * KB, 500 * KB], ids=["single rows", "batches", "uploads"])
def test_models_that_flood_the_service_leave_room_for_another(open_api, monkeypatch, size):
    api = open_api()
    for name, limit in (("MOST_BYTES", 1000 * KB), ("RESERVE_BYTES", 500 * KB), ("MODEST_BYTES", 100 * KB)):
        monkeypatch.setattr(admission, name, limit)

    async def story(client: httpx.AsyncClient):
        async def post(model, size):
            task = asyncio.create_task(client.post(f"/v1/models/{model}/predictions", content=body(size), headers=JSON))
            await asyncio.sleep(0.01)
            return task

        with slow_disk(api):
            floods = [await post(model, size) for model in ("one", "two") for _ in range(15)]
            healthy = await post("healthy", 90 * KB)
        return {answer.status_code for answer in await asyncio.gather(*floods)}, (await healthy).status_code

    assert run(api, story) == ({200, 429}, 200)


@contextmanager
def overloaded(shop, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(admission, "MOST_BYTES", -admission.RESERVE_BYTES)
        yield 429


@contextmanager
def full_disk(shop, monkeypatch):
    def fail(*_, **__):
        raise StoreUnavailable("no space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(shop.core.events.database, "writing", fail)
        yield 503


@pytest.mark.parametrize("trouble", [overloaded, full_disk])
@pytest.mark.parametrize(("route", "paged"), [("shop/predictions", False), ("other/predictions", True)])
def test_our_refusals_are_not_the_senders_outage(tmp_path, monkeypatch, trouble, route, paged):
    shop = Shop(tmp_path)
    shop.is_live(days=2)
    with TestClient(create_app(Service(shop.core)), "http://127.0.0.1") as client:
        with trouble(shop, monkeypatch) as status:
            for _ in range(4):
                rows = orders(shop.now, 1)[:5].to_json(orient="records", date_format="iso")
                for _ in range(6):
                    shop.now += HOUR / 6
                    assert client.post(f"/v1/models/{route}", content=rows, headers=JSON).status_code == status
                shop.evaluate()
        shop.trades(2)
    assert [check for check, *_ in shop.story()][:1] == (["no_data"] if paged else [])
    shop.core.close()
