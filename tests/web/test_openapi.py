"""Schemathesis makes requests from the OpenAPI document, and holds the responses to it."""

import asyncio

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.specs.openapi import checks

from tasuki_controller.web.app import ROUTES

CHECKS = [checks.status_code_conformance, checks.content_type_conformance, checks.response_schema_conformance]
# Names that exist, since generated ones would all be a 404.
REAL = {"relay": "saga", "kind": "same", "id": "known", "name": "out"}


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "*")


async def test_the_document_is_valid_and_has_every_route(api):
    _, document = await api.get("/openapi.json")
    schemathesis.openapi.from_dict(document).validate()
    operations = [operation["operationId"] for path in document["paths"].values() for operation in path.values()]
    assert len(set(operations)) == len(ROUTES)


async def test_a_run_that_was_undone_is_as_documented(api):
    schema = schemathesis.openapi.from_dict((await api.get("/openapi.json"))[1])
    case = schema["/v1/relays/{relay}/run"]["POST"].Case(path_parameters={"relay": "saga"}, body="fail")
    response = await asyncio.to_thread(case.call_and_validate, base_url=api.origin, checks=CHECKS)
    assert response.json()["status"] == "compensated"


@pytest.mark.slow
@pytest.mark.parametrize("mode", schemathesis.GenerationMode, ids=lambda mode: mode.value)
async def test_responses_are_as_documented(api, mode):
    await api.post("/v1/relays/saga/run", 1, key="known")
    await api.post("/v1/kinds/same/execute", 1, key="known")
    schema = schemathesis.openapi.from_dict((await api.get("/openapi.json"))[1])
    for route in ROUTES:
        # Where everything is text, no request breaks the schema.
        if mode.value == "positive" or any(each.form.schema != {"type": "string"} for each in route.parameters):
            await asyncio.to_thread(fuzz, schema[route.path][route.method], mode, api.origin)


def fuzz(operation, mode, origin):
    @settings(
        max_examples=20,
        derandomize=True,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(operation.as_strategy(generation_mode=mode), st.booleans())
    def check(case, real):
        if real:
            case.path_parameters = {name: REAL.get(name, value) for name, value in case.path_parameters.items()}
        if "/outputs/" in operation.path:
            case.query = {**(case.query or {}), "follow": "false"}
        if "/rpc/" in operation.path:
            case.query = {"timeout": 1, **(case.query or {})}
        response = case.call(base_url=origin, timeout=60)
        # A generated timeout may be tiny.
        assert response.status_code < 500 or response.status_code == 504, response.text
        case.validate_response(response, checks=CHECKS)

    check()
