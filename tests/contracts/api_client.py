"""Sends Schemathesis's cases to the served program, and holds each answer against the program's own document."""

from typing import Any
from urllib.parse import quote

import requests
import schemathesis
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)
from support.program import PATIENCE_SECONDS, Served

from .api_scene import Example

CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]


def closed(schema: Any) -> Any:
    """The document leaves room for new fields in answers. Here, a field that it lacks is a fault."""
    if isinstance(schema, list):
        return [closed(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    inner = {name: closed(member) for name, member in schema.items()}
    return inner | {"additionalProperties": False} if "properties" in schema else inner


def without_colons(value: Any) -> Any:
    """Without a colon, text holds no URL, and no YAML that gives a connection one."""
    if isinstance(value, list):
        return [without_colons(item) for item in value]
    if isinstance(value, dict):
        return {name: without_colons(member) for name, member in value.items()}
    if isinstance(value, bytes):
        return value.replace(b":", b";").replace(b"\\", b"/")
    return value.replace(":", ";").replace("\\", "/") if isinstance(value, str) else value


class Client:
    def __init__(self, served: Served) -> None:
        self.session = requests.Session()
        self.session.trust_env = False
        self.token = served.admin_token
        self.document = self.session.get(f"{served.url}/api/v1/openapi.json", timeout=PATIENCE_SECONDS).json()
        self.base_url = served.url + self.document["servers"][0]["url"]
        config = schemathesis.Config.from_dict({"generation": {"with-security-parameters": False}})
        self.schema = schemathesis.openapi.from_dict(closed(self.document), config=config)
        self.operations = {
            operation["operationId"]: self.schema[path][method]
            for path, methods in self.document["paths"].items()
            for method, operation in methods.items()
        }

    def case(self, name: str, example: Example) -> Any:
        body = {} if example.body is None else {"body": example.body, "media_type": "application/json"}
        path = {parameter: quote(str(value), safe="") for parameter, value in example.path.items()}
        return self.operations[name].Case(path_parameters=path, query=dict(example.query), **body)

    def send(self, case: Any, token: str | None = None) -> Any:
        answer = case.call(
            base_url=self.base_url,
            session=self.session,
            headers={"Authorization": f"Bearer {token or self.token}"},
            allow_redirects=False,
            timeout=PATIENCE_SECONDS,
        )
        case.validate_response(answer, checks=CHECKS)
        return answer

    def send_made_up(self, case: Any, own_configuration: str) -> Any:
        """Keeps the request from naming a host, and from ending this client's token."""
        if case.path.startswith("/config") and isinstance(case.body, dict | list | str | bytes):
            is_own = isinstance(case.body, dict) and case.body.get("text") == own_configuration
            case.body = without_colons(case.body)
            if is_own:
                case.body["text"] = own_configuration
        if case.path == "/tokens/{name}" and "admin" in str(case.path_parameters["name"]):
            case.path_parameters["name"] = "spare"
        answer = self.send(case)
        assert answer.status_code != 401, f"the token has stopped working: {answer.request.url} {answer.text}"
        return answer
