"""Whatever a client makes of the OpenAPI document, valid or not, no route fails."""

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis import GenerationMode

from serving import raise_alert


@pytest.fixture(scope="module")
def known(api, now) -> dict[str, str]:
    """Names of things that exist, so that requests get further than 404."""
    alert = raise_alert(api, now)
    api.post("/v1/kpis", json={"name": "revenue", "value": 3}).raise_for_status()
    return {"model": "loans", "kpi": "revenue", "alerts": alert["id"], "incidents": alert["incident"]}


@pytest.mark.slow
def test_no_request_meets_a_server_error(api, known):
    schema = schemathesis.openapi.from_dict(api.get("/openapi.json").json())
    operations = sorted((found.ok() for found in schema.get_all_operations()), key=lambda o: o.method == "delete")
    statuses, failures = set(), []
    for operation in operations:
        names = known | {"id": known["incidents" if "incidents" in operation.path else "alerts"]}
        cases = st.one_of([operation.as_strategy(generation_mode=mode) for mode in GenerationMode])

        @settings(
            max_examples=6,
            deadline=None,
            derandomize=True,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(case=cases, real=st.sampled_from([True, True, False]), names=st.just(names))
        def ask(case, real, names):
            if real:
                case.path_parameters = {name: names.get(name) or made for name, made in case.path_parameters.items()}
            request = case.as_transport_kwargs(base_url=str(api.base_url))
            request.pop("cookies", None)
            if isinstance(request.get("data"), bytes | str):
                request["content"] = request.pop("data")
            request["headers"] = {name: str(value).encode("latin-1") for name, value in request["headers"].items()}
            statuses.add(status := api.request(**request).status_code)
            if status >= 500:
                failures.append(request)

        ask()
    assert not failures
    assert {200, 404, 422} <= statuses
