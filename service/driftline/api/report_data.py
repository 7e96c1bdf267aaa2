"""Records the API's answers to every request of the web pages, so that a report can show them without the API.

It asks for nothing that needs more than the role `read`. A report gets passed around, so it holds no raw rows.
"""

import asyncio
import math
from typing import Any
from urllib.parse import quote

import httpx

from driftline.api.app import create_app
from driftline.api.routes.charts import most_points_read
from driftline.api.service import Service
from driftline.core import Driftline


def record_answers(core: Driftline) -> list[dict[str, Any]]:
    """Each `answer`, with the `path` after /v1 and the `query` that gave it."""
    return asyncio.run(_record(core))


async def _record(core: Driftline) -> list[dict[str, Any]]:
    answers = []
    app = create_app(Service(core), open_role="read")
    app.dependency_overrides[most_points_read] = lambda: math.inf  # A report holds every series, however long.
    client = httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost")

    async def get(path: tuple[str, ...], query: dict[str, Any]) -> Any:
        # Dots are encoded too, or a name such as `..` would be tidied out of the path.
        address = "/v1/" + "/".join(quote(part, safe="").replace(".", "%2E") for part in path)
        response = await client.get(address, params=query)
        return None if response.status_code == 404 else response.raise_for_status().json()

    async def keep(*path: str, **query: Any) -> Any:
        if (answer := await get(path, query)) is not None:
            answers.append({"path": path, "query": query, "answer": answer})
        return answer

    async def keep_list(*path: str, **query: Any) -> list[Any]:
        whole = await keep(*path, **query, limit=10_000)
        while whole["next"]:
            more = await get(path, query | {"limit": 10_000, "cursor": whole["next"]})
            whole |= {"items": whole["items"] + more["items"], "next": more["next"]}
        return list(whole["items"])

    async with client:
        await keep("catalogue")
        await keep("charts", "dates")
        await keep_list("events")
        for state in ("firing", "resolved"):
            await keep_list("incidents", state=state)
        for incident in await keep_list("incidents"):
            await keep("incidents", incident["id"])
            await keep("charts", "incidents", incident["id"])
        for name in (kpi["name"] for kpi in await keep_list("kpis")):
            await keep("kpis", name, limit=1)
            await keep("charts", "kpis", name, last="all", points=2000)
            await keep_list("kpis", name, "links")
            await keep_list("incidents", kpi=name)
            await keep_list("incidents", kpi=name, state="firing")
        for model in await keep_list("models"):
            name = model["name"]
            for part in ((), ("summary",), ("importance",), ("diagnosis",), ("versions",), ("versions", "compare")):
                await keep("models", name, *part)
            for view in ({}, *({"slice": each} for each in model["settings"]["slices"])):
                await keep("charts", "models", name, last="all", **view)
            await keep("charts", "models", name, "distributions")
            await keep_list("incidents", model=name)
            await keep_list("incidents", model=name, state="firing")
            await keep_list("events", model=name)
    return answers
