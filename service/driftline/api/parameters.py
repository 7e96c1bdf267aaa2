"""Refuses a query parameter that its route would ignore, since the answer would be to another question."""

from collections import Counter
from typing import get_args, get_origin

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
    types = {field.alias: field.field_info.annotation for field in fields}
    for name, times in Counter(name for name, _ in request.query_params.multi_items()).items():
        if name not in types:
            known = choices(name, list(types), "parameters") if types else "it takes none"
            reason = f"this route has no such parameter; {known}"
        elif times > 1 and list not in map(get_origin, (types[name], *get_args(types[name]))):
            reason = f"is given {times} times, and takes one value"
        else:
            continue
        raise RequestValidationError([{"type": "value_error", "loc": ("query", name[:100]), "msg": reason}])
