"""Refuses a query parameter that its route would ignore, since the answer would be to another question."""

from collections import Counter
from types import UnionType
from typing import Any, Union, get_args, get_origin

from fastapi import Request, params
from fastapi.dependencies.utils import get_flat_params
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute

from driftline.config.wording import choices


async def refuse_ignored_parameters(request: Request) -> None:
    """A dependency of every route. The web pages are exempt: their scripts read the query in the browser."""
    route: APIRoute = request.scope["route"]
    if not request.scope["query_string"] or not route.include_in_schema:
        return
    fields = [field for field in get_flat_params(route.dependant) if isinstance(field.field_info, params.Query)]
    repeatable = {field.alias: _is_list(field.field_info.annotation) for field in fields}
    for name, times in Counter(name for name, _ in request.query_params.multi_items()).items():
        if name not in repeatable:
            known = choices(name, list(repeatable), "parameters") if repeatable else "it takes none"
            raise _refusal(name, f"this route has no such parameter; {known}")
        if times > 1 and not repeatable[name]:
            raise _refusal(name, f"is given {times} times, and takes one value")


def _is_list(annotation: Any) -> bool:
    origin = get_origin(annotation)
    return any(map(_is_list, get_args(annotation))) if origin in (Union, UnionType) else origin is list


def _refusal(name: str, reason: str) -> RequestValidationError:
    return RequestValidationError([{"type": "value_error", "loc": ("query", name[:100]), "msg": reason}])
