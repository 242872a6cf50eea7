"""Makes the OpenAPI document from the routes."""

from collections.abc import Iterable
from http import HTTPStatus
from typing import Any

from tasuki_controller.access import rules
from tasuki_controller.web import rpc, schemas
from tasuki_controller.web.parameters import Parameter, Schema
from tasuki_controller.web.routing import JSON, PLACEHOLDER, Route

_NAME = schemas.TEXT | {"minLength": 1}
_IN_PATH = {"method": schemas.TEXT | {"enum": list(rpc.METHODS)}}
_ERROR = {"$ref": "#/components/responses/Error"}
_TOKEN = {
    "type": "http",
    "scheme": "bearer",
    "description": "Needed if the controller has --tokens. Operations list the roles that may use them; "
    "under /v1/rpc, the methods of AdminService other than DescribeRelay are for admin alone.",
}


def document(routes: Iterable[Route]) -> Schema:
    paths: dict[str, Schema] = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route)
    error = {"description": "A stable code, and what to do.", "content": _content({JSON: schemas.ERROR})}
    return {
        "openapi": "3.1.0",
        "info": {"title": "Tasuki", "version": "1"},
        "paths": paths,
        "components": {"responses": {"Error": error}, "securitySchemes": {"token": _TOKEN}},
    }


def _operation(route: Route) -> Schema:
    in_path = [
        {"name": name, "in": "path", "required": True, "schema": _IN_PATH.get(name, _NAME)}
        for name in PLACEHOLDER.findall(route.path)
    ]
    replies = {
        str(status): {"description": HTTPStatus(status).phrase, "content": _content({route.media_type: schema})}
        for status, schema in route.replies.items()
    }
    operation: Schema = {
        "operationId": f"{route.handler.__module__.rpartition('.')[2]}_{route.handler.__name__}",
        "summary": route.handler.__doc__ or "",
        "parameters": [*in_path, *map(_parameter, route.parameters)],
        "responses": replies | {"4XX": _ERROR, "5XX": _ERROR},
        "security": [{"token": [role]} for role in sorted(rules.ROUTES.get(f"{route.method} {route.path}") or ())],
    }
    if route.body:
        operation["requestBody"] = {"required": not route.body_is_optional, "content": _content(route.body)}
    return operation


def _parameter(parameter: Parameter[Any]) -> Schema:
    schema = parameter.form.schema | ({} if parameter.default in (None, "") else {"default": parameter.default})
    return {"name": parameter.name, "in": parameter.place, "description": parameter.description, "schema": schema}


def _content(by_media_type: dict[str, Schema]) -> Schema:
    return {media_type: {"schema": schema} for media_type, schema in by_media_type.items()}
